//! The digests by which two calls count as the same one: for idempotency, for consent, and from round to round.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use http::{HeaderName, HeaderValue};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolberth_table::{FixedArgument, Risk};

use super::outcome::Unsent;
use super::refusal::{MAX_KEY_BYTES, Refusal};
use super::repeat;
use super::request::{CallRequest, IdempotencyKey};
use super::rounds::StateSealer;
use crate::backend::SessionOwner;
use crate::catalog::{ServedTenant, ServedTool};
use crate::identity::auth::{self, Caller};
use crate::runtime::now_ms;
use crate::store::{Store, Unavailable};
use crate::writes::idempotency::{self, CallIdentity, Hold, KEY_LIFETIME, Reservation};

const IDEMPOTENCY_KEY_HEADER: HeaderName = HeaderName::from_static("idempotency-key");

/// How long the result of a read is kept under its idempotency key. Running a read again does no harm, so its result
/// takes up room only briefly.
const READ_KEY_LIFETIME: Duration = Duration::from_mins(5);

/// What identifies a tool call for idempotency and consent: its tenant, caller, tool, arguments and idempotency key.
pub struct Fingerprint<'a> {
    tenant: &'a ServedTenant,
    caller: &'a Caller,
    subject: Option<&'a str>,
    tool: &'a ServedTool,
    /// The keyed digest of the arguments as they are sent.
    arguments: hmac::Tag,
    /// The digest of the arguments without the values that the tool fixes, since a rollout must not make a retry run
    /// again.
    asked: hmac::Tag,
    key: Option<&'a str>,
}

/// Whether a call could be deduplicated against an earlier call, judged before its arguments are known to be valid.
/// False only for a call that [`Fingerprint::hold`] would never suppress.
pub fn may_be_repeat(call: &CallRequest, ServedTool { spec, .. }: &ServedTool) -> bool {
    !matches!(call.idempotency_key, IdempotencyKey::Absent) || spec.risk != Risk::Read || !spec.deduplicate.is_zero()
}

impl<'a> Fingerprint<'a> {
    /// Builds a call's fingerprint. Fails if its idempotency key is malformed, or comes from an anonymous caller.
    pub fn of(call: &CallRequest<'a>, tool: &'a ServedTool, arguments: hmac::Tag) -> Result<Self, Refusal> {
        let key = match call.idempotency_key {
            IdempotencyKey::Absent => None,
            IdempotencyKey::Given(key) if (1..=MAX_KEY_BYTES).contains(&key.len()) => Some(key),
            IdempotencyKey::Given(_) | IdempotencyKey::Unusable => return Err(Refusal::UnusableKey),
        };
        let subject = call.caller.subject().map(|subject| &**subject);
        if key.is_some() && subject.is_none() {
            return Err(Refusal::AnonymousKey);
        }
        let is_fixed = |name: &String| matches!(tool.spec.fixed_arguments.get(name), Some(FixedArgument::Value(_)));
        let asked = call.arguments.as_object().filter(|all| all.keys().any(is_fixed)).map_or(arguments, |all| {
            let own: BTreeMap<_, _> = all.iter().filter(|(name, _)| !is_fixed(name)).collect();
            call.tenant.digest_of(&own)
        });
        Ok(Self { tenant: call.tenant, caller: call.caller, subject, tool, arguments, asked, key })
    }

    /// Hashes a JSON value with SHA-256, together with the call's tenant, subject and tool, and returns the hash in
    /// hex.
    fn digest(&self, of: &Value) -> String {
        let scoped =
            json!([self.tenant.name, self.subject, self.tool.namespace, self.tool.spec.published_name, of]).to_string();
        hex::encode(digest::digest(&digest::SHA256, scoped.as_bytes()))
    }

    /// A digest of the caller's issuer, client and passed claims. Stored results, consent and sessions are bound to it.
    pub fn principal(&self) -> String {
        auth::principal(self.caller, &self.tenant.spec, &self.tool.spec)
    }

    /// A digest that is equal for calls with the same subject, tool version and arguments. Consent is bound to this
    /// digest, and to the principal.
    pub fn of_call(&self) -> String {
        self.digest(&json!({"version": self.tool.spec.version, "arguments": hex::encode(self.arguments)}))
    }

    /// A digest of the call together with its principal, under which the call's approval request is stored.
    pub fn with_principal(&self) -> String {
        self.digest(&json!({"call": self.of_call(), "principal": self.principal()}))
    }

