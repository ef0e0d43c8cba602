//! Chooses listener ports.

use std::ops::RangeInclusive;

use fairlead_proto::Port;
use fairlead_runtime::Key;
use jiff::Timestamp;

use super::{Slot, SlotAllocator};

/// A listener that needs a port.
pub struct Request<'a> {
    /// The listener's load balancer.
    pub owner: &'a Key,
    /// The port that clients dial.
    pub port: Port,
    /// The listener port that the front Service sends to already, as it does if a page of the ledger was lost.
    pub in_use: Option<u16>,
    /// The Proxy's ports.
    pub range: RangeInclusive<Slot>,
    /// Ports released after this may still carry their last owner's connections.
    pub rested_by: Timestamp,
}

/// The port to claim, if there is one. `targeted` says whether some front Service still sends traffic to a port, which
/// a new owner would then receive.
pub fn choose(allocator: &mut SlotAllocator, request: &Request, targeted: impl Fn(Slot) -> bool) -> Option<Slot> {
    let Request { owner, port, in_use, range, rested_by } = request;
    let own = allocator.last_held_by(owner).filter(|(slot, claim)| claim.port == Some(*port) && range.contains(slot));
    let on_no_record = in_use.map(Slot::from).filter(|slot| allocator.claim(*slot).is_none());
    let former = own.map(|(slot, _)| slot).chain(on_no_record).find(|slot| allocator.holder(*slot).is_none());
    // Rested ports go before unused ones, which keeps the ledger small.
    let rested = || {
        let rested = allocator.released().take_while(|(at, _)| at <= rested_by).map(|(_, slot)| slot);
        rested.filter(|slot| range.contains(slot)).find(|slot| !targeted(*slot))
    };
    former.or_else(rested).or_else(|| allocator.unused(range, |slot| !targeted(slot)))
}
