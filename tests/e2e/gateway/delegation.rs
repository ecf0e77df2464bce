//! What a backend learns of the caller, in each mode.

use std::collections::HashMap;

use axum::Json;
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;

use crate::harness::*;

fn using(name: &str, auth: Value) -> Value {
    tool(name, json!({"backend": {"auth": auth}}))
}

fn exchange(audience: &str) -> Value {
    json!({"mode": "Exchange", "exchange": {"audience": audience}})
}

fn api_key(changes: Value) -> Value {
    merged(json!({"mode": "Secret", "secret": {"name": "key", "key": "value"}}), changes)
}

fn token_endpoint(provider: &Backend, changes: Value) -> Value {
    let endpoint = json!({
        "tokenUrl": provider.url() + "/token", "clientId": "gateway", "clientSecret": {"name": "client", "key": "value"},
        "audiences": {"orders": ["support"], "stock": ["support"], "payroll": ["finance"]},
    });
    merged(endpoint, changes)
}

fn form(seen: &Seen) -> HashMap<String, String> {
    reqwest::Url::parse(&format!("form:?{}", seen.body)).unwrap().query_pairs().into_owned().collect()
}

#[tokio::test]
async fn exchanges_are_merged_and_cached_for_each_caller_and_audience() {
    let provider = Backend::start().await;
    provider.on("/token", |seen| async move {
        let form = form(&seen);
        let subject = unverified_claims(&form["subject_token"])["sub"].as_str().unwrap().to_owned();
        Json(json!({"access_token": format!("{subject}-at-{}", form["audience"]), "expires_in": if subject == "brief" { 1 } else { 300 }}))
    });
    let served = Served::start(&[
        tenant("acme", json!({"tokenExchange": [token_endpoint(&provider, json!({}))]})),
        secret("default", "client", "p:w\n"),
        using("orders", exchange("orders")),
        using("stock", exchange("stock")),
        using("payroll", exchange("payroll")),
    ])
    .await;
    assert_eq!(served.acme.names().await, ["orders", "stock"]);
    served.process.stderr.find("DelegationRefused").await;

    for answer in join_all((0..20).map(|_| served.acme.call("orders", json!({})))).await {
        answer.success();
    }
    assert_eq!((provider.seen().len(), served.backend.last().bearer()), (1, "alice-at-orders"));
    assert_eq!(provider.last().header("authorization"), Some("Basic Z2F0ZXdheTpwJTNBdw=="));
    served.acme.call("stock", json!({})).await.success();
    assert_eq!(served.backend.last().bearer(), "alice-at-stock");
    let brief = served.acme.with_claims(json!({"sub": "brief"}));
    brief.call("orders", json!({})).await.success();
    assert_eq!((provider.seen().len(), served.backend.last().bearer()), (3, "brief-at-orders"));
    eventually("a fresh exchange", async || {
        brief.call("orders", json!({})).await.success();
        provider.seen().len() == 4
    })
    .await;
    served.backend.answer("/stock", StatusCode::UNAUTHORIZED);
    eventually("a rejected token to be replaced", async || {
        assert_has(served.acme.call("stock", json!({})).await.failure(), "HTTP 401");
        provider.seen().len() == 5
    })
    .await;
}

