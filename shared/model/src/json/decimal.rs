//! Decimal numbers of any size, compared exactly.

use std::cmp::Ordering;

/// `sign × 0.digits × 10^exponent`, with no zero at either end of `digits`, so that equal numbers
/// are equal values.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Decimal {
    sign: i8,
    exponent: i128,
    digits: Vec<u8>,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let exponent = i128::from(exponent.parse::<i64>().ok()?);

        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Self { sign: 0, exponent: 0, digits: Vec::new() });
        }
        let exponent = exponent + significant.len() as i128 - fraction.len() as i128;
        Some(Self { sign, exponent, digits: significant.trim_end_matches('0').into() })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let magnitude = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { magnitude.reverse() } else { magnitude })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
