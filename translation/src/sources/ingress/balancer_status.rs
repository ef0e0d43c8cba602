//! What the Ingresses and their load balancer tell each other.

use std::collections::BTreeSet;

use fairlead_runtime::Key;

use super::classes::Balancer;
use crate::engine::{Fact, Job, JobContext, Reader};
use crate::notice::Notice;

const AGGREGATE: Job = Job::new("ingress-members", aggregate);

/// An Ingress needs the load balancer.
#[derive(PartialEq)]
struct Member;

/// An Ingress shows these addresses of the load balancer.
#[derive(PartialEq)]
struct Shown(Vec<String>);

/// The load balancer has an Ingress, and any of them shows these addresses. So further Ingresses come and go without
/// the load balancer being planned again.
#[derive(PartialEq)]
pub(super) struct InUse(pub Vec<String>);

/// What the hub has made of the load balancer.
#[derive(Default, PartialEq)]
pub(super) struct BalancerStatus {
    /// The load balancer's addresses. `None` leaves those that the Ingresses show.
    pub addresses: Option<Vec<String>>,
    /// Why requests to its Ingresses fail.
    pub failures: Vec<Notice>,
}

/// The hub serves the load balancer's present version, which has the certificates of these Ingresses.
#[derive(PartialEq)]
pub(super) struct Serving(pub BTreeSet<Key>);

/// The load balancer that has an address. It is published under that address.
#[derive(PartialEq)]
struct AddressOwner(Balancer);

impl Fact for Member {
    const JOB: Option<Job> = Some(AGGREGATE);
}

impl Fact for Shown {
    const JOB: Option<Job> = Some(AGGREGATE);
}

impl Fact for InUse {}

impl Fact for BalancerStatus {}

impl Fact for Serving {}

impl Fact for AddressOwner {}

impl BalancerStatus {
    pub fn publish(self, cx: &JobContext, balancer: &Balancer) {
        for address in self.addresses.iter().flatten() {
            cx.out.publish(&Key::cluster(&**address), AddressOwner(balancer.clone()));
        }
        cx.out.publish(&balancer.0, self);
    }
}

/// Says that an Ingress, which shows these addresses, needs the load balancer.
pub(super) fn join<'a>(cx: &JobContext<'a>, balancer: &Balancer, shown: &[String]) -> Option<&'a BalancerStatus> {
    cx.out.publish(&balancer.0, Member);
    if !shown.is_empty() {
        cx.out.publish(&balancer.0, Shown(shown.to_vec()));
    }
    cx.facts(&balancer.0).next()
}

/// Whether `addresses` belong to another load balancer of Ingresses, as they do after a change of class.
pub(super) fn are_of_another(cx: &Reader, balancer: &Balancer, addresses: &[String]) -> bool {
    let holders: Vec<&AddressOwner> =
        addresses.iter().flat_map(|address| cx.facts(&Key::cluster(&**address))).collect();
    !holders.is_empty() && holders.iter().all(|AddressOwner(holder)| holder != balancer)
}

/// Whether the hub serves the load balancer, with the certificates of `secure_ingress` if that is given.
pub(super) fn serves(cx: &Reader, balancer: &Balancer, secure_ingress: Option<&Key>) -> bool {
    cx.facts(&balancer.0).any(|Serving(ingresses)| secure_ingress.is_none_or(|key| ingresses.contains(key)))
}

fn aggregate(cx: &JobContext, key: &Key) {
    if cx.facts::<Member>(key).next().is_some() {
        let shown = cx.facts(key).next().map(|Shown(shown)| shown.clone());
        cx.out.publish(key, InUse(shown.unwrap_or_default()));
    }
}
