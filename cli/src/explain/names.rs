//! The steps of the DNS records and the certificates that the hub keeps for an object.

use fairlead_proto::{NameStatus, Reason};

use super::step::{Stage, Step};

/// Adds a step for each name to a path, in the order of the stages.
pub fn add(steps: &mut Vec<Step>, names: &[NameStatus]) {
    for NameStatus { hostname, certificate, ready, reason, message } in names {
        let (stage, healthy) = match certificate {
            true => (Stage::Certificate, "cert-manager has issued it, and its key stays in the management cluster"),
            false => (Stage::DnsRecord, "external-dns has read it, and publishes it if it manages that zone"),
        };
        let place = Step::at(stage, hostname);
        let step = match ready {
            true if message.is_empty() => place.healthy(healthy),
            true => place.degraded(Reason::parse(reason), message),
            false => place.broken(Reason::parse(reason), message),
        };
        steps.insert(steps.iter().position(|step| step.stage > stage).unwrap_or(steps.len()), step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::step::Health;

    #[test]
    fn a_record_follows_the_address_and_a_certificate_the_listener_port() {
        let name = |certificate, ready, message: &str| NameStatus {
            hostname: "a.test".into(),
            reason: Reason::IssuanceFailed.to_string(),
            message: message.into(),
            certificate,
            ready,
        };
        let mut steps =
            [Stage::Address, Stage::ListenerPort, Stage::Pods].map(|it| Step::at(it, "").healthy("")).to_vec();
        add(&mut steps, &[name(true, true, "not renewed"), name(true, false, "refused"), name(false, true, "")]);
        let expected = [
            (Stage::Address, Health::Healthy),
            (Stage::DnsRecord, Health::Healthy),
            (Stage::ListenerPort, Health::Healthy),
            (Stage::Certificate, Health::Degraded),
            (Stage::Certificate, Health::Broken),
            (Stage::Pods, Health::Healthy),
        ];
        assert_eq!(steps.iter().map(|step| (step.stage, step.health)).collect::<Vec<_>>(), expected);
    }
}
