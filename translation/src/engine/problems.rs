//! What is wrong in the cluster at present, for the plugin and the metrics.
//!
//! An Ingress has no conditions, and an Event outlives its cause or expires before it. So each warning that a job
//! [states](super::Output::event_once) is kept here for as long as the job repeats it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_proto::{Problem, Problems, Reason, Scope};
use fairlead_runtime::metrics::Tally;
use fairlead_runtime::{Key, ObjectRef};

use super::WorkItem;
use crate::notice::{MESSAGE_CHARS, Notice};

/// The most problems in one answer, which keeps it well under gRPC's limit of 4 MiB.
const LISTED: usize = 500;
const HOSTS: usize = 8;

/// One problem of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KnownProblem {
    pub kind: String,
    pub key: Key,
    pub notice: Notice,
    /// Whether the object's status shows the problem, so that only the metrics need it.
    pub in_status: bool,
    /// The Secret whose certificate is at fault, and the hosts that it is not for.
    pub certificate: Option<(Key, Vec<String>)>,
}

impl KnownProblem {
    pub fn new(about: &ObjectRef, notice: &Notice) -> Self {
        Self::of(&about.kind.name, &about.key, notice.clone())
    }

    pub fn of(kind: &str, key: &Key, notice: Notice) -> Self {
        Self { kind: kind.into(), key: key.clone(), notice, in_status: false, certificate: None }
    }
}

/// The problems from each work item's last complete run. A work item with none takes no room.
#[derive(Default)]
pub struct ProblemStore(HashMap<Arc<WorkItem>, Vec<KnownProblem>>);

impl ProblemStore {
    pub(super) fn set(&mut self, work: &Arc<WorkItem>, mut problems: Vec<KnownProblem>) {
        // Any other failure says more than that a route has no destination.
        if problems.iter().any(|it| it.notice.fails && it.notice.reason != Reason::NoDestination) {
            problems.retain(|it| it.notice.reason != Reason::NoDestination);
        }
        match problems.is_empty() {
            true => self.0.remove(work),
            false => self.0.insert(work.clone(), problems),
        };
    }

    pub(super) fn work_items(&self) -> usize {
        self.0.len()
    }

    /// Every problem, in no order.
    pub(crate) fn all(&self) -> impl Iterator<Item = &KnownProblem> {
        self.0.values().flatten()
    }

    /// How many objects fail, by kind and reason.
    pub fn failing(&self) -> Tally<(String, Reason)> {
        let failing = self.0.values().flatten().filter(|it| it.notice.fails);
        let distinct: BTreeSet<_> = failing.map(|it| (&it.kind, &it.notice.reason, &it.key)).collect();
        let mut tally = Tally::new();
        distinct.into_iter().for_each(|(kind, reason, _)| tally.add((kind.clone(), reason.clone())));
        tally
    }

    /// The problems within `scope` that no status shows, with those that fail requests first.
    pub fn list(&self, scope: &Scope) -> Problems {
        let fits = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        let within = |it: &&KnownProblem| {
            fits(&scope.kind, &it.kind) && fits(&scope.namespace, &it.key.namespace) && fits(&scope.name, &it.key.name)
        };
        let found = self.0.values().flatten().filter(|it| !it.in_status).filter(within);
        let sorted: BTreeMap<_, _> = found
            .map(|it| ((!it.notice.fails, &it.kind, &it.key, &it.notice.reason, &it.notice.message), it))
            .collect();
        let problem = |KnownProblem { kind, key, notice, certificate, .. }: &KnownProblem| Problem {
            kind: kind.clone(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            reason: notice.reason.to_string(),
            message: notice.message.chars().take(MESSAGE_CHARS).collect(),
            fails: notice.fails,
            secret: certificate.as_ref().map(|(secret, _)| secret.to_string()).unwrap_or_default(),
            hosts: certificate.iter().flat_map(|(_, hosts)| hosts).take(HOSTS).cloned().collect(),
        };
        Problems {
            more: sorted.len().saturating_sub(LISTED).try_into().unwrap_or(u32::MAX),
            listed: sorted.into_values().take(LISTED).map(problem).collect(),
        }
    }
}
