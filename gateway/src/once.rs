//! Keeps a call from running twice.
//!
//! ```text
//! reserved ─► running ─► ended      Only the call that moves a record from reserved to running is sent.
//!     └──────────┴─► free           Others wait, and get its result.
//! ```

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::sleep;

use crate::approval::Grant;
use crate::backend::Effect;
use crate::capacity::Allowance;
use crate::store::{Change, Store, Stored, Unavailable, ms, now_ms, random_id};
use crate::tool_result::{Content, ToolResult};

pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
/// Enough for the checks between reserving and running.
const RESERVATION: Duration = Duration::from_secs(30);
/// Beyond its backend's timeout, a running call waits for the audit store.
const MARGIN: Duration = Duration::from_secs(10);
/// How long those who waited have to pick up a result that will not be kept.
const HANDOVER: Duration = Duration::from_secs(2);
const POLL: std::ops::Range<Duration> = Duration::from_millis(10)..Duration::from_millis(200);
const MAX_RESULT_BYTES: usize = 256 << 10;
const MAX_RESULT_BYTES_WHEN_CROWDED: usize = 1 << 10;
const FINISH_ATTEMPTS: u32 = 120;

/// Which calls count as the same, and for how long.
pub struct Sameness {
    pub key: String,
    pub arguments: String,
    pub window: Duration,
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
struct Record {
    run: String,
    gateway: String,
    arguments: String,
    /// In Unix milliseconds: when its stage must have ended, and when the record goes.
    due: u64,
    expires: u64,
    stage: Stage,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Reserved,
    Running,
    Ended(Box<RawValue>),
    /// It had no effect, so only those who waited for it get its result.
    Failed(Box<RawValue>),
}

pub enum Earlier {
    /// With the time until the same call would run again.
    Result(ToolResult, Duration),
    Failed(ToolResult),
    Unknown(Duration),
    OtherArguments,
    TooManyWaiting,
}

pub struct Claim {
    store: Arc<Store>,
    sameness: Sameness,
    run: String,
    /// The record as this call last wrote it, while it is this call's to free.
    held: Stored,
}

/// Either this call is the one to run, or there is an earlier one, which this waits for.
pub async fn reserve(
    store: &Arc<Store>,
    sameness: Sameness,
    waiting: &Allowance,
) -> Result<Result<Claim, Earlier>, Unavailable> {
    let mut claim = Claim { store: store.clone(), sameness, run: random_id(), held: None };
    let (mut joined, mut pause, mut place) = (None, POLL.start, None);
    loop {
        let (stored, record) = store.get::<Record>(&claim.sameness.key).await?;
        if let Some(Record { run, gateway, arguments, due, expires, stage }) = record {
            let left = Duration::from_millis(expires.saturating_sub(now_ms()));
            let is_in_progress =
                matches!(stage, Stage::Reserved | Stage::Running) && now_ms() < due && store.is_alive(&gateway).await?;
            let read = |result: &RawValue| serde_json::from_str(result.get()).map_err(|_| Unavailable);
            match stage {
                Stage::Failed(result) if joined == Some(run.clone()) => {
                    return Ok(Err(Earlier::Failed(read(&result)?)));
                }
                Stage::Failed(_) => {}
                Stage::Ended(_) if left.is_zero() && joined != Some(run.clone()) => {}
                Stage::Reserved if !is_in_progress => {}
                Stage::Running | Stage::Ended(_) if arguments != claim.sameness.arguments => {
                    return Ok(Err(Earlier::OtherArguments));
                }
                Stage::Ended(result) => return Ok(Err(Earlier::Result(read(&result)?, left))),
                Stage::Running if !is_in_progress => return Ok(Err(Earlier::Unknown(left))),
                Stage::Reserved | Stage::Running => {
                    place = place.or_else(|| waiting.take(1));
                    if place.is_none() {
                        return Ok(Err(Earlier::TooManyWaiting));
                    }
                    joined = Some(run).filter(|_| arguments == claim.sameness.arguments);
                    sleep(pause).await;
                    pause = POLL.end.min(pause * 2);
                    continue;
                }
            }
        }
        let change = claim.change(stored, Stage::Reserved, RESERVATION, RESERVATION);
        claim.held = change.written();
        if store.swap(&[&change]).await? {
            return Ok(Ok(claim));
        }
        claim.held = None;
    }
}

impl Claim {
    fn change(&self, from: Stored, stage: Stage, time: Duration, lifetime: Duration) -> Change {
        let (gateway, arguments, now) = (self.store.gateway().to_owned(), self.sameness.arguments.clone(), now_ms());
        let record = Record {
            run: self.run.clone(),
            gateway,
            arguments,
            due: now + ms(time),
            expires: now + ms(lifetime),
            stage,
        };
        Change::set(&self.sameness.key, from, &record, lifetime.max(HANDOVER))
    }
}

/// A call that was refused, or whose client left, before it was sent.
impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(held) = self.held.take() {
            let (store, change) = (self.store.clone(), Change::remove(&self.sameness.key, Some(held)));
            tokio::spawn(async move { store.swap(&[&change]).await.is_ok() });
        }
    }
}

