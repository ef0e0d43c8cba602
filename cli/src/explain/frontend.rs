//! The steps from a load balancer's address to Envoy's listener ports.

use fairlead_api::names;
use fairlead_proto::{Condition, FrontendPath, Reason};
use fairlead_runtime::Key;

use super::step::{Health, Stage, Step, StepBuilder, blame};
use crate::output::count;

/// Listener ports beyond this many are counted, and not listed.
const PORTS_SHOWN: usize = 16;

/// The steps of `frontend`, for these ports or with none for all.
pub fn steps(frontend: &FrontendPath, ports: &[u32]) -> Vec<Step> {
    let policy = Step::at(Stage::Policy, "");
    let mut steps = vec![match frontend.conditions.is_empty() {
        true => policy.undecided(),
        false => policy.healthy("the Tenant's policy admits it"),
    }];
    steps.push(address(frontend));
    steps.extend((!frontend.external).then(|| front_service(frontend)));
    steps.extend(bridge(frontend));
    steps.push(proxy(frontend));

    let listeners = frontend.spec.iter().flat_map(|spec| &spec.listeners);
    let listeners: Vec<_> = listeners.filter(|listener| ports.is_empty() || ports.contains(&listener.port)).collect();
    for (index, listener) in listeners.iter().enumerate() {
        let (port, carried) = (listener.key(), if listener.carries_datagrams { ", and carries UDP" } else { "" });
        let place = Step::at(Stage::ListenerPort, port);
        match frontend.listener_ports.get(&port.to_string()) {
            Some(number) if index < PORTS_SHOWN => {
                steps.push(place.healthy(format!("it is port {number} of Envoy{carried}")))
            }
            Some(_) => {}
            None => steps.push(place.waiting("it has none yet")),
        }
    }
    if listeners.len() > PORTS_SHOWN
        && listeners.iter().all(|it| frontend.listener_ports.contains_key(&it.key().to_string()))
    {
        let rest = count(listeners.len() - PORTS_SHOWN, "more port");
        steps.push(Step::at(Stage::ListenerPort, "").healthy(format!("{rest} have theirs too")));
    }
    super::names::add(&mut steps, &frontend.names);
    steps
}

/// The steps from address to listener ports, for a load balancer that the hub could not be asked about.
pub fn unseen(addresses: &[String], why: &str) -> Vec<Step> {
    let shown = if addresses.is_empty() { "the status shows none" } else { "the status shows it" };
    vec![
        Step::at(Stage::Policy, "").unknown(format!("only the hub knows, and {why}")),
        Step::at(Stage::Address, addresses.join(",")).unknown(format!("{shown}, which may be out of date")),
        Step::at(Stage::FrontService, "").unknown("it is in the management cluster"),
        Step::at(Stage::Bridge, "").unknown("it is in the management cluster, if the Proxy is shared"),
        Step::at(Stage::Proxy, "").unknown("it is in the management cluster"),
        Step::at(Stage::ListenerPort, "").unknown("only the hub knows it"),
    ]
}

/// The step that stands for the whole frontend while the hub stores no such load balancer.
pub fn absent() -> Vec<Step> {
    vec![Step::at(Stage::Address, "").waiting("the hub has no load balancer for it yet")]
}

/// Marks what the hub's conditions on an object say is wrong, or left out.
pub fn apply(steps: &mut Vec<Step>, conditions: &[Condition]) {
    for condition in conditions.iter().filter(|condition| is_fault(condition)) {
        let reason = Reason::parse(&condition.reason);
        let loses_nobody = condition.r#type == names::READY || reason == Reason::ClientAddressHidden;
        let health = if condition.holds && loses_nobody { Health::Degraded } else { Health::Broken };
        blame(steps, Stage::Policy, health, reason, &condition.message);
    }
}

/// Like [`apply`], for a load balancer that others use too, where a missing hostname or backend may be another's.
pub fn apply_shared(steps: &mut Vec<Step>, conditions: &[Condition]) {
    for condition in conditions.iter().filter(|condition| is_fault(condition)) {
        if Reason::parse(&condition.reason).stage().is_none_or(|stage| stage < Stage::Backend) {
            let health = if condition.holds { Health::Degraded } else { Health::Broken };
            blame(steps, Stage::Policy, health, Reason::parse(&condition.reason), &condition.message);
        }
    }
}

/// Whether a condition shows a fault. A condition that holds has a message only to say what is left out.
fn is_fault(condition: &Condition) -> bool {
    !condition.holds || !condition.message.is_empty()
}

fn address(frontend: &FrontendPath) -> Step {
    let place = Step::at(Stage::Address, frontend.addresses.join(","));
    let ranges = frontend.spec.as_ref().and_then(|spec| spec.source_ranges.as_ref());
    let proxies =
        frontend.spec.as_ref().and_then(|spec| spec.trusted_proxies.as_ref()).filter(|proxies| proxies.exclusive);
    let proxies = proxies.map(|proxies| format!("; only the proxies in {} may connect", proxies.cidrs.join(", ")));
    let header = frontend.needs_proxy_header.then_some("; TCP needs a PROXY header, from the Proxy's balancerCIDRs");
    let limits = proxies.unwrap_or_default() + header.unwrap_or_default();
    match ranges.map(|ranges| ranges.cidrs.join(", ")) {
        _ if frontend.addresses.is_empty() => place.waiting("it has none yet"),
        _ if frontend.spec.as_ref().is_some_and(|spec| spec.through_relay) => match frontend.external {
            true => place.healthy("it is assigned, and these ports admit only the relay"),
            false => place.healthy("it is a cluster IP of the management cluster, and admits only the relay"),
        },
        None => place.healthy(format!("it is assigned{limits}")),
        Some(ranges) if ranges.is_empty() => place
            .broken(Reason::InvalidSourceRange, "its source ranges admit nobody")
            .remedied_by("Correct its source ranges. `kubectl fairlead status` names an entry that cannot be read."),
        Some(ranges) => place.healthy(format!("it is assigned, and open only to {ranges}{limits}")),
    }
}

