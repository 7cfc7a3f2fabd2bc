//! Reading canonical JSON in place.

use std::borrow::Cow;

use super::{Decimal, scan};

/// One value inside a [`Canonical`](super::Canonical) text, itself canonical.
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

    /// A number, or a string that spells one, as contracts' wide integers do.
    pub fn as_decimal(self) -> Option<Decimal> {
        Decimal::parse(if self.is_string() { scan::unquoted(self.0) } else { self.0 })
    }

    /// The text of a string, or the JSON of anything else.
    pub fn plain(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(self.0.into())
    }

    /// The values inside a container that begins with `opening`; keys count as values.
    fn parts(self, opening: char) -> impl Iterator<Item = &'a str> {
        let mut rest = self.0.strip_prefix(opening).unwrap_or_default();
        std::iter::from_fn(move || {
            let (part, after) = rest.split_at(scan::value_length(rest));
            rest = after.get(1..)?;
            (!part.is_empty()).then_some(part)
        })
    }

    pub(super) fn raw_members(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut parts = self.parts('{');
        std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }

    /// Empty for anything but an object.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.raw_members().map(|(key, value)| (decode(key), Self(value)))
    }

    /// Empty for anything but an array.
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

    /// How many levels of containers there are.
    pub fn depth(self) -> usize {
        let inner = self.items().chain(self.raw_members().map(|(_, value)| Self(value)));
        usize::from(self.is_array() || self.is_object()) + inner.map(Self::depth).max().unwrap_or(0)
    }
}

fn decode(literal: &str) -> Cow<'_, str> {
    if !literal.contains('\\') {
        return scan::unquoted(literal).into();
    }
    char::decode_utf16(scan::code_units(literal)).map(|c| c.unwrap_or('\u{fffd}')).collect()
}
