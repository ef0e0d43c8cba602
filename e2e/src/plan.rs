//! The lab's address plan, from the file that the lab's scripts read too.

use std::net::IpAddr;

use ipnet::IpNet;

const PLAN: &str = include_str!("../lab.d/addresses.env");

/// An IP family, in the order that the lab prefers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl Family {
    /// Both families.
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    /// The family of an address.
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// The words of a key's value. The key may be written with dashes, as in `east-nodes`.
pub fn words(key: &str) -> Vec<&'static str> {
    let prefix = format!("{}=", key.replace('-', "_"));
    let value = PLAN.lines().find_map(|line| line.strip_prefix(&prefix));
    value.unwrap_or_else(|| panic!("the address plan has no {key}")).trim_matches('"').split(' ').collect()
}

/// An address such as `client`, `east-1`, `east-1-spare` or `client-via-hub-2`.
pub fn address(key: &str, family: Family) -> IpAddr {
    words(key)[family as usize].parse().unwrap_or_else(|error| panic!("{key} is not an address: {error}"))
}

/// A range such as `pool`, `routed` or `hub-pods`.
pub fn range(key: &str, family: Family) -> IpNet {
    words(key)[family as usize].parse().unwrap_or_else(|error| panic!("{key} is not a range: {error}"))
}

/// An IPv4 address of the default pool that the hub gives only to a load balancer that requests it. Tests that run side
/// by side must pick different numbers, and the conformance suite has 250.
pub fn requestable_address(number: u8) -> IpAddr {
    let end = range("pool-end", Family::V4);
    end.hosts().nth(usize::from(number) - 1).expect("the number is that of a host, from 1 to 254")
}

/// A block of 256 addresses that is routed to the hub's nodes and belongs to no pool, for a test's own pool or
/// provider. Tests that run side by side must pick different numbers.
pub fn routed_block(number: u8, family: Family) -> IpNet {
    let routed = range("routed", family);
    let mut blocks = routed.subnets(routed.max_prefix_len() - 8).expect("the routed range is wider than a block");
    let block = blocks.nth(number.into()).expect("the routed range holds 256 blocks");
    assert!(!range("pool", family).contains(&block), "block {number} is the default pool");
    block
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_planned_address_is_one_that_the_guard_admits() {
        let values = PLAN.lines().filter_map(|line| line.split('"').nth(1));
        for word in values.flat_map(|value| value.split(' ')).filter(|word| word.contains(['.', ':'])) {
            let planned = word.parse().unwrap_or_else(|_| IpNet::from(word.parse::<IpAddr>().unwrap()));
            assert!(range("lab", Family::of(planned.addr())).contains(&planned), "{word}");
        }
    }

    #[test]
    fn routed_blocks_are_numbered_like_their_addresses() {
        assert_eq!(routed_block(17, Family::V4).to_string(), "10.98.17.0/24");
        assert_eq!(routed_block(17, Family::V6).to_string(), "fd00:fa:98::1100/120");
    }

    #[test]
    fn thousands_of_the_pools_addresses_come_before_the_requestable_ones() {
        for number in [1, 254] {
            let position = range("pool", Family::V4).hosts().position(|host| host == requestable_address(number));
            assert!(position.expect("the address is in the pool") > 3_000);
        }
    }
}
