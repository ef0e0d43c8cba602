//! Looks up what an Ingress's policies name, and says what they do to the rules of one host.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::Policies;
use fairlead_proto::{HeaderRewrites, Reason, RequestMirror, SatisfyAny, validate};
use fairlead_runtime::Key;

use super::annotations::Mirror;
use super::hosts::Host;
use super::{Site, own_urls};
use crate::annotations::Guard;
use crate::cache::ContentKind;
use crate::notice::Notice;
use crate::policies::url::Reached;
use crate::policies::{Effects, url};

/// What the Ingress's annotations and the host's settings do to each rule on `host`.
pub(super) fn on(site: &Site, host: &Host) -> Effects {
    let behaviour = site.behaviour;
    let (policies, faults) = with_config_maps(site);
    let mut effects =
        faults.and(&Effects::of_all(&site.owner(&|url| own_urls::reach(site, &host.written, url)), &policies));
    effects.guard = effects.guard.and(&behaviour.guard).and(&host.guard);
    effects.filters.extend(host.certificates.iter().map(|filter| filter.clone().into()));
    effects.filters.extend(behaviour.satisfied_by.clone().map(|exempt| SatisfyAny { exempt }.into()));
    effects
        .filters
        .extend((behaviour.rewrites != HeaderRewrites::default()).then(|| behaviour.rewrites.clone().into()));
    effects
}

/// The policies with the headers that ConfigMaps hold, and the faults of those ConfigMaps.
fn with_config_maps(site: &Site) -> (Policies, Effects) {
    let (mut policies, mut faults) = (site.behaviour.policies.clone(), Effects::default());
    let entries = |key: &Key, name: &str| {
        let missing =
            || format!("the ConfigMap {key} of the annotation {name} does not exist. Create it, or name another.");
        let content = site.cx.content(ContentKind::ConfigMap, key).ok_or_else(missing)?;
        Ok::<BTreeMap<_, _>, String>(
            content.entries().map(|(name, value)| (name.into(), value.trim().into())).collect(),
        )
    };
    if let Some((key, auth)) = site.behaviour.auth_headers.as_ref().zip(policies.external_auth.as_mut()) {
        match entries(key, "auth-proxy-set-headers") {
            Ok(headers) => auth.headers.get_or_insert_default().extend(headers),
            Err(cause) => {
                let message = format!("Every client is refused, since {cause}");
                faults.guard = Guard::closed(Notice::warning(Reason::InvalidAnnotation, message));
            }
        }
    }
    match site.behaviour.custom_headers.as_ref().map(|key| entries(key, "custom-headers")) {
        Some(Ok(headers)) => policies.response_headers.get_or_insert_default().set = Some(headers),
        Some(Err(cause)) => {
            faults
                .notices
                .push(Notice::caution(Reason::InvalidAnnotation, format!("No header is added, since {cause}")));
        }
        None => {}
    }
    (policies, faults)
}

/// The request mirror that the annotations ask for, and the way there.
pub(super) fn mirror(site: &Site, Mirror { url, host }: &Mirror) -> Result<(RequestMirror, Reached), Notice> {
    let reached = url::reach(site.cx, &site.key.namespace, url, None)?;
    let mirror = RequestMirror {
        destination: reached.destination.name.clone(),
        per_million: 1_000_000,
        rewrite_host: host.clone(),
    };
    let rule = fairlead_proto::Rule { request_mirrors: vec![mirror.clone()], ..Default::default() };
    validate::rule(&rule)
        .map_err(|cause| Notice::warning(Reason::InvalidAnnotation, format!("Correct mirror-host: {cause}.")))?;
    Ok((mirror, reached))
}
