//! Kubernetes' quantities, in whole numbers and rounded up as the API server rounds them.

/// Digits are read up to this magnitude, which exceeds any 64-bit amount. Further digits only round
/// the result up.
const SIGNIFICANT: u128 = 10u128.pow(19);

/// The amount in thousandths. Negative amounts, which no resource has, are refused.
pub fn parse_milli(text: &str) -> Option<u128> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let (twos, tens) = scale(suffix)?;
    let mut tens = i64::from(tens) + 3 - fraction.len() as i64;
    let (mut digits, mut inexact) = (0u128, false);
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
        if digits < SIGNIFICANT {
            digits = digits * 10 + digit;
        } else {
            tens += 1;
            inexact |= digit != 0;
        }
    }
    let amount = (digits + u128::from(inexact)).saturating_mul(1 << twos);
    let power = 10u128.saturating_pow(u32::try_from(tens.unsigned_abs()).unwrap_or(u32::MAX));
    Some(if tens >= 0 { amount.saturating_mul(power) } else { amount.div_ceil(power) })
}

/// A suffix as powers of two and of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(at) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, at as i32 * 3 - 9));
    }
    if let Some(at) = BINARY.iter().position(|known| *known == suffix) {
        return Some((at as u32 * 10 + 10, 0));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_and_rounded_up() {
        for (text, milli) in [
            ("0", 0),
            ("100m", 100),
            ("0.1", 100),
            (".5", 500),
            ("+2.", 2000),
            ("1n", 1),
            ("1500u", 2),
            ("1.5Gi", 1_610_612_736_000),
            ("0.1Ki", 102_400),
            ("129e6", 129_000_000_000),
            ("1E3", 1_000_000),
            ("1E", 10u128.pow(21)),
            ("1e-9999", 1),
            ("0e9999", 0),
            ("1e9999", u128::MAX),
            ("1.000000000000000000000000000000000000000001", 1001),
        ] {
            assert_eq!(parse_milli(text), Some(milli), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ".", "m", "-1", "1.2.3", "1K", "1GB", "1 Gi", "1e", "1e1.5", "٣"] {
            assert_eq!(parse_milli(text), None, "{text}");
        }
    }
}
