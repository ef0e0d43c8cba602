//! A route table, joined from encoded routes.
//!
//! Envoy builds every route of a table again for any change to it, so the table should have few. Hostnames that route
//! alike are the domains of one virtual host, which has their routes once.
//!
//! Envoy tries one virtual host, so that must also hold the routes of every wider hostname. A copy of those for each
//! hostname could square the table. So neighbouring hostnames share a virtual host, each route with a condition on
//! its own, until they are as large as what they inherit. That keeps a table within a few times the size of its routes.

use std::cmp::Reverse;
use std::ops::{Add, Range};

use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteConfiguration, RouteMatch, VirtualHost};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::Digest;
use fairlead_proto::hostnames::Hostname;
use prost::Message;

use super::budget::Load;
use super::order::Guards;
use super::sections::{self, TableCache};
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

/// A hostname of a table, with one of its matches or with none.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub hostname: Hostname<'a>,
    pub matched: Option<Matched<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Matched<'a> {
    pub route: &'a EncodedRoute,
    pub entry: &'a Entry,
    /// The place of `entry` in `route`.
    pub index: usize,
    pub precedence: Reverse<usize>,
    /// Whether the route has statistics of its own.
    pub is_counted: bool,
}

pub struct Table<'a> {
    name: Name,
    place: Place,
    context: &'a ListenerContext<'a>,
    cache: &'a TableCache,
    bytes: Vec<u8>,
    /// Where each section is in `bytes`.
    sections: Vec<(Digest, Range<usize>)>,
    /// Whether the section at hand has the virtual hosts of the wildcards. Only the first of a server does.
    serves_wildcards: bool,
}

impl<'a> Table<'a> {
    pub fn new(name: Name, context: &'a ListenerContext<'a>, place: Place, cache: &'a TableCache) -> Self {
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
        Self { name, place, context, cache, bytes: head.encode_to_vec(), sections: Vec::new(), serves_wildcards: true }
    }

    /// Adds `routes` for the hostnames within `server` that `owns` is true of.
    pub fn serve(&mut self, server: Hostname, owns: impl Fn(Hostname) -> bool, routes: &[Attached]) {
        let items = self.items(server, owns, routes);
        let count = sections::count(routes, &items);
        if count == 1 {
            return self.join(&items, true);
        }
        // All that `join` reads besides its items. A section is reused only while these stay the same.
        let tenant = &self.context.balancer.tenant;
        let settings = (tenant.name, tenant.allowed_domains, self.place, self.sees_clients(), self.is_proxied());
        for (number, items) in sections::divide(&items, count).iter().enumerate() {
            let (key, start) = (sections::key(&format!("{settings:?} {}", number == 0), items), self.bytes.len());
            match self.cache.get(&key) {
                Some(hosts) => self.bytes.extend_from_slice(hosts),
                None => self.join(items, number == 0),
            }
            self.sections.push((key, start..self.bytes.len()));
        }
    }

    /// Adds the virtual hosts of one section.
    fn join(&mut self, items: &[Item], serves_wildcards: bool) {
        self.cache.count(items);
        self.serves_wildcards = serves_wildcards;
        let tree = self.tree(items);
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
        let table = Resource::encoded(Kind::Routes, &self.name, self.bytes, Vec::new());
        self.cache.insert(&table, self.sections);
        table
    }

    fn sees_clients(&self) -> bool {
        self.context.client_address.is_seen()
    }

    fn is_proxied(&self) -> bool {
        self.context.trusted_proxies().is_some()
    }

