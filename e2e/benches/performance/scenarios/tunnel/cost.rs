//! The processor time that traffic takes in all of Fairlead's programs. The rounds of the two paths alternate.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use fairlead_e2e::{Authority, Cluster, Family, Namespace, PATIENCE, Probe, TunnelEnd, eventually, lab, plan, status};
use serde_json::json;

use super::{listener, serve_transfers};
use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::machine::Process;
use crate::rig::samples::Samples;
use crate::rig::transfer::Direction;
use crate::rig::{envoy, h2load, machine, static_envoy, transfer};
use crate::site::Site;
use crate::stage::Stage;

const HOST: &str = "cost-0.test";
const ROUNDS: usize = 7;
const SECONDS: usize = 2;
const GIB: usize = 1 << 30;
const STATIC_PORT: u16 = 10_000;

/// Where traffic enters, and the processes that it passes.
struct Path {
    name: &'static str,
    target: SocketAddr,
    programs: Vec<(&'static str, Vec<Process>)>,
}

pub fn requests(stage: &mut Stage, report: &Report) -> Result<()> {
    let rounds = stage.scaled(ROUNDS);
    let by_route = |site: &Site| {
        site.add_routes("cost", 0..1)?;
        let path = Path::of(site, "edge")?;
        let web = Probe::to(path.target.ip(), path.target.port()).web(HOST);
        lab::on_host(envoy::NODE, || eventually("Envoy answers", PATIENCE, || web.echo("/")));
        anyhow::Ok(path)
    };
    let paths = [by_route(stage.east())?, by_route(stage.edge())?];
    let ratio = compare(&paths, rounds, "1,000 requests", |target| {
        let [rate, _] = h2load::run(target, HOST, SECONDS)?;
        Ok(rate * (SECONDS as f64 + h2load::WARM_UP.as_secs_f64()) / 1e3)
    })?;
    report.at_most("processor time for a request, against a NodePort", ratio, 2.5, "×");
    stage.east().routes.delete("cost-0")?;
    stage.edge().routes.delete("cost-0")
}

/// Fairlead opens TLS only to the backends of routes, so the other side is a static Envoy that does for a TCP port.
pub fn stream(stage: &mut Stage, report: &Report) -> Result<()> {
    let (rounds, bytes) = (stage.scaled(ROUNDS), stage.scaled(GIB));
    let plain = transfer::Server::start("edge-1", None)?;
    serve_transfers(stage.edge(), "stream", "LoadBalancer", &plain)?;

    let encrypted = transfer::Server::start("east-1", Some(&Authority::new().issue(&["backend.test"])))?;
    let service = serve_transfers(stage.east(), "encrypted", "NodePort", &encrypted)?;
    let node = SocketAddr::new(plan::address("east-1", Family::V4), status::node_port(&service, "TCP", 80)?);
    let mut cluster = static_envoy::cluster(node);
    // What Fairlead offers to a route's backend.
    let offer = json!({ "tls_maximum_protocol_version": "TLSv1_3", "ecdh_curves": ["X25519", "P-256", "P-384"] });
    let tls = json!({
        "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        "common_tls_context": { "tls_params": offer },
    });
    cluster["transport_socket"] = json!({ "name": "tls", "typed_config": tls });
    let (namespace, like) = (Namespace::new(Cluster::Hub, "bench-tls"), Envoy::all(stage.edge().proxy()).remove(0));
    let baseline = static_envoy::start(&namespace, &like, [static_envoy::tcp_listener(STATIC_PORT)], cluster);
    let direct = Path {
        name: "NodePort with TLS",
        target: (baseline.address()?, STATIC_PORT).into(),
        programs: vec![("Envoy", vec![Process::of(Cluster::Hub, &baseline.0)?])],
    };

    let paths = [direct, Path::of(stage.edge(), "stream")?];
    for path in &paths {
        eventually("the server answers", PATIENCE, || transfer::run(path.target, Direction::Download, 1));
    }
    for direction in Direction::BOTH {
        let ratio = compare(&paths, rounds, "a GiB", |target| {
            transfer::run(target, direction, bytes)?;
            Ok(bytes as f64 / GIB as f64)
        })?;
        report.at_most(
            &format!("processor time for a GiB of {direction}, against a NodePort with TLS"),
            ratio,
            4.0,
            "×",
        );
    }
    stage.east().services.delete("encrypted")?;
    stage.edge().services.delete("stream")
}

/// The second path's processor time for a `unit` of work, against the first's. `load` returns how many it has done.
fn compare(paths: &[Path; 2], rounds: usize, unit: &str, load: impl Fn(SocketAddr) -> Result<f64>) -> Result<f64> {
    machine::settle()?;
    let mut costs = paths.each_ref().map(|path| vec![Samples::default(); path.programs.len()]);
    let mut walls: [Samples; 2] = Default::default();
    for _ in 0..rounds {
        for ((path, costs), wall) in paths.iter().zip(&mut costs).zip(&mut walls) {
            let (before, began) = (path.processor_times()?, Instant::now());
            let units = load(path.target)?;
            wall.add(began.elapsed().div_f64(units));
            for ((cost, after), before) in costs.iter_mut().zip(path.processor_times()?).zip(before) {
                cost.add((after - before).div_f64(units));
            }
        }
    }
    for ((path, costs), wall) in paths.iter().zip(&costs).zip(&walls) {
        let part = |((program, _), cost): (&(_, _), &Samples)| format!("{program} {:.0} ms", cost.median());
        let parts = Vec::from_iter(path.programs.iter().zip(costs).map(part)).join(", ");
        note(&format!("{}, for {unit}", path.name), format!("{parts}, within {:.0} ms", wall.median()));
    }
    let [first, second] = costs.map(|costs| costs.iter().map(Samples::median).sum::<f64>());
    Ok(second / first)
}

impl Path {
    /// The path of the load balancer that the site has for the object `origin`.
    fn of(site: &Site, origin: &str) -> Result<Self> {
        let (target, envoy) = (listener(site, origin)?, Envoy::all(site.proxy()).remove(0));
        let mut programs = vec![("Envoy", vec![Process::of(Cluster::Hub, &envoy.0)?])];
        if site.namespace.cluster() != Cluster::Edge {
            return Ok(Self { name: "NodePort", target, programs });
        }
        programs.push(("relays", Process::at(TunnelEnd::RELAY)?));
        programs.push(("connectors", Process::at(TunnelEnd::connector(Cluster::Edge))?));
        Ok(Self { name: "tunnel", target, programs })
    }

    fn processor_times(&self) -> Result<Vec<Duration>> {
        self.programs.iter().map(|(_, replicas)| replicas.iter().map(Process::processor_time).sum()).collect()
    }
}
