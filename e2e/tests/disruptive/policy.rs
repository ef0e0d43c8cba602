//! The operator's settings that reach every tenant, and how a tenant's own Services learn of the hub's decisions.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::scripted_agent::{call, hub_address};
use fairlead_e2e::{
    Cluster, Echo, Enrolment, Family, Namespace, PATIENCE, Probe, ScratchPool, ScratchTenant, ScriptedAgent, Service,
    TunnelEnd, Undo, consistently, eventually, model, plan, port, status,
};
use fairlead_pki::dial;
use fairlead_proto::JoinRequest;
use serde_json::{Value, json};

const READY: &str = "fairlead.dev/Ready";
const ACCEPTED: &str = "fairlead.dev/Accepted";

/// Merges fields into the `spec` of one of the operator's objects, until the result is dropped.
pub fn edit(kind: &'static str, name: &'static str, spec: Value) -> Undo<'static> {
    let objects = Cluster::Hub.objects(kind);
    let before = objects.get(name).unwrap()["spec"].take();
    let edited = objects.patch(name, json!({ "spec": spec })).unwrap();
    let seen = move |edited: &Value| {
        eventually(&format!("the hub has seen {kind} {name}"), PATIENCE, || {
            let status = &Cluster::Hub.objects(kind).get(name)?["status"];
            ensure!(status["conditions"][0]["observedGeneration"] == edited["metadata"]["generation"], "{status}");
            Ok(())
        });
    };
    seen(&edited);
    Undo::by(move || seen(&objects.patch(name, json!({ "spec": reverse(&spec, &before) })).unwrap()))
}

/// The merge patch that takes `patch` back.
fn reverse(patch: &Value, before: &Value) -> Value {
    match patch.as_object().filter(|_| before.is_object()) {
        Some(fields) => fields.iter().map(|(key, value)| (key.clone(), reverse(value, &before[key]))).collect(),
        None => before.clone(),
    }
}

fn service(name: &str) -> Service {
    Service::load_balancer(name).selecting("web").tcp(80, port::IDENTITY)
}

#[track_caller]
fn serves(namespace: &Namespace, name: &str, port: u16) -> IpAddr {
    let address = namespace.address(name, Family::V4);
    eventually(&format!("{name} serves"), PATIENCE, || {
        namespace.objects("Service").condition(name, ACCEPTED, true)?;
        namespace.objects("Service").condition(name, READY, true)?;
        Probe::to(address, port).tcp()
    });
    address
}

/// Waits until a Service is not accepted, and a Warning says the same. Returns the message.
#[track_caller]
fn is_refused(namespace: &Namespace, name: &str, reason: &str) -> String {
    let services = namespace.objects("Service");
    eventually(&format!("{name} reports {reason}"), PATIENCE, || {
        let accepted = services.condition(name, ACCEPTED, false)?;
        ensure!(accepted["reason"] == reason, "{accepted}");
        let events = services.events(name)?;
        let event = events.iter().find(|event| event["reason"] == reason).context("there is no Event")?;
        ensure!(event["type"] == "Warning" && event["message"] == accepted["message"], "{event} beside {accepted}");
        Ok(accepted["message"].to_string())
    })
}

#[test]
fn a_refusal_by_the_hub_reaches_the_tenants_service_as_a_condition_and_an_event() {
    let namespace = Namespace::new(Cluster::West, "refusal");
    namespace.start(Echo::new("web"));
    let limit = edit("Tenant", "west", json!({ "limits": { "ports": 0 } }));
    namespace.apply(service("web"));
    assert!(is_refused(&namespace, "web", "OverLimit").contains("limits.ports"));
    let refused = namespace.objects("Service").get("web").unwrap();
    status::condition(&refused, READY, false).unwrap();
    status::address(&refused, Family::V4).unwrap_err();

    drop(limit);
    let address = serves(&namespace, "web", 80);

    let suspension = edit("Tenant", "west", json!({ "suspended": true }));
    is_refused(&namespace, "web", "Suspended");
    assert_eq!(namespace.address("web", Family::V4), address);
    drop(suspension);
    assert_eq!(serves(&namespace, "web", 80), address);

    let unapproved = edit("Tenant", "west", json!({ "backendCIDRs": ["192.0.2.0/24"] }));
    eventually("the Service names its node and the command that approves it", PATIENCE, || {
        let ready = namespace.objects("Service").condition("web", READY, false)?;
        let (message, node) = (ready["message"].as_str().unwrap_or_default(), plan::address("west-1", Family::V4));
        ensure!(message.contains("kubectl patch") && message.contains(&format!("{node}/32")), "{ready}");
        Ok(())
    });
    eventually("it has no traffic", PATIENCE, || Probe::to(address, 80).tcp().err().context("it is answered"));
    drop(unapproved);
    assert_eq!(serves(&namespace, "web", 80), address);

    let without_networks = edit("Tenant", "west", json!({ "backendCIDRs": null }));
    eventually("the Tenant asks for its nodes' approval, and the tunnel serves meanwhile", PATIENCE, || {
        let ready = Cluster::Hub.objects("Tenant").condition("west", "Ready", false)?;
        ensure!(ready["message"].to_string().contains("kubectl patch"), "{ready}");
        let answer = Probe::to(address, 80).tcp()?;
        ensure!(TunnelEnd::connector(Cluster::West).has_address(answer.peer.ip())?, "{answer:?}");
        Ok(())
    });
    drop(without_networks);
    assert_eq!(serves(&namespace, "web", 80), address);
}

