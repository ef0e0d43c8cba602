//! Whether a load balancer's new ports fit in a Proxy's Envoys, and in its tenant's share of them.
//!
//! Only new ports are judged. A port that is held stays, whatever the Envoys turn out to have.

use fairlead_envoy::resolved::Backend;
use fairlead_envoy::{Capacity, FEWEST_NODES, HELD_PER_FREE};
use fairlead_proto::{Listener, Protocol, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use crate::admit::policy::Policy;
use crate::allocate::Slot;
use crate::cache::{BalancerRecord, front_key};
use crate::controllers::Reconciler;
use crate::resolve::Resolved;

/// What an Envoy is taken to have until one has said. The listeners that this allows fit in 4,096 descriptors, which is
/// the kernel's default limit.
const ASSUMED_DESCRIPTORS: u32 = 6_144;
const ASSUMED_HEAP_MIB: u32 = 128;

impl<C> Reconciler<'_, C> {
    /// Why a load balancer may not claim the ports that it lacks in `proxy`, if it may not.
    pub(in crate::controllers) fn shortage(&self, proxy: &Key, key: &Key) -> Option<Verdict> {
        let (record, policy) = self.crds.balancers.get(key).zip(self.admissions.policies.get(&key.namespace))?;
        let new = self.new_listeners(proxy, key, record);
        if new.is_empty() {
            return None;
        }
        let (settings, known) = (self.crds.proxy_settings(proxy), self.serving.proxies.capacity(self.crds, proxy));
        // A pod that serves without having reported is about to be replaced, and its tenants must not wait for that.
        if known.is_none() && self.cluster.pods(proxy).any(|(_, pod)| pod.ready) {
            return None;
        }
        let workers = settings.worker_threads();
        let assumed =
            Capacity { descriptors: ASSUMED_DESCRIPTORS, heap_mib: ASSUMED_HEAP_MIB, workers, max_connections: 0 };
        let has = known.unwrap_or(assumed);

        // A claim on an external Proxy is for one address, and one on pods is for all their families.
        let (claims_per_port, addresses_per_claim) = match self.is_external(proxy) {
            true => (record.spec.addressing.as_ref().map_or(1, |asked| asked.families.len().max(1)), 1),
            false => (1, self.settings.families().len()),
        };
        let per_claim = addresses_per_claim as u64 * u64::from(workers);
        let claims = (new.len() * claims_per_port) as u64;
        let checks: u64 = new.iter().map(|listener| self.checks(key, record, policy, listener)).sum();
        let (all_claims, own_claims) = self.claims(proxy, &key.namespace);
        let budget = self.serving.proxies.budget(proxy);
        let (all_endpoints, own_endpoints) =
            budget.map(|budget| budget.least_for_endpoints(&policy.tenant, workers)).unwrap_or_default();
        let asked = claims * per_claim + checks;
        let (all, own) = (all_claims * per_claim + all_endpoints, own_claims * per_claim + own_endpoints);

        let room = has.for_listeners();
        let need = format!("its new ports need {asked} file descriptors in each Envoy of the Proxy {proxy}");
        let Some(free) = room.checked_sub(all + asked) else {
            let cause = format!("{need}, and {} of the {room} for listeners are free", room.saturating_sub(all));
            let remedy = match known {
                Some(_) => format!(
                    "delete another load balancer, or ask the operator for another Proxy, or to raise the Envoys' \
                     limit of {} open files or their heap of {} MiB",
                    has.descriptors, has.heap_mib
                ),
                None => "there may be more once an Envoy of this release has connected and reported its limits".into(),
            };
            return Some(Verdict::no(Reason::ProxyFull, format!("{cause}: {remedy}")));
        };

        if *proxy.namespace != *self.settings.namespace || policy.limits().ports.is_some() {
            return None;
        }
        let range = settings.port_range();
        let numbers = (u64::from(range.last.saturating_sub(range.first)) + 1).checked_sub(all_claims + claims);
        let cause = if (own + asked) / HELD_PER_FREE > free {
            format!("{need}, where this tenant's listeners and backends have {own} and only {} are free", free + asked)
        } else if !self.is_external(proxy) && numbers.is_some_and(|free| (own_claims + claims) / HELD_PER_FREE > free) {
            format!("this tenant has {own_claims} of the listener ports of the Proxy {proxy}")
        } else {
            return None;
        };
        let remedy = "delete another load balancer, or ask the operator to set the Tenant's limits.ports";
        Some(Verdict::no(Reason::OverShare, format!("{cause}; the rest is kept for other tenants: {remedy}")))
    }

    /// The listeners that have no port in `proxy`. One that its front Service sends to has only lost its claim.
    fn new_listeners<'r>(&self, proxy: &Key, key: &Key, record: &'r BalancerRecord) -> Vec<&'r Listener> {
        let (wanted, held) = (self.wanted_ports(key, record), self.allocations.bound_ports(proxy, key));
        let front = self.cluster.front(&front_key(key, &record.spec)).filter(|front| front.proxy == *proxy);
        let had = |port| held.contains_key(&port) || front.is_some_and(|front| front.ports.contains_key(&port));
        record.spec.listeners.iter().filter(|new| wanted.contains(&new.key()) && !had(new.key())).collect()
    }

    /// How many claims are held or staged in a Proxy: by all, and from `namespace`.
    fn claims(&self, proxy: &Key, namespace: &str) -> (u64, u64) {
        let claims = self.allocations.ports(proxy).into_iter().flat_map(|allocator| allocator.claims_in(0..=Slot::MAX));
        let held = claims.filter(|claim| claim.released.is_none());
        held.fold((0, 0), |(all, own), claim| (all + 1, own + u64::from(*claim.owner.namespace == *namespace)))
    }

    /// About the fewest endpoints that Envoy can check for a listener, each over a connection of its own.
    fn checks(&self, key: &Key, record: &BalancerRecord, policy: &Policy, listener: &Listener) -> u64 {
        let nodes = self.admissions.nodes_of(key, &record.provenance.cluster).map_or(0, |admitted| admitted.count);
        let view = self.serving.tenant_view(self.settings, self.crds, self.admissions, policy, record.spec.audience());
        let backends = view.resolver(&record.provenance.cluster).listener(&key.name, listener);
        let has_readiness = |backend: &Backend| backend.endpoints().is_some_and(|it| it.readiness_port.is_some());
        let checked = listener.backend_protocol() == Protocol::Udp
            || listener.upstream.as_ref().is_some_and(|upstream| upstream.health_check.is_some())
            || backends.iter().any(|it| it.backend.priority > 0 || has_readiness(&it.backend));
        // The pods behind a tunnel come and go without waking this controller, so one stands for them.
        let fewest = |it: &Resolved| if it.backend.pods().is_some() { 1 } else { nodes.min(FEWEST_NODES) };
        u64::from(checked) * backends.iter().map(fewest).map(u64::from).sum::<u64>()
    }
}
