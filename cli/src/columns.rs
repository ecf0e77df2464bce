//! Prints rows as aligned columns.

use serde_json::Value;
use toolberth_audit::export;
use toolberth_operator::report::printable;
use toolberth_table::json::one_or_many;

const MAX_COLUMN_WIDTH: usize = 200;

/// The headings and widths of a text table like kubectl's. Each column is as wide as the widest cell that it was shown.
pub struct Columns<'a>(Vec<(&'a str, usize)>);

impl<'a> Columns<'a> {
    pub fn new(fields: &[&'a str]) -> Self {
        Self(fields.iter().map(|field| (*field, field.len())).collect())
    }

    /// Widens each column to fit this item's cell.
    pub fn make_room_for(&mut self, item: &Value) {
        for (field, width) in &mut self.0 {
            *width = cell_text(&item[*field]).chars().count().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }

    /// Formats the table's heading line, with the field names in upper case.
    pub fn header(&self) -> String {
        self.line(str::to_uppercase)
    }

    /// Formats a JSON object as one line of the table.
    pub fn row(&self, item: &Value) -> String {
        self.line(|field| cell_text(&item[field]))
    }

    /// Formats one line of the table, with each field's text padded to its column's width.
    fn line(&self, text_of: impl Fn(&str) -> String) -> String {
        let cells: Vec<String> = self.0.iter().map(|(field, width)| format!("{:width$}", text_of(field))).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    }
}

/// Formats a JSON value as a table cell that is safe for a terminal, with `-` for null.
fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => printable(text),
        other => printable(&other.to_string()),
    }
}

/// Formats JSON objects as an aligned text table, with a heading and one column for each of `fields`.
pub fn table(fields: &[&str], items: &[Value]) -> String {
    let mut columns = Columns::new(fields);
    for item in items {
        columns.make_room_for(item);
    }
    std::iter::once(columns.header()).chain(items.iter().map(|item| columns.row(item))).collect()
}

/// A table of the first `fields`, in which each text of the second has an indented line below its row.
pub fn table_with_details((fields, details): (&[&str], &[&str]), items: &[Value]) -> String {
    let table = table(fields, &items.iter().map(with_lists_as_text).collect::<Vec<_>>());
    let mut rows = table.split_inclusive('\n');
    let mut lines = vec![rows.next().unwrap_or_default().to_owned()];
    for (row, item) in rows.zip(items) {
        lines.push(row.to_owned());
        for field in details {
            let texts = one_or_many(&item[field]);
            lines.extend(texts.iter().map(|text| format!("    {:10}{}\n", format!("{field}:"), cell_text(text))));
        }
    }
    lines.concat()
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
}

/// The forms in which rows can be printed for a person, a script or a spreadsheet.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
    Csv,
}

impl ReportFormat {
    /// The rows as a table or CSV with these fields, or as lines of JSON with all of theirs.
    pub fn render(self, fields: &[&str], rows: &[Value]) -> String {
        let flat = || rows.iter().map(with_lists_as_text);
        match self {
            Self::Text => table(fields, &flat().collect::<Vec<_>>()),
            Self::Json => rows.iter().map(|row| row.to_string() + "\n").collect(),
            Self::Csv => std::iter::once(export::csv_header(fields))
                .chain(flat().map(|row| export::csv_row(fields, &row)))
                .collect(),
        }
    }
}

/// The row with each list of texts as one text, or as null if it is empty.
fn with_lists_as_text(row: &Value) -> Value {
    let flat = |value: &Value| match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" | ").into(),
        other => other.clone(),
    };
    row.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), flat(value))).collect()
}
