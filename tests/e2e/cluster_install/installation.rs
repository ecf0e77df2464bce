//! Installs the chart and the example in a cluster with real pods.

use std::os::unix::fs::PermissionsExt;

use jsonwebtoken::{EncodingKey, Header};
use tempfile::TempDir;

use crate::harness::*;

pub const DEFAULT_IMAGE: &str = concat!("toolberth:", env!("CARGO_PKG_VERSION"));

/// Removes what the test made. It exists only once none of that was found to be there already.
pub struct Installation {
    pub kubectl: Kubectl,
    pub image: String,
    /// What the quickstart's tokens are signed with.
    pub login: String,
    /// The cluster exists for this test alone, which runs inside its network.
    pub is_throwaway: bool,
    volume: TempDir,
}

impl Installation {
    /// Installs nothing yet.
    pub async fn prepare() -> Self {
        let kubectl =
            Kubectl { config: None, context: std::env::var("TOOLBERTH_TEST_CONTEXT").expect("a kubectl context") };
        let existing = until("the last test's namespaces to go", async || {
            let ours =
                "namespace/toolberth namespace/support crd/agenttools.toolberth.dev crd/agenttenants.toolberth.dev";
            Some(kubectl.run(&format!("get {ours} --ignore-not-found"))).filter(|found| !found.contains("Terminating"))
        })
        .await;
        assert_eq!(existing, "", "this test would delete these, so it will not run beside them");
        let installation = Self {
            is_throwaway: kubectl.context == "node" && std::env::var_os("TOOLBERTH_TEST_NODE").is_some(),
            kubectl,
            image: std::env::var("TOOLBERTH_TEST_IMAGE").unwrap_or(DEFAULT_IMAGE.into()),
            login: fastrand::u128(1 << 127..).to_string(),
            volume: TempDir::new().unwrap(),
        };
        if installation.is_throwaway {
            installation.provide_a_volume();
        }
        installation
    }

    /// The node's own address, at which pods reach what the test runs.
    pub fn host(&self) -> String {
        self.kubectl.run("get nodes -o jsonpath={.items[0].status.addresses[0].address}")
    }

