//! Checks for causes of failed requests that several sources have in common. Each reports what it finds as a problem
//! of the object that the caller names.

pub mod certificates;
pub mod conditions;
pub mod near_miss;
pub mod pods;
use fairlead_proto::put::Object;
use fairlead_proto::{Reason, Route};
use fairlead_runtime::Key;

use crate::cache::Service;
use crate::engine::{JobContext, KnownProblem, Registry};
use crate::notice::Notice;

pub(crate) fn register(registry: &mut Registry) {
    registry.for_each::<Service>(near_miss::SERVICE);
    registry.check_desired(dead_ends);
    registry.check_desired(pods::review);
}

/// Reports a Route in which Envoy answers some requests with an error of its own.
fn dead_ends(cx: &JobContext, object: &Object) {
    if let Object::Route(route @ Route { origin: Some(origin), .. }) = object
        && let rules @ 1.. = route.dead_ends()
    {
        let message =
            format!("Traffic is refused under {rules} of its rules, for want of a backend or an admitted client.");
        let key = Key::new(&*origin.namespace, &*origin.name);
        cx.out.report(KnownProblem::of(&origin.kind, &key, Notice::warning(Reason::NoDestination, message)));
    }
}
