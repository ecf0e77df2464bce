//! Which of the tokens that a trusted issuer has signed are good for a call.

use axum::Json;
use jsonwebtoken::Algorithm;

use crate::harness::*;

#[track_caller]
fn assert_challenged(answer: &Answer, cause: &str) {
    assert_eq!(answer.status, 401, "{cause}: {}", answer.raw);
    assert_has(answer.challenge(), r#"error="invalid_token""#);
    assert_has(answer.challenge(), cause);
}

#[tokio::test]
async fn an_id_refresh_or_logout_token_is_no_access_token() {
    let served = Served::start(&[acme()]).await;
    for (typ, claims) in [
        ("JWT", json!({"typ": "ID"})),
        ("JWT", json!({"typ": "Refresh"})),
        ("JWT", json!({"typ": "Offline"})),
        ("JWT", json!({"typ": "Logout"})),
        ("JWT", json!({"token_use": "id"})),
        ("JWT", json!({"events": {"http://schemas.openid.net/event/backchannel-logout": {}}})),
        ("logout+jwt", json!({})),
        ("oauth-id-jag+jwt", json!({})),
    ] {
        assert_challenged(
            &served.acme.with_token(KEY.typed_token(Some(typ), claims)).list().await,
            "not an access token",
        );
    }
}

#[tokio::test]
async fn an_access_token_is_accepted_however_its_provider_types_it() {
    let served = Served::start(&[acme()]).await;
    for typ in [None, Some("JWT"), Some("at+jwt"), Some("application/AT+JWT")] {
        let token = KEY.typed_token(typ, json!({"typ": "Bearer", "nonce": "n", "at_hash": "h"}));
        assert_eq!(served.acme.with_token(token).list().await.status, 200, "{typ:?}");
    }
}

#[tokio::test]
async fn a_token_that_is_bound_to_a_key_is_no_bearer_token() {
    let served = Served::start(&[acme()]).await;
    for binding in [json!({"jkt": "thumbprint"}), json!({"x5t#S256": "thumbprint"}), json!({"jwk": KEY.jwk()})] {
        assert_challenged(&served.acme.with_claims(json!({"cnf": binding})).list().await, "bound to a key");
    }
}

#[tokio::test]
async fn any_well_formed_key_set_withdraws_the_keys_that_it_lacks() {
    let other = SigningKey::new(Algorithm::ES256);
    let many: Vec<Value> = (0..100).map(|id| merged(other.jwk(), json!({"kid": id.to_string()}))).collect();
    for keys in [json!([]), json!([merged(KEY.jwk(), json!({"use": "enc"}))]), json!(many)] {
        let provider = Backend::start().await;
        let trusted = issuer(json!({"jwks": null, "jwksUrl": provider.url() + "/keys"}));
        let served = Served::start(&[acme_trusting(json!([trusted]))]).await;
        provider.answer("/keys", Json(KEY.jwks()));
        assert_eq!(served.acme.list().await.status, 200);

        provider.answer("/keys", Json(json!({"keys": keys})));
        // A token with an unknown key makes the gateway fetch at once.
        served.acme.with_token(other.token(json!({}))).list().await;
        assert_challenged(&served.acme.list().await, "not signed by a key of its issuer");
    }
}

#[tokio::test]
async fn a_good_token_under_another_scheme_is_refused() {
    let served = Served::start(&[acme()]).await;
    for (scheme, status) in [("DPoP", 401), ("bearer", 200)] {
        let request = served.acme.with_token(None).request("tools/list", json!({}));
        assert_eq!(
            send(request.header("authorization", format!("{scheme} {}", KEY.token(json!({}))))).await.status,
            status
        );
    }
}

#[tokio::test]
async fn two_authorization_headers_are_refused() {
    let served = Served::start(&[acme()]).await;
    let request = served.acme.request("tools/list", json!({})).bearer_auth(KEY.token(json!({"sub": "bob"})));
    assert_has(send(request).await.raw, "Send one Authorization header");
}
