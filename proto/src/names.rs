//! Names for generated objects: valid whatever they are made from, distinct, and still readable.

use crate::{Digest, Origin};

const LABEL_LENGTH: usize = 63;
const HASH_LENGTH: usize = 10;
const HASH_ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// The name of the load balancer made from `origin`. A re-created origin gets the same one.
pub fn load_balancer(origin: &Origin) -> String {
    let Origin { kind, namespace, name, .. } = origin;
    hashed(&format!("{namespace}-{name}"), &format!("{kind}/{namespace}/{name}"))
}

/// The name of the Route made from `origin`.
pub fn route(origin: &Origin) -> String {
    load_balancer(origin)
}

/// The name of the Export made from `origin`.
pub fn export(origin: &Origin) -> String {
    load_balancer(origin)
}

/// The name of the PodSet of a Service, and of its PublishedService.
pub fn pod_set(namespace: &str, service: &str) -> String {
    hashed(&format!("{namespace}-{service}"), &format!("Service/{namespace}/{service}"))
}

/// The name of the Secret made from `origin`. None of the hub's own Secrets can have it.
pub fn secret(origin: &Origin) -> String {
    let Origin { kind, namespace, name, .. } = origin;
    hashed(&format!("tls-{namespace}-{name}"), &format!("{kind}/{namespace}/{name}"))
}

/// Whether `name` has the form that [`secret`] gives.
pub fn is_secret(name: &str) -> bool {
    let is_hash = |hash: &str| hash.len() == HASH_LENGTH && hash.bytes().all(|byte| HASH_ALPHABET.contains(&byte));
    is_dns_label(name) && name.starts_with("tls-") && name.rsplit_once('-').is_some_and(|(_, hash)| is_hash(hash))
}

/// The peer that stands for the management cluster.
pub const HUB_PEER: &str = "hub";

/// The entry of an export's names that is for every peer with none of its own.
pub const DEFAULT_PEER: &str = "default";

/// The name of the NodeSet of the cluster whose `kube-system` namespace has the UID `cluster`.
pub fn node_set(cluster: &str) -> String {
    hashed("nodes", cluster)
}

/// A valid Service name that starts like `readable` and ends in a hash of `identity`.
pub fn hashed(readable: &str, identity: &str) -> String {
    let letter = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let lead = (!readable.starts_with(|c: char| c.is_ascii_alphabetic())).then_some('x');
    let stem: String =
        lead.into_iter().chain(readable.chars().map(letter)).take(LABEL_LENGTH - HASH_LENGTH - 1).collect();
    let digest = Digest::of(identity);
    let hash = digest.as_bytes()[..HASH_LENGTH].iter().map(|byte| char::from(HASH_ALPHABET[usize::from(byte % 32)]));
    format!("{}-{}", stem.trim_end_matches('-'), hash.collect::<String>())
}

/// `text` itself if it is a valid label value, or else a hashed form of it.
pub fn label_value(text: &str) -> String {
    if is_label_value(text) { text.to_owned() } else { hashed(text, text) }
}

/// Whether `text` is an RFC 1123 label, as a namespace's name is.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= LABEL_LENGTH && is_dns_segment(text)
}

/// Whether `text` is an RFC 1123 subdomain, as most objects' names are.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_segment)
}

/// Whether Kubernetes takes `text` as the value of a label.
pub fn is_label_value(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let inner = text.chars().all(|c| edge(c) || matches!(c, '-' | '_' | '.'));
    text.is_empty() || (text.len() <= LABEL_LENGTH && inner && text.starts_with(edge) && text.ends_with(edge))
}

/// Whether Kubernetes takes `text` as the key of an annotation.
pub fn is_annotation_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(|p| is_dns_subdomain(&p.to_ascii_lowercase()))
}

/// Whether a label or annotation tells a deployment tool that it owns the object. A copy that carried it would be
/// pruned by that tool.
pub fn is_tracking_key(key: &str) -> bool {
    const DOMAINS: [&str; 8] = [
        "argoproj.io",
        "fluxcd.io",
        "helm.sh",
        "k14s.io",
        "cattle.io",
        "config.k8s.io",
        "applyset.kubernetes.io",
        "kubectl.kubernetes.io",
    ];
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let within = |parent: &&str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    DOMAINS.iter().any(within) || matches!(key, "app.kubernetes.io/instance" | "app.kubernetes.io/managed-by")
}

fn is_dns_segment(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(namespace: &str, name: &str) -> String {
        load_balancer(&Origin {
            kind: "Service".into(),
            namespace: namespace.into(),
            name: name.into(),
            uid: "1".into(),
        })
    }

    #[test]
    fn any_legal_origins_get_valid_and_distinct_names() {
        let long = "n".repeat(62);
        let names = [
            name("a-b", "c"),
            name("a", "b-c"),
            name("9lives", "cat"),
            name(&format!("{long}a"), &format!("{long}a")),
            name(&format!("{long}a"), &format!("{long}b")),
            name(&"n".repeat(51), "cut.at.a.dash"),
        ];
        for name in &names {
            assert!(is_dns_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase()), "{name}");
        }
        assert_eq!(names.iter().collect::<std::collections::BTreeSet<_>>().len(), names.len());
    }

    #[test]
    fn a_label_value_is_changed_only_if_it_must_be() {
        assert_eq!(label_value("shop.v2"), "shop.v2");
        assert!(is_label_value(&label_value(&"long.".repeat(40))));
    }

    #[test]
    fn tracking_keys_are_told_by_their_domain() {
        assert!(is_tracking_key("argocd.argoproj.io/tracking-id") && is_tracking_key("meta.helm.sh/release-name"));
        assert!(!is_tracking_key("nothelm.sh/x") && !is_tracking_key("example.com/helm.sh"));
    }
}