#[test]
fn hub_config_gives_defaults_to_what_exists_and_a_tenants_own_fields_win() {
    let namespaces = Cluster::TENANTS.map(|cluster| Namespace::new(cluster, "defaults"));
    let annotated = |name: &str| service(name).annotation("example.com/tier", "gold");
    for namespace in &namespaces {
        namespace.apply(annotated("web"));
        namespace.address("web", Family::V4);
    }
    let front_has = |namespace: &Namespace, tier: Value, owner: Value| {
        let selector = format!("fairlead.dev/origin-namespace={},fairlead.dev/origin-name=web", namespace.name());
        let fronts = Cluster::Hub.objects("Service").within(&format!("tenant-{}", namespace.cluster()));
        eventually(&format!("the front Service has {tier} and {owner}"), PATIENCE, || {
            let found = fronts.labelled(&selector)?.pop().context("there is none")?["metadata"]["annotations"].take();
            ensure!(found["example.com/tier"] == tier && found["example.com/owner"] == owner, "{found}");
            Ok(())
        });
    };
    let [east, west] = &namespaces;

    let pool = ScratchPool::new("defaults", &[plan::routed_block(130, Family::V4)]);
    // On the same nodes, so that no fleet rolls.
    pool.edit(
        json!({ "nodeSelector": Cluster::Hub.objects("AddressPool").get("default").unwrap()["spec"]["nodeSelector"] }),
    );
    let _own = edit("Tenant", "west", json!({ "addressPool": "default", "annotations": { "allow": [] } }));
    let annotations = json!({ "allow": ["example.com/tier"], "add": { "example.com/owner": "platform" } });
    let tenant = json!({ "addressPool": pool.name(), "annotations": annotations });
    let proxy = json!({ "listenerPorts": { "first": 21_000, "last": 21_000 } });
    let _defaults = edit("HubConfig", "default", json!({ "tenant": tenant, "proxy": proxy }));
    front_has(east, json!("gold"), json!("platform"));
    front_has(west, Value::Null, json!("platform"));

    for (namespace, from_new_pool) in [(east, true), (west, false)] {
        namespace.apply(service("new"));
        assert_eq!(pool.contains(namespace.address("new", Family::V4)), from_new_pool);
        assert!(!pool.contains(namespace.address("web", Family::V4)));
        let balancers = Cluster::Hub.objects("LoadBalancer").within(&format!("tenant-{}", namespace.cluster()));
        let selector = format!("fairlead.dev/origin-namespace={},fairlead.dev/origin-name=new", namespace.name());
        assert_eq!(balancers.labelled(&selector).unwrap()[0]["status"]["ports"][0]["listenerPort"], 21_000);
    }

    east.objects("Service").patch("web", json!({ "metadata": { "annotations": null } })).unwrap();
    front_has(east, Value::Null, json!("platform"));
}

