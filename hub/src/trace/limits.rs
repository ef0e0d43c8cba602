//! Finds the ports and backends at which Envoy refuses connections or requests because a limit is reached.

use std::collections::BTreeMap;

use fairlead_proto::Overflow;

use super::probe::Reading;

const OVERFLOWS: usize = 64;

/// The refusals that each pair of readings, taken before and after a while, shows to have happened meanwhile.
/// Requests that waited all that while, with no connection opened for them, count too.
pub fn overflows(windows: &[(Reading, Reading)]) -> Vec<Overflow> {
    let mut refused = BTreeMap::new();
    for (before, after) in windows {
        for (counted, counts) in after {
            let earlier = before.get(counted).copied().unwrap_or_default();
            let held_back = if counts.connects == earlier.connects { counts.waiting.min(earlier.waiting) } else { 0 };
            let more = counts.refusals.saturating_sub(earlier.refusals) + held_back;
            if more > 0 {
                *refused.entry(counted).or_insert(0) += more;
            }
        }
    }
    let overflow = |(counted, refused): (&fairlead_envoy::StatsName, u64)| {
        let (origin, port) = counted.place().unzip();
        Overflow { origin, port: port.unwrap_or_default(), refused }
    };
    refused.into_iter().take(OVERFLOWS).map(overflow).collect()
}
