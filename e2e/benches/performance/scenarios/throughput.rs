//! Requests through a Service's listener and through a route, against an Envoy with a minimal static configuration.
//!
//! Both are pods of one node, with the same image, workers and NodePort behind them. Their rounds alternate.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Probe, eventually, lab, plan};
use serde_json::{Value, json};

use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::samples::Samples;
use crate::rig::{envoy, h2load, machine};
use crate::site::Site;
use crate::stage::Stage;

const HOST: &str = "load-0.test";
const ROUNDS: usize = 9;
const SECONDS: usize = 1;
const STATIC_TCP: u16 = 10_000;
const STATIC_HTTP: u16 = 10_001;

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let rounds = stage.scaled(ROUNDS);
    let site = stage.west();
    site.add_services("load", 0..1)?;
    site.add_routes("load", 0..1)?;
    let ours = Envoy::all(site.proxy()).remove(0);
    let namespace = Namespace::new(Cluster::Hub, "bench-static");
    namespace.apply(static_envoy(&ours.0["spec"]["containers"][0]["image"], site.node_port));
    let plain =
        eventually("the static Envoy runs", PATIENCE, || Envoy(namespace.objects("Pod").get("envoy")?).address());

    for (protocol, origin, static_port) in [("TCP", "load-0", STATIC_TCP), ("HTTP", "edge", STATIC_HTTP)] {
        let targets = [SocketAddr::new(ours.address()?, listener_port(site, origin)?), (plain, static_port).into()];
        for target in targets {
            let web = Probe::to(target.ip(), target.port()).web(HOST);
            lab::on_host(envoy::NODE, || eventually("Envoy answers", PATIENCE, || web.echo("/")));
        }
        machine::settle()?;
        let mut results: [[Samples; 2]; 2] = Default::default();
        for _ in 0..rounds {
            for (target, [rates, tails]) in targets.into_iter().zip(&mut results) {
                let [rate, tail] = h2load::run(target, HOST, SECONDS)?;
                rates.0.push(rate);
                tails.0.push(tail);
            }
        }
        let [[rate, tail], [static_rate, static_tail]] = results.map(|result| result.map(|samples| samples.median()));
        let figures = format!("{rate:.0} a second, p99 {tail:.2} ms; static {static_rate:.0}, p99 {static_tail:.2} ms");
        note(protocol, figures);
        report.at_least(&format!("{protocol} throughput"), rate / static_rate, 0.95, "×");
        report.at_most(&format!("{protocol} p99"), tail / static_tail, 1.1, "×");
    }
    site.routes.delete("load-0")?;
    site.services.delete("load-0")
}

fn listener_port(site: &Site, origin: &str) -> Result<u16> {
    let balancers = site.balancers.some(0)?;
    let balancer = balancers.iter().find(|balancer| balancer["spec"]["origin"]["name"] == origin);
    balancer.and_then(envoy::listener_port).with_context(|| format!("{origin} has no listener port"))
}

fn static_envoy(image: &Value, node_port: u16) -> Value {
    let address = |address: &str, port: u16| json!({ "socket_address": { "address": address, "port_value": port } });
    let extension = |kind: &str| format!("type.googleapis.com/envoy.extensions.filters.{kind}");
    let listener = |port, filter: Value| {
        let filters = json!([{ "name": "proxy", "typed_config": filter }]);
        json!({ "address": address("0.0.0.0", port), "filter_chains": [{ "filters": filters }] })
    };
    let tcp = json!({ "@type": extension("network.tcp_proxy.v3.TcpProxy"), "stat_prefix": "tcp", "cluster": "node" });
    let routes = json!([{ "match": { "prefix": "/" }, "route": { "cluster": "node" } }]);
    let http = json!({
        "@type": extension("network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "http",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": routes }] },
        "http_filters": [{ "name": "router", "typed_config": { "@type": extension("http.router.v3.Router") } }],
    });
    let node = address(&plan::address("west-1", Family::V4).to_string(), node_port);
    let endpoints = json!([{ "lb_endpoints": [{ "endpoint": { "address": node } }] }]);
    let config = json!({ "static_resources": {
        "listeners": [listener(STATIC_TCP, tcp), listener(STATIC_HTTP, http)],
        "clusters": [{ "name": "node", "load_assignment": { "cluster_name": "node", "endpoints": endpoints } }],
    }});
    let args = ["--concurrency", "2", "--disable-hot-restart", "--config-yaml", &config.to_string()];
    // The default of a Proxy, which gives both pods the same share of the processor.
    let resources = json!({ "requests": { "cpu": "50m", "memory": "96Mi" } });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": "envoy" },
        "spec": {
            "nodeName": envoy::NODE,
            "automountServiceAccountToken": false,
            "containers": [{ "name": "envoy", "image": image, "args": args, "resources": resources }],
        },
    })
}
