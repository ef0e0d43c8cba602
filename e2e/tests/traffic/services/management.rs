//! What an operator finds in the management cluster, and what Fairlead's own pods may do.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Service, TunnelEnd, eventually, plan, port, status};
use serde_json::{Value, json};

use super::exposed::{Exposed, READY, text};

const SYSTEM: &str = "fairlead-system";

in_both_topologies! {
    a_front_service_leads_straight_to_the_envoy_pods,
}

fn web() -> Service {
    Service::load_balancer("web").tcp(80, port::IDENTITY).udp(53, port::IDENTITY)
}

/// The address and node of each ready endpoint.
fn ready_endpoints(slices: &[Value]) -> BTreeSet<(&str, &str)> {
    let endpoints = slices.iter().flat_map(|slice| status::items(&slice["endpoints"]));
    let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true);
    ready.map(|endpoint| (text(&endpoint["addresses"][0]), text(&endpoint["nodeName"]))).collect()
}

fn a_front_service_leads_straight_to_the_envoy_pods(cluster: Cluster) {
    let shared = cluster == Cluster::West;
    let namespace = Namespace::new(cluster, "shapes");
    let web = Exposed::new(&namespace, web().dual_stack().annotation("example.com/private", "yes"));
    let (balancer, front) = (web.load_balancer(), web.front());
    let (name, spec) = (status::name(&front), &front["spec"]);

    assert_eq!(web.derived("Service").unwrap().len(), 1);
    assert_eq!(spec["loadBalancerClass"], "fairlead.dev/pool");
    assert_eq!(spec["externalTrafficPolicy"], "Local");
    assert_eq!(spec["selector"].is_null(), shared);
    assert!(front["metadata"]["annotations"]["example.com/private"].is_null());
    assert!(status::items(&spec["ports"]).all(|port| port["nodePort"].is_null()), "{spec}");
    for family in Family::BOTH {
        assert_eq!(status::address(&front, family).unwrap(), namespace.address("web", family));
    }
    let numbers = |ports: &Value, field: &str| -> BTreeSet<_> {
        status::items(ports).map(|port| format!("{}/{}", port[field], port["protocol"])).collect()
    };
    let listener_ports = numbers(&balancer["status"]["ports"], "listenerPort");
    assert_eq!(numbers(&spec["ports"], "targetPort"), listener_ports);

    eventually("the slices list an Envoy on each node", PATIENCE, || {
        let envoys = web.envoys();
        let pods = envoys.iter().flat_map(|pod| {
            status::items(&pod["status"]["podIPs"]).map(|ip| (text(&ip["ip"]), text(&pod["spec"]["nodeName"])))
        });
        let pods: BTreeSet<_> = pods.collect();
        ensure!(pods.len() == Cluster::Hub.nodes().len() * Family::BOTH.len(), "{pods:?}");
        let slices = web.at_hub("EndpointSlice").labelled(&format!("kubernetes.io/service-name={name}"))?;
        ensure!(ready_endpoints(&slices) == pods, "{}", json!(slices));
        for slice in &slices {
            let writer = &slice["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"];
            ensure!(
                (writer == "hub.fairlead.dev") == shared && numbers(&slice["ports"], "port") == listener_ports,
                "{slice}"
            );
        }

        let home = text(&envoys[0]["metadata"]["namespace"]);
        ensure!(home == if shared { SYSTEM } else { "tenant-east" }, "the Envoys run in {home}");
        let bridge = format!("envoy-{}", text(&envoys[0]["metadata"]["labels"]["fairlead.dev/proxy"]));
        let tracked = Cluster::Hub
            .objects("EndpointSlice")
            .within(home)
            .labelled(&format!("kubernetes.io/service-name={bridge}"))?;
        ensure!(ready_endpoints(&tracked) == if shared { pods } else { BTreeSet::new() }, "{}", json!(tracked));
        Ok(())
    });

    let note = json!({ "metadata": { "annotations": { "example.com/controller": "was here" } } });
    web.at_hub("Service").patch(name, note).unwrap();
    web.patch(json!({ "spec": { "sessionAffinity": "ClientIP" } }));
    let rewritten = eventually("the hub has written the front Service again", PATIENCE, || {
        Some(web.front()).filter(|front| front["spec"]["sessionAffinity"] == "ClientIP").context("it has no affinity")
    });
    assert_eq!(rewritten["metadata"]["annotations"]["example.com/controller"], "was here");
}

/// The rows of `kubectl get KIND --all-namespaces`, each by its column headings.
fn table(kind: &str) -> Result<Vec<BTreeMap<String, String>>> {
    let output = Cluster::Hub.kubectl(&["get", kind, "--all-namespaces"])?;
    let (header, rows) = output.split_once('\n').context("there is no table")?;
    let starts =
        header.match_indices(|c| c != ' ').map(|(at, _)| at).filter(|at| *at == 0 || header[..*at].ends_with(' '));
    let starts: Vec<_> = starts.collect();
    let cell = |line: &str, at: usize| line.get(at..).and_then(|rest| rest.split(' ').next()).unwrap_or("").to_owned();
    Ok(rows.lines().map(|row| starts.iter().map(|at| (cell(header, *at), cell(row, *at))).collect()).collect())
}

