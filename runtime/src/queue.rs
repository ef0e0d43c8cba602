//! The keys that need planning, shared fairly between flows.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use tokio::time::{Instant, sleep_until};

/// A set of keys that come out flow by flow in turn, so that one busy flow, such as a tenant, delays no other. The flow
/// with an empty name is for work that all others wait on, and has every second turn.
pub struct Queue<K> {
    queued: HashSet<K>,
    flows: HashMap<Arc<str>, VecDeque<K>>,
    turns: VecDeque<Arc<str>>,
    due_at: HashMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let (queued, flows, turns, due_at, by_time) = Default::default();
        Self { queued, flows, turns, due_at, by_time }
    }
}

impl<K: Clone + Ord + Hash> Queue<K> {
    /// Adds `key` to `flow`, unless it is waiting already.
    pub fn push(&mut self, flow: &Arc<str>, key: K) {
        if self.queued.insert(key.clone()) {
            let waiting = self.flows.entry(flow.clone()).or_default();
            waiting.push_back(key);
            if waiting.len() == 1 {
                self.await_turn(flow.clone());
            }
        }
    }

    /// The oldest key of the flow whose turn it is.
    pub fn pop(&mut self) -> Option<K> {
        let flow = self.turns.pop_front()?;
        let waiting = self.flows.get_mut(&flow)?;
        let key = waiting.pop_front()?;
        if waiting.is_empty() {
            self.flows.remove(&flow);
        } else {
            self.await_turn(flow);
        }
        self.queued.remove(&key);
        Some(key)
    }

    fn await_turn(&mut self, flow: Arc<str>) {
        let ahead = if flow.is_empty() { self.turns.len().min(1) } else { self.turns.len() };
        self.turns.insert(ahead, flow);
    }

    /// How many keys are queued, not counting those that wait for a time.
    pub fn len(&self) -> usize {
        self.queued.len()
    }

    /// Whether no key is queued, not counting those that wait for a time.
    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    /// Makes `key` come out of [`next_due`](Self::next_due) at `at`, unless it is set to come earlier.
    pub fn push_at(&mut self, key: K, at: Instant) {
        if self.due_at.get(&key).is_some_and(|earlier| *earlier <= at) {
            return;
        }
        if let Some(later) = self.due_at.insert(key.clone(), at) {
            self.by_time.remove(&(later, key.clone()));
        }
        self.by_time.insert((at, key));
    }

    /// When `key` comes out of [`next_due`](Self::next_due), if it is set to.
    pub fn due_at(&self, key: &K) -> Option<Instant> {
        self.due_at.get(key).copied()
    }

    /// Waits until the next key from [`push_at`](Self::push_at) is due, and returns it unqueued. Safe to cancel.
    pub async fn next_due(&mut self) -> K {
        let Some((at, key)) = self.by_time.first().cloned() else { return std::future::pending().await };
        sleep_until(at).await;
        self.by_time.pop_first();
        self.due_at.remove(&key);
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_flow_delays_no_other_and_a_key_waits_once() {
        let (mut queue, busy, quiet) = (Queue::default(), Arc::from("busy"), Arc::from("quiet"));
        for key in [1, 2, 3, 1] {
            queue.push(&busy, key);
        }
        queue.push(&quiet, 9);
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [1, 9, 2, 3]);
    }

    #[test]
    fn the_common_flow_has_every_second_turn() {
        let mut queue = Queue::default();
        for (flow, key) in [("a", 1), ("b", 2), ("c", 3), ("", 7), ("", 8), ("", 9), ("a", 4)] {
            queue.push(&Arc::from(flow), key);
        }
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [1, 7, 2, 8, 3, 9, 4]);
    }
}
