//! Reading untrusted documents into values, with a bound on nesting and no duplicate keys.

mod compact;
mod members;
mod size;

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Number, Value};

pub use compact::Compact;
pub use members::for_each_member;
pub use size::{after_string, parsed_size, rough_parsed_size};

use crate::formats::text::quoted;

/// A deserializer seed that reads a [`Value`] from any format, with a bound on nesting.
#[derive(Clone, Copy)]
pub struct Bounded<'a> {
    levels: usize,
    depth: usize,
    cut: bool,
    is_lenient: bool,
    floats: Option<&'a Cell<Floats>>,
}

/// A note of whether a JSON text has numbers that are not written as 64-bit integers.
/// The parsed value no longer shows that.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Floats {
    #[default]
    None,
    /// They may have been rounded.
    Some,
    /// Besides, one such as `1.0` has become an integer.
    SomeWhole,
}

impl<'a> Bounded<'a> {
    /// Creates a reader that fails on a value nested deeper than `levels`.
    pub fn refusing_past(levels: usize) -> Self {
        Self { levels, depth: 0, cut: false, is_lenient: false, floats: None }
    }

    /// Reads what is nested deeper than `levels` as null, so that the rest of the document stays readable. The reader
    /// must then refuse the part that reaches this depth.
    pub fn cutting_past(levels: usize) -> Self {
        Self { levels, depth: 0, cut: true, is_lenient: false, floats: None }
    }

    /// Makes the reader accept duplicate keys, of which the last counts, and read a number that is not finite as null.
    /// This is for a document that a service wrote, and that its reader cannot correct.
    #[must_use]
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    /// Makes the reader record in `floats` whether it meets numbers that are not written as 64-bit integers.
    #[must_use]
    pub fn noting(self, floats: &'a Cell<Floats>) -> Self {
        Self { floats: Some(floats), ..self }
    }

    pub fn parse(self, json: &[u8]) -> serde_json::Result<Value> {
        let mut deserializer = serde_json::Deserializer::from_str(str::from_utf8(json).map_err(de::Error::custom)?);
        let value = self.deserialize(&mut deserializer)?;
        deserializer.end().map(|()| value)
    }

    /// The reader for the members of an array or object, or an error at the limit on nesting.
    fn one_level_deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == self.levels {
            return Err(E::custom(format_args!("nested more than {} levels deep", self.levels)));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Bounded<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.cut && self.depth == self.levels {
            // Both serde_json and serde_yaml skip without recursing.
            return deserializer.deserialize_ignored_any(IgnoredAny).map(|_| Value::Null);
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Bounded<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// Reads an integer beyond 64 bits, which YAML has, as a float, as JSON's parser does.
    #[allow(clippy::cast_precision_loss, reason = "no integer type of JSON holds it")]
    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    #[allow(clippy::cast_precision_loss, reason = "no integer type of JSON holds it")]
    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    /// Reads a float, and makes a whole number an integer, as the Kubernetes API server does: `1e10` and `5.0` are ids
    /// as much as `5` is.
    #[allow(clippy::cast_possible_truncation, clippy::cast_precision_loss, reason = "exact in this range")]
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let is_whole = value.fract() == 0.0 && value.abs() <= MAX_SAFE_INTEGER as f64;
        self.floats.inspect(|seen| seen.set(seen.get().max(if is_whole { Floats::SomeWhole } else { Floats::Some })));
        if is_whole {
            return Ok((value as i64).into());
        }
        let number = Number::from_f64(value).map(Value::Number);
        number.or(self.is_lenient.then_some(Value::Null)).ok_or_else(|| E::custom("a number must be finite"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let inside = self.one_level_deeper()?;
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(inside)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let inside = self.one_level_deeper()?;
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            match fields.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(map.next_value_seed(inside)?),
                Entry::Occupied(mut entry) if self.is_lenient => _ = entry.insert(map.next_value_seed(inside)?),
                Entry::Occupied(entry) => {
                    return Err(de::Error::custom(format_args!("duplicate key {}", quoted(entry.key(), 64))));
                }
            }
        }
        Ok(fields.into())
    }
}

/// The largest integer that JavaScript keeps apart from its neighbours.
pub const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Unescapes one segment of a JSON Pointer into the property name that it stands for.
pub fn name_of_step(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

/// How many objects and arrays enclose the innermost value.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The items of a list, or any other value as the only item.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nesting_up_to_the_limit_is_read_and_past_it_refused() {
        assert_eq!(Bounded::refusing_past(2).parse(b"[[1]]").unwrap(), json!([[1]]));
        let error = Bounded::refusing_past(2).parse(b"[[[]]]").unwrap_err();
        assert!(error.to_string().contains("more than 2 levels"), "{error}");
    }

    #[test]
    fn cutting_keeps_the_rest_of_a_very_deep_document() {
        let document = format!(r#"{{"deep": {}{}, "name": "x"}}"#, "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(
            Bounded::cutting_past(3).parse(document.as_bytes()).unwrap(),
            json!({"deep": [[null]], "name": "x"})
        );
    }

    #[test]
    fn a_duplicate_key_is_refused_however_it_is_spelled() {
        let error = Bounded::refusing_past(8).parse(br#"{"a": {"name": 1, "n\u0061me": 2}}"#).unwrap_err();
        assert!(error.to_string().contains(r#"duplicate key "name""#), "{error}");
    }

    #[test]
    fn whole_numbers_become_integers() {
        let value = Bounded::refusing_past(1).parse(b"[1e10, 5.0, 0.5, 9007199254740993]").unwrap();
        assert_eq!(value.to_string(), "[10000000000,5,0.5,9007199254740993]");
    }
}
