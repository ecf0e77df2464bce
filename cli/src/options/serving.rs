//! The options of commands that run a gateway.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use toolberth_gateway::Origin;

#[derive(clap::Args)]
pub struct HttpServerArgs {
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
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_header_timeout)]
    header_timeout: Duration,
    /// How long running calls may take to finish when stopping; the default outlasts the longest timeout of a tool
    #[arg(long, value_name = "DURATION", default_value = "610s", value_parser = humantime::parse_duration)]
    pub shutdown_grace: Duration,
}

fn parse_header_timeout(text: &str) -> Result<Duration, &'static str> {
    let duration =
        humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && duration.as_secs() <= 60);
    duration.ok_or("expected a duration above zero and up to a minute, such as 10s")
}

impl HttpServerArgs {
    /// The gateway's configuration from these options, with no stores or tracing yet.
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