    /// A digest that is equal for the calls that share a task: those of one principal, with the same arguments and
    /// idempotency key, which would be shown the same part of the answer. It leaves out the tool's version.
    pub fn of_task(&self, view: Option<&str>, fields: Option<&[String]>) -> String {
        self.digest(&json!({"task": hex::encode(self.asked), "key": self.key, "principal": self.principal(), "shown": (view, fields)}))
    }

    pub fn state_sealer(&self) -> StateSealer {
        StateSealer { sealer: self.tenant.sealer.clone(), fingerprint: self.of_call(), principal: self.principal() }
    }

    /// Identifies whose session at the upstream MCP server this call uses: one for each server, subject and principal.
    pub fn session_owner(&self) -> SessionOwner {
        let owner = json!(["MCP session", self.tool.endpoint.mcp_server(), self.subject, self.principal()]);
        SessionOwner {
            tenant_id: self.tenant.id,
            vault: self.tenant.vault.clone(),
            digest: hex::encode(self.tenant.digest_of(&owner)),
            is_anonymous: self.subject.is_none(),
            arrived: now_ms(),
        }
    }

    /// The id of the call's idempotency record: a digest of its idempotency key, or else of its arguments. The id
    /// leaves out the tool's version, so that a rollout makes no retry run again.
    fn id(&self) -> String {
        self.digest(&self.key.map_or_else(|| json!({"arguments": hex::encode(self.asked)}), |key| json!({"key": key})))
    }

    /// The deduplication policy for repeats of this call, or `None` if repeats simply run. Even for an idempotent tool,
    /// the retry of a call that `is_approved` should not ask for a second approval, and the retry of a call that polls
    /// should not start its work anew.
    pub fn hold(&self, is_approved: bool) -> Option<Hold> {
        let tool = &self.tool.spec;
        self.subject?;
        if self.key.is_some() {
            Some(Hold::All(if tool.risk == Risk::Read { READ_KEY_LIFETIME } else { KEY_LIFETIME }))
        } else if tool.holds_only_retries {
            (is_approved || !tool.idempotent || self.tool.endpoint.polls()).then_some(Hold::Retries)
        } else {
            (!tool.deduplicate.is_zero()).then_some(Hold::All(tool.deduplicate))
        }
    }

    /// The idempotency key that the client sent with the call.
    pub fn key(&self) -> Option<&'a str> {
        self.key
    }

    /// The `Idempotency-Key` header for the backend, if the client sent a key. Its value is a digest, not the client's
    /// key.
    pub fn header_for_backend(&self) -> Option<(HeaderName, HeaderValue)> {
        self.key.and_then(|_| Some((IDEMPOTENCY_KEY_HEADER, self.id().try_into().ok()?)))
    }

    fn record_key(&self) -> String {
        format!("call:{}", self.id())
    }

    /// Whether the store may hold an idempotency record of an earlier call that this one repeats. It changes nothing.
    pub async fn may_have_record(&self, store: &Store) -> bool {
        self.hold(true).is_some() && !matches!(store.get::<IgnoredAny>(&self.record_key()).await, Ok((None, _)))
    }

    /// Whether an earlier call is known to have been sent, so that this one would not be.
    pub async fn is_known_repeat(&self, store: &Store) -> bool {
        crate::writes::idempotency::holds_back(store, &self.record_key()).await
    }

    /// The terms of the call's idempotency record.
    pub fn identity(&self, hold: Hold) -> CallIdentity {
        CallIdentity {
            key: self.record_key(),
            arguments: hex::encode(self.asked),
            hold,
            timeout: self.tool.spec.backend.timeout,
            vault: self.tenant.vault.clone(),
            stamp: self.tenant.vault.stamp(),
            principal: self.principal(),
            scopes: self.caller.scopes.clone(),
            shaping: self.tool.endpoint.shaping.clone(),
        }
    }

    /// Reserves the call's idempotency record, or fails with the answer for a repeat of an earlier call. Returns `None`
    /// for a read while the store is unavailable, so that the read still runs.
    pub async fn reserve(&self, store: &Arc<Store>, hold: Hold) -> Result<Option<Reservation>, Unsent> {
        match idempotency::reserve(store, self.identity(hold), &self.tenant.capacity.waiting).await {
            Ok(Ok(reservation)) => Ok(Some(reservation)),
            Ok(Err(earlier)) => Err(repeat::answer(earlier, self.key.is_some())),
            Err(Unavailable) if self.tool.spec.risk == Risk::Read => Ok(None),
            Err(unavailable) => Err(unavailable.into()),
        }
    }
}
