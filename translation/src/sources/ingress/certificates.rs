//! The hosts for which an Ingress ends TLS.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::{ClientValidation, Reason, SecretKind, hostnames, validate};
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::networking::v1 as networking;
use k8s_openapi::api::networking::v1::IngressTLS;

use super::classes::Balancer;
use super::conflict::{Certificate, Claim};
use super::hosts::Host;
use super::issued::Issued;
use super::objects::Ingress;
use super::rules::Built;
use super::{Site, conflict};
use crate::cache::{Content, ContentKind};
use crate::checks::certificates::review;
use crate::engine::{Fact, Job, JobContext};
use crate::notice::Notice;
use crate::tls;

/// Certificates have their own job, so that a renewal never waits for a backend, nor a rule for a Secret.
const JOB: Job = Job::new("ingress-certificates", plan);
pub(super) const CERTIFICATE: &str = "certificate";

/// The Ingress is ours, and needs TLS on this load balancer.
#[derive(PartialEq)]
struct TlsRequest {
    balancer: Balancer,
    /// The hosts that the Ingress redirects to HTTPS and does not list itself.
    redirected: Vec<String>,
    /// Further names, each with the host whose certificate it gets.
    aliases: Vec<(String, String)>,
    /// The same for names that get it only if it is valid for them.
    counterparts: Vec<(String, String)>,
    /// The hosts with a certificate from the hub, each with the hostname that the certificate is for.
    issued: BTreeMap<String, String>,
    /// Whether the hub has yet to say which names and certificates it gives.
    is_provisional: bool,
    servers: ServerSettings,
}

/// What some TLS servers do beside showing a certificate.
#[derive(Clone, Default, PartialEq)]
pub(super) struct ServerSettings {
    /// What the server of each of some hosts asks of clients.
    pub validations: BTreeMap<String, ClientValidation>,
    /// The hosts whose TLS the backend ends.
    pub passthrough: BTreeSet<String>,
}

impl Fact for TlsRequest {
    const JOB: Option<Job> = Some(JOB);
}

/// What one Ingress asks of its load balancer.
#[derive(PartialEq)]
pub(super) struct TlsClaims {
    pub ingress: Key,
    /// The Ingress's claims by hostname, which is empty for the default certificate.
    pub claims: BTreeMap<String, Claim>,
    pub servers: ServerSettings,
    /// Whether the hub has yet to say which names and certificates it gives, so that it must keep the load balancer.
    pub is_provisional: bool,
}

/// The load balancer has no room for the hosts that this claim, or any younger, wins.
#[derive(PartialEq)]
pub(super) struct Full(pub Claim);

impl Fact for TlsClaims {}

impl Fact for Full {}

/// The hostnames that an Ingress has TLS for, by a certificate or by passing it through. `served` are its hosts.
pub(super) fn secure_hosts(ingress: &Ingress, served: &[Host], issued: &Issued) -> Vec<String> {
    let mut all: Vec<_> = ingress.spec.tls.iter().flatten().flat_map(|entry| hosts(ingress, entry)).collect();
    let is_listed = |name: &str| all.iter().any(|own| !own.is_empty() && hostnames::covers(own, name));
    let follows = |host: &Host| !host.is_generated && is_listed(&host.written) && !is_listed(&host.name);
    let further = served.iter().filter(|host| host.passthrough || follows(host)).map(|host| &host.name);
    all.extend(Vec::from_iter(further.chain(issued.certificates.keys().filter(|it| !all.contains(it))).cloned()));
    all
}

