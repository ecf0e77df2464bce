//! A gateway inside the test's own process, where a [`Clock`](super::Clock) governs it.

use std::path::Path;
use std::time::Duration;

use prometheus::Registry;
use tempfile::TempDir;
use tokio::net::TcpListener;
use toolberth_gateway::{Config, Gateway, ValkeyOptions, ValkeySettings};
use toolberth_operator::compile::{AllowedBackends, Installation};
use toolberth_operator::local::FileSource;
use toolberth_operator::resource::Labels;
use toolberth_table::{Secret, Settings, Update};

use super::{Backend, Endpoint, Valkey, Value, documents};

/// What `toolberth serve` runs, on the test's runtime, with a recording backend in place of the Service `orders`.
pub struct Embedded {
    pub backend: Backend,
    pub acme: Endpoint,
}

/// The flags of `serve` that an embedded gateway has too.
#[derive(Clone, Copy, Default)]
pub struct EmbeddedOptions<'a> {
    pub valkey: Option<&'a Valkey>,
    /// A `--data` folder, of which only the keys are read. Without one, all embedded gateways have the same keys.
    pub data: Option<&'a Path>,
    pub public_url: Option<&'a str>,
}

impl Embedded {
    pub async fn start(resources: &[Value]) -> Self {
        Self::start_with(resources, EmbeddedOptions::default()).await
    }

    pub async fn start_with(resources: &[Value], options: EmbeddedOptions<'_>) -> Self {
        let backend = Backend::start().await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let url = options.public_url.map_or_else(|| format!("http://{address}"), str::to_owned);
        let seed = |name: &str| {
            Secret::new(options.data.map_or(vec![7; 32], |folder| std::fs::read(folder.join(name)).unwrap()))
        };
        let settings = Settings {
            public_url: url.clone(),
            issuer_url: url,
            signing_seed: seed("signing-seed"),
            standby_seeds: Vec::new(),
            audit_seed: seed("audit-seed"),
        };
        let installation = Installation {
            settings: settings.clone(),
            namespace: "default".into(),
            gateway_labels: Labels::new(),
            allowed_backends: AllowedBackends::default(),
            stand_ins: vec![format!("orders={}", backend.address).parse().unwrap()],
            sees_endpoints: false,
        };
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("resources.yaml"), documents(resources)).unwrap();
        super::install_crypto_provider();
        let (_, contents) = FileSource::open(vec![folder.path().into()], None, installation).await.unwrap();

        let config = Config {
            max_body_bytes: 1 << 20,
            max_connections: 1024,
            header_timeout: Duration::from_secs(10),
            valkey: options.valkey.map(|valkey| {
                ValkeyOptions::new(&valkey.url(), ValkeySettings { gateways: 1, ..ValkeySettings::default() }).unwrap()
            }),
            ..Config::default()
        };
        let gateway = Gateway::new(config, &Registry::new(), std::io::sink());
        assert!(gateway.apply(Update::Snapshot(settings, contents)).is_empty());
        tokio::spawn(gateway.serve(listener, None, std::future::pending(), std::future::pending()));
        Self { backend, acme: Endpoint::new(&address, "acme") }
    }
}
