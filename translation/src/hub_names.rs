//! Asks the hub for DNS records and certificates, and reports what has become of them.

use std::sync::LazyLock;
use std::time::Duration;

use fairlead_proto::{NameSettings, NameStatus, Names, Origin, Reason};
use fairlead_runtime::ObjectRef;

use crate::annotations::hostnames::Hostnames;
use crate::catalog::Answer;
use crate::engine::{JobContext, KnownProblem};
use crate::notice::Notice;

/// How long external-dns and cert-manager may take before that gets an Event. Each looks about once a minute.
const PATIENCE: Duration = Duration::from_secs(300);

/// The hostnames to ask the hub for, with the generated one first.
pub(crate) fn records(wanted: &Hostnames, settings: &NameSettings, origin: &Origin) -> Result<Vec<String>, Notice> {
    let generated = generated(settings, origin)?;
    Ok(wanted.generated.then_some(generated).into_iter().chain(wanted.named.clone()).collect())
}

/// What the operator has given the tenant. Until the hub has said, the run is incomplete, and goes on as if the tenant had
/// a domain and an issuer, so that no status loses what it shows.
pub(crate) fn settings<'a>(cx: &JobContext<'a>) -> &'a NameSettings {
    static ASSUMED: LazyLock<NameSettings> =
        LazyLock::new(|| NameSettings { domain: "unknown.invalid".into(), has_issuer: true });
    cx.name_settings().unwrap_or_else(|| {
        cx.out.mark_incomplete();
        &ASSUMED
    })
}

/// The generated name of an object.
pub(crate) fn generated(settings: &NameSettings, origin: &Origin) -> Result<String, Notice> {
    let message = "The annotation fairlead.dev/hostname gives no name, since the tenant has no domain. Ask the operator to \
                   set the Tenant's domain.";
    settings.generated(origin).ok_or_else(|| Notice::warning(Reason::NamesUnavailable, message))
}

/// The hostname to ask a certificate for, so that it is valid for `host`.
pub(crate) fn certificate_for(settings: &NameSettings, host: &str) -> Result<String, Notice> {
    let message = "The hub issues no certificate, since the tenant has no issuer. Name a Secret, or ask the operator to set \
                   the Tenant's issuer.";
    settings
        .has_issuer
        .then(|| settings.certificate_for(host))
        .ok_or_else(|| Notice::warning(Reason::NamesUnavailable, message))
}

/// What goes in the model. An object that asks for nothing has no such field, so that any hub takes it.
pub(crate) fn request(records: Vec<String>, mut certificates: Vec<String>, only_listed_records: bool) -> Option<Names> {
    certificates.sort();
    certificates.dedup();
    Some(Names { records, certificates, only_listed_records }).filter(|names| *names != Names::default())
}

/// The hub's word on each name of an object.
pub(crate) fn statuses(answer: Option<&Answer>) -> &[NameStatus] {
    if let Some(Answer::Status(status)) = answer { &status.names } else { &[] }
}

/// `addresses`, and after them those of an object's own `records` that are published.
pub(crate) fn with_published(addresses: &[String], records: &[String], statuses: &[NameStatus]) -> Vec<String> {
    let is_published = |name: &&String| statuses.iter().any(|it| it.ready && !it.certificate && it.hostname == **name);
    // Kubernetes takes no wildcard for an address.
    let shown = records.iter().filter(is_published).filter(|name| !addresses.is_empty() && !name.starts_with('*'));
    addresses.iter().chain(shown).cloned().collect()
}

/// What is wrong with a name, if anything is.
pub(crate) fn fault(status: &NameStatus) -> Option<Notice> {
    let what = if status.certificate { "certificate" } else { "DNS record" };
    let state = if status.ready { "is in use, but" } else { "is not ready:" };
    let message = format!("The {what} for {} {state} {}.", status.hostname, status.message.trim_end_matches('.'));
    let notice = Notice { fails: !status.ready, ..Notice::warning(Reason::parse(&status.reason), message) };
    (!status.ready || !status.message.is_empty()).then_some(notice)
}

/// Makes each fault a problem of the object. One that is only a wait gets its Event once it has lasted.
pub(crate) fn report(cx: &JobContext, target: &ObjectRef, uid: &str, statuses: &[NameStatus]) {
    for notice in statuses.iter().filter_map(fault) {
        let is_wait = [Reason::RecordPending, Reason::IssuancePending].contains(&notice.reason);
        if is_wait && !cx.has_lasted("a name", PATIENCE) {
            cx.out.report(KnownProblem::new(target, &notice));
        } else {
            cx.out.event_once(target, uid, &notice);
        }
    }
}
