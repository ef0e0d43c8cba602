//! The steps from Envoy to a backend's pods, judged by what the hub's trace tried.

mod tunnel;

use fairlead_proto::attempt::Outcome;
use fairlead_proto::{BackendPath, EnvoyCounts, Protocol, Reason, handshake};

use super::step::{Health, Stage, Step};
use crate::output::count;

/// A backend Service's endpoints for one port, as its own cluster shows them.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// The Service, as namespace and name.
    pub service: String,
    pub ready: usize,
    pub all: usize,
    /// The Service's selector, if it has one.
    pub selector: Option<String>,
}

impl Pods {
    pub fn step(&self) -> Step {
        let place = Step::at(Stage::Pods, &self.service);
        match (self.ready, self.all, &self.selector) {
            (0, 0, Some(selector)) => {
                place.broken(Reason::NoReadyPods, format!("no running pod matches {selector} and has the targetPort"))
            }
            (0, 0, None) => place
                .broken(
                    Reason::NoReadyPods,
                    "the Service has no selector, and no EndpointSlice lists an endpoint for it",
                )
                .remedied_by("Give the Service a selector, or write its EndpointSlices."),
            (0, all, _) => place.broken(Reason::NoReadyPods, format!("0 of {} ready", count(all, "pod"))),
            (ready, all, _) => place.healthy(format!("{ready} of {} ready", count(all, "pod"))),
        }
    }
}

/// The steps of each backend path. `external` says that the Envoys are not where the hub made its attempts.
pub fn steps(backend_paths: &[(&BackendPath, Option<&Pods>)], external: bool) -> Vec<Step> {
    let judged: Vec<_> =
        backend_paths.iter().map(|(traced, pods)| (*traced, steps_of(traced, *pods, external))).collect();
    let works = |steps: &[Step]| steps.iter().all(|step| step.health < Health::Waiting);
    let mut all = Vec::new();
    for (traced, steps) in &judged {
        let covered = judged
            .iter()
            .any(|(it, steps)| it.source == traced.source && it.priority != traced.priority && works(steps));
        all.extend(steps.iter().cloned().map(|step| match step.health {
            Health::Broken | Health::Waiting if covered => {
                let message = format!("{}. Another backend of the failover takes the traffic", step.message);
                Step { health: Health::Degraded, message, ..step }
            }
            _ => step,
        }));
    }
    all
}

/// The steps to a backend that was not tried. It may have NodePorts, take the tunnel, both or neither.
pub fn untried(node_ports: &[u32], by_tunnel: bool, protocol: Protocol, pods: Option<&Pods>, why: &str) -> Vec<Step> {
    let names: Vec<_> = node_ports.iter().map(|port| format!("{port}/{}", protocol.as_str_name())).collect();
    let untried = |stage, name: &str| Step::at(stage, name).unknown(format!("it was not tried: {why}"));
    let way = match (by_tunnel, node_ports.is_empty()) {
        (true, _) => vec![untried(Stage::Relay, ""), untried(Stage::Connector, "")],
        (false, false) => vec![
            Step::at(Stage::Nodes, "").unknown("only a trace by the hub shows which it uses"),
            untried(Stage::NodePort, &names.join(",")),
        ],
        (false, true) => vec![untried(Stage::Backend, pods.map_or("", |pods| &pods.service))],
    };
    [way, vec![pods.map_or_else(unseen_pods, Pods::step)]].concat()
}

fn unseen_pods() -> Step {
    Step::at(Stage::Pods, "").unknown("only the cluster that runs them shows them")
}

