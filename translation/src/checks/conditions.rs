//! Counts the objects whose own status says that they fail, so that the metrics cover them too.

use fairlead_api::tenant_cluster::{
    ACCEPTED, GATEWAY_CONTROLLER, PARTIALLY_INVALID, PROGRAMMED, READY, RESOLVED_REFS, SERVICE_ACCEPTED, SERVICE_READY,
};
use fairlead_proto::Reason;
use fairlead_runtime::ObjectRef;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::{JobContext, KnownProblem};
use crate::notice::Notice;

/// The conditions that must hold, with causes before their effects.
const REQUIRED: [&str; 6] = [SERVICE_READY, SERVICE_ACCEPTED, ACCEPTED, RESOLVED_REFS, PROGRAMMED, READY];

/// Reports the first of `conditions` that shows a failure.
pub fn report(cx: &JobContext, about: &ObjectRef, conditions: &[Condition]) {
    record(cx, about, failure(conditions));
}

fn failure(conditions: &[Condition]) -> Option<&Condition> {
    let find = |kind: &str, status: &str| conditions.iter().find(|it| it.type_ == kind && it.status == status);
    REQUIRED.iter().find_map(|kind| find(kind, "False")).or_else(|| find(PARTIALLY_INVALID, "True"))
}

fn record(cx: &JobContext, about: &ObjectRef, failed: Option<&Condition>) {
    if let Some(failed) = failed {
        let problem = KnownProblem::new(about, &Notice::warning(Reason::parse(&failed.reason), &failed.message));
        cx.out.report(KnownProblem { in_status: true, ..problem });
    }
}

/// Reports the first failure under each of Fairlead's parents in a route's `status`.
pub fn report_route(cx: &JobContext, about: &ObjectRef, status: &Value) {
    let parents = status["parents"].as_array().into_iter().flatten();
    for parent in parents.filter(|parent| parent["controllerName"] == GATEWAY_CONTROLLER) {
        let conditions: Vec<Condition> = Vec::deserialize(&parent["conditions"]).unwrap_or_default();
        // The hub accepts a route that it serves in part, with a reason for the rest.
        let in_part = || conditions.iter().find(|it| it.type_ == ACCEPTED && it.reason != Reason::Accepted);
        record(cx, about, failure(&conditions).or_else(in_part));
    }
}
