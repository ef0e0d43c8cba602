//! Which destinations of a tenant's Routes fit in the room that it has for backends.
//!
//! A Route's status lists the destinations that it holds, and those stay. An edit of a destination gives it another id,
//! so the new version takes the room of the old.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fairlead_envoy::BUILT_IN_BACKENDS;
use fairlead_proto::Destination;

use super::is_accepted;
use crate::cache::RouteRecord;
use crate::resolve::destination_id;

/// Destinations by their ids, each with the number of its backends.
pub type Sizes = BTreeMap<String, u32>;

/// One entry of [`Sizes`].
type Item<'a> = (&'a String, &'a u32);

/// The destinations that a Route wants, and those that it holds.
pub struct Claim {
    wanted: Sizes,
    held: Sizes,
}

impl Claim {
    pub fn of(record: &RouteRecord) -> Self {
        let (wanted, listed): (Sizes, _) =
            (record.spec().destinations.iter().map(sized).collect(), &record.status.destinations);
        // A status from 0.1.0 lists none.
        let held = if listed.is_empty() && is_accepted(record) { wanted.clone() } else { listed.clone() };
        Self { wanted, held }
    }

    /// The destinations that the Route holds and no longer wants.
    fn released(&self) -> impl Iterator<Item = Item<'_>> {
        self.held.iter().filter(|(id, _)| !self.wanted.contains_key(*id))
    }

    /// The old and the new version of each destination that was edited.
    fn edits(&self) -> impl Iterator<Item = (Item<'_>, Item<'_>)> {
        self.released().filter_map(|old| Some((old, self.wanted.iter().find(|new| name(new.0) == name(old.0))?)))
    }
}

/// The destinations that have room.
#[derive(Default)]
pub struct Admission<'a> {
    ids: HashSet<&'a String>,
    /// How many backends the admitted destinations have.
    pub backends: u64,
}

impl<'a> Admission<'a> {
    /// The names of the destinations that a Route goes without.
    pub fn left_out(&self, claim: &Claim) -> BTreeSet<String> {
        claim.wanted.keys().filter(|id| !self.ids.contains(id)).map(|id| name(id).to_owned()).collect()
    }

    /// The old versions of the destinations that are left out. The Route keeps their room, so an edit can be undone.
    pub fn reserved(&self, claim: &Claim) -> Sizes {
        let refused = claim.edits().filter(|(old, new)| self.ids.contains(old.0) && !self.ids.contains(new.0));
        refused.map(|((id, size), _)| (id.clone(), *size)).collect()
    }

    /// Adds all of `destinations` if the backends then number at most `most`, and otherwise none.
    fn add(&mut self, destinations: impl IntoIterator<Item = Item<'a>>, most: u64) -> bool {
        let new: Vec<_> = destinations.into_iter().filter(|(id, _)| !self.ids.contains(id)).collect();
        let backends = self.backends + new.iter().map(|(_, size)| u64::from(**size)).sum::<u64>();
        let fits = new.is_empty() || backends <= most;
        if fits {
            self.ids.extend(new.into_iter().map(|(id, _)| id));
            self.backends = backends;
        }
        fits
    }
}

/// Admits what is held, then what takes the place of something that was held, and then the rest as far as `room` goes.
/// `claims` are in order of age.
pub fn admit(claims: &[Claim], room: u64) -> Admission<'_> {
    let mut admitted = Admission::default();
    let held: HashSet<&String> = claims.iter().flat_map(|claim| claim.held.keys()).collect();
    for claim in claims {
        admitted.add(claim.wanted.iter().filter(|(id, _)| held.contains(id)), u64::MAX);
    }

    // Several Routes may have held a destination, and its room is given once.
    let mut given = HashSet::new();
    let mut freed = |admitted: &Admission, (id, size): Item| {
        if !admitted.ids.contains(id) && given.insert(id.clone()) { u64::from(*size) } else { 0 }
    };
    for (old, new) in claims.iter().flat_map(Claim::edits) {
        let freed = freed(&admitted, old);
        // The Routes to an edited Service change one by one, so the old version lasts a moment beside the new.
        if !admitted.add([new], (admitted.backends + freed).max(room + room.div_ceil(8))) && freed > 0 {
            admitted.add([old], u64::MAX);
        }
    }
    for claim in claims.iter().filter(|claim| claim.released().next().is_some()) {
        let most = admitted.backends + claim.released().map(|old| freed(&admitted, old)).sum::<u64>();
        for new in &claim.wanted {
            admitted.add([new], most);
        }
    }
    for claim in claims {
        admitted.add(&claim.wanted, room);
    }
    admitted
}

