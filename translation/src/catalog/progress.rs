//! Keeps the catalog's figures as it changes, so that a scrape need not walk it.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use fairlead_proto::Kind;
use fairlead_runtime::metrics::{Durations, Tally};

use crate::catalog::{Answer, Id};

/// What the hub has yet to confirm, and what it has objected to.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// For each object with a change that is not confirmed, the number of the first such change.
    unsynced: HashMap<Id, u64>,
    /// When each unconfirmed change was made, and whether the hub answers such a change.
    changes: BTreeMap<u64, (Instant, bool)>,
    numbered: u64,
    /// The number of the last change that was found at the start of the term, and so has no known age.
    inherited: Option<u64>,
    objects: Tally<Kind>,
    refused: Tally<(Kind, String)>,
    unserved: Tally<(Kind, String)>,
}

/// How long the hub took to confirm each change.
pub static SYNCS: LazyLock<Durations> = LazyLock::new(Durations::default);

/// How far the hub has followed the catalog, at one moment.
#[derive(Default)]
pub struct Figures {
    /// The changes that the hub has not confirmed.
    pub unsynced: usize,
    /// The age of the oldest such change.
    pub lag: Duration,
    /// The objects in the catalog.
    pub objects: Tally<Kind>,
    /// The objects that the hub has refused, by reason.
    pub refused: Tally<(Kind, String)>,
    /// The objects that the hub holds and does not serve, by reason.
    pub unserved: Tally<(Kind, String)>,
}

impl Progress {
    /// Notes whether an object was in the catalog, and whether it is now.
    pub fn listed(&mut self, kind: Kind, was: bool, is: bool) {
        self.objects.shift(was.then_some(kind), is.then_some(kind));
    }

    /// Notes a new version of an object, or its removal. The hub answers no removal, Secret, NodeSet or PodSet.
    pub fn changed(&mut self, id: &Id, present: bool) {
        self.numbered += 1;
        let number = *self.unsynced.entry(id.clone()).or_insert(self.numbered);
        let answered = present && !matches!(id.0, Kind::Secret | Kind::NodeSet | Kind::PodSet);
        self.changes.entry(number).or_insert_with(|| (Instant::now(), answered)).1 = answered;
    }

    /// Notes that the hub has been told. That is the end of a change that gets no answer.
    pub fn sent(&mut self, id: &Id) {
        if self.unsynced.get(id).and_then(|number| self.changes.get(number)).is_some_and(|(_, answered)| !answered) {
            self.dismiss(id);
        }
    }

    /// Notes that the hub has answered the latest version.
    pub fn confirmed(&mut self, id: &Id) {
        if let Some((number, since)) = self.remove(id)
            && self.inherited.is_some_and(|inherited| number > inherited)
        {
            SYNCS.observe(since.elapsed());
        }
    }

    /// Notes that the hub need not hear of a change.
    pub fn dismiss(&mut self, id: &Id) {
        self.remove(id);
    }

    /// Notes a new stream, whose inventory tells the hub of everything, and over which nothing has been answered.
    pub fn connected(&mut self) {
        self.inherited.get_or_insert(self.numbered);
        self.changes.retain(|_, (_, answered)| *answered);
        self.unsynced.retain(|_, number| self.changes.contains_key(number));
        self.forget_answers();
    }

    pub fn forget_answers(&mut self) {
        (self.refused, self.unserved) = Default::default();
    }

