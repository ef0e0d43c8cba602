//! A listener whose servers are chosen by SNI: a chain for each HTTPS server, and one for each hostname of a stream.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain};
use envoy_types::pb::envoy::extensions::filters::listener::tls_inspector::v3::TlsInspector;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;
use fairlead_proto::Server;
use fairlead_proto::hostnames::{Hostname, confine};
use fairlead_proto::server::Mode;

use super::{PROXIED, PortServers, Streamed, manager};
use crate::Resource;
use crate::render::ranges::Guards;
use crate::render::routes::table::Attached;
use crate::render::wire::seconds;
use crate::render::{matcher, ranges, tcp, tls};
use crate::resource::{Kind, Name, Need};

/// A chain with no filter, which closes its connections. It also gives every listener the one chain that it must have.
const REFUSE: &str = "refuse";

const HANDSHAKE_SECONDS: u32 = 15;

/// Each table lists the other servers, to tell 421 from 404. Beyond this many, any foreign Host gets 421.
const LISTED_SERVERS: usize = 64;

struct Chains<'a> {
    port_servers: &'a PortServers<'a>,
    /// The servers that no other covers.
    widest: Vec<Hostname<'a>>,
    /// How many servers and streams there are.
    count: usize,
    /// The choice among the copies of each chain, by its name. None for a chain that lacks a Secret.
    choices: BTreeMap<String, Option<OnMatch>>,
    copies: BTreeMap<String, FilterChain>,
    /// The tables and proxies that the chains name.
    resources: BTreeMap<Name, Resource>,
    secrets: Vec<Need>,
}

pub(super) fn render(port_servers: &PortServers) -> Vec<Resource> {
    let allowed = port_servers.context.balancer.tenant.allowed_domains;
    let streams = streams(port_servers);
    let widest = port_servers
        .servers
        .keys()
        .copied()
        .filter(|server| !server.fits().skip(1).any(|wider| port_servers.servers.contains_key(&wider)));
    let refuse = FilterChain { name: REFUSE.into(), ..Default::default() };
    let mut chains = Chains {
        port_servers,
        widest: widest.collect(),
        count: port_servers.servers.len() + streams.len(),
        choices: BTreeMap::new(),
        copies: [(REFUSE.into(), refuse)].into(),
        resources: BTreeMap::new(),
        secrets: Vec::new(),
    };
    // The choice can differ only at these names.
    let mut names: BTreeSet<_> = port_servers.servers.keys().chain(streams.keys()).copied().collect();
    names.extend(allowed.into_iter().flatten().map(|domain| Hostname::new(domain)));
    let (context, refuse) = (port_servers.context, || matcher::chain(REFUSE));
    // The choices for clients, and those for trusted proxies.
    let (mut direct, mut proxied) = (Vec::new(), Vec::new());
    for name in names {
        let Some((owner, server)) = port_servers.owner(name) else { continue };
        let (own, for_proxies) = if confine(&server.hostname, allowed).is_empty() {
            (None, None)
        } else if server.mode() == Mode::Https {
            let own = chains.https(owner, server);
            let for_proxies = own.as_ref().and_then(|_| chains.proxied(owner, server));
            (own.filter(|_| !port_servers.takes_only_proxies()), for_proxies)
        } else {
            let mut fits = name.fits().take_while(|fit| name.is_allowed(allowed) && owner.covers(*fit));
            let own = fits.find_map(|fit| chains.stream(fit, server, streams.get(&fit)?).into()).flatten();
            // A stream has no headers, so there a proxy is a client like any other.
            let as_client = |own: &OnMatch| matcher::or_else(matcher::source_ranges(context, own.clone()), refuse());
            let for_proxies = context.trusted_proxies().and(own.as_ref()).map(as_client);
            (own, for_proxies)
        };
        direct.push((name, own.unwrap_or_else(refuse)));
        proxied.extend(context.trusted_proxies().map(|_| (name, for_proxies.unwrap_or_else(refuse))));
    }
    let mut choice = matcher::source_ranges(context, matcher::by_server_name(direct));
    if let Some(proxies) = context.trusted_proxies() {
        choice = matcher::unless_proxied(proxies, matcher::by_server_name(proxied), choice);
    }

    let mut listener = tcp::with_chains(context, chains.copies.into_values().collect(), choice);
    listener.listener_filters.push(tcp::listener_filter("tls_inspector", &TlsInspector::default()));
    let mut needs = chains.secrets;
    needs.extend(chains.resources.values().map(|resource| (resource.kind(), resource.name().clone())));
    chains.resources.into_values().chain([port_servers.resource(&listener, needs)]).collect()
}

