//! The mirrors that stand in for a Service.

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, ExportRef, Placement, Port};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::{mirror, reach};
use crate::annotations::Guard;
use crate::engine::Reader;

/// The backends of a port: its `own`, and then each usable one of `mirrors`. `problems` gets why the others are not.
pub(crate) fn with_failover(
    cx: &Reader,
    key: &Key,
    port: &ServicePort,
    mut own: Option<Target>,
    mirrors: &[String],
    problems: &mut Vec<String>,
) -> Vec<Backend> {
    let mut standby = Vec::new();
    for name in mirrors {
        match export(cx, &key.sibling(&**name), port).map(Target::Export) {
            Ok(target) if own.as_ref() == Some(&target) => {}
            Ok(target) => standby.push(target),
            Err(cause) => {
                let problem = format!("The annotation fairlead.dev/failover-to names {name}, which {cause}.");
                problems.extend(Some(problem).filter(|problem| !problems.contains(problem)));
            }
        }
    }
    // No failed connection tells Envoy that a UDP port has no pod. For TCP, this spares clients the attempts.
    match &mut own {
        Some(Target::NodePort(node_port)) if !standby.is_empty() && !reach::has_pods(cx, key, port) => {
            node_port.placement = Some(Placement::default())
        }
        Some(Target::NodePort(_) | Target::Export(_)) | None => {}
    }
    let ranked = (0..).zip(own.into_iter().chain(standby));
    ranked.map(|(priority, target)| Backend { weight: 1, priority, target: Some(target) }).collect()
}

/// The mirror's port with the number of `port`, or else with its name.
fn export(cx: &Reader, mirror: &Key, port: &ServicePort) -> Result<ExportRef, String> {
    let service = cx.service(mirror).ok_or("does not exist in this namespace. Import it, or remove the name")?;
    let export =
        mirror::imported(cx, mirror, service).ok_or("is not a mirror. Name a Service imported from another cluster")?;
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
    let (_, Port { number, .. }) =
        found.ok_or_else(|| format!("has no port {wanted}, nor one of its name. Give the exported Service one"))?;
    Ok(ExportRef { port: number.into(), ..export })
}
