//! Reads the audit store for a viewer: only what they may see, and within bounds that leave the store to its writers.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolberth_audit::export::SplitRecord;
use toolberth_audit::{AuditError, Database, Filter, Order, parse_time};
use toolberth_outbound::WeakMap;

use super::viewer::{Fields, Viewer};
use crate::front::web::HttpError;

const SEARCH_TIMEOUT: Duration = Duration::from_secs(15);
/// Limits how many audit searches run at once in the gateway, since each opens a connection to the audit store.
static SEARCH_PERMITS: Semaphore = Semaphore::const_new(4);
const MAX_CONCURRENT_SEARCHES_PER_TENANT: usize = 2;
static SEARCH_PERMITS_BY_TENANT: LazyLock<WeakMap<String, Semaphore>> = LazyLock::new(WeakMap::default);
/// The size at which a page of audit records ends early, since records may hold large arguments.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// The fields of the search form, as they stand in a URL.
pub const FILTER_FIELDS: [&str; 9] =
    ["target", "since", "until", "person", "caller", "tool", "outcome", "call_id", "request"];

/// The part of a tenant's audit trail that one viewer of the console may read.
#[derive(Clone)]
pub struct Trail {
    url: &'static str,
    tenant: Arc<str>,
    /// The only caller whose records may be read. `None` if the viewer may read all of the tenant's records.
    only_caller: Option<String>,
    /// Whether they may also read the records that name them as the approver.
    is_approver: bool,
}

/// One page of the audit records that match a search.
pub struct AuditPage {
    pub records: Vec<SplitRecord>,
    /// The filter's `before` for the next page, if there may be one.
    pub next: Option<i64>,
}

/// Why reading a page of audit records stopped early: the page reached its size limit, or the query failed.
enum Stop {
    Full,
    Failed(AuditError),
}

impl From<AuditError> for Stop {
    fn from(error: AuditError) -> Self {
        Self::Failed(error)
    }
}

impl Trail {
    /// Returns the part of the audit trail that the viewer may read. `None` if the gateway has no audit store, or the
    /// viewer is anonymous.
    pub fn of(viewer: &Viewer) -> Option<Self> {
        let (url, _) = viewer.gateway.config.audit_store.as_ref()?;
        let subject = viewer.caller.subject()?.to_string();
        Some(Self {
            url,
            tenant: viewer.tenant.name.clone(),
            only_caller: Some(subject).filter(|_| !viewer.may_read_whole_trail()),
            is_approver: viewer.reviewer().check_scopes(None).is_ok(),
        })
    }

    /// Returns a filter that matches the viewer's own calls, or everyone's if they may read those.
    pub fn everything(&self) -> Filter {
        Filter { tenant: Some(self.tenant.to_string()), caller: self.only_caller.clone(), ..Filter::default() }
    }

    /// Builds an audit filter from the search form's fields, limited to the records that the viewer may read.
    pub fn filter(&self, query: &Fields) -> Result<Filter, HttpError> {
        let text = |field: &str| query.trimmed(field).map(str::to_owned);
        let time = |field: &str| {
            let parsed = query.trimmed(field).map(parse_time).transpose();
            parsed.map_err(|problem| HttpError::new(StatusCode::BAD_REQUEST, format!("For “{field}”, {problem}.")))
        };
        let party = self.only_caller.clone().filter(|_| self.is_approver);
        if party.is_none() && text("caller").zip(self.only_caller.clone()).is_some_and(|(asked, own)| asked != own) {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "You may read only your own records."));
        }
        Ok(Filter {
            caller: self.only_caller.clone().filter(|_| party.is_none()).or_else(|| text("caller")),
            party,
            request: text("request"),
            person: text("person"),
            tool: text("tool"),
            outcome: text("outcome"),
            call_id: text("call_id"),
            target: text("target"),
            since: time("since")?,
            until: time("until")?,
            before: query.get("before").and_then(|number| number.parse().ok()),
            ..self.everything()
        })
    }

    /// Runs `work` on a new read connection to the audit store, within the limits on concurrency and time.
    pub async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut Database) -> Result<T, AuditError>,
    ) -> Result<T, HttpError> {
        let of_tenant =
            SEARCH_PERMITS_BY_TENANT.get_or_make(&*self.tenant, || Semaphore::new(MAX_CONCURRENT_SEARCHES_PER_TENANT));
        let reading = async {
            let _permits = (of_tenant.acquire().await, SEARCH_PERMITS.acquire().await);
            let mut database = Database::open_to_read(self.url).await?;
            database.limit_time(SEARCH_TIMEOUT).await?;
            let found = work(&mut database).await;
            database.close().await;
            found
        };
        let words = match tokio::time::timeout(SEARCH_TIMEOUT, reading).await {
            Ok(Ok(found)) => return Ok(found),
            Ok(Err(error)) => {
                tracing::warn!(tenant = &*self.tenant, %error, "cannot search the audit store");
                "The audit store cannot be read just now. The gateway's log says why."
            }
            Err(_) => "The search took too long. Narrow it, as by time.",
        };
        Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, words))
    }

    /// Removes the tool's details from the record of a refused call, for a viewer who may read only their own records.
    /// Such a record must not describe a tool that the viewer may not see.
    fn redact_for_viewer(&self, mut record: SplitRecord) -> SplitRecord {
        if self.only_caller.is_some()
            && record.fields["decision"] == "refused"
            && let Value::Object(fields) = &mut record.fields
        {
            fields.retain(|name, _| !["version", "resource", "risk", "deprecated"].contains(&name.as_str()));
        }
        record
    }

    /// Reads one page of the audit records that match `filter`, newest first.
    pub async fn page(&self, filter: &Filter, length: u32) -> Result<AuditPage, HttpError> {
        self.read(async |database| {
            let mut records = Vec::new();
            let mut read = 0;
            let mut bytes = 0;
            let mut oldest = None;
            let keep = |seq: i64, json: &str| {
                let record = SplitRecord::parse(json);
                // Who may read a record is decided by the record itself, whatever the search table says.
                let names = |own: &String| ["caller", "approver"].iter().any(|field| record.fields[field] == **own);
                if self.only_caller.as_ref().is_none_or(names) {
                    records.push(self.redact_for_viewer(record));
                }
                read += 1;
                bytes += json.len();
                oldest = Some(seq);
                if bytes < MAX_PAGE_BYTES { Ok(()) } else { Err(Stop::Full) }
            };
            let has_more = match database.query(filter, length, Order::NewestFirst, keep).await {
                Ok(()) => read == length,
                Err(Stop::Full) => true,
                Err(Stop::Failed(error)) => return Err(error),
            };
            Ok(AuditPage { records, next: oldest.filter(|_| has_more) })
        })
        .await
    }
}