#[test]
fn pausing_the_hub_freezes_every_tenant_while_traffic_flows() {
    let namespaces = Cluster::TENANTS.map(|cluster| Namespace::new(cluster, "hub-paused"));
    for namespace in &namespaces {
        namespace.apply(service("web"));
        namespace.start(Echo::new("web"));
    }
    let addresses = namespaces.each_ref().map(|namespace| serves(namespace, "web", 80));

    let pause = edit("HubConfig", "default", json!({ "paused": true }));
    for namespace in &namespaces {
        let tenants = Cluster::Hub.objects("Tenant");
        eventually("the Tenant says so", PATIENCE, || {
            let ready = tenants.condition(namespace.cluster().name(), "Ready", false)?;
            ensure!(ready["reason"] == "Paused", "{ready}");
            Ok(())
        });
        // The replica that holds the agent's stream may learn of the pause after the leader has.
        let mut edits = 0;
        eventually("the stream is paused", PATIENCE, || {
            namespace.objects("Service").condition("new", ACCEPTED, false).inspect_err(|_| {
                edits += 1;
                namespace.apply(service("new").annotation("example.com/edit", &edits.to_string()));
            })
        });
        namespace.apply(service("web").tcp(81, port::IDENTITY));
        ["web", "new"].into_iter().for_each(|name| drop(is_refused(namespace, name, "Paused")));
    }
    consistently("the old port serves, and the new one does not", Duration::from_secs(1), || {
        addresses.into_iter().try_for_each(|address| {
            Probe::to(address, 80).timeout(PATIENCE).tcp()?;
            Probe::to(address, 81).timeout(Duration::from_millis(300)).tcp().err().context("port 81 serves").map(drop)
        })
    });

    drop(pause);
    for (namespace, address) in namespaces.iter().zip(addresses) {
        assert_eq!(serves(namespace, "web", 81), address);
        serves(namespace, "new", 80);
    }
}

#[test]
fn a_flood_of_bad_joins_is_rationed_and_a_valid_token_still_works() {
    let tenant = ScratchTenant::new("join-flood", json!({}));
    let token = tenant.token();
    let codes = call(async {
        let mut hub = dial::pinned(&hub_address(), &token.parse()?).await?;
        let mut codes = Vec::new();
        while codes.len() < 200 && codes.last() != Some(&tonic::Code::ResourceExhausted) {
            let refusal = hub.join(JoinRequest { token: "guess".into(), ..JoinRequest::default() }).await.err();
            codes.push(refusal.context("a guess was let in")?.code());
        }
        let csr = dial::Key::generate()?.csr()?;
        hub.join(JoinRequest { token: token.clone(), csr, cluster: "flooded".into() }).await?;
        Ok(codes)
    })
    .unwrap();
    assert_eq!(codes.last(), Some(&tonic::Code::ResourceExhausted), "{codes:?}");
    eventually("refusals are explained again", PATIENCE, || {
        let refusal = Enrolment::join(&token).err().context("a used token worked")?;
        ensure!(refusal.to_string().contains("already been used"), "{refusal:#}");
        Ok(())
    });
}

#[test]
fn running_out_of_node_ports_in_the_management_cluster_is_a_condition_that_clears() {
    // Without a limit, the tenant would stop at its share and leave the last ports to the others.
    let tenant = ScratchTenant::new("node-ports", json!({ "limits": { "loadBalancers": 100 } }));
    let agent = ScriptedAgent::start(&tenant);
    let hoard = Namespace::new(Cluster::Hub, "node-ports");

    let services = Cluster::Hub.objects("Service").list().unwrap();
    let used = services.iter().flat_map(|service| {
        let ports = status::items(&service["spec"]["ports"]).map(|port| &port["nodePort"]);
        ports.chain([&service["spec"]["healthCheckNodePort"]]).filter_map(Value::as_u64)
    });
    let used: BTreeSet<u64> = used.collect();
    let (first, last) = plan::words("node-ports")[0].split_once('-').unwrap();
    let range = first.parse::<u16>().unwrap()..=last.parse().unwrap();
    let free: Vec<_> = range.filter(|port| !used.contains(&u64::from(*port))).collect();
    for (number, ports) in free.chunks(200).enumerate() {
        let service = Service::load_balancer(&format!("hoard-{number}")).spec("type", "NodePort");
        hoard.apply(ports.iter().fold(service, |service, port| service.tcp(*port, 80).node_port(*port)));
    }

    // The traffic policy Local takes one NodePort for each front Service. Those that earlier tests left may still be
    // releasing theirs, so this goes on until a load balancer finds none.
    let mut made = 0;
    let mut another = || {
        made += 1;
        agent.put(model::balancer(&format!("web-{made}"), [model::tcp(80, 30_000)]))
    };
    let mut name = another();
    eventually("the shortage is reported", PATIENCE, || {
        if !agent.status(&name)?.addresses.is_empty() {
            name = another();
        }
        let ready = agent.condition(&name, "Ready", false)?;
        ensure!(ready.reason == "NodePortsExhausted" && ready.message.contains("node-port-range"), "{ready:?}");
        Ok(())
    });
    hoard.objects("Service").delete("hoard-0").unwrap();
    eventually("it gets an address", PATIENCE, || agent.status(&name)?.addresses.pop().context("it has none"));
    (1..free.chunks(200).len()).for_each(|number| hoard.objects("Service").delete(&format!("hoard-{number}")).unwrap());
}
