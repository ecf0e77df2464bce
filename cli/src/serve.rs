//! `toolberth serve`: the compiler and a gateway in one process, fed from files.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use toolberth_gateway::{Origin, admin};
use toolberth_operator::local::FileSource;
use toolberth_table::Update;

use crate::options::{self, DEFAULT_LISTEN, ManifestFileArgs};
use crate::process;
use crate::production::ProductionGatewayArgs;
use crate::stores;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: ManifestFileArgs,
    /// Where to serve MCP
    #[arg(long, value_name = "ADDRESS", default_value_t = DEFAULT_LISTEN)]
    listen: SocketAddr,
    /// Where to serve metrics and probes [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<SocketAddr>,
    /// The address that clients use [default: the listen address]
    #[arg(long, value_name = "URL")]
    public_url: Option<Origin>,
    /// The address at which backends fetch assertion keys [default: the listen address]
    #[arg(long, value_name = "URL")]
    issuer_url: Option<Origin>,

    /// A folder for what outlasts the process: keys, the pins of sets, and the audit trail in SQLite
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    production: ProductionGatewayArgs,
}

pub async fn run(
    Args { files, listen, admin_listen, public_url, issuer_url, data, production }: Args,
) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    let listener = process::listen("MCP", listen)?;
    let own_url = options::local_url(listener.local_addr()?)?;
    let [public_url, issuer_url] = [public_url, issuer_url].map(|url| url.unwrap_or_else(|| own_url.clone()));
    let mut installation = options::local_installation(&public_url, &issuer_url, files.stand_ins, files.backends);
    ensure!(
        data.is_some() || !production.stores.has_audit_url(),
        "records in PostgreSQL need keys that outlast this process; add --data"
    );
    if let Some(folder) = &data {
        stores::load_or_save_keys(folder, &mut installation.settings)
            .with_context(|| format!("cannot keep keys in {}", folder.display()))?;
    } else if let Some(valkey) = production.stores.valkey()? {
        // Records in Valkey are found by keyed digests, so all processes that share Valkey must share the audit seed.
        tracing::warn!(
            "the key that seals results and parked arguments is kept in Valkey, beside them; give --data to keep it apart"
        );
        let seed = valkey.share_seed(&installation.settings.audit_seed).await;
        installation.settings.audit_seed = seed.map_err(|error| {
            anyhow::anyhow!("cannot keep a key in Valkey ({error}); mend that, or keep keys with --data")
        })?;
    }
    let settings = installation.settings.clone();
    let (mut source, contents) = FileSource::open(files.paths, data.clone(), installation).await?;
    let registry = process::registry();
    let (gateway, exporter) = production.gateway(&registry, data.as_deref())?;
    gateway.apply(Update::Snapshot(settings, contents));
    mimalloc::collect(true);
    if let Some(address) = admin_listen {
        tokio::spawn(admin::serve(process::listen("metrics and probes", address)?, registry, move || {
            gateway.is_ready()
        }));
    }

    tokio::spawn(async move {
        loop {
            let (changes, cause) = source.next().await;
            tokio::task::block_in_place(|| gateway.apply(Update::Delta(changes)));
            for tenant in source.take_deleted_tenants() {
                gateway.note_deleted_tenant(&tenant).await;
            }
            tracing::info!("{cause}");
        }
    });
    gateway.serve(listener, production.tls()?, stop, process::grace_period(production.serving.shutdown_grace)).await;
    if let Some(exporter) = exporter {
        exporter.finish().await;
    }
    Ok(())
}
