//! Decides which load balancers get a place on their front Service. Where two cannot share, the older one does.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use fairlead_proto::{Family, Origin, Port, Reason, limits};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key};

use super::FrontendController;
use crate::admit::clients::front_ranges;
use crate::cache::BalancerRecord;
use crate::controllers::Reconciler;

/// A load balancer that belongs behind a front Service.
pub struct Member<'a> {
    pub key: Key,
    pub record: &'a Entry<BalancerRecord>,
    /// The ports that the load balancer should have on the front Service.
    pub ports: BTreeSet<Port>,
    /// Whether the load balancer has a place. If policy refuses it, it keeps the place it had, but is not served.
    pub admitted: bool,
    /// Why the load balancer is not accepted, if it is not.
    pub refusal: Option<Verdict>,
}

impl Member<'_> {
    /// The families that the load balancer wants, the preferred one first.
    pub fn families(&self) -> impl Iterator<Item = Family> {
        self.record.spec.addressing.iter().flat_map(|addressing| addressing.families())
    }

    /// Whether the load balancer needs an address in every family that it wants.
    pub fn requires_all_families(&self) -> bool {
        self.record.spec.addressing.as_ref().is_some_and(|addressing| addressing.require_all_families)
    }

    /// The address that the load balancer asks for in `family`.
    pub fn requested(&self, family: Family) -> Option<IpAddr> {
        let requested = self.record.spec.addressing.iter().flat_map(|addressing| &addressing.requested);
        requested.filter_map(|address| address.parse().ok()).find(|address| Family::of(*address) == family)
    }

    /// The IP addresses in the load balancer's status.
    pub fn had(&self) -> impl Iterator<Item = IpAddr> {
        self.record.status.addresses.iter().filter_map(|address| address.parse().ok())
    }

    /// The tenant's object that the load balancer was made from.
    pub fn origin(&self) -> Origin {
        self.record.spec.origin.clone().unwrap_or_default()
    }

    /// Takes away the load balancer's place on the front Service.
    pub fn refuse(&mut self, reason: Reason, message: String) {
        self.admitted = false;
        self.refusal.get_or_insert(Verdict::no(reason, message));
    }
}

impl<'a> Reconciler<'a, FrontendController> {
    /// The load balancers of a front Service, the oldest first. `local`: Envoy will see clients' addresses.
    pub(super) fn members(&self, front: &Key, local: bool) -> Vec<Member<'a>> {
        let crds = self.crds;
        let member = |key: Key| {
            let record = crds.balancers.get(&key)?;
            let ports = self.wanted_ports(&key, record);
            let refusal = self.admissions.refusal(crds, self.cluster, &key);
            let withholds =
                |refusal: &Verdict| [Reason::InternalUnavailable, Reason::PoolNotAllowed].contains(&refusal.reason);
            let withheld = refusal.as_ref().is_some_and(withholds) && record.status.addresses.is_empty();
            Some(Member { refusal, admitted: !ports.is_empty() && !withheld, key, record, ports })
        };
        let mut members: Vec<Member> = self.crds.members(front).filter_map(member).collect();
        members.sort_by_key(|member| member.record.received);
        // Until Envoy is known to enforce source ranges again, the front Service must go on doing so.
        let one_set_of_ranges = !local || members.iter().any(|member| member.record.status.source_ranges_at_front);
        admit(&mut members, one_set_of_ranges);
        members
    }
}

fn admit(members: &mut [Member], one_set_of_ranges: bool) {
    let mut taken: HashMap<Port, &BalancerRecord> = HashMap::new();
    let mut first: Option<&BalancerRecord> = None;
    let name = |record: &BalancerRecord| record.spec.origin.clone().unwrap_or_default();
    for member in members.iter_mut().filter(|member| member.admitted) {
        let record = &member.record.value;
        let clash = member.ports.iter().find_map(|port| Some((port, taken.get(port)?)));
        let other_ranges =
            first.filter(|first| one_set_of_ranges && front_ranges(&first.spec) != front_ranges(&record.spec));
        let conflict = if let Some((port, holder)) = clash {
            format!("{} has port {port} on the shared address: use another port or share key", name(holder))
        } else if let Some(first) = other_ranges {
            format!(
                "{} shares the address with other source ranges, and this Proxy does not see client addresses: use \
                 the same ranges or another share key",
                name(first)
            )
        } else if taken.len() + member.ports.len() > limits::LISTENERS {
            format!("an address has room for {} ports: use another share key", limits::LISTENERS)
        } else {
            taken.extend(member.ports.iter().map(|port| (*port, record)));
            first.get_or_insert(record);
            continue;
        };
        member.refuse(Reason::ShareConflict, conflict);
    }
}
