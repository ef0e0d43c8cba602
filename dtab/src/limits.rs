//! What bounds the time, memory and stack that one table can take.

/// The longest table.
pub const TEXT_BYTES: usize = 65_536;
/// The most segments in a prefix or a path of a table.
pub const PATH_SEGMENTS: usize = 32;
/// The longest segment, which is the longest hostname.
pub const SEGMENT_BYTES: usize = 253;
/// The deepest parentheses. Times [`LOOKUPS`], it bounds the recursion of binding.
pub const NESTING: usize = 8;
/// The largest weight.
pub const WEIGHT: f64 = 1e9;
/// The longest chain of lookups.
pub const LOOKUPS: usize = 100;
/// The most segments of a request's name that a result may depend on.
pub const NAME_SEGMENTS: usize = fairlead_api::tenant_cluster::NAME_SEGMENTS;
/// The most work for one evaluation or compilation. A step handles one segment, branch or port.
pub const STEPS: usize = 1_000_000;

/// A table that asks for too much.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    /// The table takes more than [`STEPS`] steps.
    #[error(
        "working out all its names takes more than {STEPS} steps. Remove rules that rewrite a name to several names \
         which are each rewritten to several again, or divide the names between Routers"
    )]
    Steps,
    /// The table depends on more than [`NAME_SEGMENTS`] segments.
    #[error(
        "its results depend on more than {NAME_SEGMENTS} segments of a request's name. Remove the rule that drops a \
         segment and leads back to itself, or shorten the prefixes"
    )]
    NameSegments,
}

/// Counts steps.
#[derive(Debug, Default)]
pub(super) struct Work {
    pub steps: usize,
}

impl Work {
    pub fn spend(&mut self, steps: usize) -> Result<(), Exceeded> {
        self.steps += steps;
        if self.steps > STEPS { Err(Exceeded::Steps) } else { Ok(()) }
    }
}
