//! The AddressPool that the load balancers of a front Service have chosen.

use std::net::IpAddr;

use fairlead_proto::Reason;
use fairlead_runtime::Key;

use super::addresses::Source;
use super::members::Member;
use super::{FrontPlan, FrontendController};
use crate::controllers::Reconciler;

impl<'a> FrontPlan<'a> {
    /// The pool that the oldest member names, if the tenant may use it.
    pub(super) fn chosen_pool(&self) -> Option<&'a str> {
        let oldest = self.members.iter().find(|member| member.admitted)?;
        oldest.record.spec.pool().filter(|pool| self.policy.may_use(pool))
    }

    /// Unseats the members that would get an address of another pool than they want, by sharing that of `source`.
    pub(super) fn refuse_other_pools(&mut self, source: &Source) {
        let shared = if let Source::Pool(name) = source { Some(name.as_str()) } else { None };
        let is_chosen = self.specs().iter().any(|spec| spec.pool().is_some() && spec.pool() == shared);
        let (default, origin) =
            (self.policy.pool(), shared.map_or("the provider".into(), |it| format!("the AddressPool {it}")));
        for member in self.members.iter_mut().filter(|member| member.admitted && member.refusal.is_none()) {
            let differs = match member.record.spec.pool() {
                Some(own) => Some(own) != shared,
                None => is_chosen && default != shared && member.record.status.address_pool.as_deref() != shared,
            };
            if differs {
                let remedy = "give all that share it the same fairlead.dev/address-pool, or use another share key";
                member.refuse(Reason::ShareConflict, format!("the shared address is from {origin}: {remedy}"));
            }
        }
    }
}

impl Reconciler<'_, FrontendController> {
    /// Whether the front Service may keep `address`: it has chosen no pool, or the one that the address came from.
    pub(super) fn suits_choice(&self, plan: &FrontPlan, address: IpAddr) -> bool {
        let Some(pool) = plan.chosen_pool() else { return true };
        let gave = |member: &Member| {
            member.record.status.address_pool.as_deref() == Some(pool) && member.had().any(|had| had == address)
        };
        self.cluster.pools.get(&Key::cluster(pool)).is_some_and(|pool| pool.ranges.contains(address))
            || plan
                .observed
                .is_some_and(|front| front.pool() == Some(pool) && front.addresses().any(|it| it == address))
            || plan.members.iter().any(gave)
    }
}