/// A call that may be sent. If it is dropped, its outcome stays unknown.
pub struct Running {
    store: Arc<Store>,
    claim: Option<(Claim, Stored)>,
    restore: Option<Change>,
}

pub enum NotStarted {
    /// Another call has used the grant, or taken over the reservation.
    Beaten,
    Unavailable,
}

/// Claims the call and spends its grant, both or neither.
pub async fn start(store: &Arc<Store>, mut claim: Option<Claim>, grant: Option<Grant>) -> Result<Running, NotStarted> {
    let begin = claim.as_ref().map(|claim| {
        let time = claim.sameness.timeout + MARGIN;
        claim.change(claim.held.clone(), Stage::Running, time, time + claim.sameness.window)
    });
    let (spend, restore) = grant.map(|grant| (grant.spend, grant.restore)).unzip();
    let changes: Vec<&Change> = begin.iter().chain(&spend).collect();
    let outcome = if changes.is_empty() { Ok(true) } else { store.swap(&changes).await };
    if matches!(outcome, Ok(false)) {
        return Err(NotStarted::Beaten);
    }
    // After an error the change may still have been made, and is then undone when the store is back.
    let reserved = claim.as_mut().and_then(|claim| claim.held.take());
    let running = Running { store: store.clone(), claim: claim.zip(begin.map(|change| change.written())), restore };
    if outcome.is_err() {
        if let Some((claim, _)) = &running.claim {
            tokio::spawn(keep_trying(store.clone(), vec![Change::remove(&claim.sameness.key, reserved)]));
        }
        running.finish(Effect::None, None).await;
        return Err(NotStarted::Unavailable);
    }
    Ok(running)
}

impl Running {
    /// A call that certainly had no effect gives back its claim and its grant.
    pub async fn finish(self, effect: Effect, result: Option<&ToolResult>) {
        let limit = self.store.capacity_if_crowded().map_or(MAX_RESULT_BYTES, |_| MAX_RESULT_BYTES_WHEN_CROWDED);
        let end = self.claim.map(|(claim, held)| match (effect, result.map(|result| keepable(result, limit))) {
            (_, None) => Change::remove(&claim.sameness.key, held),
            (Effect::None, Some(result)) => claim.change(held, Stage::Failed(result), HANDOVER, HANDOVER),
            (Effect::Possible, Some(result)) => {
                claim.change(held, Stage::Ended(result), Duration::ZERO, claim.sameness.window)
            }
        });
        // The grant first, so that it is there for whoever finds the claim free.
        let changes: Vec<Change> = self.restore.filter(|_| effect == Effect::None).into_iter().chain(end).collect();
        for (index, change) in changes.iter().enumerate() {
            if self.store.swap(&[change]).await.is_err() {
                tokio::spawn(keep_trying(self.store, changes.into_iter().skip(index).collect()));
                return;
            }
        }
    }
}

async fn keep_trying(store: Arc<Store>, changes: Vec<Change>) {
    for change in changes {
        for _ in 0..FINISH_ATTEMPTS {
            if store.swap(&[&change]).await.is_ok() {
                break;
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}

fn keepable(result: &ToolResult, limit: usize) -> Box<RawValue> {
    let kept = serde_json::value::to_raw_value(result).ok().filter(|json| json.get().len() <= limit);
    let note = || ToolResult {
        is_error: result.is_error,
        ..ToolResult::success(Content::Text("Its result was too large to keep.".into()))
    };
    kept.unwrap_or_else(|| serde_json::value::to_raw_value(&note()).expect("plain data"))
}
