//! The records that a release has left in Valkey still hold. The gateway's clock is set back to when they were read.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::open::{FORMATS, resources, stored, stored_json};
use crate::destinations::accounts;
use crate::harness::*;
use crate::writes::approval::{approvals_at, lead, park_as};

/// A gateway that has the keys and the records of a release.
struct Restored {
    gateway: Embedded,
    clock: Clock,
    _valkey: Valkey,
}

/// Valkey counts rate limits by its own clock, so their records are moved forward instead.
fn with_recent_time(mut record: Vec<u8>, age_ms: i64) -> Vec<u8> {
    // The record starts with its time, as a MessagePack float.
    let time = f64::from_be_bytes(record[1..9].try_into().unwrap());
    #[allow(clippy::cast_precision_loss, reason = "exact for any age in milliseconds")]
    record[1..9].copy_from_slice(&(time + age_ms as f64).to_be_bytes());
    record
}

async fn restore(format: u8, dump: &Value, resources: &[Value]) -> Restored {
    let valkey = Valkey::start().await;
    let read_at = dump["readAt"].as_i64().unwrap();
    for (key, record) in dump["records"].as_object().unwrap() {
        let mut record = BASE64_STANDARD.decode(record.as_str().unwrap()).unwrap();
        if serde_json::from_slice::<Value>(&record).is_err() {
            record = with_recent_time(record, Timestamp::now().as_millisecond() - read_at);
        }
        redis::cmd("SET").arg(key).arg(record).exec(&mut valkey.connect()).unwrap();
    }
    let clock = Clock::stop_at(Timestamp::from_millisecond(read_at).unwrap());
    let data = stored(format, "data");
    let options = EmbeddedOptions { valkey: Some(&valkey), data: Some(&data), public_url: dump["publicUrl"].as_str() };
    Restored { gateway: Embedded::start_with(resources, options).await, clock, _valkey: valkey }
}

#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn results_are_replayed() {
    for format in FORMATS {
        let restored = restore(format, &stored_json(format, "valkey.json"), &resources()).await;
        let Embedded { acme, backend } = &restored.gateway;
        assert_eq!(send(acme.keyed("pay", json!({"n": 1}), "K")).await.success(), r#"{"receipt":7}"#);
        assert_has(send(acme.keyed("ship", json!({}), "K")).await.failure(), "500");
        assert_eq!(acme.call("pay", json!({"n": 2})).await.suppressed().1, r#"{"receipt":7}"#);
        assert!(backend.seen().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn requests_and_decisions_still_hold() {
    for format in FORMATS {
        let restored = restore(format, &stored_json(format, "valkey.json"), &resources()).await;
        let acme = &restored.gateway.acme;
        let listed = approvals_at(acme, lead(), "list").await.unwrap();
        let waiting = park_as(acme, json!({"state": "waiting"})).await;
        assert_has(listed, &waiting);
        approvals_at(acme, lead(), &format!("approve {waiting}")).await.unwrap();
        for state in ["waiting", "approved"] {
            acme.call("wipe", json!({"state": state})).await.success();
        }
        assert_has(acme.call("wipe", json!({"state": "denied"})).await.failure(), r#"Their reason: "Later""#);
    }
}

#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn a_used_up_limit_stays_used_up() {
    for format in FORMATS {
        let restored = restore(format, &stored_json(format, "valkey.json"), &resources()).await;
        assert_has(restored.gateway.acme.call("rare", json!({})).await.failure(), "rate limit reached");
    }
}

/// The provider at which people sign in, a destination, and the resources that name both. Sessions and linked accounts
/// hold these URLs, so the ports are fixed. They lie below those that other tests are given.
pub async fn login_and_destination() -> (Provider, Provider, Vec<Value>) {
    let login = Provider::on(Backend::start_at("127.0.0.1:19001").await, "");
    let destination = Provider::on(Backend::start_at("127.0.0.1:19002").await, "");
    let resources = accounts::resources(&login, &destination, json!({}));
    (login, destination, resources)
}

/// Format 1 has no sessions and no linked accounts.
#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn sessions_registered_applications_and_linked_accounts_go_on() {
    let dump = stored_json(2, "sign-in.json");
    let (login, destination, resources) = login_and_destination().await;
    let restored = restore(2, &dump, &resources).await;
    let acme = &restored.gateway.acme;
    let app = Application::named(acme, dump["clientId"].as_str().unwrap());
    let tokens = Tokens(dump["tokens"].clone());

    app.caller(&tokens).call("issues", json!({})).await.success();
    assert_eq!(destination.server.last().bearer(), dump["linkedToken"]);
    let cookies: BTreeMap<String, String> = serde_json::from_value(dump["cookies"].clone()).unwrap();
    assert_has(Visitor { cookies }.open(&acme.beside("/console/account")).await.raw, "Unlink forge");

    // By now all access tokens have run out, so the stored refresh tokens are used.
    restored.clock.advance(Duration::from_hours(2)).await;
    for provider in [&login, &destination] {
        provider.server.answer("/token", Json(json!({"token_type": "Bearer", "access_token": "renewed"})));
    }
    let refreshed = app.refresh(&tokens).await.tokens();
    app.caller(&refreshed).call("issues", json!({})).await.success();
    assert_eq!(destination.server.last().bearer(), "renewed");
}
