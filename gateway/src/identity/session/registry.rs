//! One tenant's sessions in the store.
//!
//! | Key | Holds |
//! |---|---|
//! | `session:TENANT:ID` | A sealed [`Session`] |
//! | `sessions:TENANT:DIGEST` | The ids of one person's sessions, which bounds how many they have |
//! | `begun:TENANT:DIGEST` | That a sign-in has been completed, so that it is completed once |
//! | `provider-token:TENANT:DIGEST` | A sealed `SharedToken`, at a provider that keeps one for each person |

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use aws_lc_rs::hmac;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use toolberth_table::{Settings, SignIn};

use super::record::Session;
use super::tokens::TokenIssuer;
use crate::runtime::now_seconds;
use crate::store::{Change, Store, Stored, TenantInstance, TenantStamp, Unavailable, Vault, derived_key};
use crate::telemetry::{Outcome, SessionEvent};

const MAX_SESSIONS_PER_PERSON: usize = 64;
/// How long an authorization code can be redeemed. The store drops a session whose code has not been redeemed by then.
const CODE_SECONDS: u64 = 60;
/// How long the store remembers that a sign-in's `state` or an ID-JAG has begun a session, so that it begins no second
/// one. This is longer than a sign-in may take, and than an access token lasts.
const PROOF_LIFETIME: Duration = Duration::from_mins(65);
const MAX_CONCURRENT_READS: usize = 16;

/// One tenant's sign-in sessions in the store.
pub struct Sessions {
    pub tokens: TokenIssuer,
    /// Whether the scopes of an ID-JAG count as held.
    pub trusts_assertion_scope: bool,
    /// The tenant's `signIn.scopes`.
    pub asked_scopes: Vec<String>,
    pub(super) store: Arc<Store>,
    pub(super) vault: Vault,
    /// The HMAC key that keeps people's names out of the store's keys.
    digest_key: hmac::Key,
    /// The provider, and the most seconds that a session lasts, as the tenant says now.
    pub(super) provider: String,
    pub(super) lifetime: u64,
    ended_here: AtomicU64,
}

/// A session as it was read. A change to it takes effect only if no other came between.
#[derive(Clone)]
pub struct StoredSession {
    pub session: Session,
    stored: Stored,
}

/// The stored list of one person's session ids, which bounds how many sessions they have.
#[derive(Default, Serialize, Deserialize)]
struct SessionIndex {
    ids: Vec<String>,
    /// When the last of these sessions expires, in Unix seconds.
    until: u64,
}

impl Sessions {
    pub fn new(vault: Vault, sign_in: &SignIn, settings: &Settings, store: Arc<Store>) -> Self {
        Self {
            tokens: TokenIssuer::new(&vault.tenant, settings),
            digest_key: hmac::Key::new(hmac::HMAC_SHA256, derived_key("people", &vault.tenant, settings).as_ref()),
            trusts_assertion_scope: sign_in.trusts_assertion_scope,
            asked_scopes: sign_in.scopes.clone(),
            store,
            vault,
            provider: sign_in.issuer.clone(),
            lifetime: sign_in.session_lifetime.as_secs(),
            ended_here: AtomicU64::new(0),
        }
    }

    /// The stamp for a new session, which keeps a recreated tenant of the same name from using it.
    pub fn stamp(&self) -> TenantStamp {
        self.vault.stamp()
    }

    /// How many sessions this gateway has ended. A change tells it at once not to trust the tokens that it has cached.
    pub fn ended_here(&self) -> u64 {
        self.ended_here.load(Ordering::Acquire)
    }

    pub fn key(&self, id: &str) -> String {
        format!("session:{}:{id}", self.vault.tenant)
    }

    /// A store key of the given kind that holds an HMAC of `text`, so that the key reveals no name or secret.
    pub(super) fn digest_key(&self, kind: &str, text: &str) -> String {
        let digest = hmac::sign(&self.digest_key, text.as_bytes());
        format!("{kind}:{}:{}", self.vault.tenant, hex::encode(&digest.as_ref()[..16]))
    }