    /// Each match of `routes` at each of its hostnames within `server` that `owns` is true of.
    fn items<'t>(&self, server: Hostname<'t>, owns: impl Fn(Hostname) -> bool, routes: &[Attached<'t>]) -> Vec<Item<'t>>
    where
        'a: 't,
    {
        let mut ages: Vec<_> = routes.iter().map(|attached| &attached.route.age).collect();
        let uncounted = (ages.len() > COUNTED_ROUTES).then(|| *ages.select_nth_unstable(COUNTED_ROUTES).1);
        // With no route, the server still keeps its hostnames from the others. An allowed domain may only inherit.
        let domains = self.context.balancer.tenant.allowed_domains.into_iter().flatten();
        let bare = domains.map(|domain| Hostname::new(domain)).chain([server]);
        let mut all = Vec::from_iter(bare.map(|hostname| Item { hostname, matched: None }));
        for &Attached { route, ref hostnames, rule_set } in routes {
            let is_counted = uncounted.is_none_or(|first| route.age < *first);
            for (index, entry) in route.entries.iter().enumerate().filter(|(_, entry)| entry.rule_set == rule_set) {
                let own = entry.hostname.as_deref().map(|own| Served::within(server, Hostname::new(own)));
                let hostnames = own.as_ref().map_or(&hostnames[..], Option::as_slice);
                all.extend(hostnames.iter().map(|&Served { hostname, precedence }| Item {
                    hostname,
                    matched: Some(Matched { route, entry, index, precedence, is_counted }),
                }));
            }
        }
        all.retain(|item| owns(item.hostname));
        all
    }

    fn tree<'t>(&self, items: &[Item<'t>]) -> Tree<'t> {
        // Orders as the hostnames do, and compares faster.
        let backwards: Vec<u8> = items.iter().flat_map(|item| item.hostname.tail().bytes().rev()).collect();
        let mut rest = &backwards[..];
        let mut keyed = Vec::from_iter(items.iter().map(|item| {
            let key;
            (key, rest) = rest.split_at(item.hostname.tail().len());
            ((key, item.matched.map(|it| (it.precedence, &it.entry.rank, &it.route.age))), item)
        }));
        // Stable, so the entries of one route and rank keep their order.
        keyed.sort_by(|one, other| one.0.cmp(&other.0));
        let items = Vec::from_iter(keyed.into_iter().map(|(_, item)| item));

        let (sees_clients, is_proxied) = (self.sees_clients(), self.is_proxied());
        let step = |Matched { route, entry, is_counted, .. }: Matched<'t>| {
            let routes = entry.routes(self.place, sees_clients);
            let other_scheme = is_proxied.then(|| entry.routes_for_other_scheme(self.place, sees_clients));
            Step {
                guards: false,
                joined: if is_counted { &route.counter } else { &[] },
                narrowed: &[],
                fallback: entry.fallback,
                routes,
                other_scheme: other_scheme.filter(|other| *other != routes),
                upgrades: &entry.upgrades,
            }
        };
        let allowed = self.context.balancer.tenant.allowed_domains;
        let domains = || allowed.into_iter().flatten().map(|domain| Hostname::new(domain));
        let mut tree = Tree::default();
        // The hostnames that cover the one at hand, each with its guards and with all that a request for it can meet.
        let mut above = Vec::<(Hostname, Guards, Load)>::new();
        for items in items.chunk_by(|one, next| one.hostname == next.hostname) {
            let hostname = items[0].hostname;
            if hostname.is_allowed(allowed) || domains().any(|domain| hostname.covers(domain)) {
                while above.pop_if(|(wider, ..)| !wider.covers(hostname)).is_some() {}
                let own = || items.iter().filter_map(|item| item.matched);
                let loads = own().filter_map(|it| Some(it.route.loads.get(it.entry.load?)?.1));
                let load = loads.fold(above.last().map(|(.., load)| *load).unwrap_or_default(), Add::add);
                let limits = load.limits().map(|routes| Step { routes, ..Step::default() });
                let wider: Vec<_> = above.iter().map(|(_, guards, _)| guards).collect();
                let steps = own().map(|matched| (matched.entry, step(matched))).collect();
                tree.push(hostname, limits.chain(order::arrange(steps, &wider, sees_clients)));
                if !hostname.is_exact() {
                    above.push((hostname, Guards::of(own().map(|matched| matched.entry)), load));
                }
            }
        }
        tree
    }

    /// The hostnames of `nodes` that may be served, and that are this section's to serve.
    fn domains<'t>(&self, nodes: &[&Node<'t>]) -> Vec<Hostname<'t>> {
        let allowed = self.context.balancer.tenant.allowed_domains;
        let hostnames = nodes.iter().map(|node| node.hostname).filter(|it| self.serves_wildcards || it.is_exact());
        hostnames.filter(|hostname| hostname.is_allowed(allowed)).collect()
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
