//! A route table, joined from encoded routes.
//!
//! Envoy builds every route of a table again for any change to it, so the table should have few. Hostnames that route
//! alike are the domains of one virtual host, which has their routes once.
//!
//! Envoy tries one virtual host, so that must also hold the routes of every wider hostname. A copy of those for each
//! hostname could square the table. So neighbouring hostnames share a virtual host, each route with a condition on
//! its own, until they are as large as what they inherit. That keeps a table within a few times the size of its routes.

use std::cmp::Reverse;
use std::ops::Add;

use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteConfiguration, RouteMatch, VirtualHost};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::hostnames::Hostname;
use prost::Message;

use super::budget::Load;
use super::order::Guards;
use super::tree::{Node, Step, Tree};
use super::{EncodedRoute, Entry, OWN_HEADERS, Place, action, condition, order, sent_path, spellings};
use crate::Resource;
use crate::render::ListenerContext;
use crate::render::wire::{embed, text};
use crate::resource::{Kind, Name};
use crate::stats::COUNTED_ROUTES;

/// The numbers of `RouteConfiguration.virtual_hosts`, `VirtualHost.domains` and `VirtualHost.routes`.
const HOSTS_TAG: u32 = 2;
const DOMAINS_TAG: u32 = 2;
const ROUTES_TAG: u32 = 3;

/// A virtual host costs Envoy more to load than a few routes do, so small hostnames share one in any case.
const LEAST_HOST_BYTES: usize = 2_048;

/// A route on one server.
pub struct Attached<'a> {
    pub route: &'a EncodedRoute,
    pub hostnames: Vec<Served<'a>>,
    /// The number of the route's rules that apply.
    pub rule_set: u32,
}

/// One of a route's hostnames on a server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Served<'a> {
    /// The part of the route's hostname that lies within the server's.
    pub hostname: Hostname<'a>,
    /// Orders the routes that serve one hostname by how narrow their own hostnames are.
    pub precedence: Reverse<usize>,
}

impl<'a> Served<'a> {
    /// What `server` leaves of the hostname `own`, if anything.
    pub fn within(server: Hostname<'a>, own: Hostname<'a>) -> Option<Self> {
        Some(Self { hostname: own.intersect(server)?, precedence: Reverse(own.tail().len()) })
    }
}

pub struct Table<'a> {
    name: Name,
    place: Place,
    context: &'a ListenerContext<'a>,
    bytes: Vec<u8>,
}

impl<'a> Table<'a> {
    pub fn new(name: Name, context: &'a ListenerContext<'a>, place: Place) -> Self {
        let head = RouteConfiguration {
            name: name.to_string(),
            ignore_port_in_host_matching: true,
            request_headers_to_remove: OWN_HEADERS
                .into_iter()
                .chain(["x-envoy-external-address"])
                .map(String::from)
                .collect(),
            ..Default::default()
        };
        Self { name, place, context, bytes: head.encode_to_vec() }
    }

    /// Adds `routes` for the hostnames within `server` that `owns` is true of.
    pub fn serve(&mut self, server: Hostname, owns: impl Fn(Hostname) -> bool, routes: &[Attached]) {
        let tree = self.tree(server, owns, routes);
        let mut apart = Vec::new();
        for set in tree.alike() {
            match set[..] {
                [one, _, ..] if set.len() * one.bytes >= one.inherited => {
                    let members = [one].into_iter().chain(tree.above(one));
                    self.host(&self.domains(&set), members.map(|node| (tree.steps(node), Vec::new())).collect());
                }
                _ => apart.extend(set),
            }
        }
        apart.sort_by_key(|node| node.hostname);
        let (mut run, mut own, mut enough) = (Vec::new(), 0, 0);
        for node in apart {
            // A large hostname starts afresh too, which spares its routes a condition.
            if own.max(node.bytes) >= enough {
                self.host_for_run(&run, &tree);
                run.clear();
                (own, enough) = (0, node.inherited.max(LEAST_HOST_BYTES));
            }
            run.push(node);
            own += node.bytes;
        }
        self.host_for_run(&run, &tree);
    }

