//! Where plain requests go, and what backends see of them.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Family, PATIENCE, Probe, Service, eventually, plan, port, status};
use serde_json::{Value, json};

use super::site::{Site, answers, insider, nginx, reaches};

in_both_topologies! { ingresses_route_requests }

/// One test, since starting pods takes longer than all the checks.
fn ingresses_route_requests(cluster: Cluster) {
    let site = Site::new(cluster, "ingress", &["one", "two"]);
    paths_and_hosts_match_as_specified(&site);
    backends_can_trust_the_path_and_the_forwarded_headers(&site);
    streams_pass(&site);
    annotations_are_honoured_or_named_and_never_leave_a_path_open(&site);
    the_oldest_wins_and_its_rival_takes_over_with_no_gap(&site);
    a_backend_changes_under_load_to_services_of_every_kind(&site);
    an_ingress_that_leaves_the_class_loses_its_address(&site);
}

fn paths_and_hosts_match_as_specified(site: &Site) {
    let paths = [
        ("Prefix", "/a/", "one"),
        ("Exact", "/a/exact", "two"),
        ("ImplementationSpecific", "/a/b", "two"),
        ("Prefix", "/lost", "absent"),
    ];
    site.namespace.apply(site.ingress("paths", "paths", &paths));
    let mut wild = site.ingress("wild", "*.wild", &[("Prefix", "/", "two")]);
    wild["spec"]["ingressClassName"] = Value::Null;
    wild["metadata"]["annotations"] = json!({ "kubernetes.io/ingress.class": "fairlead" });
    site.namespace.apply(wild);
    let address = site.address("paths");
    assert_eq!(site.address("wild"), address);

    let web = site.web(address, 80, "paths");
    for (path, echo) in [("/a", "one"), ("/a/exact", "two"), ("/a/exact/", "one"), ("/a/b/c", "two"), ("/a/bc", "one")]
    {
        reaches(&web, path, echo);
    }
    web.expect("/ab", 404).unwrap();
    web.expect("/lost", 503).unwrap();
    assert!(site.event("paths", "BackendNotFound").contains("absent"));
    reaches(&site.web(site.namespace.ingress_address("paths", Family::V6), 80, "paths"), "/a", "one");
    reaches(&site.web(address, 80, "x.wild"), "/", "two");
    for host in ["wild", "x.y.wild"] {
        site.web(address, 80, host).expect("/", 404).unwrap();
    }

    let companion = site.namespace.objects("Service").get("two-nodeport").unwrap();
    assert_eq!(status::items(&companion["spec"]["ports"]).count(), 1, "both share one companion, with one port");

    let mut fallback = site.ingress("fallback", "paths", &[("Exact", "/fallback", "one")]);
    fallback["spec"]["defaultBackend"] = json!({ "service": { "name": "two", "port": { "number": 80 } } });
    site.namespace.apply(fallback);
    reaches(&web, "/ab", "two");
    site.web(address, 80, "unknown").expect("/", 404).unwrap();
    assert_eq!(web.echo("/a").unwrap()["name"], "one");
    site.namespace.objects("Ingress").delete("fallback").unwrap();
    answers(&web, "/ab", 404);
}