/// Has the certificates for an Ingress's `own` hosts served, and those checked to which its rules redirect.
pub(super) fn ask(site: &Site, served: &[Host], own: &[String], issued: &Issued, built: &Built) {
    let is_anothers = |host: &&String| !host.is_empty() && !own.iter().any(|own| hostnames::covers(own, host));
    let redirected = built.rules.iter().filter(|rule| rule.require_tls).map(|rule| &rule.hostname).filter(is_anothers);
    let servers = ServerSettings {
        validations: served.iter().filter_map(|host| Some((host.name.clone(), host.validation.clone()?))).collect(),
        passthrough: served.iter().filter(|host| host.passthrough).map(|host| host.name.clone()).collect(),
    };
    // No client can show a certificate without TLS.
    let verified = servers.validations.keys().filter(is_anothers);
    let redirected = Vec::from_iter(redirected.chain(verified).cloned().collect::<BTreeSet<_>>());
    if !own.is_empty() || !redirected.is_empty() || !servers.validations.is_empty() {
        let aliases =
            served.iter().filter(|host| host.name != host.written && !host.is_generated && own.contains(&host.name));
        let aliases = aliases.map(|host| (host.name.clone(), host.written.clone())).collect();
        let (balancer, counterparts) = (site.balancer.clone(), built.counterparts.clone());
        let (issued, is_provisional) = (issued.certificates.clone(), issued.is_provisional);
        site.cx.out.publish(
            site.key,
            TlsRequest { balancer, redirected, aliases, counterparts, issued, is_provisional, servers },
        );
    }
}

/// The hosts that a `tls` entry lists, or else all of the Ingress's hosts.
pub(super) fn hosts(ingress: &Ingress, entry: &IngressTLS) -> Vec<String> {
    let ruled = ingress.spec.rules.iter().flatten().map(|rule| rule.host.clone().unwrap_or_default()).collect();
    let choices = [entry.hosts.clone().unwrap_or_default(), ruled];
    choices.into_iter().find(|hosts| !hosts.is_empty()).unwrap_or_else(|| vec![String::new()])
}

