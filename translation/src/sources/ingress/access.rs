//! Recognises the access control that an Ingress or its class asks for and Fairlead cannot honour.

use std::collections::BTreeMap;

use fairlead_proto::Reason;

use super::{annotations, snippets};
use crate::annotations::{Guard, guard, spelling, values};
use crate::notice::Notice;

pub(super) const FORBIDDEN: u32 = 403;

/// Parts of the domains of ingress controllers.
const CONTROLLER_DOMAINS: [&str; 9] =
    ["ingress", "nginx", "haproxy", "traefik", "konghq", "contour", "apisix", "higress", "citrix"];

/// Parts of the names by which ingress controllers restrict clients, or load code that may.
const RESTRICTIONS: [&str; 22] = [
    "auth",
    "whitelist",
    "allowlist",
    "blacklist",
    "denylist",
    "blocklist",
    "sourcerange",
    "inboundcidrs",
    "securitygroups",
    "jwt",
    "oidc",
    "modsecurity",
    "owasp",
    "appprotect",
    "waf",
    "snippet",
    "middlewares",
    "plugins",
    "sslpassthrough",
    "proxysslsecret",
    "proxysslverify",
    "verifyclient",
];

/// These names only exempt clients from rate limits.
const RATE_LIMIT_EXEMPTIONS: [&str; 2] = ["limitwhitelist", "limitallowlist"];

/// The guard of an Ingress or an IngressClass. It admits nobody if any of the object's restrictions cannot be enforced.
/// `is_read` picks the keys that are dealt with elsewhere.
pub(super) fn guard(
    annotations: &BTreeMap<String, String>,
    labels: &BTreeMap<String, String>,
    is_read: fn(&str) -> bool,
) -> Guard {
    let mut guard = Guard::read(annotations);
    // cert-manager gives its solvers a list of all addresses. As a guard, it would end open connections when it goes.
    if guard.covers(&Guard::of_networks(guard::everyone())) {
        guard = Guard::default();
    }
    let unhonoured = annotations.iter().filter(|(key, value)| !is_read(key) && is_unhonoured_restriction(key, value));
    let unhonoured: Vec<_> = unhonoured.map(|(key, _)| key.as_str()).collect();
    if !unhonoured.is_empty() {
        let unknown = unhonoured.iter().filter(|key| annotations::row(key).is_none()).take(annotations::HINTS);
        let hints: String = unknown.map(|key| annotations::did_you_mean(key)).collect();
        let remedy = if hints.is_empty() { " Enforce that in the backend, and then remove them." } else { &hints };
        let message = format!(
            "Every client is refused, since these annotations may restrict access and Fairlead cannot honour them: \
             {}.{remedy}",
            unhonoured.join(", ")
        );
        guard = guard.and(&Guard::closed(Notice::warning(Reason::AccessControlUnsupported, message)));
    }
    guard.and_labels(labels.keys())
}

pub(super) fn admits_nobody(guard: &Guard) -> bool {
    guard.ranges().is_some_and(|ranges| ranges.cidrs.is_empty())
}

/// What to say of guards that are each well written, and together admit nobody.
pub(super) fn nobody_passes() -> Notice {
    let message = "Every client is refused, since no address passes all the source ranges that apply, with those of a \
                   backend Service. Make the ranges overlap.";
    Notice::warning(Reason::InvalidSourceRange, message)
}

/// Whether annotations under `domain` are meant for an ingress controller.
pub(super) fn is_for_a_controller(domain: &str) -> bool {
    let domain = domain.to_ascii_lowercase();
    CONTROLLER_DOMAINS.iter().any(|part| domain.contains(part)) || spelling::resembles_ours(&domain)
}

/// Whether an annotation may keep some clients out, and is none that [`Guard::read`] deals with.
pub(super) fn is_unhonoured_restriction(key: &str, value: &str) -> bool {
    let restricts = |(domain, name)| is_for_a_controller(domain) && restricts(name, value);
    !value.trim().is_empty() && key.split_once('/').is_some_and(restricts) && !guard::concerns(key)
}

fn restricts(name: &str, value: &str) -> bool {
    let name = values::keyword(name);
    if RATE_LIMIT_EXEMPTIONS.contains(&name.as_str()) {
        return false;
    }
    let switched_off = values::is_off(value);
    let harmless = name.ends_with("snippet") && snippets::translate(value).is_ok_and(|snippet| !snippet.restricts());
    let misspelt = |known: &str| strsim::damerau_levenshtein(&name, known) <= 3;
    let listed = RESTRICTIONS.iter().any(|part| name.contains(part));
    !switched_off && !harmless && (listed || ["authurl", "authtype", "authsecret"].into_iter().any(misspelt))
}

/// Parts `annotations` into the allowlists of ingress-nginx and the rest.
pub(super) fn split_allowlists(
    annotations: &BTreeMap<String, String>,
) -> (BTreeMap<String, String>, BTreeMap<String, String>) {
    let is_allowlist =
        |key: &str| ["/allowlist-source-range", "/whitelist-source-range"].iter().any(|name| key.ends_with(name));
    annotations.clone().into_iter().partition(|(key, _)| is_allowlist(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restriction_is_recognised_when_misspelt_and_not_when_switched_off() {
        for name in ["auth-url", "auht-url", "Auth_TLS_Secret", "white-list-source-range", "whitlist-source-range"] {
            assert!(restricts(name, "x"), "{name}");
        }
        assert!(!restricts("enable-global-auth", "false") && !restricts("proxy-body-size", "8m"));
        assert!(!restricts("limit-whitelist", "192.0.2.0/24"));
    }
}
