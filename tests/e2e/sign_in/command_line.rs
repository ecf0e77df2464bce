//! `toolberth login`, and the commands that use what it keeps.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use super::{Scene, with_sign_in};
use crate::harness::*;

/// A person's terminal, with a home folder of its own.
struct Terminal {
    home: TempDir,
    url: String,
}

impl Terminal {
    fn new(url: &str) -> Self {
        Self { home: TempDir::new().unwrap(), url: url.to_owned() }
    }

    /// `URL` among the words stands for the endpoint.
    fn command(&self, words: &str) -> Command {
        let mut command = toolberth();
        command
            .args(words.replace("URL", &self.url).split(' '))
            .env("HOME", self.home.path())
            .env_remove("XDG_STATE_HOME");
        command
    }

    fn run(&self, words: &str) -> Result<String, String> {
        run(&mut self.command(words), "")
    }

    async fn login(&self, flags: &str) -> Process {
        let mut login = Process::start(&mut self.command(&format!("login URL --no-browser{flags}")));
        let mut visitor = Visitor::default();
        let back = visitor.sign_in(&login.stderr.find("/oauth/authorize?").await).await;
        assert_eq!(visitor.open(&back.location().replace("state=", "state=x")).await.status, 400);
        assert_has(visitor.open(back.location()).await.raw, "You are signed in");
        assert!(login.exits_successfully().await);
        login
    }

    fn list_tools(&self) -> String {
        run(&mut self.command("connect URL"), r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#).unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_login_no_command_needs_a_token_until_the_logout() {
    let Scene { provider, served, .. } = Scene::with(json!({"risk": {"write": "Approve"}}), &[]).await;
    provider.state().id_token = json!({"roles": ["toolberth:approve"]});
    let terminal = Terminal::new(&served.acme.url);
    assert_has(terminal.run("approvals list URL").unwrap_err(), "run `toolberth login ");
    assert_has(terminal.list_tools(), "To sign in, run: toolberth login ");

    terminal.login(" --scope=raed").await.stderr.find("you do not have the scope raed").await;
    assert_has(terminal.login("").await.stdout.find("Signed in").await, "as alice.");
    assert_has(terminal.run("approvals list URL").unwrap(), "CALLER");
    assert_has(terminal.list_tools(), "The orders tool.");
    let sessions = terminal.run("sessions list URL").unwrap();
    assert_eq!(sessions.lines().count(), 2, "the second login has not ended the first: {sessions}");
    assert_has(sessions, "alice@example.com  Toolberth command line");

    let folder = terminal.home.path().join(".local/state/toolberth/logins");
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "json");
    let modes: Vec<_> =
        files.chain([folder]).map(|path| path.metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600, 0o700]);

