//! Ranks tools by the words of a query, with BM25F. It needs no model, service or download.
//!
//! `words` splits and stems text. `terms` makes of those words what a tool is indexed under, `query` what a query looks up,
//! and `actions` what either does. `index` counts and scores them. Nothing here knows a tenant or a caller: a search is told
//! which tools it may see.

mod actions;
mod index;
mod query;
mod terms;
mod words;

pub use index::{Index, Ranking};
pub use query::Query;

/// The longest search query that is accepted. It leaves room for a whole task in prose, with a document pasted into it.
pub const MAX_QUERY_CHARACTERS: usize = 20_000;
