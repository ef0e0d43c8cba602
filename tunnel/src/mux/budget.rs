//! What all of one tenant's streams may take of a process together.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// What the windows of a tenant's streams may have together beyond their first size.
const GROWTH_BYTES: usize = 128 << 20;

/// The most that one tenant may have in one process.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open streams.
    pub streams: usize,
    /// Bytes that have come from one end of a stream, and that the other has not taken.
    pub buffered_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { streams: 50_000, buffered_bytes: 512 << 20 }
    }
}

/// What a tenant's streams take at present, over all its tunnels, and what they have carried.
#[derive(Debug, Default)]
pub struct Budget {
    limits: Limits,
    streams: AtomicUsize,
    buffered: AtomicUsize,
    growth: AtomicUsize,
    /// The bytes that streams have sent into a tunnel.
    pub sent: AtomicU64,
    /// The bytes that streams have received from a tunnel.
    pub received: AtomicU64,
    /// The streams that were reset because too much was buffered.
    pub overflows: AtomicU64,
}

impl Budget {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, ..Self::default() })
    }

    pub fn streams(&self) -> usize {
        self.streams.load(Relaxed)
    }

    pub fn buffered(&self) -> usize {
        self.buffered.load(Relaxed)
    }

    /// Counts one more stream, unless there are as many as there may be.
    pub(super) fn take_stream(&self) -> bool {
        self.streams.fetch_update(Relaxed, Relaxed, |open| (open < self.limits.streams).then_some(open + 1)).is_ok()
    }

    pub(super) fn return_stream(&self) {
        self.streams.fetch_sub(1, Relaxed);
    }

    /// Counts more buffered bytes, unless their stream must be reset. Over the limit that holds for a stream which
    /// `is_stalled`, so that the others go on. At twice the limit it holds for all.
    pub(super) fn take_buffer(&self, bytes: usize, is_stalled: bool) -> bool {
        let most = self.limits.buffered_bytes.saturating_mul(if is_stalled { 1 } else { 2 });
        let fits = self.buffered.fetch_update(Relaxed, Relaxed, |now| Some(now + bytes).filter(|sum| *sum <= most));
        self.overflows.fetch_add(fits.is_err().into(), Relaxed);
        fits.is_ok()
    }

    pub(super) fn return_buffer(&self, bytes: usize) {
        self.buffered.fetch_sub(bytes, Relaxed);
    }

    /// Up to `wanted` bytes by which a window may grow. One stream gets an eighth of what is left at most.
    pub(super) fn take_growth(&self, wanted: usize) -> usize {
        let granted = |taken: usize| wanted.min((GROWTH_BYTES - taken) / 8);
        self.growth.fetch_update(Relaxed, Relaxed, |taken| Some(taken + granted(taken))).map_or(0, granted)
    }

    pub(super) fn return_growth(&self, bytes: usize) {
        self.growth.fetch_sub(bytes, Relaxed);
    }

    #[cfg(test)]
    pub(super) fn is_unused(&self) -> bool {
        self.streams() + self.buffered() + self.growth.load(Relaxed) == 0
    }
}