    terminal.run("logout URL").unwrap();
    assert_has(terminal.run("sessions list URL").unwrap_err(), "run `toolberth login ");
    eventually("both ends", async || served.process.stdout.count("session_ended") == 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_refresh_the_login_together_until_the_provider_refuses() {
    let Scene { provider, served, .. } = Scene::with(with_sign_in(json!({"tokenLifetime": "6s"})), &[]).await;
    let terminal = Terminal::new(&format!("{}/", served.acme.url));
    terminal.login("").await;
    eventually("two refreshes", async || {
        for mut command in [(); 3].map(|()| Process::start(&mut terminal.command("sessions list URL"))) {
            assert!(command.exits_successfully().await, "{:?}", command.stderr.all());
        }
        provider.requests_to("/userinfo").len() >= 3
    })
    .await;
    provider.state().failing.insert("/token", 400);
    assert_has(
        until("the end", async || terminal.run("sessions list URL").err()).await,
        "the login has ended; run `toolberth login ",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_goes_on_with_a_token_that_still_works_while_it_cannot_be_refreshed() {
    let Scene { provider, served, .. } = Scene::start().await;
    let terminal = Terminal::new(&served.acme.url);
    terminal.login("").await;
    let folder = std::fs::read_dir(terminal.home.path().join(".local/state/toolberth/logins")).unwrap();
    let file = folder.map(|entry| entry.unwrap().path()).find(|path| path.extension().unwrap() == "json").unwrap();
    let saved: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    std::fs::write(&file, merged(saved, json!({"refreshAt": 0})).to_string()).unwrap();

    provider.state().failing.insert("/token", 502);
    assert_has(terminal.run("sessions list URL").unwrap(), "Toolberth command line");
    assert_has(served.metrics().await, r#"toolberth_sign_in_events_total{outcome="provider_failed"}"#);
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_are_revoked_by_a_name_or_an_address_that_is_one_persons_alone() {
    let Scene { app, provider, served } = Scene::start().await;
    let mut callers = Vec::new();
    for (subject, email) in [("1", "kim@example.com"), ("2", "kim.b@example.com")] {
        provider.state().id_token = json!({"sub": subject, "name": "Kim", "email": email});
        callers.push(app.caller(&app.sign_in().await));
    }
    provider.state().id_token = json!({"roles": ["toolberth:sessions"]});
    let terminal = Terminal::new(&served.acme.url);
    terminal.login("").await;
    assert_has(terminal.run("sessions revoke URL --subject Kim").unwrap_err(), "several people have this name");
    assert_has(terminal.run("sessions revoke URL --subject Lee").unwrap_err(), "no session has this subject, name");
    terminal.run("sessions revoke URL --subject KIM@example.com").unwrap();
    assert_eq!([callers[0].list().await.status, callers[1].list().await.status], [401, 200]);
    terminal.run("sessions revoke URL --subject kim").unwrap();
    assert_eq!(callers[1].list().await.status, 401);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_person_ends_one_of_their_sessions() {
    let Scene { app, served, .. } = Scene::start().await;
    let terminal = Terminal::new(&served.acme.url);
    let tokens = app.sign_in().await;
    terminal.login("").await;
    let listed: Value = serde_json::from_str(&terminal.run("sessions list URL -o json").unwrap()).unwrap();
    let session =
        listed["sessions"].as_array().unwrap().iter().find(|session| session["application"] == "Test Agent").unwrap();
    assert_has(
        terminal.run(&format!("sessions revoke URL {}", session["id"].as_str().unwrap())).unwrap(),
        "Test Agent",
    );
    app.caller(&tokens).list().await.assert_refused(401, "session has ended");
    assert_has(terminal.run("sessions list URL --all").unwrap_err(), "toolberth:sessions");
}

#[tokio::test(flavor = "multi_thread")]
async fn login_says_why_it_cannot_start() {
    let Scene { served, .. } = Scene::with(json!({}), &[tenant("plain", json!({}))]).await;
    assert_has(Terminal::new(&served.endpoint("plain").url).run("login URL").unwrap_err(), "no authentication.signIn");
    let other_name = Terminal::new(&served.acme.url.replace("127.0.0.1", "localhost"));
    assert_has(other_name.run("login URL").unwrap_err(), &format!("{}; use that URL", served.acme.url));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_at_a_view_is_good_only_there_and_the_tenants_at_every_view() {
    let Scene { served, provider: _provider, .. } = Scene::with(json!({}), &[write_tool("pay", json!({}))]).await;
    let at_view = Terminal::new(&served.acme.view("read").url);
    at_view.login("").await;
    assert_has(at_view.list_tools(), "The orders tool.");
    at_view.run("call URL orders").unwrap();
    assert_has(at_view.run(&format!("tools {}", served.acme.url)).unwrap_err(), "401");

    let at_tenant = Terminal::new(&served.acme.url);
    at_tenant.login("").await;
    let tools = at_tenant.run("tools URL/read").unwrap();
    assert!(tools.contains("orders") && !tools.contains("pay"), "{tools}");
}
