//! The times that people type into a search.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

/// Parses a time, as [`parse_period`] does, and gives its start.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    Ok(parse_period(text)?.start)
}

/// Parses a timestamp, a date, `now`, `today`, `yesterday`, or a duration before now. A time without an offset is in UTC.
/// A day is the whole of it, and a time is the second or millisecond that it names.
pub fn parse_period(text: &str) -> Result<Range<Timestamp>, String> {
    let now = Timestamp::now();
    let today = now.to_zoned(TimeZone::UTC).date();
    let lower = text.to_ascii_lowercase();
    let local = lower.strip_suffix("utc").unwrap_or(&lower).trim();
    let day = match local {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        _ => local.parse::<civil::Date>().ok().filter(|_| !local.contains(['t', ' '])),
    };
    let in_utc = |time: civil::DateTime| TimeZone::UTC.to_timestamp(time).ok();
    let period = |start: Timestamp, length: SignedDuration| Some(start..start.checked_add(length).ok()?);
    let precision = SignedDuration::from_millis(if local.contains('.') { 1 } else { 1000 });
    let ago = if local == "now" { Ok(std::time::Duration::ZERO) } else { humantime::parse_duration(text) };
    let parsed = (day.and_then(|day| period(in_utc(day.into())?, SignedDuration::from_hours(24))))
        .or_else(|| period(text.parse().ok().or_else(|| in_utc(local.parse().ok()?))?, precision))
        .or_else(|| period(now.checked_sub(ago.ok()?).ok()?, SignedDuration::from_millis(1)));
    parsed.ok_or_else(|| {
        "expected a time such as 2026-12-31T09:00:00Z, a date, now, today, yesterday, or a duration such as 2h".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_and_a_time_from_a_row_each_cover_what_they_name() {
        for (text, start, end) in [
            ("2026-12-31", "2026-12-31T00:00:00Z", "2027-01-01T00:00:00Z"),
            ("2026-12-31 09:00:05 UTC", "2026-12-31T09:00:05Z", "2026-12-31T09:00:06Z"),
            ("2026-12-31T09:00:05.123Z", "2026-12-31T09:00:05.123Z", "2026-12-31T09:00:05.124Z"),
            ("2026-12-31T09:00:05+02:00", "2026-12-31T07:00:05Z", "2026-12-31T07:00:06Z"),
        ] {
            assert_eq!(parse_period(text), Ok(start.parse().unwrap()..end.parse().unwrap()), "{text}");
        }
        let before = Timestamp::now();
        assert!((before..=parse_time("NOW").unwrap()).contains(&before));
        assert!(
            parse_period("today").unwrap().contains(&before) || parse_period("yesterday").unwrap().contains(&before)
        );
        assert!(parse_time("soon").is_err());
    }
}
