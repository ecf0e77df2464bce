//! Asks the calling person, through their client. The model sees neither the question nor the sealed state.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolberth_table::Tool;

use super::given::{GivenConsent, Source};
use super::legible::legible;
use crate::runtime::{ms, now_ms, random_id};
use crate::store::{Change, TenantStamp};
use crate::telemetry::Approver;

/// How long past its expiry a used confirmation is remembered, since gateways' clocks differ.
const CLOCK_MARGIN: Duration = Duration::from_mins(1);

/// A request that the calling user confirm a call, which their client carries in the encrypted state between rounds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Confirmation {
    id: String,
    #[serde(default)]
    asked: u64,
    expires: u64,
    #[serde(default)]
    pub stamp: TenantStamp,
    /// Set for the later rounds of a call, in which an MCP server asks its own questions.
    pub is_given: bool,
}

impl Confirmation {
    pub fn new(lifetime: Duration, stamp: TenantStamp) -> Self {
        let asked = now_ms();
        Self { id: random_id(), asked, expires: asked + ms(lifetime), stamp, is_given: false }
    }

    /// The text that asks the user to confirm a call, with the tool's name, version and risk, and the arguments.
    pub fn question(Tool { published_name, version, risk, .. }: &Tool, arguments: &Value) -> String {
        format!("Run {published_name} {version} ({risk:?}) with these arguments?\n\n{}", legible(arguments))
    }

    /// The store's key for the record that marks this confirmation as used.
    pub fn key(&self) -> String {
        format!("confirmed:{}", self.id)
    }

    /// Turns the confirmation into a single-use [`GivenConsent`], or returns `None` if it has expired.
    pub fn given_consent(&self, approver: Approver) -> Option<GivenConsent> {
        let left = Duration::from_millis(self.expires.checked_sub(now_ms())?);
        let spend = Change::set(&self.key(), None, &random_id(), left + CLOCK_MARGIN);
        Some(GivenConsent { approver, approver_names: None, asked: self.asked, source: Source::Client(spend) })
    }
}
