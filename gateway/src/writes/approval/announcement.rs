//! What a webhook is told of a request for approval, in a form that Slack, Mattermost and Microsoft Teams show as it is.

use serde_json::{Value, json};
use toolberth_table::WebhookEvent;

use super::legible::format_time;
use super::request::ParkedCall;
use super::story::Story;

/// Host suffixes of Microsoft Teams webhook URLs. Teams needs an Adaptive Card, and Slack and Mattermost must not get
/// one.
const TEAMS_DOMAINS: [&str; 5] =
    [".powerplatform.com", ".powerplatform.us", ".powerautomate.com", ".logic.azure.com", ".logic.azure.us"];

/// Builds the JSON body that tells a webhook of an event of a request. `webhook` is the webhook's URL.
pub fn announcement(webhook: &[u8], tenant: &str, event: WebhookEvent, story: &Story, link: Option<&str>) -> Value {
    let ParkedCall { id, caller, caller_name, tool, version, .. } = &story.call;
    let decision = story.decision();
    let caller_shown = without_markup(caller_name.as_ref().unwrap_or(caller));
    let (name, words) = match (event, decision) {
        (WebhookEvent::Decided, Some(decision)) => (
            without_markup(decision.person()),
            format!("has {} request {id} to run {tool} in tenant {tenant}.", decision.name(story.call.kind)),
        ),
        (WebhookEvent::Expired, _) => {
            (caller_shown, format!("asked to run {tool} in tenant {tenant}. Request {id} has expired."))
        }
        _ => (caller_shown, format!("asks to run {tool} in tenant {tenant}. Request {id} waits for approval.")),
    };
    let mut body = json!({
        "text": format!("`{name}` {words} {}", link.unwrap_or_default()).trim_end(), "unfurl_links": false, "unfurl_media": false,
        "event": event, "id": id, "tenant": tenant, "caller": caller, "callerName": caller_name, "tool": tool,
        "version": version, "expiresAt": format_time(story.expires), "url": link,
    });
    if let Some(decision) = decision.filter(|_| event == WebhookEvent::Decided) {
        body["state"] = decision.name(story.call.kind).into();
        body["approver"] = json!(decision.by);
        body["approverName"] = json!(decision.by_name);
        body["reason"] = json!(decision.reason);
    }
    let url = http::Uri::try_from(webhook).unwrap_or_default();
    if TEAMS_DOMAINS.iter().any(|domain| url.host().unwrap_or_default().to_ascii_lowercase().ends_with(domain)) {
        // The message goes in a `TextRun`, the one element of an Adaptive Card that does not interpret Markdown.
        let card = json!({
            "type": "AdaptiveCard", "version": "1.2",
            "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": format!("{name} {words}")}]}],
            "actions": Vec::from_iter(link.map(|link| json!({"type": "Action.OpenUrl", "title": "Review", "url": link}))),
        });
        body["type"] = "message".into();
        body["attachments"] = json!([{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]);
    }
    body
}

/// Sanitizes a person's name for a chat message, so that it makes no mention, link or markup, even from a bare domain.
/// People choose their own names.
fn without_markup(name: &str) -> String {
    let plain = name.replace('@', " at ");
    let characters = plain.chars().map(|character| match character {
        '.' => '\u{2024}',
        '-' | '_' | '\'' | ',' | '(' | ')' => character,
        _ if character.is_alphanumeric() => character,
        _ => ' ',
    });
    characters.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn announce(webhook: &str, name: &str) -> Value {
        let call = json!({
            "id": "1-2", "caller": "u1", "callerName": name, "tool": "refund", "version": "1.0.0", "risk": "Write", "requested": 0,
        });
        let story = serde_json::from_value(json!({"call": call, "expires": 0, "steps": []})).unwrap();
        announcement(webhook.as_bytes(), "acme", WebhookEvent::Requested, &story, Some("https://mcp.example/1-2"))
    }

    #[test]
    fn a_name_becomes_neither_a_mention_nor_a_link() {
        let body =
            announce("https://hooks.slack.com/x", "`\n@here <!channel> [a](http://b.example) <at>x</at> {{DATE()}}");
        let name = "at here channel a (http b\u{2024}example) at x at DATE()";
        assert_eq!(
            body["text"],
            format!(
                "`{name}` asks to run refund in tenant acme. Request 1-2 waits for approval. https://mcp.example/1-2"
            )
        );
        assert_eq!((body.get("type"), body.get("attachments")), (None, None));
    }

    #[test]
    fn teams_gets_a_card_with_a_button() {
        let body = announce("https://a.b.environment.api.powerplatform.com:443/x?sig=y", "Ada");
        let card = &body["attachments"][0]["content"];
        assert_eq!([&body["type"], &card["actions"][0]["url"]], ["message", "https://mcp.example/1-2"]);
        assert!(card["body"][0]["inlines"][0]["text"].as_str().unwrap().starts_with("Ada asks"));
    }
}
