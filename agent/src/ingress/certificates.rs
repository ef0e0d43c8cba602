//! The hosts for which an Ingress ends TLS.

use std::collections::BTreeMap;

use fairlead_proto::validate;
use fairlead_runtime::Key;

use super::conflict::{self, Claim};
use super::objects::Ingress;
use crate::notice::Notice;
use crate::planning::{Fact, Pass};
use crate::tls;

/// One Ingress's claims by hostname, which is empty for the default certificate.
#[derive(PartialEq)]
pub(super) struct Terminated(pub BTreeMap<String, Claim>);

impl Fact for Terminated {}

/// Sends its Secrets and offers them to the load balancer. Returns the hostnames that it wants TLS for.
pub(super) fn publish(pass: &Pass, key: &Key, ingress: &Ingress, notices: &mut Vec<Notice>) -> Vec<String> {
    let (mut secure, mut claims) = (Vec::new(), BTreeMap::<String, Claim>::new());
    for entry in ingress.spec.tls.iter().flatten() {
        let mut hosts = entry.hosts.clone().unwrap_or_default();
        if hosts.is_empty() {
            hosts.extend(ingress.spec.rules.iter().flatten().map(|rule| rule.host.clone().unwrap_or_default()));
        }
        if hosts.is_empty() {
            hosts.push(String::new());
        }
        hosts.retain(|host| match validate::hostname(host) {
            Err(cause) if !host.is_empty() => {
                notices.push(Notice::warning("InvalidHost", format!("A host gets no TLS: {cause}.")));
                false
            }
            _ => true,
        });
        secure.extend(hosts.iter().cloned());
        // With no Secret, the hosts get whichever certificate another Ingress has for them.
        let Some(secret) = entry.secret_name.as_deref().filter(|name| !name.is_empty()) else { continue };
        let certificate = tls::certificate(pass, &key.sibling(secret)).inspect_err(|cause| {
            let message = format!("{cause} Until then it serves no HTTPS for {}.", listed(&hosts));
            notices.push(Notice::warning("InvalidCertificate", message));
        });
        let certificate = certificate.ok();
        let claim = Claim { empty: certificate.is_none(), created: ingress.created, ingress: key.clone(), certificate };
        for host in hosts {
            match claims.get(&host).filter(|first| !first.empty) {
                None => drop(claims.insert(host, claim.clone())),
                Some(first) if claim.empty || *first == claim => {}
                Some(_) => notices.push(overruled(secret, &host)),
            }
        }
    }
    for (host, claim) in &claims {
        let winner = conflict::stake(pass, host, "certificate", claim);
        if let Some(winner) = winner.filter(|winner| !claim.empty && winner.certificate != claim.certificate) {
            let message = format!(
                "The certificate for {} comes from the older Ingress {}. Name one Secret for it, in one namespace.",
                conflict::named(host),
                winner.ingress
            );
            notices.push(Notice::warning("Conflict", message));
        }
    }
    if !claims.is_empty() {
        pass.publish(&Key::default(), Terminated(claims));
    }
    secure
}

fn overruled(secret: &str, host: &str) -> Notice {
    let host = conflict::named(host);
    Notice::warning(
        "Conflict",
        format!("The Secret {secret} is not used for {host}, which an earlier entry names. Remove one."),
    )
}

fn listed(hosts: &[String]) -> String {
    hosts.iter().map(|host| conflict::named(host)).collect::<Vec<_>>().join(", ")
}
