//! The pages on which people approve calls, find and try tools, and read the audit trail.
//!
//! Each page is rendered here as a whole, and works without scripts. A handler takes a `viewer::Viewer`, who has signed in
//! through `signin::console`, and shows only what the gateway would tell that caller. `text` shows what others wrote.

mod access;
mod account;
mod applications;
mod approvals;
mod audit;
mod audit_form;
mod audit_row;
mod chart;
mod connect;
mod export;
mod form;
mod form_field;
mod layout;
mod linked_accounts;
mod request;
mod review;
mod search;
mod sign_out;
mod text;
mod tool;
mod tools;
mod trial;
mod trial_result;
mod usage;
mod viewer;

use axum::Router;
use axum::routing::{get, post};

use crate::front::state::Gateway;

pub fn routes() -> Router<&'static Gateway> {
    Router::new()
        .route("/t/{tenant}/console", get(account::home))
        .route("/t/{tenant}/console/", get(account::home))
        .route("/t/{tenant}/console/approvals", get(approvals::list))
        .route("/t/{tenant}/console/approvals/review", get(review::show).post(review::decide))
        .route("/t/{tenant}/console/approvals/{id}", get(request::show).post(request::decide))
        .route("/t/{tenant}/console/tools", get(tools::list))
        .route("/t/{tenant}/console/tools/{name}", get(tool::show).post(trial::try_tool))
        .route("/t/{tenant}/console/audit", get(audit::show))
        .route("/t/{tenant}/console/audit/export", get(export::export))
        .route("/t/{tenant}/console/access", get(access::show))
        .route("/t/{tenant}/console/usage", get(usage::show))
        .route("/t/{tenant}/console/connect", get(connect::show))
        .route("/t/{tenant}/console/account", get(account::show))
        .route("/t/{tenant}/console/accounts/{destination}", get(linked_accounts::show).post(linked_accounts::link))
        .route("/t/{tenant}/console/accounts/{destination}/callback", get(linked_accounts::callback))
        .route("/t/{tenant}/console/accounts/{destination}/unlink", post(linked_accounts::unlink))
        .route("/t/{tenant}/console/sessions/{id}/end", post(applications::end))
        .route("/t/{tenant}/console/sign-out", post(sign_out::sign_out))
}
