//! Checks each address at the moment of connecting, so that neither DNS nor an IP literal gets around it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};

/// Cloud metadata services that are not link-local.
const METADATA: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254))];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reach {
    /// For addresses that a resource names.
    #[default]
    Configured,
    /// For addresses that a remote document names.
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
pub struct Guarded(pub Reach);

impl tower_service::Service<Uri> for Guarded {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let reach = self.0;
        Box::pin(async move { connect(&uri, reach).await.map(TokioIo::new) })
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
