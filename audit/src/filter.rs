//! Which records a search is for, and that as SQL over the columns of [`index`](crate::index).

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::connection::Parameter;

/// The characters to percent-encode in a search word, so that it matches a value as the gateway wrote it into a path.
const ENCODED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'~');
const MAX_SEARCH_WORDS: usize = 16;

/// The conditions of a search of the audit trail. A record must meet all that are set.
#[derive(Clone, Default)]
pub struct Filter {
    pub tenant: Option<String>,
    /// The caller's subject.
    pub caller: Option<String>,
    /// The subject of the caller or the approver.
    pub party: Option<String>,
    /// The subject, or part of the name, of the caller or the approver.
    pub person: Option<String>,
    pub tool: Option<String>,
    pub outcome: Option<String>,
    pub call_id: Option<String>,
    /// The id of a request for consent.
    pub request: Option<String>,
    /// Words that must all be in the target.
    pub target: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The number of the oldest record on the page before.
    pub before: Option<i64>,
}

/// An SQL `WHERE` clause, and the values for its placeholders.
#[derive(Default)]
pub(crate) struct Conditions {
    clauses: Vec<String>,
    values: Vec<SqlValue>,
}

enum SqlValue {
    Number(i64),
    Text(String),
}

impl Conditions {
    /// Adds an SQL condition, in which each `?` stands for the value.
    fn add(&mut self, clause: &str, value: SqlValue) {
        self.values.push(value);
        self.clauses.push(clause.replace('?', &format!("${}", self.values.len())));
    }

    /// The conditions joined with `AND`, or `TRUE` if there are none.
    pub fn sql(&self) -> String {
        if self.clauses.is_empty() { "TRUE".into() } else { self.clauses.join(" AND ") }
    }

    /// The values to bind to the clause's placeholders, in order.
    pub fn parameters(&self) -> Vec<Parameter<'_>> {
        let values = self.values.iter().map(|value| match value {
            SqlValue::Number(number) => Parameter::Number(*number),
            SqlValue::Text(text) => Parameter::Text(text),
        });
        values.collect()
    }
}

impl Filter {
    /// Translates the filter into SQL conditions on the search columns.
    pub(crate) fn conditions(&self) -> Conditions {
        let mut conditions = Conditions::default();
        let exact = [
            ("tenant = ?", &self.tenant),
            ("caller = ?", &self.caller),
            ("(caller = ? OR approver = ?)", &self.party),
            ("tool = ?", &self.tool),
            ("outcome = ?", &self.outcome),
            ("call_id = ?", &self.call_id),
        ];
        for (clause, text) in exact.into_iter().filter_map(|(clause, text)| Some((clause, text.as_ref()?))) {
            conditions.add(clause, SqlValue::Text(without_nul(text)));
        }
        let [since, until] = [self.since, self.until].map(|time| time.map(Timestamp::as_millisecond));
        for (clause, number) in [("time_ms >= ?", since), ("time_ms < ?", until), ("seq < ?", self.before)] {
            if let Some(number) = number {
                conditions.add(clause, SqlValue::Number(number));
            }
        }
        if let Some(person) = &self.person {
            conditions.values.push(SqlValue::Text(without_nul(person)));
            let subject = conditions.values.len();
            let clause = format!("(caller = ${subject} OR approver = ${subject} OR names LIKE lower(?) ESCAPE '!')");
            conditions.add(&clause, SqlValue::Text(like_pattern_containing(person)));
        }
        if let Some(request) = &self.request {
            let pattern = like_pattern_containing(&format!(r#""request":{}"#, serde_json::Value::from(&**request)));
            conditions
                .add("seq IN (SELECT seq FROM audit_records WHERE record LIKE ? ESCAPE '!')", SqlValue::Text(pattern));
        }
        for pattern in self.target.iter().flat_map(|words| word_patterns(words)) {
            conditions.add("words LIKE ? ESCAPE '!'", SqlValue::Text(pattern));
        }
        conditions
    }
}

/// Turns a search text into one SQL `LIKE` pattern for each word. A word may be part of a longer one, but a number
/// stands alone: `order 7` finds `/orders/7`, and not `/orders/17`.
fn word_patterns(text: &str) -> Vec<String> {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let words = decoded.split(|character: char| character.is_whitespace() || "/-_.".contains(character));
    let patterns = words.filter(|word| !word.is_empty()).take(MAX_SEARCH_WORDS).map(|word| {
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let encoded = utf8_percent_encode(word, ENCODED_IN_PATHS).to_string().to_ascii_lowercase();
        like_pattern_containing(&if is_number { format!("/{encoded}/") } else { encoded })
    });
    patterns.collect()
}

fn like_pattern_containing(text: &str) -> String {
    format!("%{}%", without_nul(text).replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

/// Replaces each NUL with U+FFFD. PostgreSQL takes no NUL, so no record has one.
fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// Parses a timestamp, a date, `today`, `yesterday`, or a duration before now. A time without an offset is in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let today = now.to_zoned(TimeZone::UTC).date();
    let in_utc = match text.to_ascii_lowercase().as_str() {
        "today" => Some(today.into()),
        "yesterday" => today.yesterday().ok().map(Into::into),
        _ => text.parse::<civil::DateTime>().ok(),
    };
    let time = (text.parse().ok())
        .or_else(|| TimeZone::UTC.to_timestamp(in_utc?).ok())
        .or_else(|| now.checked_sub(humantime::parse_duration(text).ok()?).ok());
    time.ok_or("expected a time such as 2026-12-31T09:00:00Z, a date, today, yesterday, or a duration such as 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_of_a_search_becomes_a_pattern_in_which_only_a_number_stands_alone() {
        for (search, patterns) in [
            ("Delete order 7", &["%delete%", "%order%", "%/7/%"][..]),
            ("/orders/17", &["%orders%", "%/17/%"]),
            ("work_order-v1.2", &["%work%", "%order%", "%v1%", "%/2/%"]),
            ("josé 100%", &["%jos!%c3!%a9%", "%100!%25%"]),
            ("a%20b", &["%a%", "%b%"]),
            ("%", &["%!%25%"]),
            (" _ ", &[]),
        ] {
            assert_eq!(word_patterns(search), patterns, "{search}");
        }
        assert_eq!(word_patterns(&"a ".repeat(100)).len(), MAX_SEARCH_WORDS);
    }
}
