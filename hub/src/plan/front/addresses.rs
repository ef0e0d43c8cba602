//! Decides where a front Service's addresses come from, and claims those of a pool.
//!
//! An address that is held is given up only for one that the tenant asked for, and only once that one is held too.

use std::net::IpAddr;

use fairlead_proto::Family;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::Site;
use super::members::Member;
use crate::ledger::Space;
use crate::ledger::addresses::{self, Ranges, address, slot};
use crate::marks;
use crate::plan::Planner;

/// Where addresses come from.
pub enum Source {
    /// This AddressPool.
    Pool(String),
    /// Whatever serves this class in the management cluster.
    Provider(Option<String>),
}

/// What a front Service gets.
pub struct Grant {
    pub source: Source,
    /// The families in which it has, or asks the provider for, an address. Empty: it should not exist yet.
    pub families: Vec<Family>,
    /// Its pool addresses.
    pub addresses: Vec<IpAddr>,
    /// The address to ask the provider for.
    pub requested: Option<IpAddr>,
    /// Why a family has no address, or not the one requested.
    pub problems: Vec<(Family, Verdict)>,
    /// Whether to try again when an address is released.
    pub waiting: bool,
}

impl Planner<'_> {
    /// Decides on the addresses, and unseats the members that cannot live with them.
    pub(super) fn grant(&mut self, site: &mut Site) -> Grant {
        let held: Vec<IpAddr> = self.ledgers.addresses.held_by(site.key).map(|(slot, _)| address(slot)).collect();
        let source = self.source(site, &held);
        let (none, cluster) = (Ranges::default(), self.settings.families());
        let pool = match &source {
            Source::Pool(name) => self.world.pools.get(&Key::cluster(name.as_str())).map(|pool| &pool.ranges),
            Source::Provider(_) => None,
        };
        let live: Vec<IpAddr> = match &source {
            Source::Pool(_) => held,
            Source::Provider(_) => site.service.iter().flat_map(|service| service.ingress_ips()).collect(),
        };

        let unavailable = |family: Family| match &source {
            _ if live.iter().any(|address| Family::of(*address) == family) => None,
            _ if !cluster.contains(&family) => Some(no_family(format!("the management cluster has no {family}"))),
            Source::Pool(name) if pool.is_none() => Some(no_pool(name)),
            Source::Pool(name) if pool.is_some_and(|pool| pool.of(family).next().is_none()) => {
                Some(no_family(format!("the AddressPool {name} has no {family} addresses")))
            }
            _ => None,
        };
        let (mut families, mut problems) = (Vec::new(), Vec::new());
        for member in site.members.iter_mut().filter(|member| member.seated) {
            let missing: Vec<_> = member.families().filter_map(|family| Some((family, unavailable(family)?))).collect();
            let essential = |(family, _): &&(Family, Verdict)| {
                member.requires_all_families() || member.requested(*family).is_some()
            };
            match missing.iter().find(essential).filter(|_| member.record.status.addresses.is_empty()) {
                Some((_, verdict)) => member.refuse(&verdict.reason, verdict.message.clone()),
                None => {
                    let new =
                        member.families().filter(|family| unavailable(*family).is_none() && !families.contains(family));
                    families.extend(new.collect::<Vec<_>>());
                }
            }
            problems.extend(missing);
        }

        let mut grant = Grant { source, families, addresses: Vec::new(), requested: None, problems, waiting: false };
        let requests = requests(site, &grant.families, &live);
        match &grant.source {
            Source::Pool(name) => {
                self.claim_addresses(site, (&name.clone(), pool.unwrap_or(&none)), &requests, &live, &mut grant)
            }
            Source::Provider(_) => self.ask_provider(site, &requests, &mut grant),
        }
        grant
    }

    /// A front Service that has an address keeps its source, whatever the policy says by now.
    fn source(&self, site: &Site, held: &[IpAddr]) -> Source {
        let holding =
            || self.world.pools.iter().find(|(_, pool)| held.iter().any(|address| pool.ranges.contains(*address)));
        let never_served = site.service.is_none_or(|service| service.ingress.is_empty()) && !self.world.restoring;
        let pool = match site.observed {
            Some(front) if front.pool().is_some() => front.pool(),
            // One that no provider ever answered is better off in a pool that the operator has added since.
            Some(front) if !(never_served && site.policy.pool().is_some()) => {
                return Source::Provider(front.class.clone());
            }
            _ => holding().map(|(key, _)| &*key.name).or(site.policy.pool()),
        };
        match pool {
            Some(pool) => Source::Pool(pool.to_owned()),
            None => Source::Provider(
                site.policy.applied.policy.load_balancer_class.clone().filter(|class| !class.is_empty()),
            ),
        }
    }

    fn claim_addresses(
        &mut self,
        site: &Site,
        (name, pool): (&str, &Ranges),
        requests: &[IpAddr],
        held: &[IpAddr],
        grant: &mut Grant,
    ) {
        if self.ledgers.addresses.awaited_by(site.key).is_some() {
            return;
        }
        let mut claims = Vec::new();
        for request in requests.iter().filter(|request| !held.contains(request)) {
            let problem = if !pool.contains(*request) {
                unavailable(request, &format!("is not in the tenant's AddressPool {name}"))
            } else if self.ledgers.addresses.holder(slot(*request)).is_some()
                || self.is_shown_by_another(site, *request)
            {
                unavailable(request, "is held by another load balancer, and comes to this one when that lets go")
            } else {
                claims.push(*request);
                continue;
            };
            grant.problems.push((Family::of(*request), problem));
            grant.waiting = true;
        }
        // A new load balancer gets all that it asked for, or nothing.
        if held.is_empty() && grant.waiting {
            return grant.families.clear();
        }

        for family in std::mem::take(&mut grant.families) {
            let of_family = |address: &IpAddr| Family::of(*address) == family;
            let request = requests.iter().copied().find(of_family);
            let former: Vec<IpAddr> = former_addresses(site, held.iter().any(of_family)).filter(of_family).collect();
            let preferred =
                request.iter().chain(&former).copied().chain(site.observed.iter().flat_map(|front| front.addresses()));
            let chosen = preferred.chain(held.iter().copied()).filter(of_family).find(|address| held.contains(address));
            grant.addresses.extend(chosen);
            grant.families.extend(chosen.map(Family::of));
            if request.is_none() && chosen.is_none_or(|chosen| !former.is_empty() && !former.contains(&chosen)) {
                match self.find_address(site, (name, pool), family, &former, chosen.is_none()) {
                    Ok(found) => claims.extend(found),
                    Err(problem) => {
                        grant.problems.push((family, problem));
                        grant.waiting = true;
                    }
                }
            }
        }
        for claim in claims {
            self.ledgers.addresses.take(slot(claim), site.key, None);
            self.out.flush(Space::Addresses, slot(claim));
        }
    }

    /// One of the `former` addresses if it is free or, if a `new` one will do, another.
    fn find_address(
        &mut self,
        site: &Site,
        (name, pool): (&str, &Ranges),
        family: Family,
        former: &[IpAddr],
        new: bool,
    ) -> Result<Option<IpAddr>, Verdict> {
        for address in former.iter().copied().filter(|address| pool.contains(*address)) {
            match self.ledgers.addresses.holder(slot(address)) {
                None if !self.is_shown_by_another(site, address) => return Ok(Some(address)),
                // Its load balancer has changed its share key, and the old front Service is on its way out.
                Some(holder) if holder.namespace == site.key.namespace && !self.world.members.has(holder) => {
                    return Err(Verdict::no(
                        super::status::ALLOCATING,
                        format!("{address} is moving to a new front Service"),
                    ));
                }
                _ => {}
            }
        }
        if !new {
            return Ok(None);
        }
        if self.world.restoring {
            let message = "the hub was restored from a backup, and gives out no address until every agent has said \
                           which it has, or five minutes have passed";
            return Err(Verdict::no(super::status::RESTORING, message));
        }
        let exhausted = || {
            let remedy = "delete another load balancer, or ask the operator to add addresses";
            Verdict::no("PoolExhausted", format!("the AddressPool {name} has no free {family} address: {remedy}"))
        };
        let shown = |address| self.world.fronts_at.get(&address).any(|other| other != site.key);
        addresses::choose(&mut self.ledgers.addresses, site.key, pool, family, self.now, shown)
            .map(Some)
            .ok_or_else(exhausted)
    }

    fn ask_provider(&self, site: &Site, requests: &[IpAddr], grant: &mut Grant) {
        let shown: Vec<IpAddr> = site.service.iter().flat_map(|service| service.ingress_ips()).collect();
        for request in requests {
            let pooled = self.world.pools.iter().any(|(_, pool)| pool.ranges.contains(*request));
            let problem = if shown.contains(request) {
                grant.requested.get_or_insert(*request);
                continue;
            } else if pooled || self.is_shown_by_another(site, *request) {
                grant.waiting = true;
                unavailable(request, "belongs to another load balancer or to an AddressPool")
            } else {
                grant.requested.get_or_insert(*request);
                if site.service.is_none_or(|service| service.ingress.is_empty()) {
                    continue;
                }
                unavailable(request, "is not what the management cluster's provider gave")
            };
            grant.problems.push((Family::of(*request), problem));
        }
        if grant.waiting {
            grant.requested = site.observed.and_then(|front| front.requested);
        }
        if grant.waiting && site.observed.is_none() {
            grant.families.clear();
        }
    }

    fn is_shown_by_another(&self, site: &Site, address: IpAddr) -> bool {
        self.world.fronts_at.get(&address).any(|other| other != site.key)
    }
}

