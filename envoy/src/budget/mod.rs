//! What an Envoy has to divide between its tenants.

mod process;

pub use self::process::ProcessLimits;
