//! What scenarios share. Each asks for what it needs, so any can run alone and none repeats another's set-up.

use anyhow::{Result, ensure};
use fairlead_api::PoolForwarding;
use fairlead_e2e::Cluster;

use crate::fleet::Fleet;
use crate::forwarding;
use crate::site::Site;

/// The load balancers, and the routes, of a hub at full size.
pub const FULL: usize = 5_000;

/// The milliseconds that a new Service takes.
#[derive(Clone, Copy)]
pub struct Medians {
    pub served: f64,
    pub first_byte: f64,
}

pub struct Stage {
    scale: f64,
    fleet: Option<Fleet>,
    east: Option<Site>,
    west: Option<Site>,
    edge: Option<Site>,
    forwarding: PoolForwarding,
    /// What a Service takes among ten, for each way of forwarding that has been measured.
    pub among_ten: Vec<(PoolForwarding, Medians)>,
}

impl Stage {
    pub fn new(scale: f64) -> Self {
        Self {
            scale,
            fleet: None,
            east: None,
            west: None,
            edge: None,
            forwarding: PoolForwarding::KubeProxy,
            among_ten: Vec::new(),
        }
    }

    /// What stands for `count` at this scale.
    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(count.min(3))
    }

    /// The namespace in `east`, which has a Proxy to itself.
    pub fn east(&mut self) -> &mut Site {
        self.east.get_or_insert_with(|| Site::open(Cluster::East))
    }

    /// The namespace in `west`, which shares its Proxy with the fleet.
    pub fn west(&mut self) -> &mut Site {
        self.west.get_or_insert_with(|| Site::open(Cluster::West))
    }

    /// The namespace in `edge`, which is reached by tunnel and has a Proxy to itself.
    pub fn edge(&mut self) -> &mut Site {
        self.edge.get_or_insert_with(|| Site::open(Cluster::Edge))
    }

    /// Removes what `east` holds, so that the hub's figures are those of the fleet.
    pub fn vacate_east(&mut self) -> Result<()> {
        self.east.as_mut().map_or(Ok(()), Site::clear)
    }

    /// Has all Proxies forward in this way.
    pub fn forward_by(&mut self, forwarding: PoolForwarding) -> Result<()> {
        if std::mem::replace(&mut self.forwarding, forwarding) != forwarding {
            forwarding::switch(forwarding)?;
            self.fleet.iter().for_each(Fleet::await_traffic);
        }
        Ok(())
    }

    /// The fleet, grown to what stands for `size` load balancers and as many routes.
    pub fn fleet(&mut self, size: usize) -> Result<&mut Fleet> {
        self.vacate_east()?;
        let (node_port, each) = (self.west().node_port, self.scaled(FULL).min(Fleet::EACH));
        let tenants = self.scaled(size).div_ceil(each);
        let fleet = self.fleet.get_or_insert_with(|| Fleet::new(each, node_port));
        fleet.grow(tenants)?;
        Ok(fleet)
    }

    pub fn forwarding(&self) -> PoolForwarding {
        self.forwarding
    }

    pub fn require_no_fleet(&self) -> Result<()> {
        ensure!(self.fleet.is_none(), "it needs a hub without the fleet: name it before those that build one");
        Ok(())
    }

    pub fn require_untouched(&self) -> Result<()> {
        let sites = [&self.east, &self.west, &self.edge];
        ensure!(sites.into_iter().all(Option::is_none), "it needs an empty hub: name it first");
        Ok(())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.fleet = None;
        if let Err(error) = self.forward_by(PoolForwarding::KubeProxy) {
            eprintln!("the Proxies go on using the forwarder: {error:#}");
        }
    }
}
