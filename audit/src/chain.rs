//! The hash chain over the records, and the signed checkpoints that anchor it.

use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Outcome;

/// The name of the signed checkpoint that marks where the audit chain starts.
pub const FIRST_CHECKPOINT: &str = "first";
/// The name of the signed checkpoint that marks where the audit chain ends.
pub const LAST_CHECKPOINT: &str = "last";
/// The outcome of the record that is stored before a write is sent.
pub const STARTED: &str = Outcome::Started.name();
/// The outcome of the record by which a gateway notes that it found the audit store tampered with, or restored.
pub const BROKEN: &str = Outcome::ChainBroken.name();
/// The outcome of the record by which a gateway notes that some audit records could not be stored.
pub const LOST: &str = Outcome::RecordsLost.name();

/// An audit record: one JSON object, and the fields of it that queries filter by.
#[derive(Clone, Debug)]
pub struct Record {
    pub time_ms: i64,
    pub tenant: String,
    pub caller: String,
    pub tool: String,
    pub outcome: String,
    pub json: String,
}

impl Record {
    /// Creates a record about the audit trail itself, such as a break or a loss, with no tenant, caller or tool.
    pub(crate) fn note(outcome: &str, detail: &Value) -> Self {
        let now = Timestamp::now();
        let json =
            json!({"time": format!("{now:.3}"), "event": "audit", "outcome": outcome, "reason": detail}).to_string();
        Self {
            time_ms: now.as_millisecond(),
            tenant: String::new(),
            caller: String::new(),
            tool: String::new(),
            outcome: outcome.into(),
            json,
        }
    }

    /// The text of a record that its HMAC covers. The lengths keep one field's text from passing for the next one's.
    fn sealed_text(&self) -> String {
        let Self { time_ms, tenant, caller, tool, json, .. } = self;
        format!("{time_ms} {} {} {} {tenant}{caller}{tool}{json}", tenant.len(), caller.len(), tool.len())
    }
}

/// A position in the audit hash chain: a record's sequence number and hash.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Link {
    pub seq: i64,
    pub hash: String,
}

impl Link {
    /// Computes the chain's next link: the sequence number and hash that this record gets after this link.
    pub(crate) fn followed_by(&self, Record { time_ms, tenant, caller, tool, outcome, json }: &Record) -> Self {
        let seq = self.seq.saturating_add(1);
        let covered = serde_json::to_vec(&(&self.hash, seq, time_ms, tenant, caller, tool, outcome, json));
        Self { seq, hash: hex::encode(digest::digest(&digest::SHA256, &covered.expect("plain data"))) }
    }

    /// The text that is signed to make this link the checkpoint of this name.
    fn checkpoint_text(&self, name: &str) -> String {
        format!("toolberth audit 1 {name} {} {}", self.seq, self.hash)
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Link {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let link = text
            .trim()
            .split_once(':')
            .and_then(|(seq, hash)| Some(Self { seq: seq.parse().ok()?, hash: hash.into() }));
        let is_sound = |link: &Self| {
            *link == Self::default() || (link.seq > 0 && hex::decode(&link.hash).is_ok_and(|hash| hash.len() == 32))
        };
        link.filter(is_sound)
            .ok_or("expected a number, a colon and 64 hexadecimal digits, as an earlier run printed them")
    }
}

/// The keys that sign the audit chain's checkpoints, and authenticate records that are not yet in the chain.
pub struct SigningKey {
    checkpoints: Ed25519KeyPair,
    /// Only gateways check these seals, so a symmetric key does, which is cheaper than a signature.
    intents: hmac::Key,
}

impl SigningKey {
    /// Derives the checkpoint signing key and the HMAC key from one seed.
    pub fn derive(seed: &[u8]) -> Self {
        let derive = |purpose: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, seed), purpose.as_bytes());
        Self {
            checkpoints: Ed25519KeyPair::from_seed_unchecked(derive("audit checkpoints").as_ref())
                .expect("any 32 bytes are a key"),
            intents: hmac::Key::new(hmac::HMAC_SHA256, derive("audit intents").as_ref()),
        }
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.checkpoints.public_key().as_ref().to_vec())
    }

    /// Signs a link as the checkpoint of this name, and returns the signature in hex.
    pub(crate) fn sign(&self, name: &str, link: &Link) -> String {
        hex::encode(self.checkpoints.sign(link.checkpoint_text(name).as_bytes()))
    }

    /// Computes a record's HMAC in hex, which shows that a gateway wrote a record that is not yet in the chain.
    pub(crate) fn seal(&self, record: &Record) -> String {
        hex::encode(hmac::sign(&self.intents, record.sealed_text().as_bytes()))
    }

    /// Whether `seal` is this key's HMAC of the record.
    pub(crate) fn has_sealed(&self, record: &Record, seal: String) -> bool {
        hex::decode(seal).is_ok_and(|tag| hmac::verify(&self.intents, record.sealed_text().as_bytes(), &tag).is_ok())
    }
}

/// The Ed25519 public key that verifies the audit chain's checkpoints.
#[derive(Clone)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    /// Whether the signature is valid for this link as the checkpoint of this name.
    pub(crate) fn has_signed(&self, name: &str, link: &Link, signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, &self.0);
        hex::decode(signature)
            .is_ok_and(|signature| key.verify(link.checkpoint_text(name).as_bytes(), &signature).is_ok())
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        hex::encode(&self.0).fmt(formatter)
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::decode(text.trim())
            .ok()
            .filter(|bytes| bytes.len() == 32)
            .map(Self)
            .ok_or("expected 64 hexadecimal digits")
    }
}
