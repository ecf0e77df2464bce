//! A real Keycloak.

use std::process::Command;

use reqwest::Method;

use super::{Process, Value, free_port, http, in_tools, json, merged, send, serves};

pub const PASSWORD: &str = "a test password";

/// The realm `acme`. Its user `planner` has the role of that name, and `viewer` has none. People sign in to the client
/// `agent`; the client `toolberth` may exchange their tokens for the audience `plans`.
pub struct Keycloak {
    pub issuer: String,
    pub url: String,
    process: Process,
}

impl Drop for Keycloak {
    /// Its script may run the server as a child, which would outlive a kill of the script.
    fn drop(&mut self) {
        let id = self.process.id();
        let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
        for child in children.split_whitespace() {
            let _ = Command::new("sh").args(["-c", &format!("kill -KILL {child}")]).status();
        }
    }
}

pub fn mapper(kind: &str, name: &str, config: Value) -> Value {
    json!({"name": name, "protocol": "openid-connect", "protocolMapper": kind, "config": merged(json!({"access.token.claim": "true"}), config)})
}

/// A user of a realm named `people`, with the roles that Keycloak gives by default too.
pub fn person_of_realm(name: &str, roles: &[&str]) -> Value {
    let roles = [roles, &["default-roles-people"]].concat();
    json!({
        "id": name, "username": name, "enabled": true, "realmRoles": roles, "firstName": "Test", "lastName": name,
        "email": format!("{name}@example.com"), "credentials": [{"type": "password", "value": PASSWORD}],
    })
}

fn client(id: &str, audience: &str, changes: Value) -> Value {
    let mappers = [
        mapper("oidc-sub-mapper", "sub", json!({})),
        mapper("oidc-audience-mapper", "aud", json!({"included.client.audience": audience})),
        mapper(
            "oidc-usermodel-realm-role-mapper",
            "roles",
            json!({"claim.name": "realm_access.roles", "multivalued": "true"}),
        ),
    ];
    merged(json!({"clientId": id, "protocolMappers": mappers, "defaultClientScopes": ["plans:read"]}), changes)
}

impl Keycloak {
    pub async fn start() -> Self {
        Self::start_on("127.0.0.1").await
    }

    /// `url` stays on loopback, since from elsewhere its administration demands HTTPS.
    pub async fn start_on(host: &str) -> Self {
        /// A Keycloak that starts may rewrite its own installation, which all tests share.
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let (_alone, port) = (STARTING.lock().await, free_port());
        let mut command = Command::new(in_tools("keycloak/bin/kc.sh"));
        command.args(["start-dev", "--db=dev-mem", &format!("--http-host={host}"), &format!("--http-port={port}")]);
        command.env("JAVA_HOME", in_tools("lib/jvm")).envs([
            ("KC_BOOTSTRAP_ADMIN_USERNAME", "admin"),
            ("KC_BOOTSTRAP_ADMIN_PASSWORD", PASSWORD),
            ("JAVA_OPTS_APPEND", "-XX:TieredStopAtLevel=1"),
        ]);
        let url = format!("http://127.0.0.1:{port}");
        let keycloak = Self { issuer: format!("{url}/realms/acme"), url, process: Process::start(&mut command) };
        serves(&format!("{}/realms/master", keycloak.url)).await;

        let user = |name: &str, roles: &[&str]| {
            json!({
                "id": name, "username": name, "enabled": true, "realmRoles": roles, "firstName": "Test", "lastName": "Account",
                "email": format!("{name}@example.com"), "credentials": [{"type": "password", "value": PASSWORD}],
            })
        };
        let realm = json!({
            "id": "acme", "realm": "acme", "enabled": true,
            "roles": {"realm": [{"name": "planner"}]},
            "users": [user("planner", &["planner"]), user("viewer", &[])],
            "clientScopes": [{"name": "plans:read", "protocol": "openid-connect"}],
            "clients": [
                client("agent", "toolberth", json!({
                    "publicClient": true, "directAccessGrantsEnabled": true, "redirectUris": ["http://127.0.0.1/callback"],
                    "attributes": {"pkce.code.challenge.method": "S256"},
                })),
                client("toolberth", "plans", json!({"secret": PASSWORD, "attributes": {"standard.token.exchange.enabled": "true"}})),
                {"clientId": "plans"},
            ],
        });
        keycloak.create("", realm).await;
        keycloak
    }

    async fn password_grant(&self, realm: &str, client: &str, user: &str) -> String {
        let request = http().post(format!("{}/realms/{realm}/protocol/openid-connect/token", self.url));
        let answer = send(request.form(&[
            ("grant_type", "password"),
            ("client_id", client),
            ("username", user),
            ("password", PASSWORD),
        ]))
        .await;
        answer.body["access_token"].as_str().unwrap_or_else(|| panic!("{}", answer.raw)).to_owned()
    }

    async fn create(&self, path: &str, resource: Value) {
        self.administer(Method::POST, path, resource).await;
    }

    /// `path` is below `/admin/realms`.
    pub async fn administer(&self, method: Method, path: &str, resource: Value) -> Value {
        let token = self.password_grant("master", "admin-cli", "admin").await;
        let request = http().request(method, format!("{}/admin/realms{path}", self.url));
        let answer = send(request.bearer_auth(token).json(&resource)).await;
        assert!(answer.status < 300, "{answer:?}");
        answer.body
    }

    pub async fn token(&self, user: &str) -> String {
        self.password_grant("acme", "agent", user).await
    }

    pub async fn sign_with_a_new_key(&self) {
        let key = json!({"name": "next", "providerId": "rsa-generated", "providerType": "org.keycloak.keys.KeyProvider", "config": {"priority": ["500"]}});
        self.create("/acme/components", key).await;
    }
}
