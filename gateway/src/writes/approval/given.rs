//! Consent that has been given, and can be used once.

use std::sync::Arc;
use std::time::Duration;

use toolberth_table::Consent;

use super::error::ConsentError;
use super::records::{ApprovalQueue, CONTENTS, Loaded, UPKEEP_MARGIN};
use super::request::ApprovalRequest;
use super::story::{Event, Story};
use crate::backend::Ending;
use crate::identity::auth::BlockableNames;
use crate::runtime::{ms, now_ms, random_id};
use crate::store::{Change, Store, Stored, Unavailable, now_or_once_back};
use crate::telemetry::Approver;

/// The size up to which a person can be expected to read a call's arguments.
pub const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// An approval or confirmation that can be used once. It is spent as its call is marked as running.
pub struct GivenConsent {
    pub approver: Approver,
    /// For an approval, the names by which a block can match the second person.
    pub approver_names: Option<BlockableNames>,
    /// When the consent was asked for, in Unix milliseconds.
    pub asked: u64,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// The caller's own client has asked them. Holds the change that marks their confirmation as used.
    Client(Change),
    Queue(ApprovalQueue, Box<Loaded>),
}

/// The consent that a call has spent, or is about to.
pub enum SpentConsent {
    /// Holds the change that gives the confirmation back.
    Client(Arc<Store>, Change),
    Queue(Box<SpentRequest>),
}

pub struct SpentRequest {
    queue: ApprovalQueue,
    request: ApprovalRequest,
    /// What stands in the request's place.
    mark: Stored,
    call_id: String,
}

/// Whether a call's arguments are small enough for a person to review.
pub fn is_reviewable(arguments: &serde_json::Value) -> bool {
    arguments.to_string().len() <= MAX_ARGUMENT_BYTES
}

impl GivenConsent {
    /// The consent of a request, or `None` unless the request itself is approved and has not expired.
    pub(super) fn of_request(queue: ApprovalQueue, loaded: Loaded) -> Option<Self> {
        let request = loaded.open_request().filter(|request| !request.time_left().is_zero())?;
        let decision = request.decision.clone().filter(|decision| decision.is_approved)?;
        let names = decision.blockable_names.unwrap_or_else(|| {
            BlockableNames::new(&decision.by, decision.by_name.as_deref(), &serde_json::Map::new(), None)
        });
        Some(Self {
            approver: Approver { subject: decision.by, name: decision.by_name },
            approver_names: (request.call.kind == Consent::Approve).then_some(names),
            asked: request.call.requested,
            source: Source::Queue(queue, Box::new(loaded)),
        })
    }

    /// The request that has led to this consent, unless the caller's own client has asked them.
    pub fn request(&self) -> Option<&ApprovalRequest> {
        if let Source::Queue(_, loaded) = &self.source { loaded.own_request() } else { None }
    }

    /// The changes that spend the consent on a call which must end `within` this time, and what the call then holds.
    pub fn spend(self, store: &Arc<Store>, call_id: &str, within: Duration) -> (Vec<Change>, SpentConsent) {
        let (queue, loaded) = match self.source {
            Source::Client(mark) => {
                let restore = Change::remove(&mark.key, mark.written());
                return (vec![mark], SpentConsent::Client(store.clone(), restore));
            }
            Source::Queue(queue, loaded) => (queue, *loaded),
        };
        let now = now_ms();
        let sending =
            Event::Sent { call_id: call_id.to_owned(), gateway: store.gateway().to_owned(), due: now + ms(within) };
        let mut changes = queue.advance(&loaded, &loaded.story.clone().then(now, sending));
        let request = loaded.slot.request.expect("the consent is made only of a request");
        // A random value takes the request's place. It decrypts as no request, and lets only this call restore the consent.
        let key = queue.slot_key(&request.call.id);
        let mark = Change::set(&key, loaded.slot.stored, &random_id(), within + UPKEEP_MARGIN);
        let spent = SpentRequest { queue, request, mark: mark.written(), call_id: call_id.to_owned() };
        changes.push(mark);
        (changes, SpentConsent::Queue(Box::new(spent)))
    }
}