#[track_caller]
fn await_rows(kind: &str, wanted: &[&[(&str, &str)]]) {
    eventually(&format!("kubectl get {kind} shows {wanted:?}"), PATIENCE, || {
        let rows = table(kind)?;
        let shows = |row: &BTreeMap<String, String>, cells: &[(&str, &str)]| {
            cells.iter().all(|(column, value)| row.get(*column).is_some_and(|cell| cell == value))
        };
        ensure!(wanted.iter().all(|cells| rows.iter().any(|row| shows(row, cells))), "{rows:#?}");
        Ok(())
    });
}

#[test]
fn kubectl_get_reads_as_a_dashboard() {
    let [east, west] = Cluster::TENANTS.map(|cluster| Namespace::new(cluster, "dashboard"));
    let address = Exposed::new(&east, web()).address().to_string();
    let outside_the_pool = plan::routed_block(254, Family::V4).network().to_string();
    Exposed::new(&west, web().spec("loadBalancerIP", outside_the_pool)).await_false(READY, "AddressUnavailable");
    Exposed::new(&west, Service::load_balancer("other").tcp(80, port::HTTP));

    let (connected, ready) = (("CONNECTED", "True"), ("READY", "True"));
    await_rows(
        "tenants",
        &[
            &[("NAME", "east"), connected, ("TOPOLOGY", "PerTenant"), ("NODES", "2"), ready],
            &[("NAME", "west"), connected, ("TOPOLOGY", "Global"), ("NODES", "1"), ready],
        ],
    );
    await_rows(
        "proxies",
        &[
            &[("NAMESPACE", "tenant-east"), ("WORKLOAD", "DaemonSet"), ("PODS", "2/2"), ("TENANTS", "1"), ready],
            &[("NAMESPACE", SYSTEM), ("WORKLOAD", "DaemonSet"), ("PODS", "2/2"), ready],
        ],
    );
    let origin = format!("{}/web", east.name());
    await_rows(
        "loadbalancers",
        &[
            &[
                ("NAMESPACE", "tenant-east"),
                ("ORIGIN", &origin),
                ("ADDRESS", &address),
                ("PORTS", "53/UDP,80/TCP"),
                ready,
            ],
            &[("NAMESPACE", "tenant-west"), ("ORIGIN", &origin), ("READY", "False"), ("REASON", "AddressUnavailable")],
        ],
    );
}

#[test]
fn every_pod_is_admitted_at_the_restricted_level() {
    // Without a load balancer, east has no Envoys.
    let namespace = Namespace::new(Cluster::East, "restricted");
    Exposed::new(&namespace, web()).await_true(READY);

    for (cluster, namespace) in [(Cluster::Hub, SYSTEM), (Cluster::Hub, "tenant-east"), (Cluster::East, SYSTEM)] {
        let labels = cluster.objects("Namespace").get(namespace).unwrap()["metadata"]["labels"].take();
        assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted", "{namespace} in {cluster}");
        let pods = cluster.objects("Pod").within(namespace).list().unwrap();
        assert!(pods.iter().any(|pod| pod["status"]["phase"] == "Running"), "{namespace} in {cluster}");
    }
}

#[test]
fn the_hub_reads_only_its_own_secrets_and_the_agent_changes_only_its_own() {
    for (cluster, account, verb, own) in [
        (Cluster::Hub, "fairlead-hub", "get", ["tenant-east", "secret/agent-identity"]),
        (Cluster::West, "fairlead-agent", "patch", [SYSTEM, "secret/fairlead-agent-identity"]),
    ] {
        let user = format!("--as=system:serviceaccount:{SYSTEM}:{account}");
        let may = |args: &[&str]| cluster.kubectl(&[&["auth", "can-i", &user], args].concat());
        may(&[verb, own[1], "-n", own[0]]).unwrap();
        let wider =
            if cluster == Cluster::Hub { ["list", "secrets", "-A"] } else { [verb, "secrets", "-n=fairlead-system"] };
        for args in [[verb, "secret/foreign", "-n=default"], wider] {
            let outcome = may(&args);
            assert!(outcome.as_ref().is_err_and(|error| error.to_string().trim_end().ends_with("no")), "{outcome:?}");
        }
    }
}

#[test]
fn the_relay_and_the_connector_read_only_their_own_secret() {
    for TunnelEnd { cluster, name, .. } in [TunnelEnd::RELAY, TunnelEnd::connector(Cluster::Edge)] {
        let user = format!("--as=system:serviceaccount:{SYSTEM}:{name}");
        let may = |verb, object: &str| cluster.kubectl(&["auth", "can-i", &user, verb, object, "-n", SYSTEM]);
        let own = format!("secret/{name}");
        may("watch", &own).unwrap();
        for outcome in [may("list", "secrets"), may("patch", &own)] {
            assert!(outcome.as_ref().is_err_and(|error| error.to_string().trim_end().ends_with("no")), "{outcome:?}");
        }
    }
}

#[test]
fn the_agent_may_read_the_secrets_of_the_cluster_only_for_ingress_or_gateway_api() {
    let chart = fairlead_e2e::lab::checkout().join("deploy/fairlead-agent");
    for (ingress, gateways) in [(false, false), (true, false), (false, true)] {
        let values = format!("--set=hub.address=a,hub.token=b,ingress.enabled={ingress},gatewayAPI.enabled={gateways}");
        let rendered = Cluster::West.helm(&["template", chart.to_str().unwrap(), &values]).unwrap();
        let objects = serde_saphyr::from_multiple::<serde_json::Value>(&rendered).unwrap();
        let mut roles = objects.iter().filter(|object| object["kind"] == "ClusterRole");
        assert_eq!(roles.any(|role| role["rules"].to_string().contains("secrets")), ingress || gateways, "{values}");
    }
}
