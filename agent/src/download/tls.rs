//! Verifies the server of a download.

use std::sync::{Arc, LazyLock};

use fairlead_pki::dial::whole_cause;
use fairlead_translation::engine::Request;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// The system's authorities, or Mozilla's if the system has none, as in the published image.
static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let installed = rustls_native_certs::load_native_certs().certs;
    store(if installed.is_empty() { webpki_root_certs::TLS_SERVER_ROOT_CERTS.to_vec() } else { installed })
});

/// Starts TLS 1.2 or 1.3 with a server that proves the host of the request's URL.
pub(super) async fn handshake(tcp: TcpStream, request: &Request) -> Result<TlsStream<TcpStream>, String> {
    let roots = match &request.authorities {
        Some(pem) => store(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()),
        None => SYSTEM.clone(),
    };
    let config = ClientConfig::builder_with_provider(fairlead_pki::provider())
        .with_safe_default_protocol_versions()
        .map_err(|cause| whole_cause(&cause))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let host = request.url.host().unwrap_or_default().trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(|cause| whole_cause(&cause))?;
    TlsConnector::from(Arc::new(config)).connect(name, tcp).await.map_err(|error| explain(&error))
}

fn store(authorities: Vec<CertificateDer>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(authorities);
    store.into()
}

fn explain(error: &std::io::Error) -> String {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(cause)) => Some(cause),
        _ => None,
    };
    match cause {
        Some(CertificateError::UnknownIssuer) => {
            "the server's certificate is from no trusted authority, so name its authority with the key set".into()
        }
        // rustls puts the present time in these two messages.
        Some(CertificateError::ExpiredContext { .. }) => "the server's certificate has expired".into(),
        Some(CertificateError::NotValidYetContext { .. }) => "the server's certificate is not valid yet".into(),
        _ => format!("the TLS handshake failed: {}", whole_cause(error)),
    }
}
