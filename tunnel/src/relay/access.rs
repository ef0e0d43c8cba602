//! Whom the relay admits, and for what. It knows a client only by its certificate, and doubt means no.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use fairlead_api::{GrantedProxy, Tenant};
use fairlead_pki::authority::relay::{CLIENT_CERTIFICATE, RelayCredentials};
use fairlead_pki::authority::{PRIVATE_KEY, SecretData};
use fairlead_pki::identity::{Identity, fingerprint};
use fairlead_pki::{dial, possession, provider};
use fairlead_runtime::{Change, Event, Key, Store};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::{TlsAcceptor, TlsConnector};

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
    pub proxies: Vec<ProxyGrant>,
    /// The addresses of its load balancers for imports, by their names.
    pub imports: BTreeMap<String, Vec<IpAddr>>,
    /// The tenants that it may export to.
    pub peers: Vec<String>,
    /// Whether its traffic is stopped.
    pub suspended: bool,
}

impl From<Tenant> for TenantGrant {
    fn from(tenant: Tenant) -> Self {
        let status = tenant.status.unwrap_or_default();
        let (tunnel, applied) = (status.tunnel.unwrap_or_default(), status.applied.unwrap_or_default());
        let proxy = |it: GrantedProxy| Some(ProxyGrant { proxy: Key::parse(&it.name), identity: it.identity?.into() });
        let ips = |addresses: Vec<String>| addresses.iter().filter_map(|address| address.parse().ok()).collect();
        Self {
            agent: tunnel.agent,
            proxies: tunnel.proxies.into_iter().filter_map(proxy).collect(),
            imports: tunnel.imports.into_iter().map(|(name, addresses)| (name, ips(addresses))).collect(),
            peers: applied.policy.peers.unwrap_or_default(),
            suspended: applied.suspended,
        }
    }
}

/// The Envoys of one Proxy, for as long as their Secret has one id.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProxyGrant {
    /// The Proxy.
    pub proxy: Key,
    /// The fingerprint of the id in the Envoys' certificate.
    pub identity: Arc<str>,
}

impl ProxyGrant {
    /// The grant that Envoys need whose certificate names `proxy` and `id`.
    pub fn new(proxy: &Key, id: &str) -> Self {
        Self { proxy: proxy.clone(), identity: fingerprint(id).into() }
    }
}

/// The relay's own certificates, ready for use.
pub(super) struct Credentials {
    stored: RelayCredentials,
    pub acceptor: TlsAcceptor,
    pub dialer: RelayDialer,
    /// Opens TLS to Envoys' listeners, and accepts **any** certificate, which the caller must then check.
    pub to_envoys: TlsConnector,
}

/// The relay's credentials, and what the hub has granted each tenant.
#[derive(Default)]
pub struct Access {
    pub(super) credentials: Option<Arc<Credentials>>,
    tenants: Store<TenantGrant>,
    /// Each granted Proxy with the keys of its Tenants.
    tenants_by_proxy: BTreeSet<(ProxyGrant, Key)>,
}

impl Access {
    /// Puts the data of the relay's Secret in force.
    pub fn set_credentials(&mut self, secret: &SecretData) -> anyhow::Result<()> {
        let stored = RelayCredentials::read(secret)?;
        let server = CertifiedKey::from_der(stored.chain.clone(), stored.key.clone_key(), &provider())?;
        let server = possession::server_config(Arc::new(SingleCertAndKey::from(server)), &[ALPN, H2])?;
        let text = |key| secret.get(key).and_then(|value| std::str::from_utf8(value).ok()).context("it is incomplete");
        let identity = (&dial::Key::from_pem(text(PRIVATE_KEY)?)?, text(CLIENT_CERTIFICATE)?);
        let client = dial::client_config(&stored.bundle, Some(identity))?;
        let to_envoys = Arc::new(possession::client_config(client.clone())).into();
        let (acceptor, dialer) = (Arc::new(server).into(), RelayDialer::new(client));
        self.credentials = Some(Arc::new(Credentials { stored, acceptor, dialer, to_envoys }));
        Ok(())
    }

    /// Takes in an event about Tenants, and says whether a grant has changed.
    pub fn apply_tenant(&mut self, event: Event<TenantGrant>) -> bool {
        let mut has_changed = matches!(event, Event::Listed(_));
        for Change { key, old } in self.tenants.apply(event) {
            let new = self.tenants.get(&key).map(|entry| &entry.value);
            has_changed |= old.as_deref() != new;
            for proxy in old.iter().flat_map(|old| &old.proxies) {
                self.tenants_by_proxy.remove(&(proxy.clone(), key.clone()));
            }
            self.tenants_by_proxy.extend(new.iter().flat_map(|new| &new.proxies).map(|it| (it.clone(), key.clone())));
        }
        has_changed
    }

    /// Why the relay cannot tell yet whom to admit, if it cannot.
    pub(super) fn readiness(&self) -> Result<(), &'static str> {
        self.credentials.as_ref().ok_or("the hub has not written the relay's Secret yet")?;
        self.tenants.is_listed("").then_some(()).ok_or("the Tenants have not been listed yet")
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
            Identity::Envoy { proxy, id } => {
                let least = (ProxyGrant::new(proxy, id), Key::default());
                self.tenants_by_proxy.range(&least..).next().is_some_and(|(granted, _)| *granted == least.0)
            }
            Identity::Relay => true,
            Identity::Agent(_) => false,
        }
    }

    /// Whether the Envoys of `proxy` may carry traffic of the tenant `user` to the pods of the tenant `owner`.
    pub(super) fn allows(&self, proxy: &ProxyGrant, user: &str, owner: &str) -> bool {
        let active = |name| self.tenant(name).filter(|tenant| !tenant.suspended);
        active(user).is_some_and(|user| user.proxies.contains(proxy))
            && (user == owner || active(owner).is_some_and(|owner| owner.peers.iter().any(|peer| peer == user)))
    }

    /// The addresses of one of a tenant's load balancers for imports, unless the tenant is suspended.
    pub(super) fn import(&self, tenant: &str, load_balancer: &str) -> Option<&[IpAddr]> {
        self.tenant(tenant).filter(|tenant| !tenant.suspended)?.imports.get(load_balancer).map(Vec::as_slice)
    }

    /// Whether the Envoys of `proxy` may have a tenant's traffic, or finish what they have.
    pub(super) fn carries(&self, proxy: &ProxyGrant, tenant: &str) -> bool {
        self.tenant(tenant).is_some_and(|tenant| tenant.proxies.contains(proxy))
    }

    fn tenant(&self, name: &str) -> Option<&TenantGrant> {
        self.tenants.get(&Key::cluster(name)).map(|entry| &entry.value)
    }
}
