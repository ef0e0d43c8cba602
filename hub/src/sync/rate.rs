//! Rate limits. A bucket keeps one time: when all that has been spent will have been earned back.

use std::hash::{BuildHasher, Hash, RandomState};
use std::marker::PhantomData;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Keys share this many buckets, so memory is fixed however many there are.
const BUCKETS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Rate {
    pub per_second: u32,
    pub burst: u32,
}

impl Rate {
    fn time_for(self, units: u32) -> Duration {
        Duration::from_secs(units.into()) / self.per_second
    }
}

pub struct Bucket {
    rate: Rate,
    full_at: Instant,
}

impl Bucket {
    pub fn new(rate: Rate, now: Instant) -> Self {
        Self { rate, full_at: now }
    }

    /// How long until there is something to spend.
    pub fn wait(&self, now: Instant) -> Duration {
        (self.full_at + self.rate.time_for(1)).saturating_duration_since(now + self.rate.time_for(self.rate.burst))
    }

    /// Spends `units`, on credit if need be.
    pub fn spend(&mut self, units: u32, now: Instant) {
        self.full_at = self.full_at.max(now) + self.rate.time_for(units);
    }
}

/// A rate limit for each key. Which keys share a bucket is random, so nobody can pick a neighbour.
pub struct Limiter<K> {
    hasher: RandomState,
    buckets: Mutex<Vec<Bucket>>,
    keys: PhantomData<fn(K)>,
}

impl<K: Hash> Limiter<K> {
    pub fn new(rate: Rate) -> Self {
        let now = Instant::now();
        let buckets = (0..BUCKETS).map(|_| Bucket::new(rate, now)).collect();
        Self { hasher: RandomState::new(), buckets: Mutex::new(buckets), keys: PhantomData }
    }

    pub fn admits(&self, key: &K, now: Instant) -> bool {
        let bucket = &mut self.buckets.lock()[self.hasher.hash_one(key) as usize % BUCKETS];
        let admitted = bucket.wait(now).is_zero();
        if admitted {
            bucket.spend(1, now);
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_only_the_rate() {
        let (limiter, now) = (Limiter::new(Rate { per_second: 2, burst: 5 }), Instant::now());
        let admitted = |at| (0..20).filter(|_| limiter.admits(&"east", at)).count();
        assert_eq!(admitted(now), 5);
        assert_eq!(admitted(now + Duration::from_secs(1)), 2);
        assert_eq!(admitted(now + Duration::from_secs(600)), 5);
    }
}
