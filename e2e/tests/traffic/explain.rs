//! `kubectl fairlead explain` on healthy paths, and on what a test can break within its own namespace.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use anyhow::ensure;
use fairlead_e2e::scripted_agent::{call, hub_address};
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{
    Cluster, Echo, Family, Namespace, PATIENCE, Probe, Question, ScratchTenant, ScriptedAgent, Service, eventually,
    model, port, status,
};
use fairlead_pki::dial;
use fairlead_proto::tracer_client::TracerClient;
use fairlead_proto::{Kind, TraceRequest};
use serde_json::{Value, json};
use tonic::Code;

in_both_topologies!(a_services_path_has_its_real_address_and_ports);

fn web(namespace: &Namespace) -> Service {
    let service = Service::load_balancer("web").tcp(80, port::IDENTITY);
    namespace.apply(service.clone());
    namespace.start(Echo::new("web"));
    service
}

fn says(step: &Value, words: &str) -> bool {
    step["message"].as_str().is_some_and(|message| message.contains(words))
}

fn a_services_path_has_its_real_address_and_ports(tenant: Cluster) {
    let namespace = Namespace::new(tenant, &format!("explain-{tenant}"));
    web(&namespace);
    let address = namespace.address("web", Family::V4);
    eventually("it answers", PATIENCE, || Probe::to(address, 80).tcp());
    let node_port = status::node_port(&namespace.objects("Service").get("web").unwrap(), "TCP", 80).unwrap();
    let home = format!("tenant-{tenant}");
    let selector = format!("fairlead.dev/origin-namespace={}", namespace.name());
    let stored = Cluster::Hub.objects("LoadBalancer").within(&home).labelled(&selector).unwrap().remove(0);
    let front = stored["status"]["frontService"].as_str().unwrap();

    let [inside, by_origin] = Question::from_both_sides(&namespace, "svc/web");
    let by_name = Question::to(Cluster::Hub, &["lb", status::name(&stored)]);
    let by_front = Question::to(Cluster::Hub, &["Services", front, "-n", &home]);
    for answer in Question::each(&[inside.clone(), by_origin, by_name, by_front], |it| it.reaches("NodePort")) {
        let steps: Vec<_> = status::items(&answer["steps"]).map(|step| step["step"].as_str().unwrap()).collect();
        let mut path = vec!["Address", "FrontService", "Bridge", "Proxy", "ListenerPort", "Nodes", "NodePort", "Pods"];
        path.retain(|step| *step != "Bridge" || tenant == Cluster::West);
        assert!(steps.ends_with(&path) && answer["tenant"] == tenant.name(), "{answer:#}");
        let step = |step| Question::step(&answer, step);
        assert_eq!(step("Address")["name"], address.to_string());
        assert_eq!(step("FrontService")["name"], format!("{home}/{front}"));
        assert!(says(step("ListenerPort"), &stored["status"]["ports"][0]["listenerPort"].to_string()), "{answer:#}");
        assert_eq!(step("NodePort")["name"], format!("{node_port}/TCP"));
    }
    let yaml: Value = serde_saphyr::from_str(&inside.ask(&["-o", "yaml"]).stdout).unwrap();
    assert_eq!(Question::step(&yaml, "Address")["name"], address.to_string());
}

#[test]
fn a_bad_annotation_and_missing_pods_are_found_and_then_gone() {
    let namespace = Namespace::new(Cluster::East, "explain-service");
    let service = web(&namespace);
    let both = Question::from_both_sides(&namespace, "service/web");
    let [inside, on_hub] = &both;

    namespace.apply(service.clone().annotation("fairlead.dev/algorithm", "fastest"));
    let answer = inside.finds("Settings", "InvalidAnnotation");
    assert!(says(&answer["firstBroken"], "fairlead.dev/algorithm"), "{answer:#}");

    namespace.apply(service.clone().selecting("nothing"));
    assert!(says(&inside.finds("Pods", "NoReadyPods")["firstBroken"], "app=nothing"));
    eventually("the text says so too", PATIENCE, || {
        let text = inside.ask(&[]);
        let advises = ["First broken step: pods", "Remedy: "].iter().all(|words| text.stdout.contains(words));
        ensure!(text.code == 1 && advises, "{text}");
        Ok(())
    });
    let answer = on_hub.finds("NodePort", "NodePortRefused");
    assert!(says(&answer["firstBroken"], "no ready pod") && Question::step(&answer, "Pods")["health"] == "Unknown");

    namespace.apply(service);
    Question::each(&both, |it| it.reaches("Pods"));
}

