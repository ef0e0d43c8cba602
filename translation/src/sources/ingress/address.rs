//! Shows the load balancer's addresses in an Ingress's status.
//!
//! They appear only once requests to the Ingress are served, and then stay while a later edit is on its way.

use std::net::IpAddr;
use std::time::Duration;

use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::networking::v1 as networking;
use serde_json::json;

use super::balancer_status;
use super::classes::Balancer;
use super::objects::Ingress;
use crate::engine::JobContext;
use crate::notice::Notice;

/// How long another controller's address stays in an Ingress of ours. It bounds the writes of a fight over the status.
const FOREIGN_ADDRESS_GRACE: Duration = Duration::from_secs(2);
/// How long a new Ingress's Route waits for the load balancer to have its certificates.
const CERTIFICATE_DEADLINE: Duration = Duration::from_secs(5);

/// Joins the load balancer and writes its addresses. Returns the load balancer's troubles.
pub(super) fn show<'a>(
    cx: &JobContext<'a>,
    key: &Key,
    ingress: &Entry<Ingress>,
    balancer: &Balancer,
    has_tls: bool,
    route_is_served: bool,
) -> &'a [Notice] {
    let has_moved = ingress.shows_ours && balancer_status::are_of_another(cx, balancer, &ingress.shown);
    let is_shown = ingress.shows_ours && !has_moved;
    let shared = balancer_status::join(cx, balancer, if is_shown { &ingress.shown } else { &[] });
    let mut addresses = shared.and_then(|shared| shared.addresses.as_deref());
    if !is_shown {
        let balancer_is_served = balancer_status::serves(cx, balancer, has_tls.then_some(key));
        // The hub accepts a Route once Envoy serves it with the load balancer that is stored at that moment. So the
        // Route goes last, and its acceptance then vouches for the certificates too.
        let lacks_certificates = has_tls && !balancer_is_served && addresses.is_some_and(|known| !known.is_empty());
        if lacks_certificates && !cx.has_lasted("certificates", CERTIFICATE_DEADLINE) {
            cx.out.mark_incomplete();
        }
        addresses = addresses.filter(|_| route_is_served && balancer_is_served).or(has_moved.then_some(&[]));
    }
    if let Some(addresses) = addresses.filter(|new| *new != ingress.shown) {
        let free = ingress.shows_ours || ingress.shown.is_empty();
        if free || (!addresses.is_empty() && cx.has_lasted("foreign address", FOREIGN_ADDRESS_GRACE)) {
            cx.out.write(status(key, ingress, addresses));
        }
    }
    shared.map_or(&[], |shared| &shared.failures)
}

pub(super) fn status(key: &Key, ingress: &Entry<Ingress>, addresses: &[String]) -> Write {
    let entry = |address: &String| {
        let is_ip = address.parse::<IpAddr>().is_ok();
        networking::IngressLoadBalancerIngress {
            ip: is_ip.then(|| address.clone()),
            hostname: (!is_ip).then(|| address.clone()),
            ports: None,
        }
    };
    let shown = json!(networking::IngressLoadBalancerStatus { ingress: Some(addresses.iter().map(entry).collect()) });
    Write::replace::<networking::Ingress>(key, &ingress.revision, vec![("/status/loadBalancer", shown)]).to_status()
}
