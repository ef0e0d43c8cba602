//! What surrounds every fault: traffic and changes in both tenants during it, and an audit after it.

mod audit;
mod site;
mod sweep;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::ensure;
use fairlead_e2e::{Cluster, Connection, Controller, Load, PATIENCE, eventually};

use self::audit::Place;
pub use self::site::{PORT, Site};
use crate::fleet::Fleet;

/// A Service under traffic in each tenant.
pub struct Frame {
    loads: RefCell<Vec<Load>>,
    held: RefCell<Vec<Connection>>,
    /// Where each Service was first seen, by its UID.
    places: RefCell<BTreeMap<String, Place>>,
    pub sites: [Site; 2],
}

impl Frame {
    pub fn begin(label: &str) -> Self {
        let began = Instant::now();
        let pass = sweep::Pass::next();
        let sites = at_once(Cluster::TENANTS, |tenant| Site::new(tenant, label));
        let (loads, held, places) = Default::default();
        let frame = Self { loads, held, places, sites };
        frame.settle();
        // A `deploy` just before may have changed Envoy's pod.
        for fleet in Fleet::BOTH {
            eventually("the fleet is at rest", PATIENCE, || {
                ensure!(fleet.reason()? == "Serving", "{fleet:?} is not");
                fleet.rolled_out()
            });
        }
        pass.await_end();
        frame.loads.replace(frame.start_loads());
        frame.hold_connections();
        println!("ready after {:.1?}", began.elapsed());
        frame
    }

    /// Runs `fault` while Services change. Then no request may have failed, and all must come to agree.
    pub fn step<T>(&self, name: &str, fault: impl FnOnce(&Self) -> T) -> T {
        println!("step: {name}");
        let began = Instant::now();
        let outcome = thread::scope(|scope| {
            let _running = self.sites.each_ref().map(|site| {
                let (running, stopped) = mpsc::channel();
                scope.spawn(move || site.churn(&stopped));
                running
            });
            fault(self)
        });
        let ended = began.elapsed();
        self.settle();
        self.check_clients(self.start_loads());
        println!("  took {ended:.1?}, and {:.1?} to settle", began.elapsed() - ended);
        outcome
    }

    /// Runs the part of a fault that is allowed to cost traffic. New clients start as soon as it returns.
    pub fn without_clients<T>(&self, harm: impl FnOnce() -> T) -> T {
        self.check_clients(Vec::new());
        self.held.take();
        let outcome = harm();
        self.loads.replace(self.start_loads());
        self.hold_connections();
        outcome
    }

    /// Runs a fault that is allowed to close open connections, but not to fail new ones.
    pub fn without_held_connections<T>(&self, harm: impl FnOnce() -> T) -> T {
        self.held.take();
        let outcome = harm();
        self.hold_connections();
        outcome
    }

    /// Shows that the whole control plane works now, whatever fault is in force.
    pub fn serve_new_services(&self) {
        at_once(self.sites.each_ref(), Site::serve_new_service);
    }

    fn settle(&self) {
        for controller in Controller::ALL {
            controller.replicas();
        }
        // After their API server was down, kubelet and kube-proxy may each back off for a minute.
        let places = eventually("the hub and Envoy agree with the tenants", 3 * PATIENCE, || audit::all(&self.sites));
        let mut known = self.places.borrow_mut();
        for (uid, place) in places {
            assert_eq!(*known.entry(uid).or_insert_with(|| place.clone()), place, "a Service has moved");
        }
        sweep::assert_no_lost_wake_up();
    }

    fn start_loads(&self) -> Vec<Load> {
        let start = |site: &Site| {
            let (tenant, mut probes) = (site.tenant(), site.probes().into_iter().cycle());
            Load::start(move || site::ask(tenant, probes.next().expect("a cycle has no end")))
        };
        self.sites.iter().map(start).collect()
    }

    fn hold_connections(&self) {
        let probes = self.sites.iter().flat_map(Site::probes);
        self.held.replace(probes.map(|probe| probe.hold().expect("a connection opens")).collect());
    }

    /// The next loads run already, so that no moment goes unwatched.
    fn check_clients(&self, next: Vec<Load>) {
        self.loads.replace(next).into_iter().for_each(|load| load.finish().assert_no_failures());
        self.held.borrow().iter().for_each(Connection::assert_open);
    }
}

/// Does the same to several things, each on a thread of its own.
pub fn at_once<I: Send, T: Send, const N: usize>(inputs: [I; N], work: impl Fn(I) -> T + Sync) -> [T; N] {
    let work = &work;
    thread::scope(|scope| {
        let threads = inputs.map(|input| scope.spawn(move || work(input)));
        threads.map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

/// Runs `meanwhile`, and returns no sooner than every Lease and keepalive can have run out.
pub fn outlast_timeouts(meanwhile: impl FnOnce()) {
    let until = Instant::now() + Duration::from_secs(13);
    meanwhile();
    thread::sleep(until.saturating_duration_since(Instant::now()));
}
