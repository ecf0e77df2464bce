//! Decides when each status is written: only when it changes, and only once it is true.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use kube::Client;
use kube::runtime::events::EventType;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use toolberth_crds::{READY, Reason};

use super::gateways::{Gateways, Refusals};
use super::metrics::Metrics;
use super::requests::{in_time, retry_delay};
use super::status_write::StatusWriter;
use crate::report::{Finding, Report, Status};
use crate::resource::{Incarnation, Key, Kind, Provenance, Resource, ResourceContent};

/// How long a status waits for the gateways to acknowledge its table before it is written as pending.
/// Gateways answer within milliseconds, so waiting this long saves a write that would only say "pending".
const ACKNOWLEDGEMENT_GRACE: Duration = Duration::from_secs(1);
const CONCURRENT_WRITES: usize = 8;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);
const EVENT_TIMEOUT: Duration = Duration::from_secs(30);

/// The queue of status writes, which writes a resource's status only when it changes, and only once it is true.
pub struct Statuses {
    writer: StatusWriter,
    metrics: Arc<Metrics>,
    entries: HashMap<Key, TrackedStatus>,
    acknowledged: u64,
    gateways: Gateways,
    refusals: watch::Receiver<Refusals>,
    /// The refusals for which reports have been asked for.
    known_refusals: Refusals,
    /// Reports that wait for the gateways to reach a revision.
    waiting: BTreeMap<Key, (Report, u64)>,
    grace_ends: Option<Instant>,
    queue: VecDeque<Key>,
    /// Derived tools that have a status already. An edit of a set changes hundreds of those, which must hold up neither
    /// the edit itself nor anyone else's status.
    later: VecDeque<Key>,
    writes: JoinSet<StatusWriteResult>,
    /// Each yields its key when a write that has failed may be made again.
    delays: JoinSet<Key>,
}

/// One resource's stored status, its desired status, and the state of the write that brings them together.
struct TrackedStatus {
    identity: Incarnation,
    origin: Option<Provenance>,
    stored: Status,
    desired: Option<Status>,
    /// The reason that the last Event gave.
    announced: Option<String>,
    /// Queued, or being written.
    is_busy: bool,
    failures: u32,
}

/// The result of one attempt to write a resource's status. `status` is `None` if the write failed.
struct StatusWriteResult {
    key: Key,
    uid: String,
    status: Option<Status>,
}

impl Statuses {
    pub fn new(client: Client, metrics: Arc<Metrics>, gateways: Gateways) -> Self {
        Self {
            writer: StatusWriter::new(client),
            metrics,
            entries: HashMap::new(),
            acknowledged: 0,
            refusals: gateways.refusals(),
            gateways,
            known_refusals: Refusals::new(),
            waiting: BTreeMap::new(),
            grace_ends: None,
            queue: VecDeque::new(),
            later: VecDeque::new(),
            writes: JoinSet::new(),
            delays: JoinSet::new(),
        }
    }

