//! The annotations of MetalLB that stand for two of ours, since charts set them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use fairlead_proto::names;

use super::values;

/// MetalLB's domains. The first wins, as it does there.
pub(super) const DOMAINS: [&str; 2] = ["metallb.io", "metallb.universe.tf"];
/// Our names, and MetalLB's.
pub(super) const NAMES: [(&str, &str); 2] = [("address", "loadBalancerIPs"), ("share-address", "allow-shared-ip")];

/// The name of our annotation that `key` stands for, if it does.
pub(super) fn counterpart(key: &str) -> Option<&'static str> {
    let (_, name) = key.split_once('/').filter(|(domain, _)| DOMAINS.contains(domain))?;
    NAMES.iter().find(|(_, theirs)| *theirs == name).map(|(ours, _)| *ours)
}

/// The key of MetalLB's that stands for our annotation `name`, and its value as ours would have it.
pub(crate) fn setting<'a>(annotations: &'a BTreeMap<String, String>, name: &str) -> Option<(&'a str, Cow<'a, str>)> {
    let (_, theirs) = NAMES.iter().find(|(ours, _)| *ours == name)?;
    let mut found = DOMAINS.iter().filter_map(|domain| annotations.get_key_value(&format!("{domain}/{theirs}")));
    let (key, value) = found.find(|(_, value)| !value.trim().is_empty())?;
    // MetalLB takes any text as a share key.
    let is_free_text = name == "share-address" && values::share_key(value).is_err();
    Some((key, if is_free_text { names::hashed("key", value.trim()).into() } else { value.trim().into() }))
}
