//! The status of an Export. Its importers tell the exporter's agent whether it needs a NodePort.

use fairlead_api::{Export, ExportStatus, names};
use fairlead_proto::Reason;
use fairlead_proto::names::HUB_PEER;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{AllowedActions, Controller, Task, Wakeups};
use crate::changes::{Change, Update};
use crate::controllers::Reconciler;

/// Keeps the status of each Export.
#[derive(Default)]
pub struct ExportController;

impl Controller for ExportController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let exports = &wakeups.crds.exports;
        match change {
            Change::Export(export @ Update { key, .. }) => {
                export
                    .names()
                    .iter()
                    .for_each(|name| wakeups.now(Task::Export, exports.index.claiming(&key.namespace, name)));
                wakeups.now(Task::Export, [key.clone()]);
            }
            Change::Importers { namespace, name } => wakeups.now(Task::Export, exports.index.claiming(namespace, name)),
            Change::Resync(namespace) => wakeups.now(Task::Export, exports.keys_in(namespace)),
            _ => {}
        }
    }
}

impl Reconciler<'_, ExportController> {
    pub(super) fn export(&mut self, key: &Key) {
        let crds = self.crds;
        let (AllowedActions::Full(policy), Some(record)) =
            (self.allowed_actions(&key.namespace), crds.exports.get(key))
        else {
            return;
        };
        let (mut importers, mut offered, mut taken) = (Vec::new(), false, None);
        for peer in crds.peers_of(&policy.tenant) {
            let Some(offer) = record.name_for(peer).and_then(|name| crds.offered(&policy.tenant, peer, &name)) else {
                continue;
            };
            if offer.key != *key {
                let (holder, name) = (offer.export.spec.origin.clone().unwrap_or_default(), offer.name);
                taken.get_or_insert(format!("{peer} gets {holder} as {name}: export this one under another name"));
                continue;
            }
            offered = true;
            let import = (policy.tenant.clone(), offer.name);
            if peer == HUB_PEER || crds.namespace_of(peer).is_some_and(|at| self.serving.is_imported(&import, &at)) {
                importers.push(peer.to_owned());
            }
        }
        importers.sort();
        importers.dedup();

        let mut targets = record.spec.ports.iter().filter_map(|port| port.node_port.as_ref());
        let refusal = policy.suspension().or_else(|| targets.find_map(|target| policy.port_refusal(target)));
        let verdict = refusal.unwrap_or_else(|| match taken {
            Some(message) => Verdict { holds: offered, ..Verdict::no(Reason::NameTaken, message) },
            None if offered => Verdict::yes(Reason::Accepted, ""),
            None => Verdict::no(
                Reason::NoPeer,
                "it is exported to none of the Tenant's peers: name one, or ask the operator to extend spec.peers",
            ),
        });
        let old = &record.status;
        let accepted = verdict.condition(names::ACCEPTED, &old.conditions, record.provenance.generation, self.now);
        self.set_status::<Export, _>(
            key,
            &record.revision,
            old,
            &ExportStatus { conditions: vec![accepted], importers },
        );
    }
}
