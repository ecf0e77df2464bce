//! The store that gateways share. While it is away, every request fails at once, and a task tries to get it back.
//!
//! `options` reads the URL, `locator` finds the primary, and `primary` holds the connections to that. `health` checks it
//! twice a second. `last_known` keeps the few records that are still read while it is away.

mod connect;
mod health;
mod last_known;
mod locator;
mod options;
mod primary;
mod sentinels;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use prometheus::IntGauge;
use redis::{FromRedisValue, RedisResult, ScriptInvocation};
use tokio::sync::watch;
use tokio::time::sleep;
use toolberth_table::Secret;

pub use health::StoreFault;
pub use options::{ValkeyOptions, ValkeySettings};

use super::change::{Change, Stored, Swapped, Unavailable};
use super::index::Order;
use crate::runtime::random_id;
use connect::needs_new_connection;
use health::{Health, check_replication, heartbeat_key};
use last_known::LastKnown;
use locator::Locator;
use primary::Primary;

const HEALTH_CHECK_EVERY: Duration = Duration::from_millis(500);
/// How often the primary's place and the copies of records are checked. An ended session must be noticed in two seconds.
const BACKGROUND_CHECK_EVERY: Duration = Duration::from_secs(1);
const RECONNECT_DELAY: Duration = Duration::from_millis(200);
/// Valkey serves nobody else while it looks at these, which takes about a millisecond.
const KEYS_PER_SCAN: u32 = 1000;

impl ValkeyOptions {
    /// The seed that the store holds, which is this one if it held none.
    pub async fn share_seed(&self, own: &Secret) -> RedisResult<Secret> {
        let primary = Locator::new(self.clone()).connect().await?;
        let mut set = redis::cmd("SET");
        set.arg(primary.key("seed")).arg(own.expose()).arg("NX").arg("GET");
        let held: Option<Vec<u8>> = primary.send(&set).await?;
        Ok(held.map_or_else(|| own.clone(), Secret::new))
    }

    /// Connects once, and checks the store as a running gateway does.
    pub async fn check(&self) -> Result<(), StoreFault> {
        let primary = Locator::new(self.clone()).connect().await?;
        let mut health = Health::default();
        health.read(&primary, self.settings.trusts_primary).await?;
        health.check_writes(&primary, &random_id()).await?;
        check_replication(&primary).await
    }
}

/// The Valkey store, as one gateway uses it.
pub struct Valkey {
    /// This gateway's id, under which it writes its heartbeat.
    pub gateway: String,
    options: ValkeyOptions,
    /// The bytes that the store uses and may use, or zeros if it does not say.
    pub usage: Mutex<(u64, u64)>,
    /// The store drops records when it is short of memory, so the absence of one proves nothing.
    evicts: AtomicBool,
    /// Whether the last check has found that changes can be made and confirmed.
    pub(super) takes_writes: AtomicBool,
    /// `None` while the store is away.
    primary: ArcSwapOption<Primary>,
    pub(super) last_known: LastKnown,
    up: IntGauge,
    has_tried: watch::Sender<bool>,
}

impl Valkey {
    pub fn new(options: ValkeyOptions, up: IntGauge) -> Self {
        Self {
            gateway: random_id(),
            options,
            usage: Mutex::default(),
            evicts: AtomicBool::new(false),
            takes_writes: AtomicBool::new(false),
            primary: ArcSwapOption::empty(),
            last_known: LastKnown::new(),
            up,
            has_tried: watch::Sender::new(false),
        }
    }

    /// The most gateways that share the store.
    pub fn gateways(&self) -> u32 {
        self.options.settings.gateways
    }

    /// Connects, watches the primary until it is lost, and connects again, for ever.
    pub async fn stay_connected(&self) {
        let mut locator = Locator::new(self.options.clone());
        let mut health = Health::default();
        let mut last_report = None;
        loop {
            let fault = match locator.connect().await.map(Arc::new) {
                Ok(primary) => tokio::select! {
                    fault = self.check_until_lost(&primary, &mut health, &mut last_report) => fault,
                    () = until_replaced(&mut locator, &primary) => None,
                    () = self.follow_removals(&primary) => None,
                },
                Err(error) => Some(error.into()),
            };
            self.primary.store(None);
            self.has_tried.send_replace(true);
            if let Some(fault) = fault {
                self.report(Some(&fault), &mut last_report);
                sleep(RECONNECT_DELAY).await;
            }
        }
    }

    /// Lets calls use the primary, and checks it until its connection must be replaced. `None` if a call has found that.
    async fn check_until_lost(
        &self,
        primary: &Arc<Primary>,
        health: &mut Health,
        last_report: &mut Option<String>,
    ) -> Option<StoreFault> {
        let mut is_first_check = true;
        while is_first_check || !self.is_away() {
            let mut outcome = health.read(primary, self.options.settings.trusts_primary).await;
            *self.usage.lock() = health.usage;
            self.evicts.store(health.eviction_policy.is_some(), Relaxed);
            if outcome.is_ok() {
                outcome = health.check_writes(primary, &self.gateway).await;
            }
            let is_lost = |outcome: &Result<(), StoreFault>| {
                outcome.as_ref().is_err_and(|fault| fault.cause().is_some_and(needs_new_connection))
            };
            // Calls that only read need no replica, so they do not wait for that check.
            if std::mem::take(&mut is_first_check) && !is_lost(&outcome) {
                self.primary.store(Some(primary.clone()));
                self.has_tried.send_replace(true);
            }
            if outcome.is_ok() {
                outcome = check_replication(primary).await;
            }
            if is_lost(&outcome) {
                return outcome.err();
            }
            self.report(outcome.as_ref().err(), last_report);
            sleep(HEALTH_CHECK_EVERY).await;
        }
        None
    }

