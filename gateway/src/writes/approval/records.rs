//! Reads and writes a request together with its story, and keeps the story in the indexes that list it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::lists::{self, STORIES};
use super::request::{ApprovalRequest, Contents, FINGERPRINT_DIGITS};
use super::story::{STORY_LIFETIME, Story};
use crate::runtime::now_ms;
use crate::store::{Change, Shelf, Stored, TenantStore, Unavailable};

/// How long past its time a record stays in the store, so that the upkeep still finds it.
pub(super) const UPKEEP_MARGIN: Duration = Duration::from_mins(10);
/// The arguments and claims of requests that have ended or are running.
pub(super) const CONTENTS: Shelf = Shelf { kind: "contents", divisor: 32, divisor_when_crowded: None };

/// What a queue needs of the tenant that owns it.
pub trait QueueOwner: Send + Sync {
    /// What a parked write would change, redacted as in the audit trail.
    fn target_of(&self, request: &ApprovalRequest) -> Option<String>;
    /// How long a decision holds.
    fn decision_lifetime(&self) -> Duration;
}

/// One tenant's requests in the store.
#[derive(Clone)]
pub struct ApprovalQueue {
    pub(super) records: TenantStore,
    pub(super) owner: Arc<dyn QueueOwner>,
}

/// The key under which the latest request for a call lies, as it was read.
#[derive(Default)]
pub(super) struct Slot {
    pub stored: Stored,
    /// `None` if there is none, or it has been used, or it is a deleted tenant's. It may have expired.
    pub request: Option<ApprovalRequest>,
}

/// A story as it was read, with its request if that is still open.
pub struct Loaded {
    pub story: Story,
    pub(super) stored: Stored,
    pub(super) slot: Slot,
}

impl Loaded {
    /// The request, while the call may yet be sent under it.
    pub fn open_request(&self) -> Option<&ApprovalRequest> {
        self.own_request().filter(|_| self.story.state().is_open())
    }

    pub(super) fn own_request(&self) -> Option<&ApprovalRequest> {
        self.slot.request.as_ref().filter(|request| request.call.id == self.story.call.id)
    }
}

impl ApprovalQueue {
    pub fn new(records: TenantStore, owner: Arc<dyn QueueOwner>) -> Self {
        Self { records, owner }
    }

    /// The store's key for a request, from its id or its call's fingerprint.
    pub(super) fn slot_key(&self, id: &str) -> String {
        format!("approval:{}:{id:.FINGERPRINT_DIGITS$}", self.records.vault.tenant)
    }

    pub(super) async fn read_slot(&self, id: &str) -> Result<Slot, Unavailable> {
        let TenantStore { store, vault, instance, .. } = &self.records;
        let key = self.slot_key(id);
        let (stored, json) = store.get::<Box<RawValue>>(&key).await?;
        let request: Option<ApprovalRequest> = match json.as_deref().map(RawValue::get) {
            None => None,
            Some(sealed) if sealed.starts_with('"') => vault.sealer.open(&key, sealed.trim_matches('"')),
            // A request of format 1 is not sealed.
            Some(plain) => Some(serde_json::from_str(plain).map_err(|_| Unavailable)?),
        };
        Ok(Slot { stored, request: request.filter(|request| instance.owns(&request.call.stamp)) })
    }

    pub(super) fn write_slot(&self, from: Stored, request: &ApprovalRequest) -> Change {
        self.records.set(&self.slot_key(&request.call.id), from, request, request.time_left() + UPKEEP_MARGIN)
    }

    /// Reads a story. Nobody is shown a step that a failover could still undo.
    pub(super) async fn read_story(&self, id: &str) -> Result<(Stored, Option<Story>), Unavailable> {
        self.records.get_confirmed(&self.records.key(STORIES.kind, id), |story: &Story| !story.steps.is_empty()).await
    }

    /// The change that stores `next` in place of the story `before`, which is stored as `from`.
    pub(super) fn write_story(&self, from: Stored, before: Option<&Story>, next: &Story) -> Change {
        let lifetime = Duration::from_millis(next.kept_until().saturating_sub(now_ms())) + UPKEEP_MARGIN;
        let left = before.zip(from.as_deref()).map(|(story, bytes)| lists::entries_of(&self.records, story, bytes));
        let change = self.records.set(&self.records.key(STORIES.kind, &next.call.id), from, next, lifetime);
        let entered = lists::entries_of(&self.records, next, &change.written().unwrap_or_default());
        change.indexed(&left.unwrap_or_default(), &entered)
    }

    /// The changes that move a story on to `next`. If its request is then no longer open, they keep its contents.
    pub(super) fn advance(&self, loaded: &Loaded, next: &Story) -> Vec<Change> {
        let closing = loaded.own_request().filter(|_| !next.recorded_state().is_open());
        let kept = closing.and_then(|request| self.keep_contents(request));
        std::iter::once(self.write_story(loaded.stored.clone(), Some(&loaded.story), next)).chain(kept).collect()
    }

    pub(super) fn keep_contents(&self, request: &ApprovalRequest) -> Option<Change> {
        let lifetime = STORY_LIFETIME + UPKEEP_MARGIN;
        self.records.shelve(&CONTENTS, &request.call.id, request.call.requested, &request.contents(), lifetime)
    }

    pub(super) async fn swap(&self, changes: &[Change]) -> Result<bool, Unavailable> {
        self.records.store.swap(&Vec::from_iter(changes)).await
    }

    /// A request's arguments and claims, or `None` if it has ended and they were dropped to make room.
    pub async fn contents(&self, loaded: &Loaded) -> Result<Option<Contents>, Unavailable> {
        match loaded.own_request().filter(|_| loaded.story.recorded_state().is_open()) {
            Some(request) => Ok(Some(request.contents())),
            None => Ok(self.records.get(&self.records.key(CONTENTS.kind, &loaded.story.call.id)).await?.1),
        }
    }
}
