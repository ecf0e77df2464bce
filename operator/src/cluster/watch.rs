//! Watches that survive any object, however it is shaped.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use serde::de::{self};
use tokio::sync::mpsc;
use toolberth_crds::CREDENTIAL_LABEL;

use super::document::{RawObject, api};
use super::metrics::Metrics;
use crate::compile::ClusterIssuer;
use crate::resource::{Key, Kind, RECORD_ANNOTATION, Resource};

/// The timeout after which each watch request is renewed.
/// A connection that died silently is otherwise noticed only after five minutes.
const WATCH_SECONDS: u32 = 60;
/// How many objects one page of a list may have.
/// A page is held whole, and one derived tool can have half a megabyte.
const PAGE_SIZE: u32 = 100;
/// How long to wait before listing again, after the API server refuses a watch with a 403.
const RELIST_DELAY: std::time::Duration = std::time::Duration::from_secs(5);

/// Something that the operator has learned from the API server, such as that a resource was applied or deleted.
pub enum ClusterEvent {
    /// With its annotation that outlasts a restore, if it has one.
    Applied(Resource, Option<String>),
    /// It has been deleted, and only a finalizer holds it. With `orphans`, what it owns is meant to stay.
    Terminating {
        resource: Resource,
        orphans: bool,
    },
    Deleted(Key),
    /// A whole list has come, or has been refused and counts as empty.
    Listed {
        kind: Kind,
        namespace: String,
        is_refused: bool,
    },
    ClusterIssuer(Option<ClusterIssuer>),
}

/// Lists and watches the objects that match a label selector. Errors are logged, counted and retried with backoff.
pub fn events<K>(
    api: Api<K>,
    labels: &str,
    kind: String,
    metrics: Arc<Metrics>,
) -> impl Stream<Item = watcher::Result<Event<K>>> + use<K>
where
    K: kube::Resource + Clone + de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let mut config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
    config.label_selector = Some(labels.to_owned()).filter(|labels| !labels.is_empty());
    metrics.watch_errors.with_label_values(&[&kind]);
    watcher::watcher(api, config).default_backoff().inspect_err(move |error| {
        metrics.watch_errors.with_label_values(&[&kind]).inc();
        tracing::warn!(kind, %error, "a watch failed; retrying");
    })
}

/// Watches one kind of resource in a namespace, and sends its changes as batches of [`ClusterEvent`]s. A fresh list
/// arrives as one batch, with a deletion for each object that it lacks.
/// A namespace that was deleted took the operator's Role with it. If it `may_be_gone`, a refusal counts as an empty
/// list.
pub async fn resources(
    client: Client,
    kind: Kind,
    namespace: String,
    may_be_gone: bool,
    sender: mpsc::Sender<Vec<ClusterEvent>>,
    metrics: Arc<Metrics>,
) {
    let labels = if kind == Kind::Secret { format!("{CREDENTIAL_LABEL}=true") } else { String::new() };
    let observe = |document: RawObject| {
        let key = Key::of(kind, &document.metadata);
        let is_terminating = document.metadata.deletion_timestamp.is_some();
        let orphans = document.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == "orphan");
        let record = document.metadata.annotations.as_ref().and_then(|all| all.get(RECORD_ANNOTATION)).cloned();
        let observation = document.decode(kind).map_or_else(
            |error| {
                tracing::warn!(resource = %key, %error, "cannot read a resource; treating it as absent");
                ClusterEvent::Deleted(key.clone())
            },
            |resource| {
                if is_terminating {
                    ClusterEvent::Terminating { resource, orphans }
                } else {
                    ClusterEvent::Applied(resource, record)
                }
            },
        );
        (key, observation)
    };

    let mut known = HashSet::new();
    let mut listed = Vec::new();
    let start = || Box::pin(events(api(client.clone(), kind, &namespace), &labels, kind.to_string(), metrics.clone()));
    let mut events = start();
    while let Some(event) = events.next().await {
        let is_refused = event.is_err();
        let event = match event {
            Ok(event) => event,
            Err(watcher::Error::InitialListFailed(kube::Error::Api(refusal))) if may_be_gone && refusal.code == 403 => {
                listed.clear();
                Event::InitDone
            }
            // Without the definition there are no blocks. Any other failure may hide some, so it counts as no list.
            Err(watcher::Error::InitialListFailed(kube::Error::Api(refusal)))
                if kind == Kind::AgentBlock && refusal.code == 404 =>
            {
                tracing::warn!(
                    "the cluster has no definition of AgentBlock, so nothing can be blocked; apply `toolberth crds`"
                );
                listed.clear();
                Event::InitDone
            }
            // After a 403, restart the watcher, which would only ask for the same watch again. A new list shows whether
            // the namespace is lost.
            Err(
                watcher::Error::WatchStartFailed(kube::Error::Api(refusal))
                | watcher::Error::WatchFailed(kube::Error::Api(refusal))
                | watcher::Error::WatchError(refusal),
            ) if refusal.code == 403 => {
                tokio::time::sleep(RELIST_DELAY).await;
                events = start();
                continue;
            }
            Err(_) => continue,
        };
        let batch = match event {
            Event::Init => {
                listed.clear();
                continue;
            }
            Event::InitApply(document) => {
                listed.push(observe(document));
                continue;
            }
            Event::InitDone => {
                let (present, mut batch): (HashSet<Key>, Vec<ClusterEvent>) =
                    std::mem::take(&mut listed).into_iter().unzip();
                batch.extend(known.difference(&present).cloned().map(ClusterEvent::Deleted));
                batch.push(ClusterEvent::Listed { kind, namespace: namespace.clone(), is_refused });
                known = present;
                batch
            }
            Event::Apply(document) => {
                let (key, observation) = observe(document);
                known.insert(key);
                vec![observation]
            }
            Event::Delete(document) => {
                let key = Key::of(kind, &document.metadata);
                known.remove(&key);
                vec![ClusterEvent::Deleted(key)]
            }
        };
        if sender.send(batch).await.is_err() {
            return;
        }
    }
}
