//! When two calls count as the same one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};
use toolberth_table::{Consent, FixedArgument, Risk};

use super::state::StateSealer;
use super::{Call, Refusal};
use crate::auth::{self, Caller};
use crate::catalog::{ServedTenant, ServedTool};
use crate::once::{self, Claim, Hold, KEY_LIFETIME, Sameness};
use crate::store::{Store, Unavailable};

const HEADER: HeaderName = HeaderName::from_static("idempotency-key");
const META_KEY: &str = "toolberth.dev/idempotencyKey";
const MAX_KEY_BYTES: usize = 256;
/// Running a read again does no harm, so its result takes up room only briefly.
const READ_KEY_LIFETIME: Duration = Duration::from_mins(5);

pub struct Likeness<'a> {
    tenant: &'a ServedTenant,
    caller: &'a Caller,
    subject: Option<&'a str>,
    tool: &'a ServedTool,
    /// As they are sent.
    arguments: hmac::Tag,
    /// Without the values that the tool fixes, since a rollout must not make a retry run again.
    asked: hmac::Tag,
    key: Option<&'a str>,
}

impl<'a> Likeness<'a> {
    pub fn of(call: &Call<'a>, tool: &'a ServedTool, arguments: hmac::Tag) -> Result<Self, Refusal> {
        let in_headers = call.headers.get_all(HEADER).iter().map(|value| value.to_str().ok());
        let mut keys = in_headers.chain(call.params["_meta"].get(META_KEY).map(Value::as_str));
        let key = match keys.next() {
            None => None,
            Some(Some(key)) if (1..=MAX_KEY_BYTES).contains(&key.len()) && keys.all(|other| other == Some(key)) => {
                Some(key)
            }
            Some(_) => {
                return Err(Refusal::bad_key(format!(
                    "Send one idempotency key, a string of 1 to {MAX_KEY_BYTES} bytes."
                )));
            }
        };
        let subject = call.caller.subject().map(|subject| &**subject);
        if key.is_some() && subject.is_none() {
            return Err(Refusal::bad_key(
                "An idempotency key needs a caller with a token; anonymous callers cannot be told apart.".into(),
            ));
        }
        let is_fixed = |name: &String| matches!(tool.spec.fixed_arguments.get(name), Some(FixedArgument::Value(_)));
        let asked = call.arguments.as_object().filter(|all| all.keys().any(is_fixed)).map_or(arguments, |all| {
            let own: BTreeMap<_, _> = all.iter().filter(|(name, _)| !is_fixed(name)).collect();
            hmac::sign(&call.tenant.arguments_key, &serde_json::to_vec(&own).unwrap_or_default())
        });
        Ok(Self { tenant: call.tenant, caller: call.caller, subject, tool, arguments, asked, key })
    }

    fn digest(&self, of: &Value) -> String {
        let scoped =
            json!([self.tenant.name, self.subject, self.tool.namespace, self.tool.spec.published_name, of]).to_string();
        hex::encode(digest::digest(&digest::SHA256, scoped.as_bytes()))
    }

    pub fn principal(&self) -> String {
        auth::principal(self.caller, &self.tenant.spec, &self.tool.spec)
    }

    /// Equal for the same subject, version of a tool and arguments. Consent is bound to it, and to the principal.
    pub fn fingerprint(&self) -> String {
        self.digest(&json!({"version": self.tool.spec.version, "arguments": hex::encode(self.arguments)}))
    }

    pub fn fingerprint_with_principal(&self) -> String {
        self.digest(&json!({"call": self.fingerprint(), "principal": self.principal()}))
    }

    pub fn state_sealer(&self) -> StateSealer {
        StateSealer { sealer: self.tenant.sealer.clone(), fingerprint: self.fingerprint(), principal: self.principal() }
    }

    /// It leaves out the version too.
    fn id(&self) -> String {
        self.digest(&self.key.map_or_else(|| json!({"arguments": hex::encode(self.asked)}), |key| json!({"key": key})))
    }

    /// `None` if repeats of this call simply run.
    pub fn hold(&self) -> Option<Hold> {
        let tool = &self.tool.spec;
        // Even for an idempotent tool, the retry of an approved call should not ask for a second approval.
        let is_approved = self.tenant.spec.approval.needed_for(tool.risk) == Some(Consent::Approve);
        self.subject?;
        if self.key.is_some() {
            Some(Hold::All(if tool.risk == Risk::Read { READ_KEY_LIFETIME } else { KEY_LIFETIME }))
        } else if tool.holds_only_retries {
            (is_approved || !tool.idempotent).then_some(Hold::Retries)
        } else {
            (!tool.deduplicate.is_zero()).then_some(Hold::All(tool.deduplicate))
        }
    }

    pub fn header_for_backend(&self) -> Option<(HeaderName, HeaderValue)> {
        self.key.and_then(|_| Some((HEADER, self.id().try_into().ok()?)))
    }

    pub async fn reserve(&self, store: &Arc<Store>, hold: Hold) -> Result<Option<Box<Claim>>, Refusal> {
        let (key, arguments) = (format!("call:{}", self.id()), hex::encode(self.asked));
        let sameness = Sameness {
            key,
            arguments,
            hold,
            timeout: self.tool.spec.backend.timeout,
            vault: self.tenant.vault.clone(),
            stamp: self.tenant.vault.stamp(),
            principal: self.principal(),
            scopes: self.caller.scopes.clone(),
            shaping: self.tool.shaping.clone(),
        };
        match once::reserve(store, sameness, &self.tenant.capacity.waiting).await {
            Ok(Ok(claim)) => Ok(Some(Box::new(claim))),
            Ok(Err(earlier)) => Err(super::repeat::answer(earlier, self.key.is_some())),
            Err(Unavailable) if self.tool.spec.risk == Risk::Read => Ok(None),
            Err(unavailable) => Err(unavailable.into()),
        }
    }
}
