//! The one way out: every request that the gateway makes has its address checked as it connects.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

pub const USER_AGENT: &str = concat!("toolberth/", env!("CARGO_PKG_VERSION"));

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Shorter than the keep-alive of common servers (gunicorn's is 2 s), so that a write rarely meets a connection
/// just as the other end closes it.
const IDLE_TIME: Duration = Duration::from_millis(1500);

/// Cloud metadata services that are not link-local.
const METADATA: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254))];

pub type Client = legacy::Client<HttpsConnector<Guarded>, Full<Bytes>>;

#[derive(Clone)]
pub struct Outbound {
    /// For addresses that a resource names.
    pub configured: Client,
    /// For addresses that a remote document names.
    pub public: Client,
}

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

impl Outbound {
    pub fn new() -> Self {
        Self { configured: client(Reach::Configured), public: client(Reach::Public) }
    }
}

pub fn tls_config(roots: impl Into<Arc<RootCertStore>>) -> ClientConfig {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

fn client(reach: Reach) -> Client {
    let tls =
        HttpsConnectorBuilder::new().with_tls_config(tls_config(SYSTEM_ROOTS.clone())).https_or_http().enable_http1();
    legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIME)
        .build(tls.wrap_connector(Guarded(reach)))
}

/// An error with its causes, which hold the useful part.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[derive(Clone, Copy)]
enum Reach {
    Configured,
    Public,
}

impl Reach {
    fn permits(self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let (is_link_local, is_private) = match address {
            IpAddr::V4(ip) => {
                let is_shared = ip.octets()[0] == 100 && ip.octets()[1] & 0xc0 == 64;
                (ip.is_link_local(), ip.is_private() || is_shared)
            }
            IpAddr::V6(ip) => (ip.is_unicast_link_local(), ip.is_unique_local()),
        };
        let is_forbidden =
            is_link_local || address.is_unspecified() || address.is_multicast() || METADATA.contains(&address);
        !is_forbidden && (matches!(self, Self::Configured) || !(is_private || address.is_loopback()))
    }
}

#[derive(Clone)]
pub struct Guarded(Reach);

impl tower_service::Service<Uri> for Guarded {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let reach = self.0;
        Box::pin(async move { timeout(CONNECT_TIME, connect(&uri, reach)).await?.map(TokioIo::new) })
    }
}

async fn connect(uri: &Uri, reach: Reach) -> io::Result<TcpStream> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let permitted: Vec<SocketAddr> =
        lookup_host((host, port)).await?.filter(|address| reach.permits(address.ip())).collect();
    if permitted.is_empty() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("{host} is not an address that may be called"),
        ));
    }
    let socket = TcpStream::connect(permitted.as_slice()).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remote_documents_reach_only_public_addresses_and_nothing_reaches_link_local_ones() {
        for (address, configured, public) in [
            ("203.0.113.7", true, true),
            ("10.0.0.1", true, false),
            ("100.64.0.1", true, false),
            ("127.0.0.1", true, false),
            ("::ffff:192.168.0.1", true, false),
            ("fd12::1", true, false),
            ("169.254.0.1", false, false),
            ("::ffff:169.254.0.1", false, false),
            ("fe80::1", false, false),
            ("0.0.0.0", false, false),
        ] {
            let ip = address.parse().unwrap();
            assert_eq!((Reach::Configured.permits(ip), Reach::Public.permits(ip)), (configured, public), "{address}");
        }
    }
}
