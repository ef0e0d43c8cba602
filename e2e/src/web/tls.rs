//! The client's side of TLS.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fairlead_http1::Io;
use http::uri::Authority;
use rustls::crypto::ring;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::Certificate;

/// Off while it has no roots.
#[derive(Clone, Debug)]
pub(super) struct Tls {
    pub name: String,
    pub roots: Vec<CertificateDer<'static>>,
    pub identity: Option<Certificate>,
}

impl Tls {
    pub fn for_host(host: &str) -> Self {
        let name = host.parse::<Authority>().map_or(host.into(), |host| host.host().trim_matches(['[', ']']).into());
        Self { name, roots: Vec::new(), identity: None }
    }

    /// Adds TLS to `socket` unless it is off, and also returns the server's certificate. `protocol` is offered by ALPN.
    pub async fn wrap(&self, socket: std::net::TcpStream, protocol: &str) -> Result<(Box<dyn Io>, Option<Vec<u8>>)> {
        socket.set_nonblocking(true)?;
        let socket = TcpStream::from_std(socket)?;
        let Some((config, name)) = self.client(protocol)? else { return Ok((Box::new(socket), None)) };
        let stream = TlsConnector::from(config).connect(name, socket).await.context("TLS handshake")?;
        let session = stream.get_ref().1;
        ensure!(protocol != "h2" || session.alpn_protocol() == Some(b"h2"), "the server did not choose h2");
        let certificate = session.peer_certificates().and_then(|chain| Some(chain.first()?.to_vec()));
        Ok((Box::new(stream), certificate))
    }

    /// New for each connection: a resumed session would show the certificate of an earlier one.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider in the workspace")]
    fn client(&self, protocol: &str) -> Result<Option<(Arc<ClientConfig>, ServerName<'static>)>> {
        if self.roots.is_empty() {
            return Ok(None);
        }
        let mut roots = RootCertStore::empty();
        self.roots.iter().try_for_each(|root| roots.add(root.clone()))?;
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        let mut config = match &self.identity {
            Some(identity) => builder.with_client_auth_cert(vec![identity.der().to_vec().into()], identity.key()?)?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![protocol.into()];
        Ok(Some((Arc::new(config), self.name.clone().try_into()?)))
    }
}
