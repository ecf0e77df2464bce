//! A tool call as a front hands it over, free of that front's wire format.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;
use toolberth_table::schema::MirroredArgument;
use toolberth_table::{Credential, Risk};

use super::arguments::read_arguments;
use super::refusal::Refusal;
use crate::catalog::{Route, ServedTenant, ServedView};
use crate::identity::auth::Caller;
use crate::limits::BodyCharge;

/// A tool call from an authenticated caller, independent of the wire format in which it arrived.
pub struct CallRequest<'a> {
    pub tenant: &'a Arc<ServedTenant>,
    /// The endpoint at which the call has come.
    pub view: &'a ServedView,
    /// The authenticated caller.
    pub caller: &'a Arc<Caller>,
    /// The caller's access token, for a tool that passes it on or exchanges it.
    pub token: Option<&'a str>,
    pub name: &'a str,
    /// The version that the name means for this caller, if there is one and the view has it.
    pub route: Option<&'a Arc<Route>>,
    /// The highest risk that the client has taken the call to have.
    pub max_risk: Risk,
    /// A JSON object.
    pub arguments: Value,
    /// Whether some integer among the arguments was written as a float, such as `1.0`.
    pub has_whole_float: bool,
    /// The share of the memory budget that the request's body holds.
    pub charge: BodyCharge,
    /// A fault that the front found in its own format. Only a caller who may use the tool is told of it.
    pub flaw: Option<Refusal>,
    /// Where the client must repeat some arguments outside the body, as the tool's schema says.
    pub mirrors: Option<&'a dyn Mirrors>,
    pub idempotency_key: IdempotencyKey<'a>,
    pub dialogue: Dialogue<'a>,
    /// The request whose approval the call must use. Such a call never makes a new one.
    pub approval: Option<&'a str>,
    pub tasking: Tasking<'a>,
}

/// What a call has to do with MCP tasks.
#[derive(Default)]
pub struct Tasking<'a> {
    /// Whether the client takes a task in place of a wait.
    pub is_accepted: bool,
    /// The parts of the answer that the client has asked for, which a task keeps until it has its result.
    pub fields: Option<&'a [String]>,
}

/// Copies of some arguments that a request carries outside its body, such as in HTTP headers, on which proxies may act.
pub trait Mirrors: Sync {
    /// Checks that each mirrored argument equals its copy outside the body. The error says which copy is missing or
    /// differs.
    fn check(&self, mirrored: &[MirroredArgument], arguments: &Value) -> Result<(), String>;
}

/// The idempotency key that the client sent with a call, if any.
#[derive(Clone, Copy, Default)]
pub enum IdempotencyKey<'a> {
    #[default]
    Absent,
    Given(&'a str),
    /// The key is not a string, or the client sent two keys that differ.
    Unusable,
}

/// The client's part in a call of several rounds: what it can be asked, and what it has answered.
/// The default is a client that cannot be asked anything.
#[derive(Default)]
pub struct Dialogue<'a> {
    /// Whether the client can ask its user to confirm a call.
    pub can_confirm: bool,
    /// The user's yes or no, once they have been asked.
    pub confirmation: Option<bool>,
    /// Whether the client can have its user open a page, and once it has been asked to, whether they agreed to.
    pub can_open_pages: bool,
    pub has_opened_page: Option<bool>,
    /// Whether the user agreed to open the page for linking an account, once they have been asked.
    pub has_opened_link: Option<bool>,
    /// The sealed state that the previous round gave the client.
    pub state: Option<&'a str>,
    /// What a backend may ask the client for. The gateway passes these and `answers` on unread.
    pub capabilities: Option<&'a Value>,
    pub answers: Option<&'a Value>,
    /// Takes a backend's reports of progress.
    pub progress: Option<mpsc::Sender<Value>>,
}

impl<'a> CallRequest<'a> {
    /// A plain call of one round, with no token to pass on and no idempotency key.
    pub fn new(
        tenant: &'a Arc<ServedTenant>,
        view: &'a ServedView,
        caller: &'a Arc<Caller>,
        name: &'a str,
        arguments: Value,
    ) -> Self {
        Self {
            tenant,
            view,
            caller,
            token: None,
            name,
            route: tenant.route(view, name, Some(caller)),
            max_risk: Risk::Destructive,
            arguments,
            has_whole_float: false,
            charge: BodyCharge::default(),
            flaw: None,
            mirrors: None,
            idempotency_key: IdempotencyKey::Absent,
            dialogue: Dialogue::default(),
            approval: None,
            tasking: Tasking::default(),
        }
    }

    /// Reads the arguments of a parked call, without those that the tool fixes and so adds again.
    pub fn take_parked_arguments(&mut self, json: &str) {
        match read_arguments(json) {
            Ok(read) => (self.arguments, self.has_whole_float) = read,
            Err(flaw) => self.flaw = Some(flaw),
        }
        if let (Value::Object(fields), Some(route)) = (&mut self.arguments, self.route) {
            fields.retain(|name, _| !route.tool.spec.fixed_arguments.contains_key(name));
        }
    }

    /// Whether the tool needs the caller's own access token, to pass it on to the backend or to exchange it.
    pub fn needs_token(&self) -> bool {
        self.route.is_some_and(|route| match route.tool.spec.backend.credential {
            Credential::Exchange { .. } | Credential::Passthrough => true,
            Credential::Assertion { .. }
            | Credential::Key { .. }
            | Credential::Client(_)
            | Credential::User(_)
            | Credential::None => false,
        })
    }
}