#[test]
fn what_a_user_may_not_see_is_unknown_and_never_healthy() {
    let namespace = Namespace::new(Cluster::West, "explain-rights");
    web(&namespace);
    namespace.apply_yaml(
        "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: owner}
rules: [{apiGroups: ['', discovery.k8s.io], resources: [services, endpointslices], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: owner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: owner}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: app-owner}]",
    );
    let question = Question::to(Cluster::West, &["svc", "web", "-n", namespace.name()]);
    eventually("only the owner's own steps are healthy", PATIENCE, || {
        let run = question.ask(&["--as", "app-owner", "-o", "json"]);
        let answer = run.json()?;
        let healthy = status::items(&answer["steps"]).filter(|step| step["health"] == "Healthy");
        ensure!(healthy.map(|step| &step["step"]).eq(["Settings", "Pods"]), "{run}");
        ensure!(run.code == 0 && answer["health"] == "Unknown", "{run}");
        Ok(())
    });

    for (cluster, args, code, words) in [
        (Cluster::West, ["svc/absent", "-n", namespace.name()], 4, "has no Service absent"),
        (Cluster::West, ["pod/web", "-n", namespace.name()], 2, "cannot explain the kind"),
        (Cluster::West, ["tenant/west", "-n", namespace.name()], 4, "needs the management cluster"),
        (Cluster::Hub, ["svc/absent", "-n", namespace.name()], 4, "explain it in that cluster"),
    ] {
        let run = Question::to(cluster, &args).ask(&[]);
        assert!(run.code == code && run.stderr.contains(words) && run.stdout.is_empty(), "{args:?}: {run}");
    }
}

#[test]
fn a_missing_backend_is_found_behind_every_kind_of_route() {
    let namespace = Namespace::new(Cluster::West, "explain-routes");
    let name = namespace.name();
    namespace.apply_yaml(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: edge}}
spec:
  gatewayClassName: fairlead
  listeners: [{{name: http, protocol: HTTP, port: 80}}, {{name: tcp, protocol: TCP, port: 7000}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: shop}}
