//! Plans one Service as an export. What it sends depends on no answer, so that a restart changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{ACCEPTED, carried_port};
use fairlead_proto::backend::Target;
use fairlead_proto::names::{DEFAULT_PEER, HUB_PEER};
use fairlead_proto::put::Object;
use fairlead_proto::{Export, ExportedName, ExportedPort, Kind, Port, Reason, names, validate};
use fairlead_runtime::Key;

use super::naming::NameClaim;
use super::status::{ExportAnswer, Outcome};
use super::{management, set};
use crate::annotations::Guard;
use crate::backend::mirror::mirror_of;
use crate::backend::tunnel::Peers;
use crate::cache::Service;
use crate::catalog::{Answer, Id};
use crate::engine::{Job, JobContext, Reader};
use crate::notice::{Notice, condition};
use crate::{backend, engine};

pub const JOB: Job = Job::new("export", run);

type Names<'a> = BTreeMap<&'a str, Result<&'a Key, Notice>>;

fn run(cx: &JobContext, key: &Key) {
    if !cx.exists::<Service>(key) {
        return;
    }
    let home = &*cx.options().pod.namespace;
    let admins = set::in_force(cx, home);
    if admins.is_empty() {
        return;
    }
    let delegated = if *key.namespace == *home { Vec::new() } else { set::in_force(cx, &key.namespace) };
    let origin = |uid: &str| engine::origin("Service", key, uid);
    let id = || (Kind::Export, names::export(&origin("")));
    let readable = admins.iter().chain(&delegated).all(|set| set.rules.is_some());
    let Some(service) = cx.service(key).filter(|_| readable) else {
        return hold(cx, key, id());
    };
    let claim = NameClaim::of(key, service, &admins, &delegated);
    if claim.by_peer.is_empty() || service.deleting {
        return;
    }
    if let Some(notice) = made_by_fairlead(service) {
        // A wildcard does not mean such Services, so only a rule that names one hears about it.
        let named = claim.by_peer.values().filter(|selection| selection.found.by_name);
        return named.for_each(|selection| cx.out.publish(&selection.set, Outcome::refused(key, &notice)));
    }
    let refuse = |notice: Notice| {
        claim.by_peer.values().for_each(|selection| cx.out.publish(&selection.set, Outcome::refused(key, &notice)));
    };
    let mut export = match describe(service) {
        Ok(export) => Export { origin: Some(origin(&service.revision.uid)), ..export },
        Err(notice) => return refuse(notice),
    };
    if !claim.submit(cx) {
        return cx.out.mark_incomplete();
    }
    let names = claim.judge(cx);
    export.names = entries(&names);
    if export.names.is_empty() {
        return report(cx, key, &claim, &names, &ExportAnswer::default());
    }

    let id = id();
    let mut answered = hub_answer(cx, &id);
    let peers = export.names.iter().map(|(peer, exported)| (peer.clone(), !exported.name.is_empty())).collect();
    reach(cx, key, &mut export.ports, answered.importers.as_deref(), Some(&peers));
    if let Err(cause) = validate::export(&export) {
        return refuse(Notice::warning(Reason::InvalidService, format!("The hub would refuse it: {cause}.")));
    }
    if let Some(Ok(name)) = names.get(HUB_PEER).or(names.get(DEFAULT_PEER)) {
        management::plan(cx, name, service.created, &export.ports, &mut answered);
    }
    report(cx, key, &claim, &names, &answered);
    cx.out.set_desired(id, Object::Export(export), service.created, Vec::new());
}

/// Keeps what the hub has, and the way to its pods. A companion's NodePorts could otherwise go to another Service.
fn hold(cx: &JobContext, key: &Key, id: Id) {
    if let Some(Ok(mut export)) = cx.service(key).map(|service| describe(service)) {
        reach(cx, key, &mut export.ports, None, None);
    }
    cx.out.keep_last(id);
    management::hold(cx, key);
    // The load balancer for the peer `hub` is named after the alias, if there was one.
    cx.out.mark_incomplete();
}

/// Refuses a Service that Fairlead made. Clusters that export everything to each other would mirror mirrors for ever.
fn made_by_fairlead(service: &Service) -> Option<Notice> {
    let (reason, message) = if mirror_of(service).is_some() {
        (Reason::Mirror, "A mirror is never exported. Export its Service from the cluster that has it.")
    } else if service.companion_of.is_some() {
        (Reason::Companion, "A companion is never exported. Export the Service that it stands beside.")
    } else if service.of_hub {
        (Reason::HubService, "The Services of a hub are never exported, since it would depend on itself.")
    } else {
        return None;
    };
    Some(Notice::warning(reason, message))
}

