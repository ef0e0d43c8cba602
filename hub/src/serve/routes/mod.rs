//! Serves Routes and Secrets.
//!
//! A Route is encoded once, and joined with the others on each listener that it is attached to. Its destinations and
//! the tenant's Secrets go to each of the tenant's [hosts](super::retention).

pub mod awaited;
mod capacity;
mod claims;
pub mod key_usage;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_api::names;
use fairlead_envoy::{EncodedRoute, Resource, TableCache, resolved};
use fairlead_proto::{Audience, Destination, Digest, Listener, Port, Protocol, Reason, Route, SecretKind, validate};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};

use self::awaited::Awaited;
use self::capacity::OverCapacity;
use self::key_usage::KeyUsages;
use super::group::Group;
use super::nodes;
use crate::cache::RouteRecord;
use crate::changes::Change;
use crate::index::Links;
use crate::resolve;
use crate::resolve::{Resolved, TenantView};
use crate::serve::{ServeStage, Work};

/// A listener with servers: its load balancer and its port.
pub type Socket = (Key, u16);

/// The admitted Routes, and what they and the servers refer to.
#[derive(Debug, Default)]
pub struct Routing {
    routes: HashMap<Key, Box<Admitted>>,
    destinations: BTreeMap<Key, Shared>,
    /// The Secrets that are served.
    pub secrets: BTreeMap<Key, SecretKind>,
    /// From Routes to the listeners that they are attached to, which need not exist.
    pub attachments: Links<Key, Socket>,
    /// From Routes to their destinations.
    pub sends_to: Links<Key, Key>,
    /// From the rendering of servers and destinations to the Secrets that they name, which need not exist.
    pub needs: Links<Work, Key>,
    /// From listeners with servers to the Proxies that serve them.
    placed: Links<Socket, Key>,
    /// Stands for the load balancer and the Secrets that each listener with servers was rendered from.
    listeners: HashMap<Socket, Digest>,
    /// The sections of each listener's large tables.
    tables: HashMap<Socket, TableCache>,
    /// From listeners to the Routes whose regular expressions do not fit there.
    costly: Links<Socket, Key>,
    /// The listeners on which some Envoy does not see the clients' addresses.
    clients_hidden: BTreeSet<Socket>,
    /// The Routes whose backends do not fit in the Envoys.
    over_capacity: OverCapacity,
    /// The Routes whose status waits for the Envoys.
    pub awaited: Awaited,
    /// The destinations with TLS, and what their certificates allow.
    pub key_usages: KeyUsages,
}

#[derive(Debug)]
struct Admitted {
    /// What `encoded` and `variants` were made from: the spec, its cluster, its tenant and its form.
    version: (Digest, Box<str>, Arc<str>, Form),
    /// The Route as Envoy gets it. None if nothing of the Route is served.
    encoded: Option<EncodedRoute>,
    /// Why a rule is not valid. The hub stores no such Route, but others may write to the management cluster.
    invalid: Option<validate::Invalid>,
    /// A variant lasts while a Route holds it.
    variants: Vec<Arc<Variant>>,
}

/// How much of a Route is served. Whatever keeps it out, its guarded matches stay and answer 403.
#[derive(Clone, Debug, PartialEq)]
enum Form {
    /// The Route is served with all its rules, but without the destinations that are named.
    Open(BTreeSet<String>),
    Closed,
    /// Only the guarded matches are served, with no regular expression, since Envoy has refused the Route.
    ClosedWithoutExpressions,
}

/// A destination that any number of Routes send to. They nearly always agree on it, so it costs as much as one.
#[derive(Debug, Default)]
struct Shared {
    variants: Vec<Arc<Variant>>,
    /// Names a backend that policy leaves out.
    closed: Option<Verdict>,
}

#[derive(Debug, PartialEq)]
struct Variant {
    spec: Destination,
    cluster: Box<str>,
    is_persistent: bool,
    passes_connections: bool,
}

