//! Builds an SQL `WHERE` clause whose texts are all parameters.

use crate::connection::{Parameter, without_nul};

/// An SQL `WHERE` clause, and the texts for its placeholders.
#[derive(Default)]
pub struct Conditions {
    clauses: Vec<String>,
    texts: Vec<String>,
}

impl Conditions {
    /// Returns the placeholder that stands for this text.
    pub fn bind(&mut self, text: String) -> String {
        self.texts.push(text);
        format!("${}", self.texts.len())
    }

    pub fn add(&mut self, clause: &str) {
        self.clauses.push(format!("({clause})"));
    }

    /// Adds a condition in which each `?` stands for the text.
    pub fn add_text(&mut self, clause: &str, text: &str) {
        let placeholder = self.bind(without_nul(text));
        self.add(&clause.replace('?', &placeholder));
    }

    /// The conditions joined with `AND`, or `TRUE` if there are none.
    pub fn sql(&self) -> String {
        if self.clauses.is_empty() { "TRUE".into() } else { self.clauses.join(" AND ") }
    }

    pub fn parameters(&self) -> Vec<Parameter<'_>> {
        self.texts.iter().map(|text| Parameter::Text(text)).collect()
    }
}