/// Sends the Secrets, and offers them to the load balancer.
fn plan(cx: &JobContext, key: &Key) {
    let Some(TlsRequest { balancer, redirected, aliases, counterparts, issued, is_provisional, servers }) =
        cx.facts(key).next()
    else {
        return;
    };
    let Some(ingress) = cx.get::<Ingress>(key) else { return };
    let (mut notices, mut claims) = (Vec::new(), BTreeMap::<String, Claim>::new());
    let mut borrowing = redirected.clone();
    for (host, hostname) in issued {
        let certificate = Some(Certificate { secret: None, name: fairlead_proto::hub_names::certificate(hostname) });
        claims.insert(
            host.clone(),
            Claim { empty: false, is_issued: true, created: ingress.created, ingress: key.clone(), certificate },
        );
    }
    for entry in ingress.spec.tls.iter().flatten() {
        let mut hosts = hosts(ingress, entry);
        hosts.retain(|host| match validate::hostname(host) {
            Err(cause) if !host.is_empty() => {
                notices.push(Notice::warning(Reason::InvalidHost, format!("A host gets no TLS: {cause}.")));
                false
            }
            _ => true,
        });
        hosts.retain(|host| !servers.passthrough.contains(host) && !issued.contains_key(host));
        if hosts.is_empty() {
            continue;
        }
        let is_listed = |name: &str| hosts.iter().any(|host| hostnames::covers(host, name));
        let follows = |(name, host): &&(String, String)| is_listed(host) && !is_listed(name);
        let counterparts = Vec::from_iter(counterparts.iter().filter(follows).map(|(name, _)| name.clone()));
        hosts.extend(Vec::from_iter(aliases.iter().filter(follows).map(|(name, _)| name.clone())));
        // With no Secret, the hosts get whichever certificate another Ingress has for them.
        let Some(secret) = entry.secret_name.as_deref().filter(|name| !name.is_empty()) else {
            borrowing.extend(hosts);
            continue;
        };
        let certificate = tls::read(cx, ContentKind::Secret, &key.sibling(secret), SecretKind::Certificate)
            .inspect_err(|cause| {
                let message = format!("{cause} Until then this Ingress has no certificate for {}.", listed(&hosts));
                notices.push(Notice::warning(Reason::InvalidCertificate, message));
            });
        let leaf = cx.content(ContentKind::Secret, &key.sibling(secret)).and_then(Content::certificate);
        hosts.extend(counterparts.into_iter().filter(|name| leaf.is_some_and(|leaf| leaf.is_for(name))));
        let certificate =
            certificate.ok().map(|it| Certificate { secret: Some(key.sibling(secret)), name: tls::send(cx, it) });
        let claim = Claim {
            empty: certificate.is_none(),
            is_issued: false,
            created: ingress.created,
            ingress: key.clone(),
            certificate,
        };
        for host in hosts {
            match claims.get(&host).filter(|first| !first.empty) {
                None => drop(claims.insert(host, claim.clone())),
                Some(first) if claim.empty || *first == claim => {}
                Some(_) => notices.push(overruled(secret, &host)),
            }
        }
    }
    // The hosts of this Ingress, by the Secret that serves them.
    let mut served = BTreeMap::<Key, Vec<String>>::new();
    let mut serve = |host: &str, claim: &Claim| {
        let secret = claim.certificate.iter().filter_map(|found| found.secret.clone());
        secret.for_each(|secret| served.entry(secret).or_default().push(host.into()));
    };
    let (full, mut left_out) = (cx.facts::<Full>(&balancer.0).next(), Vec::new());
    for (host, claim) in &claims {
        let winner = conflict::submit(cx, &balancer.key(host, CERTIFICATE), claim);
        if let Some(winner) = winner.filter(|winner| !claim.empty && winner.certificate != claim.certificate) {
            let message = format!(
                "The certificate for {} comes from the {} {}. Name one Secret for it, in one namespace.",
                conflict::named(host),
                match (winner.is_of_class(), claim.is_issued) {
                    (true, _) => "IngressClass",
                    (false, true) => "Ingress",
                    (false, false) => "older Ingress",
                },
                winner.ingress
            );
            notices.push(Notice::caution(Reason::Conflict, message));
        }
        match winner.unwrap_or(claim) {
            winner if full.is_some_and(|Full(first)| first <= winner) => left_out.push(host.clone()),
            winner => serve(host, winner),
        }
    }
    if !left_out.is_empty() {
        let message = format!(
            "The load balancer has as many TLS hosts as the hub takes. Use wildcard certificates, or an IngressClass \
             with a load balancer of its own. Until then this Ingress has no certificate for {}.",
            listed(&left_out)
        );
        notices.push(Notice::warning(Reason::TooManyCertificates, message));
    }
    let best_claim = |name: String| {
        claims.get(&name).into_iter().chain(conflict::best_rival(cx, &balancer.key(&name, CERTIFICATE), key)).min()
    };
    let mut lacking = Vec::new();
    for host in borrowing {
        let lender = hostnames::covering(&host).find_map(best_claim);
        let of_class = || best_claim(String::new()).filter(|claim| claim.is_of_class());
        let lender = lender.map(|lender| if lender.empty { of_class().unwrap_or(lender) } else { lender });
        match lender {
            Some(lender) if lender.empty && lender.ingress != *key => {
                let message = format!(
                    "HTTPS fails for {}, since the Ingress {} lists it and has no certificate. Mend that one's Secret.",
                    conflict::named(&host),
                    lender.ingress
                );
                notices.push(Notice::warning(Reason::InvalidCertificate, message));
            }
            Some(lender) => serve(&host, lender),
            None => lacking.push(host),
        }
    }
    if !lacking.is_empty() {
        let message = format!(
            "No Ingress has a certificate for {}. Add a tls entry with a secretName, or give the IngressClass the \
             annotation fairlead.dev/default-certificate.",
            listed(&lacking)
        );
        notices.push(Notice::warning(Reason::InvalidCertificate, message));
    }
    if ingress.spec.tls.iter().flatten().next().is_some() || !issued.is_empty() || *servers != ServerSettings::default()
    {
        cx.out.publish(
            &balancer.0,
            TlsClaims { ingress: key.clone(), claims, servers: servers.clone(), is_provisional: *is_provisional },
        );
    }
    if *is_provisional {
        return cx.out.mark_incomplete();
    }
    let target = ObjectRef::of::<networking::Ingress>(key);
    served.into_iter().for_each(|(secret, hosts)| review(cx, &target, &ingress.revision.uid, &[secret], &hosts));
    notices.iter().for_each(|notice| cx.out.event_once(&target, &ingress.revision.uid, notice));
}

fn overruled(secret: &str, host: &str) -> Notice {
    let host = conflict::named(host);
    Notice::caution(
        Reason::Conflict,
        format!("The Secret {secret} is not used for {host}, which an earlier entry names. Remove one."),
    )
}

fn listed(hosts: &[String]) -> String {
    hosts.iter().map(|host| conflict::named(host)).collect::<Vec<_>>().join(", ")
}
