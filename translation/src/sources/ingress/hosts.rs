//! The hosts of an Ingress, with the settings that hold for a whole host, whichever of its Ingresses has them.
//!
//! ingress-nginx has one server for each host. So a client certificate that one Ingress asks for guards the paths of
//! all others there, and an alias serves them all.

use fairlead_api::tenant_cluster::{Policies, PolicyField};
use fairlead_proto::filter::Kind;
use fairlead_proto::{ClientCertificate, ClientValidation, Digest, Reason, SecretKind, validate};
use fairlead_runtime::{Entry, Key};

use super::annotations::{Behaviour, CertificateAuth};
use super::canary::Canary;
use super::classes::Classes;
use super::conflict::Claim;
use super::objects::Ingress;
use super::{Site, conflict, issued};
use crate::annotations::Guard;
use crate::cache::ContentKind;
use crate::engine::Fact;
use crate::notice::Notice;
use crate::policies::Effects;
use crate::tls;

/// What one Ingress sets for a host. Few Ingresses publish this, so a host with many has few of these facts.
#[derive(Clone, PartialEq)]
struct HostSettings {
    claim: Claim,
    guard: Guard,
    certificate: Option<Verification>,
    aliases: Vec<String>,
    /// Whether the Ingress's generated name is an alias of the host.
    has_generated_alias: bool,
    passthrough: bool,
    canary: Option<Canary>,
}

impl Fact for HostSettings {}

/// How the clients of a host are verified.
#[derive(Clone, PartialEq)]
struct Verification {
    server: ClientValidation,
    /// Stands for the authorities, whichever Secret holds them.
    authorities: Digest,
    filter: ClientCertificate,
}

/// One name at which an Ingress is served.
#[derive(Clone, Default)]
pub(super) struct Host {
    pub name: String,
    /// The host as the Ingress's rules have it, which differs from `name` for an alias.
    pub written: String,
    /// Whether the name is the generated one of this Ingress, or of another with the same host.
    pub is_generated: bool,
    /// The clients that the host admits.
    pub guard: Guard,
    /// What the host's clients must show.
    pub certificates: Vec<ClientCertificate>,
    /// What the host's TLS server must ask for, if this Ingress is the one to say.
    pub validation: Option<ClientValidation>,
    /// Whether this Ingress's backend gets the host's TLS connections.
    pub passthrough: bool,
    /// The canaries on the host, the oldest first.
    pub canaries: Vec<Canary>,
}

/// Publishes what an Ingress sets for its hosts, and returns those hosts and their aliases with all that holds there.
pub(super) fn settle(site: &Site, notices: &mut Vec<Notice>) -> Vec<Host> {
    let Site { cx, ingress, balancer, behaviour, .. } = *site;
    let mut own = own_settings(site, notices);
    let mut hosts = Vec::new();
    let written = written(ingress, notices);
    let generated =
        behaviour.generates_name.then(|| issued::generated(cx, site.key).map_err(|it| notices.push(it)).ok());
    let generated = generated.flatten();
    // The rules without a host get the generated name. If there are none, it is an alias of the first host.
    let aliased = written.first().copied().filter(|_| generated.is_some() && !written.contains(&""));
    for written in written {
        let is_generated = written.is_empty() && behaviour.needs_name;
        let Some(name) = (if is_generated { generated.as_deref() } else { Some(written) }) else { continue };
        own.has_generated_alias = aliased == Some(written);
        let key = balancer.key(name, "settings");
        let is_first = !name.is_empty() && hosts.iter().all(|host: &Host| host.name.is_empty());
        own.aliases = if is_first && behaviour.canary.is_none() { free_aliases(site, notices) } else { Vec::new() };
        own.canary = Canary::of(site, name);
        own.passthrough = behaviour.passthrough && behaviour.canary.is_none() && may_pass(site, name, notices);
        let is_plain =
            own.guard.is_open() && own.certificate.is_none() && own.aliases.is_empty() && !own.has_generated_alias;
        if !is_plain || own.passthrough || own.canary.is_some() {
            cx.out.publish(&key, own.clone());
        }
        let mut all: Vec<_> =
            cx.facts::<HostSettings>(&key).filter(|it| it.claim.ingress != *site.key).chain([&own]).collect();
        all.sort_by_key(|settings| &settings.claim);
        let host = Host { written: written.into(), is_generated, ..join(name, &own, &all, notices) };
        let named = all.iter().flat_map(|settings| &settings.aliases).map(|alias| (alias.clone(), false));
        let generating = all.iter().filter(|settings| settings.has_generated_alias);
        let aliases =
            named.chain(generating.filter_map(|it| Some((issued::generated(cx, &it.claim.ingress).ok()?, true))));
        // nginx passes connections through by the host's own name alone.
        let aliases =
            aliases.map(|(name, is_generated)| Host { name, is_generated, passthrough: false, ..host.clone() });
        for one in [host.clone()].into_iter().chain(aliases) {
            hosts.extend(hosts.iter().all(|known: &Host| known.name != one.name).then_some(one));
        }
    }
    hosts
}

