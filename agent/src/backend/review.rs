//! Reports bad annotations on the Services that are not our load balancers, and so have no condition of ours.

use fairlead_runtime::{Key, Target};
use k8s_openapi::api::core::v1 as core;

use super::with_failover;
use crate::cluster::Service;
use crate::notice::Notice;
use crate::planning::{Job, Pass};
use crate::service::{self, Settings};
use crate::sharing;

pub(super) const JOB: Job = Job::new("backend-annotations", review);

fn review(pass: &Pass, key: &Key) {
    // Reading it untracked leaves no trace of the many Services that have none of our annotations.
    let Some(service) = pass.untracked().services.get(key) else { return };
    if service.deleting || service.of_hub || service::reports_annotations(service) {
        return;
    }
    let (settings, mut notices) = Settings::of_backend(&service.annotations);
    if sharing::mirror_of(service).is_some() && sharing::source(key, service).is_none() {
        let message = "It has a mirror's labels, but not that mirror's namespace and name, so routes to it get no \
                       backend. Name the mirror itself, or remove the label fairlead.dev/mirror-of.";
        notices.push(Notice::warning("NotAMirror", message));
    }
    let mut problems = Vec::new();
    for port in service.ports().iter().filter(|port| Service::carried(port).is_some()) {
        with_failover(pass, key, port, None, &settings.failover_to, &mut problems);
    }
    notices.extend(problems.into_iter().map(|problem| Notice::warning("FailoverUnavailable", problem)));
    notices.iter().for_each(|notice| pass.tell(&Target::of::<core::Service>(key), &service.stamp.uid, notice));
}
