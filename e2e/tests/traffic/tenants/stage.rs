//! The tenants and Proxies that these tests play on. Each runs as few Envoys as its test needs.

use std::net::IpAddr;
use std::process;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Cluster, Family, Objects, PATIENCE, Probe, ScratchTenant, ScriptedAgent, eventually, model, plan, status,
};
use fairlead_proto::LoadBalancer;
use serde_json::{Value, json};

pub const SYSTEM: &str = "fairlead-system";

/// A tenant whose agent is connected.
pub struct Stage {
    pub agent: ScriptedAgent,
    pub tenant: ScratchTenant,
}

impl Stage {
    /// Its one node leads to every [`Pod`]. If it has a Proxy of its own, that has one Envoy, which [`probe`] reaches.
    pub fn serving(tenant: ScratchTenant) -> Self {
        tenant.edit(json!({ "backendCIDRs": Pod::cidrs() }));
        let stage = Self::with_proxy(tenant, one_envoy());
        stage.agent.put_nodes(Pod::nodes());
        stage
    }

    /// It has no nodes and its own Proxy runs nowhere, so it shows the hub's decisions and carries no traffic.
    pub fn dry(tenant: ScratchTenant) -> Self {
        Self::with_proxy(tenant, json!({ "nodeSelector": { "kubernetes.io/hostname": "nowhere" } }))
    }

    fn with_proxy(tenant: ScratchTenant, proxy: Value) -> Self {
        let stage = Self { agent: ScriptedAgent::start(&tenant), tenant };
        if stage.tenant.get().unwrap()["spec"]["topology"] != "Global" {
            stage.edit_proxy(proxy);
        }
        stage
    }

    /// Merges fields into the `spec` of its Proxy `default`.
    pub fn edit_proxy(&self, spec: Value) {
        let proxies = self.tenant.objects("Proxy");
        eventually("the hub has made the Proxy", PATIENCE, || proxies.get("default"));
        let edited = proxies.patch("default", json!({ "spec": spec })).unwrap();
        eventually("the hub has seen the Proxy's spec", PATIENCE, || observed(&proxies, &edited));
    }

    /// Merges fields into the Tenant's `spec`, and waits until they are in force.
    pub fn edit(&self, spec: Value) {
        self.tenant.edit(spec);
        let edited = self.tenant.get().unwrap();
        eventually("the hub has seen the Tenant's spec", PATIENCE, || {
            observed(&Cluster::Hub.objects("Tenant"), &edited)
        });
    }

    /// Waits until the agent is told of an address for a load balancer, whether or not that is ready.
    #[track_caller]
    pub fn granted(&self, name: &str) -> IpAddr {
        eventually(&format!("{name} has an address"), PATIENCE, || self.first_address(name))
    }

    pub fn first_address(&self, name: &str) -> Result<IpAddr> {
        let status = self.agent.status(name)?;
        Ok(status.addresses.first().with_context(|| format!("{status:?}"))?.parse()?)
    }

    /// Waits until the agent is told that a condition is false for a reason, and returns the message.
    #[track_caller]
    pub fn lacks(&self, name: &str, condition: &str, reason: &str) -> String {
        eventually(&format!("{name} is not {condition}, as {reason}"), PATIENCE, || {
            let found = self.agent.condition(name, condition, false)?;
            ensure!(found.reason == reason, "{found:?}");
            Ok(found.message)
        })
    }

    /// Waits until the agent is told that an object is accepted in part, for a reason, and returns the message.
    #[track_caller]
    pub fn remarks(&self, name: &str, reason: &str) -> String {
        eventually(&format!("{name} is accepted, but {reason}"), PATIENCE, || {
            let found = self.agent.condition(name, "Accepted", true)?;
            ensure!(found.reason == reason, "{found:?}");
            Ok(found.message)
        })
    }

    /// The front Service of a load balancer.
    pub fn front(&self, name: &str) -> Result<Value> {
        let status = &self.tenant.objects("LoadBalancer").get(name)?["status"];
        self.tenant.objects("Service").get(status["frontService"].as_str().with_context(|| status.to_string())?)
    }

    /// Announces a load balancer whose port 80 leads to `pod`, and waits until it answers.
    #[track_caller]
    pub fn serve(&self, name: &str, pod: &Pod) -> (String, IpAddr) {
        let name = self.agent.put(model::balancer(name, [pod.tcp(80)]));
        let address = self.agent.address(&name);
        answers(probe(address, 80));
        (name, address)
    }
}

