//! How an Envoy's descriptors and memory divide between listeners and the kinds of traffic.

use fairlead_bootstrap::BUFFER_BYTES;

use super::account::ClientShares;

const MIB: u64 = 1 << 20;

/// The heap of an Envoy with no configuration.
const BASE_HEAP: u64 = 32 * MIB;

/// The heap that goes with one descriptor. An idle TCP connection takes 17 KiB with its two descriptors.
const HEAP_PER_DESCRIPTOR: u64 = 16 * 1024;

/// What Envoy opens for itself, and what each worker adds.
const OWN_DESCRIPTORS: u64 = 40;
const WORKER_DESCRIPTORS: u64 = 12;

/// The most that listeners and endpoints may take, and what endpoints may take beyond that. The rest is kept for traffic.
const LISTENERS_PERCENT: u64 = 55;
const ENDPOINTS_PERCENT: u64 = 5;

/// The buffers that a connection fills when the readers at both ends have stalled: one each way, and three through
/// the gate.
const STALLED_DIRECT_BYTES: u64 = 2 * BUFFER_BYTES as u64;
const STALLED_GATED_BYTES: u64 = 6 * BUFFER_BYTES as u64;

/// What is never given out. It covers connections that are left from larger shares, and listeners that are changing.
const MARGIN_PERCENT: u64 = 10;

/// What each Envoy of a Proxy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// Each Envoy's limit on open files.
    pub descriptors: u32,
    /// The heap that each Envoy may use.
    pub heap_mib: u32,
    /// Each Envoy's worker threads, each of which has its own socket for every listener.
    pub workers: u32,
    /// The most client connections that the operator allows.
    pub max_connections: u32,
}

/// How much of each kind of traffic one Envoy holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    /// Client connections. Each is allowed two descriptors, since a TCP proxy opens one to the backend.
    pub clients: u64,
    /// UDP sessions.
    pub sessions: u64,
    /// Connections to the backends of routes.
    pub backends: u64,
}

impl Capacity {
    /// The descriptors that listeners and endpoints may take together.
    pub fn for_listeners(&self) -> u64 {
        self.usable() * LISTENERS_PERCENT / 100
    }

    /// The descriptors that endpoints have even when listeners take all the others.
    pub(super) fn kept_for_endpoints(&self) -> u64 {
        self.usable() * ENDPOINTS_PERCENT / 100
    }

    /// What one tenant of a shared Proxy gets of `clients`: a quarter of each kind, and no more than can stall in a
    /// third of the heap that is left for traffic.
    pub(super) fn client_shares(&self, clients: u64) -> ClientShares {
        let share = |stalled: u64| (clients / 4).min(self.spare_heap() / 3 / stalled);
        ClientShares { gated: share(STALLED_GATED_BYTES), direct: share(STALLED_DIRECT_BYTES) }
    }

    /// What is left for traffic while listeners and endpoints take `fixed` descriptors.
    pub fn totals(&self, fixed: u64) -> Totals {
        let usable = self.usable();
        // In steps, so that most new listeners change no limit.
        let stepped = fixed.next_multiple_of(usable / 50 + 1);
        let planned = (usable - usable * MARGIN_PERCENT / 100).saturating_sub(stepped);
        // Listeners that were admitted under other figures stay, and must still get traffic.
        let room = planned.max(self.openable().saturating_sub(fixed).min(usable / 5) / 2);
        let clients = (room * 3 / 10).min(self.max_connections.into()).max(1);
        let rest = room.saturating_sub(2 * clients);
        Totals { clients, sessions: rest / 2, backends: rest / 2 }
    }

    pub(super) fn heap_bytes(&self) -> u64 {
        u64::from(self.heap_mib) * MIB
    }

    /// The descriptors that Envoy can open beside its own, and has the memory for.
    fn usable(&self) -> u64 {
        self.openable().min(self.spare_heap() / HEAP_PER_DESCRIPTOR)
    }

    fn spare_heap(&self) -> u64 {
        self.heap_bytes().saturating_sub(BASE_HEAP).max(BASE_HEAP / 2)
    }

    fn openable(&self) -> u64 {
        u64::from(self.descriptors).saturating_sub(OWN_DESCRIPTORS + WORKER_DESCRIPTORS * u64::from(self.workers))
    }
}
