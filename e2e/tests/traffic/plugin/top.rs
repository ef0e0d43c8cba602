//! `top`, against traffic that is counted here too.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, port};
use serde_json::{Value, json};

use super::{assert_row, entry};

in_both_topologies!(top_sums_what_each_envoy_carries);

fn top_sums_what_each_envoy_carries(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "top");
    namespace.apply(Service::load_balancer("web").tcp(80, port::HTTP).tcp(7000, port::IDENTITY));
    namespace.apply(Service::load_balancer("datagrams").selecting("web").udp(7000, port::IDENTITY));
    let host = format!("{}.test", namespace.name());
    namespace.apply_yaml(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: front}}
spec: {{gatewayClassName: fairlead, listeners: [{{name: http, protocol: HTTP, port: 80}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: web}}
spec: {{parentRefs: [{{name: front}}], rules: [{{backendRefs: [{{name: web, port: 80}}]}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: web}}
spec:
  ingressClassName: fairlead
  rules:
    - host: {host}
      http: {{paths: [{{path: /, pathType: Prefix, backend: {{service: {{name: web, port: {{number: 80}}}}}}}}]}}"
    ));
    namespace.start(Echo::new("web"));
    let [service, datagrams] = ["web", "datagrams"].map(|name| Probe::to(namespace.address(name, Family::V4), 7000));
    let gateway = Probe::to(namespace.gateway_address("front", Family::V4), 80);
    let ingress = Probe::to(namespace.ingress_address("web", Family::V4), 80).web(&host);
    let nodes = Cluster::Hub.nodes();
    eventually("all of them answer through both nodes", PATIENCE, || {
        nodes
            .iter()
            .try_for_each(|node| service.via(node).tcp().and(gateway.via(node).web(&host).echo("/")).map(drop))?;
        datagrams.udp().and(ingress.echo("/"))
    });

    let top = |format| Cluster::Hub.fairlead(&["top", "--tenant", cluster.name(), "--interval=500ms", format]);
    let origin = |kind: &str, name: &str| format!("{kind}/{}/{name}", namespace.name());
    let row =
        |run: &_, origin: String| entry(run, "loadBalancers", json!({ "tenant": cluster.name(), "origin": origin }));
    let figure = |row: &Value, pointer: &str| row.pointer(pointer).and_then(Value::as_f64).unwrap();
    let before = eventually("the Gateway is listed", PATIENCE, || {
        let run = top("-ojson");
        ensure!(run.code == 0, "{run}");
        row(&run, origin("Gateway", "front"))
    });

    let held: Vec<_> = nodes.iter().map(|node| service.via(node).timeout(PATIENCE).hold().unwrap()).collect();
    for node in &nodes {
        let web = gateway.via(node).timeout(PATIENCE).web(&host);
        web.clone().method("POST").body(&"x".repeat(10_000)).expect("/", 200).unwrap();
        web.header("x-echo-status", "503").expect("/", 503).unwrap();
    }
    eventually("top has counted that", PATIENCE, || {
        // Other tests' Ingresses may have the shared listener replaced, and its counts with it.
        ingress.echo("/")?;
        let run = top("-ojson");
        let (web, front) = (row(&run, origin("Service", "web"))?, row(&run, origin("Gateway", "front"))?);
        let grown = |pointer| figure(&front, pointer) - figure(&before, pointer);
        ensure!([grown("/total/requests"), grown("/total/errors")] == [4.0, 2.0], "{before} became {front}");
        ensure!((20_000.0..24_000.0).contains(&grown("/total/receivedBytes")), "{before} became {front}");
        ensure!(web["openConnections"] == held.len(), "{web}");
        let ingresses = row(&run, "Ingresses/fairlead-system/ingress".into())?;
        for carrier in [&web, &ingresses, &row(&run, origin("Service", "datagrams"))?] {
            ensure!(figure(carrier, "/total/sentBytes") > 0.0, "{carrier}");
        }
        ensure!(figure(&ingresses, "/total/requests") > 0.0, "{ingresses}");
        let report = run.json()?;
        ensure!(report["tenants"].as_array().unwrap().len() == 1, "{run}");
        ensure!(figure(&report, "/tenants/0/total/requests") > figure(&front, "/total/requests"), "{run}");
        Ok(())
    });
    assert_row(&top("-owide"), &[cluster.name(), &origin("Service", "web"), "2"]);

    let _load = gateway.web(&host).load("/");
    eventually("a steady load has a rate", PATIENCE, || {
        let front = row(&top("-ojson"), origin("Gateway", "front"))?;
        ensure!(figure(&front, "/perSecond/requests") > 0.0 && figure(&front, "/perSecond/sentBytes") > 0.0, "{front}");
        Ok(())
    });
}