fn steps_of(traced: &BackendPath, pods: Option<&Pods>, external: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    if let Some(export) = &traced.export {
        let place = Step::at(Stage::Export, format!("{}/{}:{}", export.namespace, export.name, export.port));
        let exporter = if export.exporter.is_empty() { "the tenant" } else { &export.exporter };
        match traced
            .obstacle
            .as_ref()
            .filter(|it| it.reason == Reason::ExportNotOffered || it.reason == Reason::NoBackend)
        {
            Some(closed) => return vec![place.broken_by(closed)],
            None => steps.push(place.healthy(format!("{exporter} offers it"))),
        }
    }
    let tls = backend_tls(traced);
    // Envoy counts a failed handshake as a failed connect and shuns the node or pod for it, which is not at fault.
    let blameless = tls
        .as_ref()
        .is_some_and(|tls| tls.health == Health::Broken)
        .then(|| BackendPath { envoy: None, ..traced.clone() });
    let traced = blameless.as_ref().unwrap_or(traced);
    if let Some(path) = &traced.tunnel {
        let [relay, connector, last] = tunnel::steps(traced, path, pods, external);
        return steps.into_iter().chain([relay, connector]).chain(tls).chain([last]).collect();
    }
    let port = node_port(traced, pods, external);
    let accepted =
        port.health == Health::Healthy || traced.attempts.iter().any(|it| it.outcome() == Outcome::Connected);
    let no_pod = traced.obstacle.as_ref().filter(|it| Reason::parse(&it.reason).stage() == Some(Stage::Pods));
    let last = match (pods, no_pod) {
        (Some(pods), None) => pods.step(),
        (Some(pods), Some(_)) if pods.ready == 0 => pods.step(),
        (_, Some(no_pod)) => Step::at(Stage::Pods, &traced.source).broken_by(no_pod),
        (None, None) if accepted => Step::at(Stage::Pods, "").healthy("one accepted a connection through the NodePort"),
        (None, None) => unseen_pods(),
    };
    steps.extend([nodes(traced, no_pod.is_some()), port].into_iter().chain(tls).chain([last]));
    steps
}

fn nodes(traced: &BackendPath, no_pod: bool) -> Step {
    let place = Step::at(Stage::Nodes, "");
    let used = match traced.nodes {
        0 => "the exporter has some in use".to_owned(),
        nodes => format!("{} in use", count(nodes as usize, "node")),
    };
    match (&traced.obstacle, traced.envoy.filter(|envoy| envoy.unhealthy > 0)) {
        (Some(_), _) if no_pod => place.waiting("none has a ready pod"),
        (Some(obstacle), _) => place.broken_by(obstacle),
        _ if !traced.refused.is_empty() => {
            place.degraded(Reason::NodesRefused, format!("{used}, but {}", traced.refused))
        }
        (_, Some(envoy)) => {
            place.degraded(Reason::NodesShunned, format!("{used}, and Envoy holds {} to be failing", envoy.unhealthy))
        }
        _ => place.healthy(used),
    }
}

fn node_port(traced: &BackendPath, pods: Option<&Pods>, external: bool) -> Step {
    let name = if traced.node_port == 0 {
        String::new()
    } else {
        format!("{}/{}", traced.node_port, traced.protocol().as_str_name())
    };
    let place = Step::at(Stage::NodePort, name);
    let failed: Vec<_> = traced.attempts.iter().filter(|attempt| attempt.outcome() != Outcome::Connected).collect();
    // A node sends few refusals each second, so it may drop the others. One is enough to show that packets arrive.
    let refused = failed.iter().any(|attempt| attempt.outcome() == Outcome::Refused);
    let addresses: Vec<_> = failed.iter().map(|it| it.address.as_str()).filter(|it| !it.is_empty()).collect();
    let nodes = if addresses.is_empty() { "the exporter's nodes".into() } else { addresses.join(", ") };
    let (reason, failure) = match refused {
        true => (Reason::NodePortRefused, format!("the hub's connects to {nodes} are refused")),
        false => (Reason::NodePortBlocked, format!("the hub's connects to {nodes} get no answer")),
    };
    let envoy = traced.envoy.unwrap_or_default();
    let envoy_fails = format!("{} of Envoy's failed meanwhile", envoy.failures);
    let envoy_connects = envoy.connects > 0 && envoy.failures == 0;

    if traced.obstacle.is_some() {
        place.waiting("there is no node to try it on")
    } else if traced.protocol() == Protocol::Udp {
        place.unknown("UDP has no connect to try")
    } else if traced.attempts.is_empty() {
        place.waiting("it is not tried while the tenant is suspended")
    } else if pods.is_some_and(|pods| pods.ready == 0) && !failed.is_empty() {
        place.waiting("it accepts nothing without a ready pod")
    } else if external && !refused {
        let seen = if failed.is_empty() { "the hub connects to it".into() } else { failure };
        place.unknown(format!("{seen}, but the Envoys are outside its cluster"))
    } else if failed.is_empty() {
        match envoy.failures {
            0 if envoy_connects => place.healthy("Envoy and the hub connect to it"),
            0 if never_connected(envoy) => place.degraded(
                Reason::EnvoyCannotConnect,
                format!(
                    "the hub connects to it, but all {} of Envoy's connects so far have failed",
                    envoy.all_failures
                ),
            ),
            0 => place.healthy("the hub connects to it, and no connect of Envoy's was seen to fail"),
            // Each failure is followed by one retry, which may still be under way.
            failures if failures * 2 >= envoy.connects => {
                place.broken(Reason::EnvoyCannotConnect, format!("the hub's connects succeed, but {envoy_fails}"))
            }
            _ => place.degraded(Reason::EnvoyCannotConnect, format!("the hub's connects succeed, but {envoy_fails}")),
        }
    } else if failed.len() < traced.attempts.len() {
        place.degraded(reason, format!("{failure}, and Envoy tries another node"))
    } else if envoy_connects && envoy.unhealthy == 0 {
        place.healthy("Envoy connects to it, though the hub's own pod cannot")
    } else {
        let witness = if envoy.failures > 0 { envoy_fails } else { "Envoy was not seen to try".into() };
        let meaning = match (refused, pods) {
            (true, None) => "That is how a Service with no ready pod answers",
            (true, Some(_)) => "Its pods are ready, so they may not listen on the targetPort",
            (false, _) => "A firewall between the clusters may be dropping them",
        };
        place.broken(reason, format!("{failure}, and {witness}. {meaning}"))
    }
}