    /// A Service in `support` that has no pods, and leads to this port of the node.
    pub fn serve_from_the_node(&self, name: &str, port: u16) {
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": name, "namespace": "support", "labels": {"kubernetes.io/service-name": name}},
            "ports": [{"name": "http", "port": port}], "endpoints": [{"addresses": [self.host()]}],
        });
        self.kubectl.apply(&[service(name, json!({"selector": null})), slice]);
    }

    /// Applies the quickstart's tenant, service and tools, and waits until they are ready.
    pub fn apply_the_example(&self) {
        let Self { kubectl, image, login, .. } = self;
        kubectl.run(&format!("-n toolberth create secret generic quickstart-login --from-literal=secret={login}"));
        kubectl.run("-n toolberth label secret quickstart-login toolberth.dev/credential=true");
        let example = std::fs::read_to_string(in_repository("examples/quickstart.yaml")).unwrap();
        kubectl.try_run("apply -f -", &example.replace(DEFAULT_IMAGE, image)).unwrap();
        kubectl.run("-n support rollout status deployment/workorders --timeout=3m");
        kubectl.run("-n support wait --for=condition=Ready agenttools --all --timeout=3m");
    }

    fn provide_a_volume(&self) {
        self.kubectl.run("delete persistentvolume valkey --ignore-not-found");
        std::fs::set_permissions(&self.volume, PermissionsExt::from_mode(0o777)).unwrap();
        let spec = json!({"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": self.volume.path()}});
        self.kubectl.apply(&[
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "valkey"}, "spec": spec}),
        ]);
    }

    pub fn helm(&self, verb_and_values: &str) {
        self.try_helm(verb_and_values).unwrap();
    }

    pub fn try_helm(&self, verb_and_values: &str) -> Result<String, String> {
        let (name, tag) = self.image.rsplit_once(':').unwrap();
        let image = if self.image == DEFAULT_IMAGE {
            String::new()
        } else {
            format!("--set-string image.repository={name},image.tag={tag}")
        };
        let chart = charts().join("toolberth");
        self.kubectl.helm(&format!("{verb_and_values} toolberth {} -n toolberth --wait {image}", chart.display()))
    }

    /// Of one component, those that are stopping included.
    pub fn pods(&self, component: &str) -> Vec<Value> {
        let list = self.kubectl.get(&format!("-n toolberth pods -l app.kubernetes.io/component={component}"));
        list["items"].as_array().unwrap().clone()
    }

    pub async fn metrics_of(&self, component: &str) -> Vec<String> {
        let urls = self
            .pods(component)
            .into_iter()
            .map(|pod| format!("http://{}:9090/metrics", pod["status"]["podIP"].as_str().unwrap()));
        futures::future::join_all(urls.map(async |url| get(url).await.raw)).await
    }

    /// Waits until both Deployments have two pods and no others, and both gateways follow the leader.
    pub async fn settles(&self) {
        for component in ["operator", "gateway"] {
            self.kubectl.run(&format!("-n toolberth rollout status deployment/toolberth-{component} --timeout=3m"));
            eventually("two ready pods", async || {
                let is_ready = |pod: &Value| {
                    pod["metadata"]["deletionTimestamp"].is_null()
                        && condition(&pod["status"], "Ready")["status"] == "True"
                };
                self.pods(component).iter().map(is_ready).eq([true, true])
            })
            .await;
        }
        eventually("both gateways to follow", async || {
            self.metrics_of("operator").await.iter().any(|metrics| metrics.contains("toolberth_operator_gateways 2"))
        })
        .await;
    }

    pub async fn forward(&self, target: &str, port: u16) -> (Process, String) {
        let process = Process::start(
            &mut self.kubectl.command(&format!("-n toolberth port-forward --address=127.0.0.1 {target} :{port}")),
        );
        let address = loopback_address(&process.stdout.find("Forwarding from").await);
        (process, address)
    }

    pub fn service_address(&self) -> String {
        self.kubectl.run("-n toolberth get service toolberth-gateway -o jsonpath={.spec.clusterIP}:8080")
    }

    /// The tenant `acme` for each of these users, through the gateway's Service.
    pub fn callers(&self, users: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Endpoint> {
        let acme = Endpoint::new(&self.service_address(), "acme");
        let key = EncodingKey::from_secret(self.login.as_bytes()).unwrap();
        let claims = json!({"iss": "https://quickstart.invalid", "aud": "toolberth-acme", "scope": "workorder:read", "exp": u32::MAX});
        let token = |user: Value| {
            jsonwebtoken::encode(&Header::default(), &merged(claims.clone(), json!({"sub": user})), &key).unwrap()
        };
        users.into_iter().map(|user| acme.with_token(token(user.into()))).collect()
    }

    /// A token from the quickstart's own command. `words` are its subject and any flags.
    pub fn demo_token(&self, words: &str) -> String {
        let command = format!("-n support exec -i deployment/workorders -- toolberth demo token {words}");
        self.kubectl.try_run(&command, &self.login).unwrap().trim().to_owned()
    }

    /// The uid and spec of every tool and tenant.
    pub fn resources(&self) -> String {
        self.kubectl.run("get agenttools,agenttenants -A -o custom-columns=:.metadata.uid,:.spec")
    }

    /// A tool that writes, takes no arguments, and succeeds however often it is called.
    pub async fn publish_write(&self, name: &str, changes: Value) {
        let backend = json!({"http": {"method": "POST", "path": "/orders/WO-2001/escalate"}});
        let spec = json!({"backend": backend, "fixedArguments": {"priority": {"value": 3}}});
        self.publish(name, merged(spec, changes), "Serving").await;
    }

    /// Applies a tool of the work-order service, and waits for this reason.
    pub async fn publish(&self, name: &str, changes: Value, reason: &str) {
        let backend = json!({"backend": {"service": {"name": "workorders"}, "http": {"path": "/orders"}}});
        self.kubectl.apply(&[tool(name, merged(backend, changes))]);
        self.kubectl.reaches(&format!("-n support agenttool/{name}"), reason).await;
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for words in [
                "get pods,agenttools -A -o wide",
                "-n toolberth logs -l app.kubernetes.io/name=toolberth --tail=20 --prefix",
            ] {
                eprintln!("{}", self.kubectl.try_run(words, "").unwrap_or_else(|error| error));
            }
        }
        let _ = self.kubectl.helm("uninstall toolberth -n toolberth");
        let _ = self
            .kubectl
            .try_run("delete crd --ignore-not-found agentblocks.toolberth.dev agenttoolsets.toolberth.dev agenttools.toolberth.dev agenttenants.toolberth.dev", "");
        let _ = self.kubectl.try_run("delete namespace support toolberth --wait=false", "");
    }
}
