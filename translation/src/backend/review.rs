//! Reports bad annotations on the Services that are not our load balancers, and so have no condition of ours.

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::Reason;
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use super::{failover, mirror};
use crate::annotations::{Guard, Settings, guard, spelling};
use crate::cache::Service;
use crate::engine::{Job, JobContext};
use crate::notice::Notice;

pub(super) const JOB: Job = Job::new("backend-annotations", review);

/// What is wrong with a guard of ours on a Service that is not our load balancer. Routes and Ingresses enforce such
/// a guard, and report the requests that it fails.
pub(crate) fn unguarded_ways(service: &Service) -> Vec<Notice> {
    let ours = |key: &str| guard::concerns(key) && spelling::resembles_ours(key.split('/').next().unwrap_or_default());
    let guard = Guard::read(service.annotations.iter().filter(|(key, _)| ours(key)));
    let guard = guard.and_labels(service.labels.keys().filter(|key| ours(key)));
    let mut notices: Vec<_> =
        guard.faults.iter().map(|fault| Notice::caution(fault.reason.clone(), &fault.message)).collect();
    if !guard.is_open() && service.is_load_balancer() {
        let message = "Fairlead does not serve this Service's own address, so its source ranges hold only for \
                       Fairlead's routes and Ingresses. Guard that address with loadBalancerSourceRanges.";
        notices.push(Notice::caution(Reason::UnenforceableGuard, message));
    }
    notices
}

fn review(cx: &JobContext, key: &Key) {
    let Some(service) = cx.service(key) else { return };
    if service.deleting || service.of_hub || service.may_be_ours() {
        return;
    }
    let (settings, mut notices) = Settings::of_backend(&service.annotations);
    notices.extend(unguarded_ways(service));
    if mirror::mirror_of(service).is_some() && mirror::source(key, service).is_none() {
        let message = "It has a mirror's labels, but not that mirror's namespace and name, so routes to it get no \
                       backend. Name the mirror itself, or remove the label fairlead.dev/mirror-of.";
        notices.push(Notice::warning(Reason::NotAMirror, message));
    }
    let mut problems = Vec::new();
    for port in service.ports().iter().filter(|port| carried_port(port).is_some()) {
        failover::review(cx, key, port, &settings.failover_to, &mut problems);
    }
    notices.extend(problems.into_iter().map(|problem| Notice::warning(Reason::FailoverUnavailable, problem)));
    notices
        .iter()
        .for_each(|notice| cx.out.event_once(&ObjectRef::of::<core::Service>(key), &service.revision.uid, notice));
}
