//! Keeps a call from running twice.
//!
//! ```text
//! reserved ─► running ─► ended      Only the call that moves a record from reserved to running is sent.
//!     └──────────┴─► free           Others wait, and learn its outcome.
//! ```
//!
//! A running call whose service has accepted a job notes that in its record. If the call then times out, or its gateway dies,
//! a repeat takes the record over, and goes on waiting for that job.

mod identity;
mod kept;
mod receipt;
mod record;
mod step;

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};
use toolberth_table::Risk;

pub use identity::{CallIdentity, Hold};
pub use receipt::Receipt;

use crate::backend::{Ending, Job, ToolResult};
use crate::runtime::Allowance;
use crate::runtime::{ms, now_ms, random_id};
use crate::store::{Change, Store, Stored, Unavailable, keep_trying};
use identity::RETRY_WINDOW;
use record::{CallRecord, RESULT_PICKUP_TIME, Stage};
use step::{Observation, Step};

/// How long the result of a write is kept under its idempotency key.
pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
/// The time after which a client is assumed to have perhaps given up on a call, and so to miss its result. Behind a
/// proxy, the gateway would not see the client leave.
pub const ASSUMED_CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an idempotency record stays reserved for a call that has not started. It is enough for the limits, the
/// credential and the audit store, which come between reserving and running.
const RESERVATION_LIFETIME: Duration = Duration::from_secs(30);
/// How long past its backend's timeout a call still counts as running, since it may wait for its turn to reshape the
/// answer.
const SHAPING_MARGIN: Duration = Duration::from_secs(10);
/// The least time for which an idempotency record keeps an unfinished job. Even without an idempotency key, an
/// identical call within this time is taken to ask about that job.
const MIN_JOB_LIFETIME: Duration = Duration::from_hours(1);
/// The first and the longest pause between reads of an idempotency record, while a duplicate waits for the earlier
/// call.
const POLL_PAUSES: std::ops::Range<Duration> = Duration::from_millis(10)..Duration::from_millis(200);

/// What an idempotency record says of an earlier call, which keeps this one from running.
/// Each duration is the time until a repeat would run.
pub enum EarlierCall {
    Result(ToolResult, Duration),
    /// The earlier call has run, but its result is not for this one.
    Withheld(Duration),
    Unknown(Duration),
    OtherArguments,
    TooManyWaiting,
}

/// A call's reservation of its idempotency record, which makes duplicates wait. Dropping it frees an unused record.
pub struct IdempotencyLock {
    store: Arc<Store>,
    identity: CallIdentity,
    run: String,
    /// The record as this call last wrote it, while it is this call's to free.
    held: Stored,
}

/// The result of reserving an idempotency record: the lock to run the call, or an earlier call's job to resume.
pub enum Reservation {
    /// This call is the one to run.
    Own(Box<IdempotencyLock>),
    /// An earlier call has left a job, and nobody is waiting for it. This call now is, and sends nothing.
    Resumed(Box<Resumed>),
}

/// The job of an earlier call, which a repeat has taken over.
pub struct Resumed {
    pub running: Running,
    pub job: Job,
    /// Whether the earlier call told its caller to call again. If not, its gateway has died.
    pub was_left: bool,
}

