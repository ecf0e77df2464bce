use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prometheus::Registry;
use toolberth_gateway::{Gateway, admin, feed};

use crate::options::Serving;
use crate::process;
use crate::stores::Stores;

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
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// Where to serve metrics and probes
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9090")]
    admin_listen: SocketAddr,
    /// How long to keep accepting after SIGTERM, while the Service stops sending traffic
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    stores: Stores,
}

pub async fn run(
    Args { operator, ca_file, token_file, listen, admin_listen, shutdown_delay, serving, stores }: Args,
) -> anyhow::Result<()> {
    let signal = process::stop_signal()?;
    let registry = Registry::new();
    let gateway = Gateway::new(stores.add_to(serving.config(), None)?, &registry, std::io::stdout());
    let is_stopping = Arc::new(AtomicBool::new(false));
    let is_ready = {
        let (gateway, is_stopping) = (gateway.clone(), is_stopping.clone());
        move || gateway.has_table() && !is_stopping.load(Ordering::Relaxed)
    };
    let listener = process::listen("MCP", listen)?;
    tokio::spawn(admin::serve(process::listen("metrics and probes", admin_listen)?, registry, is_ready));
    tokio::spawn(feed::follow(gateway.clone(), feed::Source { operator, ca_file, token_file }));
    let stop = async {
        signal.await;
        is_stopping.store(true, Ordering::Relaxed);
        tokio::time::sleep(shutdown_delay).await;
    };
    gateway.serve(listener, stop, serving.shutdown_grace).await;
    Ok(())
}
