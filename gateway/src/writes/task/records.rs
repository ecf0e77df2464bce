//! Reads and writes a tenant's tasks and their results, within its limits.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{ENDED_TASK_LIFETIME, Lease, Task};
use crate::runtime::now_ms;
use crate::store::{
    Change, IndexAction, IndexChange, IndexEntry, Order, Shelf, Stored, Swapped, TenantStore, Unavailable,
};

/// The most open tasks of a tenant, and of one caller. Past them, a call is answered as for a client without tasks.
const MAX_OPEN: usize = 2000;
const MAX_OPEN_OF_A_CALLER: usize = 200;
/// All tasks lie under this shelf's keys, and those that have ended are on it.
const TASKS: Shelf = Shelf { kind: "task", divisor: 32, divisor_when_crowded: Some(64) };
const RESULTS: Shelf = Shelf { kind: "task-result", divisor: 8, divisor_when_crowded: Some(32) };
/// The kind of key under which a call's digest leads to its latest task.
const LATEST_OF_CALL: &str = "task-of";
/// The kind of the indexes of open tasks, by the time until which each counts.
const OPEN: &str = "open-tasks";
const OVERDUE_PER_STEP: usize = 100;

#[derive(Clone)]
pub struct TaskRecords(pub TenantStore);

/// A task as it was read or last written.
#[derive(Clone)]
pub struct StoredTask {
    pub task: Task,
    stored: Stored,
}

/// A task's result as the service gave it, before guards and cutting, with what those need.
#[derive(Serialize, Deserialize)]
pub struct KeptResult {
    pub result: Box<RawValue>,
    /// Set if this is the result of an earlier call, with any words to put before it.
    pub replay: Option<String>,
    pub arguments: Box<RawValue>,
    /// The digest of the `response` settings that the result was shaped by.
    pub shaping: String,
}

impl TaskRecords {
    /// Reads a task. Nobody is shown an end that a failover could still undo.
    pub async fn get(&self, id: &str) -> Result<Option<StoredTask>, Unavailable> {
        let (stored, task) = self.0.get_confirmed(&self.0.key(TASKS.kind, id), Task::has_ended).await?;
        Ok(task.filter(|task| now_ms() < task.expires).map(|task| StoredTask { task, stored }))
    }

    /// The latest task of the call with this digest, and the record that names it.
    pub async fn latest_of(&self, digest: &str) -> Result<(Stored, Option<StoredTask>), Unavailable> {
        let (stored, id) = self.0.store.get::<String>(&self.0.key(LATEST_OF_CALL, digest)).await?;
        Ok((stored, if let Some(id) = id { self.get(&id).await? } else { None }))
    }

    /// Stores a new task, as the latest of its call in place of `previous`.
    pub async fn create(&self, task: &Task, previous: Stored) -> Result<Swapped, Unavailable> {
        let latest = Change::set(&self.0.key(LATEST_OF_CALL, &task.call.digest), previous, &task.id, time_left(task));
        let mut change = self.change(None, task);
        // The upkeep finds abandoned tasks in the tenant's index, so they stay there until it has ended them.
        for (entry, (since, most)) in change.indexes.iter_mut().zip([(0, MAX_OPEN), (now_ms(), MAX_OPEN_OF_A_CALLER)]) {
            entry.action = IndexAction::AddWithin { since, most };
        }
        self.0.store.swap_if_room(&[&change, &latest]).await
    }

    /// The change that stores `next` in place of `before`.
    pub fn change(&self, before: Option<&StoredTask>, next: &Task) -> Change {
        let from = before.and_then(|before| before.stored.clone());
        let change = self.0.set(&self.0.key(TASKS.kind, &next.id), from, next, time_left(next));
        let entries = |task: &Task| {
            if task.has_ended() {
                return vec![self.0.shelf_entry(&TASKS, &task.id, task.updated, &change.written().unwrap_or_default())];
            }
            let entry = IndexEntry { id: task.id.clone(), ..IndexEntry::at(task.counts_until) };
            let indexes = [self.0.index(OPEN), self.0.key(OPEN, &task.call.owner)];
            indexes.map(|index| IndexChange { index, entry: entry.clone(), action: IndexAction::Add }).into()
        };
        let left = before.map(|before| entries(&before.task)).unwrap_or_default();
        let entered = entries(next);
        change.indexed(&left, &entered)
    }

    /// Stores `next`, with its result if it ends with one. `None` if the task has changed since it was read.
    pub async fn replace(
        &self,
        before: &StoredTask,
        next: Task,
        result: Option<&Change>,
    ) -> Result<Option<StoredTask>, Unavailable> {
        let change = self.change(Some(before), &next);
        let key = self.0.key(LATEST_OF_CALL, &next.call.digest);
        let mut latest = None;
        if next.has_ended() || next.expires != before.task.expires {
            let (stored, id) = self.0.store.get::<String>(&key).await?;
            latest = (id.as_ref() == Some(&next.id)).then(|| {
                if next.has_ended() {
                    Change::remove(&key, stored)
                } else {
                    Change::set(&key, stored, &next.id, time_left(&next))
                }
            });
        }
        let changes: Vec<&Change> = [Some(&change), latest.as_ref(), result].into_iter().flatten().collect();
        if !self.0.store.swap(&changes).await? {
            return Ok(None);
        }
        if next.has_ended() {
            self.0.make_room(&TASKS).await;
            self.0.make_room(&RESULTS).await;
        }
        Ok(Some(StoredTask { task: next, stored: change.written() }))
    }

    /// A page of the open tasks that should have ended by now.
    pub async fn overdue(&self, after: Option<&IndexEntry>) -> Result<Vec<IndexEntry>, Unavailable> {
        let mut page = self.0.store.page(&self.0.index(OPEN), Order::EarliestFirst, after, OVERDUE_PER_STEP).await?;
        page.retain(|entry| entry.time <= now_ms());
        Ok(page)
    }

    /// Removes the entry of an open task whose record has expired.
    pub async fn forget(&self, entry: &IndexEntry) -> Result<(), Unavailable> {
        let listed = IndexChange { index: self.0.index(OPEN), entry: entry.clone(), action: IndexAction::Add };
        let removal = Change::remove(&self.0.key(TASKS.kind, &entry.id), None).indexed(&[listed], &[]);
        self.0.store.swap_unconfirmed(&[&removal]).await.map(drop)
    }

    /// The change that keeps a task's result, or `None` if the store has no room for it.
    pub fn keep_result(&self, id: &str, result: &KeptResult) -> Option<Change> {
        self.0.shelve(&RESULTS, id, now_ms(), result, ENDED_TASK_LIFETIME)
    }

    pub async fn result(&self, id: &str) -> Result<Option<KeptResult>, Unavailable> {
        Ok(self.0.get(&self.0.key(RESULTS.kind, id)).await?.1)
    }

    /// Whether a poll holds the task's lease, and may still be at work.
    pub async fn is_leased(&self, task: &Task) -> Result<bool, Unavailable> {
        match &task.lease {
            Some(Lease { gateway, due, .. }) if now_ms() < *due => self.0.store.is_alive(gateway).await,
            _ => Ok(false),
        }
    }
}

fn time_left(task: &Task) -> Duration {
    Duration::from_millis(task.expires.saturating_sub(now_ms()))
}
