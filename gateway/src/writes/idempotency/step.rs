//! What a call does about the record that it finds under its own name. This reads neither the store nor the clock.

use serde_json::value::RawValue;

use super::record::{CallRecord, Stage};

/// What a call knows when it reads an existing idempotency record, from which its next [`Step`] is decided.
pub struct Observation<'a> {
    /// In Unix milliseconds.
    pub now: u64,
    /// The keyed digest of this call's arguments.
    pub arguments: &'a str,
    /// The run of the earlier call that this one has waited for, if their arguments are the same.
    pub awaited_run: Option<&'a str>,
    /// Whether the gateway that wrote the record still runs. It counts only while [`CallRecord::is_within_time`] holds.
    pub is_owner_alive: bool,
}

/// What a call does next when it finds an existing idempotency record.
#[derive(Debug)]
pub enum Step<'a> {
    /// The record suppresses nothing, so the call replaces it and runs.
    Acquire,
    /// The earlier call is in progress.
    Wait,
    /// The earlier call has ended with this result.
    Replay(&'a RawValue),
    /// The call that this one waited for has had no effect, and this is why.
    ShareFailure(&'a RawValue),
    /// Nobody waits for this sealed job of the earlier call.
    Resume(&'a str),
    /// The earlier call was sent, and its gateway never recorded how it ended.
    OutcomeUnknown,
    /// The idempotency key belongs to a call with other arguments.
    OtherArguments,
}

/// Decides what a call does about an existing idempotency record, such as to wait, to replay the result or to run.
pub fn next<'a>(record: &'a CallRecord, seen: &Observation) -> Step<'a> {
    let is_in_progress = record.is_within_time(seen.now) && seen.is_owner_alive;
    match &record.stage {
        Stage::Running if record.arguments != seen.arguments => Step::OtherArguments,
        Stage::Reserved | Stage::Running if is_in_progress => Step::Wait,
        Stage::Running => record.job.as_deref().map_or(Step::OutcomeUnknown, Step::Resume),
        // A call that has waited for an identical call gets the stored result even after the hold has ended, and even
        // if yet another identical call has run in the meantime.
        Stage::Ended(result) if seen.now < record.expires || seen.awaited_run.is_some() => Step::Replay(result),
        Stage::Failed(result) if seen.awaited_run == Some(&record.run) => Step::ShareFailure(result),
        Stage::Reserved | Stage::Ended(_) | Stage::Failed(_) => Step::Acquire,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_stage_leads_to_its_step_on_either_side_of_its_times() {
        let ended = json!({"Ended": 1});
        let failed = json!({"Failed": 1});
        // The record is due at 100, and expires at 200.
        for (stage, job, now, arguments, awaited_run, is_owner_alive, step) in [
            (&json!("Reserved"), None, 99, "same", None, true, "Wait"),
            (&json!("Reserved"), None, 99, "other", None, true, "Wait"),
            (&json!("Reserved"), None, 100, "same", None, true, "Acquire"),
            (&json!("Reserved"), None, 99, "same", None, false, "Acquire"),
            (&json!("Running"), None, 99, "same", None, true, "Wait"),
            (&json!("Running"), None, 99, "other", None, true, "OtherArguments"),
            (&json!("Running"), None, 100, "same", None, true, "OutcomeUnknown"),
            (&json!("Running"), None, 99, "same", None, false, "OutcomeUnknown"),
            (&json!("Running"), Some("job"), 99, "same", None, true, "Wait"),
            (&json!("Running"), Some("job"), 100, "same", None, true, "Resume"),
            (&json!("Running"), Some("job"), 100, "other", None, false, "OtherArguments"),
            (&ended, None, 199, "same", None, false, "Replay"),
            (&ended, None, 200, "same", None, false, "Acquire"),
            (&ended, None, 200, "same", Some("earlier"), false, "Replay"),
            (&failed, None, 0, "same", None, false, "Acquire"),
            (&failed, None, 0, "same", Some("earlier"), false, "Acquire"),
            (&failed, None, 0, "same", Some("run"), false, "ShareFailure"),
        ] {
            let json = json!({"run": "run", "gateway": "", "arguments": "same", "due": 100, "expires": 200, "stage": stage, "job": job});
            let record: CallRecord = serde_json::from_str(&json.to_string()).unwrap();
            let taken = format!("{:?}", next(&record, &Observation { now, arguments, awaited_run, is_owner_alive }));
            assert_eq!(taken.split('(').next(), Some(step), "{json} at {now}");
        }
    }
}
