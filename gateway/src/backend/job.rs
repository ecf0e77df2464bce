//! Work that a service has accepted, and where to ask about it.

use std::time::Duration;

use http::Uri;
use serde::{Deserialize, Serialize};
use toolberth_table::path::PathTemplate;
use url::{Position, Url};

use super::endpoint::Endpoint;
use super::error::MAX_TARGET_BYTES;
use super::notes::ShownHeaders;
use crate::credential::Presented;

/// It is kept in the call's idempotency record, so its form is part of the format of records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The backend's Host header, since another version of the tool may call another Service.
    pub(super) host: String,
    /// The path and query to ask.
    pub(super) target: String,
    pub(super) watch: Watch,
    /// The token that started the work. Its result may echo that, when later questions carry another.
    pub first_token: Option<String>,
    /// Where the 202 said to ask, fit to be shown.
    pub place: String,
    /// How long the service has asked to be left alone.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// What the user must do before the gateway can ask again, in words for the model.
    #[serde(skip)]
    pub obstacle: Option<String>,
}

/// How to read the answer at a job's target.
#[derive(Clone, Serialize, Deserialize)]
pub enum Watch {
    /// It is 202 until it is the result.
    Location,
    /// It is a status monitor, as Azure's guidelines have it. Holds the target of the result, if the 202 gave one.
    Operation(Option<String>),
    /// The work has succeeded, and this is its result.
    Result,
}

impl Job {
    /// What a 202 to a request for `asked` says to follow. `None` if it names no place at the same backend.
    pub(super) fn accepted(
        endpoint: &Endpoint,
        asked: &Uri,
        headers: &ShownHeaders,
        credential: &Presented,
    ) -> Option<Self> {
        let base = asked.path_and_query().map_or("/", |target| target.as_str());
        let place = |name: &str| same_backend(endpoint, base, headers.get(name)?);
        let monitor =
            ["Operation-Location", "Azure-AsyncOperation"].into_iter().find(|name| headers.get(name).is_some());
        let (target, watch) = match monitor {
            // Beside a monitor, `Location` is the resource, which may be there before the work is done.
            Some(name) => (place(name)?, Watch::Operation(place("Location"))),
            None => (place("Location")?, Watch::Location),
        };
        let (host, first_token) =
            (endpoint.tool.backend.host_header.clone(), credential.bearer_token().map(str::to_owned));
        let mut place = target.clone();
        credential.scrubber.text(&mut place);
        Some(Self { host, target, watch, first_token, place, retry_after: None, obstacle: None })
    }

    pub fn is_at(&self, endpoint: &Endpoint) -> bool {
        self.host == endpoint.tool.backend.host_header && same_backend(endpoint, "/", &self.target).is_some()
    }
}

/// The path and query of a reference, which is read against the target `base`. `None` if it leads anywhere else.
pub(super) fn same_backend(endpoint: &Endpoint, base: &str, reference: &str) -> Option<String> {
    let backend = &endpoint.tool.backend;
    let at = |authority: &str| Url::parse(&format!("{}://{authority}{base}", endpoint.scheme())).ok();
    let url = at(&backend.host_header)?.join(reference).ok()?;
    let is_own = [&backend.host_header, &backend.address]
        .into_iter()
        .filter_map(|name| at(name))
        .any(|own| own.origin() == url.origin());
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let is_under = |base: &String| url.path().strip_prefix(base).is_some_and(|rest| PathTemplate::parse(rest).is_ok());
    (is_own
        && backend.destination_path.as_ref().is_none_or(is_under)
        && target.len() <= MAX_TARGET_BYTES
        && target.parse::<Uri>().is_ok())
    .then(|| target.to_owned())
}
