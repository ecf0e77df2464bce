//! `helm upgrade` from the last release's chart and image, and `helm rollback` to them, under load.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::installation::Installation;
use super::traffic::Traffic;
use crate::console::Person;
use crate::destinations::accounts;
use crate::harness::*;
use crate::writes::approval::park_as;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a throwaway cluster and the last release; see docs/development.md"]
async fn on_a_throwaway_cluster_an_upgrade_from_the_last_release_and_a_rollback_fail_no_call_and_lose_nothing() {
    let chart = std::env::var("TOOLBERTH_TEST_RELEASED_CHART").expect("the folder of the last release's chart");
    let installation = Installation::prepare().await;
    let kubectl = &installation.kubectl;
    let postgres = Postgres::start_on(&installation.host()).await;
    let ingress = Balancer::start().await;
    kubectl.apply(&[namespace("toolberth")]);
    kubectl.run(&format!("-n toolberth create secret generic audit --from-literal=url={}", postgres.url));
    let values = format!("--set audit.urlSecret.name=audit,audit.urlSecret.key=url,publicUrl={}", ingress.url);
    kubectl.helm(&format!("install toolberth {chart} -n toolberth --wait --set image.tag=released {values}")).unwrap();
    installation.apply_the_example();
    ingress.send_to(&installation.callers(["anyone"]));
    let mut people = vec![SignedIn::publish(&installation, &ingress).await];
    let stored = Stored::make(&installation).await;

    let dispatcher = installation.callers(["dispatcher"]).remove(0);
    let writes = Arc::new(AtomicUsize::new(0));
    let upgrade = || installation.helm(&format!("upgrade {values}"));
    let rollback = || drop(kubectl.helm("rollback toolberth -n toolberth --wait").unwrap());
    for (step, change) in
        [("an upgrade", &upgrade as &dyn Fn()), ("a rollback", &rollback), ("a second upgrade", &upgrade)]
    {
        let arguments = json!({"before": step});
        let parked = park_as(&dispatcher, arguments.clone()).await;
        let (caller, counter) = (dispatcher.clone(), writes.clone());
        let person =
            Endpoint::new(&installation.service_address(), "people").with_token(people.last().unwrap().tokens.access());
        let traffic = Traffic::start(move |turn| match turn % 3 {
            0 => caller.keyed("touch", json!({}), &format!("key-{}", counter.fetch_add(1, Relaxed))),
            1 => caller.call_request("workorder_list", json!({})),
            _ => person.call_request("issues", json!({})),
        })
        .await;
        change();
        installation.settles().await;
        traffic.had_no_failure(step).await;

        stored.check_all_is_there(&installation).await;
        let approver = installation.demo_token("technician --scope=toolberth:approve");
        run(toolberth().args(["approvals", "approve", &dispatcher.url, &parked]).env("TOOLBERTH_TOKEN", approver), "")
            .unwrap();
        dispatcher.call("wipe", arguments).await.success();
        for person in &mut people {
            person.goes_on().await;
        }
        // What this release stores must outlast the next step too.
        people.push(people[0].another(step).await);
    }

    let writes = writes.load(Relaxed);
    let count = |outcome: &str| {
        let query = format!("SELECT COUNT(*) FROM audit_records WHERE tool = 'touch' AND outcome = '{outcome}'");
        postgres.value(&query).unwrap().trim().parse::<usize>().unwrap()
    };
    eventually("both records of each write", async || [count("started"), count("ok")] == [writes; 2]).await;
    let key = kubectl.get("-n toolberth configmap/toolberth-ca")["data"]["audit.pub"].take();
    let verify = ["audit", "verify", "--audit-url", &postgres.url, "--public-key", key.as_str().unwrap()];
    eprint!("{writes} keyed writes; {}", run(toolberth().args(verify), "").unwrap());
    for number in 0..writes {
        assert!(send(dispatcher.keyed("touch", json!({}), &format!("key-{number}"))).await.is_replay(), "{number}");
    }
    a_wrong_audit_url_fails_the_upgrade_and_reads_go_on(&installation, &postgres).await;
}

async fn a_wrong_audit_url_fails_the_upgrade_and_reads_go_on(
    installation @ Installation { kubectl, .. }: &Installation,
    postgres: &Postgres,
) {
    kubectl.run(&format!("-n toolberth create secret generic mistyped --from-literal=url={}_mistyped", postgres.url));
    let refusal = installation.try_helm("upgrade --reuse-values --set audit.urlSecret.name=mistyped").unwrap_err();
    assert_has(refusal, "toolberth-check-stores");
    assert_has(kubectl.run("-n toolberth logs job/toolberth-check-stores"), "_mistyped\" does not exist");
    installation.callers(["dispatcher"])[0].call("workorder_list", json!({})).await.success();
}

