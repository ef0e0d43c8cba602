//! What stays of a load balancer's last good version while the present version cannot be used whole.
//!
//! The hub is the only durable record of that version. A new leader lists such a load balancer without a digest, and
//! the hub answers with what it has stored.

use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, Listener, LoadBalancer, Server, SourceRanges, TrustedProxies};

use crate::annotations::Guard;

/// `last` without the clients, ports, backends and certificates that `wanted` has given up, and with nothing new.
/// `None` if `wanted` has given up nothing.
pub fn narrowed(last: &LoadBalancer, wanted: &LoadBalancer) -> Option<LoadBalancer> {
    let narrow = |old: &Listener| Some(listener(old, wanted.listeners.iter().find(|new| new.key() == old.key())?));
    let mut listeners: Vec<_> = last.listeners.iter().filter_map(narrow).collect();
    // A load balancer needs a port to keep its address. A port with no backend closes its connections.
    if let Some(first) = last.listeners.first().filter(|_| listeners.is_empty()) {
        listeners.push(Listener { port: first.port, protocol: first.protocol, ..Listener::default() });
    }
    let guard = |balancer: &LoadBalancer| Guard::of_ranges(balancer.source_ranges.as_ref());
    let source_ranges = match guard(wanted).covers(&guard(last)) {
        true => last.source_ranges.clone(),
        false => guard(last).and(&guard(wanted)).ranges(),
    };
    // Other proxies would name other clients, and another pool is for other clients. Neither can be narrowed.
    let is_for_others = wanted.trusted_proxies != last.trusted_proxies
        && (restricts(wanted) || withdraws_trust(last, wanted))
        || wanted.pool().is_some_and(|pool| last.pool() != Some(pool));
    let source_ranges = if is_for_others { Some(SourceRanges::default()) } else { source_ranges };
    Some(LoadBalancer { listeners, source_ranges, ..last.clone() }).filter(|narrowed| narrowed != last)
}

fn restricts(balancer: &LoadBalancer) -> bool {
    balancer.source_ranges.is_some() || balancer.trusted_proxies.as_ref().is_some_and(|proxies| proxies.exclusive)
}

/// Whether `last` believes a proxy or a header that `wanted` does not. The guards of its routes depend on those.
fn withdraws_trust(last: &LoadBalancer, wanted: &LoadBalancer) -> bool {
    let Some(old) = &last.trusted_proxies else { return false };
    let covers = |new: &TrustedProxies| Guard::of_networks(new.networks()).covers(&Guard::of_networks(old.networks()));
    !wanted.trusted_proxies.as_ref().is_some_and(|new| new.header == old.header && covers(new))
}

fn listener(old: &Listener, new: &Listener) -> Listener {
    let within = |some: &[Backend], all: &[Backend]| some.iter().all(|a| all.iter().any(|b| same_place(a, b)));
    let guard = |listener: &Listener| Guard::of_ranges(listener.source_ranges.as_ref());
    // The port closes in place of getting new ranges, since a hub may refuse that field.
    let backends = if !guard(new).covers(&guard(old)) {
        Vec::new()
    } else if within(&new.backends, &old.backends) {
        new.backends.clone()
    } else if within(&old.backends, &new.backends) {
        old.backends.clone()
    } else {
        Vec::new()
    };
    // A server that is no longer wanted stays without its certificates, so that its hostnames fall to no neighbour.
    let server = |old: &Server| {
        let alike = |new: &&Server| {
            (&new.hostname, new.mode, &new.client_validation) == (&old.hostname, old.mode, &old.client_validation)
        };
        let certificates = new.servers.iter().find(alike).map(|new| new.certificates.clone());
        Server { certificates: certificates.unwrap_or_default(), ..old.clone() }
    };
    Listener { backends, servers: old.servers.iter().map(server).collect(), ..old.clone() }
}

fn same_place(a: &Backend, b: &Backend) -> bool {
    match (&a.target, &b.target) {
        (Some(Target::NodePort(a)), Some(Target::NodePort(b))) => a.port == b.port,
        // A change of transport must not close a port, and a NodePort does not say whose it is.
        (Some(Target::NodePort(_)), Some(Target::Tunnel(_))) | (Some(Target::Tunnel(_)), Some(Target::NodePort(_))) => {
            true
        }
        (Some(Target::NodePort(_) | Target::Tunnel(_) | Target::Export(_)), _) => a.target == b.target,
        (None, _) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn balancer(ranges: &[&str], listeners: &[Value]) -> LoadBalancer {
        serde_json::from_value(json!({"sourceRanges": {"cidrs": ranges}, "listeners": listeners})).unwrap()
    }

    fn port(number: u32, node_ports: &[u32]) -> Value {
        let backends: Vec<_> = node_ports.iter().map(|port| json!({"weight": 1, "nodePort": {"port": port}})).collect();
        json!({"port": number, "protocol": "TCP", "backends": backends})
    }

    #[test]
    fn what_is_given_up_goes_and_nothing_is_added() {
        let last = balancer(&["10.0.0.0/8"], &[port(1, &[1, 2]), port(2, &[2]), port(3, &[3]), port(4, &[4])]);
        let wanted = [port(1, &[1]), port(3, &[3, 9]), port(4, &[9]), port(5, &[5])];
        let wanted = balancer(&["10.1.0.0/16", "192.0.2.0/24"], &wanted);
        let expected = balancer(&["10.1.0.0/16"], &[port(1, &[1]), port(3, &[3]), port(4, &[])]);
        assert_eq!(narrowed(&last, &wanted).as_ref(), Some(&expected));
        assert_eq!(narrowed(&expected, &wanted), None);
    }

    #[test]
    fn a_load_balancer_that_withdraws_its_trust_in_a_proxy_admits_nobody() {
        let trusting = |cidrs: &[&str]| -> LoadBalancer {
            serde_json::from_value(json!({"trustedProxies": {"cidrs": cidrs}, "listeners": [port(1, &[1])]})).unwrap()
        };
        let (one, both) = (trusting(&["192.0.2.0/24"]), trusting(&["192.0.2.0/24", "198.51.100.0/24"]));
        assert_eq!(narrowed(&one, &both), None);
        assert_eq!(narrowed(&both, &one).unwrap().source_ranges, Some(SourceRanges::default()));
    }

    #[test]
    fn a_port_that_gains_a_guard_closes() {
        let last = balancer(&[], &[port(1, &[1])]);
        let mut guarded = port(1, &[1]);
        guarded["sourceRanges"] = json!({"cidrs": ["10.0.0.0/8"]});
        assert_eq!(narrowed(&last, &balancer(&[], &[guarded])), Some(balancer(&[], &[port(1, &[])])));
    }

    #[test]
    fn a_server_that_starts_to_ask_for_client_certificates_closes() {
        let on_443 = |server: Value| balancer(&[], &[json!({"port": 443, "protocol": "TCP", "servers": [server]})]);
        let last = on_443(json!({"mode": "HTTPS", "certificates": ["a"]}));
        let wanted = on_443(json!({"mode": "HTTPS", "certificates": ["a"], "clientValidation": {"authorities": "b"}}));
        assert_eq!(narrowed(&last, &wanted), Some(on_443(json!({"mode": "HTTPS"}))));
    }
}