    /// Drops the copies of removed records, until the connection is lost.
    async fn follow_removals(&self, primary: &Primary) {
        while !self.last_known.forget_removed(primary).await.is_err_and(|error| needs_new_connection(&error)) {
            sleep(BACKGROUND_CHECK_EVERY).await;
        }
    }

    /// Sets the gauge, and logs each change of the store's state once.
    fn report(&self, fault: Option<&StoreFault>, last_report: &mut Option<String>) {
        self.up.set(fault.is_none().into());
        self.takes_writes.store(matches!(fault, None | Some(StoreFault::RefusesInfo)), Relaxed);
        let words = fault.map(ToString::to_string).unwrap_or_default();
        if last_report.as_ref() != Some(&words) {
            if fault.is_some() {
                tracing::error!(error = words, "cannot use Valkey; retrying");
            } else {
                tracing::info!("connected to Valkey");
            }
            *last_report = Some(words);
        }
    }

    /// Whether the store cannot even be read.
    pub(super) fn is_away(&self) -> bool {
        self.primary.load().is_none()
    }

    async fn primary(&self) -> Result<Arc<Primary>, Unavailable> {
        if self.is_away() {
            let _ = self.has_tried.subscribe().wait_for(|has_tried| *has_tried).await;
        }
        self.primary.load_full().ok_or(Unavailable)
    }

    /// The start of every key on the server. It fails if a request would fail at once.
    pub async fn key_prefix(&self) -> Result<&'static str, Unavailable> {
        Ok(self.primary().await?.prefix)
    }

    /// Gives up the primary if the error shows that it is lost, unless another has taken its place already.
    fn note_failure<T>(&self, primary: &Arc<Primary>, outcome: RedisResult<T>) -> Result<T, Unavailable> {
        outcome.map_err(|error| {
            if needs_new_connection(&error) {
                self.primary.compare_and_swap(&Some(primary.clone()), None);
            }
            tracing::debug!(%error, "a request to Valkey failed");
            Unavailable
        })
    }

    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, Unavailable> {
        let primary = self.primary().await?;
        self.note_failure(&primary, primary.run(script).await)
    }

    pub async fn send<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, Unavailable> {
        let primary = self.primary().await?;
        self.note_failure(&primary, primary.send(command).await)
    }

    /// Every call checks this before it starts, so a store that evicts starts none, while those that run can still end.
    pub(super) async fn check_keeps_records(&self) -> Result<(), Unavailable> {
        self.primary().await?;
        if self.evicts.load(Relaxed) { Err(Unavailable) } else { Ok(()) }
    }

    pub(super) async fn get(&self, key: &str) -> Result<Stored, Unavailable> {
        self.check_keeps_records().await?;
        self.send(redis::cmd("GET").arg([self.key_prefix().await?, key].concat())).await
    }

    pub(super) async fn is_alive(&self, gateway: &str) -> Result<bool, Unavailable> {
        Ok(self.gateway == gateway || self.get(&heartbeat_key(gateway)).await?.is_some())
    }

    pub(super) async fn keys(&self, start: &str, cursor: u64) -> Result<(Vec<String>, u64), Unavailable> {
        let prefix = self.key_prefix().await?;
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(format!("{prefix}{start}*")).arg("COUNT").arg(KEYS_PER_SCAN);
        let (next, keys): (u64, Vec<String>) = self.send(&scan).await?;
        Ok((keys.iter().filter_map(|key| key.strip_prefix(prefix)).map(str::to_owned).collect(), next))
    }

    pub(super) async fn page(
        &self,
        index: &str,
        order: Order,
        after: Option<String>,
        length: usize,
    ) -> Result<Vec<String>, Unavailable> {
        self.check_keeps_records().await?;
        let (command, first, last) = match order {
            Order::EarliestFirst => ("ZRANGEBYLEX", "-", "+"),
            Order::LatestFirst => ("ZREVRANGEBYLEX", "+", "-"),
        };
        let start = after.map_or_else(|| first.to_owned(), |entry| format!("({entry}"));
        let key = [self.key_prefix().await?, index].concat();
        self.send(redis::cmd(command).arg(key).arg(start).arg(last).arg("LIMIT").arg(0).arg(length)).await
    }

    /// With `is_durable`, this fails unless the replicas have the outcome, be that the changes or what stood in their way.
    pub(super) async fn swap(&self, changes: &[&Change], is_durable: bool) -> Result<Swapped, Unavailable> {
        for removal in changes.iter().filter(|change| change.to.is_none()) {
            self.last_known.forget(&removal.key);
        }
        let primary = self.primary().await?;
        let swapped = self.note_failure(&primary, primary.swap(changes).await)?;
        if is_durable {
            self.wait_for_replica_of(&primary).await?;
        }
        Ok(swapped)
    }

    pub(super) async fn confirm(&self, key: &str, stored: &Stored) -> Result<bool, Unavailable> {
        let primary = self.primary().await?;
        let present: Stored =
            self.note_failure(&primary, primary.send(redis::cmd("GET").arg(primary.key(key))).await)?;
        self.wait_for_replica_of(&primary).await?;
        Ok(present == *stored)
    }

    async fn wait_for_replica_of(&self, primary: &Arc<Primary>) -> Result<(), Unavailable> {
        self.note_failure(primary, primary.is_replicated().await)?.then_some(()).ok_or(Unavailable)
    }
}

/// Returns once the primary is known to have been replaced.
async fn until_replaced(locator: &mut Locator, primary: &Primary) {
    sleep(BACKGROUND_CHECK_EVERY).await;
    while locator.is_current(primary).await {
        sleep(BACKGROUND_CHECK_EVERY).await;
    }
}
