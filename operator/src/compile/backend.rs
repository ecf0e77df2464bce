//! What a tool's backend needs from other resources: an address, a credential and whom to trust.

use toolberth_crds::{self as crds, AuthMode, BackendAuth, Reason, ServiceReference, Tls};
use toolberth_table::{CallerHeader, Claim, Credential, Trust};

use super::headers;
use super::inputs::Inputs;
use super::service::{self, Destination};
use super::spec::require;
use crate::report::Finding;

pub struct References {
    pub service: ServiceReference,
    pub auth: BackendAuth,
    pub tls: Option<Tls>,
    host: Option<crds::Host>,
}

pub struct Resolved {
    pub destination: Destination,
    pub credential: Credential,
    pub tls: Option<Trust>,
}

impl References {
    pub fn of(backend: &crds::Backend) -> Self {
        Self {
            service: backend.service.clone(),
            auth: backend.auth.clone().unwrap_or_default(),
            tls: backend.tls.clone(),
            host: backend.host.clone().filter(|host| is_tls_name(host)),
        }
    }

    pub fn uses_secret(&self, name: &str) -> bool {
        let authority = self.tls.iter().flat_map(|tls| &tls.ca_secret).map(|secret| &secret.name);
        self.auth.secret.iter().map(|key| &key.name).chain(authority).any(|used| **used == *name)
    }

    /// Every fault is returned, so that a missing Service does not hide a bad Secret.
    pub fn resolve(&self, inputs: &Inputs, namespace: &str) -> Result<Resolved, Vec<Finding>> {
        let tls = self.tls.as_ref().map(|tls| inputs.trust(namespace, Some(tls))).transpose();
        let default_port = if self.tls.is_some() { 443 } else { 80 };
        match (
            service::resolve(inputs, namespace, &self.service, default_port).and_then(|found| self.callable(found)),
            self.credential(inputs, namespace),
            tls,
        ) {
            (Ok(destination), Ok(credential), Ok(tls)) => Ok(Resolved { destination, credential, tls }),
            (destination, credential, tls) => {
                Err([destination.err(), credential.err(), tls.err()].into_iter().flatten().collect())
            }
        }
    }

    /// Files can give a Service or its stand-in an address that the API server would have refused.
    fn callable(&self, destination: Destination) -> Result<Destination, Finding> {
        let is_url = format!("http://{}/", destination.address)
            .parse::<http::Uri>()
            .is_ok_and(|url| url.authority().is_some_and(|authority| *authority == *destination.address));
        if is_url && (self.tls.is_none() || is_tls_name(&destination.host(self.host.as_deref(), false))) {
            return Ok(destination);
        }
        let message =
            format!("Service {} leads to {:.300?}, which cannot be called.", self.service.name, destination.address);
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
            _ => Credential::None,
        })
    }
}

/// The gateway asks the same question when it builds the tool's client.
fn is_tls_name(host: &str) -> bool {
    toolberth_outbound::Destination::of_service(Some(&Trust::System), host).is_some()
}

pub fn check_host(field: &str, host: Option<&crds::Host>, tls: Option<&Tls>) -> Result<(), Finding> {
    require(
        tls.is_none() || host.is_none_or(|host| is_tls_name(host)),
        &format!("{field}.host: with tls, it must be a name or an address that a certificate can have"),
    )
}

pub fn check_auth(auth @ BackendAuth { mode, exchange, secret, caller_header }: &BackendAuth) -> Result<(), Finding> {
    let require = |holds: bool, problem: &str| require(holds, &format!("spec.backend.auth: {problem}"));
    require(exchange.is_some() == (*mode == Some(AuthMode::Exchange)), "exchange and mode: Exchange go together")?;
    require(secret.is_some() == (*mode == Some(AuthMode::Secret)), "secret and mode: Secret go together")?;
    require(caller_header.is_none() || secret.is_some(), "callerHeader needs mode: Secret")?;
    let headers = headers::of(auth);
    for header in &headers {
        require(
            !headers::RESERVED.contains(&header.as_str()),
            &format!("the header {header} cannot carry a credential; choose another"),
        )?;
    }
    require(headers.len() < 2 || headers[0] != headers[1], "the key and the caller's name need different headers")
}
