//! A mirror's way to its exporter: straight to its load balancer, or through the connectors.

use std::net::IpAddr;

use anyhow::Result;
use fairlead_api::tenant_cluster::{
    ImportListeners, MIRROR_PLACE, MIRROR_TO_CONNECTORS, MIRROR_TUNNEL_PLACE, MirrorPlace, TUNNEL_IMPORTS_PREFIX,
};
use fairlead_proto::{Kind as Stored, Reason};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use serde_json::Value;

use super::backend::{ServiceObjects, permitted};
use super::{Explainer, backend, front, key, stored_name, text, verdicts};
use crate::exit;
use crate::explain::frontend;
use crate::explain::step::{Stage, Step, StepBuilder};
use crate::output::count;

/// The way that a mirror's new connections take. During a change of transport, it has a place on the other way too.
struct Way {
    by_tunnel: bool,
    place: MirrorPlace,
    has_slices: bool,
    /// What the slices of this way list.
    addresses: Vec<String>,
}

impl Way {
    fn of(mirror: &Value, slices: &[EndpointSlice]) -> Option<Self> {
        let way = |(by_tunnel, annotation)| {
            let place = serde_json::from_str(text(&mirror["metadata"]["annotations"][annotation])).ok()?;
            let own: Vec<_> =
                slices.iter().filter(|it| it.labels().contains_key(MIRROR_TO_CONNECTORS) == by_tunnel).collect();
            let addresses = own.iter().flat_map(|slice| &slice.endpoints).flat_map(|it| it.addresses.clone()).collect();
            Some(Self { by_tunnel, place, has_slices: !own.is_empty(), addresses })
        };
        let ways = [(false, MIRROR_PLACE), (true, MIRROR_TUNNEL_PLACE)].into_iter().filter_map(way);
        ways.max_by_key(|way| (!way.addresses.is_empty(), way.has_slices))
    }

    /// The step of a mirror that leads straight to its load balancer, whose addresses are `given` if the hub has said.
    fn direct(&self, step: &StepBuilder, given: Option<&Vec<String>>) -> Step {
        match given {
            Some(given) if !given.is_empty() && given.iter().all(|it| it.parse::<IpAddr>().is_err()) => step.broken(
                Reason::HostnameOnly,
                "its load balancer has only a hostname, and a mirror needs an IP address",
            ),
            _ if self.addresses.is_empty() => step.waiting("its EndpointSlices lead nowhere yet"),
            Some(given) if !self.addresses.iter().all(|address| given.contains(address)) => {
                step.waiting("its EndpointSlices do not lead to its load balancer's address")
            }
            _ => step.healthy(format!("it leads to {}", self.addresses.join(" and "))),
        }
    }

    /// The step of a mirror that takes the tunnel. `listened` are the connectors' ports, if those may be read.
    fn tunnelled(&self, step: &StepBuilder, listened: Option<&[u16]>) -> Step {
        if listened.is_some_and(|listened| !self.place.ports.values().all(|number| listened.contains(number))) {
            return step.broken(Reason::ImportsHindered, "the connectors have not been told to listen for it");
        }
        let v6 = self.addresses.iter().filter(|address| address.contains(':')).count();
        match v6.max(self.addresses.len() - v6) {
            0 if self.has_slices => step.broken(Reason::TunnelDown, "it takes the tunnel, and no connector is ready"),
            0 => step.waiting("its EndpointSlices lead nowhere yet"),
            ready => step.healthy(format!("it leads into the tunnel, by {}", count(ready, "ready connector"))),
        }
    }
}

