//! Keeps test traffic in the lab. From outside, a packet to a lab address would take the machine's default route.

use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use parking_lot::Mutex;

use crate::plan;
use crate::plan::Family;

/// The lab's state. It exists only in the lab's mount namespace, as do the hosts in [`HOSTS`].
pub const STATE: &str = "/run/fairlead";
pub(crate) const HOSTS: &str = "/run/netns";

static POD_NETWORKS: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

/// Panics unless this thread is on a host of the lab and `target` is one of the lab's addresses.
/// Call it before sending anything by other means than a [`Probe`](crate::Probe).
#[track_caller]
pub fn permit(target: IpAddr) {
    assert!(is_lab_address(target), "refusing to send to {target}, which is not an address of the lab");
    require_inside();
}

/// Panics unless this thread is on a host of the lab.
#[track_caller]
pub fn require_inside() {
    assert!(is_inside(), "not inside the lab: run these tests with `e2e/lab test`");
}

/// Counts the network of one of the lab's pods as inside.
pub(crate) fn admit_pod_network(path: &Path) {
    POD_NETWORKS.lock().extend(identify(path));
}

fn is_lab_address(target: IpAddr) -> bool {
    plan::range("lab", Family::of(target)).contains(&target)
}

fn is_inside() -> bool {
    let Some(own) = identify(Path::new("/proc/thread-self/ns/net")) else { return false };
    let mut hosts = fs::read_dir(HOSTS).into_iter().flatten().flatten();
    Path::new(STATE).join("inside").exists()
        && (hosts.any(|host| identify(&host.path()) == Some(own)) || POD_NETWORKS.lock().contains(&own))
}

fn identify(namespace: &Path) -> Option<(u64, u64)> {
    fs::metadata(namespace).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_planned_ranges_are_lab_addresses() {
        for family in Family::BOTH {
            assert!(is_lab_address(plan::address("hub-1", family)));
        }
        for outside in ["192.0.2.1", "2001:db8::1", "127.0.0.1", "10.112.0.0"] {
            assert!(!is_lab_address(outside.parse().unwrap()), "{outside}");
        }
    }

    #[test]
    #[should_panic(expected = "not inside the lab")]
    fn a_lab_address_is_refused_from_outside() {
        permit(plan::address("hub-1", Family::V4));
    }
}
