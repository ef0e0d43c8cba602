//! `status`, on the hub and in a tenant.

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Family, Namespace, PATIENCE, ScratchTenant, ScriptedAgent, Service, eventually, model, port,
};
use serde_json::json;

use super::{assert_row, assert_run, entry};

#[test]
fn the_hub_s_status_follows_a_tenant_and_escapes_what_it_reads() {
    let tenant = ScratchTenant::new("status", json!({ "topology": "Global", "limits": { "loadBalancers": 0 } }));
    let status = |format: &[&str]| Cluster::Hub.fairlead(&[&["status", "--tenant", tenant.name()], format].concat());
    let awaited = json!({ "kind": "Tenant", "name": tenant.name(), "reason": "AwaitingAgent" });
    eventually("the missing agent is a problem", PATIENCE, || entry(&status(&["-ojson"]), "problems", awaited.clone()));
    assert_run(&status(&[]), 1, &[&format!("AwaitingAgent: Tenant {}", tenant.name()), "install the agent"]);
    eventually("the whole fleet's status has it too", PATIENCE, || {
        let fleet = Cluster::Hub.fairlead(&["status", "-ojson"]);
        entry(&fleet, "problems", awaited.clone())?;
        entry(&fleet, "tenants", json!({ "name": "west", "topology": "Global", "connected": true }))
    });

    let agent = ScriptedAgent::start(&tenant);
    agent.put(model::balancer("web", [model::tcp(80, 30_001)]));
    // The hub refuses such text from an agent, so it is planted.
    let version = "\u{202e}1\u{9b}2J\x1b[0m";
    let plant = || {
        ensure!(tenant.get()?["status"]["agent"]["phase"] == "Synced", "the hub has yet to write the agent's status");
        Cluster::Hub.objects("Tenant").patch_status(tenant.name(), json!({ "agent": { "version": version } }))
    };
    eventually("the load balancer is over the limit", PATIENCE, || {
        plant()?;
        let run = status(&["-ojson"]);
        entry(&run, "problems", json!({ "tenant": tenant.name(), "name": "web", "reason": "OverLimit" }))?;
        entry(&run, "tenants", json!({ "agentVersion": version, "loadBalancers": { "ready": 0, "total": 1 } }))
    });
    assert_row(&status(&[]), &[tenant.name(), "Global", "0/1"]);
    for format in [&[][..], &["-owide"], &["-ojson"], &["-oyaml"]] {
        eventually("the planted text is shown as escapes", PATIENCE, || {
            plant()?;
            let printed = status(format).stdout;
            assert!(!printed.contains(['\u{202e}', '\u{9b}', '\x1b']), "{printed:?}");
            ensure!(printed.to_lowercase().contains("202e"), "{printed:?}");
            Ok(())
        });
    }
}

#[test]
fn a_tenant_s_status_names_what_is_broken_and_passes_once_it_is_mended() {
    let namespace = Namespace::new(Cluster::West, "status");
    let status = |more: &[&str]| Cluster::West.fairlead(&[&["status", "-n", namespace.name()], more].concat());
    let web = || Service::load_balancer("web").tcp(80, port::HTTP);
    namespace.apply(web().annotation("fairlead.dev/algorithm", "Fastest"));
    namespace.apply(Service::load_balancer("foreign").tcp(80, port::HTTP).spec("loadBalancerClass", "other.test/lb"));
    namespace.apply_yaml(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: front}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec: {parentRefs: [{name: front}], rules: [{backendRefs: [{name: missing, port: 80}]}]}",
    );
    eventually("both mistakes are problems", PATIENCE, || {
        let run = status(&["-ojson"]);
        entry(&run, "problems", json!({ "kind": "HTTPRoute", "name": "shop", "reason": "BackendNotFound" }))?;
        let problem = entry(&run, "problems", json!({ "kind": "Service", "name": "web" }))?;
        ensure!(problem["message"].as_str().unwrap().contains("Fastest"), "{problem}");
        Ok(())
    });
    assert_run(&status(&[]), 1, &["BackendNotFound: HTTPRoute"]);

    namespace.apply(web());
    namespace.apply(Service::cluster_ip("missing").selecting("web").tcp(80, port::HTTP));
    namespace.start(fairlead_e2e::Echo::new("web"));
    let address = namespace.address("web", Family::V4).to_string();
    let run = eventually("nothing is wrong", PATIENCE, || {
        let run = status(&[]);
        ensure!(run.code == 0, "{run}");
        Ok(run)
    });
    assert_run(&run, 0, &["connected as west", "3/3 objects ready", "No problems."]);
    assert_row(&run, &["Service", &format!("{}/web", namespace.name()), "Ready", &address]);
    assert_run(&status(&["--as", "nobody"]), 3, &["Not checked: services"]);
}
