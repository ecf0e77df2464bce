//! What all HTTP fronts share: finding a request's tenant and caller, reading its body, refusing it, and answering a browser.

mod access;
mod answer_budget;
pub mod body;
mod error;
mod for_people;
mod multipart;
mod page;
pub mod request_steps;
pub mod reviewer;

pub use access::{Access, NamedTenant, NamedView, authorization_server};
pub use answer_budget::charge_answer;
pub use body::RequestBody;
pub use error::HttpError;
pub use for_people::for_people;
pub use page::{Page, PageAssets, is_from_own_page};
