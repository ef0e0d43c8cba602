//! The hosts for which an Ingress ends TLS.

use std::collections::BTreeMap;

use fairlead_proto::{hostnames, validate};
use fairlead_runtime::{Key, Target};
use k8s_openapi::api::networking::v1::{self as networking, IngressTLS};

use super::conflict::{self, Claim};
use super::objects::Ingress;
use crate::notice::Notice;
use crate::planning::{Fact, Job, Pass};
use crate::tls;

/// A job of its own, so that a renewal never waits for a backend, nor a rule for a Secret.
const JOB: Job = Job::new("ingress-certificates", plan);
const CERTIFICATE: &str = "certificate";

/// The Ingress is ours, and asks for TLS.
#[derive(PartialEq)]
struct Asks;

impl Fact for Asks {
    const JOB: Option<Job> = Some(JOB);
}

/// One Ingress's claims by hostname, which is empty for the default certificate.
#[derive(PartialEq)]
pub(super) struct Terminated(pub BTreeMap<String, Claim>);

impl Fact for Terminated {}

/// Has its certificates served, and returns the hostnames that they are for.
pub(super) fn ask(pass: &Pass, key: &Key, ingress: &Ingress) -> Vec<String> {
    let secure: Vec<_> = ingress.spec.tls.iter().flatten().flat_map(|entry| hosts(ingress, entry)).collect();
    if !secure.is_empty() {
        pass.publish(key, Asks);
    }
    secure
}

/// Those that an entry lists, or else all of the Ingress's.
fn hosts(ingress: &Ingress, entry: &IngressTLS) -> Vec<String> {
    let ruled = ingress.spec.rules.iter().flatten().map(|rule| rule.host.clone().unwrap_or_default()).collect();
    let choices = [entry.hosts.clone().unwrap_or_default(), ruled];
    choices.into_iter().find(|hosts| !hosts.is_empty()).unwrap_or_else(|| vec![String::new()])
}

/// Sends the Secrets, and offers them to the load balancer.
fn plan(pass: &Pass, key: &Key) {
    let Some(ingress) = pass.own_facts::<Asks>(key).next().and_then(|_| pass.get::<Ingress>(key)) else { return };
    let (mut notices, mut claims) = (Vec::new(), BTreeMap::<String, Claim>::new());
    let mut borrowing = Vec::new();
    for entry in ingress.spec.tls.iter().flatten() {
        let mut hosts = hosts(ingress, entry);
        hosts.retain(|host| match validate::hostname(host) {
            Err(cause) if !host.is_empty() => {
                notices.push(Notice::warning("InvalidHost", format!("A host gets no TLS: {cause}.")));
                false
            }
            _ => true,
        });
        // With no Secret, the hosts get whichever certificate another Ingress has for them.
        let Some(secret) = entry.secret_name.as_deref().filter(|name| !name.is_empty()) else {
            borrowing.extend(hosts);
            continue;
        };
        let certificate = tls::certificate(pass, &key.sibling(secret)).inspect_err(|cause| {
            let message = format!("{cause} Until then this Ingress has no certificate for {}.", listed(&hosts));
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
        let winner = conflict::stake(pass, host, CERTIFICATE, claim);
        if let Some(winner) = winner.filter(|winner| !claim.empty && winner.certificate != claim.certificate) {
            let message = format!(
                "The certificate for {} comes from the older Ingress {}. Name one Secret for it, in one namespace.",
                conflict::named(host),
                winner.ingress
            );
            notices.push(Notice::warning("Conflict", message));
        }
    }
    let is_claimed = |name: String| claims.contains_key(&name) || conflict::is_claimed(pass, &name, CERTIFICATE);
    borrowing.retain(|host| !hostnames::covering(host).any(is_claimed));
    if !borrowing.is_empty() {
        let message = format!(
            "No Ingress has a certificate for {}, and Fairlead has none of its own. Give the tls entry a secretName.",
            listed(&borrowing)
        );
        notices.push(Notice::warning("InvalidCertificate", message));
    }
    if !claims.is_empty() {
        pass.publish(&Key::default(), Terminated(claims));
    }
    let target = Target::of::<networking::Ingress>(key);
    notices.iter().for_each(|notice| pass.tell(&target, &ingress.stamp.uid, notice));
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
