//! Integers too long for the parsers on either side, found in JSON text before anything can round them.

use std::borrow::Cow;
use std::ops::Range;

use toolberth_table::json::MAX_SAFE_INTEGER;

/// No integer with fewer digits is above [`MAX_SAFE_INTEGER`].
const LONG: usize = 16;

/// Where valid JSON has integers of many digits, with their signs.
fn long_integers(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match json.get(start)? {
                b'"' => loop {
                    at += memchr::memchr2(b'"', b'\\', json.get(at..)?)? + 1;
                    if json[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                },
                b'-' | b'0'..=b'9' => {
                    at += json[at..]
                        .iter()
                        .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'))
                        .count();
                    if at - start >= LONG && json[start + 1..at].iter().all(u8::is_ascii_digit) {
                        return Some(start..at);
                    }
                }
                _ => {}
            }
        }
    })
}

/// Whether parsing would turn an integer into a float.
pub fn exceeds_64_bits(json: &[u8]) -> bool {
    long_integers(json).any(|digits| {
        serde_json::from_slice::<serde_json::Number>(&json[digits]).ok().is_none_or(|number| number.is_f64())
    })
}

/// Makes strings of the integers that JavaScript would round.
pub fn quote_unsafe_integers(json: &str) -> Cow<'_, str> {
    let is_unsafe = |digits: &Range<usize>| {
        json[digits.clone()].trim_start_matches('-').parse::<u64>().ok().is_none_or(|value| value > MAX_SAFE_INTEGER)
    };
    let (mut quoted, mut copied) = (String::new(), 0);
    for digits in long_integers(json.as_bytes()).filter(is_unsafe) {
        quoted.extend([&json[copied..digits.start], "\"", &json[digits.clone()], "\""]);
        copied = digits.end;
    }
    if copied == 0 { json.into() } else { (quoted + &json[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_integers_that_javascript_would_round_are_quoted() {
        let json = r#"[9007199254740991,9007199254740992,-123456789012345678901234567890,0.12345678901234567,"\"9007199254740993\\",1e300]"#;
        let quoted = r#"[9007199254740991,"9007199254740992","-123456789012345678901234567890",0.12345678901234567,"\"9007199254740993\\",1e300]"#;
        assert_eq!(quote_unsafe_integers(json), quoted);
    }

    #[test]
    fn sixty_four_bits_are_the_limit() {
        assert!(!exceeds_64_bits(b"[18446744073709551615,-9223372036854775808,1e30]"));
        assert!(exceeds_64_bits(b"[18446744073709551616]"));
        assert!(exceeds_64_bits(b"[-9223372036854775809]"));
    }
}
