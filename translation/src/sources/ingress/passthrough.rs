//! Passes the TLS connections of a host through to the backend, which ends them itself.

use fairlead_api::tenant_cluster::PolicyField;
use fairlead_proto::Reason;

use super::annotations::Behaviour;
use super::forwarding::Forwarder;
use super::hosts::Host;
use super::rules::Built;
use super::{Site, backends, hosts};
use crate::annotations::Guard;
use crate::backend;
use crate::notice::Notice;
use crate::policies::Effects;

/// Adds the stream of `host`, if the Ingress passes it through.
pub(super) fn add(site: &Site, host: &Host, effects: &Effects, forwarder: &mut Forwarder, built: &mut Built) {
    if !host.passthrough {
        return;
    }
    // A connection has no path, so the backend of `/` gets them all.
    let paths = || site.ingress.paths(&host.written);
    let root = paths().find(|path| path.path.as_deref().is_none_or(|text| text.trim_matches('/').is_empty()));
    let backend = root.map(|path| &path.backend).or(site.ingress.spec.default_backend.as_ref());
    let Some(backend) = backend.or_else(|| Some(&paths().next()?.backend)) else { return };

    let mut guard = effects.guard.clone();
    if let Ok((service, _)) = backends::service_of(site.key, backend) {
        guard = guard.and(&backend::guard(site.cx, &service));
    }
    // The backend gets the requests for the paths of the host's other Ingresses too.
    let others = hosts::ingresses_with(site, &host.name).into_iter().filter(|(key, _)| *key != site.key);
    let others = Vec::from_iter(others.map(|(key, other)| (key, Behaviour::read(key, other, &mut Vec::new()))));
    for (key, other) in &others {
        guard = guard.and(&other.guard.clone().on(&format!("Ingress {key}")));
    }
    let mut all = others.iter().map(|(_, other)| other).chain([site.behaviour]);
    if !effects.proofs().is_empty() || all.any(guards_requests) {
        let message = format!(
            "Every client of {} is refused, since Envoy sees no request that it passes through, and so cannot ask for \
             a sign-in or deny a path, as an Ingress of that host would. Do that in the backend, or remove ssl-passthrough.",
            host.name
        );
        guard = guard.and(&Guard::closed(Notice::warning(Reason::UnenforceableGuard, message)));
    }
    built.stream_guard = std::mem::take(&mut built.stream_guard).and(&guard);
    built.streams.extend(forwarder.pass_through(backend).map(|weighted| (host.name.clone(), weighted)));
}

fn guards_requests(behaviour: &Behaviour) -> bool {
    behaviour.policies.fields().any(PolicyField::is_guard) || behaviour.locations.iter().any(|it| it.refuses)
}
