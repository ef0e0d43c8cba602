//! Reads the annotations of Gateways and routes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;

use fairlead_api::tenant_cluster::{ON_GATEWAYS, ON_ROUTES};
use fairlead_proto::{Family, Reason, TrustedProxies};

use super::objects::{GATEWAY, Gateway};
use crate::annotations::hostnames::{DNS_RECORDS, HOSTNAME, Hostnames, ISSUE_CERTIFICATE};
use crate::annotations::spelling::{ADDRESS_POOL, TRUSTED_PROXIES};
use crate::annotations::{
    Guard, Parsed, UnreadableSettings, foreign, forwarded_annotations, guard, metallb, spelling, trusted_proxies,
    values,
};
use crate::notice::{Notice, quoted};

const UPGRADE_PROTOCOLS: &str = "upgrade-protocols";
const USE_DEFAULT_GATEWAYS: &str = "use-default-gateways";

/// What a Gateway's annotations ask for. A value that cannot be read leaves its default.
#[derive(Default)]
pub(super) struct Settings {
    pub access_log: bool,
    pub connection_limit: u32,
    pub is_default: bool,
    pub idle_timeout: u32,
    pub families: Vec<Family>,
    pub share_key: String,
    pub pool: String,
    /// The addresses that MetalLB's annotation requests, which count if the spec names none.
    pub addresses: Vec<IpAddr>,
    pub trusted_proxies: Option<TrustedProxies>,
    /// The hostnames that should lead to the Gateway. `None` if they cannot be read.
    pub hostnames: Option<Hostnames>,
    /// Whether the hub is to write no DNS record for the hostnames of the Gateway's routes.
    pub has_no_records: bool,
    /// Which settings of the address cannot be read.
    pub unreadable: UnreadableSettings,
    pub guard: Guard,
    /// The annotations that the Tenant's policy may pass to the front Service.
    pub forwarded: BTreeMap<String, String>,
    /// What is wrong with a value whose default could move the address, or open it.
    pub blocker: Option<Notice>,
    /// What else is wrong.
    pub notes: Vec<Notice>,
}

impl Settings {
    /// Reads the Gateway's annotations, and those of `spec.infrastructure`, where other implementations take them. The
    /// Gateway's own win, but a client must pass the guards of both.
    pub fn of(gateway: &Gateway) -> Self {
        let mut all = gateway.spec.infrastructure.annotations.clone().unwrap_or_default();
        let labels = gateway.spec.infrastructure.labels.iter().flatten().map(|(key, _)| key);
        let guard = Guard::read(all.iter().chain(&gateway.meta.annotations));
        let guard = guard.and_labels(labels.chain(&gateway.meta.guard_labels));
        all.extend(gateway.meta.annotations.clone());
        let (forwarded, mut notes) = forwarded_annotations(&all);
        notes.extend(strays(&all, GATEWAY, &ON_GATEWAYS));
        notes.extend(foreign::ignored(&all));
        let mut faults: [Vec<Notice>; 5] = Default::default();
        let [bad_address, bad_families, bad_key, bad_pool, bad_proxies] = &mut faults;
        let requested = metallb::setting(&all, "address").filter(|_| gateway.spec.addresses.is_empty());
        let addresses = parsed(requested, values::addresses, bad_address);
        let families = read(&all, "ip-families", values::families, bad_families);
        let share_key = read(&all, "share-address", values::share_key, bad_key);
        let pool = read(&all, ADDRESS_POOL, values::pool, bad_pool);
        let trusted_proxies = read(&all, TRUSTED_PROXIES, trusted_proxies::parse, bad_proxies);
        for (name, faults) in [(ADDRESS_POOL, bad_pool), (TRUSTED_PROXIES, bad_proxies)] {
            faults.extend(spelling::misspelling(&all, name).map(|it| Notice::caution(Reason::UnknownAnnotation, it)));
        }
        notes.extend(trusted_proxies::misplaced_ranges(trusted_proxies.as_ref(), &guard));
        let doubts = faults.each_ref().map(|faults| !faults.is_empty());
        let mut bad_hostnames = Vec::new();
        let hostnames =
            Some(read(&all, HOSTNAME, Hostnames::parse, &mut bad_hostnames)).filter(|_| bad_hostnames.is_empty());
        notes.append(&mut bad_hostnames);
        Self {
            hostnames,
            has_no_records: has_no_records(&all, &mut notes),
            access_log: read(&all, "access-log", values::switch, &mut notes),
            connection_limit: read(&all, "connection-limit", values::connection_limit, &mut notes),
            is_default: read(&all, "default-scope", scope, &mut notes),
            idle_timeout: read(&all, "idle-timeout", values::idle_timeout, &mut notes),
            families,
            share_key,
            pool,
            addresses,
            trusted_proxies,
            unreadable: {
                let [address, families, share_key, pool, trusted_proxies] = doubts;
                UnreadableSettings { address, families, share_key, pool, trusted_proxies }
            },
            guard,
            forwarded,
            blocker: faults.iter().flatten().next().map(|fault| Notice::warning(Reason::Invalid, &fault.message)),
            notes,
        }
    }
}

