//! The receiving half of a stream: its bytes, and the window that limits them.
//!
//! The window doubles whenever the reader has run dry while the sender waited for credit, and shrinks while the
//! reader stays behind. So it follows what the link's round trip needs, with no clock, and a slow client holds little.

use std::collections::VecDeque;

use super::budget::Budget;
use super::frame::{MAX_DATA, Violation};

/// The credit that each direction of a stream starts with.
pub const FIRST_WINDOW: usize = 128 * 1024;
/// It lets one stream carry over 100 MB/s on a link with a round trip of 50 ms.
const LARGEST_WINDOW: usize = 8 * 1024 * 1024;
/// Smaller pieces are joined, so that small frames cost no more memory or writes than large ones.
const JOINED_BYTES: usize = MAX_DATA;

/// The window always equals the sender's credit, the backlog and what is owed, together.
#[derive(Debug)]
pub struct Inbox {
    pieces: VecDeque<Vec<u8>>,
    /// The bytes in `pieces`, and those that the reader has taken and not passed on.
    backlog: usize,
    taken: usize,
    window: usize,
    /// What the sender may still send, counting the credit that is on its way there.
    credit: usize,
    /// The credit that the sender has yet to be given.
    owed: usize,
    /// Whether the sender has run out of credit since the reader last ran dry or fell behind.
    sender_waited: bool,
    /// The bytes that the reader has passed on since it last ran dry.
    since_dry: usize,
}

impl Default for Inbox {
    fn default() -> Self {
        let (pieces, backlog, taken, owed, sender_waited, since_dry) = Default::default();
        Self { pieces, backlog, taken, window: FIRST_WINDOW, credit: FIRST_WINDOW, owed, sender_waited, since_dry }
    }
}

impl Inbox {
    /// Keeps the bytes of a frame, and says whether the budget had room for them.
    pub fn push(&mut self, bytes: &[u8], was_last_credit: bool, budget: &Budget) -> Result<bool, Violation> {
        self.credit = self.credit.checked_sub(bytes.len()).ok_or(Violation("it has sent more than its credit"))?;
        if !budget.take_buffer(bytes.len(), self.backlog >= FIRST_WINDOW / 2) {
            return Ok(false);
        }
        self.backlog += bytes.len();
        self.sender_waited |= was_last_credit;
        match self.pieces.back_mut().filter(|last| last.len() + bytes.len() <= JOINED_BYTES) {
            Some(last) => last.extend_from_slice(bytes),
            None if bytes.is_empty() => {}
            None => self.pieces.push_back(bytes.to_vec()),
        }
        Ok(true)
    }

    /// Notes that the reader has passed on what it took, and takes the next piece. Also returns the credit to send.
    pub fn pop(&mut self, budget: &Budget) -> (Option<Vec<u8>>, usize) {
        let passed_on = std::mem::take(&mut self.taken);
        budget.return_buffer(passed_on);
        self.backlog -= passed_on;
        self.owed += passed_on;
        let mut has_grown = false;
        self.since_dry = if self.backlog == 0 { 0 } else { self.since_dry.saturating_add(passed_on) };
        // A whole window can arrive at once, so a backlog shows a slow reader only once it has outlasted one.
        if self.backlog > self.window / 2 && self.since_dry > self.window {
            let less = (passed_on / 2).min(self.window - FIRST_WINDOW);
            budget.return_growth(less);
            (self.window, self.owed, self.sender_waited) = (self.window - less, self.owed - less, false);
        } else if self.backlog == 0 && std::mem::take(&mut self.sender_waited) {
            let more = budget.take_growth(self.window.min(LARGEST_WINDOW - self.window));
            (self.window, self.owed, has_grown) = (self.window + more, self.owed + more, true);
        }
        let credit = if has_grown || self.owed >= self.window / 4 { std::mem::take(&mut self.owed) } else { 0 };
        self.credit += credit;
        let piece = self.pieces.pop_front();
        self.taken = piece.as_ref().map_or(0, Vec::len);
        (piece, credit)
    }

    /// Drops the bytes, and gives the budget back all that the stream has of it.
    pub fn release(&mut self, budget: &Budget) {
        let Self { backlog, window, .. } = std::mem::take(self);
        budget.return_buffer(backlog);
        budget.return_growth(window - FIRST_WINDOW);
    }

    #[cfg(test)]
    pub fn window(&self) -> usize {
        self.window
    }
}
