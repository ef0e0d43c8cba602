//! What clients dial, and what changes for it.

use std::net::{IpAddr, SocketAddr};

use fairlead_proto::Port;

/// A pool address with a port and its protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Socket {
    pub address: IpAddr,
    pub port: Port,
}

/// A socket whose target differs from the one in the kernel. A target is an Envoy's address and a listener port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub socket: Socket,
    pub old: Option<SocketAddr>,
    pub new: Option<SocketAddr>,
}
