//! The operator in a cluster: watch, compile, publish, report.

mod derived;
mod feed;
mod gateways;
mod keys;
mod metrics;
mod rotation;
mod service_accounts;
mod status_write;
mod statuses;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use prometheus::Registry;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use toolberth_table::Settings;

use crate::compile::{AllowedBackends, Compiled, Compiler, Installation};
use crate::resource::{Kind, Labels};
use crate::sets::Followers;
use feed::Feed;
use gateways::Gateways;
use metrics::Metrics;
use rotation::Rotation;
pub use rotation::Schedule;
use statuses::Statuses;
use watch::Observation;

/// Enough to take a burst of changes in one compile, while watches still feel back-pressure.
const OBSERVATION_QUEUE: usize = 1024;

pub struct Config {
    pub namespace: String,
    pub public_url: String,
    pub issuer_url: String,
    pub keys_secret: String,
    pub ca_config_map: String,
    pub gateway_service_account: String,
    pub gateway_labels: Labels,
    pub allowed_backends: AllowedBackends,
    /// Whether Secrets are read in every namespace, or only in the installation's own.
    pub reads_tool_secrets: bool,
    pub key_rotation: Schedule,
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error("cannot connect to the API server")]
    Connect(#[source] kube::Error),
    #[error(transparent)]
    Keys(#[from] keys::KeysError),
    #[error("a background task ended")]
    TaskEnded,
}

/// Runs until something fails that retrying cannot mend. Sets `ready` once the first table is published.
pub async fn run(
    config: Config,
    listener: TcpListener,
    registry: &Registry,
    ready: &AtomicBool,
) -> Result<(), OperatorError> {
    let client = kube::Client::try_default().await.map_err(OperatorError::Connect)?;
    let metrics = Arc::new(Metrics::new(registry));
    let keys = keys::load_or_create(&client, &config).await?;
    let (signing_seed, standby_seeds) = keys.seeds.roles();
    let settings = Settings {
        public_url: config.public_url.clone(),
        issuer_url: config.issuer_url.clone(),
        signing_seed,
        standby_seeds,
        audit_seed: keys.audit_seed,
    };
    let mut compiler = Compiler::new(Installation {
        settings: settings.clone(),
        namespace: config.namespace.clone(),
        gateway_labels: config.gateway_labels.clone(),
        allowed_backends: config.allowed_backends,
        stand_ins: Vec::new(),
    });
    let gateways = Gateways::new(metrics.clone());
    let mut acknowledged = gateways.acknowledged();
    let mut statuses = Statuses::new(client.clone(), metrics.clone());
    let feed = Arc::new(Feed::new(settings, gateways.clone(), client.clone(), &config));

    let (mut followers, mut offers) = Followers::new(Some(client.clone()));
    let mut derived = derived::DerivedTools::new(client.clone());
    let mut tasks = JoinSet::new();
    let (sender, mut observations) = mpsc::channel(OBSERVATION_QUEUE);
    for kind in Kind::watched() {
        let namespace =
            if kind == Kind::Secret && !config.reads_tool_secrets { config.namespace.clone() } else { String::new() };
        tasks.spawn(watch::resources(client.clone(), kind, namespace, sender.clone(), metrics.clone()));
    }
    tasks.spawn(service_accounts::follow(client.clone(), sender));
    let secrets = kube::Api::namespaced(client.clone(), &config.namespace);
    let (name, schedule) = (config.keys_secret, config.key_rotation);
    tasks.spawn(Rotation { secrets, name, schedule, feed: feed.clone(), acknowledged: acknowledged.clone() }.run());
    tasks.spawn(watch::gateway_pods(client, config.namespace, config.gateway_labels, gateways, metrics.clone()));

    let (mut unlisted, mut knows_issuer) = (Kind::watched().collect::<BTreeSet<_>>(), false);
    let mut unopened = Some((listener, keys.tls));
    let mut batches = Vec::new();
    loop {
        let sunset = compiler
            .next_sunset()
            .filter(|_| unopened.is_none())
            .map(|time| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
        tokio::select! {
            () = tokio::time::sleep(sunset.unwrap_or_default().min(Duration::from_hours(1))), if sunset.is_some() => {}
            _ = observations.recv_many(&mut batches, OBSERVATION_QUEUE) => {}
            _ = acknowledged.changed() => {
                statuses.acknowledge(*acknowledged.borrow_and_update());
                continue;
            }
            Some(offered) = offers.recv() => compiler.offer(offered),
            () = derived.work() => continue,
            () = statuses.work() => continue,
            _ = tasks.join_next() => return Err(OperatorError::TaskEnded),
        }

        let _timer = metrics.compile_seconds.start_timer();
        for observation in batches.drain(..).flatten() {
            match observation {
                Observation::Applied(resource) => {
                    if statuses.observe(&resource) {
                        compiler.set(resource);
                    }
                }
                Observation::Deleted(key) => {
                    statuses.forget(&key);
                    compiler.remove(&key);
                }
                Observation::Listed(kind) => drop(unlisted.remove(&kind)),
                Observation::ClusterIssuer(issuer) => {
                    knows_issuer = true;
                    compiler.set_cluster_issuer(issuer);
                }
            }
        }
        // Until every watch has listed, a table would look like mass deletion.
        if !unlisted.is_empty() || !knows_issuer {
            continue;
        }
        let Compiled { changes, reports, writes, discoveries, alarms } = compiler.compile(Timestamp::now());
        statuses.raise(alarms);
        followers.update(discoveries);
        derived.want(writes);
        let revision = feed.publish(changes);
        metrics.published(revision, compiler.table());
        statuses.report(reports, revision);
        if let Some((listener, tls)) = unopened.take() {
            tasks.spawn(feed.clone().serve(listener, tls));
            ready.store(true, Ordering::Relaxed);
            tracing::info!(
                tenants = compiler.table().tenants.len(),
                tools = compiler.table().tools.len(),
                "published the first table"
            );
        }
    }
}
