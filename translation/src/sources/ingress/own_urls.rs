//! Finds the backend of an auth server's URL that another Ingress serves, such as `https://$host/oauth2/auth`.
//!
//! ingress-nginx sends such a request out to its own public address. Here it goes straight to that backend.

use fairlead_proto::{Reason, names};

use super::annotations::Behaviour;
use super::objects::Ingress;
use super::paths::Path;
use super::{Site, backends, conflict};
use crate::backend;
use crate::backend::Traffic;
use crate::notice::Notice;
use crate::policies::url::{Reached, Url};

/// The way to `url` for the requests to `own_host`. `None` if the URL is to be dialled like any other.
pub(super) fn reach(site: &Site, own_host: &str, url: &Url) -> Option<Result<Reached, Notice>> {
    let Site { cx, ingress, balancer, .. } = *site;
    let host = if url.has_request_host() { own_host } else { &url.host };
    let is_own = ingress.hosts().any(|own| own == host);
    // Where the admin lets the connectors dial the name, DNS says where it leads.
    if url.port.is_some_and(|port| ![80, 443].contains(&port)) || (!is_own && backend::outside::is_allowed(cx, host)) {
        return None;
    }
    let path = url.path.split(['?', '$']).next().unwrap_or_default();
    let taken = |ingress: &Ingress, use_regex: bool, what: &str| {
        ingress.paths(host).position(|it| {
            let read = Path::read(it.path.as_deref().unwrap_or_default(), &it.path_type, use_regex);
            read.is_ok_and(|path| path.claim() == what)
        })
    };
    // The root of the guarded host is the application, which might answer 200 to anything.
    let parents = std::iter::successors(Some(path.trim_end_matches('/')), |path| Some(path.rsplit_once('/')?.0));
    let prefixes = parents.filter(|parent| !is_own || !parent.is_empty());
    let claims = prefixes.map(|prefix| format!("Prefix {}", if prefix.is_empty() { "/" } else { prefix }));
    for what in [format!("Exact {path}")].into_iter().chain(claims) {
        if taken(ingress, site.behaviour.uses_regex(), &what).is_some() {
            return None;
        }
        let Some(claim) = conflict::best_rival(cx, &balancer.key(host, &what), site.key) else { continue };
        // Any namespace can claim a host, also one whose name leads elsewhere.
        if !is_own && claim.ingress.namespace != site.key.namespace {
            return None;
        }
        let other = cx.get::<Ingress>(&claim.ingress)?;
        let behaviour = Behaviour::read(&claim.ingress, other, &mut Vec::new());
        let source = other.paths(host).nth(taken(other, behaviour.uses_regex(), &what)?)?;
        if !behaviour.only_forwards() {
            let message = format!(
                "Its URL is served by the Ingress {}, which guards, redirects or rewrites it. Name the Service, as in \
                 http://NAME.NAMESPACE.svc:PORT/PATH.",
                claim.ingress
            );
            return Some(Err(Notice::warning(Reason::BackendNotFound, message)));
        }
        return Some(backends::service_of(&claim.ingress, &source.backend).and_then(|(service, port)| {
            let guard = backend::guard(cx, &service);
            let mut found = backends::resolve(cx, (service, port), &behaviour.backend, Traffic::Copies)?;
            backend::vary(&mut found.destination, &names::hashed("url", &claim.ingress.to_string()));
            Ok(Reached { destination: found.destination, guard, notices: found.notices })
        }));
    }
    None
}