/// The route with a stream for each hostname, among the routes of the server that owns it. Of several, that with the
/// narrowest hostname of its own wins, and then the oldest.
fn streams<'a>(port_servers: &'a PortServers<'a>) -> BTreeMap<Hostname<'a>, Streamed<'a>> {
    let mut streams = BTreeMap::new();
    let is_shared = port_servers.context.listener.shared_routes;
    for (&server, _) in port_servers.servers.iter().filter(|(_, server)| server.mode() != Mode::Https) {
        let of_routes = port_servers.routes_of(server).iter().flat_map(|&Attached { route, ref hostnames, .. }| {
            let each = move |stream| hostnames.iter().map(move |&served| Streamed { server, served, route, stream });
            route.stream.iter().flat_map(each)
        });
        let own = port_servers.own_streams.iter().filter(|one| is_shared || one.server == server);
        for one in of_routes.chain(own.copied()) {
            let owns = |name: &Hostname| port_servers.owner(*name).is_some_and(|(owner, _)| owner == server);
            let Some(hostname) = one.served.hostname.intersect(server).filter(owns) else { continue };
            let best = streams.entry(hostname).or_insert(one);
            if (one.served.precedence, &one.route.age) < (best.served.precedence, &best.route.age) {
                *best = one;
            }
        }
    }
    streams
}

impl<'a> Chains<'a> {
    fn https(&mut self, hostname: Hostname<'a>, server: &Server) -> Option<OnMatch> {
        let (port_servers, name) = (self.port_servers, format!("https/{hostname}"));
        if !self.choices.contains_key(&name) {
            let shared = port_servers.context.listener.shared_routes;
            let table = self.table_of(hostname);
            let of_rules = port_servers.rule_ranges(Some(hostname));
            if self.add(
                &name,
                server,
                manager::filter(port_servers.context, server, &table, None),
                Guards { of_rules, ..Guards::default() },
            ) && !self.resources.contains_key(&table)
            {
                let mut routes = port_servers.table(&table, true, [hostname]);
                if !shared {
                    routes.misdirect(&self.others(hostname));
                }
                self.resources.insert(table, routes.finish());
            }
        }
        self.choices.get(&name)?.clone()
    }

    fn table_of(&self, server: Hostname) -> Name {
        let context = self.port_servers.context;
        let own = if context.listener.shared_routes { String::new() } else { format!("/{server}") };
        format!("{}/https{own}", context.name).into()
    }

    /// Adds the chain of an HTTPS server for the trusted proxies, if there are any.
    fn proxied(&mut self, hostname: Hostname<'a>, server: &Server) -> Option<OnMatch> {
        let (context, name) = (self.port_servers.context, format!("{PROXIED}/{hostname}"));
        let filter = manager::filter(context, server, &self.table_of(hostname), Some(context.trusted_proxies()?));
        let chain = self.chain(&name, server, filter)?;
        self.copies.insert(name.clone(), chain);
        Some(matcher::chain(&name))
    }

    fn stream(&mut self, hostname: Hostname, server: &Server, taken: &Streamed) -> Option<OnMatch> {
        let (context, name) = (self.port_servers.context, format!("stream/{hostname}"));
        let filter = Name::from(format!("{}/{name}", context.name));
        let guards = Guards { required: taken.route.stream_source_ranges.as_ref(), ..Guards::default() };
        if !self.choices.contains_key(&name) && self.add(&name, server, tcp::fetched::<TcpProxy>(&filter), guards) {
            let proxy =
                Resource::new(Kind::Filter, &filter, &tcp::named(&filter, &tcp::weighted(context, taken.stream)));
            self.resources.insert(filter, proxy);
        }
        self.choices.get(&name)?.clone()
    }

    /// Adds the chain `name` for `server`, and returns whether the server has the Secrets that it takes.
    fn add(&mut self, name: &str, server: &Server, filter: Filter, guards: Guards) -> bool {
        let Some(chain) = self.chain(name, server, filter) else {
            self.choices.insert(name.into(), None);
            return false;
        };
        // With no choice at all, a client that is refused here would fall to a wider hostname.
        let guards = Guards { refusal: Some(matcher::chain(REFUSE)), ..guards };
        let (copies, choice) = ranges::divide(self.port_servers.context, chain, guards, self.count);
        self.copies.extend(copies.into_iter().map(|copy| (copy.name.clone(), copy)));
        self.choices.insert(name.into(), Some(choice));
        true
    }

    /// The chain `name` for `server`. None if the server lacks a Secret.
    fn chain(&mut self, name: &str, server: &Server, filter: Filter) -> Option<FilterChain> {
        let mut chain = FilterChain { name: name.into(), filters: vec![filter], ..Default::default() };
        if server.mode() != Mode::TlsPassthrough {
            let tls = tls::of_server(&self.port_servers.context.balancer.tenant, server)?;
            self.secrets.extend(tls.needs);
            chain.transport_socket = Some(tls.socket);
            chain.transport_socket_connect_timeout = seconds(HANDSHAKE_SECONDS);
        }
        Some(chain)
    }

    /// Hostnames that together hold all that belongs to servers other than `own`.
    fn others(&self, own: Hostname<'a>) -> Vec<Hostname<'a>> {
        let within = self
            .port_servers
            .servers
            .range(own..)
            .skip(1)
            .map(|(other, _)| *other)
            .take_while(|other| own.covers(*other));
        let around = if self.widest.len() > LISTED_SERVERS { &[Hostname::ANY][..] } else { &self.widest };
        within.chain(around.iter().copied().filter(|other| *other != own)).collect()
    }
}
