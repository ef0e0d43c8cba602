//! ExternalName Services as backends. The lab's DNS gives `edge-1` for every name under `vms.test` and `other.test`,
//! and edge's chart allows only the first.

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Program, Web, eventually, plan, status};
use serde_json::json;

use crate::routers::site::{Site, await_echo, service, with_pods};

/// Applies an ExternalName Service and a route to it.
fn route_to(site: &Site, name: &str, external_name: &str, port: u16) -> Web {
    let spec = json!({ "type": "ExternalName", "externalName": external_name, "ports": [{ "port": port }] });
    site.namespace.apply(json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": spec }));
    site.route("HTTPRoute", name, json!([{ "name": name, "port": port }]))
}

#[test]
fn an_alias_within_the_cluster_needs_no_permission() {
    let site = Site::new(with_pods(Cluster::Edge, "alias", [Echo::new("web")]));
    site.namespace.apply(service("web", "web"));
    let alias = route_to(&site, "alias", &format!("web.{}.svc.cluster.local", site.namespace.name()), 80);
    await_echo(&alias, "/", "web");
}

#[test]
fn the_connector_dials_an_allowed_name_and_no_other() {
    const PORT: u16 = 5080;
    let site = Site::new(Namespace::new(Cluster::Edge, "outside-names"));
    let server = format!("listen {}:{PORT}; return 200 machine;", plan::address("edge-1", Family::V4));
    let _nginx = Program::nginx("edge-1", &format!("http {{ server {{ {server} }} }}"));
    let refused = route_to(&site, "refused", "db.other.test", PORT);
    let allowed = route_to(&site, "allowed", "db.vms.test", PORT);

    assert_eq!(eventually("the machine answers", PATIENCE, || allowed.expect("/", 200)).body, "machine");
    eventually("the other route names the chart's value", PATIENCE, || {
        let route = site.namespace.objects("HTTPRoute").get("refused")?;
        let unresolved = status::parent_condition(&route, "front", "ResolvedRefs", false)?;
        let message = unresolved["message"].as_str().context("it has no message")?;
        ensure!(message.contains("db.other.test") && message.contains("connector.externalNames"), "{unresolved}");
        refused.expect("/", 500)
    });
}
