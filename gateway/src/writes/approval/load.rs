//! Reads a request as it stands now, and first writes any step that its story lacks.

use super::older_releases;
use super::records::{ApprovalQueue, Loaded, Slot};
use super::story::{Event, Story};
use crate::runtime::now_ms;
use crate::store::Unavailable;

impl ApprovalQueue {
    /// Reads a request's story, once it has caught up with what older releases and dead gateways have not told it.
    ///
    /// The story is read before the request. So if the two differ only since both have changed in between, the write
    /// that would catch up fails, and they are read again.
    pub async fn load(&self, id: &str) -> Result<Option<Loaded>, Unavailable> {
        loop {
            let (stored, story) = self.read_story(id).await?;
            let may_be_open = |story: &Story| {
                story.recorded_state().is_open() || matches!(story.last_event(), Some(Event::UsedByOlderRelease))
            };
            let slot = if story.as_ref().is_none_or(may_be_open) { self.read_slot(id).await? } else { Slot::default() };
            let changes = match story {
                None => match older_releases::adopt(self, id, stored, &slot) {
                    Some(changes) => changes,
                    None => return Ok(None),
                },
                Some(story) => {
                    let loaded = Loaded { story, stored, slot };
                    let lost = self.lost_run(&loaded.story).await?.map(|next| self.advance(&loaded, &next));
                    match lost.or_else(|| older_releases::catch_up(self, &loaded)) {
                        Some(changes) => changes,
                        None => return Ok(Some(loaded)),
                    }
                }
            };
            self.swap(&changes).await?;
        }
    }

    /// The story with its end, if its call was sent by a gateway that is gone or overdue.
    async fn lost_run(&self, story: &Story) -> Result<Option<Story>, Unavailable> {
        let Some(Event::Sent { call_id, gateway, due }) = story.last_event() else { return Ok(None) };
        let is_running = now_ms() < *due && self.records.store.is_alive(gateway).await?;
        Ok((!is_running).then(|| story.clone().then(now_ms(), Event::Lost { call_id: call_id.clone() })))
    }
}
