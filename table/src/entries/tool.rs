//! A tool's entry in the table.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::formats::json::Compact;
use crate::{ConsentRule, Credential, FixedArgument, ResponsePolicy, Rule, Target, TrialRule, Trust};

/// A tool's key in the routing table: the namespace and name of the resource that it was compiled from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ToolId {
    pub namespace: String,
    pub resource: String,
}

impl fmt::Display for ToolId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.resource)
    }
}

/// A tool's entry in the routing table: what MCP clients see of one version, its policies and its backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// The tenants in which this version answers to `published_name`.
    pub tenants: BTreeMap<String, VersionStatus>,
    pub published_name: String,
    /// The name that all versions share, and with it their rate limits.
    pub family: String,
    pub version: String,
    pub title: Option<String>,
    pub description: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// More words by which a search finds it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    pub risk: Risk,
    pub idempotent: bool,
    pub scopes: Vec<String>,
    /// What the model sees, so without the fixed arguments.
    pub input_schema: Compact,
    /// The schema that describes the tool's result. It constrains nothing, so every object fits it.
    pub output_schema: Option<Compact>,
    pub service_schema: Option<Compact>,
    pub deprecation: Option<Deprecation>,
    pub fixed_arguments: BTreeMap<String, FixedArgument>,
    pub fixed_schema: Option<Compact>,
    pub rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<TrialRule>,
    pub rate_limits: Vec<RateLimit>,
    pub max_concurrent_calls: Option<u32>,
    /// How long an identical call without a key is suppressed. Zero for not at all.
    pub deduplicate: Duration,
    /// The tool changes things and names no window of its own, so only likely retries are suppressed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_only_retries: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ConsentRule>,
    pub approver_scope: Option<String>,
    pub audits_arguments: bool,
    pub response: ResponsePolicy,
    pub backend: Backend,
}

/// The approximate size of a tool's entry in `tools/list`, apart from its name, title, description and schemas.
pub const LIST_ENTRY_BYTES: usize = 170;

impl Tool {
    /// Estimates how many bytes the tool adds to a `tools/list` response.
    pub fn list_bytes(&self) -> usize {
        let schemas = self.output_schema.iter().chain([&self.input_schema]).map(|schema| schema.text().len());
        // The title counts twice, since a tool's entry repeats it in its annotations.
        let titles = 2 * self.title.as_ref().map_or(0, String::len);
        LIST_ENTRY_BYTES + self.published_name.len() + titles + self.description.len() + schemas.sum::<usize>()
    }

    /// The CEL of all its rules on calls, those on trial included.
    pub fn conditions(&self) -> impl Iterator<Item = &str> {
        let of_approval = self.approval.iter().filter_map(|rule| rule.when.as_deref());
        let on_trial = self.trials.iter().map(|trial| &*trial.expression);
        self.rules.iter().map(|rule| &*rule.expression).chain(of_approval).chain(on_trial)
    }

    /// The HTTP method and the path's template, without a destination's own path. Both are empty for other protocols.
    pub fn method_and_path(&self) -> (String, String) {
        let Target::Http(operation) = &self.backend.target else { return Default::default() };
        let base_segments = self.backend.destination_path.as_ref().map_or(0, |base| base.matches('/').count());
        (format!("{:?}", operation.method).to_uppercase(), operation.path.text_after(base_segments))
    }

    /// The time at which a deprecated tool stops being served, if one is set.
    pub fn sunset(&self) -> Option<Timestamp> {
        self.deprecation.as_ref()?.sunset
    }
}

/// A tool version's place in one tenant: the share of callers who get it, and whether the tenant refuses its risk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionStatus {
    /// Each caller has a number below 100, and gets the version whose range holds it.
    pub callers: Range<u8>,
    /// The tenant refuses the tool's risk. The tool is not listed, and is here only so that a caller is told why.
    pub is_risk_refused: bool,
}

/// A tool's deprecation notice, with any replacement and sunset time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deprecation {
    pub message: Option<String>,
    pub replaced_by: Option<String>,
    pub sunset: Option<Timestamp>,
}

/// A tool's risk level: whether it reads, writes or destroys data. The more dangerous is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Risk {
    Read,
    Write,
    Destructive,
}

/// A limit on the number of calls in a period, with the burst that is allowed at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub requests: u32,
    pub period: Duration,
    pub burst: u32,
    pub per: Per,
}

/// The unit that has a rate limit's bucket to itself: each caller, each tenant or each tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Per {
    Caller,
    Tenant,
    Tool,
}

/// The service that a tool calls: its address, TLS settings, timeout and credential, and the operation to call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    /// The host and port to connect to.
    pub address: String,
    pub host_header: String,
    /// For a destination outside the cluster, the path that no request may leave, with no slash at its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination_path: Option<String>,
    pub tls: Option<Trust>,
    pub timeout: Duration,
    pub credential: Credential,
    pub target: Target,
}
