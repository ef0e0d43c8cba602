//! Puts something back when a test ends, however it ends.

use std::{panic, thread};

/// Runs a repair on drop.
#[must_use = "the repair runs when this is dropped"]
pub struct Undo<'a>(Option<Box<dyn FnOnce() + Send + 'a>>);

impl<'a> Undo<'a> {
    /// The repair may panic. That fails the test, unless it is failing already.
    pub fn by(repair: impl FnOnce() + Send + 'a) -> Self {
        Self(Some(Box::new(repair)))
    }
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        let Some(repair) = self.0.take() else { return };
        // On a thread of its own, the repair does not count as part of a panic that is under way.
        if let Err(cause) = thread::scope(|scope| scope.spawn(repair).join())
            && !thread::panicking()
        {
            panic::resume_unwind(cause);
        }
    }
}
