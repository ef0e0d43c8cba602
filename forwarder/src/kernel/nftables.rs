//! The forwarder's table. In the words of `nft`, with a second map and rule for IPv6:
//!
//! ```text
//! table inet POD {
//!   flags owner
//!   map ipv4 { type ipv4_addr . inet_proto . inet_service : ipv4_addr . inet_service }
//!   chain prerouting {   # and the same for the hook output
//!     type nat hook prerouting priority dstnat - 5
//!     dnat ip to ip daddr . meta l4proto . th dport map @ipv4
//!   }
//! }
//! ```
//!
//! A table with an owner cannot be changed by other programs, and goes when its owner does. So it never leads to a
//! pod's address that has passed to another pod. Each forwarder has its own table, so an old and a new one can overlap.

use std::ffi::{CStr, CString};
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use netlink_bindings::nftables::{
    Chained, CmpOps, MetaKeys, Nfgenmsg, PayloadBase, PushExprListAttrs, SetFlags, TableFlags,
};
use netlink_bindings::traits::Pusher;
use netlink_bindings::utils::push_header;
use netlink_socket2::NetlinkSocket;

use super::ip_protocol;
use crate::socket::{Change, Socket};

/// The most changes in one transaction. An attribute holds 64 KiB, and an IPv6 element takes 64 bytes.
pub const MOST_CHANGES: usize = 512;

const SUBSYSTEM: u16 = 10;
const INET: u8 = 1;
const HOOKS: [(&CStr, u32); 2] = [(c"prerouting", 0), (c"output", 3)];
/// Just before kube-proxy's rules, which it may be slow to add or remove.
const PRIORITY: i32 = -105;
const DESTINATION_NAT: u32 = 1;
/// The first of the registers of four bytes. Each part of a key or a value starts in a register of its own.
const REGISTER: u32 = 8;
/// The attributes for a lookup's source and destination. The bindings have wrong numbers for them.
const LOOKUP_REGISTERS: [u16; 2] = [2, 3];
/// No transaction has more messages.
const MESSAGES: u32 = 16;

/// The types by which `nft list` prints a map. Each takes six bits of a concatenation.
const PROTOCOL_TYPE: u32 = 12;
const PORT_TYPE: u32 = 13;

struct Family {
    map: &'static CStr,
    number: u8,
    address_type: u32,
    address_bytes: u32,
    /// Where the destination address lies in the IP header.
    offset: u32,
}

const IPV4: Family = Family { map: c"ipv4", number: 2, address_type: 7, address_bytes: 4, offset: 16 };
const IPV6: Family = Family { map: c"ipv6", number: 10, address_type: 8, address_bytes: 16, offset: 24 };

/// The table, which lasts as long as this does.
pub struct Table {
    netlink: NetlinkSocket,
    name: CString,
}

impl Table {
    /// Creates the table, with empty maps.
    pub fn create(name: &str) -> Result<Self> {
        let mut table = Self { netlink: NetlinkSocket::new(), name: CString::new(name)? };
        table.transaction(|batch, table| {
            let mut new = batch.request().set_create().op_newtable_do(&header());
            new.encode().push_name(table).push_flags(TableFlags::Owner as u32);
            for family in [IPV4, IPV6] {
                add_map(batch, table, &family);
            }
            for (chain, hook) in HOOKS {
                let mut new = batch.request().set_create().op_newchain_do(&header());
                let new = new.encode().push_table(table).push_name(chain).push_type(c"nat");
                new.nested_hook().push_num(hook).push_priority(PRIORITY);
                for family in [IPV4, IPV6] {
                    let mut rule = batch.request().set_create().set_append().op_newrule_do(&header());
                    translate(rule.encode().push_table(table).push_chain(chain).nested_expressions(), &family);
                }
            }
        })?;
        Ok(table)
    }