/// The valid hosts of an Ingress's rules, each once. An Ingress with only a default backend has the empty host.
fn written<'a>(ingress: &'a Ingress, notices: &mut Vec<Notice>) -> Vec<&'a str> {
    let mut hosts = Vec::new();
    for host in ingress.hosts() {
        match validate::hostname(host).err().filter(|_| !host.is_empty()) {
            Some(cause) => {
                notices.push(Notice::warning(Reason::InvalidHost, format!("A rule is not served: {cause}.")))
            }
            None => hosts.extend((!hosts.contains(&host)).then_some(host)),
        }
    }
    hosts
}

fn own_settings(site: &Site, notices: &mut Vec<Notice>) -> HostSettings {
    let Behaviour { certificate, host_guard, canary, .. } = site.behaviour;
    let mut own = HostSettings {
        claim: site.claim(),
        guard: Guard::default(),
        certificate: None,
        aliases: Vec::new(),
        has_generated_alias: false,
        passthrough: false,
        canary: None,
    };
    // A canary has the main Ingress's settings, and changes none of them.
    if canary.is_none() {
        own.guard = host_guard.clone();
        match certificate.as_ref().map(|asked| verification(site, asked)).transpose() {
            Ok(verification) => own.certificate = verification,
            Err(closed) => own.guard = own.guard.and(&closed),
        }
        notices.extend_from_slice(&own.guard.faults);
    }
    own
}

/// Sends the authorities. The error is a guard that admits nobody.
fn verification(site: &Site, asked: &CertificateAuth) -> Result<Verification, Guard> {
    let refuse = |cause: String| {
        let message = format!("Every client is refused, since auth-tls-secret cannot be honoured. {cause}");
        Guard::closed(Notice::warning(Reason::InvalidCertificate, message))
    };
    let (cx, secret) = (site.cx, &asked.secret);
    let bundle =
        tls::read(cx, ContentKind::Secret, secret, SecretKind::Authorities).map_err(|it| refuse(it.to_string()))?;
    if cx.content(ContentKind::Secret, secret).is_some_and(|content| content.text("ca.crl").is_some()) {
        return Err(refuse(format!(
            "The Secret {secret} has a ca.crl, and Fairlead checks no revocation. Replace the authority, or leave the \
             revoked subjects out with auth-tls-match-cn, and then remove that key."
        )));
    }
    let policies = Policies { client_certificate: Some(asked.policy.clone()), ..Policies::default() };
    let mut effects = Effects::of(&site.owner(&|_| None), &policies, PolicyField::ClientCertificate);
    let Some(Kind::ClientCertificate(filter)) = effects.filters.pop().and_then(|filter| filter.kind) else {
        return Err(effects.guard);
    };
    let authorities = Digest::of(&bundle.certificates);
    // The handshake lets every client in, so that the rule can tell it what is wrong.
    let server = ClientValidation { authorities: tls::send(cx, bundle), optional: true, max_depth: asked.max_depth };
    Ok(Verification { server, authorities, filter })
}

