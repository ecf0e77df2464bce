//! A tool's calls, failures and latency over the last day, as bars of an hour each.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use toolberth_audit::{Filter, Group, Grouping, State};

use super::layout::empty;
use super::search::Trail;
use super::text::milliseconds;
use super::viewer::Viewer;
use crate::runtime::clock;

const CHARTED_HOURS: u32 = 24;
const HOUR_MS: i64 = 3_600_000;
/// How long a tool's page waits for the audit store's counts. The rest of the page should not wait for a slow store.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);

/// Renders the section of a tool's page that charts its last 24 hours of calls. It is empty for anonymous viewers.
pub async fn activity(viewer: &Viewer, tool: &str) -> Markup {
    if viewer.session.is_none() {
        return html! {};
    }
    let figures = match Trail::of(viewer) {
        Some(trail) => hourly_charts(&trail, tool).await,
        None => {
            empty("This gateway has no audit store", &html! { a href=(viewer.url("/audit")) { "See how to get one" } })
        }
    };
    html! {
        div.bar {
            h2 { @if viewer.may_read_whole_trail() { "Everyone's calls" } @else { "Your calls" } " in the last 24 hours" }
            a href=(viewer.url(&format!("/audit?tool={tool}&since={}", start_of_chart()))) { "See the calls" }
        }
        (figures)
        @if Trail::of(viewer).is_some() { small { "A call is counted a moment after it ends." } }
    }
}

fn start_of_chart() -> Timestamp {
    let now = clock::now().as_millisecond();
    Timestamp::from_millisecond(now - now % HOUR_MS - i64::from(CHARTED_HOURS - 1) * HOUR_MS).unwrap_or_default()
}

/// Counts a tool's calls by the hour, and renders bar charts of its calls, failures and mean latency.
#[allow(clippy::cast_precision_loss, reason = "counts are far below 2^53")]
async fn hourly_charts(trail: &Trail, tool: &str) -> Markup {
    let since = start_of_chart();
    let start = since.as_millisecond();
    let filter = Filter { tool: Some(tool.to_owned()), since: Some(since), ..trail.everything() };
    let counting = trail.read(async |database| {
        let mut search = database.search(&filter).await?;
        let hours = search.count(Grouping::Period(Duration::from_hours(1)), 2 * CHARTED_HOURS).await?;
        Ok((hours, search.count(Grouping::Tool, 1).await?.pop().unwrap_or_default()))
    });
    let Ok(Ok((hours, day))) = tokio::time::timeout(QUERY_TIMEOUT, counting).await else {
        return empty("The figures cannot be read just now", &html! { "The audit store is away, or slow." });
    };
    if hours.is_empty() {
        return empty("No calls", &html! { "Calls, failures and latency will be plotted here." });
    }
    let latency = format!("{} overall, longest {}", milliseconds(day.mean_ms), milliseconds(day.longest_ms));
    html! {
        p.lead {
            @for (place, state) in State::OF_CALLS.into_iter().enumerate() {
                @if place > 0 { " · " }
                (day.count_of(state)) " " (state.name())
            }
        }
        div.card.charts {
            (bar_chart("Calls", &day.calls.to_string(), "", start, &hours, |hour| hour.calls as f64))
            div.bad { (bar_chart("Failures of the service", &day.failures.to_string(), "", start, &hours, |hour| hour.failures as f64)) }
            (bar_chart("Mean latency", &latency, " ms", start, &hours, |hour| hour.mean_ms.unwrap_or_default()))
        }
    }
}

/// Renders one SVG chart with a bar for each hour from `start`, in Unix milliseconds.
fn bar_chart(
    title: &str,
    headline: &str,
    unit: &str,
    start: i64,
    hours: &[Group],
    height: impl Fn(&Group) -> f64,
) -> Markup {
    let placed = hours.iter().filter_map(|hour| Some((hour.key.parse::<i64>().ok()?, height(hour))));
    let mut placed: Vec<_> = placed.filter(|(_, value)| *value > 0.0).collect();
    placed.sort_by_key(|(time, _)| *time);
    let peak = placed.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    let words = |(time, value): &(i64, f64)| format!("{:02}:00 UTC: {value:.0}{unit}", time / HOUR_MS % 24);
    let summary =
        if placed.is_empty() { "none".to_owned() } else { placed.iter().map(words).collect::<Vec<_>>().join("; ") };
    html! {
        figure {
            figcaption { strong { (title) } small { (headline) } }
            svg role="img" aria-label={ (title) " by the hour: " (summary) } viewBox={ "0 0 " (CHARTED_HOURS * 10) " 100" } preserveAspectRatio="none" {
                @for bar @ (time, value) in &placed {
                    @let size = (value / peak * 100.0).max(2.0);
                    rect x=((time - start) / HOUR_MS * 10 + 1) y=(format!("{:.1}", 100.0 - size)) width="8" height=(format!("{size:.1}")) { title { (words(bar)) } }
                }
            }
            div.bar { small { "A day ago" } small { "Tallest: " (format!("{peak:.0}")) (unit) } small { "Now" } }
        }
    }
}
