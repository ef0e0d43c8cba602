//! Decides where each socket should lead on this node, and finds those that the kernel has otherwise.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use fairlead_runtime::{Event, Key, Store};

use crate::records::{Envoy, Front};
use crate::socket::{Change, Socket};

#[derive(Default)]
pub struct Plan {
    fronts: Store<Front>,
    /// The Envoy pods of this node.
    envoys: Store<Envoy>,
    /// The front Services that show each socket. The hub gives a socket to one, but a restore may leave two for a time.
    owners: BTreeSet<(Socket, Key)>,
    /// The addresses of the Envoy that gets each Proxy's traffic.
    chosen: HashMap<Key, Vec<IpAddr>>,
    /// What the kernel has.
    targets: HashMap<Socket, SocketAddr>,
    /// The sockets that may differ from that.
    pending: BTreeSet<Socket>,
}

impl Plan {
    /// Whether both watches have delivered a complete listing.
    pub fn is_listed(&self) -> bool {
        self.fronts.is_listed("") && self.envoys.is_listed("")
    }

    pub fn front(&mut self, event: Event<Front>) {
        for fairlead_runtime::Change { key, old } in self.fronts.apply(event) {
            for (socket, _) in old.iter().flat_map(|old| &old.listeners) {
                self.owners.remove(&(*socket, key.clone()));
                self.pending.insert(*socket);
            }
            for (socket, _) in self.fronts.get(&key).into_iter().flat_map(|new| &new.listeners) {
                self.owners.insert((*socket, key.clone()));
                self.pending.insert(*socket);
            }
        }
    }

    pub fn envoy(&mut self, event: Event<Envoy>) {
        for fairlead_runtime::Change { key, old } in self.envoys.apply(event) {
            let new = self.envoys.get(&key).map(|new| new.proxy.clone());
            old.map(|old| old.value.proxy).into_iter().chain(new).for_each(|proxy| self.choose(proxy));
        }
    }

    /// Gives a Proxy's traffic to its oldest Envoy, so that a rollout moves it once. A terminating Envoy gets traffic
    /// only while no other serves.
    fn choose(&mut self, proxy: Key) {
        let own = self.envoys.in_namespace(&proxy.namespace).filter(|(_, envoy)| envoy.proxy == proxy && envoy.serving);
        let best = own.min_by_key(|(_, envoy)| (envoy.terminating, envoy.created)).map(|(_, envoy)| &envoy.addresses);
        if self.chosen.get(&proxy) == best {
            return;
        }
        let fronts = self.fronts.iter().filter(|(_, front)| front.proxy == proxy);
        self.pending.extend(fronts.flat_map(|(_, front)| &front.listeners).map(|(socket, _)| socket));
        match best {
            Some(addresses) => self.chosen.insert(proxy, addresses.clone()),
            None => self.chosen.remove(&proxy),
        };
    }

    fn wanted(&self, socket: Socket) -> Option<SocketAddr> {
        let (_, owner) = self.owners.range((socket, Key::default())..).next().filter(|(first, _)| *first == socket)?;
        let front = self.fronts.get(owner)?;
        let (_, listener) = front.listeners.iter().find(|(own, _)| *own == socket)?;
        let address = self.chosen.get(&front.proxy)?.iter().find(|ip| ip.is_ipv4() == socket.address.is_ipv4())?;
        Some(SocketAddr::new(*address, *listener))
    }

    /// Hands what has changed to `write`, up to `most` sockets at a time. What it fails to write stays pending.
    pub fn flush<E>(&mut self, most: usize, mut write: impl FnMut(&[Change]) -> Result<(), E>) -> Result<(), E> {
        while !self.pending.is_empty() {
            let sockets: Vec<Socket> = self.pending.iter().copied().take(most).collect();
            let change = |&socket: &Socket| Change { socket, old: self.target(socket), new: self.wanted(socket) };
            let changes: Vec<Change> = sockets.iter().map(change).filter(|it| it.old != it.new).collect();
            if !changes.is_empty() {
                write(&changes)?;
            }
            for Change { socket, new, .. } in changes {
                self.targets.remove(&socket);
                self.targets.extend(new.map(|target| (socket, target)));
            }
            for socket in &sockets {
                self.pending.remove(socket);
            }
        }
        Ok(())
    }

    /// Where the kernel sends a socket's new connections.
    pub fn target(&self, socket: Socket) -> Option<SocketAddr> {
        self.targets.get(&socket).copied()
    }

    /// The addresses of the Envoys that some socket leads to.
    pub fn envoys_in_use(&self) -> BTreeSet<IpAddr> {
        self.targets.values().map(SocketAddr::ip).collect()
    }
}

#[cfg(test)]
mod tests;
