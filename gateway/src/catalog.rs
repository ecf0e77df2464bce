//! The table in the form that requests read. Each tenant and tool holds what the steps have prepared for it, such as
//! compiled rules, keys and an endpoint, so that a call looks up nothing twice.

mod access;
mod changes;
mod compression;
mod current;
mod finder;
mod listing;
mod requests;
mod route;
mod rules;
pub mod search;
mod series;
mod tenant;
mod tenant_auth;
mod tool;
mod view;
mod visibility;

pub use access::ToolAccess;
pub use compression::{Compressed, CompressedLists, ListKey};
pub use current::Catalog;
pub use finder::SearchResults;
pub use listing::deprecation_advice;
pub use route::Route;
pub use rules::guards_for;
pub use series::register_series;
pub use tenant::ServedTenant;
pub use tool::ServedTool;
pub use view::ServedView;
