//! What the operator declares for tenants: a Tenant, and an AddressPool.

use anyhow::Result;
use fairlead_api::{AddressPool, LoadBalancer, NodeSet, Proxy, Tenant, Topology, Usage, names};
use fairlead_proto::Reason;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::Selector;

use super::{Explainer, decided, key, named};
use crate::cluster::list;
use crate::explain::step::{Health, Stage, Step, blame};
use crate::output::{age, count};
use crate::tenant::{needs_nodes, policy, uses_tunnel};

const BALANCERS_SHOWN: usize = 10;

impl Explainer<'_> {
    pub(super) async fn tenant(&mut self, tenant: &Tenant) -> Result<Vec<Step>> {
        let (status, namespace) = (tenant.status.clone().unwrap_or_default(), tenant.wanted_namespace());
        let policy = status.applied.unwrap_or_default().policy;
        let ready = named(decided(tenant, Some(&status.conditions)), names::READY);
        let place = Step::at(Stage::Tenant, tenant.name_any());
        let own = match ready {
            Some(_) => place.healthy(format!("its namespace is {namespace}")),
            None => place.undecided(),
        };
        let mut steps = vec![self.as_current(own), self.agent(tenant)];
        steps.extend(named(decided(tenant, Some(&status.conditions)), names::NAMES).map(|verdict| {
            let place = Step::at(Stage::DnsRecord, policy.domain.clone().unwrap_or_default());
            self.as_current(match verdict.holds {
                true => place.healthy("the tenant can get names and certificates as its Tenant says"),
                false => place.degraded(Reason::parse(&verdict.reason), verdict.message),
            })
        }));

        for name in policy.pools().filter(|name| fairlead_proto::names::is_dns_subdomain(name)) {
            let Some(pool) = self.cluster.all::<AddressPool>().get_opt(name).await? else { continue };
            // A full pool harms only the load balancers that still wait, and those are listed below.
            let step = self.addresses(&pool);
            steps.push(if step.health == Health::Broken { Step { health: Health::Degraded, ..step } } else { step });
        }
        let topology = policy.topology.unwrap_or_default();
        let home = if topology == Topology::Global { &self.hub.namespace } else { &namespace };
        let usual = topology.default_proxy();
        if fairlead_proto::names::is_dns_label(home)
            && let Some(proxy) =
                self.cluster.within::<Proxy>(&**home).get_opt(policy.proxy.as_deref().unwrap_or(usual)).await?
        {
            steps.extend(self.proxy(&proxy).await?);
        }
        let sets = list::<NodeSet>(&self.cluster.within(&*namespace), ListParams::default()).await?;
        let admitted = status.nodes.unwrap_or_default() as usize;
        let nodes = match admitted {
            0 => Step::at(Stage::Nodes, "").waiting(if sets.is_empty() {
                "its agent has announced none"
            } else {
                "none is admitted"
            }),
            _ => self.as_current(Step::at(Stage::Nodes, "").healthy(format!("{} admitted", count(admitted, "node")))),
        };
        steps.extend(needs_nodes(tenant).then_some(nodes));
        if uses_tunnel(tenant) && tenant.connection().is_some_and(|agent| agent.has_tunnel) {
            steps.extend([self.relay().await?, self.connector(tenant)]);
        }
        steps.extend(self.balancers(Some(&namespace), |_, _| true).await?);

        if let Some(fault) = ready.filter(|ready| !ready.holds) {
            let partly = [Reason::Moving, Reason::EarlierCluster].contains(&Reason::parse(&fault.reason))
                || (fault.reason == Reason::NodesRefused && admitted > 0);
            blame(
                &mut steps,
                Stage::Tenant,
                if partly { Health::Degraded } else { Health::Broken },
                Reason::parse(&fault.reason),
                &fault.message,
            );
        }
        Ok(steps)
    }

    async fn relay(&self) -> Result<Step> {
        let place = Step::at(Stage::Relay, "");
        Ok(match self.cluster.replicas(&self.hub.namespace, names::RELAY).await? {
            None => place.unknown("its Deployment cannot be read"),
            Some((0, _)) => place.broken(Reason::RelayUnreachable, "none of its pods is ready"),
            Some((ready, wanted)) => place.healthy(format!("{ready} of {} ready", count(wanted as usize, "pod"))),
        })
    }

    /// The step of a tenant's connectors. A fault that its agent reports is in the Tenant's condition Ready.
    fn connector(&self, tenant: &Tenant) -> Step {
        let place = Step::at(Stage::Connector, "");
        match tenant.synced_cluster() {
            Some(_) => self.as_current(place.healthy("the agent reports no fault of the tunnel")),
            None => place.unknown("only a connected agent reports on the tunnel"),
        }
    }

    pub(super) async fn pool(&mut self, pool: &AddressPool) -> Result<Vec<Step>> {
        let selector = Selector::try_from(pool.spec.node_selector.clone().unwrap_or_default());
        let nodes = match &selector {
            Ok(selector) => list::<Node>(&self.cluster.all(), ListParams::default().labels_from(selector)).await?,
            Err(_) => Vec::new(),
        };
        let place = Step::at(Stage::Nodes, "");
        let nodes = match nodes.len() {
            0 => place
                .broken(Reason::NoNodes, "its nodeSelector matches no node of the management cluster")
                .remedied_by("Label the nodes that its networks are routed to, or correct spec.nodeSelector."),
            nodes => place.healthy(format!("it selects {} of the management cluster", count(nodes, "node"))),
        };
        self.notes
            .push(format!("whether the network routes {} to those nodes is not checked", pool.spec.cidrs.join(", ")));
        let tenants = self.cluster.list_all::<Tenant>().await?;
        let uses_it = |tenant: &&Tenant| policy(tenant).address_pool == pool.metadata.name;
        let namespaces: Vec<_> = tenants.iter().filter(uses_it).map(Tenant::wanted_namespace).collect();
        let waits = |balancer: &LoadBalancer, fault: &fairlead_proto::Condition| {
            Reason::parse(&fault.reason).stage() == Some(Stage::Address) && draws_on(balancer, pool, &namespaces)
        };
        let waiting = self.balancers(None, waits).await?.into_iter().filter(|step| step.reason.is_some());
        Ok([self.addresses(pool), nodes].into_iter().chain(waiting).collect())
    }

    pub(super) fn agent(&self, tenant: &Tenant) -> Step {
        let place = Step::at(Stage::Agent, tenant.name_any());
        let conditions = tenant.status.iter().flat_map(|status| &status.conditions);
        self.as_current(match conditions.into_iter().find(|it| it.type_ == names::CONNECTED) {
            Some(connected) if connected.status == "True" => place.healthy("it is connected"),
            Some(it) => place
                .broken(Reason::parse(&it.reason), format!("for {}: {}", age(it.last_transition_time.0), it.message)),
            None => place.waiting("the hub has yet to see this Tenant"),
        })
    }

    /// The step of a paused tenant. A pause shows on no load balancer, whose status stands still too.
    pub(super) fn pause_step(&self, tenant: &Tenant) -> Option<Step> {
        let paused = tenant.status.as_ref()?.conditions.iter().find(|it| it.reason == Reason::Paused)?;
        Some(Step::at(Stage::Tenant, tenant.name_any()).degraded(Reason::parse(&paused.reason), &paused.message))
    }

    fn addresses(&self, pool: &AddressPool) -> Step {
        let (place, status) = (Step::at(Stage::AddressPool, pool.name_any()), pool.status.clone().unwrap_or_default());
        let usage = |(family, usage): (&str, Option<Usage>)| {
            usage.map(|it| format!("{family}: {} used, {} free", it.used, it.free))
        };
        let usage: Vec<_> = [("IPv4", status.ipv4), ("IPv6", status.ipv6)].into_iter().filter_map(usage).collect();
        self.as_current(match named(decided(pool, Some(&status.conditions)), names::READY) {
            Some(ready) if ready.holds => place.healthy(usage.join("; ")),
            Some(fault) => place.broken_by(&fault),
            None => place.undecided(),
        })
    }

    /// The first few load balancers with a fault that `counts`, or else a count of all.
    async fn balancers(
        &self,
        namespace: Option<&str>,
        counts: impl Fn(&LoadBalancer, &fairlead_proto::Condition) -> bool,
    ) -> Result<Vec<Step>> {
        let all = list::<LoadBalancer>(&self.cluster.within(namespace), ListParams::default()).await?;
        let faulty = |balancer: &LoadBalancer| {
            let conditions = decided(balancer, balancer.status.as_ref().map(|status| &status.conditions));
            let fault = named(conditions, names::READY).filter(|ready| !ready.holds && counts(balancer, ready))?;
            let origin = balancer.spec.0.origin.clone().unwrap_or_default();
            let command = format!("kubectl fairlead explain lb/{} -n {}", balancer.name_any(), balancer.namespace()?);
            let step = Step::at(Stage::LoadBalancer, key(balancer))
                .degraded(Reason::parse(&fault.reason), format!("{origin}: {}", fault.message));
            Some(step.remedied_by(format!("Run: {command}")))
        };
        let mut steps: Vec<_> = all.iter().filter_map(faulty).collect();
        let place = Step::at(Stage::LoadBalancer, "");
        if steps.is_empty() {
            steps.push(self.as_current(place.healthy(format!("it has {}, and none reports a fault", all.len()))));
        } else if steps.len() > BALANCERS_SHOWN {
            let more = steps.split_off(BALANCERS_SHOWN).len();
            steps.push(place.degraded(Reason::NotReady, format!("{more} more are not ready")));
        }
        Ok(steps)
    }
}

/// Whether a load balancer has or wants an address of `pool`, which the tenants in `namespaces` use for new ones.
fn draws_on(balancer: &LoadBalancer, pool: &AddressPool, namespaces: &[String]) -> bool {
    match balancer.spec.0.pool().or_else(|| balancer.status.as_ref()?.address_pool.as_deref()) {
        Some(own) => own == pool.name_any(),
        None => balancer.namespace().is_some_and(|namespace| namespaces.contains(&namespace)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_load_balancer_waits_for_the_pool_that_it_holds_an_address_of_or_else_for_its_tenants() {
        let pool = from_value(json!({"metadata": {"name": "public"}, "spec": {"cidrs": []}})).unwrap();
        for (namespace, held, expected) in [
            ("user", None, true),
            ("other", None, false),
            ("other", Some("public"), true),
            ("user", Some("old"), false),
        ] {
            let balancer = json!({"metadata": {"namespace": namespace}, "spec": {}, "status": {"addressPool": held}});
            assert_eq!(
                draws_on(&from_value(balancer).unwrap(), &pool, &["user".into()]),
                expected,
                "{namespace} {held:?}"
            );
        }
    }
}