/// What the last release has stored before the load begins: resources, keys and a used-up limit.
struct Stored {
    resources: String,
    keys: Value,
}

impl Stored {
    async fn make(installation @ Installation { kubectl, .. }: &Installation) -> Self {
        kubectl.run(r#"patch agenttenant acme --type=merge --patch={"spec":{"risk":{"destructive":"Approve"}}}"#);
        installation.publish_write("touch", json!({})).await;
        let schema = json!({"type": "object", "properties": {"before": {"type": "string"}}});
        installation.publish_write("wipe", json!({"risk": "Destructive", "inputSchema": schema})).await;
        installation.publish("scarce", json!({"rateLimits": [{"requests": 1, "period": "24h"}]}), "Serving").await;
        installation.settles().await;
        eventually("both gateways to reach the stores", async || {
            let metrics = installation.metrics_of("gateway").await.concat();
            metrics.lines().filter(|line| line.starts_with("toolberth_store_up") && line.ends_with(" 1")).count() == 4
        })
        .await;

        let dispatcher = installation.callers(["dispatcher"]).remove(0);
        dispatcher.call("scarce", json!({})).await.success();
        Self { resources: installation.resources(), keys: keys(installation).await }
    }

    async fn check_all_is_there(&self, installation @ Installation { kubectl, .. }: &Installation) {
        assert_eq!((&installation.resources(), &keys(installation).await), (&self.resources, &self.keys));
        kubectl.run("wait --for=condition=Ready agenttools,agenttenants --all -A");
        let dispatcher = installation.callers(["dispatcher"]).remove(0);
        assert_has(dispatcher.call("scarce", json!({})).await.failure(), "rate limit reached");
    }
}

/// Someone with a session in an application, one in the console, and a linked account.
struct SignedIn {
    claims: Value,
    login: Provider,
    destination: Provider,
    application: Application,
    tokens: Tokens,
    in_console: Person,
    linked_token: String,
}

impl SignedIn {
    /// Applies the tenant `people`, and signs its first person in.
    async fn publish(installation @ Installation { kubectl, .. }: &Installation, ingress: &Balancer) -> Self {
        let host = installation.host();
        let login = Provider::on(Backend::start_at(&format!("{host}:0")).await, "");
        // Gateways reach a destination only through TLS. The person goes to it on loopback.
        let destination = Provider::start().await;
        let front = TlsFront::start_on(&host, &host, &destination.server.address).await;
        let url = format!("https://{}", front.address);
        let tls = json!({"caSecret": {"name": "forge", "key": "value"}});
        let changes = json!({"url": url, "oauth": {"tokenUrl": format!("{url}/token")}, "tls": tls});
        kubectl.apply(&[secret("toolberth", "forge", &front.authority)]);
        let [mut tenant, _, mut issues, _] = accounts::resources(&login, &destination, changes).try_into().unwrap();
        tenant["metadata"]["name"] = "people".into();
        issues["spec"]["tenants"] = json!(["people"]);
        kubectl.apply(&[secret("toolberth", "client", CLIENT_SECRET), tenant, issues]);
        kubectl.reaches("-n support agenttool/issues", "Serving").await;
        let application = Application::register(&Endpoint::new(&ingress.url["http://".len()..], "people")).await;
        Self::sign_in(login, destination, application, "first").await
    }

    async fn sign_in(login: Provider, destination: Provider, application: Application, name: &str) -> Self {
        let claims = json!({"sub": name});
        let in_console = Person::sign_in(&login, &application.endpoint, claims.clone()).await;
        in_console.link().await;
        let linked_token = destination.state().last_access_token.clone();
        Self { tokens: application.sign_in().await, claims, login, destination, application, in_console, linked_token }
    }

    async fn another(&self, name: &str) -> Self {
        Self::sign_in(self.login.clone(), self.destination.clone(), self.application.clone(), name).await
    }

    async fn goes_on(&mut self) {
        self.login.state().id_token = self.claims.clone();
        self.application.caller(&self.tokens).call("issues", json!({})).await.success();
        assert_eq!(self.destination.server.last().bearer(), self.linked_token);
        self.tokens = self.application.refresh(&self.tokens).await.tokens();
        assert_has(self.in_console.open("/account").await.raw, "Unlink forge");
    }
}

async fn keys(installation: &Installation) -> Value {
    get(format!("http://{}/t/acme/.well-known/jwks.json", installation.service_address())).await.body
}
