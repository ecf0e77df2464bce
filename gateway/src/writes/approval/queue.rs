//! Parks a call, tells its repeats how it stands, and records the decisions on it.

use std::time::Duration;

use toolberth_table::Consent;

use super::given::GivenConsent;
use super::lists;
use super::records::{ApprovalQueue, CONTENTS, Loaded, Slot};
use super::request::{ApprovalRequest, Decision, ParkedCall};
use super::story::{Event, RequestState, Story};
use crate::runtime::{ms, now_ms};
use crate::store::{Change, Swapped, Unavailable};

/// A caller may withdraw requests of this many bytes in each [`CHURN_PERIOD`], and must then wait before asking again.
const CHURN_BYTES: u64 = 4 << 20;
const CHURN_PERIOD: Duration = Duration::from_hours(1);
/// The least that a withdrawn request counts for, since each has a story and may have been announced.
const MIN_CHURN_BYTES: u64 = 4 << 10;

/// How a call's request stands, or why it has none.
pub enum ApprovalStatus {
    Given(GivenConsent),
    Waiting {
        story: Box<Story>,
        is_new: bool,
    },
    /// It has been denied, withdrawn or used, or has expired.
    Over(Box<Story>),
    Full,
    /// The caller has withdrawn so much of late that they must wait this long.
    Rationed(Duration),
}

impl ApprovalStatus {
    pub fn request_id(&self) -> Option<&str> {
        match self {
            Self::Given(given_consent) => given_consent.request().map(|request| &*request.call.id),
            Self::Waiting { story, .. } | Self::Over(story) => Some(&story.call.id),
            Self::Full | Self::Rationed(_) => None,
        }
    }
}

/// What came of a decision.
pub enum Decided {
    Taken(Story),
    /// The request no longer takes this decision. Holds its story, unless there is no such request.
    TooLate(Option<Story>),
}

impl ApprovalQueue {
    /// How a request stands, with the single-use consent if it is approved.
    pub fn status(&self, loaded: Loaded) -> ApprovalStatus {
        let story = Box::new(loaded.story.clone());
        if story.state() == RequestState::Pending {
            return ApprovalStatus::Waiting { story, is_new: false };
        }
        GivenConsent::of_request(self.clone(), loaded).map_or(ApprovalStatus::Over(story), ApprovalStatus::Given)
    }

    /// Parks a call, unless it has a request already, and returns the status. An earlier request for the call that no
    /// longer counts is ended, and added to `expired`. A request of format 1 is looked up under `plain_fingerprint`.
    pub async fn submit(
        &self,
        mut request: ApprovalRequest,
        target: Option<String>,
        plain_fingerprint: &str,
        expired: &mut Vec<Story>,
    ) -> Result<ApprovalStatus, Unavailable> {
        loop {
            // Each attempt draws its own id, in case a story that is still kept has the last one.
            request.call.id = ParkedCall::new_id(&request.fingerprint);
            let call = &request.call;
            let Slot { stored, request: known } = self.read_slot(&call.id).await?;
            let earlier = match known {
                Some(known) if known.fingerprint != request.fingerprint && !known.time_left().is_zero() => {
                    return Ok(ApprovalStatus::Full);
                }
                Some(known) => self.load(&known.call.id).await?,
                None => self.request_of_format_1(call, plain_fingerprint).await?,
            };
            if let Some(earlier) = earlier {
                let state = earlier.story.recorded_state();
                if still_counts(&earlier.story, call) {
                    return Ok(self.status(earlier));
                } else if state.is_open() {
                    expired.extend(self.expire(&earlier).await?);
                    continue;
                }
            }
            if let Some(wait) = self.churn_wait(&call.caller).await? {
                return Ok(ApprovalStatus::Rationed(wait));
            }
            let story = Story::begin(&request, target.clone());
            let mut begun = self.write_story(None, None, &story);
            lists::limit(&self.records, &call.caller, &mut begun.indexes);
            match self.records.store.swap_if_room(&[&self.write_slot(stored, &request), &begun]).await? {
                Swapped::Made => return Ok(ApprovalStatus::Waiting { story: Box::new(story), is_new: true }),
                Swapped::Full => return Ok(ApprovalStatus::Full),
                Swapped::Conflict => {}
            }
        }
    }

    async fn request_of_format_1(&self, call: &ParkedCall, fingerprint: &str) -> Result<Option<Loaded>, Unavailable> {
        match self.read_slot(fingerprint).await?.request {
            Some(known) if known.fingerprint == fingerprint && known.call.client == call.client => {
                self.load(&known.call.id).await
            }
            _ => Ok(None),
        }
    }

