//! The text of a search: what is kept of a paste, and which values it names.

use bellhook_model::Invalid;

const MAX_BYTES: usize = 2_048;

/// These come along when a value is copied from JSON, a chat or a sentence.
const SURROUNDINGS: &str = "\"'`“”‘’«»<>()[],;.\u{200b}\u{feff}";

/// A run of this many letters and digits may be only the start of an address or a hash.
const MIN_PREFIX_LENGTH: usize = 8;

pub struct SearchText {
    typed: String,
    cleaned: String,
    lowercase: String,
}

impl SearchText {
    pub fn parse(typed: &str) -> Result<Self, Invalid> {
        let typed = typed.trim();
        if typed.is_empty() {
            return Err(Invalid::new("q", "is required"));
        }
        if typed.len() > MAX_BYTES {
            return Err(Invalid::new("q", format!("may be at most {MAX_BYTES} bytes")));
        }
        let cleaned = Some(clean(typed)).filter(|cleaned| !cleaned.is_empty()).unwrap_or(typed);
        Ok(Self { typed: typed.into(), cleaned: cleaned.into(), lowercase: cleaned.to_lowercase() })
    }

    pub fn as_str(&self) -> &str {
        &self.cleaned
    }

    pub fn lowercase(&self) -> &str {
        &self.lowercase
    }

    /// Returns the forms to look up as an id. An id may itself end in a bracket or a quote.
    pub fn possible_ids(&self) -> Vec<&str> {
        let mut ids = vec![self.typed.as_str(), &self.cleaned, &self.lowercase];
        ids.dedup();
        ids
    }

    /// Reads `198`, `#198` or `No. 198` as an event's number.
    pub fn sequence(&self) -> Option<u64> {
        let text = self.lowercase.as_str();
        let digits = text.strip_prefix("no.").or(text.strip_prefix('#')).unwrap_or(text);
        digits.trim().parse().ok().filter(|sequence| *sequence > 0)
    }

    /// Whether `value` has the text as whole words, so that `ord_1` does not find `ord_10`.
    pub fn is_in(&self, value: &str) -> bool {
        let text = self.lowercase.as_str();
        let may_be_prefix =
            text.len() >= MIN_PREFIX_LENGTH && text.chars().all(char::is_alphanumeric);
        let value = value.to_lowercase();
        // Most values do not hold the text, and `contains` finds that out much faster.
        if !value.contains(text) {
            return false;
        }
        value.match_indices(text).any(|(start, _)| {
            let starts_word = is_word_boundary(&value, start);
            let ends_word = is_word_boundary(&value, start + text.len());
            starts_word && (ends_word || may_be_prefix)
        })
    }
}

fn clean(typed: &str) -> &str {
    // The dashboard shortens an address to its start, an ellipsis and its end.
    let start = typed.split_once('…').map_or(typed, |(start, _)| start);
    start.trim_matches(|character: char| {
        character.is_whitespace() || SURROUNDINGS.contains(character)
    })
}

fn is_word_boundary(value: &str, position: usize) -> bool {
    let (before, after) = value.split_at(position);
    let is_in_word = |character: char| character.is_ascii_alphanumeric();
    !(before.ends_with(is_in_word) && after.starts_with(is_in_word))
}

/// Returns the longest part of `text` that JSON spells the same way, in ASCII lower case.
pub fn literal_part(text: &str) -> String {
    let is_literal = |character| matches!(character, ' '..='~') && !matches!(character, '"' | '\\');
    let parts = text.split(|character| !is_literal(character));
    parts.max_by_key(|part| part.len()).unwrap_or_default().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(typed: &str, value: &str) -> bool {
        SearchText::parse(typed).unwrap().is_in(value)
    }

    #[test]
    fn a_text_is_found_as_whole_words_in_any_case() {
        assert!(finds("paid", "order.PAID"));
        assert!(finds("ÉMILE", "for émile"));
        assert!(finds("ord_1", "ord_10 and ord_1"));
        assert!(!finds("ord_1", "ord_10"));
        assert!(!finds("paid", "unpaid"));
    }

    #[test]
    fn the_start_of_an_address_is_enough() {
        assert!(finds("CDLZFC3S…HGCYSC", "CDLZFC3SYJYDZT7K"));
        assert!(!finds("CDLZ", "CDLZFC3SYJYDZT7K"));
    }

    #[test]
    fn the_literal_part_has_nothing_that_json_escapes() {
        assert_eq!(literal_part("a \"Long one\" é"), "long one");
        assert_eq!(literal_part("日本"), "");
    }
}
