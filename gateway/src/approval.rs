//! A person's consent to one call: the caller's own, or that of someone else.

pub mod api;
pub mod confirm;
pub mod queue;
mod webhook;

use std::fmt::Write;

use serde_json::Value;

pub use webhook::Webhook;

use crate::store::Change;

/// A person has to be able to read them.
pub const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// Consent that is used up together with the claim of its call.
pub struct Grant {
    pub spend: Change,
    pub restore: Change,
    pub approver: String,
}

/// JSON in which no character is invisible, or turns the text around.
pub fn legible(value: &Value) -> String {
    let is_hidden = |character: char| matches!(u32::from(character), 0x7f..=0x9f | 0xad | 0x61c | 0x180e | 0x200b..=0x200f | 0x2028..=0x202e | 0x2060..=0x206f | 0xfe00..=0xfe0f | 0xfeff | 0xe0000..=0xe01ef);
    format!("{value:#}").chars().fold(String::new(), |mut text, character| {
        if is_hidden(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(text, "\\u{unit:04x}");
            }
        } else {
            text.push(character);
        }
        text
    })
}
