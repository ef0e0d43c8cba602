//! The generated name of an Ingress, and the certificates that it gets from the hub.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::{Names, Reason, hostnames, validate};
use fairlead_runtime::Key;

use super::Site;
use super::hosts::Host;
use crate::engine::{JobContext, origin};
use crate::hub_names;
use crate::notice::Notice;

/// What an Ingress gets from the hub.
#[derive(Default)]
pub(super) struct Issued {
    /// The Ingress's own generated name.
    pub generated: Option<String>,
    /// The hosts with a certificate from the hub, each with the hostname that the certificate is for.
    pub certificates: BTreeMap<String, String>,
    /// Whether that is assumed, since the hub has yet to say what it gives.
    pub is_provisional: bool,
}

/// The generated name of the Ingress `key`.
pub(super) fn generated(cx: &JobContext, key: &Key) -> Result<String, Notice> {
    hub_names::generated(hub_names::settings(cx), &origin("Ingress", key, ""))
}

impl Issued {
    /// A generated name has a certificate if the tenant has an issuer. The other `served` hosts have one on request.
    pub fn of(site: &Site, served: &[Host], notices: &mut Vec<Notice>) -> Self {
        let Site { cx, key, ingress, behaviour, .. } = *site;
        let generated = behaviour.generates_name.then(|| generated(cx, key).ok()).flatten();
        let generated = generated.filter(|name| served.iter().any(|host| host.name == *name));
        let is_wanted = |name: &&String| match behaviour.issues_certificates {
            Some(wanted) => wanted,
            None => hub_names::settings(cx).has_issuer && !name.is_empty(),
        };
        let mut hosts: BTreeSet<&str> = generated.iter().filter(is_wanted).map(String::as_str).collect();
        if behaviour.issues_certificates == Some(true) {
            let entries = || ingress.spec.tls.iter().flatten();
            let with_secret = entries().filter(|entry| entry.secret_name.as_ref().is_some_and(|name| !name.is_empty()));
            let own: Vec<String> = with_secret.flat_map(|entry| super::certificates::hosts(ingress, entry)).collect();
            let has_secret = |name: &str| own.iter().any(|own| !own.is_empty() && hostnames::covers(own, name));
            let listed: Vec<&str> =
                entries().flat_map(|entry| entry.hosts.iter().flatten()).map(String::as_str).collect();
            // A wildcard in `tls` saves its hosts a certificate each.
            let is_below_listed =
                |name: &str| name.split_once('.').is_some_and(|(_, parent)| listed.contains(&&*format!("*.{parent}")));
            let ruled =
                served.iter().filter(|it| !it.is_generated && !has_secret(&it.written) && !is_below_listed(&it.name));
            let asked = ruled.map(|host| host.name.as_str()).chain(listed.iter().copied());
            hosts.extend(asked.filter(|name| validate::hostname(name).is_ok() && !has_secret(name)));
            if hosts.is_empty() && !behaviour.generates_name {
                let message = "The annotation issue-certificate has no effect, since the Ingress has no host that lacks a \
                               Secret. Give a rule a host, or remove the secretName from its tls entry.";
                notices.push(Notice::caution(Reason::InvalidAnnotation, message));
            }
        }
        hosts.retain(|name| !served.iter().any(|host| host.passthrough && host.name == *name));
        let certificate =
            |host: &str| Ok((host.to_owned(), hub_names::certificate_for(hub_names::settings(cx), host)?));
        let certificates = hosts.into_iter().map(certificate).collect::<Result<BTreeMap<_, _>, Notice>>();
        let certificates = certificates.map_err(|fault| notices.push(fault)).unwrap_or_default();
        let is_affected = !certificates.is_empty() || served.iter().any(|host| host.is_generated);
        Self { is_provisional: is_affected && cx.name_settings().is_none(), certificates, generated }
    }

    /// What the Ingress's Route asks of the hub.
    pub fn request(&self, only_listed_records: bool) -> Option<Names> {
        let certificates = self.certificates.values().cloned().collect();
        hub_names::request(Vec::from_iter(self.generated.clone()), certificates, only_listed_records)
    }
}
