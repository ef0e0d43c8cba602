//! Reverse indexes. Each is one ordered set of pairs, so a pair takes the same room however many share its key, and
//! none once it is removed. The default of a value's type must be its least.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_proto::hostnames::Hostname;
use ipnet::IpNet;

/// For each key, an ordered set of values.
#[derive(Debug)]
pub struct Index<K, V>(BTreeSet<(K, V)>);

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<K: Clone + Ord, V: Clone + Default + Ord> Index<K, V> {
    /// Adds `value` under `key`, or removes it.
    pub fn set(&mut self, key: &K, value: &V, present: bool) {
        let pair = (key.clone(), value.clone());
        if present {
            self.0.insert(pair);
        } else {
            self.0.remove(&pair);
        }
    }

    /// The values under `key`.
    pub fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a V> + use<'a, K, V> {
        let key = key.clone();
        self.pairs_from(key.clone()).take_while(move |(found, _)| *found == key).map(|(_, value)| value)
    }

    /// Whether `key` has any value.
    pub fn has(&self, key: &K) -> bool {
        self.get(key).next().is_some()
    }

    /// The keys that have values.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        let mut last = None;
        self.0.iter().map(|(key, _)| key).filter(move |key| last.replace(*key) != Some(*key))
    }

    /// Each pair whose key is `first` or greater, in order.
    pub fn pairs_from(&self, first: K) -> impl Iterator<Item = &(K, V)> {
        self.0.range((first, V::default())..)
    }
}

impl<V: Clone + Default + Ord> Index<IpAddr, V> {
    /// The values under the addresses of `network`.
    pub fn inside(&self, network: IpNet) -> impl Iterator<Item = &V> {
        let pairs = self.pairs_from(network.network());
        pairs.take_while(move |(address, _)| network.contains(address)).map(|(_, value)| value)
    }
}

impl<V: Clone + Default + Ord> Index<IpNet, V> {
    /// The values under the networks that hold `address`, with their prefix lengths, the narrowest first. A key must
    /// have no bit set beyond its prefix.
    pub fn around(&self, address: IpAddr) -> impl Iterator<Item = (u8, &V)> {
        let networks = std::iter::successors((!self.0.is_empty()).then(|| IpNet::from(address)), IpNet::supernet);
        networks.flat_map(|network| self.get(&network).map(move |value| (network.prefix_len(), value)))
    }
}

/// Values under hostnames, which may be wildcards. A hostname is kept backwards, so that all below a wildcard lie
/// together.
#[derive(Debug, Default)]
pub struct HostnameIndex<V>(Index<String, V>);

impl<V: Clone + Default + Ord> HostnameIndex<V> {
    /// Adds `value` under `hostname`, or removes it.
    pub fn set(&mut self, hostname: &str, value: &V, present: bool) {
        self.0.set(&backwards(Hostname::new(hostname)), value, present);
    }

    /// The values under the hostnames that have a host in common with `hostname`.
    pub fn overlapping<'s>(&'s self, hostname: &str) -> impl Iterator<Item = &'s V> + use<'s, V> {
        let hostname = Hostname::new(hostname);
        let (own, is_exact) = (backwards(hostname), hostname.is_exact());
        let above: Vec<String> = hostname.fits().skip(1).map(backwards).collect();
        let from_own = self.0.pairs_from(own.clone());
        let within = from_own.take_while(move |(key, _)| if is_exact { *key == own } else { key.starts_with(&own) });
        above.into_iter().flat_map(|key| self.0.get(&key)).chain(within.map(|(_, value)| value))
    }
}

fn backwards(hostname: Hostname) -> String {
    hostname.tail().chars().rev().collect()
}

/// A relation between many and many, which can be read from either side.
#[derive(Debug, Default)]
pub struct Links<A, B> {
    forward: Index<A, B>,
    backward: Index<B, A>,
}

impl<A: Clone + Default + Ord, B: Clone + Default + Ord> Links<A, B> {
    /// Links `from` to `to`, or unlinks them.
    pub fn set(&mut self, from: &A, to: &B, present: bool) {
        self.forward.set(from, to, present);
        self.backward.set(to, from, present);
    }

    /// Links `from` to `targets` and no others, and returns those that it gained or lost.
    pub fn replace(&mut self, from: &A, targets: BTreeSet<B>) -> Vec<B> {
        let before: BTreeSet<B> = self.targets(from).cloned().collect();
        let changed: Vec<B> = before.symmetric_difference(&targets).cloned().collect();
        changed.iter().for_each(|to| self.set(from, to, targets.contains(to)));
        changed
    }

    /// What `from` is linked to.
    pub fn targets(&self, from: &A) -> impl Iterator<Item = &B> + use<'_, A, B> {
        self.forward.get(from)
    }

    /// What is linked to `to`.
    pub fn sources(&self, to: &B) -> impl Iterator<Item = &A> + use<'_, A, B> {
        self.backward.get(to)
    }

    /// Each link whose target is `first` or greater, in the order of the targets.
    pub fn sources_from(&self, first: B) -> impl Iterator<Item = &(B, A)> {
        self.backward.pairs_from(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostname_finds_exactly_those_that_it_has_a_host_in_common_with() {
        const ALL: [&str; 8] = ["*.com", "*.a.com", "*.b.a.com", "a.com", "ba.com", "b.a.com", "c.b.a.com", "*.ba.com"];
        let mut index = HostnameIndex::default();
        ALL.iter().for_each(|hostname| index.set(hostname, hostname, true));
        for one in ALL {
            let common = ALL.iter().filter(|other| fairlead_proto::hostnames::intersection(one, other).is_some());
            assert_eq!(index.overlapping(one).collect::<BTreeSet<_>>(), common.collect(), "{one}");
        }
    }

    #[test]
    fn an_address_finds_the_networks_around_it_and_a_network_the_addresses_inside() {
        let (mut networks, mut addresses) = (Index::<IpNet, &str>::default(), Index::<IpAddr, &str>::default());
        for network in ["0.0.0.0/0", "192.0.2.0/24", "192.0.2.7/32", "192.0.2.128/25", "::/0"] {
            networks.set(&network.parse().unwrap(), &network, true);
        }
        let around: Vec<_> = networks.around("192.0.2.7".parse().unwrap()).map(|(length, _)| length).collect();
        assert_eq!(around, [32, 24, 0]);

        for address in ["192.0.1.255", "192.0.2.0", "192.0.2.255", "192.0.3.0", "::1"] {
            addresses.set(&address.parse().unwrap(), &address, true);
        }
        let inside: Vec<_> = addresses.inside("192.0.2.0/24".parse().unwrap()).copied().collect();
        assert_eq!(inside, ["192.0.2.0", "192.0.2.255"]);
    }
}
