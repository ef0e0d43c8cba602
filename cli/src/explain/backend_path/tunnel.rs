//! The steps of a backend behind a tunnel. Each of the hub's streams shows how far it got: to the relay, to the
//! connector, or to a pod.

use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::OWN_NAMESPACE;
use fairlead_proto::{BackendPath, EnvoyCounts, Protocol, Reason, StreamAttempt, TunnelPath};

use super::{Pods, never_connected};
use crate::explain::step::{Health, Stage, Step};
use crate::output::count;

/// What a trace has found out about one backend.
struct Evidence<'a> {
    traced: &'a BackendPath,
    path: &'a TunnelPath,
    envoy: EnvoyCounts,
}

/// Whether some pod has accepted one of the hub's streams.
pub fn is_open(path: &TunnelPath) -> bool {
    path.attempts.iter().any(|attempt| attempt.outcome() == Outcome::Connected)
}

/// The steps of the relay, the connector and the pods.
pub fn steps(traced: &BackendPath, path: &TunnelPath, pods: Option<&Pods>, external: bool) -> [Step; 3] {
    let mut envoy = traced.envoy.unwrap_or_default();
    if traced.protocol() == Protocol::Udp {
        // The connects for UDP end in Envoy's own memory, so they say nothing of the relay.
        envoy = EnvoyCounts { unhealthy: envoy.unhealthy, ..EnvoyCounts::default() };
    }
    let evidence = Evidence { traced, path, envoy };
    [evidence.relay(external), evidence.connector(), evidence.pods(pods)]
}

/// The step at which a stream with this outcome has ended. An outcome from a newer hub counts as the pods'.
fn stage(outcome: Outcome) -> Stage {
    match outcome {
        Outcome::NoRelay | Outcome::Busy => Stage::Relay,
        Outcome::NoTunnel | Outcome::NotPublished | Outcome::Forbidden | Outcome::Unresolved => Stage::Connector,
        Outcome::Connected
        | Outcome::NoPod
        | Outcome::Refused
        | Outcome::TimedOut
        | Outcome::Unreachable
        | Outcome::Unspecified => Stage::Pods,
    }
}

