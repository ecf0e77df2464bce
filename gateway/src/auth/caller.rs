use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Caller {
    /// `None` for an anonymous caller.
    pub identity: Option<Identity>,
    pub scopes: BTreeSet<String>,
}

pub struct Identity {
    /// Stands for this one verified token, in caches of what is derived from it.
    pub token_id: u64,
    /// With its issuer's prefix, so unique within the tenant.
    pub subject: Arc<str>,
    pub issuer: Arc<str>,
    /// The application that the token was issued to.
    pub client: Option<String>,
    /// In Unix seconds, with the allowance for clock skew.
    pub valid_until: u64,
}

impl Caller {
    pub fn anonymous() -> Self {
        Self { identity: None, scopes: BTreeSet::new() }
    }

    pub fn subject(&self) -> Option<&Arc<str>> {
        self.identity.as_ref().map(|identity| &identity.subject)
    }
}
