//! Moves a tenant's tasks on: by the poll that holds a task's lease, or by what has happened to its request or gateway.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::value::RawValue;

use crate::backend::response::shown::Shown;
use crate::backend::{Cause, Content, Ending, OUTCOME_UNKNOWN, ToolResult};
use crate::call::pipeline::Pipeline;
use crate::call::refusal::Refusal;
use crate::catalog::{Route, ServedTenant};
use crate::runtime::{Allowance, inline, ms, now_ms, random_id};
use crate::store::{Change, Stored, TenantStore, Unavailable, once_back};
use crate::writes::approval::{ApprovalQueue, ApprovalRequest, ConsentError, RequestState, Story};
use crate::writes::stored_result::{self, without_content};
use crate::writes::task::records::{KeptResult, StoredTask, TaskRecords};
use crate::writes::task::{Lease, Task, TaskEnd, TaskState};

/// The memory for results that wait for the store to come back.
static WAITING_RESULT_BYTES: LazyLock<Allowance> = LazyLock::new(|| Allowance::new(16 << 20));

/// One tenant's tasks.
#[derive(Clone)]
pub struct TenantTasks {
    pub pipeline: &'static Pipeline,
    pub tenant: Arc<ServedTenant>,
    pub records: TaskRecords,
    pub queue: ApprovalQueue,
}

/// A task as it stands now.
pub struct Settled {
    pub stored: StoredTask,
    /// Whether a poll is at work on it.
    pub is_leased: bool,
    /// Its request, if that is approved and not yet used.
    pub approved: Option<ApprovalRequest>,
}

/// The task, ended with these words of the gateway's as its result.
pub fn said(task: &Task, ending: Ending, words: String) -> Task {
    task.moved(TaskState::Ended(TaskEnd::Said { ending, words: words.clone() }), words)
}

impl TenantTasks {
    pub async fn open(pipeline: &'static Pipeline, tenant: &Arc<ServedTenant>) -> Result<Self, Unavailable> {
        let store = TenantStore::open(&pipeline.store, &tenant.vault).await?;
        let queue = ApprovalQueue::new(store.clone(), tenant.clone());
        Ok(Self { pipeline, tenant: tenant.clone(), records: TaskRecords(store), queue })
    }

    pub fn new_lease(&self, time: Duration) -> Lease {
        Lease { id: random_id(), gateway: self.pipeline.store.gateway().to_owned(), due: now_ms() + ms(time) }
    }

    /// The task of the call with this digest, unless it has ended, and the record that names the call's latest task.
    pub async fn open_task_of(&self, digest: &str) -> Result<(Stored, Option<StoredTask>), Unavailable> {
        let (latest, stored) = self.records.latest_of(digest).await?;
        let Some(stored) = stored else { return Ok((latest, None)) };
        let open = self.settle(stored).await?.map(|settled| settled.stored).filter(|stored| !stored.task.has_ended());
        Ok((latest, open))
    }

    /// Ends a task if its request has ended without it, or if the gateway that sent its call is gone.
    pub async fn settle(&self, mut stored: StoredTask) -> Result<Option<Settled>, Unavailable> {
        loop {
            let task = &stored.task;
            let is_leased = self.records.is_leased(task).await?;
            let mut approved = None;
            let end = match (&task.state, &task.request) {
                (TaskState::Sent, _) if !is_leased => {
                    let words =
                        format!("The call was sent, and its gateway stopped before it had ended. {OUTCOME_UNKNOWN}");
                    Some(said(task, Ending::Unknown(Cause::Connection), words))
                }
                (TaskState::Waiting(_), Some(request)) => {
                    let loaded = self.queue.load(request).await?;
                    approved = loaded
                        .as_ref()
                        .and_then(|loaded| loaded.open_request())
                        .filter(|open| open.decision.is_some())
                        .cloned();
                    end_by_request(task, loaded.as_ref().map(|loaded| &loaded.story), is_leased)
                }
                _ => None,
            };
            let Some(end) = end else {
                // No poll has tried the call yet, so the message still asks for the approval.
                let is_untried =
                    task.not_before == 0 && matches!(&task.state, TaskState::Waiting(round) if round.number == 0);
                if approved.is_some() && is_untried {
                    stored.task.message = "Approved. The call is about to run.".into();
                }
                return Ok(Some(Settled { stored, is_leased, approved }));
            };
            let next = match self.replace(&stored, end, None).await? {
                Some(ended) => Some(ended),
                None => self.records.get(&task.id).await?,
            };
            let Some(next) = next else { return Ok(None) };
            stored = next;
        }
    }

    /// Stores a task's next state, and counts an end. `None` if the task has changed since it was read.
    pub async fn replace(
        &self,
        before: &StoredTask,
        next: Task,
        result: Option<&Change>,
    ) -> Result<Option<StoredTask>, Unavailable> {
        let replaced = self.records.replace(before, next, result).await?;
        if let Some(stored) = replaced.as_ref().filter(|stored| stored.task.has_ended()) {
            self.pipeline.metrics.tasks.with_label_values(&[stored.task.status()]).inc();
        }
        Ok(replaced)
    }

