//! Certificates, and TLS in front of a backend.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// TLS in front of a loopback address, with a certificate that is its own authority.
pub struct TlsFront {
    pub address: String,
    pub authority: String,
}

impl TlsFront {
    pub async fn start(name: &str, behind: &str) -> Self {
        Self::start_on("127.0.0.1", name, behind).await
    }

    pub async fn start_on(host: &str, name: &str, behind: &str) -> Self {
        let certified = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let config =
            rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(
            vec![certified.cert.der().clone()],
            certified.signing_key.serialize_der().try_into().unwrap(),
        );
        let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind((host, 0)).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let behind = behind.to_owned();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let tls = tls.clone();
                let behind = behind.clone();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut tls.accept(socket).await?,
                        &mut TcpStream::connect(behind).await?,
                    )
                    .await
                });
            }
        });
        Self { address, authority: certified.cert.pem() }
    }
}
