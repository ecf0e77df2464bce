//! Ends the requests whose time is up, and forgets the stories that have been kept for long enough.

use super::lists::{self, List, STORIES};
use super::records::{ApprovalQueue, CONTENTS};
use super::story::Story;
use crate::runtime::now_ms;
use crate::store::{Change, IndexAction, IndexChange, IndexEntry, Order, Unavailable};

const DUE_PER_STEP: usize = 100;

impl ApprovalQueue {
    /// Does all that is due. Of the gateways that run this at once, only one passes a request to `on_expiry`.
    pub async fn keep_up<F: Future<Output = ()>>(&self, on_expiry: impl Fn(Story) -> F) -> Result<(), Unavailable> {
        self.adopt_older_requests().await?;
        let index = List::Unended.key(&self.records);
        let now = now_ms();
        let mut after = None;
        loop {
            let mut due = self.records.store.page(&index, Order::EarliestFirst, after.as_ref(), DUE_PER_STEP).await?;
            due.retain(|entry| entry.time <= now);
            for entry in &due {
                if let Some(story) = self.end_if_due(&index, entry).await? {
                    on_expiry(story).await;
                }
            }
            if due.len() < DUE_PER_STEP {
                break;
            }
            after = due.pop();
        }
        self.records.make_room(&CONTENTS).await;
        self.forget_old_stories().await
    }

    /// Returns the story if this has ended its request as expired. Loading it is enough to end a run that is overdue.
    async fn end_if_due(&self, index: &str, entry: &IndexEntry) -> Result<Option<Story>, Unavailable> {
        match self.load(&entry.id).await? {
            Some(loaded) if loaded.story.is_overdue() => self.expire(&loaded).await,
            Some(_) => Ok(None),
            None => {
                let stale = IndexChange { index: index.to_owned(), entry: entry.clone(), action: IndexAction::Add };
                let removal = Change::remove(&self.records.key(STORIES.kind, &entry.id), None).unconditional();
                self.swap(&[removal.indexed(&[stale], &[])]).await.map(|_| None)
            }
        }
    }

    async fn forget_old_stories(&self) -> Result<(), Unavailable> {
        loop {
            let old = self.records.excess_on(&STORIES, now_ms()).await?;
            if old.is_empty() {
                return Ok(());
            }
            for entry in old {
                let key = self.records.key(STORIES.kind, &entry.id);
                let removal = match self.records.get::<Story>(&key).await? {
                    (Some(bytes), Some(story)) => {
                        let entries = lists::entries_of(&self.records, &story, &bytes);
                        if !entries.iter().any(|listed| listed.entry == entry) {
                            // The story has moved on since the index was read, so the rest waits for the next time.
                            return Ok(());
                        }
                        Change::remove(&key, Some(bytes)).indexed(&entries, &[])
                    }
                    _ => self.records.unshelve(&STORIES, entry),
                };
                self.records.store.swap_unconfirmed(&[&removal]).await?;
            }
        }
    }
}