fn backends_can_trust_the_path_and_the_forwarded_headers(site: &Site) {
    let address = site.address("paths");
    let mut web = site.web(address, 80, "paths");
    for name in
        ["x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "x-forwarded-port", "x-real-ip", "forwarded"]
    {
        web = web.header(name, "forged");
    }
    let headers = reaches(&web, "/a", "one")["headers"].take();
    let client = plan::address("client-via-hub-1", Family::V4).to_string();
    let expected = [("for", &*client), ("proto", "http"), ("host", &site.host("paths")), ("port", "80")];
    for (name, value) in expected {
        assert_eq!(headers[format!("x-forwarded-{name}")], value, "{headers}");
    }
    assert!(!headers.to_string().contains("forged"), "{headers}");

    let resolved = ["/a/x/../exact", "/a/%2e/exact", "/a/%65xact"].map(|path| (path, "/a/exact"));
    for (path, arrives) in resolved.into_iter().chain([("//a//exact", "//a//exact")]) {
        let seen = web.echo(path).unwrap();
        assert_eq!([&seen["name"], &seen["path"]], ["two", arrives], "{path}");
    }
}

fn streams_pass(site: &Site) {
    site.namespace
        .apply(nginx(site.ingress("grpc", "grpc", &[("Prefix", "/", "one")]), &[("backend-protocol", "GRPC")]));
    let address = site.address("grpc");
    let web = site.web(address, 80, "paths");
    assert_eq!(web.clone().http2().echo("/a").unwrap()["version"], "HTTP/1.1");
    let mut socket = web.upgrade("/a").unwrap();

    let grpc = site.web(address, 80, "grpc");
    assert_eq!(reaches(&grpc, "/", "one")["version"], "HTTP/2.0");
    let mut stream = grpc.grpc("/shop.Cart/Watch").unwrap();
    for message in ["first", "second"] {
        assert_eq!(socket.exchange(message).unwrap(), message);
        assert_eq!(stream.exchange(message).unwrap(), message);
    }
    assert_eq!(stream.finish().unwrap(), 0);
}

fn annotations_are_honoured_or_named_and_never_leave_a_path_open(site: &Site) {
    let put = |name, path, annotations: &[_]| {
        let echo = if name == "open" { "one" } else { "two" };
        site.namespace
            .apply(nginx(site.ingress(name, "nginx", &[("ImplementationSpecific", path, echo)]), annotations));
    };
    let allowed = insider();
    put("open", "/", &[("limit-connections", "10"), ("app-root", "/home")]);
    put("firewall", "/admin", &[("enable-modsecurity", "true")]);
    put("outside", "/outside", &[("auth-url", "http://auth.other.test/check")]);
    put("office", "/office", &[("whitelist-source-range", &allowed)]);
    put("regex", "/v[0-9]+/items$", &[("use-regex", "true")]);
    let text = "/%REQ(user-agent)%/100%";
    put("rewrite", "/api(/|$)(.*)", &[("rewrite-target", "/50%25/$2"), ("x-forwarded-prefix", text)]);
    put("moved", "/moved", &[("permanent-redirect", "https://other.test/new")]);
    put("cors", "/cors", &[("enable-cors", "true"), ("cors-allow-origin", "https://*.shop.test")]);
    let address = site.address("open");
    let web = site.web(address, 80, "nginx");

    reaches(&web, "/other", "one");
    assert_eq!(answers(&web, "/", 302), format!("http://{}/home", site.host("nginx")));
    assert!(site.event("open", "IgnoredAnnotations").contains("limit-connections"));
    answers(&web, "/admin/users", 403);
    for disguised in ["/other/../admin", "//admin", "/%61dmin"] {
        web.expect(disguised, 403).unwrap();
    }
    assert!(site.event("firewall", "AccessControlUnsupported").contains("enable-modsecurity"));
    answers(&web, "/outside", 403);
    assert!(site.event("outside", "ExternalNameNotAllowed").contains("auth.other.test"));

    let via = |node| Probe::to(address, 80).via(node).web(&site.host("nginx"));
    reaches(&via("hub-2"), "/office", "two");
    answers(&via("hub-1").header("x-forwarded-for", allowed.trim_end_matches("/32")), "/office", 403);

    assert_eq!(answers(&web, "/moved?token=secret", 301), "https://other.test/new");
    reaches(&web, "/cors", "two");
    for (origin, admitted) in [("https://a.shop.test", true), ("https://a.b.shop.test", false)] {
        let headers = web.clone().header("origin", origin).expect("/cors", 200).unwrap().headers;
        assert_eq!(headers.contains_key("access-control-allow-origin"), admitted, "{origin}");
    }

    reaches(&web, "/V12/items", "two");
    reaches(&web, "/v12/items/1", "one");
    let seen = reaches(&web, "/api/cart?a=b", "two");
    assert_eq!([&seen["path"], &seen["query"], &seen["headers"]["x-forwarded-prefix"]], ["/50%25/cart", "a=b", text]);
}

fn the_oldest_wins_and_its_rival_takes_over_with_no_gap(site: &Site) {
    // Creation times are in seconds, and the name decides a tie.
    site.namespace.apply(site.ingress("first", "rivals", &[("Prefix", "/", "one")]));
    site.namespace.apply(site.ingress("second", "rivals", &[("Prefix", "/", "two"), ("Exact", "/own", "two")]));
    let web = site.web(site.address("second"), 80, "rivals");
    assert!(site.event("second", "Conflict").contains("/first"));
    reaches(&web, "/own", "two");
    reaches(&web, "/", "one");
    let load = web.load("/");
    load.await_answer_from("one");
    site.namespace.objects("Ingress").delete("first").unwrap();
    load.await_answer_from("two");
    load.finish().assert_clean();
}

fn a_backend_changes_under_load_to_services_of_every_kind(site: &Site) {
    let namespace = &site.namespace;
    let service = |name| Service::cluster_ip(name).selecting("one").tcp(80, port::HTTP);
    let pod = namespace.objects("Pod").get(&namespace.pods("two").unwrap()[0]).unwrap();
    namespace.apply(json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": { "name": "manual", "labels": { "kubernetes.io/service-name": "manual" } },
        "addressType": "IPv4",
        "ports": [{ "name": "tcp-80", "port": port::HTTP }],
        "endpoints": [{ "addresses": [pod["status"]["podIP"]] }],
    }));
    let load = site.web(site.address("second"), 80, "rivals").load("/");
    for (name, service, echo) in [
        ("headless", service("headless").spec("clusterIP", "None"), "one"),
        ("manual", service("manual").spec("clusterIP", "None").spec("selector", Value::Null), "two"),
        ("local", service("local").annotation("fairlead.dev/node-local", "true"), "one"),
    ] {
        namespace.apply(service);
        namespace.apply(site.ingress("second", "rivals", &[("Prefix", "/", name)]));
        load.await_answer_from(echo);
        load.await_more(10);
    }
    load.finish().assert_clean();
    let local = namespace.objects("Service").get("local-nodeport-local").unwrap();
    assert_eq!(local["spec"]["externalTrafficPolicy"], "Local");
}

fn an_ingress_that_leaves_the_class_loses_its_address(site: &Site) {
    let (address, ingresses) = (site.address("paths"), site.namespace.objects("Ingress"));
    ingresses.patch("paths", json!({ "spec": { "ingressClassName": "another" } })).unwrap();
    answers(&site.web(address, 80, "paths"), "/a", 404);
    eventually("its status is cleared", PATIENCE, || {
        let status = ingresses.get("paths")?["status"].take();
        ensure!(status["loadBalancer"]["ingress"].is_null(), "{status}");
        Ok(())
    });
    reaches(&site.web(address, 80, "x.wild"), "/", "two");
}