    /// Moves a task on to `next`, if it still has the lease of `leased`. If the store is away, that is done once it is
    /// back, and without the result if too many wait in memory.
    pub async fn release(&self, leased: &Task, next: Task, result: Option<Change>) {
        let lease = leased.lease.as_ref().map(|lease| lease.id.clone());
        if self.replace_leased(lease.as_deref(), &next, result.as_ref()).await.is_ok() {
            return;
        }
        let with_room = |result: Change| {
            let room = WAITING_RESULT_BYTES.take(result.to.as_ref()?.0.len());
            if room.is_none() {
                tracing::warn!(
                    tenant = &*self.tenant.name,
                    "a task's result is not kept, since too many wait for the store"
                );
            }
            Some((room?, result))
        };
        let work = Arc::new((self.clone(), lease, next, result.and_then(with_room)));
        once_back(move || {
            let work = work.clone();
            async move {
                let (tasks, lease, next, result) = &*work;
                tasks.replace_leased(lease.as_deref(), next, result.as_ref().map(|(_, result)| result)).await
            }
        });
    }

    async fn replace_leased(
        &self,
        lease: Option<&str>,
        next: &Task,
        result: Option<&Change>,
    ) -> Result<(), Unavailable> {
        let is_own = |stored: &StoredTask| stored.task.lease.as_ref().is_some_and(|held| Some(&*held.id) == lease);
        while let Some(stored) = self.records.get(&next.id).await?.filter(is_own)
            && self.replace(&stored, next.clone(), result).await?.is_none()
        {}
        Ok(())
    }

    /// Ends the tasks whose requests have ended while nobody polled them, so that they count among the ended ones.
    pub async fn end_abandoned(&self) -> Result<(), Unavailable> {
        let mut after = None;
        loop {
            let mut overdue = self.records.overdue(after.as_ref()).await?;
            for entry in &overdue {
                match self.records.get(&entry.id).await? {
                    Some(stored) => drop(self.settle(stored).await?),
                    None => self.records.forget(entry).await?,
                }
            }
            after = overdue.pop();
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// Ends a leased task with a result that holds words of its service, which is kept as the store has room.
    pub async fn end_with(
        &self,
        leased: &Task,
        route: &Route,
        arguments: &RawValue,
        result: &ToolResult,
        is_protocol_error: bool,
    ) {
        let keep = || {
            let json = stored_result::to_json(result);
            let bytes = json.get().len();
            let shaping = route.tool.endpoint.shaping.digest.clone();
            let kept =
                KeptResult { result: json, replay: result.replay.clone(), arguments: arguments.to_owned(), shaping };
            (bytes, self.records.keep_result(&leased.id, &kept))
        };
        let is_heavy = Shown(result).bytes() > inline::MAX_BODY_TEXT_BYTES;
        // A result cannot be asked for again, so it is kept even if heavy work has no thread to spare.
        let (bytes, kept) = self.tenant.capacity.cpu_queue.offload_if(is_heavy, keep).await.unwrap_or_else(|_| keep());
        let message = if is_protocol_error { "The service cannot say how the work has ended." } else { "" };
        let end = TaskEnd::Kept { ending: result.ending, bytes, is_protocol_error };
        self.release(leased, leased.moved(TaskState::Ended(end), message), kept).await;
    }
}

/// How a task that has not sent its call ends, if the `story` of its request gives it an end.
fn end_by_request(task: &Task, story: Option<&Story>, is_leased: bool) -> Option<Task> {
    let not_sent = |words: String| Some(said(task, Ending::NotSent(Cause::Check), words));
    let Some(story) = story else {
        let words = "This task has not run the call, and its request is no longer known. Check whether another call has used it.";
        return not_sent(words.into());
    };
    match story.state() {
        RequestState::Pending | RequestState::Approved | RequestState::Running => None,
        RequestState::Withdrawn => Some(
            task.moved(TaskState::Ended(TaskEnd::Cancelled), Refusal::from(ConsentError::of_ended(story)?).to_string()),
        ),
        RequestState::Denied | RequestState::Expired => {
            not_sent(Refusal::from(ConsentError::of_ended(story)?).to_string())
        }
        // The poll may be about to get that call's result as a replay.
        RequestState::Ended(_) if is_leased => None,
        // The other call had another key or none, or else it would have taken this task over. So it was another call.
        RequestState::Ended(_) if task.call.idempotency_key.is_some() => not_sent(
            "Not run by this task: an identical call has used the approval. Check what that one did. To run this one too, call \
             again with the same key."
                .into(),
        ),
        RequestState::Ended(ending) => {
            let ending = ending.unwrap_or(Ending::Unknown(Cause::Reported));
            let ToolResult { ending, content, .. } =
                without_content(ending, "went to an identical call, which has used the approval");
            let Content::Text(words) = content else { return None };
            Some(said(task, ending, words))
        }
    }
}