/// The step of the TLS that Envoy opens to the backend, if it opens any.
fn backend_tls(traced: &BackendPath) -> Option<Step> {
    use handshake::Outcome::{Completed, Inconclusive, NoAuthorities, NotTls, OutOfDate, UnknownIssuer, WrongName};

    let (outcome, envoy) = (traced.handshake?.outcome(), traced.envoy.unwrap_or_default());
    let place = Step::at(Stage::BackendTls, &traced.source);
    let fails = |cause: &str, remedy: &str| {
        place.broken(Reason::BackendTLSFailed, format!("TLS to the backend fails: {cause}")).remedied_by(remedy)
    };
    let is_open = traced.attempts.iter().any(|attempt| attempt.outcome() == Outcome::Connected)
        || traced.tunnel.as_ref().is_some_and(tunnel::is_open);
    let way = if traced.tunnel.is_some() { "relay" } else { "NodePort" };
    Some(match outcome {
        _ if envoy.connects > 0 && envoy.failures == 0 => place.healthy("Envoy completes its handshakes"),
        NoAuthorities => fails("the hub lacks its authorities", "See the status of the BackendTLSPolicy."),
        _ if !is_open => place.unknown("the backend accepted no connection on which to try it"),
        NotTls => fails(
            "the port does not answer in TLS",
            "Name the backend's TLS port, or remove the BackendTLSPolicy or the annotation backend-protocol.",
        ),
        UnknownIssuer => fails(
            "none of the trusted authorities issued its certificate",
            "Name the issuer's certificate in the BackendTLSPolicy's caCertificateRefs, and have the backend send its \
             whole chain.",
        ),
        OutOfDate => fails("its certificate has expired, or is not valid yet", "Renew the backend's certificate."),
        WrongName => fails(
            "its certificate is for another name",
            "Correct the BackendTLSPolicy's hostname or subjectAltNames, or issue the certificate for that name.",
        ),
        _ if never_connected(envoy) || (envoy.failures > 0 && envoy.failures * 2 >= envoy.connects) => fails(
            "it accepts the hub's connections, but Envoy completes no handshake",
            &format!(
                "Read the backend's log for the version, cipher or client certificate that it wants, and check that \
                 Envoy reaches the {way}. If you have just mended it, send a request and run this again."
            ),
        ),
        Completed => place.healthy("the hub completes a handshake"),
        Inconclusive => place.unknown("the hub could not complete a handshake, and Envoy was not seen to try"),
    })
}

fn never_connected(envoy: EnvoyCounts) -> bool {
    envoy.all_failures > 0 && envoy.all_failures >= envoy.all_connects
}

