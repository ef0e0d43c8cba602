//! Carries out the plan of one Service.

use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use super::contention::{Contention, Turn};
use super::{Plan, contention};
use crate::catalog::Item;
use crate::checks::conditions as failing;
use crate::engine::Pass;

/// Plans the Service `key`, which need not exist.
pub(crate) fn job(pass: &Pass, key: &Key, contention: &mut Contention) {
    let (cluster, id, target) = (pass.untracked(), super::id(key), ObjectRef::of::<core::Service>(key));
    let service = cluster.services.get(key);
    let mut plan = super::plan(pass, key);
    let uid = service.map_or("", |service| &service.revision.uid);
    if let Some(service) = service.filter(|service| super::is_marked(service)) {
        failing::report(pass, &target, &service.conditions);
    }

    // A busy Service drops this status write, and is planned again with whatever is news by then.
    if pass.can_write(&target) {
        match service {
            Some(_) => pace(pass, &target, uid, contention, &mut plan),
            None => contention.forget(key),
        }
        plan.news.iter().for_each(|notice| pass.announce(&target, uid, notice));
    }
    plan.asides.iter().for_each(|aside| pass.tell(&target, uid, aside));
    plan.status.into_iter().for_each(|write| pass.write(write));
    let item = Item {
        created: service.map_or(0, |service| service.created),
        shown_addresses: service.map(|service| service.shown_addresses()).unwrap_or_default(),
        description: plan.description,
    };
    pass.describe_item(id, item);
}

/// Holds the status back if another controller keeps undoing the address in it.
fn pace(pass: &Pass, target: &ObjectRef, uid: &str, contention: &mut Contention, plan: &mut Plan) {
    // The writer paces a write that fails, and no rival is to blame for repeating it.
    let Some(ingress) = plan.ingress().filter(|_| !pass.failures().contains_key(target)) else { return };
    match contention.turn(&target.key, uid, ingress, pass.instant()) {
        Turn::Write => {}
        Turn::Contested => plan.news.push(contention::notice()),
        Turn::Wait(due) => {
            (plan.status, plan.news) = (None, Vec::new());
            pass.wake_at(due);
        }
    }
}
