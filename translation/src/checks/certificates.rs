//! Finds certificates that Envoy serves and clients refuse: those out of date, and those for other hosts.

use std::time::Duration;

use fairlead_proto::Reason;
use fairlead_runtime::{Key, ObjectRef};

use crate::cache::ContentKind;
use crate::cache::validity::Validity;
use crate::engine::{JobContext, KnownProblem};
use crate::notice::{Notice, quoted};

/// Alarms follow the monotonic clock, which may part from the time of day, as when a machine is suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(3_600);
const NAMES_SHOWN: usize = 5;

/// Tells `about` which of `secrets` are out of date, and which of `hosts` none of them is for. The job runs again when
/// a certificate starts or ends. A Secret that cannot be used at all is the caller's to report.
pub fn review(cx: &JobContext, about: &ObjectRef, uid: &str, secrets: &[Key], hosts: &[String]) {
    let read = |secret| Some((secret, cx.content(ContentKind::Secret, secret)?.certificate()?));
    let certificates: Vec<(&Key, &Validity)> = secrets.iter().filter_map(read).collect();
    let tell = |secret: &Key, hosts: &[String], reason, message: String| {
        let problem = KnownProblem::new(about, &Notice::warning(reason, message));
        cx.out.event_once_for(
            about,
            uid,
            KnownProblem { certificate: Some((secret.clone(), hosts.to_vec())), ..problem },
        );
    };
    let now = cx.now();
    for (secret, Validity { start, end, .. }) in &certificates {
        let subject = format!("The certificate in the Secret {secret}");
        if now > *end {
            tell(
                secret,
                &[],
                Reason::CertificateExpired,
                format!("{subject} expired at {end}, so TLS peers refuse it. Renew it."),
            );
            continue;
        }
        if now < *start {
            let remedy = "Check the clock of whatever issued it.";
            tell(
                secret,
                &[],
                Reason::CertificateNotYetValid,
                format!("{subject} is not valid until {start}. {remedy}"),
            );
        }
        let left = now.duration_until(if now < *start { *start } else { *end }).unsigned_abs();
        cx.wake_at(cx.instant() + LONGEST_SLEEP.min(left + Duration::from_millis(1)));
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
        tell(secret, &uncovered, Reason::CertificateMismatch, message);
    }
}

fn listed(names: &[String]) -> String {
    match names.len() {
        0 => "no host".into(),
        1..=NAMES_SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..NAMES_SHOWN].join(", "), all - NAMES_SHOWN),
    }
}
