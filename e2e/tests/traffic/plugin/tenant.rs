//! `tenant create`, `token` and `revoke`.

use std::path::Path;
use std::process::Command;
use std::{env, fs, process};

use anyhow::ensure;
use fairlead_e2e::scripted_agent::hub_address;
use fairlead_e2e::{
    Cluster, Controller, Enrolment, Family, PATIENCE, Run, ScratchTenant, Undo, eventually, guard, plan,
};
use serde_json::json;
use tonic::Code;

use super::assert_run;

#[test]
fn create_prints_one_command_that_helm_takes_with_a_token_that_joins() {
    let name = format!("created-{}", process::id());
    let tenants = Cluster::Hub.objects("Tenant");
    let _removed = Undo::by(|| drop(tenants.delete(&name)));
    let networks = "--backend-cidrs=203.0.113.128/28,2001:db8:7::1";
    let created = Cluster::Hub.fairlead(&["tenant", "create", &name, "--topology", "global", networks]);
    assert_run(&created, 0, &["created"]);
    assert_eq!(created.stdout.lines().count(), 1, "{created}");
    let cidrs = ["203.0.113.128/28", "2001:db8:7::1/128"];
    assert_eq!(tenants.get(&name).unwrap()["spec"], json!({ "topology": "Global", "backendCIDRs": cidrs }));

    // A second agent would fight the cluster's own, so this one goes as far as the API server's checks.
    let rehearsal = format!("{} --dry-run=server", created.stdout.trim());
    let mut shell = Command::new("sh");
    let rendered =
        Run::of(shell.args(["-c", &rehearsal]).current_dir("/").env("KUBECONFIG", Cluster::West.kubeconfig()));
    let hub = Controller::HUB.objects("Deployment").get(Controller::HUB.name).unwrap();
    let image = hub["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    assert_run(&rendered, 0, &[image, &format!("--hub={}", hub_address())]);
    let token = created.stdout.trim().rsplit_once("hub.token=").unwrap().1;
    eventually("the token joins", PATIENCE, || Enrolment::join(token));

    assert_run(&Cluster::Hub.fairlead(&["tenant", "create", &name]), 3, &["exists already", "--install-command"]);
}

#[test]
fn create_proposes_the_nodes_that_are_nobody_elses_and_approves_none() {
    let name = format!("proposed-{}", process::id());
    let (tenants, nodes) = (Cluster::Hub.objects("Tenant"), Cluster::West.objects("Node"));
    let _removed = Undo::by(|| drop((tenants.delete(&name), nodes.delete(&name))));
    assert_run(
        &Cluster::Hub.fairlead(&["tenant", "create", &name, "--backend-cidrs=192.0.2.1/24"]),
        2,
        &["192.0.2.0/24"],
    );

    let of_west = format!("--backend-cidrs={}", plan::address("west-1", Family::V4));
    assert_run(&Cluster::Hub.fairlead(&["tenant", "create", &name, &of_west]), 3, &["from the Tenant west"]);

    // The label keeps the agent of `west` from reporting this made-up node.
    let labels = json!({ "node.kubernetes.io/exclude-from-external-load-balancers": "" });
    let metadata = json!({ "name": name, "labels": labels });
    Cluster::West.apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata })).unwrap();
    let [management, foreign] = ["hub-1", "west-1"].map(|node| plan::address(node, Family::V4).to_string());
    let addresses = ["203.0.113.200", &management].map(|ip| json!({ "type": "InternalIP", "address": ip }));
    nodes.patch_status(&name, json!({ "addresses": addresses })).unwrap();

    // Both kubeconfigs call their user admin, so one of them has to be renamed.
    let west = Path::new(guard::STATE).join(format!("{name}.kubeconfig"));
    fs::write(&west, fs::read_to_string(Cluster::West.kubeconfig()).unwrap().replace(": admin", ": west")).unwrap();
    let _forgotten = Undo::by(|| drop(fs::remove_file(&west)));
    let both = env::join_paths([Cluster::Hub.kubeconfig(), west.clone()]).unwrap();
    let mut plugin = Command::new("kubectl-fairlead");
    let arguments = ["tenant", "create", &name, "--transport=NodePort", "--tenant-context=west", "--chart=agent"];
    let created = Run::of(plugin.args(arguments).env("KUBECONFIG", both));
    assert_run(&created, 0, &[r#"{"spec":{"backendCIDRs":["203.0.113.200/32"]}}"#, &management, &foreign]);
    assert_eq!(tenants.get(&name).unwrap()["spec"], json!({ "transport": "NodePort" }));
}

#[test]
fn token_gives_one_that_works_and_revoke_ends_the_agent() {
    let tenant = ScratchTenant::new("reissue", json!({ "topology": "Global" }));
    let run = |more: &[&str]| Cluster::Hub.fairlead(&[&["tenant", "token", tenant.name()], more].concat());
    let token = |more: &[&str]| run(more).success().unwrap().trim().to_owned();
    let first = token(&[]);
    assert_eq!([tenant.token(), token(&[])], [first.clone(), first.clone()]);
    let rotated = token(&["--rotate"]);
    assert_ne!(rotated, first);
    tenant
        .objects("Secret")
        .patch("join-token", json!({ "stringData": { "expires": "2001-01-01T00:00:00Z" } }))
        .unwrap();
    let fresh = token(&[]);
    assert_ne!(fresh, rotated);

    let enrolment = eventually("the token joins", PATIENCE, || Enrolment::join(&fresh));
    let agent = eventually("the agent connects", PATIENCE, || enrolment.connect(enrolment.hello()));
    let spare = run(&[
        "--install-command",
        "--hub-address=hub.test",
        "--chart=oci://charts.test/agent",
        "--tenant-context=shop",
        "-ojson",
    ]);
    assert_run(&spare, 0, &["has an agent", "fairlead-agent oci://charts.test/agent --kube-context shop"]);
    let spare = spare.json().unwrap();
    assert_eq!(spare["values"]["hub"], json!({ "address": "hub.test:8443", "token": tenant.token() }));
    assert_ne!(spare["token"], fresh);
    agent.open().unwrap();

    assert_run(&Cluster::Hub.fairlead(&["tenant", "revoke", tenant.name()]), 0, &["its agent is revoked"]);
    assert_eq!(agent.end().code(), Code::Unauthenticated);
    eventually("the certificate is void", PATIENCE, || {
        ensure!(enrolment.renew().is_err_and(|refusal| format!("{refusal:#}").contains("revoked")), "it still works");
        Ok(())
    });
    let last = token(&[]);
    assert_ne!(spare["token"], last);
    eventually("another agent joins", PATIENCE, || Enrolment::join(&last));
    assert_run(&Cluster::Hub.fairlead(&["tenant", "revoke", "nobody"]), 4, &["no Tenant nobody"]);
}
