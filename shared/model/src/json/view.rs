//! Reads canonical JSON in place, without building a tree.

use std::borrow::Cow;

use super::{Decimal, scan};

/// A borrowed value inside a [`Canonical`](super::Canonical) text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self(text)
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn as_bool(self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// The text of a string, with U+FFFD for a lone surrogate.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.is_string().then(|| decode(self.0))
    }

    /// The value of a number, or of a string that spells one. A contract's amounts are such strings.
    pub fn as_decimal(self) -> Option<Decimal> {
        Decimal::parse(if self.is_string() { scan::unquoted(self.0) } else { self.0 })
    }

    /// The text of a string, or the JSON of anything else.
    pub fn plain(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(self.0.into())
    }

    /// The texts inside a container that begins with `opening`. An object yields a key, its value,
    /// the next key, and so on.
    fn parts(self, opening: char) -> impl Iterator<Item = &'a str> {
        let mut rest = self.0.strip_prefix(opening).unwrap_or_default();
        std::iter::from_fn(move || {
            let (part, after) = rest.split_at(scan::value_length(rest));
            // Canonical text has exactly one byte after each part: `,`, `:` or the closing bracket.
            rest = after.get(1..)?;
            (!part.is_empty()).then_some(part)
        })
    }

    /// An object's keys and values as JSON text, so each key still has its quotes and escapes.
    pub(super) fn raw_members(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut parts = self.parts('{');
        std::iter::from_fn(move || {
            let key = parts.next()?;
            let value = parts.next()?;
            Some((key, value))
        })
    }

    /// An object's keys and values. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.raw_members().map(|(key, value)| (decode(key), Self(value)))
    }

    /// An array's items. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.parts('[').map(Self)
    }

    /// A member of an object, or an item of an array by its position.
    pub fn get(self, key: &str) -> Option<Self> {
        if self.is_array() {
            return self.items().nth(key.parse().ok()?);
        }
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Follows a dotted path such as `data.topics.1`.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, Self::get)
    }

    pub fn str_at(self, path: &str) -> Option<Cow<'a, str>> {
        self.at(path)?.as_str()
    }

    /// How many levels of arrays and objects the value has.
    pub fn depth(self) -> usize {
        if !self.is_array() && !self.is_object() {
            return 0;
        }
        let member_values = self.raw_members().map(|(_, value)| Self(value));
        let deepest_child = self.items().chain(member_values).map(Self::depth).max();
        1 + deepest_child.unwrap_or(0)
    }
}

pub(super) fn decode(literal: &str) -> Cow<'_, str> {
    if !literal.contains('\\') {
        return scan::unquoted(literal).into();
    }
    char::decode_utf16(scan::code_units(literal))
        .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