/// Reserves a call's idempotency record, or returns what the record says of an earlier call that this one repeats.
/// While the earlier call is in progress, this waits for it.
pub async fn reserve(
    store: &Arc<Store>,
    identity: CallIdentity,
    waiting: &Allowance,
) -> Result<Result<Reservation, EarlierCall>, Unavailable> {
    let mut lock = IdempotencyLock { store: store.clone(), identity, run: random_id(), held: None };
    // Try to reserve the record before reading it: few calls are repeats, so this saves nearly all a round trip.
    store.check_keeps_records().await?;
    if lock.acquire(None).await? {
        return Ok(Ok(Reservation::Own(Box::new(lock))));
    }
    let arrived = Instant::now();
    let mut pause = POLL_PAUSES.start;
    let mut awaited_run = None;
    let mut waiting_permit = None;
    loop {
        let identity = &lock.identity;
        let (stored, record) = store.get::<CallRecord>(&identity.key).await?;
        if let Some(record) = record {
            let now = now_ms();
            let is_owner_alive = record.is_within_time(now) && store.is_alive(&record.gateway).await?;
            let seen = Observation {
                now,
                arguments: &identity.arguments,
                awaited_run: awaited_run.as_deref(),
                is_owner_alive,
            };
            match step::next(&record, &seen) {
                Step::Acquire => {}
                Step::OtherArguments => return Ok(Err(EarlierCall::OtherArguments)),
                Step::OutcomeUnknown => return Ok(Err(EarlierCall::Unknown(record.time_left()))),
                Step::ShareFailure(result) => {
                    if let Some(result) = kept::open(store, identity, result, record.sealed.as_deref()).await? {
                        return Ok(Err(EarlierCall::Result(result, Duration::ZERO)));
                    }
                }
                Step::Replay(result) => match lock.replay(&record, result, stored, arrived).await? {
                    Some(earlier) => return Ok(Err(earlier)),
                    None => continue,
                },
                Step::Resume(sealed) => {
                    let Some(job) = kept::open_job(store, identity, sealed).await? else {
                        return Ok(Err(EarlierCall::Withheld(record.time_left())));
                    };
                    let change = lock.waiting_for(&job).replacing(&identity.key, stored);
                    if !store.swap(&[&change]).await? {
                        continue;
                    }
                    let running = Running { store: store.clone(), lock: Some((lock, change.written())) };
                    return Ok(Ok(Reservation::Resumed(Box::new(Resumed { running, job, was_left: record.due == 0 }))));
                }
                Step::Wait => {
                    waiting_permit = waiting_permit.or_else(|| waiting.take(1));
                    if waiting_permit.is_none() {
                        return Ok(Err(EarlierCall::TooManyWaiting));
                    }
                    awaited_run = (record.arguments == identity.arguments).then_some(record.run);
                    sleep(pause).await;
                    pause = POLL_PAUSES.end.min(pause * 2);
                    continue;
                }
            }
        }
        if lock.acquire(stored).await? {
            return Ok(Ok(Reservation::Own(Box::new(lock))));
        }
    }
}

/// Whether the record under this key is of a call that is running, or has had an effect. It changes nothing.
pub async fn holds_back(store: &Store, key: &str) -> bool {
    let record = store.get::<CallRecord>(key).await.ok().and_then(|(_, record)| record);
    record.is_some_and(|record| matches!(record.stage, Stage::Running | Stage::Ended(_)))
}

impl IdempotencyLock {
    /// Reads an ended call's stored result for a repeat, and lifts a hold that was only for one repeat. Returns `None`
    /// if the record has changed in the meantime.
    async fn replay(
        &self,
        record: &CallRecord,
        result: &RawValue,
        stored: Stored,
        arrived: Instant,
    ) -> Result<Option<EarlierCall>, Unavailable> {
        let Self { store, identity, .. } = self;
        let Some(result) = kept::open(store, identity, result, record.sealed.as_deref()).await? else {
            return Ok(Some(EarlierCall::Withheld(record.time_left())));
        };
        // The arguments' digests are compared only after the result has been decrypted, since under another secret key
        // the same arguments would have another digest.
        if record.arguments != identity.arguments {
            return Ok(Some(EarlierCall::OtherArguments));
        }
        // A retry that has waited long may have lost its own client, so the next one is suppressed too.
        if !record.holds_once || arrived.elapsed() > ASSUMED_CLIENT_TIMEOUT {
            return Ok(Some(EarlierCall::Result(result, record.time_left())));
        }
        let released = record.clone().holding(Duration::ZERO, false).replacing(&identity.key, stored);
        Ok(store.swap(&[&released]).await?.then_some(EarlierCall::Result(result, Duration::ZERO)))
    }

    /// Reserves the record, unless the store holds something other than `stored`.
    async fn acquire(&mut self, stored: Stored) -> Result<bool, Unavailable> {
        let change = self
            .record(Stage::Reserved, RESERVATION_LIFETIME, RESERVATION_LIFETIME)
            .replacing(&self.identity.key, stored);
        // `held` is set before the store answers, so that a call that is dropped while it waits still frees the record.
        self.held = change.written();
        let is_reserved = self.store.swap(&[&change]).await?;
        if !is_reserved {
            self.held = None;
        }
        Ok(is_reserved)
    }