/// The Ingress's aliases, without those that an Ingress has as its host.
fn free_aliases(site: &Site, notices: &mut Vec<Notice>) -> Vec<String> {
    let mut aliases = site.behaviour.aliases.clone();
    aliases.retain(|alias| {
        let owner = ingresses_with(site, alias).first().map(|(key, _)| *key);
        let taken = owner.filter(|owner| *owner != site.key).map(|owner| {
            let message =
                format!("The alias {alias} is not served, since the Ingress {owner} has that host. Remove one.");
            Notice::caution(Reason::Conflict, message)
        });
        notices.extend(taken);
        owner.is_none()
    });
    aliases
}

/// The Ingresses of the same load balancer that have a rule for `host`.
pub(super) fn ingresses_with<'a>(site: &Site<'_, 'a>, host: &str) -> Vec<(&'a Key, &'a Entry<Ingress>)> {
    let (classes, mut all) = (Classes::list(site.cx), site.cx.by_index::<Ingress>(&Ingress::host_key(host)));
    all.retain(|(_, ingress)| {
        !ingress.deleting && classes.of(ingress).and_then(Result::ok).is_some_and(|it| it.balancer == *site.balancer)
    });
    all
}

/// Whether the Ingress may take the TLS connections of `host` from Envoy.
fn may_pass(site: &Site, host: &str, notices: &mut Vec<Notice>) -> bool {
    let is_rival = |key: &Key, created: i64| created <= site.ingress.created && key.namespace != site.key.namespace;
    let ending = conflict::best_rival(site.cx, &site.balancer.key(host, super::certificates::CERTIFICATE), site.key);
    let serving = ingresses_with(site, host).into_iter().map(|(key, ingress)| (key, ingress.created));
    let mut others = ending.map(|claim| (&claim.ingress, claim.created)).into_iter().chain(serving);
    let message = match others.find(|(key, created)| is_rival(key, *created)) {
        _ if host.is_empty() || host.starts_with('*') => {
            "TLS is passed through only for a host with an exact name. Give the rule such a host.".into()
        }
        Some((ingress, _)) => {
            format!(
                "No TLS is passed through for {host}, since the older Ingress {ingress} has it. Remove one of them."
            )
        }
        None => return true,
    };
    notices.push(Notice::warning(Reason::Conflict, message));
    false
}

/// What holds on the host `name`, from the settings of `all` its Ingresses, the oldest first.
fn join(name: &str, own: &HostSettings, all: &[&HostSettings], notices: &mut Vec<Notice>) -> Host {
    let mut host = Host { name: name.into(), ..Host::default() };
    for settings in all {
        let guard = settings.guard.clone();
        let named =
            if settings.claim == own.claim { guard } else { guard.on(&format!("Ingress {}", settings.claim.ingress)) };
        host.guard = host.guard.and(&named);
        host.canaries.extend(settings.canary.clone());
    }
    if let Some((first, verification)) = all.iter().find_map(|it| Some((&it.claim, it.certificate.as_ref()?))) {
        let authorities = verification.server.authorities.clone();
        let filters =
            [verification].into_iter().chain(own.certificate.as_ref().filter(|own| own.filter != verification.filter));
        host.certificates =
            filters.map(|it| ClientCertificate { authorities: authorities.clone(), ..it.filter.clone() }).collect();
        host.validation = (*first == own.claim).then(|| verification.server.clone());
        if own.certificate.as_ref().is_some_and(|own| own.authorities != verification.authorities) {
            let message = format!(
                "Every client is refused, since the older Ingress {} trusts other authorities for {}. Give both the \
                 same ca.crt, or hosts of their own.",
                first.ingress,
                conflict::named(name)
            );
            host.guard = host.guard.and(&Guard::closed(Notice::warning(Reason::Conflict, message)));
        }
    }
    if let Some(HostSettings { claim, .. }) = all.iter().find(|settings| settings.passthrough) {
        host.passthrough = *claim == own.claim;
        let message = format!(
            "HTTPS for {name} never reaches this Ingress, since the Ingress {} passes it through to its backend. Give \
             them hosts of their own.",
            claim.ingress
        );
        notices.extend((!host.passthrough).then(|| Notice::warning(Reason::Conflict, message)));
    }
    host
}
