//! The terms in which both stores are read and changed.

use std::time::Duration;

use serde::Serialize;

#[derive(Debug)]
pub struct Unavailable;

/// A record as it was read, to say what a change expects to find.
pub type Stored = Option<Vec<u8>>;

pub struct Change {
    pub key: String,
    pub from: Stored,
    pub to: Option<(Vec<u8>, Duration)>,
}

impl Change {
    pub fn set(key: &str, from: Stored, record: &impl Serialize, lifetime: Duration) -> Self {
        let lifetime = lifetime.max(Duration::from_millis(1));
        Self { key: key.to_owned(), from, to: Some((serde_json::to_vec(record).expect("plain data"), lifetime)) }
    }

    pub fn remove(key: &str, from: Stored) -> Self {
        Self { key: key.to_owned(), from, to: None }
    }

    pub fn written(&self) -> Stored {
        self.to.as_ref().map(|(bytes, _)| bytes.clone())
    }
}
