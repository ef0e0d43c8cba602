//! Roughly the bytes that it takes to store an object and to serve it, however many nodes the tenant has.
//!
//! A small object can stand for much configuration, so a tenant's quota is counted in these and not in encoded bytes.

use prost::Message;

use crate::backend::Target;
use crate::filters::FilterRef;
use crate::put::Object;
use crate::text_match::Mode;
use crate::{
    Backend, Case, Export, FieldMatch, LoadBalancer, Match, NodePort, PodSet, RateLimit, Route, Rule, SatisfyAny,
    Secret, Server, TextMatch, WeightedDestination, limits, server, validate,
};

const ENDPOINT_BYTES: usize = 32;
/// A pod's endpoint names its Service too.
const POD_BYTES: usize = 200;
const SUBSET: usize = 16;
const SESSION_BYTES: usize = 600;
const FILTER_BYTES: usize = 600;
const ENTRY_BYTES: usize = 100;
const INSTRUCTION_BYTES: usize = 16;
/// A filter chain, which Envoy has for each TLS server and each hostname of a stream. Each certificate takes as much.
const CHAIN_BYTES: usize = 4_096;
/// The instructions for a `*` in a CORS origin.
const WILDCARD_INSTRUCTIONS: usize = 16;

impl Object {
    /// Roughly the bytes needed to store the object and to serve it.
    pub fn footprint(&self) -> usize {
        match self {
            Self::LoadBalancer(balancer) => balancer.footprint(),
            Self::NodeSet(set) => set.encoded_len(),
            Self::Route(route) => route.footprint(),
            Self::Secret(secret) => secret.footprint(),
            Self::Export(export) => export.footprint(),
            Self::PodSet(set) => set.footprint(),
        }
    }
}

impl LoadBalancer {
    /// Roughly the bytes needed to store the load balancer and to serve its servers and endpoints.
    pub fn footprint(&self) -> usize {
        let endpoints: usize = self.listeners.iter().flat_map(|listener| &listener.backends).map(backend).sum();
        let servers: usize = self.listeners.iter().flat_map(|listener| &listener.servers).map(server).sum();
        // Each server has a second chain for the proxies, which lists their networks and the source ranges.
        let proxied = self.trusted_proxies.as_ref().map_or(0, |proxies| {
            let lists = proxies.encoded_len() + self.source_ranges.as_ref().map_or(0, Message::encoded_len);
            servers + 2 * lists * self.listeners.iter().map(|listener| listener.servers.len()).sum::<usize>()
        });
        self.encoded_len() + endpoints + servers + proxied
    }
}

impl Route {
    /// Roughly the bytes that the route takes in Envoy's tables, which repeat each rule for each hostname.
    pub fn table_bytes(&self) -> usize {
        let hostnames: usize = self.attachments.iter().map(|one| one.hostnames.len().max(1)).sum();
        let places = |one: &Rule| if one.hostname.is_empty() { hostnames } else { self.attachments.len() };
        // With neither rules nor destinations, a route still has chains, which close their connections.
        let chains = if self.stream.is_empty() && !self.rules.is_empty() { 0 } else { hostnames };
        let own = self.attachments.iter().filter(|one| !one.stream.is_empty());
        let own = own.map(|one| one.hostnames.len().max(1) * (CHAIN_BYTES + ENTRY_BYTES * one.stream.len()));
        let stream = chains * (CHAIN_BYTES + ENTRY_BYTES * self.stream.len()) + own.sum::<usize>();
        self.rules.iter().map(|one| rule(one).saturating_mul(places(one))).fold(stream, usize::saturating_add)
    }

    /// Roughly the bytes needed to store the route and to serve its rules and endpoints.
    pub fn footprint(&self) -> usize {
        let endpoints: usize = self.destinations.iter().flat_map(|one| &one.backends).map(backend).sum();
        self.table_bytes().saturating_add(self.encoded_len() + endpoints)
    }
}

impl PodSet {
    /// Roughly the bytes needed to store the pod set and to serve its pods once.
    pub fn footprint(&self) -> usize {
        self.encoded_len() + self.pods.len() * POD_BYTES
    }
}

impl Secret {
    /// Roughly the bytes needed to store the Secret.
    pub fn footprint(&self) -> usize {
        self.encoded_len()
    }
}

