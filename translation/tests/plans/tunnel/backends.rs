//! Which backends take the tunnel, and what is published for them.

use fairlead_proto::upstream::Algorithm;

use super::*;

const WEB: &str = "name: web, port: 80";
const EXPORT_WEB: &str = "exportRules: [{type: NameSelector, nameSelector: {namespace: shop, name: web}}]";

#[test]
fn each_transport_sends_services_and_routes_its_own_way() {
    for (transport, service, route, companions, published) in [
        (TUNNEL, "tunnel shop/db:5432", "tunnel shop/web:80", &[][..], &["db 5432/TCP", "web 80/TCP"][..]),
        (AUTO_WITH_CIDRS, "node 30432", "tunnel shop/web:80", &[], &["web 80/TCP"]),
        (NODE_PORT, "node 30432", "node 31080", &["web-nodeport"], &[]),
    ] {
        let mut tenant = Tenant::new(transport);
        tenant.apply("Service", "db", "", BALANCER);
        tenant.ingress("site", "web", "name: http");
        assert_eq!([tenant.ways("db"), tenant.ways("site")], [[service], [route]]);
        assert_eq!(tenant.companions(), companions);
        assert_eq!(tenant.published(), published);
    }
}

#[test]
fn every_kind_of_route_and_a_router_take_the_tunnel() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.apply("Router", "names", "", "dtab: '/svc/web => /#/k8s/shop/80/web'");
    for (kind, name, backend) in [
        ("HTTPRoute", "http", WEB),
        ("GRPCRoute", "grpc", WEB),
        ("TLSRoute", "tls", WEB),
        ("HTTPRoute", "routed", "group: fairlead.dev, kind: Router, name: names"),
    ] {
        tenant.route(kind, name, backend);
        assert_eq!(tenant.ways(name), ["tunnel shop/web:80"], "{name}");
    }
    tenant.route("TCPRoute", "tcp", WEB);
    tenant.route("UDPRoute", "udp", "name: web, port: 53");
    assert_eq!(tenant.ways("front"), ["tunnel shop/web:53", "tunnel shop/web:80"]);
    assert_eq!((tenant.published(), tenant.companions()), (vec!["web 53/UDP 80/TCP".to_owned()], vec![]));
}

#[test]
fn a_new_route_waits_neither_for_its_published_service_nor_for_a_tunnel() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.unwritable.push("PublishedService");
    tenant.route("HTTPRoute", "site", WEB);
    assert_eq!(tenant.ways("site"), ["tunnel shop/web:80"]);
}

#[test]
fn a_published_service_has_only_the_ports_in_use_and_outlives_them_by_the_drain_time() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.rig.put(slice("web", "web-1", "http", &[("10.1.0.1", "ready")]));
    tenant.route("HTTPRoute", "site", WEB);
    let ports = json!([{"port": "80/TCP", "name": "http"}]);
    let expected = json!({"namespace": "shop", "service": "web", "uid": "uid-web", "family": "IPv4", "ports": ports});
    assert_eq!(*tenant.publication("web"), expected);

    tenant.route("UDPRoute", "dns", "name: web, port: 53");
    tenant.remove("HTTPRoute", "site");
    tenant.wait(DRAIN - Duration::from_secs(1));
    assert_eq!(tenant.published(), ["web 53/UDP 80/TCP"]);
    tenant.wait(Duration::from_secs(1));
    assert_eq!(tenant.published(), ["web 53/UDP"]);

    tenant.remove("UDPRoute", "dns");
    tenant.restart();
    assert!(tenant.sent(Kind::PodSet, "web").is_some());
    tenant.wait(DRAIN);
    assert_eq!((tenant.published(), tenant.sent(Kind::PodSet, "web")), (vec![], None));
}

#[test]
fn a_published_service_that_somebody_else_has_made_or_widened_is_taken_back() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.route("HTTPRoute", "site", WEB);
    let good = tenant.all("PublishedService").next().unwrap().clone();
    let (mut widened, mut foreign) = (good.clone(), good.clone());
    widened["spec"]["externalName"] = json!("vm.example.test");
    widened["spec"]["ports"][0]["exportedTo"] = json!({"default": true});
    foreign["metadata"]["name"] = json!("mine");
    [widened, foreign].into_iter().for_each(|object| tenant.rig.put(object));
    tenant.rest();
    assert_eq!(tenant.all("PublishedService").map(|it| &it["spec"]).collect::<Vec<_>>(), [&good["spec"]]);
}

