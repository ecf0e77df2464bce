//! Searches of the trail: `page` lists what matches a `filter`, `count` counts it, and `usage` sums it up for each tool.
//!
//! All of them read the same `rows` of the index under the same conditions, so a count and its list agree.

mod count;
mod filter;
mod page;
mod rows;
mod time;
mod usage;

pub use count::{Group, Grouping, Person};
pub use filter::{Filter, parse_risk, parse_words};
pub use page::{Order, Page};
pub use rows::Search;
pub use time::{parse_period, parse_time};
pub use usage::{KnownTool, RecentCallers, ToolUsage, TrialUsage, Usage};
