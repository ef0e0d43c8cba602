//! Reads the annotations that several sources share. A value that cannot be read gives a notice with its remedy.

pub(crate) mod address;
pub(crate) mod findings;
pub(crate) mod foreign;
pub mod guard;
pub(crate) mod hostnames;
pub(crate) mod metallb;
pub(crate) mod selector;
pub(crate) mod service;
pub(crate) mod spelling;
pub(crate) mod trusted_proxies;
pub(crate) mod values;
pub(crate) use self::address::UnreadableSettings;
pub(crate) use self::findings::Findings;
pub(crate) use self::guard::Guard;
pub(crate) use self::service::{Settings, forwarded_annotations};
pub(crate) use self::values::Parsed;