fn front_service(frontend: &FrontendPath) -> Step {
    let place = Step::at(Stage::FrontService, &frontend.front_service);
    if frontend.front_service.is_empty() {
        return place.waiting("there is none yet");
    }
    if frontend.forwarded {
        return place.healthy("the forwarder carries it to the Envoy of each node");
    }
    listing(
        &place,
        frontend.listed,
        frontend.envoys_ready == 0 || frontend.bridged == Some(0) || frontend.addresses.is_empty(),
    )
}

fn bridge(frontend: &FrontendPath) -> Option<Step> {
    let Key { namespace, name: proxy } = &Key::parse(&frontend.proxy);
    let place = Step::at(Stage::Bridge, format!("{namespace}/{}", names::workload(proxy)));
    Some(listing(&place, frontend.bridged?, frontend.envoys_ready == 0))
}

fn proxy(frontend: &FrontendPath) -> Step {
    let FrontendPath { envoys_wanted: wanted, envoys_ready: ready, envoys_connected: connected, .. } = *frontend;
    let place = Step::at(Stage::Proxy, &frontend.proxy);
    if frontend.external {
        return match connected {
            0 => place.broken(Reason::NoEnvoys, "no Envoy of this external Proxy is connected to the hub"),
            _ => place.healthy(format!("{} connected", count(connected as usize, "external Envoy"))),
        };
    }
    let summary = format!("{ready} of {} ready", count(wanted.max(ready) as usize, "Envoy"));
    let starting = frontend.conditions.iter().any(|condition| condition.reason == Reason::ProxyStarting);
    if let Some(gap) = &frontend.uncovered {
        return place.broken_by(gap);
    }
    match ready {
        _ if starting && !frontend.addresses.is_empty() => {
            place.broken(Reason::ProxyStarting, format!("its Envoys are starting: {summary}"))
        }
        0 if frontend.addresses.is_empty() => place.waiting(summary),
        0 => place.broken(Reason::ProxyNotReady, summary),
        _ if ready < wanted => {
            place.degraded(Reason::EnvoysMissing, format!("{summary}: a pool's node with none drops traffic"))
        }
        _ if connected < ready => place
            .degraded(Reason::EnvoysDisconnected, format!("{summary}, and only {connected} get changes from the hub")),
        _ => place.healthy(summary),
    }
}

/// The step of a Service whose EndpointSlices have `listed` ready Envoys. `is_early` says that they can have none yet.
pub fn listing(place: &StepBuilder, listed: u32, is_early: bool) -> Step {
    match listed {
        0 if is_early => place.waiting("it lists no ready Envoy"),
        0 => place.broken(Reason::NotListed, "its EndpointSlices list none of the ready Envoys"),
        _ => place.healthy(format!("it lists {}", count(listed as usize, "ready Envoy"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_address_says_who_may_connect_and_how() {
        let spec = json!({"trustedProxies": {"cidrs": ["192.0.2.0/24"], "exclusive": true}});
        let frontend = FrontendPath {
            addresses: vec!["198.51.100.1".into()],
            spec: serde_json::from_value(spec).unwrap(),
            needs_proxy_header: true,
            ..Default::default()
        };
        let said = format!("{:?}", address(&frontend));
        assert!(said.contains("only the proxies in 192.0.2.0/24") && said.contains("needs a PROXY header"), "{said}");
    }

    #[test]
    fn a_load_balancer_behind_the_relay_says_whom_it_admits_and_which_port_carries_udp() {
        let listeners = json!([{"port": 10001, "protocol": "TCP", "carriesDatagrams": true}]);
        let frontend = FrontendPath {
            addresses: vec!["10.96.0.1".into()],
            spec: serde_json::from_value(json!({"throughRelay": true, "listeners": listeners})).unwrap(),
            listener_ports: [("10001/TCP".into(), 20_000)].into(),
            ..Default::default()
        };
        let said = format!("{:?}", steps(&frontend, &[10_001]));
        assert!(said.contains("admits only the relay") && said.contains("20000 of Envoy, and carries UDP"), "{said}");
    }

    #[test]
    fn hidden_clients_break_the_path_only_where_a_port_is_closed() {
        let worst = |holds: &[bool]| {
            let reason = Reason::ClientAddressHidden.to_string();
            let condition = |holds: &bool| Condition {
                r#type: names::ACCEPTED.into(),
                holds: *holds,
                reason: reason.clone(),
                message: "hidden".into(),
            };
            let mut steps = Vec::new();
            apply(&mut steps, &Vec::from_iter(holds.iter().map(condition)));
            steps.iter().map(|step| step.health).max()
        };
        assert_eq!([worst(&[true]), worst(&[true, false])], [Some(Health::Degraded), Some(Health::Broken)]);
    }
}
