//! Shortens audit records for a terminal, where whole ones would push the demo's steps off the screen.

use std::io::{self, Write};

use serde_json::Value;
use toolberth_operator::report::printable;

/// Takes audit records as lines of JSON, and writes each as one short line.
pub struct BriefLines<W> {
    output: W,
    /// The start of a record whose end has yet to come.
    unfinished: Vec<u8>,
}

impl<W> BriefLines<W> {
    pub fn new(output: W) -> Self {
        Self { output, unfinished: Vec::new() }
    }
}

impl<W: Write> Write for BriefLines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unfinished.extend_from_slice(bytes);
        while let Some(end) = self.unfinished.iter().position(|byte| *byte == b'\n') {
            let record: Value = serde_json::from_slice(self.unfinished.drain(..=end).as_slice())?;
            // A write has another record when it ends.
            if record["outcome"] != "started" {
                writeln!(self.output, "{}", brief(&record))?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

fn brief(record: &Value) -> String {
    let [caller, tool, outcome] =
        ["caller", "tool", "outcome"].map(|field| printable(record[field].as_str().unwrap_or("-")));
    match record["would_refuse"][0].as_str() {
        Some(rule) => format!("audit: {caller:<10}  {tool:<18}  {rule} would refuse it"),
        None => format!("audit: {caller:<10}  {tool:<18}  {outcome}"),
    }
}
