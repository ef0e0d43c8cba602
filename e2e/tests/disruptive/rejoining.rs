//! The command that the plugin prints, run as it stands on a real tenant.

use std::process::Command;

use anyhow::ensure;
use fairlead_e2e::scripted_agent::hub_address;
use fairlead_e2e::{
    Cluster, Controller, Echo, Family, Namespace, PATIENCE, Probe, Run, ScratchTenant, Service, Undo, eventually, port,
    status,
};
use serde_json::json;

#[test]
fn the_printed_command_brings_a_revoked_agent_back() {
    let tenants = Cluster::Hub.objects("Tenant");
    let rejoin = Undo::by(|| {
        // Later tests rely on this address, and the plugin would choose another if that node were not ready just now.
        let address = format!("--hub-address={}", hub_address());
        let command = Cluster::Hub.fairlead(&["tenant", "token", "west", "--install-command", &address]).success();
        let mut shell = Command::new("sh");
        shell.args(["-c", &command.expect("the command is printed")]).current_dir("/");
        Run::of(shell.env("KUBECONFIG", Cluster::West.kubeconfig())).success().expect("the command succeeds");
        Controller::agent(Cluster::West).replicas();
        eventually("the agent is back", PATIENCE, || tenants.condition("west", "Connected", true));
    });
    Cluster::Hub.fairlead(&["tenant", "revoke", "west"]).success().expect("the agent is revoked");
    eventually("the hub has dropped the agent", PATIENCE, || tenants.condition("west", "Connected", false));
    eventually("the tenant's own status says why", PATIENCE, || {
        let run = Cluster::West.fairlead(&["status"]);
        ensure!(run.code == 1 && run.stdout.contains("not connected to the hub"), "{run}");
        Ok(())
    });
    drop(rejoin);

    let namespace = Namespace::new(Cluster::West, "rejoined");
    namespace.apply(Service::load_balancer("web").tcp(80, port::IDENTITY));
    namespace.start(Echo::new("web"));
    let probe = Probe::to(namespace.address("web", Family::V4), 80);
    assert_eq!(eventually("a new Service answers", PATIENCE, || probe.tcp()).name, "web");
}

#[test]
fn the_install_command_has_the_address_with_which_the_hubs_service_is_annotated() {
    let tenant = ScratchTenant::new("announced", json!({ "topology": "Global" }));
    let annotate = |address: Option<&str>| {
        let patch = json!({ "metadata": { "annotations": { "fairlead.dev/hub-address": address } } });
        Controller::HUB.objects("Service").patch(Controller::HUB.name, patch).unwrap();
    };
    let _removed = Undo::by(|| annotate(None));
    annotate(Some("hub.test:443"));
    let command = Cluster::Hub.fairlead(&["tenant", "token", tenant.name(), "--install-command"]).success().unwrap();
    assert!(command.contains(" hub.address=hub.test:443 "), "{command}");
}

#[test]
fn another_tenants_token_on_a_joined_cluster_gets_an_event_that_names_both() {
    let (agent, other) = (Controller::agent(Cluster::West), ScratchTenant::new("other", json!({"topology": "Global"})));
    let secret = agent.objects("Secret").get(&format!("{}-token", agent.name)).unwrap();
    let own = status::secret_text(&secret, "token").unwrap();
    let install = move |token: &str| {
        agent.upgrade(&json!({ "hub": { "token": token } }));
        agent.replicas();
        eventually("west is connected", PATIENCE, || {
            Cluster::Hub.objects("Tenant").condition("west", "Connected", true)
        });
    };
    let _restored = Undo::by(move || install(&own));
    install(&other.token());

    let words = format!("for the tenant {}, but this cluster has joined as the tenant west", other.name());
    eventually("the agent warns", PATIENCE, || {
        let mut events = Vec::new();
        for pod in agent.pods()? {
            events.extend(agent.objects("Pod").events(status::name(&pod))?);
        }
        events.retain(|event| event["reason"] == "TokenIgnored");
        ensure!(events.iter().any(|event| event["message"].to_string().contains(&words)), "{events:?}");
        Ok(())
    });
    other.condition("Connected", false).unwrap();
}