    /// Answers 421 for `hostnames`, which makes a client open another connection.
    pub fn misdirect(&mut self, hostnames: &[Hostname]) {
        if !hostnames.is_empty() {
            let host = VirtualHost {
                name: "misdirected".into(),
                domains: hostnames.iter().map(Hostname::to_string).collect(),
                routes: vec![action::answer(condition::any_path(), 421)],
                ..Default::default()
            };
            embed(HOSTS_TAG, &[&host.encode_to_vec()], &mut self.bytes);
        }
    }

    pub fn finish(self) -> Resource {
        Resource::encoded(Kind::Routes, &self.name, self.bytes, Vec::new())
    }

    fn tree<'t>(&self, server: Hostname<'t>, owns: impl Fn(Hostname) -> bool, routes: &'t [Attached<'t>]) -> Tree<'t>
    where
        'a: 't,
    {
        let allowed = self.context.balancer.tenant.allowed_domains;
        let domains = || allowed.into_iter().flatten().map(|domain| Hostname::new(domain));
        // With no route, the server still keeps its hostnames from the others. An allowed domain may only inherit.
        let mut all: Vec<_> = domains().chain([server]).map(|hostname| (hostname, None)).collect();
        for Attached { route, hostnames, rule_set } in routes {
            for entry in route.entries.iter().filter(|entry| entry.rule_set == *rule_set) {
                let own = entry.hostname.as_deref().map(|own| Served::within(server, Hostname::new(own)));
                let hostnames = own.as_ref().map_or(&hostnames[..], Option::as_slice);
                all.extend(hostnames.iter().map(|served| (served.hostname, Some((served.precedence, entry, *route)))));
            }
        }
        // Orders as the hostnames do, and compares faster.
        let backwards: Vec<u8> = all.iter().flat_map(|(hostname, _)| hostname.tail().bytes().rev()).collect();
        let mut rest = &backwards[..];
        let mut keyed = Vec::from_iter(all.iter().map(|&(hostname, entry)| {
            let key;
            (key, rest) = rest.split_at(hostname.tail().len());
            let order = entry.map(|(precedence, entry, route)| (precedence, &entry.rank, &route.age));
            ((key, order), (hostname, entry.map(|(_, entry, route)| (entry, route))))
        }));
        // Stable, so the entries of one route and rank keep their order.
        keyed.sort_by(|one, other| one.0.cmp(&other.0));
        let all = Vec::from_iter(keyed.into_iter().map(|(_, item)| item));

        let mut ages: Vec<_> = routes.iter().map(|attached| &attached.route.age).collect();
        let uncounted = (ages.len() > COUNTED_ROUTES).then(|| *ages.select_nth_unstable(COUNTED_ROUTES).1);
        let (sees_clients, is_proxied) =
            (self.context.client_address.is_seen(), self.context.trusted_proxies().is_some());
        let step = |(entry, route): (&'t Entry, &'t EncodedRoute)| {
            let routes = entry.routes(self.place, sees_clients);
            let other_scheme = is_proxied.then(|| entry.routes_for_other_scheme(self.place, sees_clients));
            Step {
                guards: false,
                joined: if uncounted.is_none_or(|first| route.age < *first) { &route.counter } else { &[] },
                narrowed: &[],
                fallback: entry.fallback,
                routes,
                other_scheme: other_scheme.filter(|other| *other != routes),
                upgrades: &entry.upgrades,
            }
        };
        let mut tree = Tree::default();
        // The hostnames that cover the one at hand, each with its guards and with all that a request for it can meet.
        let mut above = Vec::<(Hostname, Guards, Load)>::new();
        for entries in all.chunk_by(|one, next| one.0 == next.0) {
            let hostname = entries[0].0;
            if owns(hostname) && (hostname.is_allowed(allowed) || domains().any(|domain| hostname.covers(domain))) {
                while above.pop_if(|(wider, ..)| !wider.covers(hostname)).is_some() {}
                let own = || entries.iter().filter_map(|(_, entry)| *entry);
                let loads = own().filter_map(|(entry, route)| Some(route.loads.get(entry.load?)?.1));
                let load = loads.fold(above.last().map(|(.., load)| *load).unwrap_or_default(), Add::add);
                let limits = load.limits().map(|routes| Step { routes, ..Step::default() });
                let wider: Vec<_> = above.iter().map(|(_, guards, _)| guards).collect();
                let steps = own().map(|entry| (entry.0, step(entry))).collect();
                tree.push(hostname, limits.chain(order::arrange(steps, &wider, sees_clients)));
                if !hostname.is_exact() {
                    above.push((hostname, Guards::of(own().map(|(entry, _)| entry)), load));
                }
            }
        }
        tree
    }

    /// The hostnames of `nodes` that may be served.
    fn domains<'t>(&self, nodes: &[&Node<'t>]) -> Vec<Hostname<'t>> {
        let allowed = self.context.balancer.tenant.allowed_domains;
        nodes.iter().map(|node| node.hostname).filter(|hostname| hostname.is_allowed(allowed)).collect()
    }

    /// Adds one virtual host for a `run` of hostnames. Whatever else covers any of them covers the first.
    fn host_for_run(&mut self, run: &[&Node], tree: &Tree) {
        let Some(first) = run.first() else { return };
        let domains = self.domains(run);
        // Backwards, every hostname comes before those that cover it.
        let members = run.iter().rev().copied().chain(tree.above(first)).map(|node| {
            let needs_condition = !domains.iter().all(|domain| node.hostname.covers(*domain));
            (tree.steps(node), if needs_condition { only_for(node.hostname) } else { Vec::new() })
        });
        self.host(&domains, members.collect());
    }

    /// Adds a virtual host. Each of `members` is the routes of a hostname, and what to join to them.
    fn host(&mut self, domains: &[Hostname], members: Vec<(&[Step], Vec<u8>)>) {
        if domains.is_empty() {
            return;
        }
        let mut host = VirtualHost {
            // Envoy uses the name for statistics alone.
            name: self.context.balancer.tenant.name.into(),
            retry_policy: Some(action::usual_retries()),
            ..Default::default()
        }
        .encode_to_vec();
        for domain in domains {
            embed(DOMAINS_TAG, &domain.as_domain().map(str::as_bytes), &mut host);
        }
        if members.iter().any(|(steps, _)| steps.iter().any(|step| step.guards)) {
            host.extend_from_slice(&spellings::ENABLE);
        }
        let upgrades = members.iter().flat_map(|(steps, _)| *steps).flat_map(|step| step.upgrades);
        embed(ROUTES_TAG, &[&sent_path::first_route(&upgrades.collect())], &mut host);
        let [as_own, as_other] = [self.place.tls, !self.place.tls].map(only_with_scheme);
        for fallback in [false, true] {
            for (steps, condition) in &members {
                for step in steps.iter().filter(|step| step.fallback == fallback) {
                    let mut add = |routes: &[Box<[u8]>], scheme: &[u8]| {
                        routes.iter().for_each(|route| {
                            embed(ROUTES_TAG, &[scheme, condition, route, step.joined, step.narrowed], &mut host)
                        });
                    };
                    add(step.routes, if step.other_scheme.is_some() { &as_own } else { &[] });
                    add(step.other_scheme.unwrap_or_default(), &as_other);
                }
            }
        }
        embed(HOSTS_TAG, &[&host], &mut self.bytes);
    }
}

/// What to join to a route so that it takes only requests for `hostname`.
fn only_for(hostname: Hostname) -> Vec<u8> {
    only_if(condition::host_within(hostname))
}

/// What to join to a route so that it takes only the requests that their client sent with TLS, or only the others.
fn only_with_scheme(tls: bool) -> Vec<u8> {
    let https = condition::header("x-forwarded-proto", text(MatchPattern::Exact("https".into())));
    only_if(HeaderMatcher { invert_match: !tls, ..https })
}

fn only_if(header: HeaderMatcher) -> Vec<u8> {
    Route { r#match: Some(RouteMatch { headers: vec![header], ..Default::default() }), ..Default::default() }
        .encode_to_vec()
}