#[cfg(test)]
mod tests {
    use fairlead_proto::attempt::Outcome::{Connected, Refused, TimedOut};
    use fairlead_proto::{Attempt, Handshake, Reason};

    use super::*;

    fn traced(outcomes: &[Outcome], (connects, failures): (u64, u64)) -> BackendPath {
        let attempt = |outcome: &Outcome| Attempt { address: "192.0.2.1".into(), outcome: (*outcome).into() };
        BackendPath {
            protocol: Protocol::Tcp.into(),
            node_port: 30_080,
            nodes: 2,
            attempts: outcomes.iter().map(attempt).collect(),
            envoy: Some(EnvoyCounts { connects, failures, ..EnvoyCounts::default() }),
            ..BackendPath::default()
        }
    }

    #[test]
    fn envoys_own_connects_outweigh_the_hubs() {
        for (outcomes, envoy, health, reason) in [
            ([Connected, Connected], (2, 0), Health::Healthy, None),
            ([TimedOut, TimedOut], (2, 0), Health::Healthy, None),
            ([Connected, Connected], (4, 2), Health::Broken, Some(Reason::EnvoyCannotConnect)),
            ([Connected, Connected], (400, 2), Health::Degraded, Some(Reason::EnvoyCannotConnect)),
            ([TimedOut, TimedOut], (4, 2), Health::Broken, Some(Reason::NodePortBlocked)),
            ([TimedOut, TimedOut], (0, 0), Health::Broken, Some(Reason::NodePortBlocked)),
            ([TimedOut, Refused], (9, 9), Health::Broken, Some(Reason::NodePortRefused)),
            ([TimedOut, Connected], (3, 1), Health::Degraded, Some(Reason::NodePortBlocked)),
        ] {
            let step = node_port(&traced(&outcomes, envoy), None, false);
            assert_eq!((step.health, step.reason), (health, reason), "{outcomes:?} {envoy:?}");
        }
    }

    #[test]
    fn failed_tls_is_named_and_no_node_is_blamed_also_once_requests_have_stopped() {
        let failing = EnvoyCounts { connects: 4, failures: 4, unhealthy: 2, all_connects: 90, all_failures: 9 };
        let quiet = EnvoyCounts { all_connects: 9, all_failures: 9, ..EnvoyCounts::default() };
        let mended = EnvoyCounts { all_connects: 10, ..quiet };
        for (outcome, envoy, broken) in [
            (handshake::Outcome::UnknownIssuer, EnvoyCounts::default(), true),
            (handshake::Outcome::NotTls, mended, true),
            (handshake::Outcome::Inconclusive, failing, true),
            (handshake::Outcome::Completed, quiet, true),
            (handshake::Outcome::Completed, mended, false),
        ] {
            let handshake = Some(Handshake { outcome: outcome.into() });
            let steps =
                steps(&[(&BackendPath { handshake, envoy: Some(envoy), ..traced(&[Connected], (0, 0)) }, None)], false);
            let faulty: Vec<_> =
                steps.iter().filter(|it| it.health != Health::Healthy).map(|it| (it.stage, it.health)).collect();
            assert_eq!(faulty, Vec::from_iter(broken.then_some((Stage::BackendTls, Health::Broken))), "{outcome:?}");
        }
    }

    #[test]
    fn the_hubs_connects_say_nothing_of_an_external_envoys() {
        for outcome in [Connected, TimedOut] {
            assert_eq!(node_port(&traced(&[outcome], (0, 0)), None, true).health, Health::Unknown);
        }
    }

    #[test]
    fn a_dead_backend_is_broken_unless_another_priority_works() {
        let (dead, live) = (traced(&[TimedOut], (0, 0)), traced(&[Connected], (0, 0)));
        let worst =
            |other: &BackendPath| steps(&[(&dead, None), (other, None)], false).iter().map(|step| step.health).max();
        assert_eq!(worst(&live), Some(Health::Broken));
        assert_eq!(worst(&BackendPath { priority: 1, ..live.clone() }), Some(Health::Degraded));
        assert_eq!(worst(&BackendPath { priority: 1, ..dead.clone() }), Some(Health::Broken));
    }
}