/// The address to ask for in each family. Only the oldest member can move a live one; a member that asks for another
/// than the rest loses its place.
fn requests(site: &mut Site, families: &[Family], live: &[IpAddr]) -> Vec<IpAddr> {
    let mut requests = Vec::new();
    for family in families.iter().copied() {
        let live = live.iter().copied().find(|address| Family::of(*address) == family);
        let mut request = None;
        for (rank, member) in site.members.iter_mut().filter(|member| member.seated).enumerate() {
            match (member.requested(family), request.or(live).filter(|_| rank > 0)) {
                (Some(asked), Some(shared)) if asked != shared => {
                    let remedy = "request that one, or use another share key";
                    member.refuse(
                        "ShareConflict",
                        format!("{asked} was requested, but the shared address is {shared}: {remedy}"),
                    );
                }
                (asked, _) => request = request.or(asked),
            }
        }
        requests.extend(request);
    }
    requests
}

/// The addresses that the members had before, by whatever still records them. While the front Service is `holding` one,
/// only what its oldest member's origin shows can displace it, and only if it was chosen for an earlier origin: the
/// ledger is then from a backup.
fn former_addresses<'a>(site: &'a Site, holding: bool) -> impl Iterator<Item = IpAddr> + 'a {
    let chosen_for = site.observed.and_then(|front| front.annotations.get(marks::ORIGIN_UID));
    let replaced =
        move |member: &&Member| chosen_for.is_some_and(|uid| *uid != member.origin().uid) && member.key == *site.key;
    let members = site.members.iter().filter(|member| member.seated);
    let shown = members.clone().filter(replaced).flat_map(|member| member.record.shown_addresses.iter().copied());
    let recorded = members.flat_map(|member| {
        let status = member.record.status.addresses.iter().filter_map(|address| address.parse().ok());
        status.chain(member.record.shown_addresses.iter().copied())
    });
    shown.chain(site.observed.into_iter().flat_map(|front| front.addresses()).chain(recorded).filter(move |_| !holding))
}

fn unavailable(address: &IpAddr, cause: &str) -> Verdict {
    Verdict::no("AddressUnavailable", format!("the requested address {address} {cause}: request another, or none"))
}

fn no_family(cause: String) -> Verdict {
    Verdict::no("FamilyUnavailable", format!("{cause}: ask for another IP family, or ask the operator to add this one"))
}

fn no_pool(name: &str) -> Verdict {
    Verdict::no("PoolNotFound", format!("the AddressPool {name} does not exist: ask the operator to create it"))
}
