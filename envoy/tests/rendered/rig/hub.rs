//! The least of a hub: one fleet behind mTLS.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fairlead_api::Lifetimes;
use fairlead_bootstrap::{CREDENTIALS_DIR, credential_files};
use fairlead_envoy::{Authorizer, XdsCache, ads_service};
use fairlead_pki::authority::{Authority, CaSecret, History, new_key};
use fairlead_proto::HUB_SERVER_NAME;
use fairlead_runtime::Key;
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::sync::watch;
use tonic::Status;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};

use super::peers;

pub const PROXY: &str = "fairlead-system/shared";
pub const ENVOY_ID: &str = "envoy-1";

pub struct Hub {
    pub xds_cache: Arc<XdsCache>,
    pub port: u16,
    /// Where Envoy dials the relays.
    pub relay_port: u16,
    pub authorizer: Arc<TestAuthorizer>,
    authority: CertifiedIssuer<'static, KeyPair>,
}

pub struct TestAuthorizer {
    xds_cache: Arc<XdsCache>,
    pub caught_up: watch::Sender<bool>,
    pub streams_opened: AtomicUsize,
    pub announcements: AtomicUsize,
}

#[tonic::async_trait]
impl Authorizer for TestAuthorizer {
    async fn open(&self, _: &http::Extensions) -> Result<(String, Arc<XdsCache>), Status> {
        self.streams_opened.fetch_add(1, Ordering::SeqCst);
        self.caught_up.subscribe().wait_for(|caught_up| *caught_up).await.unwrap();
        Ok((PROXY.into(), self.xds_cache.clone()))
    }

    fn reports_changed(&self, _: &str) {
        self.announcements.fetch_add(1, Ordering::SeqCst);
    }
}

impl Hub {
    pub fn start() -> Self {
        Self::named(HUB_SERVER_NAME)
    }

    /// A hub whose certificate is for `name`.
    pub fn named(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let xds_cache = Arc::<XdsCache>::default();
        let caught_up = watch::Sender::new(true);
        let authorizer = Arc::new(TestAuthorizer {
            xds_cache: xds_cache.clone(),
            caught_up,
            streams_opened: 0.into(),
            announcements: 0.into(),
        });
        let hub = Self { xds_cache, port: peers::port(), relay_port: peers::port(), authorizer, authority };

        let (certificate, key) = hub.issue(name);
        let tls = ServerTlsConfig::new()
            .identity(Identity::from_pem(certificate, key))
            .client_ca_root(Certificate::from_pem(hub.authority.pem()));
        let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, hub.port).into()).unwrap().with_nodelay(Some(true));
        let router = Server::builder().tls_config(tls).unwrap().add_service(ads_service(hub.authorizer.clone()));
        tokio::spawn(router.serve_with_incoming(incoming));
        hub
    }

    /// Writes or replaces an Envoy's credentials as the kubelet does: all at once, by swapping one link.
    pub fn mount_credentials(&self, dir: &Path) {
        let generation = format!("..{}", self.port);
        fs::create_dir_all(dir.join(&generation)).unwrap();
        let (identity, key) = (
            fairlead_pki::identity::Identity::Envoy { proxy: Key::parse(PROXY), id: ENVOY_ID.into() },
            new_key().unwrap(),
        );
        let certificate =
            self.authority().issue_client(&identity, &key, Lifetimes::default().certificate(), Timestamp::now());
        let mut files =
            vec![("tls.crt", certificate.unwrap()), ("tls.key", key.serialize_pem()), ("ca.crt", self.authority.pem())];
        files.extend(credential_files());
        for (name, text) in files {
            fs::write(dir.join(&generation).join(name), text.replace(CREDENTIALS_DIR, dir.to_str().unwrap())).unwrap();
            if !dir.join(name).is_symlink() {
                symlink(Path::new("..data").join(name), dir.join(name)).unwrap();
            }
        }
        symlink(generation, dir.join("..data_tmp")).unwrap();
        fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
    }

    /// The hub's CA, as it issues the certificates of Envoys, relays and connectors.
    pub fn authority(&self) -> Authority {
        let fields = [("tls.crt", self.authority.pem()), ("tls.key", self.authority.key().serialize_pem())];
        let secret =
            CaSecret::load(&fields.map(|(key, text)| (key.into(), text.into_bytes())).into(), Timestamp::now());
        Authority::new(&secret.unwrap(), &History::default(), Lifetimes::default(), Timestamp::now()).unwrap()
    }

    fn issue(&self, name: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.authority).unwrap();
        (certificate.pem(), key.serialize_pem())
    }
}