    /// Whether this call's own caller has been asked to confirm it, whatever they have answered.
    pub async fn has_confirmation(&self, fingerprint: &str) -> Result<bool, Unavailable> {
        let request = self.read_slot(fingerprint).await?.request.filter(|request| !request.time_left().is_zero());
        Ok(request.is_some_and(|request| request.call.kind == Consent::Confirm && request.fingerprint == fingerprint))
    }

    /// Records a decision, which then holds for `lifetime`. An approval can still be denied until it is used.
    pub async fn decide(&self, id: &str, decision: &Decision, lifetime: Duration) -> Result<Decided, Unavailable> {
        loop {
            let Some(loaded) = self.load(id).await? else { return Ok(Decided::TooLate(None)) };
            let Some(request) = loaded.open_request().filter(|open| open.decision.is_none() || !decision.is_approved)
            else {
                return Ok(Decided::TooLate(Some(loaded.story)));
            };
            let now = now_ms();
            let expires = now + ms(lifetime);
            let story = Story { expires, ..loaded.story.clone() }.then(now, Event::Decided(decision.clone()));
            let mut changes = self.advance(&loaded, &story);
            let from = loaded.slot.stored.clone();
            changes.push(if lifetime.is_zero() {
                Change::remove(&self.slot_key(id), from)
            } else {
                self.write_slot(from, &request.decided(decision, expires))
            });
            if !self.swap(&changes).await? {
                continue;
            }
            if !decision.is_approved {
                self.records.make_room(&CONTENTS).await;
                if decision.by == story.call.caller {
                    // The decision stands, even if the store is now too unwell to count it.
                    let _ = self.count_churn(&decision.by, request.arguments.get().len() as u64).await;
                }
            }
            return Ok(Decided::Taken(story));
        }
    }

    /// Ends an open request as expired. Returns its story, unless it has changed since it was read.
    pub(super) async fn expire(&self, loaded: &Loaded) -> Result<Option<Story>, Unavailable> {
        let expires = loaded.story.expires.min(now_ms());
        let story = Story { expires, ..loaded.story.clone() }.then(expires, Event::Expired);
        let mut changes = self.advance(loaded, &story);
        let key = self.slot_key(&story.call.id);
        changes.extend(loaded.own_request().map(|_| Change::remove(&key, loaded.slot.stored.clone())));
        let is_expired = self.swap(&changes).await?;
        self.records.make_room(&CONTENTS).await;
        Ok(is_expired.then_some(story))
    }

    /// How long a caller must wait before asking again, if at all. Their record holds the time by which all that they
    /// have withdrawn is forgiven.
    async fn churn_wait(&self, caller: &str) -> Result<Option<Duration>, Unavailable> {
        let (_, forgiven) = self.records.store.get::<u64>(&self.records.key_of_person("churn", caller)).await?;
        let wait = forgiven.unwrap_or_default().saturating_sub(now_ms() + ms(CHURN_PERIOD));
        Ok((wait > 0).then(|| Duration::from_millis(wait)))
    }

    async fn count_churn(&self, caller: &str, bytes: u64) -> Result<(), Unavailable> {
        let key = self.records.key_of_person("churn", caller);
        loop {
            let now = now_ms();
            let (stored, forgiven) = self.records.store.get::<u64>(&key).await?;
            let forgiven =
                forgiven.unwrap_or_default().max(now) + ms(CHURN_PERIOD) * bytes.max(MIN_CHURN_BYTES) / CHURN_BYTES;
            let change = Change::set(&key, stored, &forgiven, Duration::from_millis(forgiven - now));
            if self.records.store.swap_unconfirmed(&[&change]).await? {
                return Ok(());
            }
        }
    }
}

/// Whether an earlier request for a call answers for the same call now, so that no new one is made.
fn still_counts(earlier: &Story, call: &ParkedCall) -> bool {
    // What was asked or decided counts only while the tool demands the same kind of consent, from the same approvers.
    let is_same_demand = (earlier.call.kind, &earlier.call.approver_scope) == (call.kind, &call.approver_scope);
    is_same_demand
        && match earlier.state() {
            RequestState::Pending | RequestState::Approved => true,
            // A withdrawal refuses an agent's repeat, but a person who calls from the console may ask again.
            RequestState::Withdrawn if earlier.call.is_from_console() => false,
            RequestState::Withdrawn | RequestState::Denied => now_ms() < earlier.expires,
            RequestState::Expired | RequestState::Running | RequestState::Ended(_) => false,
        }
}
