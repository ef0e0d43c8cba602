//! How statistics are named. The bootstrap turns the parts of these names into labels.

use std::fmt;
use std::sync::Arc;

use fairlead_proto::{DestinationName, Origin, Port, Protocol};

use crate::resolved::{Backend, Destination, Transport};

/// What a listener and its cluster are called in statistics, such as `east/Service/shop/web/80/TCP`.
pub(crate) fn prefix(tenant: &str, origin: &Origin, port: Port) -> String {
    format!("{tenant}/{}/{}/{}/{port}", origin.kind, origin.namespace, origin.name)
}

/// How many of a server's routes have statistics, the oldest first. Envoy makes them again whenever it loads the table,
/// which takes nearly twice as long if all routes have them.
pub const COUNTED_ROUTES: usize = 100;

/// What a route is called in statistics, within a virtual host that is named after its tenant. The whole name is like
/// `vhost.east.route.HTTPRoute/shop/web/route`, of which the tags leave `vhost.route`.
pub(crate) fn route_prefix(origin: &Origin) -> String {
    format!("{}/{}/{}/route", origin.kind, origin.namespace, origin.name)
}

/// What a destination is called in statistics, such as `east/Backend/shop/web/80/TCP`. A variant follows the Service.
pub(crate) fn destination_prefix(tenant: &str, name: &DestinationName) -> String {
    let safe = |part: &str| part.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let [namespace, service, port] = [&name.namespace, &name.service, &name.port].map(|part| safe(part));
    let variant = name.variant.as_ref().map(|variant| format!("~{}", safe(variant))).unwrap_or_default();
    format!("{tenant}/Backend/{namespace}/{service}{variant}/{port}/TCP")
}

/// A cluster with its listener, as Envoy's statistics name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StatsName(Arc<str>);

impl StatsName {
    pub(crate) fn named(prefix: &str) -> Self {
        Self(prefix.into())
    }

    /// The cluster through which a tenant's TCP ports have one limit together.
    pub(crate) fn gate(tenant: &str) -> Self {
        Self(gate_name(tenant).into())
    }

    /// The cluster of a listener's own backends.
    pub fn listener(tenant: &str, origin: &Origin, port: Port) -> Self {
        Self(prefix(tenant, origin, port).into())
    }

    /// The cluster of a route's destination.
    pub fn destination(tenant: &str, name: &DestinationName) -> Self {
        Self(destination_prefix(tenant, name).into())
    }

    /// The cluster behind the listener of an isolated backend, if Envoy dials that backend's endpoints itself.
    pub(crate) fn isolated(tenant: &str, backend: &Backend) -> Option<Self> {
        backend.pods().is_none().then_some(())?;
        match &backend.transport {
            Transport::Isolated { counted_as: (origin, port), .. } => {
                let port = Port { number: u16::try_from(*port).ok()?, protocol: Protocol::Tcp };
                Some(Self::listener(tenant, origin, port))
            }
            Transport::Direct | Transport::Revocable { .. } => None,
        }
    }

    /// The cluster that counts the connects of a destination with one backend. An isolated backend is reached through a
    /// listener in memory, so the destination's own cluster sees a failure only if it opens TLS.
    pub fn connects_of(tenant: &str, destination: &Destination) -> Self {
        let first = destination.backends.first().filter(|_| destination.spec.tls.is_none());
        first
            .and_then(|backend| Self::isolated(tenant, backend))
            .unwrap_or_else(|| Self::destination(tenant, &destination.name))
    }

    /// Whether the cluster belongs to `tenant`.
    pub fn is_of(&self, tenant: &str) -> bool {
        self.0.split('/').next() == Some(tenant)
    }

    /// The object and the port that the cluster counts for, unless it counts for a whole tenant.
    pub fn place(&self) -> Option<(Origin, String)> {
        let mut parts = self.0.splitn(5, '/').skip(1);
        let (kind, namespace, name) =
            (parts.next()?.into(), parts.next()?.into(), parts.next()?.split('~').next()?.into());
        Some((Origin { kind, namespace, name, uid: String::new() }, parts.next()?.into()))
    }
}

impl fmt::Display for StatsName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn gate_name(tenant: &str) -> String {
    format!("{tenant}/gate")
}