    /// Reads the live session with this id from the store. Returns `None` also for a session that the tenant's present
    /// settings rule out, or that belongs to an earlier tenant.
    pub async fn find(&self, id: &str) -> Result<Option<StoredSession>, Unavailable> {
        let (stored, session) = self.read(id).await?;
        Ok(session.map(|session| StoredSession { session, stored }))
    }

    /// As [`Self::find`], but gives the record's bytes even if it counts as absent.
    pub async fn read(&self, id: &str) -> Result<(Stored, Option<Session>), Unavailable> {
        let key = self.key(id);
        let ((stored, sealed), tenant) =
            tokio::try_join!(self.store.get::<String>(&key), self.vault.tenant_instance(&self.store))?;
        Ok((stored, sealed.and_then(|sealed| self.open_if_live(&key, &sealed, &tenant))))
    }

    fn open_if_live(&self, key: &str, sealed: &str, tenant: &TenantInstance) -> Option<Session> {
        let mut session = self.vault.sealer.open::<Session>(key, sealed)?;
        session.expires = session.expires.min(session.began + self.lifetime);
        let is_live =
            tenant.owns(&session.stamp) && session.person.issuer == self.provider && now_seconds() < session.expires;
        is_live.then_some(session)
    }

    /// As [`Self::find`], but says that there is no such session only once no failover can bring it back.
    pub async fn find_unless_ended(&self, id: &str) -> Result<Option<StoredSession>, Unavailable> {
        loop {
            match self.read(id).await? {
                (stored, Some(session)) => return Ok(Some(StoredSession { session, stored })),
                (stored, None) if self.store.confirm(&self.key(id), &stored).await? => return Ok(None),
                (_, None) => {}
            }
        }
    }

    /// Reads the session of a request's access token, and keeps a copy for [`Self::last_known`].
    pub async fn find_and_remember(&self, id: &str) -> Result<Option<Session>, Unavailable> {
        let (stored, session) = self.read(id).await?;
        self.store.remember(&self.key(id), stored.as_deref().filter(|_| session.is_some()));
        Ok(session)
    }

    /// The session as this gateway last read it, if the store is away and that was a short while ago.
    pub fn last_known(&self, id: &str) -> Option<Session> {
        let key = self.key(id);
        self.open_if_live(&key, &self.store.last_known::<String>(&key)?, &self.vault.tenant_instance_by_uid())
    }

    /// The change that stores a session in place of `from`.
    pub fn write_of_session(&self, from: Stored, session: &Session) -> Change {
        let key = self.key(&session.id);
        let until = if session.generation == 0 { session.began + CODE_SECONDS } else { session.expires };
        Change::set(&key, from, &self.vault.sealer.seal(&key, session), time_until(until))
    }

    /// The id of the session that began with this proof: the `state` of a sign-in, or an ID-JAG.
    pub async fn begun_with(&self, proof: &str) -> Result<Option<String>, Unavailable> {
        Ok(self.store.get(&self.digest_key("begun", proof)).await?.1)
    }

    /// Stores a new session, unless one has begun with the same proof. A person who has too many loses the one that has
    /// gone longest without a refresh, which is returned.
    pub async fn begin(&self, session: &Session, proof: &str) -> Result<SessionStart, Unavailable> {
        let index_key = self.digest_key("sessions", &session.person.subject);
        loop {
            if self.begun_with(proof).await?.is_some() {
                return Ok(SessionStart::Before);
            }
            let (stored, index) = self.store.get::<SessionIndex>(&index_key).await?;
            let mut index = index.unwrap_or_default();
            let mut displaced = None;
            if index.ids.len() >= MAX_SESSIONS_PER_PERSON {
                let mut live = self.find_all(index.ids).await?;
                // Evict first the sessions that are cheap to lose. One with an unredeemed code or no refresh token is
                // about to end anyway, and one that began without a code, as the console's does, begins again without a
                // question.
                let is_lasting = |session: &Session| {
                    session.generation > 0 && session.person.tokens.refresh.is_some() && session.code.is_some()
                };
                live.sort_by_key(|StoredSession { session, .. }| (is_lasting(session), session.issued));
                displaced = (live.len() >= MAX_SESSIONS_PER_PERSON).then(|| live.remove(0));
                index.ids = live.into_iter().map(|found| found.session.id).collect();
            }
            index.ids.push(session.id.clone());
            index.until = index.until.max(session.expires);
            let mut changes = vec![
                self.write_of_session(None, session),
                Change::set(&index_key, stored, &index, time_until(index.until)),
                Change::set(&self.digest_key("begun", proof), None, &session.id, PROOF_LIFETIME),
            ];
            changes.extend(displaced.iter().map(|old| Change::remove(&self.key(&old.session.id), old.stored.clone())));
            if self.store.swap(&changes.iter().collect::<Vec<_>>()).await? {
                return Ok(SessionStart::Now { displaced: displaced.map(|found| Box::new(found.session)) });
            }
        }
    }

