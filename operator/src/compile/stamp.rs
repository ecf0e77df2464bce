//! Tells whether a derived tool is exactly as its set wants it, after the API server has had its way with the numbers.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Number, Serializer, Value, json};

use crate::offer::hex_digest;
use crate::resource::Provenance;

/// A digest of a derived tool's spec and origin, which shows whether the stored tool is as its set wants it. It is
/// equal for a tool as it is written, and as the API server gives it back.
pub fn stamp(spec: &Value, origin: &Provenance) -> String {
    let mut text = format!("{} {} ", origin.set_uid, origin.definition).into_bytes();
    spec.serialize(&mut Serializer::with_formatter(&mut text, StoredNumbers)).expect("written to memory");
    hex_digest(&text)
}

/// Writes JSON with every number in the form in which the API server would store it.
struct StoredNumbers;

impl Formatter for StoredNumbers {
    fn write_u64<W: ?Sized + Write>(&mut self, writer: &mut W, number: u64) -> io::Result<()> {
        write!(writer, "{}", as_stored(&number.into()).unwrap_or(number.into()))
    }

    fn write_f64<W: ?Sized + Write>(&mut self, writer: &mut W, number: f64) -> io::Result<()> {
        write!(writer, "{}", json!(Number::from_f64(number).as_ref().and_then(as_stored)))
    }
}

/// The form in which the API server stores a JSON number, or `None` for a signed 64-bit integer, which it keeps.
/// The API server reads whatever is no signed 64-bit integer as a float. It writes a large one in its shortest digits and
/// then zeros, as Rust does, and takes that for an integer from then on if it fits.
fn as_stored(number: &Number) -> Option<Number> {
    let float = number.as_f64().filter(|_| !number.is_i64())?;
    float.to_string().parse::<i64>().ok().map(Number::from).or_else(|| Number::from_f64(float))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_the_stamp_of_what_the_api_server_makes_of_it_and_of_no_neighbour() {
        let origin = Provenance { set: String::new(), set_uid: String::new(), definition: "".into() };
        let of = |text: &str| stamp(&serde_json::from_str(text).unwrap(), &origin);
        let is_same = |[written, returned]: [&str; 2]| of(written) == of(returned);
        assert!(is_same(["1e18", "1000000000000000000"]));
        assert!(is_same(["-1.2345678901234568e18", "-1234567890123456800"]));
        assert!(is_same(["18446744073709551615", "18446744073709552000"]));
        assert!(is_same(["9.223372036854776e18", "9223372036854776000"]));
        assert!(!is_same(["9007199254740993", "9007199254740992"]));
    }
}
