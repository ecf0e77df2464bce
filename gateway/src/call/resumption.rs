//! A repeat of a call whose job has not ended, which waits for that job and starts no other.

use super::outcome::{CallOutcome, Unsent};
use super::pipeline::Pipeline;
use super::polling::Poller;
use super::repeat;
use super::task::call_task::CallTask;
use crate::backend::{Answered, BackendReply, Job, OUTCOME_UNKNOWN};
use crate::telemetry::Record;
use crate::writes::idempotency::{EarlierCall, Running};

/// A repeated call that has taken over an earlier call's asynchronous job, and polls it instead of starting another.
pub struct Resumption {
    pub poller: Poller,
    pub running: Running,
    pub job: Job,
    pub is_keyed: bool,
    /// Whether the earlier call told its caller to call again in order to go on waiting.
    pub was_left: bool,
}

impl Resumption {
    /// Polls the earlier call's job until it ends or the time is up, and records the outcome. This uses no rate limit
    /// and needs no consent, since the earlier call has had both.
    pub async fn run(
        self,
        pipeline: &'static Pipeline,
        mut record: Box<Record>,
        task: Option<&CallTask>,
    ) -> CallOutcome {
        let Self { poller, running, job, is_keyed, was_left } = self;
        let endpoint = &poller.route.tool.endpoint;
        if !job.is_at(endpoint) {
            running.leave_job(&job).await;
            let words = format!(
                "Nothing was run again: the tool now calls another service than the one that accepted this work. {OUTCOME_UNKNOWN}"
            );
            return Unsent::RepeatsUnknown(words).conclude(record);
        }
        // Without a key, a repeat that nobody has asked for may mean a second call, so no task may pass for its own.
        if let Some(task) = task.filter(|_| is_keyed || was_left)
            && let Some(following) = task.follow(&job, record.id).await
        {
            running.leave_job(&job).await;
            return Unsent::Task(following).conclude(record);
        }
        record.note_sending();
        let request = job.request.clone();
        let Answered { status, reply, .. } = poller.wait(pipeline, job, &record).await;
        if let BackendReply::Result(result) = &reply {
            record.answer_bytes = result.content.bytes();
        }
        poller.note_end_of_wait(pipeline, record, request, reply.ending(), status).await;
        let hold = running.hold();
        let earlier = match reply {
            BackendReply::Pending(job) => {
                let result = job.at_timeout(endpoint, running.job_lifetime());
                running.leave_job(&job).await;
                // The timeout's result already says that nothing is started again, and what to do next, so it needs no
                // note.
                return CallOutcome::Unsent(repeat::replay(result));
            }
            BackendReply::Result(result) => {
                running.finish(endpoint.tool.risk, &result, true).await;
                result
            }
            BackendReply::Input { .. } | BackendReply::MissingCapabilities(_) => {
                unreachable!("only an MCP server asks for input")
            }
        };
        CallOutcome::Unsent(if was_left && !is_keyed {
            repeat::awaited(earlier, hold)
        } else {
            repeat::answer(EarlierCall::Result(earlier, hold), is_keyed)
        })
    }
}