impl SpentConsent {
    /// Gives the consent back, as if it had never been spent. It is for a call that was not sent.
    pub async fn give_back(self) {
        self.settle(None, true).await;
    }

    /// Records how the call has ended. With `is_restored` it has had no effect, and the consent can be used again.
    pub async fn end(self, ending: Ending, status: Option<u16>, is_restored: bool) {
        self.settle(Some((ending, status)), is_restored).await;
    }

    async fn settle(self, end: Option<(Ending, Option<u16>)>, is_restored: bool) {
        let spent = Arc::new(self);
        now_or_once_back(move || {
            let spent = spent.clone();
            async move {
                match &*spent {
                    Self::Client(store, restore) if is_restored => store.swap(&[restore]).await.map(drop),
                    Self::Client(..) => Ok(()),
                    Self::Queue(spent) => spent.settle(end, is_restored).await,
                }
            }
        })
        .await;
    }

    /// Why the consent could not be spent: a person has taken it back, or another call has come first.
    pub async fn explain_loss(self) -> ConsentError {
        let Self::Queue(spent) = self else { return ConsentError::UsedByAnother };
        let loaded = spent.queue.load(&spent.request.call.id).await.ok().flatten();
        loaded.and_then(|loaded| ConsentError::of_ended(&loaded.story)).unwrap_or(ConsentError::UsedByAnother)
    }
}

impl SpentRequest {
    async fn settle(&self, end: Option<(Ending, Option<u16>)>, is_restored: bool) -> Result<(), Unavailable> {
        let Self { queue, request, mark, call_id } = self;
        loop {
            let (stored, Some(before)) = queue.read_story(&request.call.id).await? else { return Ok(()) };
            let is_own = |event: &Event| event.call_id() == Some(call_id);
            if !before.last_event().is_some_and(|last| is_own(last) && !matches!(last, Event::Ended { .. })) {
                return Ok(());
            }
            // A later request for the same call may have taken the place, and this one's approval is then gone.
            let keeps_approval = is_restored && queue.read_slot(&request.call.id).await?.stored == *mark;
            let mut story = before.clone();
            story.steps.retain(|(_, event)| !is_own(event) || (end.is_some() && matches!(event, Event::Sent { .. })));
            let story = match end {
                Some((ending, status)) => {
                    story.then(now_ms(), Event::Ended { call_id: call_id.clone(), ending, status, keeps_approval })
                }
                None if keeps_approval => story,
                None => Story { expires: story.expires.min(now_ms()), ..story }.then(now_ms(), Event::Expired),
            };
            let mut changes = vec![queue.write_story(stored, Some(&before), &story)];
            changes.extend(keeps_approval.then(|| queue.write_slot(mark.clone(), request)));
            if queue.swap(&changes).await? {
                queue.records.make_room(&CONTENTS).await;
                return Ok(());
            }
        }
    }
}

impl ApprovalQueue {
    /// Adds to a story how the work has ended that its call had left as accepted. `call_id` is of the call that saw it.
    pub async fn note_end_of_job(
        &self,
        id: &str,
        call_id: &str,
        ending: Ending,
        status: Option<u16>,
    ) -> Result<(), Unavailable> {
        loop {
            let (stored, Some(before)) = self.read_story(id).await? else { return Ok(()) };
            if !matches!(
                before.last_event(),
                Some(Event::Ended { ending: Ending::Running, .. } | Event::Lost { .. } | Event::Sent { .. })
            ) || ending == Ending::Running
            {
                return Ok(());
            }
            let ended = Event::Ended { call_id: call_id.to_owned(), ending, status, keeps_approval: false };
            if self.swap(&[self.write_story(stored, Some(&before), &before.clone().then(now_ms(), ended))]).await? {
                return Ok(());
            }
        }
    }
}