impl Routing {
    /// Why a stored Route is not valid, if it is not.
    pub fn invalid(&self, route: &Key) -> Option<&validate::Invalid> {
        self.routes.get(route)?.invalid.as_ref()
    }

    /// Whether the regular expressions of a Route do not fit on some listener.
    pub fn is_costly(&self, route: &Key) -> bool {
        self.costly.sources(route).next().is_some()
    }

    /// Whether a Route is attached where Envoy does not see the clients' addresses.
    pub fn hides_clients_from(&self, route: &Key) -> bool {
        self.attachments.targets(route).any(|socket| self.clients_hidden.contains(socket))
    }

    /// Names a backend of a Route that policy leaves out.
    pub fn closed(&self, route: &Key) -> Option<&Verdict> {
        self.sends_to.targets(route).find_map(|key| self.destinations.get(key)?.closed.as_ref())
    }

    fn variants(&self, destination: &Key) -> &[Arc<Variant>] {
        self.destinations.get(destination).map_or(&[], |shared| &shared.variants)
    }

    /// A destination as all the Routes that send to it have it together.
    pub fn united(&self, destination: &Key) -> Option<Destination> {
        resolve::united(self.variants(destination).iter().map(|variant| &variant.spec))
    }

    /// The destinations of a namespace.
    pub fn destinations_in<'a>(&'a self, namespace: &'a Arc<str>) -> impl Iterator<Item = &'a Key> {
        keys_in(&self.destinations, namespace)
    }

    /// The Secrets of a namespace.
    pub fn secrets_in<'a>(&'a self, namespace: &'a Arc<str>) -> impl Iterator<Item = &'a Key> {
        keys_in(&self.secrets, namespace)
    }
}

fn keys_in<'a, T>(map: &'a BTreeMap<Key, T>, namespace: &'a Arc<str>) -> impl Iterator<Item = &'a Key> {
    map.range(Key::new(namespace.clone(), "")..).map(|(key, _)| key).take_while(|key| key.namespace == *namespace)
}

