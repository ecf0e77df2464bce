//! Walks through the checks of a call in words, and sends nothing.

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::{Map, Value};
use toolberth_table::Consent;
use toolberth_table::expression::{ARGUMENTS, CALLER};

use crate::audit::Outcome;
use crate::auth::{AuthError, Caller};
use crate::call::Refusal;
use crate::catalog::{ServedTenant, way_forward};
use crate::mcp::Envelope;
use crate::{Gateway, backend, call, policy};

pub enum Proof {
    /// An `Authorization` header, if there is one.
    Token(Option<http::HeaderValue>),
    /// Taken as if a token with them had been verified.
    Claims(Map<String, Value>),
}

/// A check that has passed, or the one at which the call would end.
pub type Step = Result<String, String>;

impl Gateway {
    /// `None` if the table has no such tenant. `arguments` are JSON text, as a client would send them.
    /// `absent` says why it has no such tool.
    pub async fn explain(
        &self,
        tenant: &str,
        name: &str,
        proof: Proof,
        arguments: Option<&str>,
        absent: &str,
    ) -> Option<Vec<Step>> {
        let (tenant, mut passed) = (self.catalog.tenant(tenant)?, Vec::new());
        let (caller, headers) = match proof {
            Proof::Token(header) => {
                let headers: HeaderMap = header.map(|header| (AUTHORIZATION, header)).into_iter().collect();
                (tenant.authenticator.authenticate(&self.callers, &headers).await, headers)
            }
            Proof::Claims(claims) => (
                tenant.authenticator.suppose(&claims),
                [(AUTHORIZATION, http::HeaderValue::from_static("Bearer supposed"))].into_iter().collect(),
            ),
        };
        let question = Question { tenant: &tenant, name, arguments, absent, headers };
        let refusal = self.walk(question, caller, &mut passed).await.err();
        Some(passed.into_iter().map(Ok).chain(refusal.map(Err)).collect())
    }

    async fn walk(
        &self,
        Question { tenant, name, arguments, absent, headers }: Question<'_>,
        caller: Result<Arc<Caller>, AuthError>,
        passed: &mut Vec<String>,
    ) -> Result<(), String> {
        let caller =
            caller.map_err(|error| format!("Caller: {}", tenant.challenges.unauthenticated(error).message()))?;
        passed.push(caller.identity.as_ref().map_or("Caller: anonymous.".into(), |identity| {
            format!("Caller: {}, from {}.", identity.subject, identity.issuer)
        }));

        let route = tenant.route(name, Some(&caller)).ok_or_else(|| {
            if tenant.routes.contains_key(name) {
                "Tool: no version serves this caller's share of a canary.".into()
            } else {
                format!("Tool: {absent}")
            }
        })?;
        let tool = &*route.tool;
        passed.push(format!(
            "Tool: version {} ({}), which {}% of callers get.",
            tool.spec.version,
            tool.resource,
            route.standing.callers.len()
        ));

        let (held, missing): (Vec<&str>, Vec<&str>) =
            tenant.needed_scopes(Some(route)).map(String::as_str).partition(|scope| caller.scopes.contains(*scope));
        if !missing.is_empty() {
            return Err(format!("Scopes: the caller lacks {}, and has {:?}.", missing.join(", "), caller.scopes));
        }
        passed.push(if held.is_empty() {
            "Scopes: none are needed.".into()
        } else {
            format!("Scopes: the caller has {}.", held.join(", "))
        });

        tenant.check_rules(&caller, route).map_err(|denied| {
            format!(
                "Tenant's rules: {} {}.",
                tenant.spec.rules[denied.index].expression,
                if denied.is_undecided { "ends in an error, as when a claim is missing" } else { "is false" }
            )
        })?;
        passed.push(format!("Tenant's rules: all {} hold.", tenant.spec.rules.len()));

        if route.standing.is_risk_refused {
            return Err(format!("Risk: the tenant refuses {:?} tools.", tool.spec.risk));
        }
        if route.is_retired() {
            return Err(format!("Sunset: it has been retired.{}", way_forward(&tool.spec)));
        }
        passed.push(format!(
            "Risk: {:?}, {}.",
            tool.spec.risk,
            match tenant.spec.approval.needed_for(tool.spec.risk) {
                None => "which the tenant allows",
                Some(Consent::Confirm) => "so the caller must confirm each call",
                Some(Consent::Approve) => "so a second person must approve each call",
            }
        ));

        let schemas = tool.schemas().await.ok_or("Arguments: the tool's schema cannot be compiled.")?;
        let in_words =
            |refusal: Refusal| format!("Arguments and the tool's rules: {}", refusal.words().unwrap_or_default());
        if let Some(text) = arguments {
            let arguments = call::judge(tool, schemas, &caller, read(text).map_err(in_words)?).map_err(in_words)?;
            backend::check(tool, &arguments).map_err(|error| format!("Request: {error}."))?;
            if tenant.spec.approval.needed_for(tool.spec.risk).is_some() {
                call::check_reviewable(&arguments).map_err(in_words)?;
            }
            passed.push(format!("Arguments and the tool's rules: they admit {arguments}."));
        } else {
            policy::fix_arguments(tool, schemas.fixed.as_ref(), &caller, &mut Map::new().into())
                .map_err(|error| in_words(error.into()))?;
            tool.rules
                .check_without(&ARGUMENTS, &[(CALLER, caller.variable())])
                .map_err(|denied| in_words(denied.into()))?;
            passed.push("Arguments, and the tool's rules that read them: not checked without --arguments.".into());
        }
        self.credentials.choose(tenant, &caller, tool, &headers).map_err(|error| format!("Credential: {error}."))?;
        passed.push("Credential: the caller has what it takes.".into());
        Ok(())
    }
}

/// Reads the arguments within a message, so that they meet every limit that those of a call do.
fn read(arguments: &str) -> Result<Value, Refusal> {
    let message =
        format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"","arguments":{arguments}}}}}"#);
    let faulty = |error| Refusal::error(Outcome::InvalidRequest, error);
    match Envelope::parse(message.as_bytes()).map_err(faulty)? {
        Envelope::One(message) if message.is_rounded => Err(Refusal::rounded()),
        Envelope::One(mut message) => message.take_arguments().map_err(faulty),
        Envelope::Batch(_) => unreachable!("the message is an object"),
    }
}

struct Question<'a> {
    tenant: &'a ServedTenant,
    name: &'a str,
    arguments: Option<&'a str>,
    absent: &'a str,
    headers: HeaderMap,
}
