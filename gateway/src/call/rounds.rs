//! What a client carries from one round of a call to the next, as `requestState`.

use std::sync::Arc;

use jsonwebtoken::get_current_timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Sealer;
use crate::writes::approval::confirm::Confirmation;

/// Unless the state holds a confirmation, which has a time of its own.
const LIFETIME_SECONDS: u64 = 15 * 60;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// An MCP server's own state.
    pub upstream: Option<String>,
    pub confirmation: Option<Confirmation>,
}

#[derive(Serialize, Deserialize)]
struct Bound {
    #[serde(flatten)]
    state: State,
    /// Absent in a state from a gateway of the first release, as during an upgrade.
    principal: Option<String>,
}

/// Seals states so that they open only for the same call by the same principal.
pub struct StateSealer {
    pub sealer: Arc<Sealer>,
    pub fingerprint: String,
    pub principal: String,
}

impl StateSealer {
    pub fn seal(&self, state: State) -> String {
        let bound = Bound { state, principal: Some(self.principal.clone()) };
        self.sealer.seal(&self.fingerprint, &(get_current_timestamp() + LIFETIME_SECONDS, bound))
    }

    pub fn open(&self, text: &str) -> Option<State> {
        let (expires, Bound { state, principal }): (u64, _) = self.sealer.open(&self.fingerprint, text)?;
        let is_current = get_current_timestamp() < expires || state.confirmation.is_some();
        (is_current && principal.is_none_or(|principal| principal == self.principal)).then_some(state)
    }
}