impl ServeStage<'_> {
    pub fn route(&mut self, key: &Key) {
        let policy = self.admissions.policies.get(&key.namespace).filter(|policy| !policy.applied.suspended);
        let found = self.crds.routes.get(key).zip(policy);
        let admitted = found.map(|(record, policy)| {
            let form = match self.admissions.route_over_limit(key) {
                _ if is_rejected(record) => Form::ClosedWithoutExpressions,
                Some(_) => Form::Closed,
                None => Form::Open(self.serving.routing.over_capacity.left_out(key)),
            };
            (&record.value, (record.provenance.digest, record.provenance.cluster.clone(), policy.tenant.clone(), form))
        });
        // The leader writes no status for a paused tenant.
        let waits = found.is_some_and(|(record, policy)| !policy.paused && Awaited::is_undecided(record));
        if self.serving.routing.awaited.set(key, waits) {
            self.report_again(&key.namespace);
        }
        let routing = &mut self.serving.routing;
        routing.over_capacity.route_changed(key);
        if routing.routes.get(key).map(|old| &old.version) == admitted.as_ref().map(|(_, version)| version) {
            return;
        }

        let (mut sockets, mut destinations) = (BTreeSet::new(), BTreeSet::new());
        if let Some((record, version)) = admitted {
            let spec = &record.spec();
            let invalid = spec.rules.iter().try_for_each(validate::rule).err();
            let open = match &version.3 {
                Form::Open(refused) if invalid.is_none() => Some(without(spec, refused)),
                _ => None,
            };
            let encoded = match (&open, &version.3) {
                (Some(open), _) => Some(EncodedRoute::new(&version.2, &resolve::route(open))),
                (None, Form::Open(_) | Form::Closed) => EncodedRoute::closed(&version.2, &resolve::route(spec)),
                (None, Form::ClosedWithoutExpressions) => {
                    EncodedRoute::closed_without_expressions(&version.2, &resolve::route(spec))
                }
            };
            let attached = spec.attachments.iter().filter(|_| encoded.is_some());
            sockets.extend(attached.filter_map(|at| Some((key.sibling(&*at.load_balancer), at.port.try_into().ok()?))));
            let mut variants = Vec::with_capacity(spec.destinations.len());
            let persistent: BTreeSet<&str> =
                spec.rules.iter().flat_map(|rule| rule.persistent_destinations()).collect();
            for destination in open.iter().flat_map(|open| &open.destinations) {
                let id = key.sibling(crate::resolve::destination_id(destination));
                let is_persistent = persistent.contains(&*destination.name);
                let passes_connections = spec.streams().any(|to| to.destination == destination.name);
                let cluster = version.1.clone();
                let wanted = Variant { spec: destination.clone(), cluster, is_persistent, passes_connections };
                let known = &mut routing.destinations.entry(id.clone()).or_default().variants;
                variants.push(known.iter().find(|known| ***known == wanted).cloned().unwrap_or_else(|| {
                    let new = Arc::new(wanted);
                    known.push(new.clone());
                    self.serving.pending.insert(Work::Destination(id.clone()));
                    new
                }));
                destinations.insert(id);
            }
            routing.routes.insert(key.clone(), Box::new(Admitted { version, encoded, invalid, variants }));
        } else {
            routing.routes.remove(key);
        }

        for id in routing.sends_to.targets(key) {
            let Some(Shared { variants, .. }) = routing.destinations.get_mut(id) else { continue };
            if variants.extract_if(.., |variant| Arc::strong_count(variant) == 1).count() > 0 {
                self.serving.pending.insert(Work::Destination(id.clone()));
            }
        }
        routing.sends_to.replace(key, destinations);
        let touched = routing.attachments.targets(key).chain(&sockets).cloned();
        self.serving.pending.extend(touched.map(|(balancer, port)| Work::Servers(balancer, port)));
        routing.attachments.replace(key, sockets);
    }

    /// Has this replica tell its Envoys of a namespace again which versions it waits for.
    fn report_again(&mut self, namespace: &Arc<str>) {
        let xds_caches = &self.serving.proxies.xds_caches;
        let has_envoys =
            |proxy: &&Key| xds_caches.get(*proxy).is_some_and(|xds_cache| xds_cache.sync_summary().envoys > 0);
        self.changes.extend(self.serving.retention.of(namespace).filter(has_envoys).cloned().map(Change::Envoys));
    }

    pub fn secret(&mut self, key: &Key) {
        let secret = self.crds.tls.get(key).zip(self.admissions.policies.get(&key.namespace));
        let kind = secret.map(|(secret, _)| secret.spec.kind());
        let resources =
            secret.map(|(secret, policy)| fairlead_envoy::render_secret(&policy.tenant, &key.name, &secret.spec));
        self.publish(&key.namespace, &Group::Secret(key.clone()), resources.unwrap_or_default());
        let routing = &mut self.serving.routing;
        let before = match kind {
            Some(kind) => routing.secrets.insert(key.clone(), kind),
            None => routing.secrets.remove(key),
        };
        // Envoy gets a key set as a part of each verifier that names it.
        if before != kind || kind == Some(SecretKind::KeySet) {
            self.serving.pending.extend(routing.needs.sources(key).cloned());
        }
    }

    pub fn servers(&mut self, key: &Key, number: u16) {
        let (socket, port) = ((key.clone(), number), Port { number, protocol: Protocol::Tcp });
        let cache = self.serving.routing.tables.remove(&socket).unwrap_or_default();
        let listeners = self.crds.balancers.get(key).into_iter().flat_map(|record| &record.spec.listeners);
        let listener = listeners.filter(|listener| !listener.servers.is_empty()).find(|found| found.key() == port);
        let routing = &self.serving.routing;
        let attached = routing.attachments.sources(&socket).filter(|_| listener.is_some());
        let (keys, attached): (Vec<_>, Vec<_>) =
            attached.filter_map(|route| Some((route, routing.routes.get(route)?.encoded.as_ref()?))).unzip();
        let served = EncodedRoute::within_budget(&key.name, number, &attached);
        let costly = keys.into_iter().zip(&served).filter(|(_, served)| served.is_err());
        let costly = costly.map(|(route, _)| route.clone()).collect();
        let routes = || served.iter().filter_map(|served| served.map_or_else(|guards| guards, Some));
        let is_hidden = Cell::new(false);
        let render = |balancer: &resolved::LoadBalancer, listener: &resolved::Listener| {
            is_hidden.set(is_hidden.get() || !listener.client_address.is_seen());
            fairlead_envoy::render_servers(balancer, listener, routes(), &cache)
        };
        let rendered = listener.map(|listener| self.render(key, &[(listener, Vec::new())], render)).unwrap_or_default();

        let routing = &mut self.serving.routing;
        routing.tables.extend(cache.next().map(|cache| (socket.clone(), cache)));
        let hidden = &mut routing.clients_hidden;
        let changed = if is_hidden.get() { hidden.insert(socket.clone()) } else { hidden.remove(&socket) };
        if changed {
            self.changes.extend(routing.attachments.sources(&socket).cloned().map(Change::RouteServed));
        }
        let named = listener.into_iter().flat_map(secrets_of).map(|name| key.sibling(name.as_str()));
        routing.needs.replace(&Work::Servers(key.clone(), number), named.collect());
        self.changes.extend(routing.costly.replace(&socket, costly).into_iter().map(Change::RouteServed));
        let secrets = listener.into_iter().flat_map(secrets_of);
        let present = secrets.filter(|name| routing.secrets.contains_key(&key.sibling(name.as_str()))).count();
        match self.crds.balancers.get(key).filter(|_| !rendered.is_empty()) {
            Some(record) => {
                routing.listeners.insert(socket.clone(), Digest::of(format!("{} {present}", record.provenance.digest)))
            }
            None => routing.listeners.remove(&socket),
        };
        let (group, proxies) = (Group::Servers(key.clone(), number), rendered.iter().map(|(proxy, _)| proxy.clone()));
        let moved = routing.placed.replace(&socket, proxies.collect());
        let any_waits = routing.awaited.of(&key.namespace).next().is_some();
        if !moved.is_empty() {
            self.changes.extend(routing.awaited.of(&key.namespace).cloned().map(Change::RouteServed));
        }
        for proxy in moved {
            if rendered.iter().any(|(kept, _)| *kept == proxy) {
                self.enter_host(&key.namespace, &proxy);
            } else {
                self.serving.proxies.set(&proxy, &group, Vec::new());
                self.leave_host(&key.namespace, &proxy);
            }
        }
        for (proxy, resources) in rendered {
            self.serving.proxies.set(&proxy, &group, resources);
        }
        if any_waits {
            self.report_again(&key.namespace);
        }
    }

    pub fn destination(&mut self, key: &Key) {
        let variants = self.serving.routing.variants(key);
        let specs = || variants.iter().map(|variant| &variant.spec);
        let (mut resources, mut imports, mut pod_sets, mut closed) = Default::default();
        let mut served = Vec::new();
        let (united, mut digest) = (self.serving.routing.united(key), None);
        if let Some((policy, spec)) = self.admissions.policies.get(&key.namespace).zip(united.as_ref()) {
            let view = self.view(policy, Audience::Public);
            let backends = self.destination_backends(key, &view, spec);
            digest = nodes::digest(&backends);
            let needs_rsa_key_exchange = self.serving.routing.needs_rsa_key_exchange(self.crds, key, spec);
            let key_sets = key_sets_of(spec).filter_map(|name| {
                let secret = &self.crds.tls.get(&key.sibling(name.as_str()))?.spec;
                (secret.kind() == SecretKind::KeySet).then_some((name.as_str(), secret.key_set.as_str()))
            });
            let destination = resolved::Destination {
                is_persistent: variants.iter().any(|variant| variant.is_persistent),
                passes_connections: variants.iter().any(|variant| variant.passes_connections),
                takes_requests: variants.iter().any(|variant| !variant.passes_connections),
                needs_rsa_key_exchange,
                key_sets: key_sets.collect(),
                ..Resolved::destination(spec, &backends)
            };
            resources = self.with_tenant(policy, |tenant| fairlead_envoy::render_destination(&tenant, &destination));
            (imports, closed) = (view.imports(&backends), view.left_out(&backends, Protocol::Tcp));
            pod_sets = view.pod_sets(&backends);
            served = destination.backends;
        }
        let tls =
            specs().take(1).flat_map(|spec| &spec.tls).flat_map(|tls| [&tls.authorities, &tls.client_certificate]);
        let named = tls
            .chain(specs().take(1).flat_map(key_sets_of))
            .filter(|name| !name.is_empty())
            .map(|name| key.sibling(name.as_str()))
            .collect();

        self.publish(&key.namespace, &Group::Destination(key.clone()), resources);
        self.serving.backends.set(Work::Destination(key.clone()), digest);
        self.note_imports(Work::Destination(key.clone()), imports);
        self.serving.pod_sets.replace(&Work::Destination(key.clone()), pod_sets);
        let routing = &mut self.serving.routing;
        routing.needs.replace(&Work::Destination(key.clone()), named);
        routing.key_usages.follow(key, united.as_ref(), &served);
        match routing.destinations.get_mut(key).filter(|shared| !shared.variants.is_empty()) {
            Some(shared) if shared.closed != closed => {
                shared.closed = closed;
                self.changes.extend(routing.sends_to.sources(key).cloned().map(Change::RouteServed));
            }
            Some(_) => {}
            None => drop(routing.destinations.remove(key)),
        }
    }

    /// The backends of the destination `key`, whose united spec is `spec`.
    pub fn destination_backends<'s>(&self, key: &Key, view: &TenantView, spec: &'s Destination) -> Vec<Resolved<'s>> {
        // Where a cluster and the one that it replaces agree on a destination, it is the present one's.
        let present = self.crds.tenant(&view.policy.tenant).and_then(|tenant| tenant.connection());
        let clusters = self.serving.routing.variants(key).iter().map(|variant| &*variant.cluster);
        let cluster = clusters.max_by_key(|cluster| (present.is_some_and(|agent| agent.cluster == *cluster), *cluster));
        view.resolver(cluster.unwrap_or_default()).destination(spec)
    }

    fn publish(&mut self, namespace: &Arc<str>, group: &Group, resources: Vec<Resource>) {
        for proxy in self.serving.retention.of(namespace) {
            self.serving.proxies.set(proxy, group, resources.clone());
        }
    }
}

