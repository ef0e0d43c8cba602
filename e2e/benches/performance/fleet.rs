//! Many `Global` tenants, driven through the agent protocol from this process. All lead to one pod in `west`.

use std::net::IpAddr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::scripted_agent::IntoPut;
use fairlead_e2e::{
    Cluster, Controller, Enrolment, Family, PATIENCE, Probe, ScratchTenant, ScriptedAgent, Undo, eventually, model,
    plan,
};
use fairlead_pki::dial::Key;
use fairlead_proto::{Hello, Listener, Put, Server};
use ipnet::IpNet;
use serde_json::json;

use crate::rig;
use crate::rig::bill::Bill;
use crate::rig::{LONG, machine};

/// Listeners and backends take descriptors for each worker, and a machine may allow an Envoy only 20,000.
const TENANTS_OF_A_PROXY: usize = 25;

pub struct Fleet {
    members: Vec<Member>,
    each: usize,
    node_port: u16,
    further_proxies: Vec<Undo<'static>>,
}

struct Member {
    agent: ScriptedAgent,
    hello: Hello,
    /// A Gateway, then the other load balancers, then the routes.
    objects: Vec<Put>,
    _tenant: ScratchTenant,
}

impl Fleet {
    /// The load balancers of each tenant, and its routes.
    pub const EACH: usize = 50;

    pub fn new(each: usize, node_port: u16) -> Self {
        Self { members: Vec::new(), each, node_port, further_proxies: Vec::new() }
    }

    /// Its load balancers. It has as many routes.
    pub fn size(&self) -> usize {
        self.members.len() * self.each
    }

    pub fn grow(&mut self, tenants: usize) -> Result<()> {
        let (first, began) = (self.members.len(), Instant::now());
        if tenants <= first {
            return Ok(());
        }
        for number in self.further_proxies.len() + 1..tenants.div_ceil(TENANTS_OF_A_PROXY) {
            self.further_proxies.push(add_proxy(proxy_name(number))?);
        }
        let numbers: Vec<_> = (first..tenants).collect();
        let (each, node_port) = (self.each, self.node_port);
        let joined = rig::at_once(&numbers, |number| Ok(Member::join(*number, each, node_port)))?;
        self.members.extend(joined);
        let bill = Bill::open(&[Cluster::Hub])?;
        self.members[first..].iter().for_each(Member::list);
        self.members[first..].iter_mut().for_each(|member| member.await_ready(each));
        let ready = began.elapsed();
        self.await_traffic();
        let (added, answered) = ((tenants - first) * self.each, began.elapsed());
        println!(
            "          {added} more load balancers and routes, to {}: ready after {ready:.1?}, the last answers after \
             {answered:.1?}",
            self.size()
        );
        bill.present(added)?;
        machine::settle()
    }

    /// Connects again and lists everything, as agents do when their hub has gone.
    pub fn reconnect(&mut self) {
        let each = self.each;
        self.members.iter_mut().for_each(Member::reconnect);
        self.members.iter_mut().for_each(|member| member.await_ready(each));
    }

    /// Fails unless the last tenant's backend is told the client's own address, through each hub node.
    pub fn check_client_address(&self) -> Result<()> {
        let Member { agent, objects, .. } = self.members.last().context("the fleet is empty")?;
        for node in Cluster::Hub.nodes() {
            let seen = Probe::to(agent.address(&objects[0].name), 80).via(node).web("route-0.test").echo("/")?;
            let client = plan::address(&format!("client-via-{node}"), Family::V4);
            ensure!(seen["headers"]["x-forwarded-for"] == json!(client), "{client} came as {}", seen["headers"]);
        }
        Ok(())
    }

    /// Asks the last tenant's last load balancer and last route, through each hub node.
    pub fn await_traffic(&self) {
        let Some(Member { agent, objects, .. }) = self.members.last() else { return };
        let host = format!("route-{}.test", self.each - 1);
        for balancer in [&objects[0], &objects[self.each - 1]] {
            for node in Cluster::Hub.nodes() {
                let web = Probe::to(agent.address(&balancer.name), 80).via(node).web(&host);
                eventually("the fleet carries traffic", LONG, || web.echo("/"));
            }
        }
    }
}

impl Member {
    fn join(number: usize, each: usize, node_port: u16) -> Self {
        let proxy = proxy_name(number / TENANTS_OF_A_PROXY);
        let spec = json!({
            "topology": "Global",
            "proxy": proxy,
            "backendCIDRs": [IpNet::from(node())],
            // On a wide lab the port may lie outside the default range.
            "nodePorts": { "first": node_port, "last": node_port },
        });
        let tenant = ScratchTenant::new(&format!("fleet-{number}"), spec);
        let (token, key) = (tenant.token(), Key::generate().expect("a key"));
        let enrolment =
            eventually("the token works", PATIENCE, || Enrolment::join_as(&token, key.clone(), tenant.name()));
        let hello = enrolment.hello();
        let agent = eventually("the hub welcomes the agent", PATIENCE, || enrolment.connect(hello.clone()));

        let to_pod = || model::tcp(80, node_port);
        let http = Listener { backends: Vec::new(), servers: vec![Server::default()], ..to_pod() };
        let mut objects = vec![model::balancer("gateway", [http]).into_put()];
        objects.extend((1..each).map(|n| model::balancer(&format!("service-{n}"), [to_pod()]).into_put()));
        for name in (0..each).map(|n| format!("route-{n}")) {
            let route = model::route(&name, &objects[0].name, 80, &[&format!("{name}.test")], to_pod());
            objects.push(route.into_put());
        }
        Self { agent, hello, objects, _tenant: tenant }
    }

    fn reconnect(&mut self) {
        let (enrolment, hello) = (self.agent.enrolment().clone(), &self.hello);
        self.agent = eventually("the hub welcomes the agent", LONG, || enrolment.connect(hello.clone()));
        self.list();
    }

    fn await_ready(&mut self, balancers: usize) {
        eventually("the tenant is served", LONG, || {
            if let Err(error) = self.agent.open() {
                println!("          an agent connects again, since {error}");
                self.reconnect();
            }
            self.objects.iter().enumerate().try_for_each(|(index, put)| {
                self.agent.condition(&put.name, if index < balancers { "Ready" } else { "Accepted" }, true).map(drop)
            })
        });
    }

    fn list(&self) {
        let nodes = self.agent.nodes_put(model::nodes([("node", node())]));
        self.agent.list(self.objects.iter().cloned().chain([nodes]).collect());
    }
}

fn node() -> IpAddr {
    plan::address("west-1-spare", Family::V4)
}

fn proxy_name(number: usize) -> String {
    if number == 0 { "shared".into() } else { format!("bench-{number}") }
}

fn add_proxy(name: String) -> Result<Undo<'static>> {
    let metadata = json!({ "namespace": Controller::NAMESPACE, "name": name });
    Cluster::Hub
        .apply(json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Proxy", "metadata": metadata, "spec": {} }))?;
    Ok(Undo::by(move || Controller::HUB.objects("Proxy").delete(&name).expect("the Proxy is deleted")))
}
