//! Decides when each of the compiler's writes is made. Their owners take turns, and a write that has failed waits
//! without holding up any other.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::time::Duration;

use kube::Client;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::apply::apply;
use super::requests::{in_time, retry_delay};
use crate::compile::Write;
use crate::resource::Key;

const CONCURRENT_WRITES: usize = 8;

/// The queue of the compiler's writes to the API server, other than statuses. It retries those that fail.
pub struct Writes {
    client: Client,
    /// By the resource whose compile wants them, and then by the one that they change.
    jobs: BTreeMap<Key, BTreeMap<Key, QueuedWrite>>,
    last_owner: Option<Key>,
    busy: HashSet<Key>,
    running: JoinSet<(Key, Write, kube::Result<()>)>,
}

/// A write to the API server that the compiler wants, with its attempts so far and the time of its next one.
/// It stays queued until a compile no longer wants it. After a success, that is as soon as the watch reports the
/// change.
struct QueuedWrite {
    write: Write,
    attempts: u32,
    due: Instant,
    refusal: Option<String>,
}

impl Writes {
    pub fn new(client: Client) -> Self {
        Self { client, jobs: BTreeMap::new(), last_owner: None, busy: HashSet::new(), running: JoinSet::new() }
    }

    /// Replaces the queued writes of each given owner, a set or tenant. A write that is wanted again unchanged keeps
    /// its retry delay.
    pub fn replace_wanted(&mut self, writes: Vec<(Key, Vec<Write>)>) {
        for (owner, writes) in writes {
            let mut before = self.jobs.remove(&owner).unwrap_or_default();
            let job = |write: Write| {
                let same = before.remove(&write.key).filter(|job| job.write == write);
                (
                    write.key.clone(),
                    same.unwrap_or(QueuedWrite { write, attempts: 0, due: Instant::now(), refusal: None }),
                )
            };
            let jobs: BTreeMap<Key, QueuedWrite> = writes.into_iter().map(job).collect();
            self.jobs.extend((!jobs.is_empty()).then_some((owner, jobs)));
        }
    }

    /// Why the API server keeps refusing one of the owner's writes.
    pub fn refusal_for(&self, owner: &Key) -> Option<String> {
        self.jobs.get(owner)?.values().find_map(|job| job.refusal.clone())
    }

    /// Whether any write is under way, or about to be.
    pub fn is_busy(&self) -> bool {
        !self.running.is_empty() || self.next_due().is_some()
    }

    /// Starts the writes that are due, and returns the owner of the next one to end. It waits for ever if there is
    /// none, and is safe to cancel.
    pub async fn work(&mut self) -> Key {
        loop {
            while self.running.len() < CONCURRENT_WRITES
                && let Some((owner, write)) = self.next_due()
            {
                let (owner, write) = (owner.clone(), write.clone());
                self.busy.insert(write.key.clone());
                self.last_owner = Some(owner.clone());
                let client = self.client.clone();
                self.running.spawn(async move {
                    let outcome = in_time(apply(client, &write)).await;
                    (owner, write, outcome)
                });
            }
            let waiting =
                self.jobs.values().flat_map(BTreeMap::values).filter(|job| !self.busy.contains(&job.write.key));
            let due = (self.running.len() < CONCURRENT_WRITES).then(|| waiting.map(|job| job.due).min()).flatten();
            tokio::select! {
                Some(Ok((owner, write, outcome))) = self.running.join_next() => {
                    self.finish(&owner, &write, outcome);
                    return owner;
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                else => std::future::pending().await,
            }
        }
    }

    /// Picks the next write that is due, and its owner. Owners take turns, round robin.
    fn next_due(&self) -> Option<(&Key, &Write)> {
        let now = Instant::now();
        let last = self.last_owner.as_ref();
        let after = self.jobs.range::<Key, _>((last.map_or(Unbounded, Excluded), Unbounded));
        let up_to = last.into_iter().flat_map(|last| self.jobs.range::<Key, _>((Unbounded, Included(last))));
        after.chain(up_to).find_map(|(owner, jobs)| {
            let job = jobs.values().find(|job| job.due <= now && !self.busy.contains(&job.write.key))?;
            Some((owner, &job.write))
        })
    }

    /// Records how a write ended: it schedules the next attempt, and notes a repeated refusal by the API server.
    fn finish(&mut self, owner: &Key, write: &Write, outcome: kube::Result<()>) {
        /// How long a successful write waits before it is repeated.
        /// On a busy operator, the watch may take this long to report a write.
        const WATCH_DELAY: Duration = Duration::from_secs(5);
        self.busy.remove(&write.key);
        let job = self.jobs.get_mut(owner).and_then(|jobs| jobs.get_mut(&write.key));
        let Some(job) = job.filter(|job| job.write == *write) else { return };
        let delay = retry_delay(job.attempts);
        job.attempts += 1;
        job.due = Instant::now() + if outcome.is_ok() { delay.max(WATCH_DELAY) } else { delay };
        // Report a refusal only from the second attempt: the first may come of a change that the watch has yet to show.
        job.refusal = match &outcome {
            Err(kube::Error::Api(refusal)) if job.attempts > 1 && refusal.code < 500 && refusal.code != 429 => {
                Some(format!("The API server refuses to write {}: {}", write.key, refusal.message))
            }
            _ => None,
        };
        if let Err(error) = outcome {
            tracing::warn!(resource = %write.key, %error, "cannot write a resource; retrying");
        }
    }
}
