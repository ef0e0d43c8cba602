//! The node's packet filter, through netlink. The numbers here are those of Linux's headers.

pub mod conntrack;
pub mod nftables;

use fairlead_proto::Protocol;

fn ip_protocol(protocol: Protocol) -> u8 {
    match protocol {
        Protocol::Tcp | Protocol::Unspecified => 6,
        Protocol::Udp => 17,
    }
}
