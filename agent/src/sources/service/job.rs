//! Carries out the plan of one Service.

use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use super::contention::{LastWrite, Pace};
use super::{Plan, contention};
use crate::catalog::Item;
use crate::checks::conditions as failing;
use crate::engine::JobContext;

pub(super) fn run(cx: &JobContext, key: &Key) {
    let (service, id, target) = (cx.service(key), super::id(key), ObjectRef::of::<core::Service>(key));
    let mut plan = super::plan(cx, key);
    let uid = service.map_or("", |service| &service.revision.uid);
    if service.is_none() {
        cx.out.recall::<LastWrite>();
    }
    if let Some(service) = service.filter(|service| service.has_our_conditions()) {
        failing::report(cx, &target, &service.conditions);
    }

    // While a write to the Service is under way this status is dropped, and the job runs again afterwards.
    if cx.out.can_write(&target) {
        pace(cx, &target, uid, &mut plan);
        plan.news.iter().for_each(|notice| cx.out.event(&target, uid, notice));
    }
    plan.asides.iter().for_each(|aside| cx.out.event_once(&target, uid, aside));
    plan.status.into_iter().for_each(|write| cx.out.write(write));
    let item = Item {
        created: service.map_or(0, |service| service.created),
        shown_addresses: service.map(|service| service.shown_addresses()).unwrap_or_default(),
        desired: plan.desired,
    };
    cx.out.set_item(id, item);
}

/// Holds the status back if another controller keeps undoing the address in it.
fn pace(cx: &JobContext, target: &ObjectRef, uid: &str, plan: &mut Plan) {
    // The writer paces a write that fails, and no rival is to blame for repeating it.
    let Some(ingress) = plan.ingress().filter(|_| !cx.failures().contains_key(target)) else { return };
    let mut last = cx.out.recall::<LastWrite>();
    let turn = contention::turn(&mut last, uid, ingress, cx.instant());
    last.into_iter().for_each(|last| cx.out.remember(last));
    match turn {
        Pace::Write => {}
        Pace::Contested => plan.news.push(contention::notice()),
        Pace::Wait(due) => {
            (plan.status, plan.news) = (None, Vec::new());
            cx.wake_at(due);
        }
    }
}
