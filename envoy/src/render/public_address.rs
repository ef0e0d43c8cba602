//! Has the PROXY header for a backend name the address and port that the client dialled.
//!
//! Envoy writes a connection's local address into that header, which is the pod's address and the listener port. Only a
//! listener in Envoy's memory can be given another local address, so such a port passes its connections through one.
//!
//! ```text
//! listener (notes both addresses) ─▶ listener in memory (takes them on, and has the port's proxy) ─▶ cluster
//! ```

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::listener::v3::{Filter, Listener};
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::FilterStateValue;
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::{
    Key, SharedWithUpstream, Value,
};
use envoy_types::pb::envoy::extensions::filters::listener::original_dst::v3::OriginalDst;
use envoy_types::pb::envoy::extensions::filters::network::set_filter_state::v3::Config as SetFilterState;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::envoy::extensions::transport_sockets::internal_upstream::v3::InternalUpstreamTransport;

use super::cluster::circuit_breakers;
use super::wire::{any, template};
use super::{ListenerContext, internal, socket, tcp};
use crate::Resource;
use crate::resolved::ClientAddress;
use crate::resource::{Kind, Name};

/// Whether the port sends PROXY headers, and does not bind its public address itself.
pub fn is_needed(context: &ListenerContext) -> bool {
    context.listener.sends_proxy_headers() && context.addresses.is_none()
}

/// The name of the filter that notes the addresses, and of the listener in memory and its cluster.
pub fn name(context: &ListenerContext) -> Name {
    format!("{}/public", context.name).into()
}

/// The filters of the port's own chains. The first is fetched, so a new public address closes no connection.
pub fn filters(context: &ListenerContext) -> Vec<Filter> {
    let name = name(context);
    let proxy = tcp::inline("envoy.filters.network.tcp_proxy", &tcp::proxy("public", &name));
    vec![tcp::fetched::<SetFilterState>(&name), proxy]
}

/// The resources that have the [`name`].
pub fn resources(context: &ListenerContext) -> [Resource; 3] {
    let name = name(context);
    let note = |side: &str, text: String| FilterStateValue {
        key: Some(Key::ObjectKey(format!("envoy.filters.listener.original_dst.{side}_ip"))),
        value: Some(Value::FormatString(template(text))),
        shared_with_upstream: SharedWithUpstream::Once.into(),
        ..Default::default()
    };
    let on_new_connection = vec![note("remote", "%DOWNSTREAM_REMOTE_ADDRESS%".into()), note("local", dialled(context))];
    let notes = any(&SetFilterState { on_new_connection, ..Default::default() });

    let passes_notes = InternalUpstreamTransport { transport_socket: Some(socket::plain()), ..Default::default() };
    let cluster =
        internal::cluster(&name, socket::transport("envoy.transport_sockets.internal_upstream", &passes_notes));
    let listener = Listener {
        listener_filters: vec![tcp::listener_filter("original_dst", &OriginalDst::default())],
        ..internal::listener(&name, vec![tcp::fetched::<TcpProxy>(&context.name)])
    };
    [
        Resource::new(Kind::Filter, &name, &TypedExtensionConfig { name: name.to_string(), typed_config: Some(notes) }),
        Resource::new(Kind::Cluster, &name, &Cluster { circuit_breakers: Some(circuit_breakers(None)), ..cluster }),
        Resource::needing(Kind::Listener, &name, &listener, vec![(Kind::Filter, context.name.clone())]),
    ]
}

/// A template for the public address and port in the client's family. A provider that gives only a hostname may name
/// them in a PROXY header of its own. Failing that, the address is unspecified.
fn dialled(context: &ListenerContext) -> String {
    let of_family = |unspecified: IpAddr| {
        let public = context.balancer.public_addresses.iter().find(|ip| ip.is_ipv4() == unspecified.is_ipv4());
        match (public, context.client_address) {
            (None, ClientAddress::ProxyProtocol { .. }) => "destination.address".into(),
            _ => format!("'{}'", SocketAddr::new(*public.unwrap_or(&unspecified), context.listener.key().number)),
        }
    };
    let (ipv4, ipv6) = (of_family(Ipv4Addr::UNSPECIFIED.into()), of_family(Ipv6Addr::UNSPECIFIED.into()));
    format!("%CEL(source.address.startsWith('[') ? {ipv6} : {ipv4})%")
}
