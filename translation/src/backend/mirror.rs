//! Which export a mirror leads to, and whether the cluster may send to it.

use std::fmt;

use fairlead_api::tenant_cluster::{MIRROR_OF, ORIGIN_NAME, ORIGIN_NAMESPACE};
use fairlead_proto::{ExportRef, Offer, names};
use fairlead_runtime::Key;
use kube::core::{Selector, SelectorExt};

use crate::cache::Service;
use crate::engine::{Fact, Reader, offer_key};

/// The export that a Service claims to mirror, with no port. One with backends of its own is its user's.
pub fn mirror_of(service: &Service) -> Option<ExportRef> {
    let label = |key: &str| service.labels.get(key).filter(|value| names::is_dns_label(value)).cloned();
    let export = ExportRef {
        exporter: label(MIRROR_OF)?,
        namespace: label(ORIGIN_NAMESPACE)?,
        name: label(ORIGIN_NAME)?,
        port: 0,
    };
    (!service.has_selector() && service.spec.external_name.is_none()).then_some(export)
}

/// Where the mirror of an export is.
pub fn key(exporter: &str, namespace: &str, name: &str) -> Key {
    let plain = format!("{name}-{exporter}");
    let fits = names::is_dns_label(&plain) && plain.starts_with(|c: char| c.is_ascii_lowercase());
    Key::new(namespace, if fits { plain } else { names::hashed(&plain, &format!("{name}/{exporter}")) })
}

/// Like [`mirror_of`], but not for a copy that somebody has made of a mirror.
pub fn source(at: &Key, service: &Service) -> Option<ExportRef> {
    mirror_of(service).filter(|export| key(&export.exporter, &export.namespace, &export.name) == *at)
}

/// The export that a Service may lead to. Whoever can write a Service can give it a mirror's labels, and keep it from
/// being deleted, so those alone open nothing. Until the offers and the selectors are known, what is stored stands.
pub fn imported(cx: &Reader, at: &Key, service: &Service) -> Option<ExportRef> {
    let export = source(at, service).filter(|_| !service.deleting)?;
    let Some(offer) = cx.offer(&offer_key(&export.exporter, &export.namespace, &export.name)) else {
        return Some(export);
    };
    let offer = offer?;
    selectors_in_force(cx).is_none_or(|sets| sets.iter().any(|set| set.selects(offer))).then_some(export)
}

/// Conditions on an offer, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SelectorSet {
    pub labels: Selector,
    pub cluster: Option<String>,
    pub namespace: Option<String>,
    /// The import Proxy that carries what the set selects. Empty: the tenant's own Proxy.
    pub import_proxy: String,
}

impl SelectorSet {
    pub fn selects(&self, offer: &Offer) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| *cluster == offer.exporter)
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == offer.namespace)
            && self.labels.matches(&offer.labels)
    }
}

impl fmt::Display for SelectorSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.labels == Selector::default() { f.write_str("everything") } else { self.labels.fmt(f) }?;
        let import_proxy = Some(&self.import_proxy).filter(|import_proxy| !import_proxy.is_empty());
        let rest = [("from", self.cluster.as_ref()), ("in", self.namespace.as_ref()), ("through", import_proxy)];
        rest.into_iter().try_for_each(|(word, name)| name.map_or(Ok(()), |name| write!(f, " {word} {name}")))
    }
}

#[derive(PartialEq)]
pub struct Selectors(pub Vec<SelectorSet>);

impl Fact for Selectors {}

/// The selector sets in force. `None` if no version has ever been readable.
pub fn selectors_in_force<'a>(cx: &Reader<'a>) -> Option<&'a [SelectorSet]> {
    cx.facts::<Selectors>(&Key::default()).next().map(|selectors| &*selectors.0)
}
