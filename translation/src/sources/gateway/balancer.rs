//! Builds a Gateway's load balancer: its addresses, its ports, and the backends of TCP and UDP listeners.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::{Addressing, Backend, Family, Protocol, Reason, Upstream, limits};
use fairlead_runtime::Key;
use gateway_api::experimental::gateways::GatewayAddresses;

use super::annotations::Settings;
use super::listeners::{Carries, Listener};
use super::route::PortClaim;
use crate::annotations::address;
use crate::backend::{Client, Resolved, Traffic};
use crate::engine::JobContext;
use crate::notice::{Notice, quoted};
use crate::{backend, checks};

pub(super) fn addressing(addresses: &[GatewayAddresses], settings: &Settings) -> Result<Addressing, Notice> {
    if let Some(kind) = addresses.iter().filter_map(|one| one.r#type.as_deref()).find(|kind| *kind != "IPAddress") {
        let message = format!("An address cannot have the type {}. Use IPAddress, or name none.", quoted(kind));
        return Err(Notice::warning(Reason::UnsupportedAddress, message));
    }
    let mut requested = if addresses.is_empty() { settings.addresses.clone() } else { Vec::new() };
    for text in addresses.iter().filter_map(|one| one.value.as_deref()).filter(|text| !text.is_empty()) {
        let unusable = |message: String| Notice::warning(Reason::AddressNotUsable, message);
        let address = text.parse::<IpAddr>().map_err(|_| unusable(format!("{} is no IP address.", quoted(text))))?;
        let address = address.to_canonical();
        if let Some(rival) = requested.iter().find(|other| Family::of(**other) == Family::of(address)) {
            return Err(unusable(format!("A Gateway has one address of each family. Remove {rival} or {address}.")));
        }
        requested.push(address);
    }
    let mut addressing = address::addressing(&settings.families, &requested, &settings.share_key, &settings.pool);
    // Two entries can only mean both families, also where they leave the values to us.
    if addressing.families.len() < addresses.len().max(1) {
        address::add_families(&mut addressing, [Family::IPv4, Family::IPv6].into_iter().take(addresses.len().max(1)));
    }
    Ok(Addressing { require_all_families: addressing.families.len() > 1, ..addressing })
}

/// A Gateway's ports. The port of an invalid listener stays and closes its connections, which keeps the address. The
/// TCPRoutes and UDPRoutes that get a port are added to `carried`, each with why its backends cannot be reached.
pub(super) fn ports<'a>(
    cx: &JobContext<'a>,
    gateway: &Key,
    listeners: &[&Listener],
    settings: &Settings,
    carried: &mut Vec<(&'a PortClaim, Option<Notice>)>,
) -> Vec<fairlead_proto::Listener> {
    let known: Vec<_> = listeners.iter().filter(|listener| listener.carries != Carries::Nothing).collect();
    let placeholder = listeners.first().filter(|_| known.is_empty());
    let mut ports = BTreeMap::new();
    for listener in known.into_iter().chain(placeholder) {
        let (number, protocol) = (listener.socket.port, listener.protocol());
        let port = ports.entry((number, protocol)).or_insert_with(|| fairlead_proto::Listener {
            port: number,
            protocol: protocol.into(),
            idle_timeout_seconds: settings.idle_timeout,
            connection_limit: settings.connection_limit,
            access_log: settings.access_log,
            ..Default::default()
        });
        port.servers.extend(listener.server());
        if listener.carries == Carries::Stream(protocol)
            && listener.is_valid()
            && let Some(stream) = PortClaim::oldest(cx, gateway, number, protocol)
        {
            let mut outage = None;
            (port.backends, port.upstream) = backends(cx, stream, protocol, &mut outage);
            port.source_ranges.clone_from(&stream.source_ranges);
            carried.push((stream, outage));
        }
    }
    // Reordering a Gateway's listeners must not make a new version.
    ports.values_mut().for_each(|port| port.servers.sort_by(|a, b| a.hostname.cmp(&b.hostname)));
    ports.into_values().collect()
}

/// The backends of a TCP or UDP port, and the one way to speak to them, which is that of the first Service.
fn backends(
    cx: &JobContext,
    stream: &PortClaim,
    protocol: Protocol,
    outage: &mut Option<Notice>,
) -> (Vec<Backend>, Option<Upstream>) {
    let (mut backends, mut upstream) = (Vec::<Backend>::new(), None);
    for (weight, service) in &stream.backends {
        let resolve = |(service, port): &(Key, u32)| {
            backend::resolve(cx, service, PortRef::Number(*port), protocol, &Client::default(), Traffic::Streams)
        };
        let mut found = Vec::new();
        match service.as_ref().map(resolve) {
            Some(Ok(Resolved { destination, service, port, notices, outage: own, .. })) => {
                notices.iter().for_each(|notice| cx.out.event_once(&stream.route, &stream.uid, notice));
                let user = &stream.route;
                checks::pods::depend(cx, &user.kind.name, &user.key, (&service, port), &destination.backends);
                *outage = outage.take().or(own);
                upstream.get_or_insert(destination.upstream);
                found = destination.backends;
            }
            // The route's own job reports a Service that is gone.
            Some(Err(fault)) if fault.reason != Reason::BackendNotFound => *outage = outage.take().or(Some(fault)),
            Some(Err(_)) | None => {}
        }
        if found.is_empty() {
            found.push(Backend::default());
        }
        for one in found {
            match backends.iter_mut().find(|other| other.target == one.target) {
                // Standing in for another Service adds nothing to a Service's own weight.
                Some(same) if same.priority < one.priority => {}
                Some(same) if same.priority > one.priority => (same.weight, same.priority) = (*weight, one.priority),
                Some(same) => same.weight += weight,
                None => backends.push(Backend { weight: *weight, ..one }),
            }
        }
    }
    if backends.iter().all(|backend| backend.target.is_none()) {
        return (Vec::new(), None);
    }
    backends.sort_by_key(|backend| backend.priority);
    backends.truncate(limits::BACKENDS);
    let heaviest = backends.iter().map(|backend| backend.weight).max().unwrap_or_default();
    let divisor = heaviest.div_ceil(limits::BACKEND_WEIGHT).max(1);
    let mut priorities: Vec<_> = backends.iter().map(|backend| backend.priority).collect();
    priorities.dedup();
    for backend in &mut backends {
        backend.weight = backend.weight.div_ceil(divisor);
        backend.priority = priorities.iter().map(|earlier| u32::from(*earlier < backend.priority)).sum();
    }
    (backends, upstream.flatten())
}
