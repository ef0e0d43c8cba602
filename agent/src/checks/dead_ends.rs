//! Finds the Routes in which Envoy answers some requests with an error of its own, whatever the cause.

use fairlead_proto::put::Object;
use fairlead_proto::{Reason, Route};
use fairlead_runtime::Key;

use crate::engine::{JobContext, KnownProblem};
use crate::notice::Notice;

pub(crate) fn review(cx: &JobContext, object: &Object) {
    if let Object::Route(route @ Route { origin: Some(origin), .. }) = object
        && let rules @ 1.. = route.dead_ends()
    {
        let message =
            format!("Traffic is refused under {rules} of its rules, for want of a backend or an admitted client.");
        let key = Key::new(&*origin.namespace, &*origin.name);
        cx.out.report(KnownProblem::of(&origin.kind, &key, Notice::warning(Reason::NoDestination, message)));
    }
}
