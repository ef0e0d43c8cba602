//! Requests through a Service's listener and through a route, against an Envoy with a minimal static configuration.
//!
//! Both are pods of one node, with the same image, workers and NodePort behind them. Their rounds alternate.

use std::net::SocketAddr;

use anyhow::Result;
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Probe, eventually, lab, plan};

use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::samples::Samples;
use crate::rig::{envoy, h2load, machine, static_envoy};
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
    let listeners = [static_envoy::tcp_listener(STATIC_TCP), static_envoy::http_listener(STATIC_HTTP)];
    let cluster = static_envoy::cluster((plan::address("west-1", Family::V4), site.node_port).into());
    let plain = static_envoy::start(&namespace, &ours, listeners, cluster).address()?;

    for (protocol, origin, static_port) in [("TCP", "load-0", STATIC_TCP), ("HTTP", "edge", STATIC_HTTP)] {
        let targets = [SocketAddr::new(ours.address()?, site.listener_port(origin)?), (plain, static_port).into()];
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
