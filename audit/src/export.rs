//! Records as JSON lines, or as CSV that is safe to open in a spreadsheet.

use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The fields of an audit record that become columns of a CSV export.
#[rustfmt::skip]
pub const FIELDS: [&str; 36] = [
    "time", "event", "tenant", "caller", "caller_name", "issuer", "client", "application", "tool", "version", "risk", "target",
    "outcome", "reason", "approver", "approver_name", "by", "backend_status", "duration_ms", "call_id", "request", "trace_id",
    "arguments", "block", "rule", "guard", "would_refuse", "would_require", "state", "consent", "asked", "resource", "destination",
    "answer_bytes", "argument", "constraint",
];
/// The characters that make a spreadsheet take a cell for a formula, with the full-width forms that some accept too.
const FORMULA_STARTS: &str = "=+-@＝＋－＠";

/// An audit record whose arguments are kept as text. Parsed, they could take sixty times the memory.
#[derive(Serialize)]
pub struct SplitRecord {
    /// All fields but the arguments.
    #[serde(flatten)]
    pub fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<RawValue>>,
}

impl SplitRecord {
    /// Reads a stored record. One that is no JSON object has no fields.
    pub fn parse(json: &str) -> Self {
        let members = serde_json::Deserializer::from_str(json).deserialize_map(Splitter);
        members.unwrap_or_else(|_| Self { fields: Map::new().into(), arguments: None })
    }

    /// About how many bytes it takes as text.
    pub fn size(&self) -> usize {
        let texts = self.fields.as_object().into_iter().flatten();
        let of_fields: usize = texts.map(|(name, value)| name.len() + value.as_str().map_or(0, str::len)).sum();
        of_fields + self.arguments.as_ref().map_or(0, |arguments| arguments.get().len())
    }

    pub fn json_line(&self) -> String {
        serde_json::to_string(self).expect("plain data") + "\n"
    }

    pub fn csv_row(&self, columns: &[&str]) -> String {
        let mut fields = self.fields.clone();
        fields["arguments"] =
            self.arguments.as_ref().map(|arguments| arguments.get()).filter(|text| *text != "null").into();
        csv_row(columns, &fields)
    }
}

struct Splitter;

impl<'de> Visitor<'de> for Splitter {
    type Value = SplitRecord;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an audit record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<SplitRecord, A::Error> {
        let mut fields = Map::new();
        let mut arguments = None;
        while let Some(name) = members.next_key::<String>()? {
            if name == "arguments" {
                arguments = Some(members.next_value()?);
            } else {
                fields.insert(name, members.next_value()?);
            }
        }
        Ok(SplitRecord { fields: fields.into(), arguments })
    }
}

pub fn csv_header(fields: &[&str]) -> String {
    fields.join(",") + "\r\n"
}

pub fn csv_row(fields: &[&str], record: &Value) -> String {
    let cells = fields.iter().map(|field| match &record[field] {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => csv_cell(text),
        other => csv_cell(&other.to_string()),
    });
    cells.collect::<Vec<_>>().join(",") + "\r\n"
}

/// Quotes a text as a CSV cell, with an apostrophe before whatever could start a formula, or be taken for another number. In many countries a
/// spreadsheet splits at semicolons, so that holds after each of those too.
fn csv_cell(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let parts = text.split(';').map(|part| {
        let start = part.trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        let is_misread = start.starts_with(|first| FORMULA_STARTS.contains(first)) || changes_as_number(start);
        if is_misread { format!("'{part}") } else { part.to_owned() }
    });
    format!("\"{}\"", parts.collect::<Vec<_>>().join(";").replace('"', "\"\""))
}

/// Whether a spreadsheet would take a text for a number, and not give it back as it was. It keeps 15 digits, and no
/// leading zeros.
fn changes_as_number(text: &str) -> bool {
    let is_number = text.starts_with(|first: char| first.is_ascii_digit()) && text.parse::<f64>().is_ok();
    is_number && !(text.len() <= 15 && text.parse::<u64>().is_ok_and(|number| number.to_string() == text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_be_taken_for_a_formula_or_for_another_number() {
        for (text, expected) in [
            ("=1+1", r#""'=1+1""#),
            ("\t@SUM(A1)", r#""' @SUM(A1)""#),
            ("＋1", r#""'＋1""#),
            ("a;-2;b", r#""a;'-2;b""#),
            ("a\",=1\n=2", r#""a"",=1 =2""#),
            ("WO-7", r#""WO-7""#),
            ("2360313037963e77", r#""'2360313037963e77""#),
            ("2360313037963177", r#""'2360313037963177""#),
            ("007", r#""'007""#),
            ("7", r#""7""#),
            ("1.0.0", r#""1.0.0""#),
        ] {
            assert_eq!(csv_cell(text), expected);
        }
    }
}
