//! Reads the annotations that several sources share. A value that cannot be read gives a notice with its remedy.

pub(crate) mod address;
pub(crate) mod findings;
pub mod guard;
pub(crate) mod selector;
pub(crate) mod service;
pub(crate) mod spelling;
pub(crate) mod values;
