//! Gives a rule of an Ingress its destinations: the backend, a canary, the fallback, and a request mirror.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::filter::Kind;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{HeaderChanges, Persistence, Reason, RequestMirror, Rule, WeightedDestination};
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1::IngressBackend;

use super::annotations::{BackendSettings, Behaviour, UNAVAILABLE};
use super::backends::{Destinations, Found};
use super::canary::{Outcome, Place};
use super::hosts::Host;
use super::{Site, backends, effects};
use crate::annotations::Guard;
use crate::backend;
use crate::backend::Traffic;
use crate::notice::Notice;

/// How long the old version serves while a backend is missing, since one watch can overtake another.
const GRACE: Duration = Duration::from_secs(2);

/// One backend, on one host.
pub(super) struct Target<'t> {
    pub host: &'t Host,
    pub place: &'t Place,
    pub backend: &'t IngressBackend,
    pub behaviour: &'t Behaviour,
    /// The clients that the rule admits.
    pub guard: &'t Guard,
    /// Whether the rule keeps anyone out.
    pub is_guarded: bool,
}

pub(super) struct Forwarder<'s, 'a> {
    site: &'s Site<'s, 'a>,
    pub destinations: Destinations,
    pub notices: Vec<Notice>,
    /// The request mirror, and the guard of its Service.
    mirror: Option<(RequestMirror, Guard)>,
    /// What to tell each canary.
    outcomes: BTreeMap<Key, Outcome>,
}

impl<'s, 'a> Forwarder<'s, 'a> {
    pub fn new(site: &'s Site<'s, 'a>) -> Self {
        let (destinations, notices, outcomes) = Default::default();
        let mut forwarder = Self { site, destinations, notices, mirror: None, outcomes };
        match site.behaviour.mirror.as_ref().map(|asked| effects::mirror(site, asked)) {
            Some(Ok((mirror, reached))) => {
                forwarder.destinations.add(reached.destination);
                forwarder.mirror = Some((mirror, reached.guard));
            }
            Some(Err(cause)) => forwarder.without_copies(cause),
            None => {}
        }
        forwarder
    }

    fn without_copies(&mut self, Notice { reason, message, .. }: Notice) {
        self.notices.push(Notice::caution(reason, format!("No copies go to mirror-target. {message}")));
    }

    /// Tells the canaries what has become of them.
    pub fn finish(&mut self) {
        std::mem::take(&mut self.outcomes)
            .into_iter()
            .for_each(|(canary, outcome)| self.site.cx.out.publish(&canary, outcome));
    }

    /// Has `rule` send its requests to `target`, or answer 503.
    pub fn forward(&mut self, rule: &mut Rule, target: &Target) {
        let (cx, behaviour) = (self.site.cx, target.behaviour);
        let sessions = behaviour.sessions.as_ref().filter(|_| backend::persistence::is_available(cx));
        let traffic = if sessions.is_some() { Traffic::Sessions } else { Traffic::Requests };
        let service = backends::service_of(self.site.key, target.backend);
        let named = service.as_ref().ok().map(|(service, port)| (service.clone(), port_text(*port)));
        let found = service.and_then(|service| backends::resolve(cx, service, &behaviour.backend, traffic));
        if found.is_err() && !target.is_guarded && !cx.has_lasted("a missing backend", GRACE) {
            cx.out.mark_incomplete();
        }
        let about = self.describe(named.as_ref());
        let fallback = behaviour.fallback.as_ref().filter(|_| found.as_ref().map_or(true, |found| found.has_no_pods));
        let fallback = fallback.and_then(|service| self.fallback(service, target, &about));
        let main = match found {
            Ok(mut found) => {
                self.notices.append(&mut found.notices);
                Some(self.destinations.send_to(found))
            }
            Err(cause) => {
                let meanwhile =
                    if fallback.is_some() { "default-backend answers for it" } else { "its paths answer 503" };
                self.notices.push(Notice { message: format!("{} Until then {meanwhile}.", cause.message), ..cause });
                None
            }
        };
        // A destination with no name answers with its status.
        let main =
            fallback.or(main).unwrap_or(WeightedDestination { weight: 1, status: UNAVAILABLE, ..Default::default() });
        if !self.add_canary(rule, target, &main, traffic) {
            match main.destination.is_empty() {
                true => rule.status = UNAVAILABLE,
                false => rule.forward_to = vec![main],
            }
        }
        if let Some((sessions, (service, port))) = sessions.zip(named) {
            rule.filters.push(scoped(sessions, rule, format!("Service/{service}/{port}")).into());
        }
        for filter in &mut rule.filters {
            if let Some(Kind::ErrorPages(pages)) = &mut filter.kind {
                pages.headers.extend(about.clone());
            }
        }
        match self.mirror.clone().filter(|_| behaviour.mirror.is_some()) {
            Some((mirror, guard)) if guard.covers(target.guard) => rule.request_mirrors.push(mirror),
            Some(_) => self.without_copies(Notice::warning(
                Reason::UnenforceableGuard,
                "Its Service's source ranges leave out clients that this Ingress admits. Give both the same ranges.",
            )),
            None => {}
        }
    }

