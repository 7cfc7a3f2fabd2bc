//! Comparisons that agree with `where`.
//!
//! A contract's amounts are strings, and Jinja puts any string above any number. Its operators
//! cannot be replaced, so `a > b` is rewritten to call a filter: `a |compares(">", b)`.

use std::cmp::Ordering;

use bellhook_model::json::Decimal;
use bellhook_model::text::shorten;
use minijinja::machinery::{Span, Token};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};

use super::is_nothing;

const FILTER: &str = "compares";

/// A comparison costs one unit of fuel, so these bound its work. A 256-bit number has 78 digits.
const MAX_DIGITS: usize = 200;
const MAX_ITEMS: usize = 1_000;

/// `tokens` are those of `source`, which has been checked, and so has no chain of comparisons.
pub fn rewrite(source: &str, tokens: &[(Token<'_>, Span)]) -> String {
    let (mut rewritten, mut copied) = (String::new(), 0);
    let mut replace = |from: u32, to: u32, text: &str| {
        rewritten.extend([&source[copied..from as usize], text]);
        copied = to as usize;
    };
    // For each open tag or bracket, whether a comparison in it has yet to be closed.
    let (mut is_comparing, mut is_naming_items, mut not_at) = (Vec::new(), false, None);
    for ((before, before_span), (token, span)) in tokens.iter().zip(tokens.iter().skip(1)) {
        if matches!(before, Token::VariableStart | Token::BlockStart)
            || matches!(before, Token::ParenOpen | Token::BracketOpen)
        {
            is_comparing.push(false);
        }
        let Some(is_open) = is_comparing.last_mut() else { continue };
        let is_closer = matches!(token, Token::VariableEnd | Token::BlockEnd)
            || matches!(token, Token::ParenClose | Token::BracketClose);
        let text = &source[span.start_offset as usize..span.end_offset as usize];
        match text {
            _ if matches!(before, Token::Dot) => {}
            "not" => not_at = Some(*span),
            "for" => is_naming_items = true,
            "in" if is_naming_items => is_naming_items = false,
            "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" => {
                *is_open = true;
                let (start, not) =
                    if not_at == Some(*before_span) { (before_span, "not ") } else { (span, "") };
                replace(start.start_offset, span.end_offset, &format!("|{FILTER}('{not}{text}',"));
            }
            _ if is_closer || matches!(text, "and" | "or" | "if" | "else" | "," | ":") => {
                if std::mem::take(is_open) {
                    replace(before_span.end_offset, before_span.end_offset, ")");
                }
                is_comparing.pop_if(|_| is_closer);
            }
            _ => {}
        }
    }
    rewritten + &source[copied..]
}

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter(FILTER, |left: Value, operator: &str, right: Value| {
        Ok::<_, Error>(match operator {
            "==" => equals(&left, &right),
            "!=" => !equals(&left, &right),
            "in" => is_in(&left, &right)?,
            "not in" => !is_in(&left, &right)?,
            "<" => order(&left, &right)?.is_some_and(Ordering::is_lt),
            "<=" => order(&left, &right)?.is_some_and(Ordering::is_le),
            ">" => order(&left, &right)?.is_some_and(Ordering::is_gt),
            _ => order(&left, &right)?.is_some_and(Ordering::is_ge),
        })
    });
}

fn decimal(value: &Value) -> Option<Decimal> {
    match value.kind() {
        ValueKind::Number => Decimal::parse(&value.to_string()),
        _ => Decimal::parse(value.as_str().filter(|text| text.len() <= MAX_DIGITS)?),
    }
}

/// A string that is marked safe is a number's digits.
fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|_| !value.is_safe())
}

/// Two strings compare as text, so that the memo "007" is not "7".
fn equals(left: &Value, right: &Value) -> bool {
    let are_both_text = text(left).and(text(right)).is_some();
    let numbers = (!are_both_text).then(|| decimal(left).zip(decimal(right))).flatten();
    numbers.map_or_else(|| left == right, |(left, right)| left == right)
}

fn is_in(item: &Value, all: &Value) -> Result<bool, Error> {
    match (item.as_str(), all.as_str()) {
        (part, Some(whole)) => Ok(part.is_some_and(|part| whole.contains(part))),
        _ if all.len() > Some(MAX_ITEMS) => {
            let problem = format!("`in` looks through at most {MAX_ITEMS} items");
            Err(Error::new(ErrorKind::InvalidOperation, problem))
        }
        _ => Ok(all.try_iter().into_iter().flatten().any(|other| equals(item, &other))),
    }
}

/// `None` if either is missing.
fn order(left: &Value, right: &Value) -> Result<Option<Ordering>, Error> {
    match (decimal(left), decimal(right), text(left).zip(text(right))) {
        (Some(left), Some(right), _) => Ok(Some(left.cmp(&right))),
        (_, _, Some((left, right))) => Ok(Some(left.cmp(right))),
        _ if is_nothing(left) || is_nothing(right) => Ok(None),
        _ => {
            let [left, right] = [left, right].map(|value| super::filters::to_text(value, 100));
            let [left, right] = [shorten(&left, 40), shorten(&right, 40)];
            let problem = format!("`{left}` and `{right}` are not both numbers or both text");
            Err(Error::new(ErrorKind::InvalidOperation, problem))
        }
    }
}
