//! Claims and releases one load balancer's listener ports.
//!
//! A load balancer holds them in the Proxy that its front Service leads to and in the one that should carry it.
//! The two differ during a move, so the new Proxy serves before any traffic comes and the old one until none does.

mod capacity;
mod wake;

use std::collections::{BTreeSet, HashMap, HashSet};

use fairlead_proto::{Listener, Port};
use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};

use super::lost::{Holders, UNREADABLE_POLL};
use super::{AllowedActions, NODES_FOLLOW};
use crate::admit::policy::Policy;
use crate::allocate::{Slot, Space, ports};
use crate::cache::{BalancerRecord, front_key};
use crate::changes::Change;
use crate::controllers::{Reconciler, Task};

/// How much longer than the drain time a released port rests.
pub(super) const REST_MARGIN: SignedDuration = SignedDuration::from_secs(10);
const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(2);

/// Keeps each load balancer's listener ports.
#[derive(Default)]
pub struct PortsController {
    /// The load balancers that found no free listener port.
    out_of_ports: HashSet<Key>,
    /// Since when each moved load balancer's traffic has gone to its new Proxy alone.
    moved: HashMap<Key, Timestamp>,
    holders: Holders,
}

impl Reconciler<'_, PortsController> {
    /// Reconciles a load balancer's ports, unless they are the sockets of a lost one. A socket is its address.
    pub(super) fn ports_or_keep(&mut self, key: &Key) {
        let task = Task::Ports(key.clone());
        self.out.changes.extend(self.allocations.unsaved_pages(key).map(Change::PageStaged));
        let has_sockets = self.allocations.proxies_of(key).any(|proxy| self.is_external(proxy));
        if self.crds.balancers.get(key).is_some() && has_sockets {
            self.note_present(task, self.allowed_actions(&key.namespace));
        } else if self.crds.balancers.get(key).is_none() && self.crds.balancers.contains(key) {
            self.out.delayed.push((task, UNREADABLE_POLL));
        } else if !has_sockets {
            self.note_released(&task);
        } else if self.is_lost(task, &key.namespace) {
            return;
        }
        self.ports(key);
    }

    fn ports(&mut self, key: &Key) {
        let was_out_of_ports = self.state.out_of_ports.remove(key);
        let holding: Vec<Key> = self.allocations.proxies_of(key).cloned().collect();
        match (self.allowed_actions(&key.namespace), self.crds.balancers.get(key)) {
            (AllowedActions::Full(policy), Some(record)) => self.keep_ports(key, record, policy, &holding),
            (allowed_actions, None) if allowed_actions.may_release() && !self.crds.balancers.contains(key) => {
                self.state.moved.remove(key);
                // A ledger in a namespace that is going cannot be written, and goes with it.
                let going = |proxy: &Key| {
                    matches!(allowed_actions, AllowedActions::Release) && proxy.namespace == key.namespace
                };
                holding
                    .iter()
                    .filter(|proxy| !going(proxy))
                    .for_each(|proxy| self.release_ports(key, proxy, &BTreeSet::new()));
            }
            _ => {}
        }
        if self.state.out_of_ports.contains(key) != was_out_of_ports {
            self.out.changes.push(Change::OutOfPorts(key.clone(), !was_out_of_ports));
        }
    }

    fn keep_ports(&mut self, key: &Key, record: &BalancerRecord, policy: &Policy, holding: &[Key]) {
        let wanted = self.wanted_ports(key, record);
        let front = front_key(key, &record.spec);
        let current = self.cluster.front(&front).map(|front| &front.proxy);
        let target = Some(policy.proxy_for(&record.spec)).filter(|proxy| self.crds.proxies.contains(proxy));
        let home = self.external_proxy_of(key, record);
        let proxies: BTreeSet<&Key> = current.into_iter().chain(target).chain(&home).collect();
        for proxy in &proxies {
            // Sockets are claimed with those that share their address, by the frontend controller.
            if self.is_external(proxy) {
                continue;
            }
            self.release_ports(key, proxy, &wanted);
            self.claim_ports(key, proxy, &wanted, &front);
        }

        let left: Vec<&Key> = holding.iter().filter(|proxy| !proxies.contains(proxy)).collect();
        // Clients dial a socket themselves, and take longer than nodes do to learn of a new address.
        let drains = left.iter().filter(|p| self.is_external(p)).map(|p| self.crds.proxy_settings(p).drain());
        let follow = drains.max().map_or(NODES_FOLLOW, |seconds| SignedDuration::from_secs(seconds.into()));
        if left.is_empty() || proxies.is_empty() || !self.has_one_path(&front) {
            self.state.moved.remove(key);
        } else if *self.state.moved.entry(key.clone()).or_insert(self.now) + follow <= self.now {
            left.iter().for_each(|proxy| self.release_ports(key, proxy, &BTreeSet::new()));
        }
        if !left.is_empty() || self.state.out_of_ports.contains(key) {
            self.out.delayed.push((Task::Ports(key.clone()), LOOK_AGAIN));
        }
    }

    /// Releases all that a load balancer holds in `proxy`, except one listener port for each of `kept`.
    fn release_ports(&mut self, key: &Key, proxy: &Key, kept: &BTreeSet<Port>) {
        let (allocator, mut kept) = (self.allocations.ports_mut(proxy), kept.clone());
        if allocator.awaited_by(key).is_some() {
            return;
        }
        let surplus = allocator
            .held_by(key)
            .filter(|(_, claim)| claim.address.is_some() || !claim.port.is_some_and(|port| kept.remove(&port)));
        for slot in surplus.map(|(slot, _)| slot).collect::<Vec<_>>() {
            allocator.release(slot, self.now);
            self.out.flush(Space::Ports(proxy.clone()), slot);
        }
    }

    fn claim_ports(&mut self, key: &Key, proxy: &Key, wanted: &BTreeSet<Port>, front: &Key) {
        let held = self.allocations.listener_ports(proxy, key);
        if held.keys().eq(wanted) || self.allocations.ports_mut(proxy).awaited_by(key).is_some() {
            return;
        }
        let short = self.shortage(proxy, key).is_some();
        let allocator = self.allocations.ports_mut(proxy);
        let settings = self.crds.proxy_settings(proxy);
        let front = self.cluster.front(front).filter(|front| front.proxy == *proxy);
        let targeted = |slot: Slot| {
            u16::try_from(slot).is_ok_and(|port| self.cluster.services.index.fronts_by_port.has(&(proxy.clone(), port)))
        };
        for port in wanted.iter().filter(|port| !held.contains_key(port)) {
            let request = ports::Request {
                owner: key,
                port: *port,
                in_use: front.and_then(|front| front.ports.get(port).copied()),
                range: settings.port_range().first.into()..=settings.port_range().last.into(),
                rested_by: self.now - SignedDuration::from_secs(settings.drain().into()) - REST_MARGIN,
            };
            let may_claim = !short || request.in_use.is_some();
            let Some(slot) = may_claim.then(|| ports::choose(allocator, &request, targeted)).flatten() else {
                self.state.out_of_ports.insert(key.clone());
                continue;
            };
            allocator.take(slot, key, Some(*port));
            self.out.flush(Space::Ports(proxy.clone()), slot);
        }
    }
}

impl<C> Reconciler<'_, C> {
    /// The ports that a load balancer should have listeners for. One that policy refuses keeps those it has.
    pub(super) fn wanted_ports(&self, key: &Key, record: &BalancerRecord) -> BTreeSet<Port> {
        let mut wanted: BTreeSet<Port> = record.spec.listeners.iter().map(Listener::key).collect();
        if self.admissions.refusal(self.crds, self.cluster, key).is_some() {
            let held =
                self.allocations.proxies_of(key).flat_map(|proxy| self.allocations.bound_ports(proxy, key).into_keys());
            wanted = &wanted & &held.collect();
        }
        wanted
    }
}

impl AsMut<Holders> for PortsController {
    fn as_mut(&mut self) -> &mut Holders {
        &mut self.holders
    }
}
