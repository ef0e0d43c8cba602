//! Ends the UDP flows that lead to the wrong place.
//!
//! The kernel translates only a flow's first packet, and repeats that for as long as packets keep coming. A TCP
//! connection ends with its Envoy or its listener. A UDP flow does not, and would reach whoever has them next.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use fairlead_proto::{Port, Protocol};
use netlink_bindings::conntrack::{IterableConntrackAttrs, Nfgenmsg, Request};
use netlink_bindings::traits::{self, NetlinkRequest};
use netlink_socket2::NetlinkSocket;

use super::ip_protocol;
use crate::socket::Socket;

/// Deletes the entry of each UDP flow for which `is_stale` holds. It gets what the client dialled, and who answers.
pub fn delete_udp_flows(is_stale: impl Fn(Socket, SocketAddr) -> bool) -> Result<()> {
    let (mut reader, mut writer) = (NetlinkSocket::new(), NetlinkSocket::new());
    let mut entries = reader.request(&Request::new().op_get_dump(&Nfgenmsg::new()))?;
    while let Some((header, entry)) = entries.recv().transpose()? {
        if udp_flow(entry).is_some_and(|(dialled, target)| is_stale(dialled, target)) {
            let outcome = writer.request(&Deletion([header.as_slice(), entry.get_buf()].concat()))?.recv_ack();
            match outcome {
                // The flow has ended meanwhile.
                Err(error) if error.as_io_error().kind() == ErrorKind::NotFound => {}
                other => other?,
            }
        }
    }
    Ok(())
}

fn udp_flow(entry: IterableConntrackAttrs) -> Option<(Socket, SocketAddr)> {
    let (sent, answered) = (entry.get_tuple_orig().ok()?, entry.get_tuple_reply().ok()?);
    let ports = sent.get_tuple_proto().ok().filter(|it| it.get_proto_num().ok() == Some(ip_protocol(Protocol::Udp)))?;
    let (to, from) = (sent.get_tuple_ip().ok()?, answered.get_tuple_ip().ok()?);
    let address = to.get_ip_v4_dst().map(IpAddr::from).or_else(|_| to.get_ip_v6_dst().map(IpAddr::from)).ok()?;
    let target = from.get_ip_v4_src().map(IpAddr::from).or_else(|_| from.get_ip_v6_src().map(IpAddr::from)).ok()?;
    let port = Port { number: ports.get_proto_dst_port().ok()?, protocol: Protocol::Udp };
    let target_port = answered.get_tuple_proto().ok()?.get_proto_src_port().ok()?;
    Some((Socket { address, port }, SocketAddr::new(target, target_port)))
}

/// The request that deletes an entry, which the bindings lack. It holds that entry as the kernel sent it.
struct Deletion(Vec<u8>);

impl NetlinkRequest for Deletion {
    type ReplyType<'buf> = ();

    fn protocol(&self) -> traits::Protocol {
        const NETFILTER: u16 = 12;
        const CONNTRACK_DELETE: u16 = 0x0102;
        traits::Protocol::Raw { protonum: NETFILTER, request_type: CONNTRACK_DELETE }
    }

    fn flags(&self) -> u16 {
        0
    }

    fn payload(&self) -> &[u8] {
        &self.0
    }

    fn decode_reply(_: &[u8]) {}
}
