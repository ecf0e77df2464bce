//! One person's account at one destination, as the store keeps it.
//!
//! | Key | Holds, sealed |
//! |---|---|
//! | `account:TENANT:DIGEST` | A [`LinkedAccount`] |
//! | `linking:TENANT:DIGEST` | The person's latest attempt to link it |

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolberth_outbound::oauth::destination::TokenEndpoint;
use toolberth_outbound::oauth::{IssuedTokens, is_slack_bots_token, is_slacks_app_endpoint};

use super::destination::Destination;
use super::fetched::usable_part;
use crate::identity::auth::Identity;
use crate::runtime::{ms, now_ms};
use crate::store::{Change, Store, Stored, TenantStamp, Unavailable, Vault};

/// How long the store keeps a linked account's OAuth grant after the grant was last written.
const GRANT_LIFETIME: Duration = Duration::from_hours(180 * 24);

/// A handle to one person's account at one destination, through which it is linked, read and unlinked in the store.
#[derive(Clone)]
pub struct Account {
    pub destination: Arc<Destination>,
    pub(super) vault: Arc<Vault>,
    /// An HMAC of the person and the destination. It keeps people's names out of the store's keys, and out of links.
    digest: String,
}

/// The stored OAuth grant of a linked account: its tokens, and the state of their refresh.
/// Times are in Unix milliseconds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkedAccount {
    pub(super) stamp: TenantStamp,
    /// The destination's [terms](Account::terms) when it was linked. Under any others, the grant does not exist.
    pub(super) terms: String,
    pub(super) endpoint: TokenEndpoint,
    pub linked: u64,
    pub(super) access: String,
    pub(super) issued: u64,
    /// When to stop sending the access token.
    pub(super) due: Option<u64>,
    pub(super) refresh: Option<String>,
    /// The two parts of the [`Lease`](crate::store::Lease) of a refresh in progress.
    pub(super) leased_until: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lease_holder: Option<String>,
    /// The earliest time for another refresh, after one has failed.
    #[serde(rename = "restsUntil")]
    pub(super) retry_not_before: u64,
    /// `None` in a link of release 0.2.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<LinkScopes>,
}

/// The scopes that a link asked for, and those that the destination has granted.
#[derive(Clone, Serialize, Deserialize)]
pub struct LinkScopes {
    pub asked: Vec<String>,
    pub granted: Vec<String>,
}

impl LinkedAccount {
    /// This grant with newly issued tokens. The old refresh token stays if the server does not rotate it and sends
    /// none.
    pub(super) fn renewed(self, IssuedTokens { access, lifetime, refresh, scopes: granted, .. }: IssuedTokens) -> Self {
        let issued = now_ms();
        let due = lifetime.map(|lifetime| issued + ms(usable_part(lifetime)));
        let scopes = self.scopes.map(|scopes| LinkScopes { granted: granted.unwrap_or(scopes.granted), ..scopes });
        Self { access, issued, due, refresh: refresh.or(self.refresh), retry_not_before: 0, scopes, ..self }
    }

    /// When the link ends by itself, if the destination has given no way to refresh its token.
    pub fn ends(&self) -> Option<u64> {
        self.due.filter(|_| self.refresh.is_none())
    }

    /// Whether the token may be a bot's. Release 0.2.0 took whichever token Slack gave first.
    fn may_hold_a_bots_token(&self) -> bool {
        let is_slack_users = self.access.trim_start_matches("xoxe.").starts_with("xoxp-");
        let is_unchecked = self.scopes.is_none() && is_slacks_app_endpoint(&self.endpoint.url);
        is_slack_bots_token(&self.access) || (is_unchecked && !is_slack_users)
    }

    /// Whether the access token is too near its expiry to be sent, and so must be refreshed.
    pub(super) fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= now_ms())
    }
}

impl Account {
    pub fn new(destination: &Arc<Destination>, vault: &Arc<Vault>, digest_key: &hmac::Key, person: &Identity) -> Self {
        let tag =
            hmac::sign(digest_key, json!([person.issuer, person.subject, destination.name]).to_string().as_bytes());
        Self { destination: destination.clone(), vault: vault.clone(), digest: hex::encode(&tag.as_ref()[..16]) }
    }

    /// The URL of the console page on which this person links the account.
    /// The URL grants nothing: its `for` parameter only lets that page turn other people away.
    pub fn link(&self) -> String {
        format!("{}?for={}", self.destination.account_url, self.mark())
    }

    /// A short digest of the person and the destination, by which the linking page tells whom a link was made for.
    pub fn mark(&self) -> &str {
        &self.digest[..12]
    }

    /// The store key of this account's record of the given kind: `account` or `linking`.
    pub(super) fn key(&self, kind: &str) -> String {
        format!("{kind}:{}:{}", self.vault.tenant, self.digest)
    }

    /// The destination's URL, token URL and client id as one string. A grant is valid only while these are unchanged.
    pub(super) fn terms(&self) -> String {
        let spec = &self.destination.client.spec;
        json!([spec.url.trim_end_matches('/'), spec.token_url, spec.id]).to_string()
    }

