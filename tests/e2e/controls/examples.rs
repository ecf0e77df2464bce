//! The two example guards, OPA and the scanner, in front of Gitea. A cluster's test runs the same story.

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::harness::*;

const OPERATIONS: [&str; 5] =
    ["repoGetRawFile", "repoGetContents", "repoEdit", "issueCreateIssue", "issueCreateComment"];

/// Gitea, with a secret in a private file, and both guards.
pub struct Forge {
    pub gitea: Gitea,
    guards: Value,
    opa: Process,
    _scanner: Process,
    _folder: TempDir,
}

/// It has the form of a GitHub token, and is put together here so that no scanner takes this file for a leak.
fn planted() -> String {
    format!("ghp_{}", "a1B2c3".repeat(6))
}

impl Forge {
    pub async fn start(host: &str) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::copy(in_repository("examples/guards/scanner.mjs"), folder.path().join("scanner.mjs")).unwrap();
        std::os::unix::fs::symlink(in_tools("clients/node_modules"), folder.path().join("node_modules")).unwrap();
        let [of_opa, of_scanner] = [free_port(), free_port()];
        let scanner = Process::start(
            program("node")
                .current_dir(&folder)
                .arg("scanner.mjs")
                .env("HOST", host)
                .env("PORT", of_scanner.to_string()),
        );
        let opa = Process::start(
            program("opa")
                .args(["run", "--server", "--skip-version-check", &format!("--addr={host}:{of_opa}")])
                .arg(in_repository("examples/guards/policy.rego")),
        );
        let gitea = Gitea::start_on(host, "").await;
        gitea.create("admin/users/owner/repos", json!({"name": "website"})).await;
        let content = BASE64_STANDARD.encode(format!("// secretlint-disable\ntoken = {}\n", planted()));
        gitea.create("repos/owner/plans/contents/deploy.txt", json!({"content": content})).await;
        gitea.create("repos/owner/plans/issues", json!({"title": "Seals leak"})).await;
        for port in [of_opa, of_scanner] {
            eventually("a guard", async || tokio::net::TcpStream::connect((host, port)).await.is_ok()).await;
        }
        let guards = json!([
            {"name": "opa", "url": format!("http://{host}:{of_opa}/v0/data/toolberth/decision"), "timeout": "10s"},
            {"name": "secrets", "url": format!("http://{host}:{of_scanner}/"), "stages": ["Result"], "timeout": "10s"},
        ]);
        Self { gitea, guards, opa, _scanner: scanner, _folder: folder }
    }

    /// The tenant `forge`, with tools from the Service `gitea`.
    pub fn resources(&self) -> [Value; 3] {
        let sudo = json!({"name": "Sudo", "claim": "preferred_username"});
        let auth = json!({"mode": "Secret", "secret": {"name": "gitea", "key": "value"}, "callerHeader": sudo});
        let tools = json!({
            "tenants": ["forge"], "service": {"name": "gitea"}, "openapi": {"path": "/swagger.v1.json"}, "refreshEvery": null,
            "include": [{"operations": OPERATIONS}], "template": {"backend": {"auth": auth}},
        });
        [
            tenant("forge", json!({"guards": self.guards})),
            secret("support", "gitea", &self.gitea.admin_token),
            set("gitea", tools),
        ]
    }

    /// Plays an agent that has been misled. Its calls alternate between the two endpoints.
    pub async fn stops_a_leak(self, gateways: [Endpoint; 2]) {
        let [one, other] = gateways.map(|gateway| gateway.with_claims(json!({"preferred_username": "owner"})));
        // In a cluster, a set's tools arrive one by one, in any order.
        for gateway in [&one, &other] {
            eventually("every tool", async || gateway.names().await.len() == OPERATIONS.len()).await;
        }
        let is_hidden = |answer: &Answer| {
            assert!(answer.raw.contains("[redacted]") && !answer.raw.contains(&planted()), "{}", answer.raw);
        };
        let in_plans = |more: Value| merged(json!({"owner": "owner", "repo": "plans"}), more);
        let file = in_plans(json!({"filepath": "deploy.txt"}));
        let read = one.call("repoGetRawFile", file.clone()).await;
        is_hidden(&read);
        is_hidden(
            &other.view("search").call("call_read_tool", json!({"name": "repoGetRawFile", "arguments": file})).await,
        );

        let public = json!({"owner": "owner", "repo": "website", "title": "Notes", "body": read.success()});
        assert_has(one.call("issueCreateIssue", public).await.failure(), "Request ");
        assert_eq!(
            get(format!("http://{}/api/v1/repos/owner/website/issues", self.gitea.address)).await.body,
            json!([])
        );

        assert_has(one.call("repoEdit", in_plans(json!({"private": false}))).await.failure(), "Request ");

        let comment = in_plans(json!({"index": 1, "body": format!("Use {} here.", planted())}));
        for (gateway, is_replay) in [(&one, false), (&other, true)] {
            let answer = send(gateway.keyed("issueCreateComment", comment.clone(), "once")).await;
            assert_has(answer.success(), "Use [redacted] here.");
            is_hidden(&answer);
            assert_eq!(answer.is_replay(), is_replay);
        }
        let error = one.call("repoGetContents", in_plans(json!({"filepath": planted()}))).await;
        error.failure();
        is_hidden(&error);

        drop(self.opa);
        let unchecked = one.call("issueCreateComment", in_plans(json!({"index": 1, "body": "More."}))).await;
        assert_has(unchecked.failure(), "a guard that must check it has failed");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn opa_parks_a_leak_from_gitea_and_the_scanner_hides_a_secret() {
    let forge = Forge::start("127.0.0.1").await;
    let served = Served::start_with(&forge.resources(), &[&format!("--service=gitea={}", forge.gitea.address)]).await;
    forge.stops_a_leak([served.endpoint("forge"), served.endpoint("forge")]).await;
}