#[test]
fn an_export_takes_the_tunnel_and_its_peers_lose_the_port_with_it() {
    let mut tenant = Tenant::new(AUTO_WITH_CIDRS);
    tenant.route("HTTPRoute", "site", WEB);
    tenant.apply("ExportedServiceSet", "fairlead-system/west", "", EXPORT_WEB);
    let Some(Object::Export(export)) = tenant.sent(Kind::Export, "web") else { panic!("it is not exported") };
    assert!(
        export.ports.iter().all(|port| port.node_port.is_none() && port.tunnel.as_ref().unwrap().port == port.port)
    );
    let peers = |tenant: &Tenant| tenant.publication("web")["ports"][1]["exportedTo"].clone();
    assert_eq!((peers(&tenant), tenant.companions()), (json!({"west": true}), vec![]));

    let before = tenant.rig.objects.clone();
    tenant.restart();
    tenant.wait(DRAIN);
    assert_eq!(
        *tenant.publication("web"),
        before.values().find(|it| it["kind"] == "PublishedService").unwrap()["spec"]
    );
    tenant.remove("ExportedServiceSet", "fairlead-system/west");
    assert_eq!(peers(&tenant), Value::Null);
}

#[test]
fn a_standby_takes_the_way_of_its_service_and_comes_before_pods_that_are_stopping() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.apply("Service", "spare", "", "selector: {app: spare}, ports: [{port: 5432}]");
    tenant.apply("Service", "db", "fairlead.dev/failover-to: spare", BALANCER);
    let both = ["tunnel shop/db:5432", "tunnel shop/spare:5432"];
    for (state, expected) in [("ready", &both[..]), ("stopping", &both[1..]), ("starting", &both[..])] {
        tenant.rig.put(slice("db", "db-1", "", &[("10.1.0.1", state)]));
        tenant.rest();
        assert_eq!(tenant.ways("db"), expected, "{state}");
    }
    assert_eq!(tenant.published(), ["db 5432/TCP", "spare 5432/TCP"]);
}

#[test]
fn a_hash_takes_the_tunnel_under_node_port_once_a_connector_has_one() {
    let mut tenant = Tenant::new(NODE_PORT);
    tenant.apply("Service", "db", "", &format!("{BALANCER}, sessionAffinity: ClientIP"));
    assert_eq!(tenant.ways("db"), ["node 30432"]);
    tenant.tunnel(TunnelState::Up);
    tenant.wait(SETTLE);
    tenant.apply("Service", "hashed", "fairlead.dev/algorithm: consistent-hash", BALANCER);
    assert_eq!([tenant.ways("db"), tenant.ways("hashed")], [["tunnel shop/db:5432"], ["tunnel shop/hashed:5432"]]);

    for (annotations, affinity, header) in
        [("", "ClientIP", ""), ("fairlead.dev/hash-header: x-user", "None", "x-user")]
    {
        tenant.apply("Service", "cart", annotations, &format!("ports: [{{port: 80}}], sessionAffinity: {affinity}"));
        tenant.ingress("site", "cart", "number: 80");
        assert_eq!(tenant.ways("site"), ["tunnel shop/cart:80"]);
        let destination = tenant.sent_route("site").destinations.remove(0);
        assert_eq!(
            (destination.upstream.unwrap().algorithm(), &*destination.hash_header),
            (Algorithm::SourceHash, header)
        );
    }
    assert!(tenant.companions().is_empty());
}

#[test]
fn a_load_balancer_needs_no_node_ports_and_is_told_of_those_that_bypass_its_source_ranges() {
    let mut tenant = Tenant::new(TUNNEL);
    let ranges = "loadBalancerSourceRanges: [192.0.2.0/24]";
    tenant.apply("Service", "closed", "", &format!("type: LoadBalancer, ports: [{{port: 5432}}], {ranges}"));
    tenant.apply("Service", "open", "", &format!("{BALANCER}, {ranges}"));
    tenant.apply("Service", "public", "", BALANCER);
    assert_eq!((tenant.ways("closed"), tenant.companions()), (vec!["tunnel shop/closed:5432".to_owned()], vec![]));
    let told = |name| tenant.told(&format!("Service shop/{name}"), &["NodePortsOpen", "allocateLoadBalancerNodePorts"]);
    assert_eq!(["closed", "open", "public"].map(told), [false, true, false]);

    let mut tenant = Tenant::new(NODE_PORT);
    tenant.apply("Service", "open", "", &format!("{BALANCER}, {ranges}"));
    assert!(!tenant.told("Service shop/open", &["NodePortsOpen"]));
}

#[test]
fn settings_about_nodes_are_said_to_have_no_effect_and_stop_no_traffic() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.rig.remove("Node", "a");
    let local = format!("{BALANCER}, externalTrafficPolicy: Local");
    tenant.apply("Service", "db", "fairlead.dev/node-selector: pool=none", &local);
    assert!(tenant.condition("Service", "db", "fairlead.dev/Ready").starts_with("True"));
    for setting in ["node-selector has no effect", "externalTrafficPolicy: Local has no effect"] {
        assert!(tenant.condition("Service", "db", "fairlead.dev/Accepted").contains(setting), "{setting}");
        assert!(tenant.told("Service shop/db", &["IgnoredSettings", setting]), "{setting}");
    }

    tenant.apply("Service", "near", "fairlead.dev/node-local: 'true'", "ports: [{port: 80}]");
    tenant.ingress("site", "near", "number: 80");
    assert_eq!(tenant.ways("site"), ["tunnel shop/near:80"]);
    assert_eq!(tenant.rig.problems(), ["Ingress shop/site: IgnoredSettings (caution)"]);
}
