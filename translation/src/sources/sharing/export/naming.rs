//! What one Service is called for each peer, and which Service keeps a name that several come out under.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_proto::Reason;
use fairlead_proto::names::DEFAULT_PEER;
use fairlead_runtime::Key;

use super::rules::Match;
use super::set::InForce;
use crate::cache::Service;
use crate::engine::{Fact, JobContext, Reader};
use crate::notice::Notice;

/// The rule that decides on a Service for one peer.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub set: Key,
    /// The set's place among those that apply to the peer.
    tier: usize,
    pub found: Match,
}

/// The names that a Service wants. It is published under each of them.
#[derive(Clone, Debug, PartialEq)]
pub struct NameClaim {
    service: Key,
    created: i64,
    pub by_peer: Arc<BTreeMap<Arc<str>, Selection>>,
}

impl Fact for NameClaim {}

impl NameClaim {
    /// Applies the sets to a Service. The admin's come before the `delegated`, and a peer's own set before `default`.
    pub fn of(key: &Key, service: &Service, admins: &[&InForce], delegated: &[&InForce]) -> Self {
        let select = |peer: &str| {
            let order = [(admins, peer), (admins, DEFAULT_PEER), (delegated, peer), (delegated, DEFAULT_PEER)];
            order.into_iter().enumerate().find_map(|(tier, (sets, name))| {
                let InForce { set, rules } = sets.iter().find(|candidate| *candidate.set.name == *name)?;
                let tier = tier | usize::from(name == DEFAULT_PEER);
                Some(Selection { set: set.clone(), tier, found: rules.as_ref()?.first_match(key, &service.labels)? })
            })
        };
        let peers: BTreeSet<_> = admins.iter().chain(delegated).map(|in_force| &in_force.set.name).collect();
        let by_peer = peers.into_iter().filter_map(|peer| Some((peer.clone(), select(peer)?))).collect();
        Self { service: key.clone(), created: service.created, by_peer: Arc::new(by_peer) }
    }

    pub fn selection(&self, peer: &str) -> Option<&Selection> {
        self.by_peer.get(peer).or_else(|| self.by_peer.get(DEFAULT_PEER))
    }

    /// Publishes the claim, and returns whether it stood so already. If not, this job runs again, and by then the other
    /// Services that the same edit affects have renewed theirs. Judging sooner could give a name to the wrong one.
    pub fn submit(&self, cx: &JobContext) -> bool {
        let names: BTreeSet<_> = self.by_peer.values().map(|selection| &selection.found.exported).collect();
        names.iter().for_each(|name| cx.out.publish(name, self.clone()));
        names.iter().all(|name| cx.facts::<Self>(name).any(|standing| standing == self))
    }

    /// For each of the claim's peers, the exported name, or why another Service has that name.
    pub fn judge(&self, cx: &Reader) -> BTreeMap<&str, Result<&Key, Notice>> {
        let outcomes = self.by_peer.iter().map(|(peer, selection)| {
            let name = &selection.found.exported;
            let rivals = cx.facts::<Self>(name).filter(|rival| rival.service != self.service);
            let rivals = rivals.filter_map(|rival| Some((rival, rival.selection(peer)?)));
            let rivals = rivals.filter(|(_, theirs)| theirs.found.exported == *name);
            let best = rivals.min_by_key(|(rival, theirs)| rival.rank(theirs));
            match best.filter(|(rival, theirs)| rival.rank(theirs) < self.rank(selection)) {
                Some((rival, theirs)) => (&**peer, Err(self.lost(peer, &rival.service, theirs))),
                None => (&**peer, Ok(name)),
            }
        });
        outcomes.collect()
    }

    /// Orders claims: the earlier rule wins, and under one rule the older Service, so that a new one cannot take over.
    fn rank(&self, selection: &Selection) -> (usize, usize, i64, &Key) {
        (selection.tier, selection.found.rule, self.created, &self.service)
    }

    fn lost(&self, peer: &str, winner: &Key, Selection { set, found, .. }: &Selection) -> Notice {
        let (service, name, rule) = (&self.service, &found.exported, found.rule);
        let whom = if peer == DEFAULT_PEER { String::new() } else { format!(" to {peer}") };
        let message = format!(
            "{service} and {winner} would both be exported{whom} as {name}. {winner} keeps that name, by rule {rule} \
             of the set {set}. Give one of them another alias."
        );
        Notice::warning(Reason::NameConflict, message)
    }
}