    /// The headers by which ingress-nginx tells the Service with the error pages whose error it is.
    fn describe(&self, named: Option<&(Key, String)>) -> BTreeMap<String, String> {
        let Key { namespace, name } = self.site.key;
        let service = named
            .into_iter()
            .flat_map(|(service, port)| [("x-service-name", &*service.name), ("x-service-port", port)]);
        let all = [("x-namespace", &**namespace), ("x-ingress-name", name)].into_iter().chain(service);
        all.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// What sends to the annotation's default backend, if that can stand in for `target`.
    fn fallback(
        &mut self,
        service: &Key,
        target: &Target,
        about: &BTreeMap<String, String>,
    ) -> Option<WeightedDestination> {
        let cx = self.site.cx;
        let port = PortRef::Number(backend::first_port(cx, service));
        let found = backends::resolve(cx, (service.clone(), port), &BackendSettings::default(), Traffic::Copies);
        let mut found = found.map_err(|cause| self.notices.push(cause)).ok()?;
        if found.has_no_pods || !backend::guard(cx, service).covers(target.guard) {
            return None;
        }
        backend::vary(&mut found.destination, "fallback");
        let set = about.clone().into_iter().chain([("x-code".into(), UNAVAILABLE.to_string())]).collect();
        let (destination, request_headers) =
            (found.destination.name.clone(), Some(HeaderChanges { set, ..Default::default() }));
        Some(WeightedDestination { destination, request_headers, ..self.destinations.send_to(found) })
    }

    /// Gives the oldest canary of `target` its part of the rule's requests, and says whether there is one.
    fn add_canary(&mut self, rule: &mut Rule, target: &Target, main: &WeightedDestination, traffic: Traffic) -> bool {
        let (cx, key) = (self.site.cx, self.site.key);
        let (mut first, mut is_split) = (None, false);
        for (canary, backend) in target.host.canaries.iter().filter_map(|it| Some((it, it.backend(target.place)?))) {
            let ingress = &canary.claim.ingress;
            let found = match first {
                Some(older) => Err(Notice::warning(
                    Reason::Conflict,
                    format!("The older canary {older} has one of its paths. Remove one of them."),
                )),
                None => backends::service_of(ingress, backend).and_then(|(service, port)| {
                    if !canary.admits(&backend::guard(cx, &service), self.site, target.behaviour, target.guard) {
                        let message = format!(
                            "It or its Service keeps out clients that the Ingress {key} admits, whose annotations \
                             hold for both. Give them the same guards."
                        );
                        return Err(Notice::warning(Reason::UnenforceableGuard, message));
                    }
                    let settings =
                        BackendSettings { client: canary.client.clone(), ..target.behaviour.backend.clone() };
                    backends::resolve(cx, (service, port), &settings, traffic)
                }),
            };
            first.get_or_insert(ingress);
            let outcome = self.outcomes.entry(ingress.clone()).or_default();
            outcome.joined.push((target.host.written.clone(), target.place.clone()));
            let refusal =
                |cause: Notice| Notice { message: format!("This canary gets no requests. {}", cause.message), ..cause };
            match found {
                // As in nginx, the main backend answers for a canary that has no pod.
                Ok(Found { has_no_pods: true, .. }) => {}
                Ok(mut found) => {
                    outcome.notices.append(&mut found.notices);
                    canary.split.apply(rule, main, &self.destinations.send_to(found));
                    is_split = true;
                }
                Err(cause) => outcome.notices.push(refusal(cause)),
            }
        }
        is_split
    }

    /// What sends a host's TLS connections to `backend`.
    pub fn pass_through(&mut self, backend: &IngressBackend) -> Option<WeightedDestination> {
        let settings =
            BackendSettings { client: self.site.behaviour.backend.client.clone(), ..BackendSettings::default() };
        let service = backends::service_of(self.site.key, backend);
        let found = service.and_then(|service| backends::resolve(self.site.cx, service, &settings, Traffic::Streams));
        let mut found = found.map_err(|cause| self.notices.push(cause)).ok()?;
        self.notices.append(&mut found.notices);
        self.destinations.add(found.destination);
        Some(found.weighted)
    }
}

fn port_text(port: PortRef) -> String {
    match port {
        PortRef::Name(name) => name.into(),
        PortRef::Number(number) => number.to_string(),
    }
}

/// The sessions of one rule. Unless the cookie has a path of its own, it has the rule's, as in nginx.
fn scoped(sessions: &Persistence, rule: &Rule, scope: String) -> Persistence {
    let path = rule.matches.first().and_then(|one| one.path.as_ref());
    let path = path.filter(|path| path.mode() != Mode::Regex && !path.value.contains(';')).map(|path| &path.value);
    let cookie_path = Some(&sessions.cookie_path).filter(|own| !own.is_empty()).or(path).cloned().unwrap_or_default();
    Persistence { scope, cookie_path, ..sessions.clone() }
}