impl Explainer<'_> {
    pub(super) async fn mirror(&mut self, mirror: &Value, objects: &ServiceObjects) -> Result<Vec<Step>> {
        let step = Step::at(Stage::Mirror, key(mirror).1);
        let Some(way) = Way::of(mirror, objects.slices.as_deref().unwrap_or_default()) else {
            return Ok(vec![step.broken(Reason::NotImported, "the agent has given it no way to the hub")]);
        };
        let ports: Vec<u32> = way.place.ports.values().map(|number| (*number).into()).collect();
        let name = format!("{}{}", if way.by_tunnel { TUNNEL_IMPORTS_PREFIX } else { "" }, way.place.origin_name());
        let origin = ("Imports", self.agent.namespace.as_str(), &*name);
        let trace = self.trace(Stored::LoadBalancer, origin, &ports).await;

        let given = trace.as_ref().ok().and_then(|trace| trace.frontends.first()).map(|found| &found.addresses);
        let mut steps = vec![match way.by_tunnel {
            _ if objects.slices.is_none() => step.unknown("you may not read its EndpointSlices"),
            true => way.tunnelled(&step, self.listened(&stored_name(origin)).await?.as_deref()),
            false => way.direct(&step, given),
        }];
        steps.extend(front(&trace, if way.by_tunnel { &[] } else { &way.addresses }, &ports));
        steps.extend(backend::steps(&objects.backends(), &trace));
        frontend::apply_shared(&mut steps, verdicts(&trace));
        self.notes.push(match way.by_tunnel {
            true => {
                "the relay connects to that address for this tenant's connectors alone; that hop was not tried".into()
            }
            false => "only the Tenant's egressCIDRs, or else its nodes, may connect to that address".into(),
        });
        Ok(steps)
    }

    /// The ports on which the connectors listen for a load balancer. `None` if the user may not read them.
    async fn listened(&self, balancer: &str) -> Result<Option<Vec<u16>>> {
        if self.agent.namespace.is_empty() {
            return Ok(None);
        }
        let all = self.cluster.within::<ImportListeners>(self.agent.namespace.as_str());
        match all.get(balancer).await.map_err(anyhow::Error::from) {
            Err(error) if exit::status_code(&error) == Some(404) => Ok(Some(Vec::new())),
            read => Ok(permitted(read)?.map(|found| found.spec.listened().map(|port| port.number).collect())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::explain::step::Health;

    /// The way of a mirror that has a place on both, with these addresses in its slice for each.
    fn way(direct: Option<&[&str]>, tunnel: Option<&[&str]>) -> Way {
        let place = r#"{"part":0,"ports":{"80/TCP":10001}}"#;
        let mirror = json!({"metadata": {"annotations": {MIRROR_PLACE: place, MIRROR_TUNNEL_PLACE: place}}});
        let slice = |(addresses, labels): (Option<&[&str]>, Value)| {
            let endpoints: Vec<_> = addresses?.iter().map(|address| json!({"addresses": [address]})).collect();
            let slice = json!({"metadata": {"labels": labels}, "addressType": "IPv4", "endpoints": endpoints});
            Some(serde_json::from_value(slice).unwrap())
        };
        let slices =
            [(direct, json!({})), (tunnel, json!({MIRROR_TO_CONNECTORS: "true"}))].into_iter().filter_map(slice);
        Way::of(&mirror, &slices.collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn during_a_change_of_transport_the_way_with_endpoints_is_explained() {
        assert!(!way(Some(&["192.0.2.1"]), None).by_tunnel);
        assert!(way(Some(&[]), Some(&["10.1.0.1"])).by_tunnel);
        assert!(!way(Some(&["192.0.2.1"]), Some(&[])).by_tunnel);
    }

    #[test]
    fn a_mirror_in_the_tunnel_needs_a_ready_connector_that_listens_for_it() {
        let step = |connectors, listened| way(None, Some(connectors)).tunnelled(&Step::at(Stage::Mirror, ""), listened);
        assert_eq!(step(&["10.1.0.1"], Some(&[10_001])).health, Health::Healthy);
        assert_eq!(step(&["10.1.0.1"], None).health, Health::Healthy);
        assert_eq!(step(&["10.1.0.1"], Some(&[10_002])).reason, Some(Reason::ImportsHindered));
        assert_eq!(step(&[], Some(&[10_001])).reason, Some(Reason::TunnelDown));
    }
}