impl Export {
    /// Roughly the bytes needed to store the export and to serve its endpoints.
    pub fn footprint(&self) -> usize {
        self.encoded_len() + self.ports.iter().filter_map(|port| port.node_port.as_ref()).map(endpoints).sum::<usize>()
    }
}

fn server(server: &Server) -> usize {
    if server.mode() == server::Mode::Http { ENTRY_BYTES } else { CHAIN_BYTES * server.certificates.len().max(1) }
}

fn backend(backend: &Backend) -> usize {
    match &backend.target {
        Some(Target::NodePort(target)) => endpoints(target),
        Some(Target::Export(_) | Target::Tunnel(_)) | None => ENDPOINT_BYTES * SUBSET,
    }
}

fn endpoints(target: &NodePort) -> usize {
    let count = match &target.placement {
        _ if target.health_check_port == 0 => SUBSET,
        Some(placement) => placement.nodes.len(),
        None => limits::NODES,
    };
    ENDPOINT_BYTES * count
}

/// Each pair of a match and a case is an entry, which repeats both, and the rest of the rule.
fn rule(rule: &Rule) -> usize {
    let (matches, cases) = (listed(&rule.matches), listed(&rule.cases));
    let rest = rule.encoded_len() - matches - cases + rule.all_filters().map(filter).sum::<usize>();
    let entry = |shares: &[WeightedDestination]| {
        let sessions = shares.iter().filter(|share| rule.persistence().or(share.persistence.as_ref()).is_some());
        // Where there is a choice, each destination with sessions has an entry of its own too.
        let repeated = if shares.len() > 1 { rest + matches } else { 0 };
        ENTRY_BYTES * shares.len().max(1) + sessions.count() * (SESSION_BYTES + repeated)
    };
    let in_match = |one: &Match| programs(one.path.as_ref(), one.headers.iter().chain(&one.query));
    let in_case = |one: &Case| entry(&one.forward_to) + programs(one.path.as_ref(), one.headers.iter());
    let matches = matches + rule.matches.iter().map(in_match).sum::<usize>();
    let cases = cases + entry(&rule.forward_to) + rule.cases.iter().map(in_case).sum::<usize>();
    let (rows, columns) = (rule.matches.len().max(1), rule.cases.len() + 1);
    rows * columns * rest + columns * matches + rows * cases
}

/// What a filter takes in Envoy beyond its encoding.
fn filter(filter: FilterRef) -> usize {
    match filter {
        FilterRef::Cors(cors) => {
            cors.origins.iter().flat_map(|origin| origin.matches('*')).count()
                * WILDCARD_INSTRUCTIONS
                * INSTRUCTION_BYTES
        }
        FilterRef::ClientCertificate(settings) => {
            FILTER_BYTES + INSTRUCTION_BYTES * validate::program_size(&settings.subject_pattern).unwrap_or_default()
        }
        FilterRef::Compression(settings) => FILTER_BYTES * settings.encodings.len(),
        FilterRef::RateLimit(RateLimit { exempt, .. }) | FilterRef::SatisfyAny(SatisfyAny { exempt }) => {
            FILTER_BYTES + ENTRY_BYTES * exempt.len()
        }
        FilterRef::Jwt(_)
        | FilterRef::BasicAuth(_)
        | FilterRef::AuthRequest(_)
        | FilterRef::ExternalAuth(_)
        | FilterRef::BodyLimit(_)
        | FilterRef::ErrorPages(_)
        | FilterRef::HeaderRewrites(_) => FILTER_BYTES,
        FilterRef::SourceRanges(_) | FilterRef::Persistence(_) | FilterRef::Unknown => 0,
    }
}

/// The bytes of a repeated field whose tag takes one.
fn listed(list: &[impl Message]) -> usize {
    list.iter().map(Message::encoded_len).map(|bytes| 1 + prost::length_delimiter_len(bytes) + bytes).sum()
}

fn programs<'a>(path: Option<&'a TextMatch>, fields: impl Iterator<Item = &'a FieldMatch>) -> usize {
    let texts = path.into_iter().chain(fields.filter_map(|field| field.value.as_ref()));
    let sizes = texts.filter(|text| text.mode() == Mode::Regex).flat_map(|text| validate::program_size(&text.value));
    INSTRUCTION_BYTES * sizes.sum::<usize>()
}
