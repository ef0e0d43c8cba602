//! Waits for traffic to flow, or to stop. Each hub node learns of a change on its own, so each is asked.

use std::time::Duration;

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Connection, Identity, PATIENCE, Probe, eventually};

/// For an attempt that is repeated, or should fail. A dropped packet costs all of it.
pub const BRIEF: Duration = Duration::from_secs(1);
/// For an attempt that must not fail, however busy the machine is.
pub const AMPLE: Duration = Duration::from_secs(20);

/// [`Probe::tcp`] or [`Probe::udp`].
pub type Ask = fn(&Probe) -> Result<Identity>;
pub const TCP: &[Ask] = &[Probe::tcp];
pub const UDP: &[Ask] = &[Probe::udp];
pub const TCP_AND_UDP: &[Ask] = &[Probe::tcp, Probe::udp];

/// The same probe through each hub node.
pub fn entrances(probe: Probe) -> impl Iterator<Item = Probe> {
    Cluster::Hub.nodes().into_iter().map(move |node| probe.via(node))
}

/// Waits until the echo pods of this name answer through each hub node.
#[track_caller]
pub fn await_answers(probe: Probe, protocols: &[Ask], name: &str) {
    for probe in entrances(probe) {
        await_answers_to(probe, protocols, name);
    }
}

/// Like [`await_answers`], from the probe's own source address.
#[track_caller]
pub fn await_answers_to(probe: Probe, protocols: &[Ask], name: &str) {
    for ask in protocols {
        eventually(&format!("{name} answers {probe:?}"), PATIENCE, || {
            let answer = ask(&probe.timeout(BRIEF))?;
            ensure!(answer.name == name, "{answer:?}");
            Ok(())
        });
    }
}

/// Waits until the probe gets no answer.
#[track_caller]
pub fn await_silence(probe: Probe, protocols: &[Ask]) {
    for ask in protocols {
        eventually(&format!("nothing answers {probe:?}"), PATIENCE, || {
            let answer = ask(&probe.timeout(BRIEF));
            ensure!(answer.is_err(), "{answer:?}");
            Ok(())
        });
    }
}

/// Waits until a connection reaches a pod, and keeps it.
#[track_caller]
pub fn hold(probe: Probe) -> Connection {
    eventually(&format!("{probe:?} connects"), PATIENCE, || probe.hold())
}

/// Who answers a number of attempts, all of which must succeed.
pub fn sample(probe: Probe, ask: Ask, attempts: usize) -> Result<Vec<Identity>> {
    (0..attempts).map(|_| ask(&probe)).collect()
}

/// How many of the answers came from a node.
pub fn from_node(answers: &[Identity], node: &str) -> usize {
    answers.iter().filter(|answer| answer.node == node).count()
}
