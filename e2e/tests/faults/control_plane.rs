//! No failure of the control plane alone fails a request, moves an address or restarts an Envoy.

use crate::catalogue::{Entry, FREEZES, KILLS, PARTITIONS};
use crate::fleet;
use crate::frame::Frame;

#[test]
fn killed_controllers_cost_no_request() {
    survive("kills", &KILLS);
}

#[test]
fn frozen_controllers_cost_no_request_and_do_no_harm_when_they_wake() {
    survive("freezes", &FREEZES);
}

#[test]
fn lost_packets_and_api_servers_cost_no_request() {
    survive("partitions", &PARTITIONS);
}

fn survive(label: &str, faults: &[Entry]) {
    let frame = Frame::begin(label);
    let envoys = fleet::envoy_processes();
    for (name, fault) in faults {
        frame.step(name, fault);
        assert_eq!(fleet::envoy_processes(), envoys);
    }
}
