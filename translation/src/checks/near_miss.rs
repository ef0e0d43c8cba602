//! Finds objects that were meant for Fairlead and that nothing serves, because a class or a parent is misspelt.
//!
//! Such an object is not Fairlead's, so its status is left alone. It gets an Event with the likely name.

use std::time::Duration;

use fairlead_api::tenant_cluster::SERVICE_CLASS;
use fairlead_proto::Reason;
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use crate::engine::{Job, JobContext};
use crate::notice::{Notice, quoted};

pub(crate) const SERVICE: Job = Job::new("service-class", service);

/// An object and what it names often come from one file, and their watches deliver them in either order.
const GRACE: Duration = Duration::from_secs(2);

/// Tells `about` if the class that it names, which does not exist, is nearly one of `ours`.
pub fn class<'a>(
    cx: &JobContext,
    about: &ObjectRef,
    uid: &str,
    kind: &str,
    named: &str,
    ours: impl IntoIterator<Item = &'a str>,
) {
    let likely = ours.into_iter().filter_map(|own| Some((distance(named, own)?, own))).min();
    if let Some((_, likely)) = likely.filter(|_| cx.has_lasted("an unknown class", GRACE)) {
        let message = format!("There is no {kind} {}, so nothing serves this. Did you mean {likely}?", quoted(named));
        cx.out.event_once(about, uid, &Notice::warning(Reason::UnknownClass, message));
    }
}

/// Tells `about` if the parent that it names, which does not exist, is nearly one of `ours`. The same name in another
/// namespace is near too, since a parentRef's namespace is easily left out.
pub fn parent<'a>(
    cx: &JobContext,
    about: &ObjectRef,
    uid: &str,
    kind: &str,
    named: &Key,
    ours: impl IntoIterator<Item = &'a Key>,
) {
    let near = |own: &'a Key| {
        let (apart, elsewhere) = (distance(&named.name, &own.name)?, own.namespace != named.namespace);
        (apart == 0 || !elsewhere).then_some((elsewhere, apart, own))
    };
    let likely = ours.into_iter().filter(|own| *own != named).filter_map(near).min();
    if let Some((.., likely)) = likely.filter(|_| cx.has_lasted("an unknown parent", GRACE)) {
        let named = quoted(&named.to_string());
        let message = format!("There is no {kind} {named}, so nothing serves that parentRef. Did you mean {likely}?");
        cx.out.event_once(about, uid, &Notice::warning(Reason::UnknownParent, message));
    }
}

fn service(cx: &JobContext, key: &Key) {
    let Some(service) = cx.service(key) else { return };
    let Some(class) = service.spec.load_balancer_class.as_deref().filter(|class| is_meant_for_us(class)) else {
        return;
    };
    if !service.deleting && service.ingress.is_empty() {
        let message = format!(
            "Fairlead does not serve the loadBalancerClass {}. Did you mean {SERVICE_CLASS}? The field cannot be \
             changed, so create the Service again.",
            quoted(class)
        );
        cx.out.event_once(
            &ObjectRef::of::<core::Service>(key),
            &service.revision.uid,
            &Notice::warning(Reason::UnknownClass, message),
        );
    }
}

/// Whether a `loadBalancerClass` is not Fairlead's, but has its name or nearly that.
fn is_meant_for_us(class: &str) -> bool {
    class != SERVICE_CLASS && class.split(['.', '/']).any(|word| distance(word, "fairlead").is_some())
}

/// How many slips of the keyboard lie between two names, if they are few for names of that length.
fn distance(one: &str, other: &str) -> Option<usize> {
    let slips = strsim::damerau_levenshtein(&one.to_ascii_lowercase(), other);
    (slips <= if other.len() < 6 { 1 } else { 2 }).then_some(slips)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_implementations_class_is_no_near_miss() {
        let meant = ["fairlead.dev/loadbalancer", "fairlead", "fairlead.io/lb", "fairled.dev/lb", "Fairlead.dev/LB"];
        let foreign = [SERVICE_CLASS, "metallb.io/lb", "service.k8s.aws/nlb", "example.com/lb", "tailscale"];
        assert_eq!((meant.map(is_meant_for_us), foreign.map(is_meant_for_us)), ([true; 5], [false; 5]));
    }
}
