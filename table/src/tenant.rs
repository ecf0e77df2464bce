use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{RateLimit, Secret};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tenant {
    pub instructions: Option<String>,
    pub authentication: Authentication,
    pub advertised_scopes: Option<Vec<String>>,
    pub scopes: Vec<String>,
    pub rate_limits: Vec<RateLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Authentication {
    Anonymous,
    Issuers(Vec<Issuer>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub url: String,
    pub audiences: Vec<String>,
    pub subject_claim: Claim,
    pub subject_prefix: String,
    pub scope_claims: Vec<Claim>,
    pub keys: KeySource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeySource {
    Discovery,
    Url(String),
    Inline(String),
    Shared(Secret),
}

/// A claim of a token: a JSON Pointer if it starts with a slash, and otherwise a name, which may be a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim(pub String);

impl Claim {
    pub fn find<'a>(&self, claims: &'a Map<String, Value>) -> Option<&'a Value> {
        let Some(pointer) = self.0.strip_prefix('/') else { return claims.get(&self.0) };
        let (name, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
        claims.get(&name.replace("~1", "/").replace("~0", "~"))?.pointer(rest)
    }
}
