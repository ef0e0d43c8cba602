//! One stream's speed while each packet between the connectors and the relays takes long.

use std::time::Duration;

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, PATIENCE, TunnelEnd, eventually};
use fairlead_pki::dial;

use super::{listener, serve_transfers};
use crate::report::{Report, note};
use crate::rig::delay::Delay;
use crate::rig::samples::Samples;
use crate::rig::transfer::Direction;
use crate::rig::{machine, transfer};
use crate::stage::Stage;

const ROUND_TRIP: Duration = Duration::from_millis(50);
const ROUNDS: usize = 5;
/// The time counts from the connect, so it includes the growth of every window.
const BYTES: usize = 400_000_000;

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let (rounds, bytes) = (stage.scaled(ROUNDS), stage.scaled(BYTES));
    let (site, server) = (stage.edge(), transfer::Server::start("edge-1", None)?);
    serve_transfers(site, "distant", "LoadBalancer", &server)?;
    let target = listener(site, "distant")?;
    eventually("the server answers", PATIENCE, || transfer::run(target, Direction::Download, 1));

    let connectors = TunnelEnd::connector(Cluster::Edge);
    let relay = dial::host_and_port(&connectors.secret("relay")?)?.0.parse()?;
    let delay = |(number, pod)| Delay::start(number, Cluster::Edge, pod, relay, ROUND_TRIP);
    let _delays = connectors.replicas().iter().enumerate().map(delay).collect::<Result<Vec<_>>>()?;
    machine::settle()?;
    let first_byte = transfer::run(target, Direction::Download, 1)?;
    ensure!(first_byte >= ROUND_TRIP, "the link has no delay: a byte came after {first_byte:?}");
    note("a new connection's first byte", format!("{first_byte:.0?}"));

    for direction in Direction::BOTH {
        let speed = |_| Ok(bytes as f64 / 1e6 / transfer::run(target, direction, bytes)?.as_secs_f64());
        let speeds = Samples((0..rounds).map(speed).collect::<Result<_>>()?);
        report.at_least(
            &format!("one {direction} with a round trip of {ROUND_TRIP:?}"),
            speeds.median(),
            40.0,
            " MB/s",
        );
    }
    site.services.delete("distant")
}
