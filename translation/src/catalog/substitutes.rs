//! What the hub gets in place of a version that it has refused.
//!
//! After a refusal the hub goes on serving the version that it has, or none. Either may admit clients that the refused
//! version keeps out. So the agent sends a substitute. A route with filters that the hub does not know goes with those
//! filters emptied, and the hub closes their rules. Failing that, it goes with the restrictions alone, in a form that
//! every hub takes.

use std::collections::HashMap;

use fairlead_proto::put::Object;
use fairlead_proto::{Digest, Kind, Reason, Refusal, Route, Rule, Status};

use super::{Answer, Desired, Id, Item};
use crate::catalog::kept;

/// The substitutes of one stream. The next stream may lead to a newer hub, so it tries each refused version again.
#[derive(Debug, Default)]
pub(super) struct Substitutes(HashMap<Id, Substitute>);

#[derive(Debug)]
struct Substitute {
    refusal: Refusal,
    digest: Digest,
    unsent: Option<Object>,
    /// Whether the substitute is the refused route itself, but for the filters that the hub does not know.
    is_whole: bool,
}

impl Substitutes {
    /// Takes in the refusal of `wanted`, and says whether there is now a substitute to send. `features` are the hub's,
    /// or `None` if emptying filters has been tried.
    pub fn prepare(
        &mut self,
        id: &Id,
        wanted: &Object,
        refusal: &Refusal,
        items: &HashMap<Id, Item>,
        features: Option<&[String]>,
    ) -> bool {
        // Under its other reasons the hub keeps trying by itself.
        if !matches!(Reason::parse(&refusal.reason), Reason::Unsupported | Reason::Invalid | Reason::LimitExceeded) {
            return false;
        }
        let mut is_whole = false;
        let object = match wanted {
            Object::Route(route) => {
                let known = features
                    .filter(|_| refusal.reason == Reason::Unsupported)
                    .map(|it| route.with_filters_known_to(it));
                let known = known.filter(|known| known != route);
                is_whole = known.is_some();
                known.or_else(|| closed(route, is_behind_guard(route, items))).map(Object::Route)
            }
            Object::LoadBalancer(balancer) => {
                let stored = refusal.kept.as_ref().and_then(|kept| kept.load_balancer.as_ref());
                stored.and_then(|stored| kept::narrowed(stored, balancer)).map(Object::LoadBalancer)
            }
            Object::NodeSet(_) | Object::Secret(_) | Object::Export(_) | Object::PodSet(_) => None,
        };
        let Some(object) = object.filter(|object| object != wanted) else { return false };
        self.0.insert(
            id.clone(),
            Substitute { refusal: refusal.clone(), digest: object.digest(), unsent: Some(object), is_whole },
        );
        true
    }

    /// Turns an answer about a route with emptied filters into one about the refused version, and says whether it did.
    pub fn readdress(&self, id: &Id, answer: &mut Answer) -> bool {
        let Some(substitute) = self.0.get(id).filter(|it| it.is_whole && answer.describes(it.digest)) else {
            return false;
        };
        let (Answer::Status(Status { digest, .. }) | Answer::Refusal(Refusal { digest, .. })) = answer;
        digest.clone_from(&substitute.refusal.digest);
        true
    }

    /// The substitute for an object, if it has yet to be sent.
    pub fn take_unsent(&mut self, id: &Id) -> Option<(Digest, Object)> {
        let substitute = self.0.get_mut(id)?;
        Some((substitute.digest, substitute.unsent.take()?))
    }

    /// If `answer` is about a substitute, the refusal that led to it. Jobs know only the versions that they desired.
    pub fn refusal_behind(&self, id: &Id, answer: &Answer) -> Option<Refusal> {
        let mut refusal = self.0.get(id).filter(|substitute| answer.describes(substitute.digest))?.refusal.clone();
        if id.0 == Kind::Route && matches!(answer, Answer::Status(_)) {
            let cause = refusal.message.trim_end_matches('.');
            refusal.message = format!("{cause}. Until then its guarded paths answer 403.");
        }
        Some(refusal)
    }

    /// Drops the substitute for an object, since the object itself is sent or withdrawn.
    pub fn forget(&mut self, id: &Id) {
        self.0.remove(id);
    }

    /// The objects that were refused for lack of the room which a change to `changed` may have made.
    pub fn waiting_for_room(&self, changed: &Id) -> Vec<Id> {
        let waiting = self
            .0
            .iter()
            .filter(|(id, substitute)| id.0 == changed.0 && substitute.refusal.reason == Reason::LimitExceeded);
        waiting.map(|(id, _)| id.clone()).collect()
    }
}

/// What stays of a route that cannot be served. `None` if its last version may go on serving.
///
/// `behind_guard` says that its load balancer has source ranges. All rules are then closed, since the last version may
/// be attached to another load balancer, which admits more clients.
pub(crate) fn closed(route: &Route, behind_guard: bool) -> Option<Route> {
    if !behind_guard {
        return route.closed();
    }
    Route { rules: route.rules.iter().map(Rule::closed).collect(), ..route.clone() }.closed()
}

fn is_behind_guard(route: &Route, items: &HashMap<Id, Item>) -> bool {
    route.attachments.iter().any(|attachment| {
        let item = items.get(&(Kind::LoadBalancer, attachment.load_balancer.clone()));
        matches!(
            item.map(|item| &item.desired),
            Some(Desired::Present(_, Object::LoadBalancer(balancer))) if balancer.source_ranges.is_some()
        )
    })
}
