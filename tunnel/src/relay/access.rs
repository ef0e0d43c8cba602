//! Whom the relay admits, and for what. It knows a client only by its certificate, and doubt means no.

use std::sync::Arc;

use anyhow::Context;
use fairlead_api::{Proxy, Tenant};
use fairlead_pki::authority::relay::{CLIENT_CERTIFICATE, RelayCredentials};
use fairlead_pki::authority::{PRIVATE_KEY, SecretData};
use fairlead_pki::identity::{Identity, fingerprint};
use fairlead_pki::{dial, possession, provider};
use fairlead_runtime::{Event, Key, Store};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

use crate::messages::ALPN;
use crate::socket::RelayDialer;

/// The name of HTTP/2 in TLS.
pub const H2: &[u8] = b"h2";

/// What the relay keeps of a Tenant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TenantGrant {
    /// The fingerprint of the id that its connectors' certificate must have.
    pub agent: Option<String>,
    /// The Proxies that carry its traffic.
    pub proxies: Vec<Key>,
    /// The tenants that it may export to.
    pub peers: Vec<String>,
    /// Whether its traffic is stopped.
    pub suspended: bool,
}

impl From<Tenant> for TenantGrant {
    fn from(tenant: Tenant) -> Self {
        let status = tenant.status.unwrap_or_default();
        let (tunnel, applied) = (status.tunnel.unwrap_or_default(), status.applied.unwrap_or_default());
        Self {
            agent: tunnel.agent,
            proxies: tunnel.proxies.iter().map(|proxy| Key::parse(proxy)).collect(),
            peers: applied.policy.peers.unwrap_or_default(),
            suspended: applied.suspended,
        }
    }
}

/// What the relay keeps of a Proxy: the fingerprint of the id that its Envoys' certificate must have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxyGrant(pub Option<String>);

impl From<Proxy> for ProxyGrant {
    fn from(proxy: Proxy) -> Self {
        Self(proxy.status.and_then(|status| status.identity))
    }
}

/// The relay's own certificates, ready for use.
pub(super) struct Credentials {
    stored: RelayCredentials,
    pub acceptor: TlsAcceptor,
    pub dialer: RelayDialer,
}

/// The relay's credentials, and what the hub has granted each tenant and Proxy.
#[derive(Default)]
pub struct Access {
    pub(super) credentials: Option<Arc<Credentials>>,
    tenants: Store<TenantGrant>,
    proxies: Store<ProxyGrant>,
}

impl Access {
    /// Puts the data of the relay's Secret in force.
    pub fn set_credentials(&mut self, secret: &SecretData) -> anyhow::Result<()> {
        let stored = RelayCredentials::read(secret)?;
        let server = CertifiedKey::from_der(stored.chain.clone(), stored.key.clone_key(), &provider())?;
        let server = possession::server_config(Arc::new(SingleCertAndKey::from(server)), &[ALPN, H2])?;
        let text = |key| secret.get(key).and_then(|value| std::str::from_utf8(value).ok()).context("it is incomplete");
        let identity = (&dial::Key::from_pem(text(PRIVATE_KEY)?)?, text(CLIENT_CERTIFICATE)?);
        let dialer = RelayDialer::new(dial::client_config(&stored.bundle, Some(identity))?);
        self.credentials = Some(Arc::new(Credentials { stored, acceptor: Arc::new(server).into(), dialer }));
        Ok(())
    }

    /// Takes in an event about Tenants, and says whether a grant has changed.
    pub fn apply_tenant(&mut self, event: Event<TenantGrant>) -> bool {
        apply(&mut self.tenants, event)
    }

    /// Takes in an event about Proxies, and says whether a grant has changed.
    pub fn apply_proxy(&mut self, event: Event<ProxyGrant>) -> bool {
        apply(&mut self.proxies, event)
    }

    /// Why the relay cannot tell yet whom to admit, if it cannot.
    pub(super) fn readiness(&self) -> Result<(), &'static str> {
        self.credentials.as_ref().ok_or("the hub has not written the relay's Secret yet")?;
        let is_listed = self.tenants.is_listed("") && self.proxies.is_listed("");
        is_listed.then_some(()).ok_or("the Tenants and Proxies have not been listed yet")
    }

    pub(super) fn has_tenant(&self, tenant: &str) -> bool {
        self.tenants.contains(&Key::cluster(tenant))
    }

    /// Who holds the certificate of a new connection.
    pub(super) fn identify(&self, chain: &[CertificateDer<'_>], now: Timestamp) -> Result<Identity, &'static str> {
        let credentials = &self.credentials.as_ref().ok_or("the relay has no credentials yet")?.stored;
        let leaf = credentials.recognise(chain).ok_or("the certificate is not from this hub's CA")?;
        credentials.is_timely(&leaf, now).then_some(leaf.identity).ok_or("the certificate expired too long ago")
    }

    /// Whether a trusted CA has issued the certificate of an open connection, which may outlive that certificate.
    pub(super) fn trusts(&self, chain: &[CertificateDer<'_>]) -> bool {
        self.credentials.as_ref().is_some_and(|credentials| credentials.stored.recognise(chain).is_some())
    }

    /// Whether `identity` may have a connection to the relay.
    pub(super) fn admits(&self, identity: &Identity) -> bool {
        match identity {
            Identity::Connector(agent) => {
                self.tenant(&agent.tenant).is_some_and(|tenant| tenant.agent == Some(fingerprint(&agent.id)))
            }
            Identity::Envoy { proxy, id } => self.proxies.get(proxy).is_some_and(|it| it.0 == Some(fingerprint(id))),
            Identity::Relay => true,
            Identity::Agent(_) => false,
        }
    }

    /// Whether the Envoys of `proxy` may carry traffic of the tenant `user` to the pods of the tenant `owner`.
    pub(super) fn allows(&self, proxy: &Key, user: &str, owner: &str) -> bool {
        let active = |name| self.tenant(name).filter(|tenant| !tenant.suspended);
        active(user).is_some_and(|user| user.proxies.contains(proxy))
            && (user == owner || active(owner).is_some_and(|owner| owner.peers.iter().any(|peer| peer == user)))
    }

    fn tenant(&self, name: &str) -> Option<&TenantGrant> {
        self.tenants.get(&Key::cluster(name)).map(|entry| &entry.value)
    }
}

fn apply<T: PartialEq>(store: &mut Store<T>, event: Event<T>) -> bool {
    let is_listed = matches!(event, Event::Listed(_));
    let changes = store.apply(event);
    is_listed || changes.iter().any(|it| it.old.as_deref() != store.get(&it.key).map(|entry| &entry.value))
}
