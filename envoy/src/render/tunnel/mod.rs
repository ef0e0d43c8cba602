//! The way to pods behind a tenant's tunnel. A cluster has an endpoint for each pod, at a listener in Envoy's memory,
//! and that listener makes each connection a stream to the relay.
//!
//! ```text
//! cluster (an endpoint for each pod) ─▶ listener in memory ── CONNECT, mTLS ──▶ relay ─▶ connector ─▶ pod
//! ```
//!
//! A listener's chain never changes, since that would close its connections. An export has a listener of its own,
//! which goes with the export and takes its connections along.

pub mod checks;
pub mod datagrams;
pub mod failures;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::cluster::v3::cluster::TransportSocketMatch;
use envoy_types::pb::envoy::config::core::v3::{
    Address, BackoffStrategy, HeaderValueOption, Metadata, TransportSocket,
};
use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::FilterStateValue;
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::SharedWithUpstream;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::TunnelingConfig;
use envoy_types::pb::envoy::extensions::transport_sockets::internal_upstream::v3::InternalUpstreamTransport;
use envoy_types::pb::envoy::extensions::transport_sockets::internal_upstream::v3::internal_upstream_transport::MetadataValueSource;
use envoy_types::pb::envoy::r#type::metadata::v3::{MetadataKind, metadata_kind};
use envoy_types::pb::google::protobuf::{Struct, value};
use fairlead_bootstrap::RELAY_CLUSTER;
use fairlead_proto::Digest;
use fairlead_proto::tunnel::{Mode, StreamTarget, headers};

use super::input::ClusterInput;
use super::routes::headers::set;
use super::wire::{metadata, milliseconds, number, one_field, seconds};
use super::{internal, socket, tcp, tls};
use crate::Resource;
use crate::resolved::{Backend, Pods, Transport};
use crate::resource::{Kind, Name};

/// The metadata in which an endpoint has its [`StreamTarget`].
const TARGET: &str = "fairlead.target";
/// The metadata in which a cluster has its [`Mode`], so that the mode changes together with the transport socket.
const MODE: &str = "fairlead.mode";

/// It covers the relay, the way to the tenant and the pod, and one tunnel that turns out to be silent.
const CONNECT_SECONDS: u32 = 5;
/// The relays' Service picks a relay for each attempt, and may pick one that has just died.
const RELAY_ATTEMPTS: u32 = 8;
const RELAY_BACKOFF_MILLISECONDS: u32 = 100;

/// How long Envoy uses a connection to a pod for new requests. It is below the least drain time, so a relay or a
/// connector that stops cuts no request that came later.
pub const POOLED_SECONDS: u32 = 20;

/// One of Envoy's endpoints for a backend's pods.
pub struct PodEndpoint {
    /// What tells the endpoint from others. A persistence cookie shows it, so it names nothing.
    id: String,
    pub target: StreamTarget,
}

/// The endpoints for `pods` in the cluster of `input`.
pub fn endpoints(input: &ClusterInput, pods: &Pods) -> Vec<PodEndpoint> {
    // Naming the pods of a subset would leave the others idle.
    let names_pods = !pods.is_subset || input.keeps_pods();
    let endpoint = |pod| {
        let target = StreamTarget { pod, ..pods.service.clone() };
        PodEndpoint {
            id: short_hash(&target.to_string()),
            target: StreamTarget { pod: pod.filter(|_| names_pods), ..target },
        }
    };
    if pods.ids.is_empty() { vec![endpoint(None)] } else { pods.ids.iter().copied().map(Some).map(endpoint).collect() }
}

impl PodEndpoint {
    pub fn address(&self, input: &ClusterInput, backend: &Backend) -> Address {
        internal::address(
            &listener_name(input, backend, if input.udp { "datagrams" } else { "bytes" }),
            self.id.clone(),
        )
    }

    pub fn metadata(&self) -> Metadata {
        metadata(TARGET, one_field("value", value::Kind::StringValue(self.target.to_string())))
    }
}

/// The name of the listener in memory that carries `kind` of traffic to `backend`.
fn listener_name(input: &ClusterInput, backend: &Backend, kind: &str) -> String {
    let shared = shared_name(input.tenant.name, kind);
    match &backend.transport {
        Transport::Isolated { id, .. } => format!("{shared}/{}", short_hash(id)),
        // Closing a TCP port's chain ends its connections. A UDP session ends only with this listener.
        Transport::Revocable { id } if input.udp => format!("{shared}/{}", short_hash(id)),
        Transport::Direct | Transport::Revocable { .. } => shared,
    }
}

fn shared_name(tenant: &str, kind: &str) -> String {
    format!("{tenant}/tunnel/{kind}")
}

fn short_hash(text: &str) -> String {
    Digest::of(text).to_string().chars().take(16).collect()
}

/// The listener for all of a tenant's connections but those to isolated backends. Every tenant has it, so that it is
/// there before the first endpoint that names it.
pub fn of_tenant(tenant: &str) -> Resource {
    bytes_listener(tenant, shared_name(tenant, "bytes"))
}

/// The further listeners and clusters that the cluster of `input` leads to. Equal names have equal content.
pub fn resources(input: &ClusterInput) -> Vec<Resource> {
    let mut resources = Vec::new();
    for backend in input.leading() {
        match &backend.transport {
            _ if input.udp => resources.extend(datagrams::resources(input, backend)),
            // Also while the exporter uses NodePorts, since Envoy gets new endpoints before new listeners.
            Transport::Isolated { .. } => {
                resources.push(bytes_listener(input.tenant.name, listener_name(input, backend, "bytes")));
            }
            Transport::Direct | Transport::Revocable { .. } => {}
        }
    }
    resources.extend(checks::listener(input));
    resources.sort_by(|a, b| (a.kind(), a.name()).cmp(&(b.kind(), b.name())));
    resources.dedup();
    resources
}

