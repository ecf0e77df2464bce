//! Reads the audit store for a viewer: only what they may see, and within bounds that leave the store to its writers.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolberth_audit::export::SplitRecord;
use toolberth_audit::{AuditError, Database, Filter, Order, Search, parse_period, parse_risk, parse_words};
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
#[rustfmt::skip]
pub const FILTER_FIELDS: [&str; 16] = [
    "text", "target", "since", "until", "person", "subject", "caller", "client", "tool", "namespace", "risk", "state", "outcome",
    "call_id", "request", "raw",
];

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

/// One page of the calls or records that match a search, newest first.
#[derive(Default)]
pub struct AuditPage {
    pub records: Vec<SplitRecord>,
    /// The numbers past which the pages of older and of newer ones start, if there are such.
    pub older: Option<i64>,
    pub newer: Option<i64>,
}

/// Where a page starts.
#[derive(Clone, Copy)]
pub enum Start {
    Newest,
    Before(i64),
    After(i64),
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
        let only_own = self.only_caller.clone().filter(|_| !self.is_approver);
        if text("caller").zip(only_own.as_ref()).is_some_and(|(asked, own)| asked != *own) {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "You may read only your own records."));
        }
        let filter = Filter {
            is_raw: query.get("raw").is_some(),
            caller: only_own.or_else(|| text("caller")),
            reader: self.only_caller.clone(),
            subject: text("subject"),
            person: text("person"),
            client: text("client"),
            tool: text("tool"),
            namespace: text("namespace"),
            risk: parsed(query, "risk", parse_risk)?,
            outcome: parsed(query, "outcome", str::parse)?,
            state: parsed(query, "state", str::parse)?,
            call_id: text("call_id"),
            request: text("request"),
            text: parsed(query, "text", parse_words)?,
            target: parsed(query, "target", parse_words)?,
            since: parsed(query, "since", parse_period)?.map(|period| period.start),
            until: parsed(query, "until", parse_period)?.map(|period| period.end),
            ..self.everything()
        };
        filter
            .check()
            .map_err(|problem| HttpError::new(StatusCode::BAD_REQUEST, format!("Nothing can match: {problem}.")))?;
        Ok(filter)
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
            let mut database = Database::open_to_search(self.url).await?;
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
            Err(_) => {
                "The search took too long. Narrow it, as by tool or time. After an upgrade, the index may still be being built."
            }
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

    /// Reads one page of what a search finds.
    pub async fn page(&self, search: &mut Search<'_>, start: Start, length: u32) -> Result<AuditPage, AuditError> {
        let (found, order) = match start {
            Start::Newest => (search.page_before(None, length).await?, Order::NewestFirst),
            Start::Before(number) => (search.page_before(Some(number), length).await?, Order::NewestFirst),
            Start::After(number) => (search.page_after(number, length).await?, Order::OldestFirst),
        };
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut first = None;
        let mut last = None;
        let keep = |number: i64, record: SplitRecord| {
            if bytes >= MAX_PAGE_BYTES {
                return Err(Stop::Full);
            }
            bytes += record.size();
            first.get_or_insert(number);
            last = Some(number);
            // Who may read a record is decided by the record itself, whatever the index says.
            let names = |own: &String| ["caller", "approver"].iter().any(|field| record.fields[field] == **own);
            if self.only_caller.as_ref().is_none_or(names) {
                records.push(self.redact_for_viewer(record));
            }
            Ok(())
        };
        let onward = match search.read(&found, order, keep).await {
            Ok(()) => last.filter(|_| found.has_more),
            Err(Stop::Full) => last,
            Err(Stop::Failed(error)) => return Err(error),
        };
        Ok(match start {
            Start::Newest => AuditPage { records, older: onward, newer: None },
            Start::Before(_) => AuditPage { records, older: onward, newer: first },
            Start::After(_) => AuditPage { records: records.into_iter().rev().collect(), older: first, newer: onward },
        })
    }
}

fn parsed<T>(query: &Fields, field: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, HttpError> {
    let parsed = query.trimmed(field).map(parse).transpose();
    parsed.map_err(|problem| HttpError::new(StatusCode::BAD_REQUEST, format!("For “{field}”, {problem}.")))
}
