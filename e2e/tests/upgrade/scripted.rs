//! Two further tenants, for what the lab's own do not use. Their agents are scripted and do not come back after the
//! hub's upgrade, so the new hub has only what the old one stored.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{ExternalProxy, Family, PATIENCE, ScratchTenant, ScriptedAgent, eventually, model, plan, status};
use fairlead_proto::{Addressing, LoadBalancer};
use serde_json::json;

use crate::applications::probe;
use crate::traffic::Request;

const POD: &str = "scripted";

pub struct ScriptedTenants {
    _tenants: [ScratchTenant; 2],
    _pod: Pod,
    edge: ExternalProxy,
    provided: IpAddr,
}

impl ScriptedTenants {
    pub fn create() -> Self {
        let (pod, mut edge) = (Pod::start(POD), ExternalProxy::new("outside", "west-api"));
        let provided = plan::routed_block(103, Family::V4).hosts().next().unwrap();
        let _tenants = [outside_kubernetes(&pod, &edge), paused_with_provider(&pod, provided)];
        edge.start();
        Self { _tenants, _pod: pod, edge, provided }
    }

    pub fn requests(&self) -> Vec<Request> {
        vec![
            Request::tcp("an outside Envoy", probe(self.edge.address(Family::V4), 80), POD),
            Request::tcp("a paused tenant's address from a provider", probe(self.provided, 80), POD),
        ]
    }

    /// Runs `proxy bootstrap` with the plugin that the lab has now, and starts the Envoy anew.
    pub fn restart_outside_envoy(&mut self) {
        self.edge.start();
    }
}

/// A tenant with `backendCIDRs`, on an Envoy outside Kubernetes.
fn outside_kubernetes(pod: &Pod, edge: &ExternalProxy) -> ScratchTenant {
    let mut spec = edge.users();
    spec["backendCIDRs"] = json!(Pod::cidrs());
    let tenant = ScratchTenant::new("outside", spec);
    let agent = ScriptedAgent::start(&tenant);
    agent.put_nodes(Pod::nodes());
    let name = agent.put(model::balancer("web", [pod.tcp(80)]));
    eventually("the hub has stored the load balancer", PATIENCE, || agent.status(&name));
    tenant
}

/// A paused tenant with no `backendCIDRs`, which has asked the management cluster's provider for `address`.
fn paused_with_provider(pod: &Pod, address: IpAddr) -> ScratchTenant {
    let tenant = ScratchTenant::new("paused", json!({ "topology": "Global", "addressPool": "" }));
    let agent = ScriptedAgent::start(&tenant);
    agent.put_nodes(model::nodes([("spare", plan::address("east-1-spare", Family::V4))]));
    let web = model::balancer("web", [pod.tcp(80)]);
    let addressing = Addressing { requested: vec![address.to_string()], ..web.addressing.clone().unwrap() };
    let name = agent.put(LoadBalancer { addressing: Some(addressing), ..web });

    let services = tenant.objects("Service");
    eventually("the provider gives the address", PATIENCE, || {
        let fronts = services.list()?;
        ensure!(fronts.len() == 1, "there are {} front Services", fronts.len());
        services.patch_status(status::name(&fronts[0]), json!({ "loadBalancer": { "ingress": [{ "ip": address }] } }))
    });
    assert_eq!(agent.address(&name), address);
    tenant.edit(json!({ "paused": true }));
    tenant
}
