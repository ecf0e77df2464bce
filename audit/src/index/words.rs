//! Text as it is searched. Case and accents are folded here, so that no search depends on the database's locale.
//!
//! A column of words has a space before and after each word, so a `LIKE` pattern can ask for a whole one.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::connection::without_nul;

/// The accents of Latin, Greek and Cyrillic letters. In other scripts a mark often makes another letter.
const ACCENTS: std::ops::RangeInclusive<char> = '\u{300}'..='\u{36f}';
/// From Thai on, many scripts have no spaces, so an id may touch the words around it.
const FIRST_UNSPACED: char = '\u{e00}';

/// The text in lower case and without accents. Going through upper case makes `ß` equal to `ss`, and `ς` to `σ`.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return without_nul(text).to_ascii_lowercase();
    }
    let bare = text.nfkd().flat_map(char::to_lowercase).filter(|character| !ACCENTS.contains(character));
    without_nul(&bare.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect::<String>())
}

/// The folded words of a text, with spaces between them. With `keeps_ids`, `A-77` and `1.5` are one word each.
fn spaced(text: &str, keeps_ids: bool) -> String {
    let folded = fold_case(&percent_decode_str(text).decode_utf8_lossy());
    let is_in_word = |character: char| character.is_alphanumeric() || is_combining_mark(character);
    let is_in_id = |character: char| character < FIRST_UNSPACED && is_in_word(character);
    let mut words = String::with_capacity(folded.len());
    let mut before = ' ';
    for (character, after) in folded.chars().zip(folded.chars().skip(1).chain([' '])) {
        let joins = match character {
            '-' | '_' => is_in_id(before) && is_in_id(after),
            '.' => before.is_ascii_digit() && after.is_ascii_digit(),
            _ => false,
        };
        if is_in_word(character) && is_in_word(before) && is_in_id(character) != is_in_id(before) {
            words.push(' ');
        }
        words.push(if is_in_word(character) || (joins && keeps_ids) { character } else { ' ' });
        before = character;
    }
    words
}

fn column<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.fold(" ".to_owned(), |column, word| column + word + " ")
}

/// The words of a write's target, in their order.
pub fn of_target(target: &str) -> String {
    column(spaced(target, false).split_whitespace())
}

/// The distinct words of a tool's name, a target and the values of arguments.
pub fn of_call(tool: &str, target: Option<&str>, arguments: Option<&RawValue>) -> String {
    let mut text =
        format!("{} {} {}", spaced(tool, true), spaced(tool, false), spaced(target.unwrap_or_default(), true));
    if let Some(arguments) = arguments {
        let _ = Values(&mut text).deserialize(arguments);
    }
    column(text.split_whitespace().collect::<BTreeSet<_>>().into_iter())
}

/// A `LIKE` pattern for [`of_call`] for each word of a search. A word with a digit is an id, and must be whole.
pub fn patterns_for_call(search: &str) -> Vec<String> {
    let pattern =
        |word: &str| if word.contains(char::is_numeric) { containing(&format!(" {word} ")) } else { containing(word) };
    spaced(search, true).split_whitespace().map(pattern).collect()
}

/// A `LIKE` pattern for [`of_target`] for each word of a search. A number must be whole, and so must an id of several
/// parts, with its parts in order.
pub fn patterns_for_target(search: &str) -> Vec<String> {
    let patterns = |word: &str| {
        let parts = word.split(['-', '_', '.']);
        let is_id =
            word.contains(char::is_numeric) && (parts.clone().count() > 1 || word.chars().all(char::is_numeric));
        if is_id { vec![containing(&column(parts))] } else { parts.map(containing).collect() }
    };
    spaced(search, true).split_whitespace().flat_map(patterns).collect()
}

/// The `LIKE` pattern, with `!` as its escape, for any text that contains this one.
pub fn containing(text: &str) -> String {
    format!("%{}%", escaped(text))
}

pub fn escaped(text: &str) -> String {
    text.replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

/// Adds the words of each string and number in some JSON to a text. It builds no tree, which could take sixty times the
/// memory.
struct Values<'a>(&'a mut String);

impl Values<'_> {
    #[allow(clippy::unnecessary_wraps, reason = "each visit ends with this")]
    fn add<E>(self, text: &str) -> Result<(), E> {
        self.0.push(' ');
        self.0.push_str(&spaced(text, true));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Values<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Values<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("any JSON")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.add(text)
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.add(&number.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.add(&number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.add(&number.to_string())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        self.add(&truth.to_string())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Values(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while members.next_key::<IgnoredAny>()?.is_some() {
            members.next_value_seed(Values(self.0))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(column: &str, patterns: &[String]) -> bool {
        patterns.iter().all(|pattern| column.contains(&pattern.trim_matches('%').replace("!_", "_")))
    }

    #[test]
    fn an_id_is_one_word_in_a_target_and_in_arguments() {
        for (target, arguments, search, is_found) in [
            ("POST /refunds", r#"{"order": "A-77"}"#, "refund a-77", true),
            ("POST /refunds", r#"{"order": "A-770", "other": "XA-77"}"#, "A-77", false),
            ("POST /refunds", r#"{"order": "A-77"}"#, "77", false),
            ("POST /refunds", r#"{"lines": [{"n": 12.5, "note": "See A-77."}]}"#, "12.5 A-77", true),
            ("POST /refunds", r#"{"note": "订单A-77已退款"}"#, "A-77 退款", true),
            ("POST /refunds", r#"{"secret": 1}"#, "secret", false),
            ("DELETE /data/issues/77", "{}", "A-77", false),
            ("POST /orders/7:cancel", "{}", "order 7", true),
            ("DELETE /Orders(7)", "{}", "order 7", true),
            ("DELETE /orders/17", "{}", "order 7", false),
            ("GET /people/%C3%89milie", "{}", "émilie", true),
            ("GET /", "{}", "s3 put", true),
        ] {
            let column = of_call("s3_put", Some(target), Some(&RawValue::from_string(arguments.into()).unwrap()));
            assert_eq!(matches(&column, &patterns_for_call(search)), is_found, "{search} in {column}");
        }
    }

    #[test]
    fn a_target_is_found_by_parts_of_words_and_by_whole_ids() {
        for (target, search, is_found) in [
            ("DELETE /work-orders/WO-2003", "delete order 2003", true),
            ("DELETE /work-orders/WO-2003", "work_order wo-2003", true),
            ("DELETE /data/77", "A-77", false),
            ("POST /Orders(7):cancel", "/orders/7", true),
            ("DELETE /orders/17", "order 7", false),
            ("DELETE /files/9f8e7d6c", "9f8e", true),
        ] {
            assert_eq!(matches(&of_target(target), &patterns_for_target(search)), is_found, "{search} in {target}");
        }
    }

    #[test]
    fn case_and_accents_are_folded_in_any_script() {
        for (one, other) in [
            ("Émilie", "e\u{301}MILIE"),
            ("STRAẞE", "strasse"),
            ("ΟΔΥΣΣΕΎΣ", "οδυσσευς"),
            ("ЖЕНЯ", "женя"),
            ("İpek", "ipek"),
        ] {
            assert_eq!(fold_case(one), fold_case(other));
        }
    }
}