    /// Frees the reserved idempotency record of a call that will not be sent. Unlike dropping the lock, this has freed
    /// the record by the time that the caller has its answer.
    pub async fn give_up(mut self) {
        apply_or_retry_later(self.store.clone(), Change::remove(&self.identity.key, self.held.take())).await;
    }

    /// Builds this call's idempotency record at a stage, which must end within `time`. Repeats are suppressed for
    /// `hold`.
    fn record(&self, stage: Stage, time: Duration, hold: Duration) -> CallRecord {
        let gateway = self.store.gateway().to_owned();
        let arguments = self.identity.arguments.clone();
        let due = now_ms() + ms(time);
        CallRecord {
            run: self.run.clone(),
            gateway,
            arguments,
            due,
            expires: 0,
            stage,
            sealed: None,
            job: None,
            holds_once: false,
        }
        .holding(hold, false)
    }

    /// How long the idempotency record keeps an unfinished job for a repeat to resume.
    fn job_lifetime(&self) -> Duration {
        self.identity.hold.longest().max(MIN_JOB_LIFETIME)
    }

    /// Builds the idempotency record of a running call that is polling this job.
    fn waiting_for(&self, job: &Job) -> CallRecord {
        let time = longest_run(self.identity.timeout);
        CallRecord {
            job: Some(kept::seal_job(&self.identity, job)),
            ..self.record(Stage::Running, time, time + self.job_lifetime())
        }
    }

    /// Builds the idempotency record of a finished call, with its encrypted result and the time for which repeats are
    /// suppressed.
    fn ended(&self, uses_key: bool, result: &ToolResult, may_be_missed: bool) -> CallRecord {
        let (shown, sealed) = kept::seal(&self.identity, result, self.store.capacity_if_crowded().is_some());
        let stage = if uses_key { Stage::Ended(shown) } else { Stage::Failed(shown) };
        let record = CallRecord { sealed: Some(sealed), ..self.record(stage, Duration::ZERO, Duration::ZERO) };
        match self.identity.hold {
            _ if !uses_key => record.holding(RESULT_PICKUP_TIME, false),
            Hold::All(window) => record.holding(window, false),
            Hold::Retries if matches!(result.ending, Ending::Unknown(_)) => record.holding(RETRY_WINDOW, false),
            Hold::Retries if may_be_missed => record.holding(RETRY_WINDOW, true),
            Hold::Retries => record,
        }
    }
}

/// Frees the record of a call that was refused, or whose client left, before it was sent.
impl Drop for IdempotencyLock {
    fn drop(&mut self) {
        if let Some(held) = self.held.take() {
            let store = self.store.clone();
            let change = Change::remove(&self.identity.key, Some(held));
            tokio::spawn(async move { store.swap(&[&change]).await.is_ok() });
        }
    }
}

/// The idempotency lock, if any, of a call that is marked as running and so may be sent.
/// If it is dropped, the call's outcome stays unknown.
pub struct Running {
    store: Arc<Store>,
    lock: Option<(IdempotencyLock, Stored)>,
}

/// Why a call could not be marked as running, and so must not be sent.
pub enum NotStarted {
    /// Another call has used the consent, or taken over the reservation.
    LostRace,
    Unavailable,
}

/// How long a call with this timeout counts as running.
pub fn longest_run(timeout: Duration) -> Duration {
    timeout + SHAPING_MARGIN
}