impl Evidence<'_> {
    /// The streams that got as far as `at`.
    fn reaching(&self, at: Stage) -> impl Iterator<Item = &StreamAttempt> {
        self.path.attempts.iter().filter(move |attempt| stage(attempt.outcome()) >= at)
    }

    /// The streams that failed at `at`.
    fn failed(&self, at: Stage) -> impl Iterator<Item = &StreamAttempt> {
        self.reaching(at).filter(move |it| stage(it.outcome()) == at && it.outcome() != Outcome::Connected)
    }

    /// Whether Envoy was seen to reach the pods, although the hub reaches no relay.
    fn only_envoy_connects(&self) -> bool {
        let no_relay = self.path.attempts.iter().all(|attempt| attempt.outcome() == Outcome::NoRelay);
        no_relay && self.envoy.connects > 0 && self.envoy.failures == 0
    }

    /// The step `at` which some streams have failed. It is broken if none got any further.
    fn fault(&self, at: Stage, name: &str, reason: Reason, message: String) -> Step {
        let place = Step::at(at, name);
        match self.failed(at).count() < self.reaching(at).count() {
            true => place.degraded(reason, format!("{message}, and Envoy tries another pod")),
            false => place.broken(reason, message),
        }
    }

    fn relay(&self, external: bool) -> Step {
        let (place, envoy) = (Step::at(Stage::Relay, ""), self.envoy);
        let fault = |reason, message: &str| self.fault(Stage::Relay, "", reason, message.into());
        let all_connect = self.path.attempts.iter().all(|attempt| attempt.outcome() == Outcome::Connected);
        let only_the_hub = |envoys: String| format!("the hub reaches the pods through it, but {envoys}");
        match self.failed(Stage::Relay).next().map(StreamAttempt::outcome) {
            _ if self.path.attempts.is_empty() => place.waiting("it is not tried while the tenant is suspended"),
            _ if self.only_envoy_connects() => place.healthy("Envoy connects to it, though the hub's own pod cannot"),
            Some(Outcome::Busy) => fault(Reason::TunnelFull, "the tenant's tunnel has as many streams as it may"),
            Some(_) => fault(Reason::RelayUnreachable, "the hub cannot connect to a relay"),
            None if external => place.unknown("the hub connects to it, but the Envoys are outside its cluster"),
            None if all_connect && envoy.failures > 0 => {
                let message = only_the_hub(format!("{} of Envoy's connects failed meanwhile", envoy.failures));
                // Each failure is followed by one retry, which may still be under way.
                match envoy.failures * 2 >= envoy.connects {
                    true => place.broken(Reason::EnvoyCannotRelay, message),
                    false => place.degraded(Reason::EnvoyCannotRelay, message),
                }
            }
            None if all_connect && never_connected(envoy) => place.degraded(
                Reason::EnvoyCannotRelay,
                only_the_hub(format!("all {} of Envoy's connects so far have failed", envoy.all_failures)),
            ),
            None => place.healthy("the hub connects to it"),
        }
    }

    fn connector(&self) -> Step {
        let place = Step::at(Stage::Connector, "");
        let fault = |reason, message| self.fault(Stage::Connector, "", reason, message);
        let port = match &self.path.service {
            Some(it) if it.namespace == OWN_NAMESPACE => format!("port {} of {}", it.port, it.service),
            Some(it) => format!("port {} of the Service {}/{}", it.port, it.namespace, it.service),
            None => "the exported port".to_owned(),
        };
        match self.failed(Stage::Connector).next().map(StreamAttempt::outcome) {
            Some(Outcome::NotPublished) => fault(Reason::NotPublished, format!("it has not been told to dial {port}")),
            Some(Outcome::Forbidden) => fault(Reason::TargetForbidden, format!("it may not dial where {port} leads")),
            Some(Outcome::Unresolved) => {
                fault(Reason::NameNotResolved, format!("it cannot resolve the external name behind {port}"))
            }
            Some(_) => {
                let reported = self.traced.obstacle.as_ref().map(|obstacle| obstacle.message.clone());
                fault(Reason::TunnelDown, reported.unwrap_or_else(|| "no connector has a tunnel to the relay".into()))
            }
            None if self.reaching(Stage::Connector).next().is_some() || self.only_envoy_connects() => {
                place.healthy("it has a tunnel to the relay")
            }
            None => place.waiting("no stream gets past the relay"),
        }
    }

    /// `pods` are the endpoints as the backend's own cluster shows them.
    fn pods(&self, pods: Option<&Pods>) -> Step {
        let name = self.path.service.as_ref().map(|it| format!("{}/{}", it.namespace, it.service)).unwrap_or_default();
        let (place, listed) = (Step::at(Stage::Pods, &name), pods.map(Pods::step));
        let fault = |reason, message| self.fault(Stage::Pods, &name, reason, message);
        let failed = || self.failed(Stage::Pods);
        let addresses: Vec<_> = failed().map(|it| it.address.as_str()).filter(|it| !it.is_empty()).collect();
        let connects = match addresses.is_empty() {
            true => "the connector's connects".to_owned(),
            false => format!("the connector's connects to {}", addresses.join(", ")),
        };
        let has = |outcome| failed().any(|attempt| attempt.outcome() == outcome);

        if let Some(none_ready) = listed.clone().filter(|step| step.health == Health::Broken) {
            none_ready
        } else if has(Outcome::Refused) {
            fault(Reason::PodRefused, format!("{connects} are refused"))
        } else if has(Outcome::NoPod) {
            fault(Reason::NoReadyPods, "the connector finds no ready pod".into())
        } else if failed().next().is_some() {
            fault(Reason::PodUnreachable, format!("{connects} get no answer"))
        } else if !is_open(self.path) && !self.only_envoy_connects() {
            listed.unwrap_or_else(|| place.waiting("no stream gets past the connector"))
        } else if self.envoy.unhealthy > 0 {
            let shunned = count(self.envoy.unhealthy as usize, "pod");
            place.degraded(
                Reason::PodsShunned,
                format!("they accept connections, but Envoy holds {shunned} to be failing"),
            )
        } else {
            let reached = match self.traced.protocol() {
                Protocol::Udp => "the connector has somewhere to send datagrams",
                _ => "a connection through the tunnel was accepted",
            };
            let known = (self.path.pods > 0).then(|| format!("{} in use", count(self.path.pods as usize, "pod")));
            let counted = listed.map(|step| step.message).or(known);
            place.healthy(counted.map_or(reached.to_owned(), |counted| format!("{counted}, and {reached}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use Outcome::{Busy, Connected, Forbidden, NoPod, NoRelay, NoTunnel, NotPublished, Refused, TimedOut, Unresolved};
    use fairlead_proto::{Handshake, handshake};

    use super::*;

    fn traced(outcomes: &[Outcome], (connects, failures): (u64, u64)) -> BackendPath {
        let attempt = |outcome: &Outcome| StreamAttempt { address: "10.0.0.1".into(), outcome: (*outcome).into() };
        BackendPath {
            protocol: Protocol::Tcp.into(),
            tunnel: Some(TunnelPath { attempts: outcomes.iter().map(attempt).collect(), ..TunnelPath::default() }),
            envoy: Some(EnvoyCounts { connects, failures, ..EnvoyCounts::default() }),
            ..BackendPath::default()
        }
    }

    /// Each step that names a fault.
    fn faults(traced: &BackendPath, pods: Option<&Pods>) -> Vec<(Stage, Health, Reason)> {
        let steps = super::super::steps(&[(traced, pods)], false);
        assert!(steps.iter().all(|step| ![Stage::Nodes, Stage::NodePort].contains(&step.stage)), "{steps:?}");
        steps.into_iter().filter_map(|step| Some((step.stage, step.health, step.reason?))).collect()
    }

    #[test]
    fn only_the_step_at_which_the_streams_end_is_broken() {
        for (outcome, stage, reason) in [
            (NoRelay, Stage::Relay, Reason::RelayUnreachable),
            (Busy, Stage::Relay, Reason::TunnelFull),
            (NoTunnel, Stage::Connector, Reason::TunnelDown),
            (NotPublished, Stage::Connector, Reason::NotPublished),
            (Forbidden, Stage::Connector, Reason::TargetForbidden),
            (Unresolved, Stage::Connector, Reason::NameNotResolved),
            (NoPod, Stage::Pods, Reason::NoReadyPods),
            (Refused, Stage::Pods, Reason::PodRefused),
            (TimedOut, Stage::Pods, Reason::PodUnreachable),
        ] {
            assert_eq!(faults(&traced(&[outcome; 2], (4, 4)), None), [(stage, Health::Broken, reason.clone())]);
            assert_eq!(faults(&traced(&[Connected, outcome], (4, 1)), None), [(stage, Health::Degraded, reason)]);
        }
    }

    #[test]
    fn envoys_own_connects_outweigh_the_hubs() {
        for outcome in [Connected, NoRelay] {
            let steps = super::super::steps(&[(&traced(&[outcome], (2, 0)), None)], false);
            assert_eq!(Vec::from_iter(steps.iter().map(|step| step.health)), [Health::Healthy; 3], "{outcome:?}");
        }
        for (envoy, health) in [((4, 2), Health::Broken), ((400, 2), Health::Degraded)] {
            assert_eq!(faults(&traced(&[Connected], envoy), None), [(Stage::Relay, health, Reason::EnvoyCannotRelay)]);
        }
    }

    #[test]
    fn envoys_connects_for_udp_do_not_vouch_for_the_relay() {
        let udp = BackendPath { protocol: Protocol::Udp.into(), ..traced(&[NoRelay], (2, 0)) };
        assert_eq!(faults(&udp, None), [(Stage::Relay, Health::Broken, Reason::RelayUnreachable)]);
    }

    #[test]
    fn failed_tls_blames_neither_the_relay_nor_the_pods() {
        let handshake = Some(Handshake { outcome: handshake::Outcome::WrongName.into() });
        let found = faults(&BackendPath { handshake, ..traced(&[Connected], (4, 4)) }, None);
        assert_eq!(found, [(Stage::BackendTls, Health::Broken, Reason::BackendTLSFailed)]);
    }

    #[test]
    fn a_service_without_pods_is_shown_as_such_also_while_the_tunnel_is_down() {
        let stages = faults(&traced(&[NoTunnel], (0, 0)), Some(&Pods::default())).into_iter().map(|(stage, ..)| stage);
        assert_eq!(Vec::from_iter(stages), [Stage::Connector, Stage::Pods]);
    }
}
