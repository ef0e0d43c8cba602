//! Names the annotations of MetalLB and KubeLB that have no effect, since their authors expect one.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::DOMAIN;
use fairlead_proto::Reason;

use super::{guard, metallb};
use crate::notice::Notice;

const DOMAINS: [&str; 3] = [metallb::DOMAINS[0], metallb::DOMAINS[1], "kubelb.k8c.io"];

/// What to say of those among a load balancer's `annotations`, if there are any.
pub(crate) fn ignored(annotations: &BTreeMap<String, String>) -> Option<Notice> {
    let unknown = |key: &String| match key.split_once('/').filter(|(domain, _)| DOMAINS.contains(domain))?.1 {
        // MetalLB writes this one itself.
        "ip-allocated-from-pool" => None,
        name @ ("address-pool" | "proxy-protocol") => Some(format!("{key} (use {DOMAIN}/{name})")),
        _ => (metallb::counterpart(key).is_none() && !guard::concerns(key)).then(|| key.clone()),
    };
    let overridden = |(name, _): &(&str, &str)| {
        let (key, value) = metallb::setting(annotations, name)?;
        let own = annotations.get(&format!("{DOMAIN}/{name}"))?.trim();
        (!own.is_empty() && own != value).then(|| format!("{key} ({DOMAIN}/{name} wins)"))
    };
    let keys: Vec<_> =
        annotations.keys().filter_map(unknown).chain(metallb::NAMES.iter().filter_map(overridden)).collect();
    let message = format!("Fairlead ignores these annotations of other implementations: {}.", keys.join(", "));
    (!keys.is_empty()).then(|| Notice::caution(Reason::IgnoredAnnotations, message))
}
