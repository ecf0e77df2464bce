//! Gives a story to the requests that gateways of release 0.2.0 and before have made, decided or used.
//!
//! Those change only the request. That alone decides whether a call runs, so both kinds of gateway may run at once.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::records::{ApprovalQueue, Loaded, Slot, UPKEEP_MARGIN};
use super::request::{ApprovalRequest, Decision};
use super::story::{Event, RequestState, Story};
use crate::runtime::{ms, now_ms};
use crate::store::{Change, Stored, Unavailable, short_digest};

/// The keys, before the tenant's name, of the two lists in which older releases name their requests.
const OLDER_INDEXES: [&str; 2] = ["approvals", "decided"];
const ADOPTIONS_AT_ONCE: usize = 4;
/// How long it is remembered that those lists have been gone through.
const ADOPTION_LIFETIME: Duration = Duration::from_hours(24);

#[derive(Deserialize)]
struct OlderEntry {
    id: String,
    expires: u64,
}

impl ApprovalQueue {
    /// Brings the requests that an older release lists into the indexes. That takes no work while its lists are the same.
    pub async fn adopt_older_requests(&self) -> Result<(), Unavailable> {
        let store = &self.records.store;
        let mut bytes = Vec::new();
        let mut entries = Vec::new();
        for index in OLDER_INDEXES {
            let (stored, listed) =
                store.get::<Vec<OlderEntry>>(&format!("{index}:{}", self.records.vault.tenant)).await?;
            bytes.extend(stored.unwrap_or_default());
            entries.extend(listed.into_iter().flatten().filter(|entry| now_ms() < entry.expires));
        }
        let key = self.records.index("adopted");
        let digest = short_digest(&bytes);
        if entries.is_empty() || store.get::<String>(&key).await?.1.as_ref() == Some(&digest) {
            return Ok(());
        }
        let loads = stream::iter(entries).map(|entry| async move { self.load(&entry.id).await.map(drop) });
        loads.buffer_unordered(ADOPTIONS_AT_ONCE).try_collect::<()>().await?;
        store.swap_unconfirmed(&[&Change::set(&key, None, &digest, ADOPTION_LIFETIME).unconditional()]).await.map(drop)
    }
}

/// The changes that begin the story of a request that has none. `None` if there is no such request.
pub(super) fn adopt(queue: &ApprovalQueue, id: &str, from: Stored, slot: &Slot) -> Option<Vec<Change>> {
    let request = slot.request.as_ref().filter(|request| request.call.id == id && now_ms() < request.expires)?;
    let asked = Story::begin(request, queue.owner.target_of(request));
    let story = with_decision(queue, &asked, request).unwrap_or(asked);
    // A denial whose story was dropped to make room has no contents any more.
    let has_contents = !story.recorded_state().is_open() && request.arguments.get() != "{}";
    let kept = has_contents.then(|| queue.keep_contents(request)).flatten();
    Some([queue.write_story(from, None, &story), prolong(queue, slot, request)].into_iter().chain(kept).collect())
}

/// The change that writes a request as it is, to last until the upkeep has seen it expire.
fn prolong(queue: &ApprovalQueue, slot: &Slot, request: &ApprovalRequest) -> Change {
    let to = slot.stored.clone().map(|bytes| (bytes, request.time_left() + UPKEEP_MARGIN));
    Change { to, ..Change::remove(&queue.slot_key(&request.call.id), slot.stored.clone()) }
}

/// The changes that tell a story what an older release has since done to its request, if anything.
pub(super) fn catch_up(queue: &ApprovalQueue, loaded: &Loaded) -> Option<Vec<Change>> {
    let mut changes = queue.advance(loaded, &caught_up(queue, loaded)?);
    changes.extend(loaded.own_request().map(|request| prolong(queue, &loaded.slot, request)));
    Some(changes)
}

fn caught_up(queue: &ApprovalQueue, loaded: &Loaded) -> Option<Story> {
    let Loaded { story, slot, .. } = loaded;
    let now = now_ms();
    let state = story.recorded_state();
    if let Some(request) = loaded.own_request() {
        let mut story = story.clone();
        // The call has had no effect, and the approval was given back.
        let is_restored = story.steps.pop_if(|(_, event)| matches!(event, Event::UsedByOlderRelease)).is_some();
        return with_decision(queue, &story, request).or(is_restored.then_some(story));
    }
    // A used request leaves bytes that are no request, and those end sooner than a request would.
    let is_used = match (&slot.stored, &slot.request) {
        (Some(_), None) => true,
        // The same call has asked again before this request's time was up, which it does once that is used.
        (Some(_), Some(later)) => later.call.requested < story.expires,
        (None, _) => state == RequestState::Approved && now < story.expires + ms(UPKEEP_MARGIN) / 2,
    };
    if !state.is_open() {
        None
    } else if is_used {
        Some(story.clone().then(now, Event::UsedByOlderRelease))
    } else {
        (now < story.expires).then(|| Story { expires: now, ..story.clone() })
    }
}

/// The story with the request's decision, if it lacks that. The time of the decision follows from when it expires.
fn with_decision(queue: &ApprovalQueue, story: &Story, request: &ApprovalRequest) -> Option<Story> {
    let is_known =
        |decision: &Decision| story.decision().is_some_and(|known| known.is_approved == decision.is_approved);
    let decision = request.decision.clone().filter(|decision| !is_known(decision))?;
    let time = request.expires.saturating_sub(ms(queue.owner.decision_lifetime())).min(now_ms());
    Some(
        Story { expires: request.expires, ..story.clone() }
            .then(time.max(story.call.requested), Event::Decided(decision)),
    )
}
