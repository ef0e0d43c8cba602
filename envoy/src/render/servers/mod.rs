//! A listener with servers: its filter chains, and the route tables and proxies that they name.
//!
//! Envoy drains only the chains that change. So a chain depends on its own server alone, and whatever relates servers
//! to each other is in the listener's matcher or in a table.

mod manager;
mod provenance;
mod secure;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use envoy_types::pb::envoy::config::listener::v3::{FilterChain, Listener};
use envoy_types::pb::envoy::service::runtime::v3::Runtime;
use envoy_types::pb::google::protobuf::value;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use fairlead_bootstrap::RUNTIME;
use fairlead_proto::hostnames::Hostname;
use fairlead_proto::{Attachment, Server, server};
use ipnet::IpNet;

use super::ranges::Guards;
use super::routes::sections::TableCache;
use super::routes::table::{Attached, Served, Table};
use super::routes::{EncodedRoute, Place, Stream};
use super::wire::one_field;
use super::{ListenerContext, matcher, policies, ranges, tcp};
use crate::demand::Traffic;
use crate::resolved::LoadBalancer;
use crate::resource::{Kind, Name, Need};
use crate::{Resource, resolved};

/// What the names of the chains for trusted proxies start with.
const PROXIED: &str = "proxied";

/// One listener's servers, and the routes of each.
struct PortServers<'a> {
    context: &'a ListenerContext<'a>,
    cache: &'a TableCache,
    servers: BTreeMap<Hostname<'a>, &'a Server>,
    /// The routes of each server, by its hostname. Shared routes are under any hostname.
    routes: HashMap<Hostname<'a>, Vec<Attached<'a>>>,
    /// The hostnames of the attachments that have a stream of their own.
    own_streams: Vec<Streamed<'a>>,
    /// Each hostname at which a route has a rule with source ranges.
    guarded: Vec<(Hostname<'a>, &'a EncodedRoute)>,
}

/// One hostname whose connections a route takes.
#[derive(Clone, Copy)]
struct Streamed<'a> {
    /// The server that the route is attached to.
    server: Hostname<'a>,
    served: Served<'a>,
    route: &'a EncodedRoute,
    stream: &'a Stream,
}

/// The resources of a listener, if it has servers. Those of `routes` that are not attached to it are left
/// out. It encodes none of them again, and joins only the sections that `cache` lacks.
pub fn render_servers<'a>(
    balancer: &LoadBalancer,
    listener: &resolved::Listener,
    routes: impl IntoIterator<Item = &'a EncodedRoute>,
    cache: &TableCache,
) -> Vec<Resource> {
    let Some(context) = ListenerContext::new(balancer, listener) else { return Vec::new() };
    let Some(first) = context.listener.servers.first() else { return Vec::new() };
    let port_servers = PortServers::new(&context, routes, cache);
    let mut resources =
        if first.mode() == server::Mode::Http { port_servers.plain(first) } else { secure::render(&port_servers) };
    resources.extend(resources.iter().any(|it| it.kind() == Kind::Routes).then(policies::script_resource));
    resources.extend(connection_limit(&context));
    resources
}

impl<'a> PortServers<'a> {
    fn new<'r: 'a>(
        context: &'a ListenerContext<'a>,
        encoded: impl IntoIterator<Item = &'r EncodedRoute>,
        cache: &'a TableCache,
    ) -> Self {
        let mut routes = HashMap::<_, Vec<Attached<'a>>>::new();
        let mut own_streams = Vec::new();
        for route in encoded {
            let is_here =
                |to: &Attachment| to.load_balancer == context.balancer.name && to.port == context.listener.port;
            for (at, attachment) in route.attachments.iter().enumerate().filter(|(_, to)| is_here(to)) {
                let (server, rule_set) = (Hostname::new(&attachment.server), attachment.rule_set);
                let own = attachment.hostnames.iter().map(|name| Hostname::new(name));
                let own = own.chain(attachment.hostnames.is_empty().then_some(Hostname::ANY));
                let served = own.filter_map(|own| Served::within(server, own));
                if let Some(stream) = route.own_streams.get(&at) {
                    own_streams.extend(served.map(|served| Streamed { server, served, route, stream }));
                    continue;
                }
                let attached = routes.entry(server).or_default();
                // A route may be attached to one server twice.
                let earlier = attached.pop_if(|last| std::ptr::eq(last.route, route) && last.rule_set == rule_set);
                let mut hostnames = earlier.map(|earlier| earlier.hostnames).unwrap_or_default();
                hostnames.extend(served);
                hostnames.sort_unstable();
                hostnames.dedup_by_key(|served| served.hostname);
                attached.push(Attached { route, hostnames, rule_set });
            }
        }
        let servers = context.listener.servers.iter().map(|server| (Hostname::new(&server.hostname), server)).collect();
        let mut guarded: Vec<(Hostname<'a>, &'a EncodedRoute)> = Vec::new();
        for Attached { route, hostnames: attached, .. } in routes.values().flatten() {
            let route: &'a EncodedRoute = route;
            for own in &route.guarded_hostnames {
                if own.is_empty() {
                    guarded.extend(attached.iter().map(|served| (served.hostname, route)));
                } else {
                    guarded.push((Hostname::new(own), route));
                }
            }
        }
        Self { context, cache, servers, routes, own_streams, guarded }
    }

