//! Finds certificates that Envoy serves and clients refuse: those out of date, and those for other hosts.

use std::time::Duration;

use fairlead_runtime::{Key, ObjectRef};
use jiff::Timestamp;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use crate::engine::problems::Finding;
use crate::engine::{Holder, Pass};
use crate::notice::{Notice, quoted};

/// Alarms follow the monotonic clock, which may part from the time of day, as when a machine is suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(3_600);
const NAMES_SHOWN: usize = 5;

/// When a certificate is valid, and for which hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validity {
    /// Its first moment.
    pub start: Timestamp,
    /// Its last moment.
    pub end: Timestamp,
    /// Its DNS names in lower case, or its common name if it has none.
    names: Vec<String>,
}

impl Validity {
    /// Reads each certificate of a chain or a bundle, and skips any that is malformed.
    pub(crate) fn of_each(pem: &str) -> impl Iterator<Item = Self> {
        Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok).filter_map(|block| Self::of(&block))
    }

    fn of(block: &Pem) -> Option<Self> {
        let certificate = block.parse_x509().ok()?;
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        let dns_name = |name: &GeneralName| match name {
            GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
            _ => None,
        };
        let mut names: Vec<_> =
            alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(dns_name).collect();
        if names.is_empty() {
            let common = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok());
            names.extend(common.map(str::to_ascii_lowercase));
        }
        // The last day of 9999, which stands for no expiry, is beyond what a `Timestamp` holds.
        let moment = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let validity = certificate.validity();
        Some(Self {
            start: moment(validity.not_before.timestamp()),
            end: moment(validity.not_after.timestamp()),
            names,
        })
    }

    /// Whether a client accepts it for `host`. For a wildcard host, it is enough that some name under it is accepted.
    fn is_for(&self, host: &str) -> bool {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        self.names.iter().any(|name| {
            name == host
                || name.strip_prefix("*.").is_some_and(|domain| Some(domain) == parent)
                || host.strip_prefix('*').is_some_and(|suffix| name.ends_with(suffix))
        })
    }
}

/// Tells `about` which of `secrets` are out of date, and which of `hosts` none of them is for. The job runs again when
/// a certificate starts or ends. A Secret that cannot be used at all is the caller's to report.
pub fn review(pass: &Pass, about: &ObjectRef, uid: &str, secrets: &[Key], hosts: &[String]) {
    let read = |secret| Some((secret, pass.content(Holder::Secret, secret)?.certificate()?));
    let certificates: Vec<(&Key, &Validity)> = secrets.iter().filter_map(read).collect();
    let tell = |secret: &Key, hosts: &[String], reason, message: String| {
        let finding = Finding::new(about, &Notice::warning(reason, message));
        pass.tell_finding(about, uid, Finding { certificate: Some((secret.clone(), hosts.to_vec())), ..finding });
    };
    let now = pass.now();
    for (secret, Validity { start, end, .. }) in &certificates {
        let subject = format!("The certificate in the Secret {secret}");
        if now > *end {
            tell(
                secret,
                &[],
                "CertificateExpired",
                format!("{subject} expired at {end}, so TLS peers refuse it. Renew it."),
            );
            continue;
        }
        if now < *start {
            let remedy = "Check the clock of whatever issued it.";
            tell(secret, &[], "CertificateNotYetValid", format!("{subject} is not valid until {start}. {remedy}"));
        }
        let left = now.duration_until(if now < *start { *start } else { *end }).unsigned_abs();
        pass.wake_at(pass.instant() + LONGEST_SLEEP.min(left + Duration::from_millis(1)));
    }

    let Some((secret, first)) = certificates.first() else { return };
    let is_uncovered = |host: &&str| !host.is_empty() && !certificates.iter().any(|(_, it)| it.is_for(host));
    let uncovered: Vec<_> = hosts.iter().map(String::as_str).filter(is_uncovered).map(String::from).collect();
    if !uncovered.is_empty() {
        let names: Vec<_> = first.names.iter().map(|name| quoted(name)).collect();
        let message = format!(
            "Clients of {} get a certificate for other hosts, and refuse it: the one in the Secret {secret} is for {}. \
             Issue it again with the missing names, or name another Secret.",
            listed(&uncovered),
            listed(&names)
        );
        tell(secret, &uncovered, "CertificateMismatch", message);
    }
}

fn listed(names: &[String]) -> String {
    match names.len() {
        0 => "no host".into(),
        1..=NAMES_SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..NAMES_SHOWN].join(", "), all - NAMES_SHOWN),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_for_the_hosts_that_a_client_would_accept() {
        for (name, host, accepted) in [
            ("Shop.example.test", "shop.example.test", true),
            ("shop.example.test", "www.example.test", false),
            ("*.example.test", "shop.example.test", true),
            ("*.example.test", "example.test", false),
            ("*.example.test", "a.shop.example.test", false),
            ("*.example.test", "*.example.test", true),
            ("*.example.test", "*.shop.example.test", false),
            ("shop.example.test", "*.example.test", true),
            ("shop.myexample.test", "*.example.test", false),
        ] {
            let pem = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap().cert.pem();
            assert_eq!(Validity::of_each(&pem).next().unwrap().is_for(host), accepted, "{name} for {host}");
        }
    }
}
