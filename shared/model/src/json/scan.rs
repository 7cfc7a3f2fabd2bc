//! Finding the tokens of JSON text that is already known to be valid.

use std::cmp::Ordering;

/// The length of the string literal that `text` begins with, quotes included.
pub fn string_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    // Most strings are keys and short values, which end before a vector search has begun.
    let mut at =
        1 + bytes[1..].iter().take(24).take_while(|byte| !matches!(byte, b'"' | b'\\')).count();
    if bytes.get(at) == Some(&b'"') {
        return at + 1;
    }
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += offset;
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    text.len()
}

/// The length of the value that `text` begins with.
pub fn value_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at += string_length(&text[at..]) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' | b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// What stands between the quotes of a string literal.
pub fn unquoted(literal: &str) -> &str {
    &literal[1..literal.len() - 1]
}

/// The UTF-16 code units that a string literal stands for.
pub fn code_units(literal: &str) -> impl Iterator<Item = u16> {
    let mut units = unquoted(literal).encode_utf16();
    std::iter::from_fn(move || {
        let unit = units.next()?;
        if unit != u16::from(b'\\') {
            return Some(unit);
        }
        Some(match units.next()? as u8 {
            b'b' => 0x8,
            b't' => 0x9,
            b'n' => 0xa,
            b'f' => 0xc,
            b'r' => 0xd,
            b'u' => {
                let digit = |unit: u16| char::from(unit as u8).to_digit(16).unwrap_or(0) as u16;
                units.by_ref().take(4).fold(0, |code, unit| code << 4 | digit(unit))
            }
            itself => itself.into(),
        })
    })
}

/// The order of object keys in RFC 8785.
pub fn compare_keys(a: &str, b: &str) -> Ordering {
    for (ours, theirs) in unquoted(a).bytes().zip(unquoted(b).bytes()) {
        if [ours, theirs].iter().any(|byte| !byte.is_ascii() || *byte == b'\\') {
            return code_units(a).cmp(code_units(b));
        }
        if ours != theirs {
            return ours.cmp(&theirs);
        }
    }
    a.len().cmp(&b.len())
}