    /// The server that fits `hostname` best.
    fn owner(&self, hostname: Hostname) -> Option<(Hostname<'a>, &'a Server)> {
        let servers: &BTreeMap<Hostname, &'a Server> = &self.servers;
        let server = *hostname.fits().find_map(|fit| servers.get(&fit))?;
        Some((Hostname::new(&server.hostname), server))
    }

    fn routes_of(&self, server: Hostname<'a>) -> &[Attached<'a>] {
        self.routes
            .get(&if self.context.listener.shared_routes { Hostname::ANY } else { server })
            .map_or(&[], Vec::as_slice)
    }

    /// The source ranges of the rules of `server`, or of all servers. A range that holds every client is left out:
    /// cert-manager gives one to each challenge, whose end would otherwise drain the whole port.
    fn rule_ranges(&self, server: Option<Hostname<'a>>) -> BTreeSet<IpNet> {
        let reaches = |hostname: &Hostname<'a>| {
            let Some(server) = server else { return true };
            let owns = |exact: Hostname<'a>| self.owner(exact).is_some_and(|(owner, _)| owner == server);
            hostname.intersect(server).is_some_and(|both| !both.is_exact() || owns(both))
        };
        let concerned = self.guarded.iter().filter(|(hostname, _)| reaches(hostname));
        concerned.flat_map(|(_, route)| &route.rule_ranges).filter(|range| range.prefix_len() > 0).copied().collect()
    }

    /// Whether clients may reach the HTTP and HTTPS servers only through the trusted proxies.
    fn takes_only_proxies(&self) -> bool {
        self.context.balancer.trusted_proxies.is_some_and(|proxies| proxies.exclusive)
    }

    fn resource(&self, listener: &Listener, mut needs: Vec<Need>) -> Resource {
        // A server that lacks its certificate has no chain.
        if needs.iter().any(|(kind, _)| *kind == Kind::Routes) {
            needs.push((Kind::Filter, policies::SCRIPT.into()));
        }
        Resource::needing(Kind::Listener, &self.context.name, listener, needs)
            .demanding(self.context.demand(Traffic::Servers))
    }

    /// A table with the routes of `servers`, or with the shared ones.
    fn table(&self, name: &Name, tls: bool, servers: impl IntoIterator<Item = Hostname<'a>>) -> Table<'a> {
        let mut table =
            Table::new(name.clone(), self.context, Place { port: self.context.listener.port, tls }, self.cache);
        if self.context.listener.shared_routes {
            table.serve(Hostname::ANY, |_| true, self.routes_of(Hostname::ANY));
            return table;
        }
        for server in servers {
            let owns = |hostname: Hostname| match self.servers.len() {
                1 => server.covers(hostname),
                _ => self.owner(hostname).is_some_and(|(owner, _)| owner == server),
            };
            table.serve(server, owns, self.routes_of(server));
        }
        table
    }

    /// Without TLS, one chain and one table serve every server.
    fn plain(&self, any_server: &Server) -> Vec<Resource> {
        const CHAIN: &str = "http";
        let table = Name::from(format!("{}/{CHAIN}", self.context.name));
        let chain = |name: &str, proxies| {
            let filters = vec![manager::filter(self.context, any_server, &table, proxies)];
            FilterChain { name: name.into(), filters, ..Default::default() }
        };
        let guards = Guards { of_rules: self.rule_ranges(None), ..Guards::default() };
        let (mut chains, choice) = ranges::divide(self.context, chain(CHAIN, None), guards, 1);
        let mut choice = matcher::source_ranges(self.context, choice);
        if self.takes_only_proxies() {
            choice = Matcher::default();
        }
        if let Some(proxies) = self.context.trusted_proxies() {
            chains.push(chain(PROXIED, Some(proxies)));
            choice = matcher::unless_proxied(proxies, matcher::chain(PROXIED), choice);
        }
        let listener = tcp::with_chains(self.context, chains, choice);
        vec![
            self.table(&table, false, self.servers.keys().copied()).finish(),
            self.resource(&listener, vec![(Kind::Routes, table)]),
        ]
    }
}

/// Only the runtime can limit a listener as a whole, and changing it there closes no connection.
fn connection_limit(context: &ListenerContext) -> Option<Resource> {
    let own = Some(context.listener.connection_limit).filter(|limit| *limit > 0);
    let limit = own.into_iter().chain(context.balancer.tenant.connection_limit).min()?;
    let key = format!("envoy.resource_limits.listener.{}.connection_limit", context.name);
    let layer = one_field(key, value::Kind::NumberValue(limit.into()));
    Some(Resource::new(Kind::Runtime, &context.name, &Runtime { name: RUNTIME.into(), layer: Some(layer) }))
}
