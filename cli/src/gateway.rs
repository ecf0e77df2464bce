//! `toolberth gateway`: a gateway that follows an operator's table.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use toolberth_gateway::{admin, feed};

use crate::process;
use crate::production::ProductionGatewayArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The operator's table stream
    #[arg(long, value_name = "HOST:PORT")]
    operator: String,
    /// The operator's certificate; the gateway waits for this file
    #[arg(long, value_name = "PATH")]
    ca_file: PathBuf,
    /// A service account token with the audience toolberth-operator
    #[arg(long, value_name = "PATH")]
    token_file: PathBuf,
    /// Where to serve MCP
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:8080")]
    listen: SocketAddr,
    /// Where to serve metrics and probes
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:9090")]
    admin_listen: SocketAddr,
    /// How long to keep accepting after SIGTERM, while the Service stops sending traffic
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    #[command(flatten)]
    production: ProductionGatewayArgs,
}

pub async fn run(
    Args { operator, ca_file, token_file, listen, admin_listen, shutdown_delay, production }: Args,
) -> anyhow::Result<()> {
    let signal = process::stop_signal()?;
    let registry = process::registry();
    let (gateway, exporter) = production.gateway(&registry, None)?;
    let listener = process::listen("MCP", listen)?;
    let tls = production.tls()?;

    tokio::spawn(admin::serve(process::listen("metrics and probes", admin_listen)?, registry.clone(), move || {
        gateway.is_ready()
    }));
    tokio::spawn(feed::follow(gateway, feed::OperatorAddress { operator, ca_file, token_file }, registry));

    let stop = async {
        signal.await;
        gateway.drain();
        tokio::time::sleep(shutdown_delay).await;
    };
    gateway.serve(listener, tls, stop, process::grace_period(production.serving.shutdown_grace)).await;
    if let Some(exporter) = exporter {
        exporter.finish().await;
    }
    Ok(())
}
