//! Prints rows as aligned columns.

use serde_json::Value;
use toolberth_operator::report::printable;

/// A table of these fields, like kubectl's.
pub fn table(fields: &[&str], items: &[Value]) -> String {
    let cell = |value: &Value| match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => printable(text),
        other => printable(&other.to_string()),
    };
    let header = fields.iter().map(|field| field.to_uppercase()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header)
        .chain(items.iter().map(|item| fields.iter().map(|field| cell(&item[field])).collect()))
        .collect();
    let widths: Vec<usize> = (0..fields.len())
        .map(|column| rows.iter().map(|row| row[column].chars().count().min(200)).max().unwrap_or_default())
        .collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}
