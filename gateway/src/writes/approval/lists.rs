//! The indexes in which a story stands, and the limits on them.

use super::story::{Event, RequestState, Story};
use crate::runtime::now_ms;
use crate::store::{IndexAction, IndexChange, IndexEntry, Shelf, TenantStore};

/// The stories of requests that have ended, by the time until which each is kept.
pub(super) const STORIES: Shelf = Shelf { kind: "story", divisor: 32, divisor_when_crowded: Some(64) };
/// The most requests that may wait for a decision, in a tenant and of one caller.
const MAX_PENDING: usize = 1000;
const MAX_PENDING_OF_A_CALLER: usize = 20;
/// The most requests that may wait, be approved or run, in a tenant and of one caller. All but the last hold arguments.
const MAX_UNENDED: usize = 2000;
const MAX_UNENDED_OF_A_CALLER: usize = 200;
/// What a request with the largest arguments takes of the store.
const MAX_REQUEST_BYTES: u64 = 90 << 10;
/// In a crowded store, a tenant may have as many requests as would fill the store divided by this, were all that large.
const CROWDED_SHARE_DIVISOR: u64 = 8;

/// One of a tenant's lists of requests. Those of one person hold their subject.
#[derive(Clone, Copy)]
pub enum List<'a> {
    /// The requests that wait for a decision, the next to expire first.
    Pending,
    PendingOf(&'a str),
    /// The requests that have not ended, by the time at which the upkeep must look at each.
    Unended,
    UnendedOf(&'a str),
    /// The latest first.
    AskedBy(&'a str),
    /// The requests of others on which someone has decided, the latest first.
    DecidedBy(&'a str),
}

impl List<'_> {
    pub(super) fn key(self, records: &TenantStore) -> String {
        match self {
            Self::Pending => records.index("pending"),
            Self::PendingOf(subject) => records.key_of_person("pending-of", subject),
            Self::Unended => records.index("unended"),
            Self::UnendedOf(subject) => records.key_of_person("unended-of", subject),
            Self::AskedBy(subject) => records.key_of_person("asked-by", subject),
            Self::DecidedBy(subject) => records.key_of_person("decided-by", subject),
        }
    }
}

/// The entries of a story, which is stored as `bytes`, in all indexes.
pub(super) fn entries_of(records: &TenantStore, story: &Story, bytes: &[u8]) -> Vec<IndexChange> {
    let caller = &*story.call.caller;
    let state = story.recorded_state();
    let mut lists = vec![(List::AskedBy(caller), story.call.requested)];
    for (time, decision) in story.decisions().filter(|(_, decision)| decision.by != caller) {
        if !lists.iter().any(|(list, _)| matches!(list, List::DecidedBy(person) if *person == decision.by)) {
            lists.push((List::DecidedBy(&decision.by), time));
        }
    }
    if state == RequestState::Pending {
        lists.extend([List::Pending, List::PendingOf(caller)].map(|list| (list, story.expires)));
    }
    let due = match story.last_event() {
        Some(Event::Sent { due, .. }) => Some(*due),
        _ => state.is_open().then_some(story.expires),
    };
    lists.extend(due.into_iter().flat_map(|due| [(List::Unended, due), (List::UnendedOf(caller), due)]));
    let entry = |(list, time): (List, u64)| IndexChange {
        index: list.key(records),
        entry: IndexEntry { id: story.call.id.clone(), ..IndexEntry::at(time) },
        action: IndexAction::Add,
    };
    let shelved = due.is_none().then(|| records.shelf_entry(&STORIES, &story.call.id, story.kept_until(), bytes));
    lists.into_iter().map(entry).chain(shelved).collect()
}

/// Makes the entries of a new request count against the limits of its tenant and its caller.
pub(super) fn limit(records: &TenantStore, caller: &str, entries: &mut [IndexChange]) {
    let now = now_ms();
    let share =
        records.store.capacity_if_crowded().map(|capacity| capacity / CROWDED_SHARE_DIVISOR / MAX_REQUEST_BYTES);
    let max_unended = share.and_then(|share| usize::try_from(share).ok()).unwrap_or(MAX_UNENDED).clamp(1, MAX_UNENDED);
    for (list, since, most) in [
        (List::Pending, now + 1, MAX_PENDING),
        (List::PendingOf(caller), now + 1, MAX_PENDING_OF_A_CALLER),
        // The upkeep finds expired requests in this index, so they stay there.
        (List::Unended, 0, max_unended),
        (List::UnendedOf(caller), now + 1, MAX_UNENDED_OF_A_CALLER),
    ] {
        let key = list.key(records);
        for entry in entries.iter_mut().filter(|entry| entry.index == key) {
            entry.action = IndexAction::AddWithin { since, most };
        }
    }
}