/// Whether a route's annotations ask for default Gateways. What is wrong with them is added to `notes`.
pub(super) fn wants_defaults(annotations: &BTreeMap<String, String>, kind: &str, notes: &mut Vec<Notice>) -> bool {
    notes.extend(strays(annotations, kind, &ON_ROUTES));
    read(annotations, USE_DEFAULT_GATEWAYS, scope, notes)
}

/// Whether the annotations turn the hub's DNS records off. A mistyped value does, since true needs no annotation.
pub(super) fn has_no_records(annotations: &BTreeMap<String, String>, notes: &mut Vec<Notice>) -> bool {
    let before = notes.len();
    read(annotations, DNS_RECORDS, |text| values::switch(text).map(|is_on| !is_on), notes) || notes.len() > before
}

/// The further protocols that a route's requests may upgrade to. What is wrong with them is added to `notes`.
pub(super) fn upgrades(
    annotations: &BTreeMap<String, String>,
    is_http_route: bool,
    notes: &mut Vec<Notice>,
) -> Vec<String> {
    let only_for_http = |_: &str| Err("put it on an HTTPRoute".into());
    read(annotations, UPGRADE_PROTOCOLS, if is_http_route { values::upgrades } else { only_for_http }, notes)
}

/// The annotations that look like ours, and are not among the `known` ones of this kind.
pub(super) fn strays(annotations: &BTreeMap<String, String>, kind: &str, known: &[&str]) -> Vec<Notice> {
    let stray = |key: &String| {
        let suggestion = spelling::stray_annotation(key, known)?;
        let name = key.strip_prefix("fairlead.dev/").unwrap_or_default();
        let message = match name {
            UPGRADE_PROTOCOLS | USE_DEFAULT_GATEWAYS => {
                format!("The annotation {key} does nothing on this {kind}. Put it on a route.")
            }
            ISSUE_CERTIFICATE => {
                format!("The annotation {key} does nothing on this {kind}. Put it in a listener's tls.options.")
            }
            _ if ON_GATEWAYS.contains(&name) || known.is_empty() => {
                format!("The annotation {key} does nothing on this {kind}. Put it on the Gateway.")
            }
            _ => suggestion,
        };
        Some(Notice::caution(Reason::UnknownAnnotation, message))
    };
    // What may be meant to keep clients out has a message of its own.
    let is_reported = |key: &str, value: &str| {
        guard::needs_an_address(key, value) || kind == GATEWAY && spelling::is_meant_as(key, TRUSTED_PROXIES)
    };
    annotations.iter().filter(|(key, value)| !is_reported(key, value)).filter_map(|(key, _)| stray(key)).collect()
}

fn read<T: Default>(
    annotations: &BTreeMap<String, String>,
    name: &str,
    parse: fn(&str) -> Parsed<T>,
    faults: &mut Vec<Notice>,
) -> T {
    let key = format!("fairlead.dev/{name}");
    // Templates write an empty value for a setting that was left out.
    let own = annotations.get(&key).map(|value| value.trim()).filter(|it| !it.is_empty());
    parsed(own.map(|value| (&*key, value.into())).or_else(|| metallb::setting(annotations, name)), parse, faults)
}

/// Reads an annotation that is `found`, which has its key and its value.
fn parsed<T: Default>(found: Option<(&str, Cow<str>)>, parse: fn(&str) -> Parsed<T>, faults: &mut Vec<Notice>) -> T {
    let Some((key, value)) = found else { return T::default() };
    let value = &*value;
    parse(value).unwrap_or_else(|remedy| {
        let message = format!("The annotation {key} cannot be {}: {remedy}.", quoted(value));
        faults.push(Notice::caution(Reason::InvalidAnnotation, message));
        T::default()
    })
}

fn scope(text: &str) -> Parsed<bool> {
    match values::keyword(text).as_str() {
        "all" => Ok(true),
        "none" => Ok(false),
        _ => Err("use All or None".into()),
    }
}
