//! Carries out the plan of one Service.

use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use super::contention::{LastWrite, Turn};
use super::{Plan, contention};
use crate::catalog::Item;
use crate::checks::conditions as failing;
use crate::engine::Pass;

pub(super) fn run(pass: &Pass, key: &Key) {
    let (service, id, target) = (pass.service(key), super::id(key), ObjectRef::of::<core::Service>(key));
    let mut plan = super::plan(pass, key);
    let uid = service.map_or("", |service| &service.revision.uid);
    if service.is_none() {
        pass.out.recall::<LastWrite>();
    }
    if let Some(service) = service.filter(|service| service.is_marked()) {
        failing::report(pass, &target, &service.conditions);
    }

    // While a write to the Service is under way this status is dropped, and the job runs again afterwards.
    if pass.out.can_write(&target) {
        pace(pass, &target, uid, &mut plan);
        plan.news.iter().for_each(|notice| pass.out.announce(&target, uid, notice));
    }
    plan.asides.iter().for_each(|aside| pass.out.tell(&target, uid, aside));
    plan.status.into_iter().for_each(|write| pass.out.write(write));
    let item = Item {
        created: service.map_or(0, |service| service.created),
        shown_addresses: service.map(|service| service.shown_addresses()).unwrap_or_default(),
        description: plan.description,
    };
    pass.out.describe_item(id, item);
}

/// Holds the status back if another controller keeps undoing the address in it.
fn pace(pass: &Pass, target: &ObjectRef, uid: &str, plan: &mut Plan) {
    // The writer paces a write that fails, and no rival is to blame for repeating it.
    let Some(ingress) = plan.ingress().filter(|_| !pass.failures().contains_key(target)) else { return };
    let mut last = pass.out.recall::<LastWrite>();
    let turn = contention::turn(&mut last, uid, ingress, pass.instant());
    last.into_iter().for_each(|last| pass.out.remember(last));
    match turn {
        Turn::Write => {}
        Turn::Contested => plan.news.push(contention::notice()),
        Turn::Wait(due) => {
            (plan.status, plan.news) = (None, Vec::new());
            pass.wake_at(due);
        }
    }
}
