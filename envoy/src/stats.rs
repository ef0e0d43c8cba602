//! How statistics are named. The bootstrap turns the parts of these names into labels.

use fairlead_proto::{DestinationName, Origin, Port};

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
