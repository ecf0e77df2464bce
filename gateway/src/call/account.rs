//! Gets a call its credential. For a linked account, that may take a refresh, or the person's visit to the console.

use std::sync::Arc;

use futures::FutureExt;
use toolberth_table::text::quoted;

use super::outcome::Unsent;
use super::page_wait::PageWait;
use super::pipeline::Pipeline;
use super::refusal::Refusal;
use super::request::CallRequest;
use crate::backend::{Content, Ending, ToolResult};
use crate::catalog::ServedTenant;
use crate::credential::{Account, ChosenCredential, CredentialError, CredentialHeaders, LinkStatus};
use crate::identity::auth::Caller;
use crate::telemetry::Outcome;

/// Obtains the headers that authenticate a call to its backend, from the kind of credential that was chosen.
pub async fn obtain(
    pipeline: &'static Pipeline,
    tenant: &ServedTenant,
    caller: &Caller,
    chosen: ChosenCredential<'_>,
) -> Result<CredentialHeaders, CredentialError> {
    match chosen {
        ChosenCredential::Pending(pending) => pipeline.credentials.obtain(pending).await,
        ChosenCredential::Account(account) => {
            Box::pin(linked_account_credential(pipeline, tenant, caller, &account)).await
        }
    }
}

async fn linked_account_credential(
    pipeline: &'static Pipeline,
    tenant: &ServedTenant,
    caller: &Caller,
    account: &Account,
) -> Result<CredentialHeaders, CredentialError> {
    let status = match account.status(&pipeline.store).await? {
        Some(status) => status,
        None => renew(pipeline, tenant, caller, account, None).await?,
    };
    match status {
        LinkStatus::Linked(token) => Ok(account.destination.watching(pipeline.credentials.of_account(&token)?)),
        LinkStatus::Unlinked => Err(unlinked_error(account)),
    }
}

fn unlinked_error(account: &Account) -> CredentialError {
    CredentialError::Unlinked { destination: account.destination.name.clone(), link: account.link() }
}

/// Refreshes the OAuth token of a linked account, and writes an audit event if the destination has revoked the grant.
async fn renew(
    pipeline: &'static Pipeline,
    tenant: &ServedTenant,
    caller: &Caller,
    account: &Account,
    rejected: Option<&str>,
) -> Result<LinkStatus, CredentialError> {
    let noted = Arc::new((tenant.name.clone(), caller.audited.clone(), account.clone()));
    let note_revocation = move |reason| {
        let noted = noted.clone();
        async move {
            let (tenant, person, account) = &*noted;
            pipeline.note_account(tenant, person, account, Outcome::AccountRevoked, Some(reason)).await;
        }
        .boxed()
    };
    account.renew(&pipeline.tasks, &pipeline.store, rejected, Box::new(note_revocation)).await
}

/// Fails unless the caller has linked the account, after a short wait if they have just opened the page for linking.
/// This check comes before consent, so that nobody is asked about a call which could not run.
pub async fn require_link(pipeline: &Pipeline, call: &CallRequest<'_>, account: &Account) -> Result<(), Unsent> {
    let waiting = (call.dialogue.has_opened_link == Some(true)).then(|| call.tenant.capacity.waiting.take(1)).flatten();
    let wait = PageWait::start();
    while account.grant(&pipeline.store).await.map_err(|away| Refusal::Credential(away.into()))?.is_none() {
        if waiting.is_none() || !wait.sleep_unless_expired().await {
            return Err(unsent(call, unlinked_error(account)));
        }
    }
    Ok(())
}

/// Turns a credential error into the outcome of a call that is not sent. If an account is not linked, a client that can
/// open pages is asked to open the link, once. Otherwise the model gets the link.
pub fn unsent(call: &CallRequest, error: CredentialError) -> Unsent {
    match error {
        CredentialError::Unlinked { destination, link }
            if call.dialogue.can_open_pages && call.dialogue.has_opened_link.is_none() =>
        {
            Unsent::NeedsLink { destination, link }
        }
        error => Refusal::for_credential(call.view, error).into(),
    }
}

/// Handles a destination's refusal of a linked account's token: tries to refresh the token, and changes `result` to tell
/// the model whether to call again or to have the user link again.
pub async fn explain_rejection(
    pipeline: &'static Pipeline,
    tenant: &ServedTenant,
    caller: &Caller,
    account: &Account,
    sent: &CredentialHeaders,
    result: &mut ToolResult,
) {
    let name = &account.destination.name;
    let rejected = sent.bearer_token();
    let refused = |words: String| ToolResult::new(Ending::Refused, Content::Text(words));
    match renew(pipeline, tenant, caller, account, rejected).await {
        _ if result.ending != Ending::Refused => {}
        Ok(LinkStatus::Linked(token)) if Some(&*token) != rejected => {
            *result = refused(format!(
                "Not run: {name} refused the user's token, which has now been renewed. Call again, once."
            ));
        }
        Ok(LinkStatus::Unlinked) => {
            *result = refused(Refusal::Credential(unlinked_error(account)).to_string());
        }
        Err(error) => *result = refused(Refusal::Credential(error).to_string()),
        Ok(LinkStatus::Linked(_)) => {
            result.notes.push(format!(
                "If the user has withdrawn this gateway's access at {name}, they can link again at {} . If a new link is refused \
                 too, an administrator must check the destination's oauth.resource and oauth.scopes.",
                account.link()
            ));
        }
    }
}

/// Handles a destination's `insufficient_scope`: changes `result` to offer a new link if that could get the scopes, and
/// otherwise to name them for the tenant's owner. A service never gets more by asking than the tenant has allowed.
pub async fn explain_missing_scopes(
    pipeline: &Pipeline,
    account: &Account,
    sent: &CredentialHeaders,
    needed: &[String],
    result: &mut ToolResult,
) {
    let (Ending::Refused, Ok(Some(grant))) = (result.ending, account.grant(&pipeline.store).await) else { return };
    let name = &account.destination.name;
    let limit = account.scope_limit(&grant);
    let granted = grant.scopes.as_ref().map_or(&[][..], |scopes| &scopes.granted);
    let wanted = if needed.is_empty() { limit } else { needed };
    // A challenge may repeat the scopes that the token has, which a server can also grant unasked.
    let mut beyond = needed.iter().filter(|scope| !limit.contains(scope) && !granted.contains(scope)).peekable();
    let words = if beyond.peek().is_some() {
        let mut scopes = beyond.cloned().collect::<Vec<_>>().join(" ");
        sent.scrubber.text(&mut scopes);
        format!(
            "Not run: {name} wants the scopes {}, which this tenant does not ask for there. Do not retry; tell the user \
             that the tenant's owner must add them to the destination's oauth.scopes.",
            quoted(&scopes, 500)
        )
    } else if wanted.iter().all(|scope| granted.contains(scope)) {
        format!(
            "Not run: {name} wants more scopes, and names none that a new link would add. Do not retry; \
             tell the user that the tenant's owner must check the destination's oauth.scopes."
        )
    } else {
        format!(
            "Not run: the user's link to {name} lacks a scope that this needs. Ask the user to open {} and link again, \
             allowing all that is asked for. You cannot do that for them. Then call again.",
            account.link()
        )
    };
    *result = ToolResult::new(Ending::Refused, Content::Text(words));
}
