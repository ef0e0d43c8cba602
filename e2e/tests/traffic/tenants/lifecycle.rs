//! A Tenant's namespace, and its deletion.

use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::plan::Family;
use fairlead_e2e::{
    Cluster, Enrolment, Namespace, PATIENCE, ScratchPool, ScratchTenant, ScriptedAgent, consistently, eventually, plan,
};
use serde_json::{Value, json};
use tonic::Code;

use super::stage::{
    SharedProxy, Stage, assert_says, assert_status, falls_silent, one_envoy, probe, refuses, reports, unwired,
};

const CONFIRM: &str = "fairlead.dev/confirm-delete";

fn delete(tenant: &ScratchTenant) {
    Cluster::Hub.objects("Tenant").delete(tenant.name()).unwrap();
}

fn await_use(what: &str, object: impl Fn() -> anyhow::Result<Value>, usage: &str, used: u32) {
    eventually(&format!("{used} {what} are in use"), PATIENCE, || {
        let status = &object()?["status"];
        ensure!(status[usage]["used"] == used, "{status}");
        Ok(())
    });
}

#[test]
fn a_namespace_that_the_hub_did_not_create_is_neither_adopted_nor_deleted() {
    let taken = Namespace::new(Cluster::Hub, "tenant-taken");
    let tenant = ScratchTenant::declare("taken", json!({}));
    assert_says(&reports(|| tenant.get(), "Ready", false, "NamespaceTaken"), "set spec.namespace");

    let leaving = ScratchTenant::declare("intruder", json!({ "namespace": taken.name() }));
    reports(|| leaving.get(), "Ready", false, "NamespaceTaken");
    delete(&leaving);
    eventually("a Tenant with no namespace goes", PATIENCE, || leaving.gone());

    let elsewhere = format!("{}-elsewhere", tenant.name());
    tenant.edit(json!({ "namespace": elsewhere }));
    assert_eq!(tenant.namespace(), elsewhere);
    let stage = Stage::dry(tenant);
    let name = stage.agent.put(unwired("web", &[80]));
    stage.granted(&name);
    assert_eq!(stage.front(&name).unwrap()["metadata"]["namespace"], elsewhere);

    let moved = Cluster::Hub.objects("Tenant").patch(stage.tenant.name(), json!({ "spec": { "namespace": "third" } }));
    assert_says(&format!("{:#}", moved.unwrap_err()), "namespace");

    let untouched = Cluster::Hub.objects("Namespace").get(taken.name()).unwrap();
    assert_eq!(untouched["status"]["phase"], "Active");
    assert_eq!(untouched["metadata"]["labels"], json!({ "kubernetes.io/metadata.name": taken.name() }));
    for kind in ["Secret", "RoleBinding", "Proxy"] {
        assert_eq!(taken.objects(kind).list().unwrap(), [] as [Value; 0]);
    }
}

#[test]
fn a_deleted_tenant_serves_until_that_is_confirmed_and_then_releases_everything() {
    let pod = Pod::start("delete");
    let proxy = SharedProxy::new("delete", one_envoy());
    let stage = Stage::serving(ScratchTenant::with_pool("delete", 100, proxy.users()));
    let (tenant, namespace) = (&stage.tenant, stage.tenant.namespace());
    let web = probe(stage.serve("web", &pod).1, 80);
    await_use("addresses", || tenant.pool().get(), "ipv4", 1);
    await_use("listener ports", || proxy.get(), "listenerPorts", 1);

    delete(tenant);
    assert_status(&stage.agent.end(), Code::Unauthenticated, "was deleted");
    let command = format!("kubectl annotate tenant {} {CONFIRM}=true", tenant.name());
    assert_says(&reports(|| tenant.get(), "Ready", false, "DeletionUnconfirmed"), &command);
    consistently("it still serves", Duration::from_secs(1), || web.timeout(PATIENCE).tcp());

    tenant.annotate(CONFIRM, "true");
    eventually("the Tenant goes", PATIENCE, || tenant.gone());
    assert_eq!(Cluster::Hub.objects("Namespace").find(&namespace).unwrap(), None);
    await_use("addresses", || tenant.pool().get(), "ipv4", 0);
    await_use("listener ports", || proxy.get(), "listenerPorts", 0);
    falls_silent(web);
}

#[test]
fn a_tenant_whose_cluster_is_gone_can_be_deleted_and_its_certificate_opens_no_namesake() {
    let pool = ScratchPool::new("gone", &[plan::routed_block(101, Family::V4)]);
    let stage = Stage::dry(ScratchTenant::new("gone", json!({ "addressPool": pool.name() })));
    stage.granted(&stage.agent.put(unwired("web", &[80])));
    await_use("addresses", || pool.get(), "ipv4", 1);
    let Stage { agent, tenant } = stage;
    let (old, old_token) = (agent.enrolment().clone(), tenant.token());

    drop(agent);
    assert_says(&reports(|| tenant.get(), "Connected", false, "Disconnected"), "serve as they were");
    tenant.annotate(CONFIRM, tenant.name());
    delete(&tenant);
    eventually("the Tenant goes", PATIENCE, || tenant.gone());
    await_use("addresses", || pool.get(), "ipv4", 0);
    drop(tenant);

    let namesake = ScratchTenant::new("gone", json!({}));
    let agent = ScriptedAgent::start(&namesake);
    refuses(|| old.connect(old.hello()), Code::Unauthenticated, "has been revoked");
    refuses(|| old.renew(), Code::Unauthenticated, "has been revoked");
    refuses(|| Enrolment::join_as(&old_token, old.key.clone(), &old.cluster), Code::Unauthenticated, "token is wrong");
    agent.open().unwrap();

    delete(&namesake);
    eventually("a Tenant with no load balancers needs no confirmation", PATIENCE, || namesake.gone());
}
