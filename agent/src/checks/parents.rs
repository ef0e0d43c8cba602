//! A route that is accepted fails all the same while its Gateway or its listener serves nobody.

use fairlead_proto::Reason;
use fairlead_runtime::ObjectRef;

use crate::engine::Pass;
use crate::engine::problems::Finding;
use crate::notice::Notice;

/// Reports it with no Event, since the Gateway has one and may have thousands of routes.
pub(crate) fn report(pass: &Pass, route: &ObjectRef, cause: &str) {
    let notice = Notice::warning(Reason::ParentNotServing, format!("{cause} Its status has the cause."));
    pass.out.report(Finding::new(route, &notice));
}
