//! Limits the streams' concurrent writes. Each write under way takes a connection, so when many agents have much to
//! store at once, their number decides the hub's memory.

use std::sync::atomic::{AtomicUsize, Ordering};

/// The most writes that one stream has under way.
pub const PER_STREAM: usize = 8;
/// While all streams together have this many writes under way, each gets only one. That write never waits, so tenants
/// whose writes hang cannot stop another's.
const ALL_STREAMS: usize = 32;

/// Counts the writes that all streams have under way.
#[derive(Default)]
pub struct WriteLimiter(AtomicUsize);

impl WriteLimiter {
    pub fn share(&self) -> WriteShare<'_> {
        WriteShare { all: &self.0, own: 0 }
    }
}

/// One stream's share of the concurrent writes, until it is dropped.
pub struct WriteShare<'a> {
    all: &'a AtomicUsize,
    own: usize,
}

impl WriteShare<'_> {
    /// Notes how many writes the stream has under way, and says whether it may start another. If not, the end of one
    /// of its own is the time to ask again.
    pub fn has_room(&mut self, under_way: usize) -> bool {
        self.all.fetch_add(under_way, Ordering::Relaxed);
        self.all.fetch_sub(std::mem::replace(&mut self.own, under_way), Ordering::Relaxed);
        under_way == 0 || (under_way < PER_STREAM && self.all.load(Ordering::Relaxed) < ALL_STREAMS)
    }
}

impl Drop for WriteShare<'_> {
    fn drop(&mut self) {
        self.all.fetch_sub(self.own, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many writes a stream starts that has none under way and no end of them to make.
    fn fill(share: &mut WriteShare) -> usize {
        (0..).find(|under_way| !share.has_room(*under_way)).unwrap()
    }

    #[test]
    fn many_streams_get_one_write_each_and_free_it_when_they_end() {
        let limiter = WriteLimiter::default();
        let mut shares: Vec<_> = (0..100).map(|_| limiter.share()).collect();
        let first: Vec<_> = shares.iter_mut().map(fill).collect();
        assert_eq!(first, [[PER_STREAM; 4].as_slice(), &[1; 96]].concat());
        assert_eq!(shares.iter_mut().map(fill).collect::<Vec<_>>(), [1; 100]);
        shares.truncate(1);
        assert_eq!(fill(&mut shares[0]), PER_STREAM);
    }
}
