//! Answers in NDJSON or server-sent events.

use axum::body::Body;
use futures::{StreamExt, stream};

use crate::harness::*;

const NDJSON: &str = "application/x-ndjson";
const EVENTS: &str = "text/event-stream; charset=utf-8";

fn text_and_notes(answer: &Answer) -> (&str, String) {
    (answer.success(), answer.body["result"]["structuredContent"]["toolberth.dev/notes"].to_string())
}

#[tokio::test]
async fn a_stream_that_ends_becomes_an_array_of_its_items() {
    let served = Served::start(&[acme(), tool("get", json!({}))]).await;
    for (media_type, body, expected) in [
        (NDJSON, "\u{feff}{\"id\":9007199254740993}\r\n\nplain\n[2]", r#"[{"id":9007199254740993},"plain",[2]]"#),
        (
            EVENTS,
            ": hello\n\nevent: row\nid: 7\ndata: {\"a\":\ndata: 1}\n\ndata: [DONE]\n\n",
            "[{\"event\":\"row\",\"id\":\"7\",\"data\":{\"a\":\n1}},{\"data\":\"[DONE]\"}]",
        ),
    ] {
        served.backend.answer("/get", ([("content-type", media_type)], body));
        assert_eq!(text_and_notes(&served.acme.call("get", json!({})).await), (expected, "null".into()));
    }
}

#[tokio::test]
async fn a_stream_that_goes_on_gives_its_whole_items_until_a_limit_and_says_so() {
    let limits = json!({"backend": {"timeout": "2s", "http": {"path": "/it"}}, "response": {"maxSize": "20"}});
    let served = Served::start(&[acme(), tool("get", limits.clone()), write_tool("post", limits)]).await;
    let start_with = |start: &'static str| {
        served.backend.on("/it", move |_| async move {
            (
                [("content-type", NDJSON)],
                Body::from_stream(stream::iter([Ok::<_, String>(start)]).chain(stream::pending())),
            )
        });
    };
    for (start, expected, cause) in [
        ("1\n22\n33", "[1,22]", "was still open after 2s"),
        ("1111111\n2222222\n3333333\n", "[1111111,2222222]", "reached the limit of 20 bytes"),
    ] {
        start_with(start);
        let (read, write) =
            tokio::join!(served.acme.call("get", json!({})), served.acme.call("post", json!({"start": start})));
        for (answer, is_write) in [(read, false), (write, true)] {
            let (text, notes) = text_and_notes(&answer);
            assert_eq!((text, notes.contains("may not have finished. Do not repeat")), (expected, is_write));
            assert_has(notes, &format!("The answer is incomplete: its stream {cause}"));
        }
    }
}

#[tokio::test]
async fn redaction_reaches_each_item_and_withholds_text_that_it_cannot_read() {
    let served = Served::start(&[acme(), tool("get", json!({"response": {"redact": ["$.phone"]}}))]).await;
    for (media_type, start, end) in [(NDJSON, "", "\n"), (EVENTS, "data: ", "\n\n")] {
        served.backend.answer("/get", ([("content-type", media_type)], format!(r#"{start}{{"phone":"555"}}{end}"#)));
        assert_has(served.acme.call("get", json!({})).await.success(), r#"{"phone":"[redacted]"}"#);
        served.backend.answer("/get", ([("content-type", media_type)], format!("{start}phone 555{end}")));
        assert_has(served.acme.call("get", json!({})).await.failure(), "is not the JSON that the tool expects");
    }
}
