//! What a tenant's allowedDomains leave of the hostnames that it asks for. The renderer does the confining.

use std::collections::BTreeSet;

use fairlead_proto::hostnames::confine;
use fairlead_proto::{LoadBalancer, Reason, Route};
use fairlead_runtime::conditions::Verdict;

const SHOWN: usize = 10;

/// What is left out of a route, if anything. The verdict holds if something is left to serve.
pub fn of_route(route: &Route, allowed: &[String]) -> Option<Verdict> {
    judge(route.hostnames().into_iter(), allowed)
}

/// What is left out of a load balancer's servers, if anything. The verdict holds if something is left to serve.
pub fn of_balancer(balancer: &LoadBalancer, allowed: &[String]) -> Option<Verdict> {
    let servers = balancer.listeners.iter().flat_map(|listener| &listener.servers);
    let verdict = judge(servers.map(|server| &*server.hostname), allowed)?;
    let nameless = balancer.listeners.iter().any(|listener| listener.servers.is_empty());
    Some(Verdict { holds: verdict.holds || nameless, ..verdict })
}

fn judge<'a>(hostnames: impl Iterator<Item = &'a str>, allowed: &[String]) -> Option<Verdict> {
    let (mut cut, mut holds) = (Vec::new(), false);
    for hostname in hostnames.collect::<BTreeSet<_>>() {
        let left = confine(hostname, Some(allowed));
        holds |= !left.is_empty();
        if left.is_empty() {
            cut.push(hostname.to_owned());
        } else if !hostname.is_empty() && left.iter().all(|kept| kept != hostname) {
            cut.push(format!("{hostname} (but for {})", list(&left)));
        }
    }
    let message = format!(
        "the tenant may not serve {}: use a hostname within {}, or ask the operator to extend the Tenant's \
         allowedDomains",
        list(&cut),
        list(allowed)
    );
    (!cut.is_empty()).then(|| Verdict { holds, ..Verdict::no(Reason::DomainNotAllowed, message) })
}

fn list(names: &[String]) -> String {
    let (shown, rest) = names.split_at(names.len().min(SHOWN));
    let more = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
    shown.join(", ") + &more.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use fairlead_proto::{Attachment, Rule};

    use super::*;

    fn verdict(server: &str, hostnames: &[&str], rules: &[&str]) -> Option<Verdict> {
        let hostnames = hostnames.iter().map(ToString::to_string).collect();
        let route = Route {
            attachments: vec![Attachment { server: server.into(), hostnames, ..Attachment::default() }],
            rules: rules.iter().map(|name| Rule { hostname: name.to_string(), ..Rule::default() }).collect(),
            ..Route::default()
        };
        of_route(&route, &["*.shop.test".into(), "bank.test".into()])
    }

    #[test]
    fn a_route_within_the_domains_or_for_any_host_gets_no_remark() {
        assert_eq!(verdict("", &["a.b.shop.test", "*.shop.test", "bank.test"], &[""]), None);
        assert_eq!(verdict("", &[], &[""]), None);
        assert_eq!(verdict("other.test", &[], &["bank.test"]), None);
    }

    #[test]
    fn a_route_is_refused_only_if_no_hostname_is_left() {
        assert!(!verdict("shop.test", &[], &[""]).unwrap().holds);
        assert!(!verdict("", &[], &["myshop.test", "www.bank.test"]).unwrap().holds);
        let partial = verdict("", &["*.test", "evil.example"], &[""]).unwrap();
        assert!(partial.holds && partial.message.contains("*.test (but for "), "{partial:?}");
        assert!(partial.message.contains("evil.example"));
    }
}
