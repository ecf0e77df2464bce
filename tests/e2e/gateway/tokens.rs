//! Which of the tokens that a trusted issuer has signed are good for a call.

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
