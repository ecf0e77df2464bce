//! Reads a list of requests, one page at a time.

use futures::future::try_join_all;

use super::lists::List;
use super::records::ApprovalQueue;
use super::story::{RequestState, Story};
use crate::store::{IndexEntry, Order, Unavailable};

#[derive(Default)]
pub struct ListPage {
    pub stories: Vec<Story>,
    /// Where the next page starts, if there may be one.
    pub next: Option<IndexEntry>,
}

impl ApprovalQueue {
    /// Up to `length` of those stories of a list that are `wanted`, from its start or from a page's `next`.
    pub async fn page(
        &self,
        list: List<'_>,
        mut after: Option<IndexEntry>,
        length: usize,
        is_wanted: impl Fn(&Story) -> bool,
    ) -> Result<ListPage, Unavailable> {
        /// How many stories are read at a time.
        const STEP: usize = 50;
        /// The most stories that are read for one page. Of a list that is mostly for others, the page is then short.
        const MAX_READ: usize = 4 * STEP;
        let is_history = matches!(list, List::AskedBy(_) | List::DecidedBy(_));
        let order = if is_history { Order::LatestFirst } else { Order::EarliestFirst };
        let index = list.key(&self.records);
        let mut stories = Vec::new();
        for _ in 0..MAX_READ / STEP {
            let entries = self.records.store.page(&index, order, after.as_ref(), STEP).await?;
            let read = try_join_all(entries.iter().map(|entry| self.read_story(&entry.id))).await?;
            let is_last = entries.len() < STEP;
            for (entry, (_, story)) in entries.into_iter().zip(read) {
                let is_listed =
                    |story: &Story| (is_history || story.state() == RequestState::Pending) && is_wanted(story);
                match story.filter(is_listed) {
                    Some(_) if stories.len() == length => return Ok(ListPage { stories, next: after }),
                    story => stories.extend(story),
                }
                after = Some(entry);
            }
            if is_last {
                return Ok(ListPage { stories, next: None });
            }
        }
        Ok(ListPage { stories, next: after })
    }
}
