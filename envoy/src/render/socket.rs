//! Addresses, and the settings of the sockets on both sides of Envoy.

use std::net::IpAddr;

use envoy_types::pb::envoy::config::core::v3::socket_address::{PortSpecifier, Protocol};
use envoy_types::pb::envoy::config::core::v3::transport_socket::ConfigType;
use envoy_types::pb::envoy::config::core::v3::{
    Address, Http2ProtocolOptions, ProxyProtocolConfig, SocketAddress, TcpKeepalive, TransportSocket, address,
};
use envoy_types::pb::envoy::config::listener::v3::{AdditionalAddress, Listener};
use envoy_types::pb::envoy::extensions::transport_sockets::proxy_protocol::v3::ProxyProtocolUpstreamTransport;
use envoy_types::pb::envoy::extensions::transport_sockets::raw_buffer::v3::RawBuffer;
use fairlead_bootstrap::{BUFFER_BYTES, wildcard_addresses};

use super::ListenerContext;
use super::wire::{any, flag, number};

/// The most that the headers of a request or a response may take, and how many there may be. Large cookies and tokens
/// exceed Envoy's defaults.
pub const HEADERS_KIB: u32 = 96;
pub const HEADERS: u32 = 256;

pub(super) fn address(ip: IpAddr, port: u32, protocol: Protocol) -> Address {
    let socket = SocketAddress {
        protocol: protocol.into(),
        address: ip.to_string(),
        port_specifier: Some(PortSpecifier::PortValue(port)),
        ..Default::default()
    };
    Address { address: Some(address::Address::SocketAddress(socket)) }
}

/// The addresses that a listener binds.
pub(super) fn ips(context: &ListenerContext) -> Vec<IpAddr> {
    context
        .addresses
        .map(<[_]>::to_vec)
        .unwrap_or_else(|| wildcard_addresses(context.balancer.tenant.families).collect())
}

/// A listener that only binds. Each family has its own socket, so IPv4 clients never appear as IPv6 ones.
pub(super) fn bound(context: &ListenerContext, protocol: Protocol) -> Listener {
    let mut addresses = ips(context).into_iter().map(|ip| address(ip, context.listener_port.into(), protocol));
    Listener {
        name: context.name.to_string(),
        stat_prefix: context.stat_prefix.clone(),
        // A machine need not have an address all the time: it may be a standby, or one of several.
        freebind: context.addresses.and(flag(true)),
        address: addresses.next(),
        additional_addresses: addresses.map(|a| AdditionalAddress { address: Some(a), ..Default::default() }).collect(),
        ..Default::default()
    }
}

/// Finds a vanished peer within two minutes, and keeps idle connections in the tables of NAT devices.
pub(super) fn keepalive() -> Option<TcpKeepalive> {
    Some(TcpKeepalive { keepalive_time: number(60), keepalive_interval: number(10), keepalive_probes: number(6) })
}

/// A stream's window is also its buffer, and by default 16 MiB.
pub(super) fn http2() -> Http2ProtocolOptions {
    Http2ProtocolOptions {
        max_concurrent_streams: number(256),
        initial_stream_window_size: number(2 * BUFFER_BYTES),
        initial_connection_window_size: number(8 * BUFFER_BYTES),
        ..Default::default()
    }
}

pub(super) fn plain() -> TransportSocket {
    transport("envoy.transport_sockets.raw_buffer", &RawBuffer {})
}

pub(super) fn with_proxy_header(config: ProxyProtocolConfig, inner: TransportSocket) -> TransportSocket {
    let wrapper =
        ProxyProtocolUpstreamTransport { config: Some(config), transport_socket: Some(inner), ..Default::default() };
    transport("envoy.transport_sockets.upstream_proxy_protocol", &wrapper)
}

pub(super) fn transport(name: &str, config: &impl prost::Name) -> TransportSocket {
    TransportSocket { name: name.into(), config_type: Some(ConfigType::TypedConfig(any(config))) }
}
