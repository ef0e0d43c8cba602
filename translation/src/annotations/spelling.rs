//! Recognises misspelt keys of Fairlead's, and suggests the right ones.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{DOMAIN, MIRROR_DOMAIN};

use super::{guard, values};

pub(crate) const ADDRESS_POOL: &str = "address-pool";
pub(crate) const DEFAULT_CERTIFICATE: &str = "default-certificate";
pub(crate) const TRUSTED_PROXIES: &str = "trusted-proxies";

/// Whether the prefix of a key is Fairlead's, or nearly. That of the agent's own records on a mirror does not count.
pub(crate) fn resembles_ours(domain: &str) -> bool {
    if domain == MIRROR_DOMAIN {
        return false;
    }
    let domain = domain.to_ascii_lowercase();
    domain.split('.').any(|part| part == "fairlead") || strsim::damerau_levenshtein(&domain, DOMAIN) <= 2
}

/// What to say about `key`, if it looks like one of ours and is none of the `known` names of its object.
pub(crate) fn stray_annotation(key: &str, known: &[&str]) -> Option<String> {
    let (domain, name) = key.split_once('/')?;
    let is_known = domain == DOMAIN && known.contains(&name);
    (resembles_ours(domain) && !is_known && !guard::concerns(key)).then(|| unknown(key, name, known.iter().copied()))
}

/// Whether `key` is our annotation `known`, or was probably meant to be. This is for the settings that keep clients out
/// without being guards: `address-pool` and `trusted-proxies`.
pub(crate) fn is_meant_as(key: &str, known: &str) -> bool {
    let is_near =
        |text: &str, known: &str| strsim::damerau_levenshtein(&values::keyword(text), &values::keyword(known)) <= 2;
    let word = if known == ADDRESS_POOL { "pool" } else { "trust" };
    match key.split_once('/') {
        Some((domain, name)) => {
            resembles_ours(domain) && (values::keyword(name).contains(word) || is_near(name, known))
        }
        None => is_near(key, known) || is_near(key, &format!("{DOMAIN}.{known}")),
    }
}

/// What to say of a key among `annotations` that was meant as `known`, and is not that.
pub(crate) fn misspelling(annotations: &BTreeMap<String, String>, known: &str) -> Option<String> {
    let exact = format!("{DOMAIN}/{known}");
    let mut set = annotations.iter().filter(|(key, value)| **key != exact && !value.trim().is_empty());
    let (key, _) = set.find(|(key, _)| is_meant_as(key, known) && !guard::concerns(key))?;
    Some(format!("The annotation {key} is unknown. Did you mean {exact}?"))
}

/// How much `name` is like the `known` name of an annotation, if enough to be taken for it.
pub(crate) fn likeness(known: &str, name: &str) -> Option<f64> {
    let name = name.to_ascii_lowercase();
    Some(strsim::normalized_damerau_levenshtein(known, &name) + strsim::jaro_winkler(known, &name))
        .filter(|it| *it >= 1.2)
}

pub(super) fn unknown<'a>(key: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let alike = known.clone().filter_map(|known| Some((known, likeness(known, name)?)));
    let nearest = alike.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(known, _)| known);
    match nearest {
        Some(nearest) => format!("The annotation {key} is unknown. Did you mean {DOMAIN}/{nearest}?"),
        None => format!(
            "The annotation {key} is unknown. Under {DOMAIN}/ there are {}.",
            known.collect::<Vec<_>>().join(", ")
        ),
    }
}