fn describe(service: &Service) -> Result<Export, Notice> {
    if service.spec.type_.as_deref() == Some("ExternalName") {
        let message =
            "An ExternalName Service has no endpoints for the hub to reach. Create it in the importer instead.";
        return Err(Notice::warning(Reason::ExternalName, message));
    }
    if !Guard::of_backend(service).is_open() {
        let message = "An annotation gives it source ranges, which Fairlead cannot enforce for an importer's clients. \
                       Move them to loadBalancerSourceRanges or to its routes, or export another Service.";
        return Err(Notice::warning(Reason::UnenforceableGuard, message));
    }
    let ports = service.ports().iter().filter_map(|port| {
        let Port { number, protocol } = carried_port(port)?;
        Some(ExportedPort {
            name: port.name.clone().unwrap_or_default(),
            port: number.into(),
            protocol: protocol.into(),
            app_protocol: port.app_protocol.clone().unwrap_or_default(),
            node_port: None,
            tunnel: None,
        })
    });
    let export = Export { labels: service.labels.clone(), ports: ports.collect(), ..Default::default() };
    if export.ports.is_empty() {
        return Err(Notice::warning(
            Reason::NoPorts,
            "Fairlead carries TCP and UDP, and it has no port of either. Add one.",
        ));
    }
    Ok(export)
}

/// The exported name for each peer that differs from the rest, so that a set for one peer changes few exports.
fn entries(names: &Names) -> BTreeMap<String, ExportedName> {
    let name_for = |peer: &str| names.get(peer).and_then(|name| name.as_ref().ok()).copied();
    let entry = |name: Option<&Key>| {
        let Key { namespace, name } = name.cloned().unwrap_or_default();
        ExportedName { namespace: namespace.to_string(), name: name.to_string() }
    };
    let usual = name_for(DEFAULT_PEER);
    let peers = names.keys().filter(|peer| name_for(peer) != if **peer == DEFAULT_PEER { None } else { usual });
    peers.map(|peer| ((*peer).to_owned(), entry(name_for(peer)))).collect()
}

fn hub_answer(cx: &Reader, id: &Id) -> ExportAnswer {
    let answer = cx.answer(id);
    let importers = match answer {
        Some(Answer::Status(status)) => Some(status.importers.clone()),
        _ => None,
    };
    // The set's status explains `NoPeer` from Peering, and `NameTaken` passes once both Services are planned.
    let objection = answer.map(|answer| objection(answer, &[Reason::NoPeer, Reason::NameTaken]));
    ExportAnswer { importers, objection }
}

/// Why the hub does not accept an object, unless for one of the `expected` reasons.
pub fn objection(answer: &Answer, expected: &[Reason]) -> Option<String> {
    match answer {
        Answer::Refusal(refusal) => Some(refusal.message.clone()),
        Answer::Status(status) => {
            let refused = condition(status, ACCEPTED).filter(|accepted| !accepted.holds)?;
            (!expected.contains(&Reason::parse(&refused.reason))).then(|| refused.message.clone())
        }
    }
}

/// Fills in the way to each port. It is opened only for an importer, and stays until the hub says that there is none.
fn reach(cx: &JobContext, key: &Key, ports: &mut [ExportedPort], importers: Option<&[String]>, peers: Option<&Peers>) {
    for port in ports {
        let Ok(number) = port.port.try_into() else { continue };
        let find = |ask: bool| backend::exported(cx, key, Port { number, protocol: port.protocol() }, ask, peers);
        let way = match importers {
            Some(importers) => find(!importers.is_empty()),
            None => find(false).and_then(|_| find(true)),
        };
        match way {
            Some(Target::NodePort(node_port)) => port.node_port = Some(node_port),
            Some(Target::Tunnel(tunnel)) => port.tunnel = Some(tunnel),
            Some(Target::Export(_)) | None => {}
        }
    }
}

fn report(cx: &JobContext, key: &Key, claim: &NameClaim, names: &Names, answered: &ExportAnswer) {
    for set in claim.by_peer.values().map(|selection| &selection.set).collect::<BTreeSet<_>>() {
        let decides = |peer: &str| claim.selection(peer).is_some_and(|selection| selection.set == *set);
        let mut results = names.iter().filter(|(peer, _)| decides(peer)).map(|(_, name)| name);
        let importers =
            answered.importers.as_ref().map(|all| all.iter().filter(|peer| decides(peer)).cloned().collect());
        let outcome = Outcome {
            service: key.clone(),
            exported_as: results.clone().find_map(|name| name.as_ref().ok()).map(|name| (*name).clone()),
            refusal: results.find_map(|name| name.as_ref().err()).cloned(),
            answered: ExportAnswer { importers, objection: answered.objection.clone() },
        };
        cx.out.publish(set, outcome);
    }
}