    /// Whether a grant was made under the destination's present settings: for the `resource` that the tenant names, and
    /// with no scope that the tenant has since taken out.
    fn fits(&self, grant: &LinkedAccount) -> bool {
        let spec = &self.destination.client.spec;
        let named = spec.resource.as_ref().filter(|resource| !resource.is_empty());
        let mut asked = grant.scopes.iter().flat_map(|scopes| &scopes.asked);
        grant.terms == self.terms()
            && named.is_none_or(|named| grant.endpoint.resource.as_ref() == Some(named))
            && (spec.scopes.is_empty() || asked.all(|scope| spec.scopes.contains(scope)))
    }

    /// Reads the account's OAuth grant, with its stored value for a later compare-and-swap.
    /// The grant is `None` also if it was made under other destination settings, or for an earlier tenant of this name.
    pub(super) async fn read(&self, store: &Store) -> Result<(Stored, Option<LinkedAccount>), Unavailable> {
        let key = self.key("account");
        let ((stored, grant), tenant_instance) =
            tokio::try_join!(self.vault.read::<LinkedAccount>(store, &key), self.vault.tenant_instance(store))?;
        let grant = grant.filter(|grant| self.fits(grant) && tenant_instance.owns(&grant.stamp));
        Ok((stored, grant.filter(|grant| !grant.may_hold_a_bots_token())))
    }

    /// The account's usable OAuth grant, or `None` if the person must link the account, or link it again.
    pub async fn grant(&self, store: &Store) -> Result<Option<LinkedAccount>, Unavailable> {
        Ok(self.grant_and_tokens(store).await?.0)
    }

    /// The account's usable OAuth grant, and whether the store holds any tokens for the account, even ones that cannot
    /// be used under the destination's present settings.
    pub async fn grant_and_tokens(&self, store: &Store) -> Result<(Option<LinkedAccount>, bool), Unavailable> {
        let (stored, grant) = self.read(store).await?;
        Ok((grant.filter(|grant| grant.refresh.is_some() || !grant.is_due()), stored.is_some()))
    }

    /// The most that a new link would ask for: the tenant's scopes, or without those what the present link asked for.
    pub fn scope_limit<'a>(&'a self, grant: &'a LinkedAccount) -> &'a [String] {
        match (&self.destination.client.spec.scopes[..], &grant.scopes) {
            ([], Some(scopes)) => &scopes.asked,
            (of_tenant, _) => of_tenant,
        }
    }

    /// The compare-and-swap that replaces the stored value `from` with this grant, encrypted.
    pub(super) fn write_of_grant(&self, from: Stored, grant: &LinkedAccount) -> Change {
        let key = self.key("account");
        Change::set(&key, from, &self.vault.sealer.seal(&key, grant), GRANT_LIFETIME)
    }

    /// Stores the tokens of a newly linked account, in place of any earlier grant.
    pub(super) async fn store_new_grant(
        &self,
        store: &Store,
        endpoint: TokenEndpoint,
        asked: Vec<String>,
        tokens: IssuedTokens,
    ) -> Result<LinkedAccount, Unavailable> {
        let stamp = self.vault.stamp();
        let terms = self.terms();
        let linked = now_ms();
        let blank = LinkedAccount {
            stamp,
            terms,
            endpoint,
            linked,
            access: String::new(),
            issued: 0,
            due: None,
            refresh: None,
            leased_until: 0,
            lease_holder: None,
            retry_not_before: 0,
            scopes: Some(LinkScopes { granted: asked.clone(), asked }),
        };
        let grant = blank.renewed(tokens);
        while !store.swap(&[&self.write_of_grant(self.read(store).await?.0, &grant)]).await? {}
        Ok(grant)
    }

    /// Deletes the account's tokens from the store, and returns whether there were any.
    pub async fn unlink(&self, store: &Store) -> Result<bool, Unavailable> {
        loop {
            let (stored, _) = self.read(store).await?;
            if store.swap(&[&Change::remove(&self.key("account"), stored.clone())]).await? {
                return Ok(stored.is_some());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_of_release_0_2_0_is_doubted_where_slack_may_have_given_a_bots_token() {
        for (token_url, access, is_doubted) in [
            ("https://slack.com/api/oauth.v2.access", "opaque", true),
            ("https://slack.com/api/oauth.v2.access", "xoxe.xoxp-1", false),
            ("https://proxy.example.com/token", "xoxe.xoxb-1", true),
            ("https://slack.com/api/oauth.v2.user.access", "opaque", false),
            ("https://git.example.com/token", "opaque", false),
        ] {
            let stored = json!({
                "stamp": {}, "terms": "", "endpoint": {"url": token_url, "secretInBody": false}, "linked": 1,
                "access": access, "issued": 1, "leasedUntil": 0, "restsUntil": 0,
            });
            let grant: LinkedAccount = serde_json::from_value(stored).unwrap();
            assert_eq!(grant.may_hold_a_bots_token(), is_doubted, "{token_url} {access}");
        }
    }
}
