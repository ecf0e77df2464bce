//! Options that several commands share.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use crate::saved_login::SavedLogin;
use crate::tenant_url::TenantUrl;
use crate::token::Token;
use axum::http::HeaderMap;
use axum::http::Uri;
use clap::builder::RangedU64ValueParser;
use toolberth_gateway::Origin;
use toolberth_gateway::{Collector, Exporter};
use toolberth_operator::compile::{AllowedBackends, Installation, StandIn};
use toolberth_operator::local::CompiledFiles;
use toolberth_operator::resource::Labels;
use toolberth_table::{Secret, Settings};

#[derive(clap::Args)]
pub struct Files {
    /// Manifest files, or folders of them
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
    /// An address that stands in for a Service
    #[arg(long = "service", value_name = "[NAMESPACE/]NAME=HOST:PORT")]
    pub stand_ins: Vec<StandIn>,
    #[command(flatten)]
    pub backends: Backends,
}

impl Files {
    pub fn judge(&self, paths: &[PathBuf]) -> anyhow::Result<CompiledFiles> {
        let url = local_url(crate::serve::DEFAULT_LISTEN)?;
        Ok(CompiledFiles::read(paths, local_installation(&url, &url, self.stand_ins.clone(), self.backends))?)
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Backends {
    /// Let tools call Services of type `ExternalName`, which can point anywhere
    #[arg(long)]
    allow_external_name: bool,
    /// Let tools call Services that have no selector, which can point anywhere
    #[arg(long)]
    allow_selectorless: bool,
}

impl From<Backends> for AllowedBackends {
    fn from(backends: Backends) -> Self {
        Self { external_name: backends.allow_external_name, selectorless: backends.allow_selectorless, gateway: false }
    }
}

/// The installation that files are compiled for. Its signing key lasts as long as the process.
pub fn local_installation(
    public_url: &Origin,
    issuer_url: &Origin,
    stand_ins: Vec<StandIn>,
    backends: Backends,
) -> Installation {
    Installation {
        settings: Settings {
            public_url: public_url.to_string(),
            issuer_url: issuer_url.to_string(),
            signing_seed: Secret::generate(),
            standby_seeds: Vec::new(),
            audit_seed: Secret::generate(),
        },
        namespace: "default".into(),
        gateway_labels: Labels::new(),
        allowed_backends: backends.into(),
        stand_ins,
        sees_endpoints: false,
    }
}

/// How a client on this machine reaches a listener.
pub fn local_url(mut address: SocketAddr) -> anyhow::Result<Origin> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}").parse().map_err(anyhow::Error::msg)
}

#[derive(clap::Args)]
pub struct Serving {
    /// A web origin whose pages may call, beside that of the public URL
    #[arg(long = "allowed-origin", value_name = "ORIGIN")]
    allowed_origins: Vec<Origin>,
    /// The largest request body
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20, value_parser = RangedU64ValueParser::<usize>::new().range(1024..=64 << 20))]
    max_body_bytes: usize,
    /// The most client connections that may be open at once
    #[arg(long, value_name = "COUNT", default_value_t = 16_384, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 20))]
    max_connections: usize,
    /// How long a request's headers may take to arrive; its body has three times as long
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = header_timeout)]
    header_timeout: Duration,
    /// How long running calls may take to finish when stopping
    #[arg(long, value_name = "DURATION", default_value = "35s", value_parser = humantime::parse_duration)]
    pub shutdown_grace: Duration,
}

fn header_timeout(text: &str) -> Result<Duration, &'static str> {
    let duration =
        humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && duration.as_secs() <= 60);
    duration.ok_or("expected a duration above zero and up to a minute, such as 10s")
}

impl Serving {
    pub fn config(&self) -> toolberth_gateway::Config {
        toolberth_gateway::Config {
            allowed_origins: self.allowed_origins.clone(),
            max_body_bytes: self.max_body_bytes,
            max_connections: self.max_connections,
            header_timeout: self.header_timeout,
            valkey: None,
            audit_store: None,
            traces: None,
        }
    }
}

#[derive(clap::Args)]
pub struct Remote {
    /// The tenant's endpoint, which ends in /t/TENANT/mcp, or a view's
    #[arg(value_parser = http_url)]
    pub url: Uri,
    #[command(flatten)]
    pub token: TokenSource,
}

#[derive(clap::Args)]
pub struct TokenSource {
    /// A file that holds the token, read again for each request [default: the token in `TOOLBERTH_TOKEN`, or else that
    /// of `toolberth login` for an endpoint]
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
}

pub fn http_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or("expected a URL such as https://mcp.example.com/t/acme/mcp")
}

pub fn listed_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_id.then(|| text.to_owned()).ok_or("expected an id as `list` prints it")
}

impl Remote {
    /// The token that was given, or else the endpoint's login. A process with no home folder can have no login.
    pub async fn token(&self) -> anyhow::Result<Token> {
        Ok(match self.token.get().await? {
            Token::None => SavedLogin::of(TenantUrl::new(&self.url)).map_or(Token::None, Token::Login),
            given => given,
        })
    }
}

impl TokenSource {
    /// There is no flag for the token itself, since other users can read a process's arguments.
    pub async fn get(&self) -> anyhow::Result<Token> {
        let token = match &self.token_file {
            Some(path) => Token::File(path.clone()),
            None => std::env::var("TOOLBERTH_TOKEN")
                .ok()
                .filter(|token| !token.is_empty())
                .map_or(Token::None, Token::Fixed),
        };
        token.header().await.map_err(anyhow::Error::msg)?;
        Ok(token)
    }
}

#[derive(clap::Args)]
pub struct Telemetry {
    /// An OpenTelemetry collector that takes OTLP over HTTP; headers go in `OTEL_EXPORTER_OTLP_HEADERS`
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL", value_parser = optional_url)]
    otlp_endpoint: Option<String>,
    /// How often to send it the metrics
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    otlp_metrics_every: u64,
}

/// OpenTelemetry's specification has an empty variable count as one that is not set.
fn optional_url(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Ok(String::new()) } else { http_url(text).map(|url| url.to_string()) }
}

impl Telemetry {
    /// Starts to export metrics, if there is a collector.
    pub fn exporter(&self, registry: &prometheus::Registry, service: &str) -> anyhow::Result<Option<Exporter>> {
        let Some(url) = self.otlp_endpoint.as_ref().filter(|url| !url.is_empty()) else { return Ok(None) };
        let header = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            Some((
                name.trim().parse().ok()?,
                percent_encoding::percent_decode_str(value.trim()).collect::<Vec<u8>>().try_into().ok()?,
            ))
        };
        let pairs = std::env::var("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
        let headers: Option<HeaderMap> = pairs.split(',').filter(|pair| !pair.trim().is_empty()).map(header).collect();
        let headers = headers.context("OTEL_EXPORTER_OTLP_HEADERS must be NAME=VALUE, with commas between")?;
        let every = Duration::from_secs(self.otlp_metrics_every);
        Ok(Some(Exporter::start(Collector::new(url, headers, service), registry.clone(), every)))
    }
}