spec: {{parentRefs: [{{name: edge}}], hostnames: [shop.test], rules: [{{backendRefs: [{{name: web, port: 80}}]}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {{name: stream}}
spec: {{parentRefs: [{{name: edge}}], rules: [{{backendRefs: [{{name: web, port: 80}}]}}]}}
---
apiVersion: fairlead.dev/v1alpha1
kind: Router
metadata: {{name: names}}
spec: {{dtab: '/svc/names.test => /#/k8s/{name}/80/web'}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: names}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [names.test]
  rules: [{{backendRefs: [{{group: fairlead.dev, kind: Router, name: names}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: shop}}
spec:
  ingressClassName: fairlead
  rules:
    - host: {name}.test
      http: {{paths: [{{path: /, pathType: Prefix, backend: {{service: {{name: web, port: {{number: 80}}}}}}}}]}}"
    ));
    namespace.start(Echo::new("web"));
    let inside = |object| Question::to(Cluster::West, &[object, "-n", name]);
    let on_hub = |object| Question::to(Cluster::Hub, &[object, "-n", name]);
    let routes = ["httproute/shop", "tcproute/stream", "ing/shop"].map(inside);
    let stored = ["httproute/shop", "ingress/shop"].map(on_hub);

    for answer in Question::each(&routes, |it| it.finds("Backend", "BackendNotFound")) {
        assert_eq!(answer["firstBroken"]["name"], format!("{name}/web"));
    }
    inside("router/names").finds("Settings", "BackendNotFound");
    Question::each(&stored, |it| it.finds("Route", "NoDestination"));

    namespace.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    Question::each(&routes, |it| it.reaches("NodePort"));
    let others = [inside("router/names"), inside("gtw/edge"), on_hub("httproute/shop"), on_hub("gateway/edge")];
    Question::each(&others, |it| it.reaches("NodePort"));
}

#[test]
fn a_mirror_is_followed_to_its_exporter_whose_nodes_stay_hidden() {
    let pair = Pair::importing(Cluster::West, "explain-mirror");
    let mirror = Question::to(Cluster::West, &["service", &pair.mirror, "-n", pair.importer.name()]);
    let export = Question::to(Cluster::East, &["service/web", "-n", pair.exporter.name()]);
    // The pair has a UDP port too, which cannot be tried.
    let connects = |question: &Question| {
        eventually("a NodePort is healthy", PATIENCE, || {
            let run = question.ask(&["-o", "json"]);
            let answer = run.json()?;
            let ports = status::items(&answer["steps"]).filter(|step| step["step"] == "NodePort");
            let healths: Vec<_> = ports.map(|step| step["health"].clone()).collect();
            ensure!(
                run.code == 0 && healths.contains(&json!("Healthy")) && healths.contains(&json!("Unknown")),
                "{run}"
            );
            // The set's status may name the importer only after traffic flows.
            let offer = Question::step(&answer, "Export");
            ensure!(
                says(offer, if answer["tenant"] == "east" { "imported by west" } else { "east offers it" }),
                "{run}"
            );
            Ok(answer)
        })
    };
    Question::each(&[mirror.clone(), export.clone()], connects);

    pair.exporter.objects("Service").patch("web", json!({ "spec": { "selector": { "app": "nothing" } } })).unwrap();
    export.finds("Pods", "NoReadyPods");
    let answer = mirror.finds("NodePort", "NodePortRefused");
    let nodes = Cluster::East.objects("Node").list().unwrap();
    for address in nodes.iter().flat_map(|node| status::items(&node["status"]["addresses"])) {
        assert!(!answer.to_string().contains(address["address"].as_str().unwrap()), "{address} is in {answer:#}");
    }
    assert!(answer["firstBroken"]["name"].is_null(), "the exporter's NodePort is in {answer:#}");
}

#[test]
fn an_agent_traces_only_its_own_tenants_objects() {
    let tenants = ["trace-own", "trace-other"].map(|label| ScratchTenant::new(label, json!({})));
    let [own, other] = tenants.each_ref().map(ScriptedAgent::start);
    let name = own.put(model::balancer("web", [model::tcp(80, 30_000)]));
    let trace = |agent: &ScriptedAgent, identified: bool, tenant: &str| {
        let (key, credentials) = (&agent.enrolment().key, &agent.enrolment().credentials);
        let request = TraceRequest {
            tenant: tenant.into(),
            kind: Kind::LoadBalancer.into(),
            name: name.clone(),
            ..TraceRequest::default()
        };
        let (address, identity) = (hub_address(), identified.then_some((key, credentials.certificate.as_str())));
        call(async {
            let channel = dial::channel(&address, &credentials.authorities, identity).await?;
            Ok(TracerClient::new(channel).trace(request).await.map(|it| it.into_inner().found).map_err(|it| it.code()))
        })
    };
    for (agent, identified, tenant, expected) in [
        (&own, true, "", Ok(true)),
        (&other, true, "", Ok(false)),
        (&other, true, tenants[0].name(), Err(Code::PermissionDenied)),
        (&own, false, tenants[0].name(), Err(Code::Unauthenticated)),
    ] {
        eventually(&format!("the hub answers {expected:?}"), PATIENCE, || {
            let outcome = trace(agent, identified, tenant)?;
            ensure!(outcome == expected, "{outcome:?}");
            Ok(())
        });
    }
}
