//! What a tool's backend needs from other resources: an address, a credential and whom to trust.

use toolberth_crds::{self as crds, AuthMode, BackendAuth, Reason};
use toolberth_table::{CallerHeader, Claim, Credential, Trust};

use super::inputs::Inputs;
use super::service::{self, Location};
use crate::report::Finding;
use crate::spec::{References, headers, is_tls_name};

pub struct Resolved {
    pub location: Location,
    pub credential: Credential,
    pub tls: Option<Trust>,
}

impl References {
    /// Every fault is returned, so that a missing Service does not hide a bad Secret.
    pub fn resolve(&self, inputs: &Inputs, namespace: &str) -> Result<Resolved, Vec<Finding>> {
        let tls = self.tls.as_ref().map(|tls| inputs.trust(namespace, Some(tls))).transpose();
        let default_port = if self.tls.is_some() { 443 } else { 80 };
        match (
            service::resolve(inputs, namespace, &self.service, default_port).and_then(|found| self.callable(found)),
            self.credential(inputs, namespace),
            tls,
        ) {
            (Ok(location), Ok(credential), Ok(tls)) => Ok(Resolved { location, credential, tls }),
            (location, credential, tls) => {
                Err([location.err(), credential.err(), tls.err()].into_iter().flatten().collect())
            }
        }
    }

    /// Files can give a Service or its stand-in an address that the API server would have refused.
    fn callable(&self, location: Location) -> Result<Location, Finding> {
        let is_url = format!("http://{}/", location.address)
            .parse::<http::Uri>()
            .is_ok_and(|url| url.authority().is_some_and(|authority| *authority == *location.address));
        if is_url && (self.tls.is_none() || is_tls_name(&location.host(self.host.as_deref(), false))) {
            return Ok(location);
        }
        let message =
            format!("Service {} leads to {:.300?}, which cannot be called.", self.service.name, location.address);
        Err(Finding::new(Reason::ServiceNotAllowed, message))
    }

    fn credential(&self, inputs: &Inputs, namespace: &str) -> Result<Credential, Finding> {
        let BackendAuth { mode, exchange, secret, caller_header } = &self.auth;
        Ok(match (mode.unwrap_or_default(), exchange, secret) {
            (AuthMode::Assertion, ..) => {
                Credential::Assertion { audience: format!("{}.{namespace}", self.service.name).into() }
            }
            (AuthMode::Exchange, Some(exchange), _) => Credential::Exchange { audience: (*exchange.audience).into() },
            (AuthMode::Passthrough, ..) => Credential::Passthrough,
            (AuthMode::Secret, _, Some(secret)) => {
                let (header, prefix) = headers::of_key(secret);
                Credential::Key {
                    key: inputs.one_line_secret(
                        namespace,
                        &crds::SecretKey { name: secret.name.clone(), key: secret.key.clone() },
                    )?,
                    prefix,
                    header,
                    caller: caller_header.as_ref().map(|header| CallerHeader {
                        name: header.name.0.clone(),
                        claim: Claim(header.claim.as_deref().unwrap_or("sub").to_owned()),
                    }),
                }
            }
            // A mode that lacks its settings is refused by `check_auth`, so that tool is never published.
            (AuthMode::None, ..) | (AuthMode::Exchange, None, _) | (AuthMode::Secret, _, None) => Credential::None,
        })
    }
}