    /// Makes up to [`MOST_CHANGES`] changes, all at once or not at all.
    pub fn change(&mut self, changes: &[Change]) -> Result<()> {
        self.transaction(|batch, table| {
            for (family, is_ipv4) in [(IPV4, true), (IPV6, false)] {
                let own = || changes.iter().filter(|change| change.socket.address.is_ipv4() == is_ipv4);
                if own().any(|change| change.old.is_some()) {
                    let mut removal = batch.request().op_delsetelem_do(&header());
                    let list = removal.encode().push_table(table).push_set(family.map).nested_elements();
                    own().filter(|change| change.old.is_some()).fold(list, |list, change| {
                        list.nested_elem().nested_key().push_value(&key(change.socket)).end_nested().end_nested()
                    });
                }
                if own().any(|change| change.new.is_some()) {
                    let mut addition = batch.request().set_create().op_newsetelem_do(&header());
                    let list = addition.encode().push_table(table).push_set(family.map).nested_elements();
                    own().filter_map(|change| Some((change.socket, change.new?))).fold(list, |list, (socket, to)| {
                        let element = list.nested_elem().nested_key().push_value(&key(socket)).end_nested();
                        element.nested_data().push_value(&value(to)).end_nested().end_nested()
                    });
                }
            }
        })
    }

    fn transaction(&mut self, fill: impl FnOnce(&mut Chained, &CStr)) -> Result<()> {
        let (mut batch, mut bounds) = (Chained::new(self.netlink.reserve_seq(MESSAGES)), Nfgenmsg::new());
        bounds.set_res_id(SUBSYSTEM);
        batch.request().op_batch_begin_do(&bounds);
        fill(&mut batch, &self.name);
        batch.request().op_batch_end_do(&bounds);
        Ok(self.netlink.request_chained(&batch.finalize())?.recv_all()?)
    }
}

fn header() -> Nfgenmsg {
    Nfgenmsg { nfgen_family: INET, ..Nfgenmsg::default() }
}

fn add_map(batch: &mut Chained, table: &CStr, family: &Family) {
    let mut map = batch.request().set_create().op_newset_do(&header());
    map.encode()
        .push_table(table)
        .push_name(family.map)
        .push_id(family.number.into())
        .push_flags(SetFlags::Map as u32)
        .push_key_type((family.address_type << 6 | PROTOCOL_TYPE) << 6 | PORT_TYPE)
        .push_key_len(family.address_bytes + 8)
        .push_data_type(family.address_type << 6 | PORT_TYPE)
        .push_data_len(family.address_bytes + 4);
}

/// The rule that looks a packet's destination up in the map of its family, and replaces it with what it finds.
fn translate<P: Pusher>(rule: PushExprListAttrs<P>, family: &Family) {
    let meta = |rule: PushExprListAttrs<P>, key: MetaKeys, register| {
        rule.nested_elem().nested_data_meta().push_key(key as u32).push_dreg(register).end_nested().end_nested()
    };
    let load = |rule: PushExprListAttrs<P>, base: PayloadBase, offset, bytes, register| {
        let load = rule.nested_elem().nested_data_payload().push_base(base as u32).push_offset(offset);
        load.push_len(bytes).push_dreg(register).end_nested().end_nested()
    };
    let after_address = REGISTER + family.address_bytes / 4;

    let rule = meta(rule, MetaKeys::Nfproto, REGISTER);
    let comparison = rule.nested_elem().nested_data_cmp().push_sreg(REGISTER).push_op(CmpOps::Eq as u32);
    let rule = comparison.nested_data().push_value(&[family.number]).end_nested().end_nested().end_nested();
    let rule = load(rule, PayloadBase::NetworkHeader, family.offset, family.address_bytes, REGISTER);
    let rule = meta(rule, MetaKeys::L4Proto, after_address);
    let rule = load(rule, PayloadBase::TransportHeader, 2, 2, after_address + 1);
    let mut lookup = rule.nested_elem().nested_data_lookup().push_set(family.map);
    for attribute in LOOKUP_REGISTERS {
        push_header(lookup.as_vec_mut(), attribute, 4);
        lookup.as_vec_mut().extend(REGISTER.to_be_bytes());
    }
    let rule = lookup.end_nested().end_nested();
    let nat = rule.nested_elem().nested_data_nat().push_type(DESTINATION_NAT).push_family(family.number.into());
    nat.push_reg_addr_min(REGISTER).push_reg_proto_min(after_address);
}

fn key(Socket { address, port }: Socket) -> Vec<u8> {
    [&octets(address)[..], &[ip_protocol(port.protocol), 0, 0, 0], &port.number.to_be_bytes(), &[0, 0]].concat()
}

fn value(target: SocketAddr) -> Vec<u8> {
    [&octets(target.ip())[..], &target.port().to_be_bytes(), &[0, 0]].concat()
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
