//! What the leading operator does: watch, compile, publish, report.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::config::Config;
use super::feed::Feed;
use super::gateway_pods;
use super::gateways::Gateways;
use super::keys::{self};
use super::metrics::Metrics;
use super::rotation::Rotation;
use super::service_accounts;
use super::statuses::Statuses;
use super::watch::{self, ClusterEvent};
use super::writes::Writes;
use crate::compile::{Compiled, Compiler, StoredRecord};
use crate::providers::ProviderWatch;
use crate::resource::Kind;
use crate::sets::Followers;

/// How many batches of cluster events may wait for the compiler. That is enough to take a burst of changes in one
/// compile, while watches still feel back-pressure.
const EVENT_QUEUE_CAPACITY: usize = 1024;
/// How long events gather between compiles while a set's tools are written. Each of those comes back as an event, and each
/// compile goes through the whole set.
const GATHERING_TIME: Duration = Duration::from_millis(50);

/// Runs the leader's main loop: it watches resources, compiles them, publishes the table and writes statuses. Dropping
/// the future ends all of that work.
pub async fn lead(
    client: Client,
    config: &Config,
    epoch: u64,
    listener: Arc<TcpListener>,
    metrics: Arc<Metrics>,
    ready: &AtomicBool,
) -> Result<std::convert::Infallible, OperatorError> {
    let keys = keys::load_or_create(&client, config, || ready.store(false, Ordering::Relaxed)).await?;
    let installation = config.installation(keys.seeds.roles(), keys.audit_seed);
    let settings = installation.settings.clone();
    let mut compiler = Compiler::new(installation);
    let gateways = Gateways::new(metrics.clone());
    let mut acknowledged = gateways.acknowledged();
    let mut refusals = gateways.refusals();
    let mut statuses = Statuses::new(client.clone(), metrics.clone(), gateways.clone());
    let feed = Arc::new(Feed::new(settings, epoch, gateways.clone(), client.clone(), config));

    let (mut followers, mut offers) = Followers::new(Some(client.clone()));
    let (mut provider_watch, mut provider_answers) = ProviderWatch::new();
    let mut writer = Writes::new(client.clone());
    let mut tasks = JoinSet::new();
    let (sender, mut observations) = mpsc::channel(EVENT_QUEUE_CAPACITY);
    let mut unheard =
        PendingInitialSync { lists: start_watches(&client, config, &sender, &metrics, &mut tasks), issuer: true };
    tasks.spawn(service_accounts::follow(client.clone(), sender));
    if let Some(claim) = config.grown_claim.clone() {
        tasks.spawn(claim.keep(kube::Api::namespaced(client.clone(), &config.namespace)));
    }
    let secrets = kube::Api::namespaced(client.clone(), &config.namespace);
    let name = config.keys_secret.clone();
    let schedule = config.key_rotation;
    tasks.spawn(Rotation { secrets, name, schedule, feed: feed.clone(), acknowledged: acknowledged.clone() }.run());
    tasks.spawn(gateway_pods::follow(
        client,
        config.namespace.clone(),
        config.gateway_labels.clone(),
        gateways,
        metrics.clone(),
    ));

    let mut unopened = Some((listener, keys.tls));
    let mut batches = Vec::new();
    let mut last_compile = Instant::now();
    loop {
        let sunset = compiler
            .next_sunset()
            .filter(|_| unopened.is_none())
            .map(|time| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
        let are_specs_being_written = writer.is_busy();
        tokio::select! {
            () = tokio::time::sleep(sunset.unwrap_or_default().min(Duration::from_hours(1))), if sunset.is_some() => {}
            () = async {
                if are_specs_being_written {
                    tokio::time::sleep_until(last_compile + GATHERING_TIME).await;
                }
                observations.recv_many(&mut batches, EVENT_QUEUE_CAPACITY).await;
            } => {}
            _ = acknowledged.changed() => {
                statuses.acknowledge(*acknowledged.borrow_and_update());
                continue;
            }
            _ = refusals.changed() => {
                statuses.take_changed_refusals().iter().for_each(|key| compiler.report_again(key));
                statuses.acknowledge(*acknowledged.borrow());
            }
            Some(offered) = offers.recv() => compiler.offer(offered),
            Some(answer) = provider_answers.recv() => compiler.set_provider_findings(answer),
            owner = writer.work() => if !compiler.note_refusal(&owner, writer.refusal_for(&owner)) {
                continue;
            },
            () = statuses.work(are_specs_being_written) => continue,
            _ = tasks.join_next() => return Err(OperatorError::TaskEnded),
        }

        let _timer = metrics.compile_seconds.start_timer();
        for observation in batches.drain(..).flatten() {
            apply_cluster_event(observation, &mut compiler, &mut statuses, &mut unheard);
        }
        // Do not compile until every watch has listed: a table from partial lists would look like mass deletion.
        if !unheard.lists.is_empty() || unheard.issuer {
            continue;
        }
        let Compiled { changes, reports, writes, discoveries, providers, alarms } = compiler.compile(Timestamp::now());
        statuses.raise(alarms);
        followers.update(discoveries);
        if let Some(providers) = providers {
            provider_watch.follow_only(providers);
        }
        writer.replace_wanted(writes);
        let revision = feed.publish(changes);
        metrics.published(revision, compiler.table());
        statuses.report(reports, revision);
        last_compile = Instant::now();
        if let Some((listener, tls)) = unopened.take() {
            tasks.spawn(feed.clone().serve(listener, tls));
            ready.store(true, Ordering::Relaxed);
            metrics.leader.set(1);
            tracing::info!(
                tenants = compiler.table().tenants.len(),
                tools = compiler.table().tools.len(),
                "published the first table"
            );
        }
    }
}

/// Spawns a watch for each kind of resource in each watched namespace, and returns those pairs of kind and namespace.
fn start_watches(
    client: &Client,
    config: &Config,
    sender: &mpsc::Sender<Vec<ClusterEvent>>,
    metrics: &Arc<Metrics>,
    tasks: &mut JoinSet<()>,
) -> BTreeSet<(Kind, String)> {
    let watched: BTreeSet<_> = Kind::watched()
        .flat_map(|kind| watched_namespaces_of(config, kind).into_iter().map(move |name| (kind, name)))
        .collect();
    for (kind, namespace) in watched.clone() {
        let may_be_gone = !namespace.is_empty() && namespace != config.namespace;
        tasks.spawn(watch::resources(client.clone(), kind, namespace, may_be_gone, sender.clone(), metrics.clone()));
    }
    watched
}

/// What must still arrive before the first compile: the initial list of each watch, and the cluster's token issuer.
struct PendingInitialSync {
    lists: BTreeSet<(Kind, String)>,
    issuer: bool,
}

/// Passes one event from the cluster to the compiler and to the queue of statuses.
fn apply_cluster_event(
    observation: ClusterEvent,
    compiler: &mut Compiler,
    statuses: &mut Statuses,
    unheard: &mut PendingInitialSync,
) {
    match observation {
        ClusterEvent::Applied(resource, text) => {
            let key = resource.key.clone();
            let uid = resource.identity.uid.clone();
            if statuses.observe(&resource) {
                compiler.set(resource);
            }
            compiler.note_record(key, StoredRecord { uid, text });
        }
        ClusterEvent::Terminating { resource, orphans } => {
            statuses.observe(&resource);
            compiler.terminate(resource.key, resource.identity, orphans);
        }
        ClusterEvent::Deleted(key) => {
            statuses.forget(&key);
            compiler.remove(&key);
        }
        ClusterEvent::Listed { kind, namespace, is_refused } => {
            if kind == Kind::AgentTool {
                compiler.note_hidden_tools(&namespace, is_refused);
            }
            unheard.lists.remove(&(kind, namespace));
        }
        ClusterEvent::ClusterIssuer(issuer) => {
            unheard.issuer = false;
            compiler.set_cluster_issuer(issuer);
        }
    }
}

/// The namespaces in which a kind is watched; an empty one stands for all.
fn watched_namespaces_of(config: &Config, kind: Kind) -> BTreeSet<String> {
    match kind {
        Kind::Secret if !config.reads_tool_secrets => [config.namespace.clone()].into(),
        _ if !kind.is_namespaced() || config.watched_namespaces.is_empty() => [String::new()].into(),
        _ => config
            .watched_namespaces
            .iter()
            .cloned()
            .chain((kind == Kind::Secret).then(|| config.namespace.clone()))
            .collect(),
    }
}

/// An error that stops the operator.
#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error("cannot connect to the API server")]
    Connect(#[source] kube::Error),
    #[error(transparent)]
    Keys(#[from] keys::KeysError),
    #[error("a background task ended")]
    TaskEnded,
}
