//! What passes and what does not.
