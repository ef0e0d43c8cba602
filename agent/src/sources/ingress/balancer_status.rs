//! What the Ingresses and their load balancer tell each other.

use std::collections::BTreeSet;

use fairlead_runtime::Key;

use super::classes::Balancer;
use crate::engine::{Fact, Job, Pass};
use crate::notice::Notice;

const CENSUS: Job = Job::new("ingress-census", census);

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
pub(super) struct Front {
    /// The load balancer's addresses. `None` leaves those that the Ingresses show.
    pub addresses: Option<Vec<String>>,
    /// Why requests to its Ingresses fail.
    pub troubles: Vec<Notice>,
}

/// The hub serves the load balancer's present version, which has the certificates of these Ingresses.
#[derive(PartialEq)]
pub(super) struct Serving(pub BTreeSet<Key>);

/// The load balancer that has an address. It is published under that address.
#[derive(PartialEq)]
struct Holder(Balancer);

impl Fact for Member {
    const JOB: Option<Job> = Some(CENSUS);
}

impl Fact for Shown {
    const JOB: Option<Job> = Some(CENSUS);
}

impl Fact for InUse {}

impl Fact for Front {}

impl Fact for Serving {}

impl Fact for Holder {}

impl Front {
    pub fn publish(self, pass: &Pass, balancer: &Balancer) {
        for address in self.addresses.iter().flatten() {
            pass.out.publish(&Key::cluster(&**address), Holder(balancer.clone()));
        }
        pass.out.publish(&balancer.0, self);
    }
}

/// Says that an Ingress, which shows these addresses, needs the load balancer.
pub(super) fn join<'a>(pass: &Pass<'a>, balancer: &Balancer, shown: &[String]) -> Option<&'a Front> {
    pass.out.publish(&balancer.0, Member);
    if !shown.is_empty() {
        pass.out.publish(&balancer.0, Shown(shown.to_vec()));
    }
    pass.facts(&balancer.0).next()
}

/// Whether `addresses` belong to another load balancer of Ingresses, as they do after a change of class.
pub(super) fn are_of_another(pass: &Pass, balancer: &Balancer, addresses: &[String]) -> bool {
    let holders: Vec<&Holder> = addresses.iter().flat_map(|address| pass.facts(&Key::cluster(&**address))).collect();
    !holders.is_empty() && holders.iter().all(|Holder(holder)| holder != balancer)
}

/// Whether the hub serves the load balancer, with the certificates of `secure_ingress` if that is given.
pub(super) fn serves(pass: &Pass, balancer: &Balancer, secure_ingress: Option<&Key>) -> bool {
    pass.facts(&balancer.0).any(|Serving(ingresses)| secure_ingress.is_none_or(|key| ingresses.contains(key)))
}

fn census(pass: &Pass, key: &Key) {
    if pass.facts::<Member>(key).next().is_some() {
        let shown = pass.facts(key).next().map(|Shown(shown)| shown.clone());
        pass.out.publish(key, InUse(shown.unwrap_or_default()));
    }
}
