//! What an Envoy's process may use, as that Envoy finds out and tells the hub.

use tonic::metadata::MetadataMap;

/// What one Envoy's process may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessLimits {
    /// The process's limit on open files.
    pub descriptors: u32,
    /// The heap that the process can afford: 80% of its memory limit, or without a limit half of its machine's memory.
    pub heap_mib: u32,
}

impl ProcessLimits {
    /// Reads the headers of an xDS stream. None if the Envoy did not send them.
    pub fn read(headers: &MetadataMap) -> Option<Self> {
        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let machine = number("x-fairlead-machine-kib")?.saturating_mul(1024);
        let limit = number("x-fairlead-memory-limit").filter(|limit| *limit < machine);
        let heap = limit.map_or(machine / 2, |limit| limit / 5 * 4);
        let narrow = |value: u64| u32::try_from(value).unwrap_or(u32::MAX);
        Some(Self { descriptors: narrow(number("x-fairlead-descriptors")?), heap_mib: narrow(heap >> 20) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_follows_the_memory_limit_or_else_the_machine() {
        let mut headers = MetadataMap::new();
        let mut heap_with = |name: &'static str, value: u64| {
            headers.insert(name, value.into());
            ProcessLimits::read(&headers).map(|limits| limits.heap_mib)
        };
        assert_eq!(heap_with("x-fairlead-descriptors", 20_000), None);
        assert_eq!(heap_with("x-fairlead-machine-kib", 8 << 20), Some(4_096));
        assert_eq!(heap_with("x-fairlead-memory-limit", 1_000 << 20), Some(800));
        assert_eq!(heap_with("x-fairlead-memory-limit", 16 << 30), Some(4_096));
    }
}
