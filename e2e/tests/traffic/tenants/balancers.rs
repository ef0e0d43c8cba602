//! A provider's balancer that opens connections of its own to the front Service. nginx plays it.

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Cluster, Family, PATIENCE, Probe, Program, ScratchTenant, eventually, model, plan};
use fairlead_proto::{LoadBalancer, SourceRanges};
use serde_json::json;

use super::provider::provide;
use super::stage::{Stage, answers, assert_says, falls_silent, host};

#[test]
fn source_ranges_never_go_by_the_balancers_address_and_hold_for_the_client_that_it_names() {
    let pod = Pod::start("balancer");
    let stage = Stage::serving(ScratchTenant::new("balancer", json!({ "addressPool": "" })));
    let [public, balancer, insider] =
        ["client", "client-via-hub-1", "client-via-hub-2"].map(|key| plan::address(key, Family::V4));
    let source_ranges = Some(SourceRanges { cidrs: vec![format!("{balancer}/32"), format!("{insider}/32")] });
    let name = stage.agent.put(LoadBalancer { source_ranges, ..model::balancer("guarded", [pod.tcp(80)]) });
    // kube-proxy answers for this address, which stands for the balancer's way to the pods.
    let inner = host(121, 0);
    let relay = |port: u16, header: &str| {
        format!(
            "server {{ listen {public}:{port}; proxy_pass {inner}:80; proxy_bind {balancer}; proxy_protocol {header}; }}"
        )
    };
    let _nginx = Program::nginx("client", &format!("stream {{ {} {} }}", relay(12_180, "off"), relay(12_181, "on")));
    let [hiding, naming] = [12_180, 12_181].map(|port| Probe::to(public, port));
    let becomes_ready = || eventually("it is ready", PATIENCE, || stage.agent.condition(&name, "Ready", true));

    provide(&stage, &name, json!({ "ip": inner, "hostname": "lb.example.com" }));
    assert_says(&stage.lacks(&name, "Ready", "ClientAddressHidden"), "clientAddress");

    // Silence proves something only once the path has worked.
    stage.edit_proxy(json!({ "providerEnforcesSourceRanges": true }));
    becomes_ready();
    answers(hiding.source(insider));
    stage.edit_proxy(json!({ "providerEnforcesSourceRanges": null }));
    stage.lacks(&name, "Ready", "ClientAddressHidden");
    falls_silent(hiding.source(public));

    let unlisted = json!({ "spec": { "clientAddress": "ProxyProtocol" } });
    assert_says(
        &format!("{:#}", stage.tenant.objects("Proxy").patch("default", unlisted).unwrap_err()),
        "balancerCIDRs",
    );
    let balancers = [format!("{balancer}/32")];
    stage.edit_proxy(json!({ "clientAddress": "ProxyProtocol", "balancerCIDRs": balancers }));
    answers(naming.source(insider));
    falls_silent(hiding.source(insider));
    falls_silent(naming.source(public));
    becomes_ready();
    let explain = ["explain", "service/guarded", "-n", model::NAMESPACE, "--tenant", stage.tenant.name()];
    eventually("explain knows of the header", PATIENCE, || {
        let explained = Cluster::Hub.fairlead(&explain).to_string();
        ensure!(explained.contains("needs a PROXY header"), "{explained}");
        Ok(())
    });
}
