//! The mirrors and the local Services that stand in for a Service.

use fairlead_api::tenant_cluster::{PortRef, carried_port};
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, ExportRef, Placement, Reason};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::alias::Located;
use super::reach::{Reach, ReachOptions};
use super::tunnel::pod_set;
use super::{alias, mirror, node_port, reach};
use crate::annotations::Settings;
use crate::engine::{JobContext, Reader};

/// A port that can stand in for another.
enum Standby<'a> {
    Mirror(ExportRef),
    Local(Box<Located<'a>>),
}

/// The backends of a port: its `own`, and then each usable one of the Services that are `named`. `problems` gets why
/// the others are not. The standbys take the transport that `options` have led to for the port itself.
pub(crate) fn with_failover(
    cx: &JobContext,
    (key, port): (&Key, &ServicePort),
    own: Option<Target>,
    named: &[String],
    options: ReachOptions,
    problems: &mut Vec<String>,
) -> Vec<Backend> {
    let mut ranked: Vec<_> = own.map(|target| (key.clone(), port.clone(), target)).into_iter().collect();
    for (other, standby) in standbys(cx, key, port, named, problems) {
        let located = match standby {
            Standby::Mirror(export) => {
                ranked.push((other, port.clone(), Target::Export(export)));
                continue;
            }
            Standby::Local(located) => *located,
        };
        // An alias may lead to a Service that is in the list already.
        if ranked.iter().any(|(earlier, port, _)| *earlier == located.key && port.port == located.port.port) {
            continue;
        }
        let node_local = Settings::of(&located.service.annotations).node_local.unwrap_or(false);
        let options = ReachOptions { node_local, within: None, ..options };
        match reach::reach(cx, &located.key, located.service, &located.port, options) {
            Reach::By(target) => ranked.push((located.key, located.port, target)),
            Reach::Blocked => note(problems, &other.name, "has no NodePort. See its Events"),
            Reach::Refused(notice) => note(problems, &other.name, &unusable(&notice.message)),
            Reach::Undecided => cx.out.mark_incomplete(),
            Reach::Pending => {}
        }
    }
    // Pods that are stopping still take connections, but the next Service should have them.
    let last = ranked.pop();
    ranked.retain_mut(|(service, port, target)| match target {
        Target::NodePort(node_port) if !node_port::has_pods(cx, service, port) => {
            node_port.placement = Some(Placement::default());
            true
        }
        Target::Tunnel(_) => !pod_set::is_stopping(cx, service),
        Target::NodePort(_) | Target::Export(_) => true,
    });
    let targets = ranked.into_iter().chain(last).map(|(.., target)| Some(target));
    (0..).zip(targets).map(|(priority, target)| Backend { weight: 1, priority, target }).collect()
}

/// Adds to `problems` why some of the Services that are `named` cannot stand in for a port. It asks for no companion.
pub(crate) fn review(cx: &Reader, key: &Key, port: &ServicePort, named: &[String], problems: &mut Vec<String>) {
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

fn unusable(sentences: &str) -> String {
    format!("cannot be used. {}", sentences.trim_end_matches('.'))
}

fn note(problems: &mut Vec<String>, name: &str, cause: &str) {
    let problem = format!("The annotation fairlead.dev/failover-to names {name}, which {cause}.");
    problems.extend(Some(problem).filter(|problem| !problems.contains(problem)));
}

/// The port of the Service `key` with the number of `port`, or else with its name.
fn standby<'a>(cx: &Reader<'a>, key: &Key, port: &ServicePort) -> Result<Standby<'a>, String> {
    let Some(service) = cx.service(key) else {
        carried_port(port).inspect(|it| cx.note_missing_port(key, PortRef::Number(it.number.into()), it.protocol));
        return Err("does not exist in this namespace. Create or import it, or remove the name".into());
    };
    if service.of_hub {
        return Err("is neither a mirror nor a Service of this cluster's pods. Name one of those".into());
    }
    if !super::guard(cx, key).is_open() {
        return Err("has source ranges, which a failover cannot enforce. Move them to this Service".into());
    }
    let wanted = carried_port(port).ok_or("carries only TCP and UDP")?;
    let locate = |port| alias::locate(cx, key, port, wanted.protocol);
    let by_name = |cause| port.name.as_deref().and_then(|name| locate(PortRef::Name(name)).ok()).ok_or(cause);
    let located = locate(PortRef::Number(wanted.number.into())).or_else(by_name).map_err(|cause| {
        match service.external_name().is_none() && cause.reason == Reason::BackendNotFound {
            true => format!("has no port {wanted}, nor one of its name. Give it one"),
            false => unusable(&cause.message),
        }
    })?;
    if mirror::mirror_of(located.service).is_none() {
        return Ok(Standby::Local(Box::new(located)));
    }
    let export = mirror::imported(cx, &located.key, located.service)
        .ok_or("is not a mirror of anything imported. Import it, or remove the name")?;
    Ok(Standby::Mirror(ExportRef { port: located.carried.number.into(), ..export }))
}
