//! Shows the load balancer's addresses in an Ingress's status.
//!
//! They appear only once requests to the Ingress are served, and then stay while a later edit is on its way. If
//! the status is left to another controller, an Event tells the addresses instead.

use std::net::IpAddr;
use std::time::Duration;

use fairlead_proto::{Kind, Reason, names};
use fairlead_runtime::{Entry, Key, ObjectRef, Write};
use k8s_openapi::api::networking::v1 as networking;
use serde_json::json;

use super::classes::Membership;
use super::issued::Issued;
use super::objects::Ingress;
use super::{Site, balancer_status};
use crate::catalog::Answer;
use crate::engine::{JobContext, Reader, origin};
use crate::hub_names;
use crate::notice::Notice;

/// How long another controller's address stays in an Ingress of ours. It bounds the writes of a fight over the status.
const FOREIGN_ADDRESS_GRACE: Duration = Duration::from_secs(2);
/// How long a new Ingress's Route waits for the load balancer to have its certificates.
const CERTIFICATE_DEADLINE: Duration = Duration::from_secs(5);

/// Joins the load balancer and writes its addresses. Returns the load balancer's troubles.
pub(super) fn show<'a>(
    &Site { cx, key, .. }: &Site<'_, 'a>,
    ingress: &Entry<Ingress>,
    Membership { balancer, writes_status, .. }: &Membership,
    issued: &Issued,
    has_tls: bool,
    answer: Option<&Answer>,
) -> &'a [Notice] {
    let route_is_served = answer.is_some_and(super::is_served);
    let has_moved = ingress.shows_ours && balancer_status::are_of_another(cx, balancer, &ingress.shown);
    let is_shown = ingress.shows_ours && !has_moved;
    let shared = balancer_status::join(cx, balancer, if is_shown { &ingress.shown } else { &[] });
    let mut addresses = shared.and_then(|shared| shared.addresses.as_deref());
    if !is_shown && (*writes_status || !has_been_served(cx, key)) {
        let balancer_is_served = balancer_status::serves(cx, balancer, has_tls.then_some(key));
        // The hub accepts a Route once Envoy serves it with the load balancer that is stored at that moment. So the
        // Route goes last, and its acceptance then vouches for the certificates too.
        let lacks_certificates = has_tls && !balancer_is_served && addresses.is_some_and(|known| !known.is_empty());
        if lacks_certificates && !cx.has_lasted("certificates", CERTIFICATE_DEADLINE) {
            cx.out.mark_incomplete();
        }
        addresses = addresses.filter(|_| route_is_served && balancer_is_served).or(has_moved.then_some(&[]));
    }
    let addresses = addresses.map(|addresses| with_generated(addresses, ingress, issued, answer));
    let addresses = addresses.as_deref();
    if !writes_status {
        addresses.filter(|known| !known.is_empty()).inspect(|addresses| tell(cx, key, ingress, addresses));
    } else if let Some(addresses) = addresses.filter(|new| *new != ingress.shown) {
        let free = ingress.shows_ours || ingress.shown.is_empty();
        if free || (!addresses.is_empty() && cx.has_lasted("foreign address", FOREIGN_ADDRESS_GRACE)) {
            cx.out.write(status(key, ingress, addresses));
        }
    }
    shared.map_or(&[], |shared| &shared.failures)
}

/// Adds the generated name once it resolves and has its certificate. It then stays for as long as its record does.
fn with_generated(addresses: &[String], ingress: &Ingress, issued: &Issued, answer: Option<&Answer>) -> Vec<String> {
    let Some(name) = issued.generated.as_ref().filter(|_| !addresses.is_empty()) else { return addresses.to_vec() };
    let statuses = hub_names::statuses(answer);
    let awaits_certificate =
        statuses.iter().any(|it| it.certificate && !it.ready && issued.certificates.get(name) == Some(&it.hostname));
    match ingress.shown.contains(name) {
        true if !matches!(answer, Some(Answer::Status(_))) => [addresses, std::slice::from_ref(name)].concat(),
        false if awaits_certificate => addresses.to_vec(),
        _ => hub_names::with_published(addresses, std::slice::from_ref(name), statuses),
    }
}

/// Whether the hub has served some version of an Ingress. Without a status, nothing else records that.
fn has_been_served(cx: &Reader, key: &Key) -> bool {
    let answer = cx.answer(&(Kind::Route, names::route(&origin("Ingress", key, ""))));
    let holds = |status: &fairlead_proto::Status| status.conditions.iter().all(|condition| condition.holds);
    matches!(answer, Some(Answer::Status(status)) if status.kept.is_none() && holds(status))
}

fn tell(cx: &JobContext, key: &Key, ingress: &Entry<Ingress>, addresses: &[String]) {
    let message = format!(
        "Fairlead serves this Ingress at {}, and leaves its status alone. Once the controller of its class has \
         stopped, turn on ingress.otherClassesStatus in the agent's chart.",
        addresses.join(" and ")
    );
    let notice = Notice::normal(Reason::AddressAssigned, message);
    cx.out.event_once(&ObjectRef::of::<networking::Ingress>(key), &ingress.revision.uid, &notice);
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
