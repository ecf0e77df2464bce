//! The scopes that clients are told to ask for, and that one tool must not be able to spoil.

use axum::Json;

use crate::harness::*;

const KEYCLOAK: &str = "/realms/acme/protocol/openid-connect/token";

async fn provider(token_path: &str, scopes: &[&str]) -> Backend {
    let provider = Backend::start().await;
    let url = provider.url();
    let metadata = json!({"issuer": url, "jwks_uri": format!("{url}/keys"), "token_endpoint": url.clone() + token_path, "scopes_supported": scopes});
    provider.answer("/.well-known/openid-configuration", Json(metadata));
    provider.answer("/keys", Json(KEY.jwks()));
    provider
}

fn resources(provider: &Backend, changes: Value, scopes: &[&str]) -> Vec<Value> {
    let trusted = issuer(merged(json!({"url": provider.url(), "jwks": null}), changes));
    let tools = scopes.iter().map(|scope| tool(scope, json!({"scopes": [scope]})));
    std::iter::once(acme_trusting(json!([trusted]))).chain(tools).collect()
}

/// As the 401 has them, and the resource's metadata too.
async fn advertised(served: &Served) -> String {
    let refusal = served.acme.with_token(None).list().await;
    let scopes = refusal.challenge().split("scope=\"").nth(1).unwrap_or_default().trim_end_matches('"').to_owned();
    let metadata = get(format!("http://{}/.well-known/oauth-protected-resource/t/acme/mcp", served.address)).await;
    assert_eq!(
        metadata.body.get("scopes_supported").unwrap_or(&json!([])),
        &json!(scopes.split_whitespace().collect::<Vec<_>>())
    );
    scopes
}

#[tokio::test]
async fn a_scope_that_keycloak_does_not_know_is_left_out_and_named() {
    let keycloak = provider(KEYCLOAK, &["openid", "read"]).await;
    let served = Served::start(&resources(&keycloak, json!({}), &["typo"])).await;
    assert_eq!(advertised(&served).await, "");
    served.reload(&resources(&keycloak, json!({}), &["read", "role", "typo"])).await;
    assert_eq!(advertised(&served).await, "read");
    served.process.stderr.find("so clients are not told to ask for them: role, typo.").await;
}

#[tokio::test]
async fn a_tool_whose_scope_is_left_out_still_needs_it_and_its_challenge_does_not_ask_for_it() {
    let keycloak = provider(KEYCLOAK, &["openid"]).await;
    let served = Served::start(&resources(&keycloak, json!({"scopeClaims": ["roles"]}), &["role"])).await;
    let with = |roles: Value| served.acme.with_claims(json!({"iss": keycloak.url(), "roles": roles}));
    with(json!(["role"])).call("role", json!({})).await.success();
    let refusal = with(json!([])).call("role", json!({})).await;
    assert_has(&refusal.raw, "with the scopes: role.");
    assert!(refusal.status == 403 && !refusal.challenge().contains("scope=\""), "{}", refusal.challenge());
}

#[tokio::test]
async fn any_list_that_names_a_scope_of_the_tenant_counts_as_complete() {
    let other = provider("/token", &["openid", "api://app/read"]).await;
    let served = Served::start(&resources(&other, json!({"scopePrefix": "api://app/"}), &["read", "typo"])).await;
    assert_eq!(advertised(&served).await, "api://app/read");
}

#[tokio::test]
async fn where_the_provider_lists_no_api_all_are_advertised_with_a_warning_until_the_tenant_chooses() {
    let entra = provider("/token", &["openid", "profile", "email"]).await;
    let mut resources = resources(&entra, json!({}), &["email", "read"]);
    let served = Served::start(&resources).await;
    assert_eq!(advertised(&served).await, "email read");
    assert_eq!(served.process.stderr.count("set authentication.advertisedScopes"), 1);

    resources[0]["spec"]["authentication"]["advertisedScopes"] = json!(["read"]);
    served.reload(&resources).await;
    assert_eq!(advertised(&served).await, "read");
    assert_eq!(served.process.stderr.count("set authentication.advertisedScopes"), 1);
}

#[tokio::test]
async fn a_403_asks_for_a_tools_scope_but_never_for_a_role() {
    for (claim, asked) in [("groups", "mcp"), ("scp", "write")] {
        let mut acme = acme_trusting(json!([issuer(json!({"scopeClaims": [claim]}))]));
        acme["spec"]["authentication"]["advertisedScopes"] = json!(["mcp"]);
        let served = Served::start(&[acme, tool("edit", json!({"scopes": ["write"]}))]).await;
        assert_has(served.acme.call("edit", json!({})).await.challenge(), &format!("scope=\"{asked}\""));
    }
}

#[test]
fn check_gives_that_warning_without_asking_the_provider() {
    for url in ["https://login.microsoftonline.com/TENANT/v2.0", "https://acme.eu.auth0.com/"] {
        assert_has(check(&[acme_trusting(json!([{"url": url}]))]).unwrap(), "set authentication.advertisedScopes");
    }
}
