//! Plans one ExportedServiceSet: whether its rules are in force, and its status.

use fairlead_api::tenant_cluster::{DOMAIN, ExportedServiceSet, ExportedServiceSetSpec, ExportedServiceSetStatus};
use fairlead_proto::Reason;
use fairlead_proto::names::DEFAULT_PEER;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, Write};
use serde_json::json;

use super::rules::Rules;
use super::status;
use crate::annotations::Guard;
use crate::cache::{Source, Watched};
use crate::checks::conditions as failing;
use crate::engine::{Fact, Job, JobContext, Reader};
use crate::notice::Notice;
use crate::sources::sharing::REPORT_DELAY;
use crate::transport;

pub(super) const JOB: Job = Job::new("exported-service-set", run);
#[derive(Debug, PartialEq)]
pub struct Set {
    pub generation: Option<i64>,
    /// Whether an annotation asks for source ranges, which cannot hold for an importer's clients.
    guarded: bool,
    spec: ExportedServiceSetSpec,
    pub status: ExportedServiceSetStatus,
}

impl Watched for Set {
    const SOURCE: Source = Source::custom(DOMAIN, "ExportedServiceSet", "exportedservicesets", &["v1alpha1"]);
    type Wire = ExportedServiceSet;

    fn of(set: ExportedServiceSet) -> Self {
        let guarded = !Guard::of_object(&set.metadata).is_open();
        Self { generation: set.metadata.generation, guarded, spec: set.spec, status: set.status.unwrap_or_default() }
    }

    fn differs_for_readers(&self, old: &Self) -> bool {
        self.spec.delegate_to != old.spec.delegate_to
    }
}

/// A set that may export, published under its namespace.
#[derive(PartialEq)]
pub struct InForce {
    pub set: Key,
    /// The set's rules. `None` if the set cannot be read.
    pub rules: Option<Rules>,
}

impl Fact for InForce {}

/// The sets of one namespace that may export.
pub fn in_force<'a>(cx: &Reader<'a>, namespace: &str) -> Vec<&'a InForce> {
    cx.facts(&Key::cluster(namespace)).collect()
}

fn run(cx: &JobContext, key: &Key) {
    let (set, unreadable) = (cx.get::<Set>(key), cx.unreadable::<Set>(key));
    if set.is_none() && unreadable.is_none() {
        return;
    }
    let home = &*cx.options().pod.namespace;
    let confined = Some(&*key.namespace).filter(|namespace| *namespace != home);
    let allowed = confined.is_none_or(|namespace| is_delegated(cx, &key.name, namespace));
    let publish = |rules| cx.out.publish(&Key::cluster(key.namespace.clone()), InForce { set: key.clone(), rules });
    if let Some(((uid, cause), target)) = unreadable.zip(cx.target::<Set>(key)) {
        let message =
            format!("The agent cannot read this set, so exports stay as they are: {cause}. Upgrade the agent.");
        cx.out.event_once(&target, uid, &Notice::warning(Reason::Unreadable, message));
        if allowed {
            publish(None);
        }
        return;
    }
    let Some(set) = set else { return };
    if set.status.imported > 0 {
        transport::note_served(cx);
    }

    let (rules, mut problems) = Rules::compile(&set.spec.export_rules, confined);
    if confined.is_some() && !set.spec.delegate_to.is_empty() {
        problems.push(format!("delegateTo is not used: only a set in {home} can delegate."));
    }
    let accepted = if !allowed {
        let Key { namespace, name } = key;
        let message = format!(
            "This set exports nothing. Ask the cluster's admin to list {namespace} in delegateTo of the set {name} in \
             {home}."
        );
        Verdict::no(Reason::NotDelegated, message)
    } else if set.guarded {
        let message = "This set exports nothing, since an annotation gives it source ranges, which Fairlead cannot \
                       enforce for an importer's clients. Remove that annotation.";
        Verdict::no(Reason::UnenforceableGuard, message)
    } else if problems.is_empty() {
        Verdict::yes(Reason::Accepted, "Every rule is in force.")
    } else {
        Verdict::no(Reason::InvalidRule, problems.join(" "))
    };
    let rules = if allowed && !set.guarded { rules } else { Rules::default() };
    let status = status::report(cx, key, set, &rules, &accepted);
    if let Some(target) = cx.target::<Set>(key) {
        failing::report(cx, &target, &set.status.conditions);
    }
    if allowed {
        publish(Some(rules));
    }
    if status != set.status && cx.has_lasted("old status", REPORT_DELAY) {
        cx.out.write(
            Write::replace::<ExportedServiceSet>(key, &set.revision, vec![("/status", json!(status))]).to_status(),
        );
    }
}

/// Whether `namespace` may export to `peer`. A namespace that may export to every peer may export to one.
fn is_delegated(cx: &Reader, peer: &str, namespace: &str) -> bool {
    [peer, DEFAULT_PEER].into_iter().any(|name| {
        let set = cx.get::<Set>(&Key::new(&*cx.options().pod.namespace, name));
        set.is_some_and(|set| set.spec.delegate_to.iter().any(|listed| listed == namespace))
    })
}
