//! RFC 8785, except that a number which that form would round keeps its digits.

use std::fmt::Write;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Decimal, Json, scan};

pub const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum BadJson {
    #[error("is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

/// JSON text in canonical form. Deserialising trusts that the source is canonical already.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Canonical(Box<RawValue>);

impl Canonical {
    pub fn parse(text: &str) -> Result<Self, BadJson> {
        Self::parse_wrapped(text, 0)
    }

    /// For text with `wrapping` levels around the values that the depth limit is about.
    pub fn parse_wrapped(text: &str, wrapping: usize) -> Result<Self, BadJson> {
        serde_json::from_str::<IgnoredAny>(text)?;
        let out = String::with_capacity(text.len());
        let mut rewriter =
            Rewriter { rest: text, out, members: Vec::new(), unsorted: String::new() };
        rewriter.value(MAX_DEPTH + wrapping)?;
        Ok(Self(RawValue::from_string(rewriter.out)?))
    }

    pub fn of(value: &impl Serialize) -> Result<Self, BadJson> {
        Self::parse(&serde_json::to_string(value)?)
    }

    /// A copy of an object with more members, each of which replaces one of the same name.
    pub fn extend(object: Json<'_>, added: &[(&str, &str)]) -> Result<Self, BadJson> {
        let quote = serde_json::to_string;
        let added = added
            .iter()
            .map(|(key, value)| Ok((quote(key)?, quote(value)?)))
            .collect::<Result<Vec<_>, BadJson>>()?;
        let mut members: Vec<(&str, &str)> = object.raw_members().collect();
        members.extend(added.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let mut out = String::with_capacity(object.text().len() + 64 * added.len());
        write_object(&mut out, &mut members, |member| *member);
        Ok(Self(RawValue::from_string(out)?))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn view(&self) -> Json<'_> {
        Json::new(self.text())
    }
}

impl PartialEq for Canonical {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

/// Sorts members by key. Of a repeated key, the last wins.
fn write_object<'a, M>(
    out: &mut String,
    members: &mut [M],
    text: impl Fn(&M) -> (&'a str, &'a str),
) {
    members.sort_by(|a, b| scan::compare_keys(text(a).0, text(b).0));
    out.push('{');
    let repeats = members.chunk_by(|a, b| text(a).0 == text(b).0);
    for (position, (key, value)) in repeats.filter_map(<[M]>::last).map(&text).enumerate() {
        if position > 0 {
            out.push(',');
        }
        out.push_str(key);
        out.push(':');
        out.push_str(value);
    }
    out.push('}');
}

struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    /// Where in `out` the keys and values of the open objects are. All objects share this and
    /// `unsorted`, so that none allocates.
    members: Vec<(Range<usize>, Range<usize>)>,
    unsorted: String,
}

impl<'a> Rewriter<'a> {
    /// The first byte of the next token. The text is valid, so separators carry no news.
    fn peek(&mut self) -> u8 {
        let is_separator = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',' | b':');
        self.take(self.rest.bytes().take_while(is_separator).count());
        self.rest.as_bytes()[0]
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest;
        token
    }

    /// Rewrites the next value, and returns where it went.
    fn value(&mut self, levels_left: usize) -> Result<Range<usize>, BadJson> {
        let start = self.out.len();
        match self.peek() {
            b'{' | b'[' if levels_left == 0 => return Err(BadJson::TooDeep),
            b'{' => self.object(levels_left - 1)?,
            b'[' => self.array(levels_left - 1)?,
            first => {
                let token = self.take(scan::value_length(self.rest));
                match first {
                    b'"' => write_string(&mut self.out, token),
                    b't' | b'f' | b'n' => self.out.push_str(token),
                    _ => write_number(&mut self.out, token),
                }
            }
        }
        Ok(start..self.out.len())
    }

    fn array(&mut self, levels_left: usize) -> Result<(), BadJson> {
        self.take(1);
        self.out.push('[');
        let start = self.out.len();
        while self.peek() != b']' {
            if self.out.len() > start {
                self.out.push(',');
            }
            self.value(levels_left)?;
        }
        self.take(1);
        self.out.push(']');
        Ok(())
    }

    fn object(&mut self, levels_left: usize) -> Result<(), BadJson> {
        self.take(1);
        let (start, first_member) = (self.out.len(), self.members.len());
        while self.peek() != b'}' {
            let member = (self.value(levels_left)?, self.value(levels_left)?);
            self.members.push(member);
        }
        self.take(1);
        self.unsorted.clear();
        self.unsorted.push_str(self.out.drain(start..).as_str());
        let text = |place: &Range<usize>| &self.unsorted[place.start - start..place.end - start];
        write_object(&mut self.out, &mut self.members[first_member..], |(key, value)| {
            (text(key), text(value))
        });
        self.members.truncate(first_member);
        Ok(())
    }
}

fn write_string(out: &mut String, literal: &str) {
    if !literal.contains('\\') {
        return out.push_str(literal);
    }
    let escape = |out: &mut String, unit: u32| {
        write!(out, "\\u{unit:04x}").expect("writing to a string cannot fail");
    };
    out.push('"');
    for character in char::decode_utf16(scan::code_units(literal)) {
        match character {
            Ok('"') => out.push_str("\\\""),
            Ok('\\') => out.push_str("\\\\"),
            Ok('\u{8}') => out.push_str("\\b"),
            Ok('\t') => out.push_str("\\t"),
            Ok('\n') => out.push_str("\\n"),
            Ok('\u{c}') => out.push_str("\\f"),
            Ok('\r') => out.push_str("\\r"),
            Ok(control @ '\0'..' ') => escape(out, control.into()),
            Ok(other) => out.push(other),
            Err(lone) => escape(out, lone.unpaired_surrogate().into()),
        }
    }
    out.push('"');
}

fn write_number(out: &mut String, token: &str) {
    if token.len() <= 15 && token.bytes().all(|byte| byte.is_ascii_digit()) {
        return out.push_str(token);
    }
    let mut buffer = ryu_js::Buffer::new();
    let shortest = token.parse::<f64>().ok().filter(|n| n.is_finite()).map(|n| buffer.format(n));
    let exact = shortest.filter(|text| Decimal::parse(text) == Decimal::parse(token));
    out.push_str(exact.unwrap_or(token));
}
