//! Works out who a person is, from the provider's ID token, access token and `userinfo`, or from an ID-JAG.

use std::mem::discriminant;

use serde_json::Value;
use toolberth_outbound::oauth::{IssuedTokens, Metadata, Object, ProviderError};
use toolberth_table::Dialect;

use super::error::{UpstreamError, identity_missing};
use super::{ProviderClient, text};
use crate::identity::auth::{self, AuthError, Claims};
use crate::identity::session::{Person, ProviderTokens};
use crate::runtime::now_seconds;

/// The claims that describe a token and not a person, which a `userinfo` response may not override.
const TOKEN_CLAIMS: [&str; 4] = ["iss", "aud", "azp", "exp"];
/// The name of the OpenID Connect claim that lists the claims which a token has left out.
const OMITTED_CLAIM_NAMES: &str = "_claim_names";

impl ProviderClient {
    /// Verifies an Identity Assertion JWT Authorization Grant (ID-JAG) that the provider issued to `client_id`, and
    /// returns the person whom it names.
    pub async fn accept_grant(&self, assertion: &str, client_id: &str) -> Result<Person, AuthError> {
        let header = auth::header_of(assertion)?;
        let media_type = header.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
        if media_type.trim_start_matches("application/") != "oauth-id-jag+jwt" {
            return Err(AuthError::Invalid("The assertion's typ is not oauth-id-jag+jwt"));
        }
        let audience = [self.signed_in.sessions.tokens.issuer.clone()];
        let (claims, _) =
            self.signed_in.verifier.signed_claims(assertion, &header, &[&self.spec.issuer], &audience).await?;
        if claims["aud"].as_array().is_some_and(|all| all.len() > 1) {
            return Err(AuthError::Invalid("The assertion has more than one audience"));
        } else if text(&claims, "client_id") != Some(client_id) {
            return Err(AuthError::Invalid("The assertion was issued to another application"));
        } else if claims.contains_key("cnf") {
            return Err(AuthError::Invalid("The assertion is bound to a key, and only bearer tokens are issued"));
        }
        let mut claims = self.with_stable_subject(claims);
        claims.remove("scp");
        let scopes_in =
            |list: Value| list.as_str().unwrap_or_default().split_ascii_whitespace().map(str::to_owned).collect();
        Ok(Person {
            asserted_scopes: claims.remove("scope").map(scopes_in),
            issuer: self.spec.issuer.clone(),
            subject: self.signed_in.verifier.reader.subject(&claims)?,
            name: auth::display_name(&claims),
            claims,
            tokens: ProviderTokens::default(),
        })
    }

    /// Verifies the ID token in the provider's token response, and returns its claims. `None` if there is no ID token.
    pub(super) async fn id_claims(&self, answer: &Object) -> Result<Option<Claims>, UpstreamError> {
        let Some(token) = text(answer, "id_token") else { return Ok(None) };
        let mut issuers = vec![self.spec.issuer.as_str()];
        issuers.extend((self.spec.dialect == Dialect::Google).then_some("accounts.google.com"));
        let audience = std::slice::from_ref(&self.spec.client.id);
        let (claims, _) =
            self.signed_in.verifier.signed_claims(token, &auth::header_of(token)?, &issuers, audience).await?;
        if text(&claims, "azp").is_some_and(|party| party != self.spec.client.id) {
            return Err(identity_missing("gives an ID token that is for another client"));
        }
        Ok(Some(self.with_stable_subject(claims)))
    }

    /// For Okta, copies `sub` to `uid`. Okta's access tokens have a person's id in `uid`, and its other tokens have the
    /// same id in `sub`.
    fn with_stable_subject(&self, mut claims: Claims) -> Claims {
        if self.spec.dialect == Dialect::Okta {
            claims.insert("uid".into(), claims["sub"].clone());
        }
        claims
    }

    /// Builds the claims to use when a refresh brings no ID token: only the issuer and subject. The person's other
    /// claims may have changed, so those are marked as left out, and a rule that needs one is undecided unless
    /// `userinfo` gives it.
    pub(super) fn lasting_claims(&self, person: &Person) -> Claims {
        let subject_claim = self.signed_in.verifier.reader.issuer.subject_claim.root();
        let (mut claims, mut unknown): (Claims, Claims) =
            person.claims.clone().into_iter().partition(|(name, _)| name == "iss" || *name == subject_claim);
        if let Some(Value::Object(earlier)) = unknown.remove(OMITTED_CLAIM_NAMES) {
            unknown.extend(earlier);
        }
        unknown.values_mut().for_each(|value| *value = Value::Null);
        claims
            .extend([(OMITTED_CLAIM_NAMES.into(), unknown.into()), ("sub".into(), person.tokens.sub.as_str().into())]);
        claims
    }