#[tokio::test]
async fn an_exchange_tells_an_outage_from_a_refusal_and_finds_how_the_provider_takes_its_secret() {
    let provider = Backend::start().await;
    let served = Served::start(&[
        tenant("acme", json!({"tokenExchange": [token_endpoint(&provider, json!({}))]})),
        secret("default", "client", "word"),
        using("orders", exchange("orders")),
    ])
    .await;
    let call_as = async |name: &str| served.acme.with_claims(json!({"sub": name})).call("orders", json!({})).await;
    for (status, body, words) in [
        (400, r#"{"error": "temporarily_unavailable"}"#, "Try again later"),
        (408, "", "Try again later"),
        (404, "<html>No route</html>", "Try again later"),
        (403, r#"{"error": "access_denied"}"#, "(access_denied). Do not retry"),
        (401, r#"{"error": "invalid_client"}"#, "(invalid_client). Do not retry"),
    ] {
        provider.answer("/token", (StatusCode::from_u16(status).unwrap(), body));
        assert_has(call_as(&status.to_string()).await.failure(), words);
    }

    provider.on("/token", async |seen| match form(&seen).get("client_secret") {
        Some(secret) if secret == "word" => (StatusCode::OK, r#"{"access_token": "exchanged"}"#),
        _ => (StatusCode::UNAUTHORIZED, r#"{"error": "invalid_client"}"#),
    });
    call_as("ann").await.success();
    let requests = provider.seen().len();
    call_as("bo").await.success();
    assert_eq!((provider.seen().len(), provider.last().header("authorization")), (requests + 1, None));
}

#[tokio::test]
async fn on_behalf_of_has_entras_form_and_gets_only_its_own_issuers_tokens() {
    let provider = Backend::start().await;
    provider.answer("/token", Json(json!({"access_token": "issued", "expires_in": "3599"})));
    let partner = issuer(json!({"url": "https://partner.invalid", "subjectPrefix": "partner:"}));
    let endpoint = token_endpoint(
        &provider,
        json!({"grant": "OnBehalfOf", "issuer": ISSUER, "audiences": {"api://orders": ["support"]}}),
    );
    let trusting = tenant(
        "acme",
        json!({"authentication": {"issuers": [issuer(json!({})), partner]}, "tokenExchange": [endpoint]}),
    );
    let served =
        Served::start(&[trusting, secret("default", "client", "pw"), using("get", exchange("api://orders"))]).await;

    let stranger = served.acme.with_claims(json!({"iss": "https://partner.invalid"}));
    assert_has(stranger.call("get", json!({})).await.failure(), "your identity provider");
    assert!(provider.seen().is_empty());
    let token = KEY.token(json!({}));
    served.acme.with_token(token.clone()).call("get", json!({})).await.success();
    assert_eq!(
        json!(form(&provider.last())),
        json!({
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "requested_token_use": "on_behalf_of",
            "assertion": token, "scope": "api://orders/.default", "client_id": "gateway", "client_secret": "pw",
        })
    );
}

#[tokio::test]
async fn passthrough_needs_the_tenants_consent_and_follows_its_withdrawal() {
    let passing = using("get", json!({"mode": "Passthrough"}));
    let token = KEY.token(json!({}));
    let consenting = |namespace: &str| tenant("acme", json!({"tokenPassthrough": {"namespaces": [namespace]}}));
    let served = Served::start(&[consenting("support"), passing.clone()]).await;
    served.acme.with_token(token.clone()).call("get", json!({})).await.success();
    assert_eq!(served.backend.last().bearer(), token);
    served.reload(&[consenting("finance"), passing]).await;
    assert_eq!(served.acme.call("get", json!({})).await.error(), (200, -32602));
    served.process.stderr.find("add it to spec.tokenPassthrough").await;
}

#[tokio::test]
async fn tenants_of_the_same_people_share_a_service_that_is_told_their_names() {
    let sudo = api_key(json!({"callerHeader": {"name": "Sudo", "claim": "sub"}}));
    let shared = merged(using("get", sudo), json!({"spec": {"tenants": ["acme", "other"]}}));
    let served = Served::start(&[acme(), tenant("other", json!({})), secret("support", "key", "k"), shared]).await;
    for tenant in ["acme", "other"] {
        served.endpoint(tenant).call("get", json!({})).await.success();
    }
}

#[tokio::test]
async fn a_key_goes_only_with_a_name_that_no_other_issuer_or_tenant_can_yield() {
    let partner = "https://partner.invalid";
    let issuers = json!([issuer(json!({})), issuer(json!({"url": partner, "subjectPrefix": "p-"}))]);
    let sudo = api_key(json!({"secret": {"header": "X-Key"}, "callerHeader": {"name": "Sudo", "claim": "login"}}));
    let resources = |key: &str| {
        let shared = merged(using("get", sudo.clone()), json!({"spec": {"tenants": ["acme", "other"]}}));
        let strangers = json!({"authentication": {"issuers": [issuer(json!({"url": "https://other.invalid"}))]}});
        [acme_trusting(issuers.clone()), tenant("other", strangers), secret("support", "key", key), shared]
    };
    let served = Served::start(&resources("first\n")).await;
    let call = async |claims: Value| served.acme.with_claims(claims).call("get", json!({})).await;
    for login in [
        Value::Null,
        json!(""),
        json!("P-bob"),
        json!("bob\r\nSudo: root"),
        json!(" root"),
        json!("a,root"),
        json!(["root"]),
    ] {
        assert_has(call(json!({"login": login})).await.failure(), "needs your name from the claim login");
    }
    assert!(served.backend.seen().is_empty());
    call(json!({"iss": partner, "login": "bob"})).await.success();
    let seen = served.backend.last();
    assert_eq!(["sudo", "x-key", "authorization"].map(|name| seen.header(name)), [Some("p-bob"), Some("first"), None]);
    assert!(served.endpoint("other").names().await.is_empty());
    served.process.stderr.find("CallerNameConflict").await;

    served.reload(&resources("second")).await;
    call(json!({"login": "bob"})).await.success();
    assert_eq!(served.backend.last().header("x-key"), Some("second"));
}

#[tokio::test]
async fn a_backends_certificate_must_have_its_authority_and_its_name() {
    let backend = Backend::start().await;
    let front = TlsFront::start("orders.example", &backend.address).await;
    let secure = |name: &str, host: &str, tls: Value| {
        tool(name, json!({"backend": {"service": {"name": "secure"}, "host": host, "tls": tls}}))
    };
    let private = json!({"caSecret": {"name": "ca", "key": "value"}});
    let resources = [
        acme(),
        secret("support", "ca", &front.authority),
        secure("good", "orders.example:8443", private.clone()),
        secure("misnamed", "other.example", private),
        secure("public", "orders.example", json!({})),
    ];
    let served = Served::start_with(&resources, &[&format!("--service=secure={}", front.address)]).await;
    served.acme.call("good", json!({})).await.success();
    for name in ["misnamed", "public"] {
        assert_has(served.acme.call(name, json!({})).await.failure(), "cannot be reached");
    }
    assert_eq!(backend.seen().len(), 1);
}

#[tokio::test]
async fn no_credential_shows_anywhere_though_backends_and_the_provider_echo_it() {
    let provider = Backend::start().await;
    let token = KEY.token(json!({}));
    provider.on("/token", |seen| async move {
        let echo = json!({"error": seen.body, "error_description": seen.header("authorization")});
        let is_granted = form(&seen)["audience"] == "orders";
        if is_granted {
            (StatusCode::OK, Json(json!({"access_token": "MARKER/opaque+token"})))
        } else {
            (StatusCode::BAD_REQUEST, Json(echo))
        }
    });
    let modes = [
        ("assertion", json!({})),
        ("exchange", exchange("orders")),
        ("refused", exchange("stock")),
        ("passthrough", json!({"mode": "Passthrough"})),
        ("key", api_key(json!({}))),
        ("none", json!({"mode": "None"})),
    ];
    let consents = json!({"tokenExchange": [token_endpoint(&provider, json!({}))], "tokenPassthrough": {"namespaces": ["support"]}});
    let mut resources = vec![
        tenant("acme", consents),
        secret("default", "client", "MARKER-client"),
        secret("support", "key", "MARKER\"key/"),
    ];
    resources.extend(modes.clone().map(|(name, auth)| using(name, auth)));
    resources.extend([
        secret("support", "broken", "MARKER\nlines"),
        using("broken", api_key(json!({"secret": {"name": "broken"}}))),
    ]);
    let served = Served::start(&resources).await;

    let mut shown = String::new();
    for (status, media_type) in [
        (StatusCode::OK, "application/json"),
        (StatusCode::CREATED, "text/plain"),
        (StatusCode::UNAUTHORIZED, "text/html"),
    ] {
        for (name, _) in &modes {
            served.backend.on(&format!("/{name}"), move |seen| async move {
                let sent = seen.header("authorization").unwrap_or_default();
                let in_url = reqwest::Url::parse_with_params("echo:", [("sent", sent)]).unwrap().to_string();
                (status, [("content-type", media_type)], json!([sent, in_url]).to_string())
            });
            let answer = served.acme.with_token(token.clone()).call(name, json!({})).await.raw;
            assert_eq!(answer.contains("[redacted]"), !["refused", "none"].contains(name), "{answer}");
            shown += &answer;
        }
    }
    served.audit_line(3 * modes.len() - 1).await;
    shown.extend([served.metrics().await, served.process.stdout.all().concat(), served.process.stderr.all().concat()]);
    shown += &run(toolberth().args(["check", "-f"]).arg(served.file()), "").unwrap_err();
    let assertion = served.backend.seen()[0].bearer().to_owned();
    for marker in ["MARKER", token.rsplit('.').next().unwrap(), assertion.rsplit('.').next().unwrap()] {
        assert!(!shown.contains(marker), "{marker} in {shown}");
    }
}

#[tokio::test]
async fn a_token_that_has_just_expired_is_challenged_instead_of_being_sent_on() {
    let provider = Backend::start().await;
    let consents = json!({"tokenExchange": [token_endpoint(&provider, json!({}))], "tokenPassthrough": {"namespaces": ["support"]}});
    let served = Served::start(&[
        tenant("acme", consents),
        secret("default", "client", "pw"),
        using("exchange", exchange("orders")),
        using("passthrough", json!({"mode": "Passthrough"})),
        using("assertion", json!({})),
    ])
    .await;
    let caller = served.acme.with_claims(json!({"exp": jsonwebtoken::get_current_timestamp() - 1}));
    for name in ["exchange", "passthrough"] {
        let answer = caller.call(name, json!({})).await;
        assert_eq!(answer.status, 401, "{}", answer.raw);
        assert_has(answer.challenge(), r#"error="invalid_token", error_description="The token has expired""#);
    }
    assert!(provider.seen().is_empty() && served.backend.seen().is_empty());
    caller.call("assertion", json!({})).await.success();
}

/// What the model reads when a service that got this prefix and key answers with the text.
async fn echoed(prefix: &str, key: &str, text: &str) -> String {
    let keyed = using("get", api_key(json!({"secret": {"prefix": prefix}})));
    let served = Served::start(&[acme(), secret("support", "key", key), keyed]).await;
    served.backend.answer("/get", text.to_owned());
    served.acme.call("get", json!({})).await.success().to_owned()
}

#[tokio::test]
async fn the_user_name_of_a_basic_credential_is_scrubbed_only_where_it_is_the_key() {
    for (pair, text, shown) in [
        ("reporting:correct-horse", "/reporting/2030 correct-horse", "/reporting/2030 [redacted]"),
        ("reporting:hunter2", "reporting hunter2", "reporting [redacted]"),
        ("reporting:größe€99", r"gr\u00f6\u00DFe\u20ac99 gr%C3%B6%C3%9Fe%E2%82%AC99", "[redacted] [redacted]"),
        (
            "reporting-service-account:hunter2",
            "reporting-service-account hunter2",
            "reporting-service-account [redacted]",
        ),
        ("sk_live_0123456789abcdef:secret", "sk_live_0123456789abcdef secret", "[redacted] [redacted]"),
        ("sk_live_1234:", "sk_live_1234", "[redacted]"),
        ("sk_live_1234:X", "X sk_live_1234", "X [redacted]"),
        ("sk_live_1234:api_token", "api_token sk_live_1234", "api_token [redacted]"),
    ] {
        assert_eq!(echoed("Basic ", &BASE64_STANDARD.encode(pair), text).await, shown, "{pair}");
    }
}

#[tokio::test]
async fn a_short_password_is_scrubbed_only_as_a_whole_word() {
    let text = r"administrator sysadmin admin u%3Aadmin \nadmin";
    let shown = r"administrator sysadmin [redacted] u%3A[redacted] \n[redacted]";
    assert_eq!(echoed("Basic ", &BASE64_STANDARD.encode("svc:admin"), text).await, shown);
}

#[tokio::test]
async fn json_stays_valid_when_a_secret_is_echoed_as_a_number() {
    let shown = echoed("Basic ", &BASE64_STANDARD.encode("svc:1234"), r#"{"id":912345,"pin":1234,"s":"a 1234"}"#).await;
    assert_eq!(shown, r#"{"id":912345,"pin":"[redacted]","s":"a [redacted]"}"#);
}

#[tokio::test]
async fn a_long_value_of_a_cookie_is_scrubbed_whatever_its_name() {
    assert_eq!(
        echoed("", "a=abcdef0123456789; theme=darkness", "abcdef0123456789 darkness").await,
        "[redacted] darkness"
    );
}

#[tokio::test]
async fn an_assertion_is_no_token_at_the_gateway() {
    let served = Served::start(&[acme(), tool("get", json!({}))]).await;
    served.acme.call("get", json!({})).await.success();
    served
        .acme
        .with_token(served.backend.last().bearer().to_owned())
        .list()
        .await
        .assert_refused(401, "does not trust the token's issuer");
}

#[tokio::test]
async fn the_part_of_a_secret_after_its_scheme_is_scrubbed_on_its_own() {
    let basic = format!("Basic {}", BASE64_STANDARD.encode("reporting:5f1c09ab77"));
    for key in [
        "token 5f1c09ab77",
        &basic,
        r#"Token token="5f1c09ab77""#,
        "ApiKey reporting:5f1c09ab77",
        "team=reporting; session=5f1c09ab77",
    ] {
        assert_eq!(echoed("", key, "token of reporting: 5f1c09ab77").await, "token of reporting: [redacted]", "{key}");
    }
}

#[tokio::test]
async fn the_longest_key_that_a_secret_may_hold_is_sent_and_scrubbed() {
    let key = format!("start{}end", "a+/-".repeat(2046));
    assert_eq!(echoed("", &key, &format!("<{key}>")).await, "<[redacted]>");
}
