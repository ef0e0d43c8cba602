//! A route table, joined from encoded routes.
//!
//! Envoy tries one virtual host, so that must also hold the routes of every wider hostname. A copy of those for each
//! hostname could square the table. So neighbouring hostnames share a virtual host, each route with a condition on
//! its own, until they are as large as what they inherit. That keeps a table within a few times the size of its routes.

use std::collections::HashMap;

use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{Route, RouteConfiguration, RouteMatch, VirtualHost};
use prost::Message;

use super::{Entry, HOST_HEADER, Place, Prepared, action, condition};
use crate::Resource;
use crate::hostname::Hostname;
use crate::render::Balancer;
use crate::render::wire::embed;
use crate::resource::{Kind, Name};

/// The numbers of `RouteConfiguration.virtual_hosts` and `VirtualHost.routes`.
const HOSTS_TAG: u32 = 2;
const ROUTES_TAG: u32 = 3;

/// A virtual host costs Envoy more to load than a few routes do, so small hostnames share one in any case.
const LEAST_HOST_BYTES: usize = 2_048;

/// A route, and the hostnames for which it is attached to a server.
pub type Attached<'a> = (&'a Prepared, Vec<Hostname<'a>>);

pub struct Table<'a> {
    name: Name,
    place: Place,
    balancer: &'a Balancer<'a>,
    bytes: Vec<u8>,
}

/// The entries of one hostname, in order.
#[derive(Default)]
struct Node<'a> {
    entries: Vec<&'a Entry>,
    bytes: usize,
}

type Nodes<'a> = HashMap<Hostname<'a>, Node<'a>>;

impl<'a> Table<'a> {
    pub fn new(name: Name, balancer: &'a Balancer<'a>, place: Place) -> Self {
        let head = RouteConfiguration {
            name: name.to_string(),
            ignore_port_in_host_matching: true,
            request_headers_to_remove: vec![HOST_HEADER.into(), "x-envoy-external-address".into()],
            ..Default::default()
        };
        Self { name, place, balancer, bytes: head.encode_to_vec() }
    }

    /// Adds `routes`, oldest first, for the hostnames within `server` that `owns` is true of.
    pub fn serve(&mut self, server: Hostname, owns: impl Fn(Hostname) -> bool, routes: &[Attached]) {
        let nodes = self.nodes(server, owns, routes);
        let inherited = |first: Hostname| {
            first.fits().skip(1).filter_map(|wider| nodes.get(&wider)).map(|node| node.bytes).sum::<usize>()
        };
        let (mut run, mut own, mut enough) = (Vec::new(), 0, 0);
        let mut sorted: Vec<_> = nodes.iter().collect();
        sorted.sort_by_cached_key(|(hostname, _)| hostname.sort_key());
        for (&hostname, node) in sorted {
            // A large hostname starts afresh too, which spares its routes a condition.
            if own.max(node.bytes) >= enough {
                self.host(&run, &nodes);
                run.clear();
                (own, enough) = (0, inherited(hostname).max(LEAST_HOST_BYTES));
            }
            run.push(hostname);
            own += node.bytes;
        }
        self.host(&run, &nodes);
    }

    /// Answers 421 for `hostnames`, which makes a client open another connection.
    pub fn misdirect(&mut self, hostnames: &[Hostname]) {
        if !hostnames.is_empty() {
            let all = RouteMatch { path_specifier: Some(PathSpecifier::Prefix("/".into())), ..Default::default() };
            let host = VirtualHost {
                name: "misdirected".into(),
                domains: hostnames.iter().map(Hostname::to_string).collect(),
                routes: vec![action::answer(all, 421)],
                ..Default::default()
            };
            embed(HOSTS_TAG, &[&host.encode_to_vec()], &mut self.bytes);
        }
    }

    pub fn finish(self) -> Resource {
        Resource::encoded(Kind::Routes, &self.name, self.bytes, Vec::new())
    }

    fn routes<'e>(&self, entry: &'e Entry) -> &'e [Box<[u8]>] {
        entry.routes(self.place, self.balancer.enforce_source_ranges)
    }

    fn nodes<'n>(&self, server: Hostname<'n>, owns: impl Fn(Hostname) -> bool, routes: &'n [Attached<'n>]) -> Nodes<'n>
    where
        'a: 'n,
    {
        let allowed = self.balancer.tenancy.allowed_domains;
        let domains = || allowed.into_iter().flatten().map(|domain| Hostname::new(domain));
        // With no route, the server still keeps its hostnames from the others. An allowed domain may only inherit.
        let mut nodes: Nodes = domains().chain([server]).map(|hostname| (hostname, Node::default())).collect();
        for (route, hostnames) in routes {
            for entry in &route.entries {
                let bytes: usize = self.routes(entry).iter().map(|route| route.len()).sum();
                let own = entry.hostname.as_deref().map(|own| Hostname::new(own).intersect(server));
                for &hostname in own.as_ref().map_or(&hostnames[..], Option::as_slice) {
                    let node = nodes.entry(hostname).or_default();
                    node.entries.push(entry);
                    node.bytes += bytes;
                }
            }
        }
        let usable =
            |hostname: Hostname| hostname.is_allowed(allowed) || domains().any(|domain| hostname.covers(domain));
        nodes.retain(|hostname, _| owns(*hostname) && usable(*hostname));
        nodes.values_mut().for_each(|node| node.entries.sort_by_key(|entry| entry.rank));
        nodes
    }

    /// Adds one virtual host for a `run` of hostnames. Whatever else covers any of them covers the first.
    fn host(&mut self, run: &[Hostname], nodes: &Nodes) {
        let allowed = self.balancer.tenancy.allowed_domains;
        let domains: Vec<_> = run.iter().copied().filter(|hostname| hostname.is_allowed(allowed)).collect();
        let (Some(first), Some(named)) = (run.first(), domains.first()) else { return };
        let mut host = VirtualHost {
            name: named.to_string(),
            domains: domains.iter().map(Hostname::to_string).collect(),
            retry_policy: Some(action::usual_retries()),
            ..Default::default()
        }
        .encode_to_vec();
        // Backwards, every hostname comes before those that cover it.
        let members = run.iter().rev().copied().chain(first.fits().skip(1)).filter_map(|hostname| {
            let node = nodes.get(&hostname)?;
            let needs_condition = !domains.iter().all(|domain| hostname.covers(*domain));
            Some((node, if needs_condition { only_for(hostname) } else { Vec::new() }))
        });
        let members: Vec<_> = members.collect();
        for fallback in [false, true] {
            for (node, condition) in &members {
                let entries = node.entries.iter().filter(|entry| entry.fallback == fallback);
                for route in entries.flat_map(|entry| self.routes(entry)) {
                    embed(ROUTES_TAG, &[condition, route], &mut host);
                }
            }
        }
        embed(HOSTS_TAG, &[&host], &mut self.bytes);
    }
}

/// What to join to a route so that it takes only requests for `hostname`.
fn only_for(hostname: Hostname) -> Vec<u8> {
    let matched = RouteMatch { headers: vec![condition::host_within(hostname)], ..Default::default() };
    Route { r#match: Some(matched), ..Default::default() }.encode_to_vec()
}