    /// Records the status that a watched resource has at the API server, and queues a write if another is desired.
    /// Returns whether anything else about the resource may have changed.
    pub fn observe(&mut self, Resource { key, identity, content }: &Resource) -> bool {
        let ResourceContent::Ours { status, origin, .. } = content else { return true };
        let stored = Status::decode(key.kind, &status.value());
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.identity.uid == identity.uid) {
            // Compare the origin too: a resource's owner and annotations can change without a new generation.
            let is_edited =
                std::mem::replace(&mut entry.origin, origin.clone()) != *origin || entry.identity != *identity;
            entry.identity = identity.clone();
            entry.stored = stored;
            self.enqueue(key);
            return is_edited;
        }
        self.forget(key);
        let announced = stored.condition(READY).map(|ready| ready.reason.clone());
        self.entries.insert(
            key.clone(),
            TrackedStatus {
                identity: identity.clone(),
                origin: origin.clone(),
                stored,
                desired: None,
                announced,
                is_busy: false,
                failures: 0,
            },
        );
        true
    }

    /// Stops tracking the status of a resource that was deleted or replaced.
    pub fn forget(&mut self, key: &Key) {
        self.waiting.remove(key);
        if let Some(entry) = self.entries.remove(key) {
            self.adjust_resource_gauge(key, entry.desired.as_ref(), -1);
        }
    }

    /// Takes the compiler's reports for a table revision. Each becomes its resource's desired status at once, or waits
    /// for the gateways to acknowledge that revision.
    pub fn report(&mut self, reports: Vec<Report>, revision: u64) {
        for report in reports {
            self.waiting.remove(&report.key);
            let Some(entry) = self.entries.get(&report.key) else { continue };
            // An outcome that was acknowledged once stays so, even when no gateway is connected.
            let is_unchanged = entry.status_for(&report, true, self.refusal_of(&report)).has_outcome_of(entry.latest());
            if is_unchanged || revision <= self.acknowledged {
                self.set_desired_status(&report, true);
            } else {
                self.waiting.insert(report.key.clone(), (report, revision));
                self.grace_ends.get_or_insert_with(|| Instant::now() + ACKNOWLEDGEMENT_GRACE);
            }
        }
    }

    /// The resources that a gateway has begun or ceased to refuse since the last call. Each needs a new report.
    pub fn take_changed_refusals(&mut self) -> Vec<Key> {
        let before = std::mem::replace(&mut self.known_refusals, self.refusals.borrow().clone());
        let all = before.keys().chain(self.known_refusals.keys());
        all.filter(|key| before.get(key) != self.known_refusals.get(key)).cloned().collect()
    }

    /// Records a Kubernetes Warning Event for each of the compiler's alarms, in the background.
    pub fn raise(&self, alarms: Vec<(Key, Finding)>) {
        for (key, Finding { reason, message }) in alarms {
            let Some(uid) = self.entries.get(&key).map(|entry| entry.identity.uid.clone()) else { continue };
            let writer = self.writer.clone();
            tokio::spawn(async move {
                timeout(EVENT_TIMEOUT, writer.record(&key, &uid, EventType::Warning, reason.to_string(), message)).await
            });
        }
    }

    /// Notes the table revision that the gateways have acknowledged, and queues the statuses that waited for it.
    pub fn acknowledge(&mut self, acknowledged: u64) {
        self.acknowledged = acknowledged;
        let reached: Vec<_> = self.waiting.extract_if(.., |_, (_, revision)| *revision <= acknowledged).collect();
        for (_, (report, _)) in reached {
            self.set_desired_status(&report, true);
        }
        if self.waiting.is_empty() {
            self.grace_ends = None;
        }
    }

    /// Starts queued status writes, and then handles one finished write, retry delay or grace period. It waits for ever
    /// if there is none, and is safe to cancel.
    pub async fn work(&mut self, are_specs_being_written: bool) {
        // Writes that hang could go on for ever, so they slow the later statuses down, but do not stop them.
        let takes_later = |running: usize| !are_specs_being_written || running == 0;
        while self.writes.len() < CONCURRENT_WRITES
            && let Some(key) =
                self.queue.pop_front().or_else(|| self.later.pop_front_if(|_| takes_later(self.writes.len())))
        {
            self.start_write(key);
        }
        tokio::select! {
            Some(Ok(written)) = self.writes.join_next() => self.finish_write(written),
            Some(Ok(key)) = self.delays.join_next() => self.queue.push_back(key),
            () = sleep_until(self.grace_ends.unwrap_or_else(Instant::now)), if self.grace_ends.is_some() => {
                self.mark_waiting_as_pending();
            }
            else => std::future::pending().await,
        }
    }

    /// Writes each waiting status as pending. A block's names the pods that do not enforce it, and is kept up to date.
    fn mark_waiting_as_pending(&mut self) {
        self.grace_ends = None;
        let waiting = std::mem::take(&mut self.waiting);
        for (report, revision) in waiting.values() {
            if report.key.kind != Kind::AgentBlock || report.standing.is_none() {
                self.set_desired_status(report, false);
                continue;
            }
            let words = match Vec::from_iter(self.gateways.pods_behind(*revision)).join(", ") {
                pods if pods.is_empty() => "No gateway is ready.".to_owned(),
                pods => format!("These gateway pods do not have it yet: {pods}."),
            };
            self.set_desired_status(
                &Report { standing: Some(Finding::new(Reason::Pending, words)), ..report.clone() },
                false,
            );
            self.grace_ends = Some(Instant::now() + ACKNOWLEDGEMENT_GRACE);
        }
        self.waiting = waiting;
    }

    /// Why a gateway does not serve the resource, or a tenant of it. A refusal counts at once, and until its end has been
    /// taken in together with the revision that the remaining gateways hold.
    fn refusal_of(&self, report: &Report) -> Option<Finding> {
        let words = |key: &Key| self.refusals.borrow().get(key).or(self.known_refusals.get(key)).cloned();
        let tenants = if let Status::Tool(tool) = &report.details { &tool.tenants[..] } else { &[] };
        let of_tenant = |name: &str| Some(format!("Tenant {name}: {}", words(&Key::new(Kind::AgentTenant, "", name))?));
        report.standing.as_ref()?;
        let words = words(&report.key).or_else(|| tenants.iter().find_map(|verdict| of_tenant(&verdict.name)))?;
        Some(Finding::new(Reason::GatewayRefused, words))
    }

    /// Makes a report its resource's desired status, updates the metrics, and queues a write if one is needed.
    fn set_desired_status(&mut self, report: &Report, acknowledged: bool) {
        let refusal = self.refusal_of(report);
        let Some(entry) = self.entries.get_mut(&report.key) else { return };
        let status = entry.status_for(report, acknowledged, refusal);
        let before = entry.desired.replace(status.clone());
        self.adjust_resource_gauge(&report.key, before.as_ref(), -1);
        self.adjust_resource_gauge(&report.key, Some(&status), 1);
        self.enqueue(&report.key);
    }

    /// Adds `change` to the gauge of resources that have this kind and this status of their Ready condition.
    fn adjust_resource_gauge(&self, key: &Key, status: Option<&Status>, change: i64) {
        if let Some(ready) = status.and_then(|status| status.condition(READY)) {
            self.metrics.resources.with_label_values(&[key.kind.to_string(), ready.status.to_lowercase()]).add(change);
        }
    }

    /// Queues a resource's status to be written, unless it is up to date, already queued or being written.
    fn enqueue(&mut self, key: &Key) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| !entry.is_busy && entry.unwritten().is_some()) {
            entry.is_busy = true;
            let can_wait = entry.origin.is_some() && entry.stored.condition(READY).is_some();
            if can_wait { &mut self.later } else { &mut self.queue }.push_back(key.clone());
        }
    }

    /// Spawns the write of a resource's desired status, followed by an Event if its Ready reason has changed.
    fn start_write(&mut self, key: Key) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(status) = entry.unwritten().cloned() else {
            entry.is_busy = false;
            return;
        };
        let transition =
            status.condition(READY).filter(|ready| entry.announced.as_ref() != Some(&ready.reason)).cloned();
        let writer = self.writer.clone();
        let counter = self.metrics.status_writes.clone();
        let uid = entry.identity.uid.clone();
        self.writes.spawn(async move {
            let outcome = in_time(writer.write(&key, &uid, &status)).await;
            let is_written = outcome.is_ok();
            let count = |outcome: &str| counter.with_label_values(&[key.kind.to_string().as_str(), outcome]).inc();
            match outcome {
                Ok(()) => count("ok"),
                // The resource has been deleted, which the watch is about to report. That is no fault.
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => {}
                Err(error) => {
                    count("error");
                    tracing::warn!(resource = %key, %error, "cannot write a status; retrying while the resource exists");
                }
            }
            if let Some(ready) = transition.filter(|_| is_written) {
                let _ = timeout(EVENT_TIMEOUT, writer.announce(&key, &uid, &ready)).await;
            }
            StatusWriteResult { key, uid, status: is_written.then_some(status) }
        });
    }

    /// Records a successful status write as stored, or schedules the retry of a failed one.
    fn finish_write(&mut self, StatusWriteResult { key, uid, status }: StatusWriteResult) {
        let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.identity.uid == uid) else { return };
        let Some(status) = status else {
            let delay = sleep(retry_delay(entry.failures).min(MAX_RETRY_DELAY));
            entry.failures += 1;
            self.delays.spawn(delay.map(|()| key));
            return;
        };
        entry.announced = status.condition(READY).map(|ready| ready.reason.clone());
        entry.stored = status;
        entry.is_busy = false;
        entry.failures = 0;
        self.enqueue(&key);
    }
}

impl TrackedStatus {
    /// The resource's desired status, or its stored status if none has been decided yet.
    fn latest(&self) -> &Status {
        self.desired.as_ref().unwrap_or(&self.stored)
    }

    /// The resource's desired status, if that differs from the one that the API server stores.
    fn unwritten(&self) -> Option<&Status> {
        self.desired.as_ref().filter(|desired| **desired != self.stored)
    }

    /// Builds the resource's next status from a report, given whether the gateways have acknowledged or refused it.
    fn status_for(&self, report: &Report, acknowledged: bool, refusal: Option<Finding>) -> Status {
        // Cut the time to whole seconds, as the API server does, so that the status it returns compares equal.
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let refused = refusal.map(|finding| Report { standing: Some(finding), ..report.clone() });
        refused.as_ref().unwrap_or(report).status(acknowledged, Some(self.latest()), now)
    }
}
