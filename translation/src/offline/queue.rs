//! The work items that are due.

use std::collections::{HashSet, VecDeque};

use crate::engine::WorkItem;

/// The work items that are due, each once, in order.
#[derive(Default)]
pub(super) struct Queue {
    order: VecDeque<WorkItem>,
    members: HashSet<WorkItem>,
}

impl Queue {
    pub fn of(work_items: Vec<WorkItem>) -> Self {
        let mut queue = Self::default();
        queue.extend(work_items);
        queue
    }

    pub fn extend(&mut self, work_items: impl IntoIterator<Item = WorkItem>) {
        self.order.extend(work_items.into_iter().filter(|work| self.members.insert(work.clone())));
    }

    /// Puts a work item first, unless it is due already. Returns whether it was put first.
    pub fn push_front(&mut self, work: WorkItem) -> bool {
        let is_new = self.members.insert(work.clone());
        if is_new {
            self.order.push_front(work);
        }
        is_new
    }

    pub fn pop(&mut self) -> Option<WorkItem> {
        let work = self.order.pop_front()?;
        self.members.remove(&work);
        Some(work)
    }
}