    /// Stores the changes made to `found.session`. False if the session has changed or ended since it was read.
    pub async fn update(&self, found: &mut StoredSession) -> Result<bool, Unavailable> {
        let change = self.write_of_session(found.stored.clone(), &found.session);
        let is_done = self.store.swap(&[&change]).await?;
        if is_done {
            found.stored = change.written();
        }
        Ok(is_done)
    }

    /// Notes that the application has been answered with this generation's tokens, which spends its previous one.
    pub async fn note_answered(&self, id: &str, generation: u32, time: u64) -> Result<(), Unavailable> {
        while let Some(mut found) = self.find(id).await?.filter(|found| found.session.generation == generation)
            && let Some(previous) = found.session.previous.as_mut().filter(|previous| previous.answered.is_none())
        {
            previous.answered = Some(time);
            if self.update(&mut found).await? {
                break;
            }
        }
        Ok(())
    }

    /// Ends a session. `None` if it had ended before.
    pub async fn end(&self, id: &str) -> Result<Option<SessionEnd>, Unavailable> {
        while let Some(StoredSession { session, stored }) = self.find_unless_ended(id).await? {
            let outcome = self.store.swap(&[&Change::remove(&self.key(id), stored)]).await;
            if !matches!(outcome, Ok(false)) {
                self.ended_here.fetch_add(1, Ordering::Release);
                return Ok(Some(SessionEnd { session, is_in_doubt: outcome.is_err() }));
            }
        }
        Ok(None)
    }

    /// The ids of a person's sessions, among which some may have ended.
    pub async fn ids_of(&self, subject: &str) -> Result<Vec<String>, Unavailable> {
        let (_, index) = self.store.get::<SessionIndex>(&self.digest_key("sessions", subject)).await?;
        Ok(index.unwrap_or_default().ids)
    }

    pub async fn of_person(&self, subject: &str) -> Result<Vec<StoredSession>, Unavailable> {
        self.find_all(self.ids_of(subject).await?).await
    }

    /// One page of all the tenant's live sessions, and the cursor for the next page, as [`Store::keys`] has it.
    pub async fn page(&self, cursor: u64) -> Result<(Vec<StoredSession>, u64), Unavailable> {
        let prefix = self.key("");
        let (keys, next) = self.store.keys(&prefix, cursor).await?;
        Ok((self.find_all(keys.iter().map(|key| key[prefix.len()..].to_owned()).collect()).await?, next))
    }

    /// Reads the sessions with these ids, and leaves out those that have ended.
    async fn find_all(&self, ids: Vec<String>) -> Result<Vec<StoredSession>, Unavailable> {
        let reads = stream::iter(ids).map(|id| async move { self.find(&id).await }).buffered(MAX_CONCURRENT_READS);
        Ok(reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }
}

/// The result of storing a new session: it has begun now, or one had begun before with the same proof.
pub enum SessionStart {
    Now { displaced: Option<Box<Session>> },
    Before,
}

/// A session that has just been ended.
pub struct SessionEnd {
    pub session: Session,
    /// Whether the store has failed to confirm the end, so that the session may still be there, or come back.
    pub is_in_doubt: bool,
}

impl SessionEnd {
    /// The audit event of this end.
    pub fn event(&self, reason: &str) -> SessionEvent {
        let outcome = if self.is_in_doubt { Outcome::PossiblySessionEnded } else { Outcome::SessionEnded };
        self.session.event(outcome, Some(reason.to_owned()))
    }
}

fn time_until(time: u64) -> Duration {
    Duration::from_secs(time.saturating_sub(now_seconds()))
}