pub fn sized(destination: &Destination) -> (String, u32) {
    let backends = u32::try_from(destination.backends.len().max(1)).unwrap_or(u32::MAX);
    (destination_id(destination), if destination.is_built_in() { BUILT_IN_BACKENDS } else { backends })
}

/// The name of the destination that has this id.
fn name(id: &str) -> &str {
    id.rsplit_once('/').map_or(id, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tenant with no room at all. Each Route is a list of ids, and one that ends in `+` has two backends.
    struct Tenant(Vec<Claim>);

    fn sizes(ids: &str) -> Sizes {
        ids.split(' ').map(|id| (id.to_owned(), 1 + u32::from(id.ends_with('+')))).collect()
    }

    impl Tenant {
        fn holding(routes: &[&str]) -> Self {
            Self(routes.iter().map(|ids| Claim { wanted: sizes(ids), held: sizes(ids) }).collect())
        }

        /// Edits a Route, writes every status until none changes, and returns the names that each Route lacks.
        fn edit(&mut self, route: usize, ids: &str) -> Vec<String> {
            self.0[route].wanted = sizes(ids);
            for _ in 0..2 {
                let admitted = admit(&self.0, 0);
                let status = |claim: &Claim| -> Sizes {
                    let served = claim.wanted.clone().into_iter().filter(|(id, _)| admitted.ids.contains(id));
                    served.chain(admitted.reserved(claim)).collect()
                };
                let statuses: Vec<_> = self.0.iter().map(status).collect();
                if self.0.iter().map(|claim| &claim.held).eq(&statuses) {
                    return self.0.iter().map(|claim| Vec::from_iter(admitted.left_out(claim)).join(" ")).collect();
                }
                self.0.iter_mut().zip(statuses).for_each(|(claim, status)| claim.held = status);
            }
            panic!("one write does not settle the statuses");
        }
    }

    #[test]
    fn an_edited_destination_keeps_its_room_beside_one_that_is_refused() {
        let mut tenant = Tenant::holding(&["b/1 c/1"]);
        assert_eq!(tenant.edit(0, "a/1 b/2 c/2"), ["a"]);
        assert_eq!(tenant.edit(0, "b/2 d/1"), [""]);
    }

    #[test]
    fn an_edit_that_does_not_fit_can_be_taken_back() {
        let mut tenant = Tenant::holding(&["a/1", "b/1"]);
        assert_eq!(tenant.edit(0, "a/2+"), ["a", ""]);
        assert_eq!(tenant.edit(1, "b/1 c/1"), ["a", "c"]);
        assert_eq!(tenant.edit(0, "a/1"), ["", "c"]);
    }

    #[test]
    fn a_shared_destination_is_served_again_once_its_last_route_has_changed() {
        let mut tenant = Tenant::holding(&["a/1 b/1", "a/1"]);
        assert_eq!(tenant.edit(0, "a/2 b/2"), ["a", ""]);
        assert_eq!(tenant.edit(1, "a/2"), ["", ""]);
    }

    #[test]
    fn the_room_of_a_shared_destination_is_given_once() {
        let mut tenant = Tenant::holding(&["a/1", "a/1", "a/1"]);
        tenant.edit(0, "a/2");
        tenant.edit(1, "a/3");
        assert_eq!(tenant.edit(2, "a/4"), ["", "a", "a"]);
        assert_eq!(tenant.edit(2, "a/5"), ["", "a", "a"]);
    }
}
