//! The addresses that have just failed a connect, which the connector tries last.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const EJECTION_TIME: Duration = Duration::from_secs(10);
/// How many addresses one stream tries.
const ATTEMPTS: usize = 8;

/// When each address was ejected.
#[derive(Default)]
pub struct Ejections(Mutex<HashMap<SocketAddr, Instant>>);

impl Ejections {
    pub fn eject(&self, address: SocketAddr) {
        let mut ejected = self.0.lock();
        // Only before the table would grow, so that this costs the same however many addresses there are.
        if ejected.len() == ejected.capacity() {
            ejected.retain(|_, at| at.elapsed() < EJECTION_TIME);
        }
        ejected.insert(address, Instant::now());
    }

    /// The first few of `candidates`, with the ejected ones only after all others.
    pub fn best(&self, candidates: impl Iterator<Item = SocketAddr>) -> Vec<SocketAddr> {
        let (mut fresh, mut last) = (Vec::new(), Vec::new());
        for address in candidates {
            let is_ejected = self.0.lock().get(&address).is_some_and(|at| at.elapsed() < EJECTION_TIME);
            if is_ejected { &mut last } else { &mut fresh }.push(address);
            if fresh.len() == ATTEMPTS {
                break;
            }
        }
        fresh.into_iter().chain(last).take(ATTEMPTS).collect()
    }
}
