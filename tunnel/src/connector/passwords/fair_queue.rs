//! A queue of nested lanes, in which the lanes of each level take turns.

use std::collections::VecDeque;

/// Items, each at the end of a path of lanes. All paths must have the same length.
///
/// Lanes are searched one by one, so the caller must keep the queue short.
pub(super) struct FairQueue<T> {
    /// The lanes that have items, in the order of their turns.
    lanes: VecDeque<(Box<str>, Self)>,
    /// Whether the first lane has had its turn. It moves back only at the next turn, so a new lane gets ahead of it.
    has_served_first: bool,
    items: VecDeque<T>,
    len: usize,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { lanes: VecDeque::new(), has_served_first: false, items: VecDeque::new(), len: 0 }
    }
}

impl<T> FairQueue<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, path: &[&str], item: T) {
        self.len += 1;
        let Some((name, rest)) = path.split_first() else { return self.items.push_back(item) };
        let index = self.lanes.iter().position(|(known, _)| **known == **name).unwrap_or_else(|| {
            self.lanes.push_back(((*name).into(), Self::default()));
            self.lanes.len() - 1
        });
        self.lanes[index].1.push(rest, item);
    }

    /// Removes the item whose turn it is.
    pub fn pop(&mut self) -> Option<T> {
        if self.lanes.is_empty() {
            return self.items.pop_front().inspect(|_| self.len -= 1);
        }
        if std::mem::replace(&mut self.has_served_first, true) {
            self.lanes.rotate_left(1);
        }
        self.take(0, Self::pop)
    }

    /// Removes the newest item of the longest lane of each level, so that a flood makes room at its own cost.
    pub fn shed(&mut self) -> Option<T> {
        match self.lanes.iter().enumerate().max_by_key(|(_, (_, lane))| lane.len) {
            Some((longest, _)) => self.take(longest, Self::shed),
            None => self.items.pop_back().inspect(|_| self.len -= 1),
        }
    }

    fn take(&mut self, index: usize, remove: fn(&mut Self) -> Option<T>) -> Option<T> {
        let (_, lane) = self.lanes.get_mut(index)?;
        let item = remove(lane)?;
        self.len -= 1;
        if lane.len == 0 {
            self.lanes.remove(index);
            self.has_served_first &= index != 0;
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOODED: [&str; 3] = ["shop", "10.0.0.1", "ann"];
    const OTHERS: [[&str; 3]; 3] =
        [["wiki", "10.0.0.1", "ann"], ["shop", "10.0.0.2", "ann"], ["shop", "10.0.0.1", "bob"]];

    fn flooded() -> FairQueue<&'static str> {
        let mut queue = FairQueue::default();
        (0..100).for_each(|_| queue.push(&FLOODED, "flood"));
        queue
    }

    #[test]
    fn another_file_address_or_user_waits_only_for_the_check_under_way() {
        for other in OTHERS {
            let mut queue = flooded();
            assert_eq!(queue.pop(), Some("flood"));
            queue.push(&other, "other");
            assert_eq!([queue.pop(), queue.pop()], [Some("other"), Some("flood")], "{other:?}");
        }
    }

    #[test]
    fn a_file_that_many_addresses_flood_gets_no_more_turns_than_another() {
        let mut queue = FairQueue::default();
        (0..50).for_each(|n| queue.push(&["shop", &n.to_string(), "ann"], "flood"));
        (0..2).for_each(|_| queue.push(&OTHERS[0], "other"));
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!(order[..5], ["flood", "other", "flood", "other", "flood"]);
        assert_eq!((order.len(), queue.len(), queue.lanes.len()), (52, 0, 0));
    }

    #[test]
    fn room_is_made_at_the_cost_of_the_flood() {
        let mut queue = flooded();
        OTHERS.iter().for_each(|other| queue.push(other, "other"));
        (0..99).for_each(|_| assert_eq!(queue.shed(), Some("flood")));
        assert_eq!(queue.len(), 4);
    }
}
