//! The instruments.

pub mod bill;
pub mod delay;
pub mod envoy;
pub mod h2load;
pub mod machine;
pub mod observer;
pub mod rest;
pub mod samples;
pub mod static_envoy;
pub mod transfer;
pub mod watch;

use std::time::Duration;
use std::{panic, thread};

use anyhow::Result;

/// The deadline for work on a whole fleet.
pub const LONG: Duration = Duration::from_secs(900);
/// The requests that a client has in flight when it does things at once.
const WIDTH: usize = 16;

/// Does `work` for all items, several at a time. The results are in the items' order.
pub fn at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(WIDTH).max(1));
        let workers: Vec<_> =
            chunks.map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Result<Vec<_>>>())).collect();
        let mut results = Vec::new();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(results)
    })
}
