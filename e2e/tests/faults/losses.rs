//! The hub loses objects that it stored.
