//! What the hub and the agent must agree on about the DNS records and the certificates that the hub keeps.

use std::collections::BTreeSet;

use crate::hostnames::intersection;
use crate::{Attachment, LoadBalancer, NameSettings, NameStatus, Origin, Route, names};

/// The feature by which both sides say that they know [`NameSettings`] and [`Names`](crate::Names).
pub const FEATURE: &str = "names";

/// The longest first label of a name. external-dns notes that it owns a record at the same label after `cname-`, and never
/// deletes a record for which it could not.
pub const FIRST_LABEL_LENGTH: usize = 57;
/// The longest name. That leaves room for a label of external-dns's or of a DNS-01 challenge.
pub const HOSTNAME_LENGTH: usize = 230;

/// Whether DNS has room for `hostname`, and for the records that external-dns and cert-manager add to it. A DNS provider may
/// refuse the changes of all tenants over one name that is too long.
pub fn fits(hostname: &str) -> bool {
    let mut labels = hostname.split('.');
    hostname.len() <= HOSTNAME_LENGTH
        && labels.next().is_some_and(|first| first.len() <= FIRST_LABEL_LENGTH)
        && labels.all(names::is_dns_label)
}

/// The name of the hub's Certificate for `hostname`, and of its Secret. No Secret that an agent sends can have it.
pub fn certificate(hostname: &str) -> String {
    names::hashed(&format!("issued-{}", readable(hostname)), hostname)
}

/// The name of the hub's DNSEndpoint for `hostname`.
pub fn record(hostname: &str) -> String {
    names::hashed(&readable(hostname), hostname)
}

fn readable(hostname: &str) -> String {
    hostname.replace('*', "wildcard")
}

impl NameSettings {
    /// The generated name of an object, if the tenant has a domain. An object that is made again gets the same one.
    pub fn generated(&self, Origin { kind, namespace, name, .. }: &Origin) -> Option<String> {
        const READABLE_LENGTH: usize = 45;
        let readable: String = format!("{name}-{namespace}").chars().take(READABLE_LENGTH).collect();
        let label = names::hashed(&readable, &format!("{kind}/{namespace}/{name}"));
        (!self.domain.is_empty()).then(|| format!("{label}.{}", self.domain))
    }

    /// The hostname to ask a certificate for, so that it is valid for `host`. The names directly under the domain share
    /// one, so they wait for no issuer and use none of its rate limit.
    pub fn certificate_for(&self, host: &str) -> String {
        match host.split_once('.') {
            Some((_, parent)) if parent == self.domain => format!("*.{parent}"),
            _ => host.to_owned(),
        }
    }
}

impl Attachment {
    /// The hostnames that a route has by this attachment. The empty one stands for any.
    fn served_hostnames(&self) -> impl Iterator<Item = &str> {
        let within = self.hostnames.iter().filter_map(|hostname| intersection(hostname, &self.server));
        within.chain(self.hostnames.is_empty().then_some(self.server.as_str()))
    }
}

impl Route {
    /// The hostnames that the route asks to serve. The empty one stands for any.
    pub fn hostnames(&self) -> BTreeSet<&str> {
        let own = self.rules.iter().map(|rule| &*rule.hostname).filter(|hostname| !hostname.is_empty());
        let inherits = self.rules.is_empty() || self.rules.iter().any(|rule| rule.hostname.is_empty());
        let attached = self.attachments.iter().filter(|at| inherits || !at.stream.is_empty());
        own.chain(attached.flat_map(Attachment::served_hostnames)).collect()
    }

    /// Whether the route's requests need a record or a certificate of the load balancer `name`, which has this spec.
    pub fn relies_on(&self, name: &str, balancer: &LoadBalancer, status: &NameStatus) -> bool {
        let is_served = |at: &Attachment| {
            let listeners = balancer.listeners.iter().filter(|listener| listener.port == at.port);
            let mut servers = listeners.flat_map(|it| &it.servers).filter(|server| server.hostname == at.server);
            match status.certificate {
                true => servers.any(|server| server.certificates.contains(&certificate(&status.hostname))),
                false => at.served_hostnames().any(|own| intersection(own, &status.hostname).is_some()),
            }
        };
        self.attachments.iter().filter(|at| at.load_balancer == name).any(is_served)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::validate;

    #[test]
    fn generated_names_are_valid_distinct_and_covered_by_one_certificate() {
        let settings =
            NameSettings { domain: ["d".repeat(63), "e".repeat(63), "f".repeat(44)].join("."), has_issuer: true };
        let long = "n".repeat(63);
        let origins =
            [("Ingress", "a-b", "c"), ("Ingress", "a", "b-c"), ("Service", "a", "b-c"), ("Ingress", &long, "9.x")];
        let generated = origins.map(|(kind, namespace, name)| {
            let origin = Origin { kind: kind.into(), namespace: namespace.into(), name: name.into(), uid: "1".into() };
            settings.generated(&origin).unwrap()
        });
        assert_eq!(generated.iter().collect::<BTreeSet<_>>().len(), origins.len());
        for name in &generated {
            validate::hostname(name).unwrap();
            assert!(fits(name), "{name}");
            assert_eq!(settings.certificate_for(name), format!("*.{}", settings.domain));
        }
        let deeper = format!("a.b.{}", settings.domain);
        assert_eq!(settings.certificate_for(&deeper), deeper);
    }

    #[test]
    fn no_agent_can_send_a_secret_with_the_name_of_an_issued_certificate() {
        let names = ["*.a.test", "wildcard.a.test", "tls-a.test"].map(certificate);
        assert!(names.iter().all(|name| names::is_dns_label(name) && !names::is_secret(name)));
        assert_ne!(names[0], names[1]);
    }
}
