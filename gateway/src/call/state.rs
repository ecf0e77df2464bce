//! What a client carries from one round of a call to the next, as `requestState`.

use jsonwebtoken::get_current_timestamp;
use serde::{Deserialize, Serialize};

use crate::approval::confirm::Confirmation;
use crate::seal::Sealer;

/// Unless the state holds a confirmation, which has a time of its own.
const LIFETIME_SECONDS: u64 = 15 * 60;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// An MCP server's own state.
    pub upstream: Option<String>,
    pub confirmation: Option<Confirmation>,
}

impl State {
    /// The text opens only for a call with the same fingerprint.
    pub fn seal(&self, sealer: &Sealer, fingerprint: &str) -> String {
        sealer.seal(fingerprint, &(get_current_timestamp() + LIFETIME_SECONDS, self))
    }

    pub fn open(sealer: &Sealer, fingerprint: &str, text: &str) -> Option<Self> {
        let (expires, state): (u64, Self) = sealer.open(fingerprint, text)?;
        (get_current_timestamp() < expires || state.confirmation.is_some()).then_some(state)
    }
}