fn observed(objects: &Objects, edited: &Value) -> Result<()> {
    let status = &objects.get(status::name(edited))?["status"];
    let generation = &edited["metadata"]["generation"];
    ensure!(status::items(&status["conditions"]).any(|found| found["observedGeneration"] == *generation), "{status}");
    Ok(())
}

/// A Proxy in the hub's namespace, for `Global` tenants of one test. It is deleted on drop.
pub struct SharedProxy(String);

impl SharedProxy {
    pub fn new(label: &str, spec: Value) -> Self {
        let name = format!("{label}-{}", process::id());
        create_proxy(SYSTEM, &name, spec);
        Self(name)
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The fields of a Tenant that uses it.
    pub fn users(&self) -> Value {
        json!({ "topology": "Global", "proxy": self.0 })
    }

    pub fn get(&self) -> Result<Value> {
        Cluster::Hub.objects("Proxy").within(SYSTEM).get(&self.0)
    }
}

impl Drop for SharedProxy {
    fn drop(&mut self) {
        if let Err(error) = Cluster::Hub.objects("Proxy").within(SYSTEM).delete(&self.0) {
            eprintln!("Proxy {} stays: {error:#}", self.0);
        }
    }
}

pub fn create_proxy(namespace: &str, name: &str, spec: Value) {
    let metadata = json!({ "namespace": namespace, "name": name });
    let manifest =
        json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Proxy", "metadata": metadata, "spec": spec });
    Cluster::Hub.apply(manifest).unwrap();
}

/// The spec of a Proxy with one small Envoy, on `hub-1`.
pub fn one_envoy() -> Value {
    json!({ "nodeSelector": { "kubernetes.io/hostname": "hub-1" }, "replicas": 1, "workers": 1, "drainSeconds": 1 })
}

/// The pods of a Proxy, also those that are terminating.
pub fn envoys(namespace: &str, proxy: &str) -> Result<Vec<Value>> {
    Cluster::Hub.objects("Pod").within(namespace).labelled(&format!("fairlead.dev/proxy={proxy}"))
}

/// A load balancer for a tenant with no nodes, so its NodePort is never dialled.
pub fn unwired(name: &str, ports: &[u16]) -> LoadBalancer {
    model::balancer(name, ports.iter().map(|port| model::tcp(*port, 30_000)))
}

/// The same load balancer, with a requested address and a share key.
pub fn asking(mut balancer: LoadBalancer, requested: Option<IpAddr>, share_key: &str) -> LoadBalancer {
    let addressing = balancer.addressing.as_mut().unwrap();
    addressing.requested = requested.iter().map(ToString::to_string).collect();
    addressing.share_key = share_key.into();
    balancer
}

/// An IPv4 address of a routed block.
pub fn host(block: u8, number: usize) -> IpAddr {
    plan::routed_block(block, Family::V4).hosts().nth(number).unwrap()
}

/// A probe that enters by the node of [`one_envoy`].
pub fn probe(address: IpAddr, port: u16) -> Probe {
    Probe::to(address, port).via("hub-1")
}

#[track_caller]
pub fn answers(probe: Probe) {
    eventually(&format!("{probe:?} is answered"), PATIENCE, || probe.tcp());
}

#[track_caller]
pub fn falls_silent(probe: Probe) {
    eventually(&format!("{probe:?} fails"), PATIENCE, || probe.tcp().err().context("it is answered"));
}

/// Waits until an object's condition has a status and a reason, and returns its message.
#[track_caller]
pub fn reports(object: impl Fn() -> Result<Value>, condition: &str, holds: bool, reason: &str) -> String {
    eventually(&format!("{condition} is {holds}, as {reason}"), PATIENCE, || {
        let found = status::condition(&object()?, condition, holds)?;
        ensure!(found["reason"] == reason, "{found}");
        Ok(found["message"].as_str().unwrap_or_default().to_owned())
    })
}

#[track_caller]
pub fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

/// Waits until the hub refuses a call with this code and these words. A replica may lag behind what a test has seen.
#[track_caller]
pub fn refuses<T>(mut call: impl FnMut() -> Result<T>, code: tonic::Code, words: &str) {
    eventually(&format!("the hub answers {code:?}: {words}"), PATIENCE, || {
        let status: tonic::Status = call().err().context("the call succeeds")?.downcast()?;
        ensure!(status.code() == code && status.message().contains(words), "{status:?}");
        Ok(())
    });
}

#[track_caller]
pub fn assert_status(status: &tonic::Status, code: tonic::Code, words: &str) {
    assert_eq!(status.code(), code, "{status:?}");
    assert_says(status.message(), words);
}