    /// Fetches the person's claims from the provider's `userinfo` endpoint. `None` without that endpoint or an access
    /// token.
    pub(super) async fn userinfo(&self, metadata: &Metadata, answer: &Object) -> Result<Option<Claims>, ProviderError> {
        match metadata.text("userinfo_endpoint").and(text(answer, "access_token")) {
            Some(token) => self.discovery.provider.userinfo(metadata, token).await.map(Some),
            None => Ok(None),
        }
    }

    /// Builds a [`Person`] from the provider's token response. The claims are the access token's if the tenant would
    /// accept that token from a client, and otherwise those of the ID token and `userinfo`.
    pub(super) async fn person(
        &self,
        answer: &Object,
        mut id_claims: Claims,
        userinfo: Option<Claims>,
        mut tokens: ProviderTokens,
    ) -> Result<Person, UpstreamError> {
        if [&id_claims].into_iter().chain(&userinfo).any(|claims| text(claims, "sub") != Some(&tokens.sub)) {
            return Err(identity_missing("speaks of two different people in one session"));
        }
        lay_over(&mut id_claims, userinfo.unwrap_or_default());
        let issued = IssuedTokens::of(answer).map_err(|_| identity_missing("gives no access token"))?;
        let access = issued.access.as_str();
        let verified = self.authenticator.claims_if_accepted(&self.signed_in, access).await?;
        let unverified: Option<Claims> = jsonwebtoken::dangerous::insecure_decode_claims(access).ok();
        let of_access = verified.as_ref().or(unverified.as_ref());

        let reader = &self.signed_in.verifier.reader;
        let claim = &reader.issuer.subject_claim;
        let is_own = |claims: &&Claims| verified.is_some() || text(claims, "iss") == Some(&self.spec.issuer);
        let by_access = of_access.filter(is_own).and_then(|claims| claim.find(claims));
        if by_access.is_some_and(|name| *name == tokens.sub) {
            // Give the ID token the subject claim if only the access token has it, as at Okta on a domain by which it
            // cannot be recognised.
            id_claims.entry(claim.root()).or_insert(tokens.sub.as_str().into());
        }
        if by_access.zip(claim.find(&id_claims)).is_some_and(|(by_access, by_id)| by_access != by_id) {
            return Err(identity_missing(&format!(
                "gives a person one {} in access tokens and another in ID tokens; the tenant needs a subjectClaim that is the same in both",
                claim.0
            )));
        }

        let by_lifetime = issued.lifetime.map(|lifetime| now_seconds() + lifetime.as_secs());
        tokens.access_expires = by_lifetime.into_iter().chain(of_access.and_then(auth::expiry_of)).min();
        tokens.access = self.spec.keeps_access_token.then(|| access.to_owned());
        let name = auth::display_name(&id_claims);
        let claims = verified.unwrap_or(id_claims);
        let subject = reader.subject(&claims).map_err(|_| {
            identity_missing(&format!("gives no usable claim {}, by which the tenant names its callers", claim.0))
        })?;
        Ok(Person { issuer: self.spec.issuer.clone(), subject, name, claims, tokens, asserted_scopes: None })
    }
}

/// Lays what `userinfo` says over an ID token's claims. Cognito writes every value there as a string, so a string takes
/// the place of another kind of value only as what it spells.
fn lay_over(id_claims: &mut Claims, userinfo: Claims) {
    for (name, value) in userinfo.into_iter().filter(|(name, _)| !TOKEN_CLAIMS.contains(&name.as_str())) {
        let value = match (id_claims.get(&name), value) {
            (Some(own), Value::String(text)) if !own.is_string() && !own.is_null() => {
                let text = if own.is_boolean() { text.to_ascii_lowercase() } else { text };
                serde_json::from_str(&text).ok().filter(|spelled| discriminant(spelled) == discriminant(own))
            }
            (_, value) => Some(value),
        };
        id_claims.extend(value.map(|value| (name, value)));
    }
}
