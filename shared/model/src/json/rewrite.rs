//! Rewrites JSON in the canonical form of RFC 8785: sorted keys, no spaces and minimal escapes.
//!
//! There is one difference. A number that the RFC would round to a float keeps its digits.

use std::fmt::Write;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::{Decimal, Json, scan};

pub const MAX_DEPTH: usize = 64;

/// A float holds any integer of this many digits exactly, so such an integer is already canonical.
const MAX_EXACT_DIGITS: usize = 15;

/// How many members the rewriter has room for at first.
const TYPICAL_OPEN_MEMBERS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum BadJson {
    #[error("is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// This holds the key, with its quotes.
    #[error("has the key {0} twice in one object; combine the two, since only one could count")]
    RepeatedKey(String),
}

/// JSON text in canonical form, for reading only. To store or send the text, use
/// [`Canonical`](super::Canonical), which takes two more passes over it to make.
#[derive(Debug)]
pub struct CanonicalText(pub(super) String);

impl CanonicalText {
    /// Allows `wrapping` more levels than [`MAX_DEPTH`], for a request or a page that holds events.
    pub fn parse_wrapped(text: &str, wrapping: usize) -> Result<Self, BadJson> {
        Self::rewrite(text, wrapping, RepeatedKeys::KeepLast)
    }

    /// Is like [`Self::parse_wrapped`], but refuses a key that is repeated within an object. Use it
    /// for settings, where dropping one of two conditions would change which events are sent.
    pub fn parse_strictly(text: &str, wrapping: usize) -> Result<Self, BadJson> {
        Self::rewrite(text, wrapping, RepeatedKeys::Refuse)
    }

    fn rewrite(text: &str, wrapping: usize, repeated_keys: RepeatedKeys) -> Result<Self, BadJson> {
        // The rewriter relies on valid input, so serde_json checks the syntax first.
        serde_json::from_str::<IgnoredAny>(text)?;
        let mut rewriter = Rewriter {
            rest: text,
            out: String::with_capacity(text.len()),
            members: Vec::with_capacity(TYPICAL_OPEN_MEMBERS),
            unsorted: String::with_capacity(text.len()),
            repeated_keys,
        };
        rewriter.value(MAX_DEPTH + wrapping)?;
        Ok(Self(rewriter.out))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn view(&self) -> Json<'_> {
        Json::new(&self.0)
    }
}

/// Writes the members sorted by key. If a key is repeated, its last value wins.
pub(super) fn write_object<'a, M>(
    out: &mut String,
    members: &mut [M],
    key_and_value: impl Fn(&M) -> (&'a str, &'a str),
) {
    let key_of = |member: &M| key_and_value(member).0;
    members.sort_by(|a, b| scan::compare_keys(key_of(a), key_of(b)));
    let groups = members.chunk_by(|a, b| key_of(a) == key_of(b));
    out.push('{');
    for (position, member) in groups.filter_map(<[M]>::last).enumerate() {
        let (key, value) = key_and_value(member);
        if position > 0 {
            out.push(',');
        }
        out.push_str(key);
        out.push(':');
        out.push_str(value);
    }
    out.push('}');
}

/// Copies valid JSON from `rest` to `out` in canonical form.
///
/// All objects share the buffers `members` and `unsorted`, so that an object needs no allocation.
struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    /// The members read so far of the objects that are still open, innermost last.
    members: Vec<MemberSpans>,
    /// The members of the object that is being closed, in their original order.
    unsorted: String,
    repeated_keys: RepeatedKeys,
}

#[derive(Clone, Copy, PartialEq)]
enum RepeatedKeys {
    KeepLast,
    Refuse,
}

/// Where a member's key and value are in [`Rewriter::out`].
struct MemberSpans {
    key: Range<usize>,
    value: Range<usize>,
}

impl<'a> Rewriter<'a> {
    /// Skips to the next token and returns its first byte. The text is valid, so commas and colons
    /// can be skipped like spaces.
    fn peek(&mut self) -> u8 {
        let is_separator = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',' | b':');
        let separator_length = self.rest.bytes().take_while(is_separator).count();
        self.take(separator_length);
        self.rest.as_bytes()[0]
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest;
        token
    }

    /// Rewrites the next value, and returns its span in `out`.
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
        let start = self.out.len();
        let first_member = self.members.len();
        while self.peek() != b'}' {
            let key = self.value(levels_left)?;
            let value = self.value(levels_left)?;
            self.members.push(MemberSpans { key, value });
        }
        self.take(1);

        // The members are in `out` in their original order. Move them out, and write them back sorted.
        self.unsorted.clear();
        self.unsorted.push_str(&self.out[start..]);
        self.out.truncate(start);
        let text = |span: &Range<usize>| &self.unsorted[span.start - start..span.end - start];
        write_object(&mut self.out, &mut self.members[first_member..], |member| {
            (text(&member.key), text(&member.value))
        });
        if self.repeated_keys == RepeatedKeys::Refuse {
            // The members are sorted by now, so equal keys are neighbours.
            for [left, right] in self.members[first_member..].array_windows() {
                if text(&left.key) == text(&right.key) {
                    return Err(BadJson::RepeatedKey(text(&left.key).into()));
                }
            }
        }
        self.members.truncate(first_member);
        Ok(())
    }
}

fn write_string(out: &mut String, literal: &str) {
    if !literal.contains('\\') {
        out.push_str(literal);
        return;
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
            Err(error) => escape(out, error.unpaired_surrogate().into()),
        }
    }
    out.push('"');
}

/// Writes the number as JavaScript would, unless that would change its value.
fn write_number(out: &mut String, token: &str) {
    if token.len() <= MAX_EXACT_DIGITS && token.bytes().all(|byte| byte.is_ascii_digit()) {
        out.push_str(token);
        return;
    }
    let mut buffer = ryu_js::Buffer::new();
    let shortest = match token.parse::<f64>() {
        Ok(float) if float.is_finite() => buffer.format(float),
        _ => token,
    };
    let is_exact = Decimal::parse(shortest) == Decimal::parse(token);
    out.push_str(if is_exact { shortest } else { token });
}
