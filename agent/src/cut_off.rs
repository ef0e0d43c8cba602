//! What becomes of a load balancer's readiness while the agent has no stream to the hub.

use fairlead_pki::dial::REMOVED_FROM_HUB;
use fairlead_runtime::conditions;
use fairlead_runtime::conditions::Verdict;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::notice::Notice;

/// Changes the condition `kind`, which says that the hub serves an object, for the time of `outage`. It becomes
/// `False` if the hub has dropped the tenant. Otherwise `True` becomes `Unknown`, and a known failure stays.
pub(crate) fn doubt(list: &mut [Condition], kind: &str, outage: &Notice, generation: Option<i64>, now: Timestamp) {
    let Some(old) = conditions::find(list, kind) else { return };
    let mut new = Verdict::no(&outage.reason, &outage.message).condition(kind, list, generation, now);
    if outage.reason != REMOVED_FROM_HUB {
        if old.status == "False" {
            return;
        }
        if old.status == "Unknown" {
            new.last_transition_time = old.last_transition_time.clone();
        }
        new.status = "Unknown".into();
    }
    list.iter_mut().filter(|old| old.type_ == kind).for_each(|old| *old = new.clone());
}