    /// Counts the hub's answer about an object in place of its last.
    pub fn answered(&mut self, kind: Kind, old: Option<&Answer>, new: Option<&Answer>) {
        let refusal = |answer: Option<&Answer>| match answer? {
            Answer::Refusal(refusal) => Some((kind, refusal.reason.clone())),
            Answer::Status(_) => None,
        };
        let failure = |answer: Option<&Answer>| match answer? {
            Answer::Status(status) => status.conditions.iter().find(|c| !c.holds).map(|c| (kind, c.reason.clone())),
            Answer::Refusal(_) => None,
        };
        self.refused.shift(refusal(old), refusal(new));
        self.unserved.shift(failure(old), failure(new));
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    pub fn figures(&self) -> Figures {
        Figures {
            unsynced: self.unsynced.len(),
            lag: self.changes.values().next().map(|(since, _)| since.elapsed()).unwrap_or_default(),
            objects: self.objects.clone(),
            refused: self.refused.clone(),
            unserved: self.unserved.clone(),
        }
    }

    fn remove(&mut self, id: &Id) -> Option<(u64, Instant)> {
        let number = self.unsynced.remove(id)?;
        if self.unsynced.is_empty() {
            // Every object passes through at the start of a term.
            self.unsynced.shrink_to(16);
        }
        self.changes.remove(&number).map(|(since, _)| (number, since))
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::put::Object;
    use fairlead_proto::{Condition, Digest, Refusal, Status};

    use super::*;
    use crate::catalog::{Catalog, Desired, Item};

    const KIND: Kind = Kind::LoadBalancer;

    fn set(catalog: &mut Catalog, kind: Kind, version: Option<&str>) {
        let present = |version| Desired::Present(Digest::of(version), Object::LoadBalancer(Default::default()));
        catalog.set((kind, "web".into()), Item::bare(version.map_or(Desired::Absent, present)));
    }

    fn status(version: &str, holds: bool) -> Answer {
        let conditions = vec![Condition { holds, reason: "Because".into(), ..Condition::default() }];
        let digest = Digest::of(version).as_bytes().to_vec();
        Answer::Status(Status { kind: KIND.into(), name: "web".into(), digest, conditions, ..Status::default() })
    }

    fn read(catalog: &Catalog) -> Figures {
        catalog.progress().figures()
    }

    /// Sends all that waits, and says how many objects are then not confirmed.
    fn flush(catalog: &mut Catalog) -> usize {
        while catalog.next_message().is_some() {}
        read(catalog).unsynced
    }

    fn connected() -> Catalog {
        let mut catalog = Catalog::default();
        set(&mut catalog, KIND, Some("1"));
        catalog.on_connect();
        assert_eq!(flush(&mut catalog), 1);
        catalog.answered(status("1", true));
        catalog
    }

    #[test]
    fn a_change_lags_until_the_hub_answers_that_very_version() {
        let mut catalog = connected();
        assert_eq!((read(&catalog).unsynced, read(&catalog).lag.is_zero()), (0, true));
        set(&mut catalog, KIND, Some("2"));
        catalog.answered(status("1", true));
        assert_eq!(flush(&mut catalog), 1);
        catalog.on_disconnect();
        catalog.on_connect();
        assert_eq!(flush(&mut catalog), 1);
        catalog.answered(status("2", true));
        assert_eq!(read(&catalog).unsynced, 0);
    }

    #[test]
    fn what_gets_no_answer_lags_only_until_it_is_sent_or_undone() {
        let mut catalog = connected();
        [Some("2"), Some("1")].into_iter().for_each(|version| set(&mut catalog, KIND, version));
        [Some("1"), None].into_iter().for_each(|version| set(&mut catalog, Kind::Route, version));
        assert_eq!(flush(&mut catalog), 0);
        set(&mut catalog, KIND, None);
        set(&mut catalog, Kind::NodeSet, Some("1"));
        assert_eq!((read(&catalog).unsynced, flush(&mut catalog)), (2, 0));
        catalog.on_disconnect();
        set(&mut catalog, Kind::NodeSet, Some("2"));
        assert_eq!(flush(&mut catalog), 1);
        catalog.on_connect();
        assert_eq!(flush(&mut catalog), 0);
    }

    #[test]
    fn an_object_counts_under_its_last_answer_alone_and_under_none_once_it_is_gone() {
        let (mut catalog, key) = (connected(), (KIND, "Because".to_owned()));
        let counts = |of: Figures| [of.objects.get(&KIND), of.refused.get(&key), of.unserved.get(&key)];
        let refusal = Refusal { kind: KIND.into(), name: "web".into(), reason: key.1.clone(), ..Refusal::default() };
        catalog.answered(Answer::Refusal(refusal));
        assert_eq!(counts(read(&catalog)), [1.0, 1.0, 0.0]);
        catalog.answered(status("1", false));
        assert_eq!(counts(read(&catalog)), [1.0, 0.0, 1.0]);
        set(&mut catalog, KIND, None);
        flush(&mut catalog);
        assert_eq!(counts(read(&catalog)), [0.0; 3]);
    }
}