fn bytes_listener(tenant: &str, name: String) -> Resource {
    let mode = set(headers::MODE, format!("%DYNAMIC_METADATA({MODE}:value)%"));
    let backoff = milliseconds(RELAY_BACKOFF_MILLISECONDS);
    let proxy = TcpProxy {
        tunneling_config: Some(TunnelingConfig {
            hostname: target_template(),
            headers_to_add: vec![tenant_header(tenant), mode],
            propagate_response_trailers: true,
            ..Default::default()
        }),
        access_log: vec![failures::counter(tenant)],
        max_connect_attempts: number(RELAY_ATTEMPTS),
        backoff_options: Some(BackoffStrategy { base_interval: backoff, max_interval: backoff }),
        hash_policy: Vec::new(),
        ..tcp::proxy("tunnel", RELAY_CLUSTER)
    };
    let filters = vec![own_connections(tenant), tcp::inline("envoy.filters.network.tcp_proxy", &proxy)];
    Resource::new(Kind::Listener, &Name::from(&*name), &internal::listener(&name, filters))
}

fn target_template() -> String {
    format!("%DYNAMIC_METADATA({TARGET}:value)%")
}

/// The tenant is a literal in a listener that the hub wrote, so no client or backend can change it.
fn tenant_header(tenant: &str) -> HeaderValueOption {
    set(headers::TENANT, tenant.into())
}

/// A filter that gives a tenant connections of its own to the relay, so that its streams wait behind no other's.
fn own_connections(tenant: &str) -> Filter {
    let value = internal::state("fairlead.tenant", "envoy.hashable_string", tenant);
    internal::remember_all(vec![FilterStateValue { shared_with_upstream: SharedWithUpstream::Once.into(), ..value }])
}

/// Makes a TCP `cluster` reach pods. `backend_tls` is how to open TLS to them, and `wrap` adds a PROXY header. The
/// cluster's present transport socket stays for the endpoints that Envoy dials itself.
pub fn for_cluster(
    input: &ClusterInput,
    backend_tls: Option<TransportSocket>,
    wrap: Option<impl Fn(TransportSocket) -> TransportSocket>,
    mut cluster: Cluster,
) -> Cluster {
    let mode = match (&backend_tls, &wrap) {
        (Some(_), _) => Mode::Raw,
        (None, _) if !needs_confirmation(input) => Mode::Unconfirmed,
        (None, None) => Mode::Confirm,
        (None, Some(_)) => Mode::ConfirmProxied,
    };
    let inner = backend_tls.unwrap_or_else(if mode == Mode::Unconfirmed { socket::plain } else { tls::confirming });
    let inner = wrap.iter().fold(inner, |inner, wrap| wrap(inner));
    let labels = failures::LABELS.into_iter().filter(|_| mode == Mode::Unconfirmed);
    let direct = cluster.transport_socket.replace(passing_metadata(inner, labels)).unwrap_or_else(socket::plain);
    if input.backends.iter().any(|backend| backend.pods().is_none()) {
        let matched = TransportSocketMatch {
            name: "direct".into(),
            r#match: Some(direct_criteria()),
            transport_socket: Some(direct),
        };
        cluster.transport_socket_matches.push(matched);
    }
    let header = [mode.as_str(), if input.takes_requests { headers::POOLED_SUFFIX } else { "" }].concat();
    Cluster {
        metadata: Some(metadata(MODE, one_field("value", value::Kind::StringValue(header)))),
        connect_timeout: seconds(CONNECT_SECONDS),
        ..cluster
    }
}

/// Whether Envoy must see a failed connect. The handshake that shows one has a price: Envoy loses a half-close in TLS if
/// it has no room to write it, as after an upload to a slow pod. So clients' own connections do without it, unless
/// nothing else would move them from a cluster that is down to another.
fn needs_confirmation(input: &ClusterInput) -> bool {
    let has_other_cluster = input.fails_over() || input.mixes_clusters();
    !input.passes_connections || (has_other_cluster && !input.checks_pods())
}

/// What marks an endpoint that Envoy dials itself, in a TCP cluster that also has pods.
pub fn direct_mark(input: &ClusterInput) -> Option<Metadata> {
    (input.has_pods() && !input.udp).then(|| metadata("envoy.transport_socket_match", direct_criteria()))
}

fn direct_criteria() -> Struct {
    one_field("direct", value::Kind::BoolValue(true))
}

/// A socket that hands the endpoint's target, and the cluster's mode and `labels`, to the listener in memory.
fn passing_metadata<'a>(inner: TransportSocket, labels: impl IntoIterator<Item = &'a str>) -> TransportSocket {
    let source =
        |kind, name: &str| MetadataValueSource { kind: Some(MetadataKind { kind: Some(kind) }), name: name.into() };
    let of_cluster = |name| source(metadata_kind::Kind::Cluster(metadata_kind::Cluster {}), name);
    let mut passthrough_metadata = vec![source(metadata_kind::Kind::Host(metadata_kind::Host {}), TARGET)];
    passthrough_metadata.extend([MODE].into_iter().chain(labels).map(of_cluster));
    let transport = InternalUpstreamTransport { passthrough_metadata, transport_socket: Some(inner) };
    socket::transport("envoy.transport_sockets.internal_upstream", &transport)
}
