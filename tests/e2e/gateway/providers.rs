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
    let front = TlsFront::start("127.0.0.1", &provider.address).await;
    let stranger = TlsFront::start("127.0.0.1", &provider.address).await;
    let url = format!("https://{}", front.address);
    provider
        .answer("/.well-known/openid-configuration", Json(json!({"issuer": url, "jwks_uri": format!("{url}/keys")})));
    provider.answer("/keys", Json(KEY.jwks()));
    let trusting = acme_trusting(json!([issuer(
        json!({"url": url, "jwks": null, "tls": {"caSecret": {"name": "ca", "key": "value"}}})
    )]));
    let served = Served::start(&[trusting.clone(), secret("default", "ca", &stranger.authority)]).await;
    let caller = served.acme.with_claims(json!({"iss": url}));
    caller.list().await.assert_refused(503, "keys cannot be fetched");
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
    served
        .acme
        .with_claims(json!({"sub": "K8S:system:serviceaccount:jobs:any"}))
        .list()
        .await
        .assert_refused(401, "prefix of another issuer");
    let metadata = get(format!("http://{}/.well-known/oauth-protected-resource/t/acme/mcp", served.address)).await;
    assert_eq!(metadata.body["authorization_servers"], json!([ISSUER]));
}

/// The tenant of the manual's recipe for a provider, and the issuer's URL.
fn recipe(provider: &str) -> (Value, String) {
    let file = format!("docs/providers/{}.md", provider.to_lowercase().replace(' ', "-"));
    let page = std::fs::read_to_string(in_repository(&file)).unwrap();
    let section = page.split("## Clients that bring their own token\n").nth(1).expect(provider);
    let yaml = section.split("```").nth(1).unwrap().split_once('\n').unwrap().1;
    let tenant = tenant("acme", serde_yaml::from_str(yaml).unwrap());
    let url = tenant["spec"]["authentication"]["issuers"][0]["url"].as_str().unwrap().to_owned();
    (tenant, url)
}

#[tokio::test]
async fn each_recipe_names_a_caller_by_a_stable_id_and_gives_no_role_to_a_client_that_asks_for_it() {
    let served = Served::start(&[acme()]).await;
    for (provider, claims, assigned) in [
        (
            "Keycloak",
            json!({"aud": "toolberth", "sub": "ID", "scope": "pay"}),
            json!({"realm_access": {"roles": ["pay"]}}),
        ),
        (
            "Entra ID",
            json!({"aud": "API_CLIENT_ID", "sub": "pairwise", "oid": "ID", "scp": "pay"}),
            json!({"roles": ["pay"]}),
        ),
        (
            "Okta",
            json!({"aud": "SERVER_AUDIENCE", "sub": "login", "uid": "ID", "scp": ["pay"]}),
            json!({"groups": ["pay"]}),
        ),
        ("Auth0", json!({"aud": served.acme.url, "sub": "ID", "scope": "pay"}), json!({"permissions": ["pay"]})),
    ] {
        let (mut tenant, url) = recipe(provider);
        assert!(!check(&[tenant.clone()]).unwrap().contains("warning"), "{provider}");
        // With its keys inline, nothing is fetched from the provider's host.
        tenant["spec"]["authentication"]["issuers"][0]["jwks"] = KEY.jwks().to_string().into();
        served.reload(&[tenant, tool("pay", json!({"scopes": ["pay"]}))]).await;
        let asking = merged(claims, json!({"iss": url}));
        served.acme.with_claims(asking.clone()).call("pay", json!({})).await.assert_refused(403, "insufficient_scope");
        served.acme.with_claims(merged(asking, assigned)).call("pay", json!({})).await.success();
        assert_eq!(served.backend.last().claims()["sub"], "ID", "{provider}");
    }
}

#[test]
fn an_issuer_that_pools_scopes_with_roles_gets_a_warning() {
    let pooling = acme_trusting(json!([issuer(json!({"scopeClaims": ["scp", "roles"]}))]));
    assert_has(check(&[pooling]).unwrap(), "warning: scopeClaims has both scp and roles");
}
