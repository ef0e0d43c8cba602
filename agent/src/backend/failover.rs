//! The mirrors and the local Services that stand in for a Service.

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, ExportRef, Placement, Port};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::reach::{Reach, ReachOptions};
use super::{mirror, reach};
use crate::annotations::{Guard, Settings};
use crate::cache::Service;
use crate::engine::{JobContext, Reader};

/// A port that can stand in for another.
enum Standby<'a> {
    Mirror(ExportRef),
    Local(&'a Service, &'a ServicePort),
}

/// The backends of a port: its `own`, and then each usable one of the Services that are `named`. `problems` gets why
/// the others are not.
pub(crate) fn with_failover(
    cx: &JobContext,
    key: &Key,
    port: &ServicePort,
    own: Option<Target>,
    named: &[String],
    problems: &mut Vec<String>,
) -> Vec<Backend> {
    let mut ranked: Vec<_> = own.map(|target| (key.clone(), port, target)).into_iter().collect();
    for (other, standby) in standbys(cx, key, port, named, problems) {
        match standby {
            Standby::Mirror(export) => ranked.push((other, port, Target::Export(export))),
            Standby::Local(service, port) => {
                let node_local = Settings::of(&service.annotations).node_local.unwrap_or(false);
                match reach::reach(cx, &other, service, port, ReachOptions { node_local, ..ReachOptions::ANY }) {
                    Reach::By(node_port) => ranked.push((other, port, Target::NodePort(node_port))),
                    Reach::Blocked => note(problems, &other.name, "has no NodePort. See its Events"),
                    Reach::Pending => {}
                }
            }
        }
    }
    // Pods that are stopping still take connections, but the next Service should have them.
    for (service, port, target) in ranked.iter_mut().rev().skip(1) {
        match target {
            Target::NodePort(node_port) if !reach::has_pods(cx, service, port) => {
                node_port.placement = Some(Placement::default());
            }
            Target::NodePort(_) | Target::Export(_) => {}
        }
    }
    (0..).zip(ranked).map(|(priority, (.., target))| Backend { weight: 1, priority, target: Some(target) }).collect()
}

/// Adds to `problems` why some of the Services that are `named` cannot stand in for a port. It asks for no companion.
pub(super) fn review(cx: &Reader, key: &Key, port: &ServicePort, named: &[String], problems: &mut Vec<String>) {
    standbys(cx, key, port, named, problems);
}

fn standbys<'a>(
    cx: &Reader<'a>,
    key: &Key,
    port: &ServicePort,
    named: &[String],
    problems: &mut Vec<String>,
) -> Vec<(Key, Standby<'a>)> {
    let others = named.iter().filter(|name| ***name != *key.name).map(|name| key.sibling(&**name));
    let usable = |other: Key| {
        let found = standby(cx, &other, port).map_err(|cause| note(problems, &other.name, &cause)).ok()?;
        Some((other, found))
    };
    others.filter_map(usable).collect()
}

fn note(problems: &mut Vec<String>, name: &str, cause: &str) {
    let problem = format!("The annotation fairlead.dev/failover-to names {name}, which {cause}.");
    problems.extend(Some(problem).filter(|problem| !problems.contains(problem)));
}

/// The port of the Service `key` with the number of `port`, or else with its name.
fn standby<'a>(cx: &Reader<'a>, key: &Key, port: &ServicePort) -> Result<Standby<'a>, String> {
    let service = cx.service(key).ok_or("does not exist in this namespace. Create or import it, or remove the name")?;
    if service.spec.external_name.is_some() || service.of_hub {
        return Err("is neither a mirror nor a Service of this cluster's pods. Name one of those".into());
    }
    if !Guard::of_backend(service).is_open() {
        return Err("has source ranges, which a failover cannot enforce. Move them to this Service".into());
    }
    let wanted = carried_port(port).ok_or("carries only TCP and UDP")?;
    let alike = || {
        let ports = service.ports().iter().filter_map(|other| Some((other, carried_port(other)?)));
        ports.filter(|(_, carried)| carried.protocol == wanted.protocol)
    };
    let by_name = || alike().find(|(other, _)| other.name.is_some() && other.name == port.name);
    let found = alike().find(|(_, carried)| *carried == wanted).or_else(by_name);
    let (found, Port { number, .. }) =
        found.ok_or_else(|| format!("has no port {wanted}, nor one of its name. Give it one"))?;
    if mirror::mirror_of(service).is_none() {
        return Ok(Standby::Local(service, found));
    }
    let export = mirror::imported(cx, key, service)
        .ok_or("is not a mirror of anything imported. Import it, or remove the name")?;
    Ok(Standby::Mirror(ExportRef { port: number.into(), ..export }))
}
