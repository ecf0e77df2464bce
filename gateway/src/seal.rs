//! State that a client carries from one round of a call to the next. It can neither read nor alter it.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::get_current_timestamp;
use serde::{Deserialize, Serialize};
use toolberth_table::{Secret, Settings};

/// Unless it holds a confirmation, which has a time of its own.
const LIFETIME_SECONDS: u64 = 15 * 60;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// An MCP server's own.
    pub upstream: Option<String>,
    pub confirmation: Option<crate::approval::confirm::Confirmation>,
}

pub struct Sealer(LessSafeKey);

impl Sealer {
    pub fn new(tenant: &str, settings: &Settings) -> Self {
        let seed = hmac::Key::new(hmac::HMAC_SHA256, settings.audit_seed.expose());
        let derived = hmac::sign(&seed, format!("request state/{tenant}").as_bytes());
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, derived.as_ref()).expect("any 32 bytes are a key")))
    }

    /// It opens only for the same `call`.
    pub fn seal(&self, call: &str, state: &State) -> Option<String> {
        let nonce: [u8; NONCE_LEN] = Secret::generate().expose()[..NONCE_LEN].try_into().ok()?;
        let mut sealed = serde_json::to_vec(&(get_current_timestamp() + LIFETIME_SECONDS, state)).ok()?;
        self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(call), &mut sealed).ok()?;
        Some(BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    pub fn open(&self, call: &str, text: &str) -> Option<State> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk::<NONCE_LEN>()?;
        let mut sealed = sealed.to_vec();
        let opened = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(call), &mut sealed).ok()?;
        let (expires, state): (u64, State) = serde_json::from_slice(opened).ok()?;
        (get_current_timestamp() < expires || state.confirmation.is_some()).then_some(state)
    }
}