/// Marks the call as running and makes the `other` changes, such as spending its consent: all or none.
pub async fn start(
    store: &Arc<Store>,
    mut lock: Option<IdempotencyLock>,
    other: &[Change],
) -> Result<Running, NotStarted> {
    let begin = lock.as_ref().map(|lock| {
        let time = longest_run(lock.identity.timeout);
        let record = lock.record(Stage::Running, time, time + lock.identity.hold.longest());
        record.replacing(&lock.identity.key, lock.held.clone())
    });
    let changes: Vec<&Change> = begin.iter().chain(other).collect();
    let outcome = if changes.is_empty() { Ok(true) } else { store.swap(&changes).await };
    if matches!(outcome, Ok(false)) {
        return Err(NotStarted::LostRace);
    }
    // After a store error the record may still have been marked as running, so that is undone when the store is back.
    let reserved = lock.as_mut().and_then(|lock| lock.held.take());
    let running = Running { store: store.clone(), lock: lock.zip(begin.map(|change| change.written())) };
    if outcome.is_err() {
        if let Some((lock, _)) = &running.lock {
            tokio::spawn(keep_trying(store.clone(), vec![Change::remove(&lock.identity.key, reserved)]));
        }
        running.release().await;
        return Err(NotStarted::Unavailable);
    }
    Ok(running)
}

impl Running {
    /// Gives back the lock of a call that was not sent, or that needs another round.
    pub async fn release(self) {
        if let Some((lock, held)) = self.lock {
            apply_or_retry_later(self.store, Change::remove(&lock.identity.key, held)).await;
        }
    }

    /// Saves a backend's job in the idempotency record, so that a repeat can poll it if this gateway dies. If the store
    /// is unavailable, that repeat learns only that the outcome is unknown.
    pub async fn note_job(&mut self, job: &Job) {
        if let Some((lock, held)) = &mut self.lock {
            let change = lock.waiting_for(job).replacing(&lock.identity.key, held.clone());
            if matches!(self.store.swap(&[&change]).await, Ok(true)) {
                *held = change.written();
            }
        }
    }

    /// For how long a repeat can take up a job that this call leaves. `None` if the call has no record.
    pub fn job_lifetime(&self) -> Option<Duration> {
        self.lock.as_ref().map(|(lock, _)| lock.job_lifetime())
    }

    /// Marks an unfinished job in the idempotency record as no longer polled, so that a repeat of the call can resume
    /// it.
    pub async fn leave_job(self, job: &Job) {
        if let Some((lock, held)) = self.lock {
            let record = CallRecord { due: 0, ..lock.waiting_for(job) };
            apply_or_retry_later(self.store, record.replacing(&lock.identity.key, held)).await;
        }
    }

    /// For how long repeats of a result that its client may have missed are suppressed.
    pub fn hold(&self) -> Duration {
        self.lock.as_ref().map_or(Duration::ZERO, |(lock, _)| lock.identity.hold.longest())
    }

    /// Stores a call's result in its idempotency record. A call that certainly had no effect gives back its lock.
    /// Returns a [`Receipt`] if the record suppresses no repeat.
    pub async fn finish(self, risk: Risk, result: &ToolResult, may_be_missed: bool) -> Option<Receipt> {
        let (lock, held) = self.lock?;
        let record = lock.ended(result.ending.uses_key(risk), result, may_be_missed);
        let change = record.replacing(&lock.identity.key, held);
        let receipt = (record.expires == 0)
            .then(|| Receipt::new(self.store.clone(), change.key.clone(), record, change.written()));
        apply_or_retry_later(self.store, change).await;
        receipt
    }
}

/// Takes over the record of a call that has left this job, in order to finish it. `None` if a repeat has done that.
pub async fn take_left_job(
    store: &Arc<Store>,
    identity: CallIdentity,
    job: &Job,
) -> Result<Option<Running>, Unavailable> {
    let (stored, record) = store.get::<CallRecord>(&identity.key).await?;
    let Some(sealed) = record.filter(|record| !record.is_within_time(now_ms())).and_then(|record| record.job) else {
        return Ok(None);
    };
    let is_same = kept::open_job(store, &identity, &sealed).await?.is_some_and(|left| left.is_same_as(job));
    let lock = IdempotencyLock { store: store.clone(), identity, run: random_id(), held: None };
    Ok(is_same.then(|| Running { store: store.clone(), lock: Some((lock, stored)) }))
}

/// Makes a change to the store. If the store is unavailable, a background task makes it once it is back.
async fn apply_or_retry_later(store: Arc<Store>, change: Change) {
    if store.swap(&[&change]).await.is_err() {
        tokio::spawn(keep_trying(store, vec![change]));
    }
}
