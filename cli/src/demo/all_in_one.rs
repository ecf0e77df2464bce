//! The whole demo in one process: the example service, an OpenID provider, a gateway, and two agents that call it.

use std::io::{IsTerminal, Write, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use prometheus::Registry;
use serde_json::json;
use toolberth_gateway::{Config, Gateway};
use toolberth_operator::compile::{Compiler, StandIn};
use toolberth_operator::files::Manifests;
use toolberth_operator::resource::{Incarnation, Key, Kind, ListedFile, Resource, ResourceContent, SecretData};
use toolberth_table::{Secret, Settings, Update};

use super::agents::{self, Agent};
use super::brief_lines::BriefLines;
use super::login::{self, SCOPES, sign_access_token};
use crate::options::{self, AllowedBackendArgs, HttpServerArgs};
use crate::process;

// The tenant's name and token issuer below must match those in the quickstart's manifest.
const QUICKSTART_MANIFEST: &str = include_str!("../../../examples/quickstart.yaml");
const QUICKSTART_TENANT: &str = "acme";
pub const QUICKSTART_TOKEN_ISSUER: &str = "https://quickstart.invalid";

/// What takes the place of the last line of the quickstart's tenant.
const DEMO_POLICY: &str = r#"    destructive: Approve
  approval: {waitFor: 8h}
  audit: {arguments: All}
  rules:
    - {name: everyone, expression: "true"}
    - name: urgent-needs-dispatcher
      expression: '!has(arguments.priority) || arguments.priority > 1 || caller.subject == "dispatcher"'
      message: Only the dispatcher may make an order most urgent.
      mode: Audit
"#;

pub async fn run(listen: SocketAddr, serving: &HttpServerArgs) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    let listener = process::listen("MCP", listen).context("choose another address with --listen")?;
    let service_listener = process::listen("work orders", (Ipv4Addr::LOCALHOST, 0).into())?;
    let url = options::local_url(listener.local_addr()?)?;
    let stand_in =
        StandIn { namespace: None, name: "workorders".into(), address: service_listener.local_addr()?.to_string() };
    let installation = options::local_installation(&url, &url, vec![stand_in], AllowedBackendArgs::default());
    let settings = installation.settings.clone();
    let secret = Secret::new(toolberth_gateway::random_text());
    let login_listener = process::listen("the demo's login", (Ipv4Addr::LOCALHOST, 0).into())?;
    let login_url = format!("http://{}", login_listener.local_addr()?);
    let login = login::Login {
        url: login_url.clone(),
        redirect_uri: settings.sign_in_redirect_uri(QUICKSTART_TENANT),
        secret: secret.clone(),
    };
    tokio::spawn(axum::serve(login_listener, login.router()).into_future());

    let mut manifests = Manifests::default();
    manifests.add(ListedFile { argument: 0, path: "quickstart.yaml".into() }, manifest(&login_url).as_bytes())?;
    manifests.resources.push(Resource {
        key: Key::new(Kind::Secret, &installation.namespace, "quickstart-login"),
        identity: Incarnation::default(),
        content: ResourceContent::Secret(SecretData {
            is_credential: true,
            values: [("secret".into(), secret.clone())].into(),
        }),
    });
    let mut compiler = Compiler::new(installation);
    manifests.resources.into_iter().for_each(|resource| compiler.set(resource));

    let service = toolberth_workorders::router(&settings.assertion_issuer(QUICKSTART_TENANT), "workorders.support");
    tokio::spawn(axum::serve(service_listener, service).into_future());
    let folder = tempfile::TempDir::new().context("cannot make a folder for the audit trail")?;
    let trail = toolberth_audit::Database::sqlite_url(&folder.path().join(crate::stores::AUDIT_FILE), true);
    let config = Config { audit_store: Some((trail, Duration::ZERO)), ..serving.config() };
    let lines: Box<dyn Write + Send> =
        if stdout().is_terminal() { Box::new(BriefLines::new(stdout())) } else { Box::new(stdout()) };
    let gateway = Gateway::new(config, &Registry::new(), lines);
    gateway.apply(Update::Snapshot(settings.clone(), compiler.compile(jiff::Timestamp::now()).changes));

    let play_until_stopped = async {
        let played = async {
            if let Err(error) = play(&settings, &login_url, &secret, folder.path()).await {
                tracing::warn!("the demo's agents have stopped: {error:#}");
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = stop => {}
            () = played => {}
        }
    };
    gateway.serve(listener, None, play_until_stopped, process::grace_period(serving.shutdown_grace)).await;
    Ok(())
}

/// Has the agents work a shift, and welcomes the user while one of them waits for an approval.
async fn play(settings: &Settings, issuer: &str, secret: &Secret, folder: &Path) -> anyhow::Result<()> {
    let endpoint = settings.endpoint_url(QUICKSTART_TENANT);
    let token = |person: &str, client: Option<&str>| {
        sign_access_token(secret, json!({"iss": issuer, "sub": person, "scope": SCOPES, "client_id": client}))
    };
    let agent = |person: &str| Agent::new(&endpoint, &token(person, Some(agents::CLIENT_ID))?, &folder.join(person));
    let dispatchers_agent = agent("dispatcher")?;
    agents::work_a_shift(&dispatchers_agent, &agent("technician")?).await?;
    let console = settings.console_url(QUICKSTART_TENANT);
    let welcome = welcome(&endpoint, &console, &token("dispatcher", None)?, &token("technician", None)?);
    dispatchers_agent.delete_when_approved("WO-2004", welcome).await
}

/// The quickstart's resources, with the demo's login as the tenant's issuer, and with [`DEMO_POLICY`].
fn manifest(login_url: &str) -> String {
    // Without metadata documents every client registers itself, so the demo needs no way to the internet.
    let sign_in = json!({
        "clientId": login::CLIENT_ID, "clientSecret": {"name": "quickstart-login", "key": "secret"},
        "clients": {"metadataHosts": []},
    });
    QUICKSTART_MANIFEST
        .replace("    destructive: Allow\n", DEMO_POLICY)
        .replace(QUICKSTART_TOKEN_ISSUER, login_url)
        .replace("  authentication:\n", &format!("  authentication:\n    signIn: {sign_in}\n"))
}

fn welcome(endpoint: &str, console: &str, dispatcher: &str, technician: &str) -> String {
    let client = json!({"mcpServers": {"workorders": {"type": "http", "url": endpoint}}});
    format!(
        r#"
For curl, these tokens last until this process stops, or eight hours. As $TECHNICIAN, the service refuses this call.

export DISPATCHER={dispatcher}
export TECHNICIAN={technician}
curl {endpoint} -H "Authorization: Bearer $DISPATCHER" -H 'Content-Type: application/json' \
  -d '{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"workorder_get","arguments":{{"id":"WO-2002"}}}}}}'

A work-order service is published at {endpoint}
Add that URL to your MCP client, and sign in as the dispatcher or the technician:
{client}

Two scripted agents have made a few calls. The dispatcher's now waits for approval to delete WO-2004.
The console is at {console}

1. Sign in as the technician, and approve that request. The agent then finishes here, with no second call.
2. Sign out, and sign in as the dispatcher. Under Audit, search for: delete WO-2004
3. Under Audit, open Usage. It shows whom the rule on trial would have stopped.

Each call adds an audit line here. Stop with Ctrl-C.
"#
    )
}
