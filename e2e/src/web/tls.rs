//! The client's side of TLS.

use std::sync::Arc;

use anyhow::Result;
use http::uri::Authority;
use rustls::crypto::ring;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, CommonState, RootCertStore};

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

    /// New for each connection: a resumed session would show the certificate of an earlier one.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider in the workspace")]
    pub fn client(&self, protocol: &str) -> Result<Option<(Arc<ClientConfig>, ServerName<'static>)>> {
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

pub(super) fn peer_certificate(session: &CommonState) -> Option<Vec<u8>> {
    Some(session.peer_certificates()?.first()?.to_vec())
}
