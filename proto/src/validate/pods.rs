//! Pod sets.

use super::Checked;
use super::field::{distinct, each, ip, origin, present, quoted, storable, within};
use crate::{Pod, PodSet, Port, limits};

/// Checks a pod set. Nothing in the management cluster dials its addresses, so any will do.
pub fn pod_set(set: &PodSet) -> Checked {
    origin(present("origin", &set.origin)?)?;
    each("pods", &set.pods, limits::PODS, pod)?;
    distinct("pods", set.pods.iter().map(|pod| &pod.address))?;
    storable(set)
}

fn pod(pod: &Pod) -> Checked {
    ip(&pod.address)?;
    within("the number of missing ports", pod.missing_ports.len(), 0..=limits::LISTENERS)?;
    for port in &pod.missing_ports {
        require!(Port::parse(port).is_some(), "{} must be a port such as 80/TCP", quoted(port));
    }
    Ok(())
}
