//! Traffic from a real Envoy through real relays and connectors to servers in place of pods.

mod checks;
mod datagrams;
mod faults;
mod half_close;
mod imports;
mod isolation;
mod requests;
mod streams;

use std::collections::BTreeSet;

use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, ExportRef};

use super::rig::model::Model;
use super::rig::peers;
use super::rig::tunnel::Service;

/// Runs the pods of `service` that have these numbers. Each gives its number as its name, over TCP and UDP.
async fn run_pods(service: &Service, pods: impl IntoIterator<Item = u8>) {
    peers::servers(service.pod_port, pods).await;
}

/// A tenant's checks go to a socket that is named after it, and tests run side by side.
fn with_own_tenant(service: &Service, protocol: &str) -> Model {
    let mut model = Model { tenant: format!("t{}", service.pod_port), ..service.balancer(protocol) };
    service.announce(&mut model, &format!("t{}", service.pod_port));
    model
}

fn distinct(names: impl IntoIterator<Item = String>) -> String {
    names.into_iter().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

/// The port 80 of what the tenant `west` exports as `name`.
fn import(name: &str, priority: u32) -> Backend {
    let export = ExportRef { exporter: "west".into(), namespace: "shop".into(), name: name.into(), port: 80 };
    Backend { weight: 1, priority, target: Some(Target::Export(export)) }
}
