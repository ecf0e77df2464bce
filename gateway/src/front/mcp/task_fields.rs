//! The fields that every answer about a task has.

use std::time::Duration;

use super::reply::ResultWriter;
use crate::runtime::{ms, now_ms};
use crate::writes::task::{Task, TaskState};

/// The shortest and the longest time between polls that a client is asked to keep.
const POLL_INTERVALS: [u64; 2] = [250, 30_000];
/// The same while a person is awaited. Within them, it is a tenth of the time that the task has waited.
const APPROVAL_POLL_INTERVALS: [u64; 2] = [1000, 5000];
/// The time between polls while a call runs, or the store is away.
const BUSY_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub fn write<'a>(writer: &'a mut ResultWriter, task: &Task) -> &'a mut ResultWriter {
    let now = now_ms();
    let created = Task::created(&task.id).unwrap_or_default();
    let interval = match task.state {
        TaskState::Waiting(_) if task.not_before <= now => {
            (now.saturating_sub(created) / 10).clamp(APPROVAL_POLL_INTERVALS[0], APPROVAL_POLL_INTERVALS[1])
        }
        _ if task.lease.is_some() => ms(BUSY_POLL_INTERVAL),
        _ => task.not_before.saturating_sub(now).clamp(POLL_INTERVALS[0], POLL_INTERVALS[1]),
    };
    writer.field("taskId", &task.id).field("status", &task.status());
    write_times(writer, created, task.updated).field("ttlMs", &task.expires.saturating_sub(created));
    if !task.message.is_empty() {
        writer.field("statusMessage", &task.message);
    }
    if !task.has_ended() {
        writer.field("pollIntervalMs", &interval);
    }
    writer
}

/// The fields for a task that cannot be read just now. A client would take an error for the end of its wait.
pub fn write_unread<'a>(writer: &'a mut ResultWriter, id: &str, created: u64) -> &'a mut ResultWriter {
    let message = "The gateway cannot tell just now how this task stands. Go on polling.";
    writer.field("taskId", &id).field("status", &"working").field("statusMessage", &message);
    write_times(writer, created, created).field("ttlMs", &()).field("pollIntervalMs", &ms(BUSY_POLL_INTERVAL))
}

fn write_times(writer: &mut ResultWriter, created: u64, updated: u64) -> &mut ResultWriter {
    let time = |unix_ms: u64| {
        let time = i64::try_from(unix_ms).ok().and_then(|unix_ms| jiff::Timestamp::from_millisecond(unix_ms).ok());
        format!("{:.3}", time.unwrap_or_default())
    };
    writer.field("createdAt", &time(created)).field("lastUpdatedAt", &time(updated.max(created)))
}