/// A route without the destinations that are named, so that their part of the requests gets 500.
fn without<'a>(route: &'a Route, destinations: &BTreeSet<String>) -> Cow<'a, Route> {
    let mut route = Cow::Borrowed(route);
    if !destinations.is_empty() {
        route.to_mut().destinations.retain(|destination| !destinations.contains(&destination.name));
    }
    route
}

/// Whether the leader has noted that an Envoy refused the present version of a Route.
pub fn is_rejected(record: &RouteRecord) -> bool {
    conditions::find(&record.status.conditions, names::ACCEPTED)
        .is_some_and(|it| it.reason == Reason::RulesRejected && it.observed_generation == record.provenance.generation)
}

/// Whether the status of a Route already says that its present version is served.
pub fn is_accepted(record: &RouteRecord) -> bool {
    conditions::find(&record.status.conditions, names::ACCEPTED)
        .is_some_and(|it| it.status == "True" && it.observed_generation == record.provenance.generation)
}

/// The names of the Secrets that a listener's servers need.
pub fn secrets_of(listener: &Listener) -> impl Iterator<Item = &String> {
    let servers = listener.servers.iter();
    servers.flat_map(|server| server.certificates.iter().chain(server.client_validation.iter().map(|v| &v.authorities)))
}

/// The names of the Secrets that a destination's token verifier needs.
fn key_sets_of(destination: &Destination) -> impl Iterator<Item = &String> {
    destination.token_verifier.iter().flat_map(|verifier| &verifier.issuers).map(|issuer| &issuer.key_set)
}
