//! Which revision of the table every gateway that matters has reached.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::metrics::Metrics;

#[derive(Clone)]
pub struct Gateways(Arc<Shared>);

struct Shared {
    fleet: Mutex<Fleet>,
    acknowledged: watch::Sender<u64>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Fleet {
    /// `None` until the pods have been listed.
    ready_pods: Option<BTreeSet<String>>,
    connections: BTreeMap<u64, Progress>,
    next_connection: u64,
}

struct Progress {
    pod: Option<String>,
    revision: u64,
}

/// A gateway's place among the connected, until it is dropped.
pub struct Connection {
    gateways: Gateways,
    id: u64,
}

impl Gateways {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self(Arc::new(Shared { fleet: Mutex::default(), acknowledged: watch::Sender::new(0), metrics }))
    }

    /// The highest revision that every ready gateway, and at least one, holds. Zero stands for none.
    pub fn acknowledged(&self) -> watch::Receiver<u64> {
        self.0.acknowledged.subscribe()
    }

    pub fn set_ready_pods(&self, pods: BTreeSet<String>) {
        self.update(|fleet| fleet.ready_pods = Some(pods));
    }

    pub fn connect(&self, pod: Option<String>) -> Connection {
        let id = self.update(|fleet| {
            fleet.next_connection += 1;
            fleet.connections.insert(fleet.next_connection, Progress { pod, revision: 0 });
            fleet.next_connection
        });
        Connection { gateways: self.clone(), id }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = self.0.fleet.lock();
        let result = change(&mut fleet);
        let revision = fleet.acknowledged();
        self.0.acknowledged.send_if_modified(|current| std::mem::replace(current, revision) != revision);
        self.0.metrics.gateways.set(i64::try_from(fleet.connections.len()).unwrap_or(i64::MAX));
        result
    }
}

impl Fleet {
    fn acknowledged(&self) -> u64 {
        let is_connected = |pod: &String| self.connections.values().any(|progress| progress.pod.as_ref() == Some(pod));
        let Some(ready) = self.ready_pods.as_ref().filter(|ready| ready.iter().all(is_connected)) else { return 0 };
        // A connected pod that is not ready yet must hold the table too, but alone it takes no call.
        let takes_calls = |progress: &Progress| progress.pod.as_ref().is_none_or(|pod| ready.contains(pod));
        if !self.connections.values().any(takes_calls) {
            return 0;
        }
        self.connections.values().map(|progress| progress.revision).min().unwrap_or(0)
    }
}

impl Connection {
    pub fn acknowledge(&self, revision: u64) {
        self.gateways.update(|fleet| fleet.connections.get_mut(&self.id).map(|progress| progress.revision = revision));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.gateways.update(|fleet| fleet.connections.remove(&self.id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_counts_once_every_ready_gateway_and_at_least_one_holds_it() {
        let gateways = Gateways::new(Arc::new(Metrics::new(&prometheus::Registry::new())));
        let acknowledged = gateways.acknowledged();
        let first = gateways.connect(Some("a".into()));
        first.acknowledge(5);
        assert_eq!(*acknowledged.borrow(), 0, "pods are not listed yet");
        gateways.set_ready_pods(BTreeSet::new());
        assert_eq!(*acknowledged.borrow(), 0, "no pod is ready");
        gateways.set_ready_pods(["a".into(), "b".into()].into());
        assert_eq!(*acknowledged.borrow(), 0, "b is ready but not connected");
        let second = gateways.connect(Some("b".into()));
        second.acknowledge(4);
        assert_eq!(*acknowledged.borrow(), 4);
        drop(second);
        gateways.set_ready_pods(["a".into()].into());
        assert_eq!(*acknowledged.borrow(), 5);
    }
}
