//! Tokens in the shapes that identity providers give them.

use axum::Json;

use crate::harness::*;

#[tokio::test]
async fn each_providers_token_names_its_caller_scopes_and_client() {
    let served = Served::start(&[acme()]).await;
    for (provider, settings, claims) in [
        (
            "Keycloak",
            json!({"scopeClaims": ["scope", "/realm_access/roles"]}),
            json!({"aud": ["account", AUDIENCE], "scope": "read", "realm_access": {"roles": ["write"]}, "azp": "app"}),
        ),
        (
            "Entra ID",
            json!({"subjectClaim": "oid", "scopeClaims": ["scp", "roles"], "scopePrefix": "api://app/"}),
            json!({"sub": "pairwise", "oid": "alice", "scp": "read", "roles": ["write"], "appid": "app"}),
        ),
        ("Okta", json!({}), json!({"scp": ["read", "write", "two words"], "cid": "app"})),
        (
            "Auth0",
            json!({"url": "https://login.invalid/", "scopeClaims": ["scope", "https://example.com/roles"]}),
            json!({"iss": "https://login.invalid/", "scope": "read", "https://example.com/roles": ["write"], "azp": "app"}),
        ),
        (
            "granted",
            json!({"grantScopes": ["write"], "scopePrefix": "api://app/"}),
            json!({"scope": "api://app/read", "client_id": "app"}),
        ),
    ] {
        served
            .reload(&[acme_trusting(json!([issuer(settings)])), tool("get", json!({"scopes": ["read", "write"]}))])
            .await;
        served.acme.with_claims(claims).call("get", json!({})).await.success();
        let passed = served.backend.last().claims();
        assert_eq!(
            [&passed["sub"], &passed["scope"], &passed["act"]["sub"]],
            ["alice", "read write", "app"],
            "{provider}"
        );
    }
    assert_has(served.acme.with_token(None).list().await.challenge(), r#"scope="api://app/read api://app/write""#);
    assert_has(served.acme.call("get", json!({})).await.challenge(), r#"scope="api://app/read api://app/write""#);
    assert_has(
        served.acme.with_claims(json!({"iss": "https://login.invalid/"})).list().await.challenge(),
        "trailing slash",
    );
}

#[tokio::test]
async fn an_issuer_may_have_a_private_certificate_authority() {
    let provider = Backend::start().await;
    let (front, stranger) =
        (TlsFront::start("127.0.0.1", &provider.address).await, TlsFront::start("127.0.0.1", &provider.address).await);
    let url = format!("https://{}", front.address);
    provider
        .answer("/.well-known/openid-configuration", Json(json!({"issuer": url, "jwks_uri": format!("{url}/keys")})));
    provider.answer("/keys", Json(KEY.jwks()));
    let trusting = acme_trusting(json!([issuer(
        json!({"url": url, "jwks": null, "tls": {"caSecret": {"name": "ca", "key": "value"}}})
    )]));
    let served = Served::start(&[trusting.clone(), secret("default", "ca", &stranger.authority)]).await;
    let caller = served.acme.with_claims(json!({"iss": url}));
    assert_eq!(caller.list().await.status, 503);
    served.reload(&[trusting, secret("default", "ca", &front.authority)]).await;
    assert_eq!(caller.list().await.status, 200);
}

#[tokio::test]
async fn only_listed_service_accounts_get_in_each_with_its_own_scopes() {
    let cluster = "https://cluster.invalid";
    let accounts = |accounts: Value, scope: &str| {
        issuer(json!({"url": cluster, "serviceAccounts": accounts, "subjectPrefix": "k8s:", "grantScopes": [scope]}))
    };
    let issuers = json!([
        accounts(json!({"namespaces": ["agents"], "names": ["nightly"]}), "a"),
        accounts(json!({"namespaces": ["jobs"]}), "b"),
        issuer(json!({}))
    ]);
    let served = Served::start(&[
        acme_trusting(issuers),
        tool("a", json!({"scopes": ["a"]})),
        tool("b", json!({"scopes": ["b"]})),
    ])
    .await;
    let account =
        |name: &str| served.acme.with_claims(json!({"iss": cluster, "sub": format!("system:serviceaccount:{name}")}));
    assert_eq!([account("agents:nightly").names().await, account("jobs:any").names().await], [["a"], ["b"]]);
    assert_has(account("agents:other").list().await.challenge(), "does not admit the service account");
    assert_eq!(served.acme.with_claims(json!({"sub": "K8S:system:serviceaccount:jobs:any"})).list().await.status, 401);
    let metadata = get(format!("http://{}/.well-known/oauth-protected-resource/t/acme/mcp", served.address)).await;
    assert_eq!(metadata.body["authorization_servers"], json!([ISSUER]));
}
