//! Requests find their Services by name. The checks share one Gateway of a shared Envoy, and three pods.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Namespace, PATIENCE, Web, eventually, sharing, status};
use serde_json::json;

use super::site::{Site, asking_for, await_echo, by_token, router, service, tally, with_pods};

#[test]
fn requests_follow_the_table_and_the_services() {
    let remote = with_pods(Cluster::East, "names", [Echo::new("auth").answering("remote")]);
    let site = Site::new(with_pods(Cluster::West, "names", [Echo::new("auth"), Echo::new("cart")]));
    site.namespace.apply(service("auth", "auth"));
    site.namespace.apply(service("cart", "cart"));
    let web = site.routed("names", "/svc => /here", by_token());

    a_header_names_the_service(&web);
    a_new_service_is_routable_with_no_edit(&site, &web);
    a_union_divides_requests_and_outlives_a_broken_edit(&site, &web);
    names_come_from_paths_and_hosts_too(&site);
    a_router_stands_beside_a_service_and_behind_a_grpc_route(&site);
    a_mirror_answers_while_the_local_service_is_gone(&site, &web, &remote);
    a_service_that_gets_no_nodeport_holds_up_no_other(&site, &web);
}

fn a_header_names_the_service(web: &Web) {
    await_echo(&asking_for(web, "auth"), "/", "auth");
    await_echo(&asking_for(web, "cart"), "/", "cart");
    for unknown in ["aut", "auth/x", "auth-nodeport"] {
        asking_for(web, unknown).expect("/", 502).unwrap();
    }
    web.expect("/", 400).unwrap();
    asking_for(web, "").expect("/", 400).unwrap();
    let overriding = asking_for(web, "auth").header("l5d-dtab", "/svc/auth => /svc/cart");
    assert_eq!(overriding.header("dtab-local", "/svc/auth => /svc/cart").echo("/").unwrap()["name"], "auth");
}

fn a_new_service_is_routable_with_no_edit(site: &Site, web: &Web) {
    let load = asking_for(web, "auth").load("/");
    asking_for(web, "basket").expect("/", 502).unwrap();
    site.namespace.apply(service("basket", "cart"));
    await_echo(&asking_for(web, "basket"), "/", "cart");
    load.finish().assert_clean();
    eventually("the status counts three names", PATIENCE, || {
        let router = site.namespace.objects("Router").get("names")?;
        ensure!(router["status"]["boundNames"] == 3, "{}", router["status"]);
        status::condition(&router, "Accepted", true)
    });
}

fn a_union_divides_requests_and_outlives_a_broken_edit(site: &Site, web: &Web) {
    let cart = asking_for(web, "cart");
    site.router("names", "/svc => /here;\n/svc/cart => 3 * /here/cart & /here/auth & /here/gone", by_token());
    await_echo(&cart, "/", "auth");
    assert_a_quarter_reaches_auth(&cart);
    let routers = site.namespace.objects("Router");
    eventually("the table is accepted", PATIENCE, || routers.condition("names", "Accepted", true));

    site.router("names", "/svc => /here\n/svc/cart => !", by_token());
    let refusal = eventually("the table is refused", PATIENCE, || routers.condition("names", "Accepted", false));
    assert!(refusal["message"].as_str().unwrap().contains("line 3, column 1: expected ';'"), "{refusal}");
    site.namespace.apply(service("late", "auth"));
    await_echo(&asking_for(web, "late"), "/", "auth");
    await_echo(&cart, "/", "auth");
}

/// The bounds are five standard deviations wide, and still far from a half or a tenth.
#[track_caller]
fn assert_a_quarter_reaches_auth(web: &Web) {
    let counts = tally(web, "name", 400).unwrap();
    assert!((56..=144).contains(&counts["auth"]) && counts["auth"] + counts["cart"] == 400, "{counts:?}");
}

fn names_come_from_paths_and_hosts_too(site: &Site) {
    let table = "/svc/api => /here; /svc/*/v1.0 => /here/cart";
    let path = site.routed("path", table, json!({ "identifier": { "kind": "Path", "segments": 2, "consume": true } }));
    let header = site.routed("header", table, json!({ "identifier": { "kind": "io.l5d.header" } }));
    let host = site.routed("host", "/by/host.test => /here/auth", json!({ "dstPrefix": "/by" }));

    let seen = await_echo(&path, "/api/auth/login/now?to=home", "auth");
    assert_eq!((&seen["path"], &seen["query"]), (&json!("/login/now"), &json!("to=home")));
    assert_eq!(await_echo(&path, "/any/v1.0", "cart")["path"], "/");
    for (path_asked, status) in [("/api/authx", 502), ("/any/v1x0", 502), ("/api", 400), ("/api/", 400)] {
        path.expect(path_asked, status).unwrap();
    }

    let named = |name| header.clone().header("l5d-name", name);
    await_echo(&named("/api/auth/more"), "/", "auth");
    await_echo(&named("/any/v1.0/more"), "/", "cart");
    for (name, status) in [("/api/authx", 502), ("/", 502), ("api/auth", 400)] {
        named(name).expect("/", status).unwrap();
    }

    await_echo(&host, "/", "auth");
    for spelling in ["host.test:80", "Host.TEST"] {
        assert_eq!(site.web(spelling).echo("/").unwrap()["name"], "auth", "{spelling}");
    }
}

fn a_router_stands_beside_a_service_and_behind_a_grpc_route(site: &Site) {
    let mixed = site.route("HTTPRoute", "mixed", json!([router("names"), { "name": "cart", "port": 80, "weight": 3 }]));
    let grpc = asking_for(&site.route("GRPCRoute", "grpc", json!([router("names")])), "auth");
    await_echo(&asking_for(&mixed, "auth"), "/", "auth");
    assert_a_quarter_reaches_auth(&asking_for(&mixed, "auth"));
    eventually("the Router's share of nameless requests gets 400", PATIENCE, || mixed.expect("/", 400));

    eventually("auth answers a call", PATIENCE, || {
        let mut call = grpc.grpc("/shop.Auth/Check")?;
        ensure!(call.exchange("hello")? == "hello" && call.name() == "auth", "{} answered", call.name());
        Ok(())
    });
}

fn a_mirror_answers_while_the_local_service_is_gone(site: &Site, web: &Web, remote: &Namespace) {
    remote.apply(service("auth", "auth"));
    let _exported = sharing::export(remote, "auth", Cluster::West);
    site.router(
        "names",
        "/svc => /here; /svc/auth => /here/auth | /here/auth-east; /svc/far => /here/auth-east",
        by_token(),
    );
    await_echo(&asking_for(web, "far"), "/", "remote");
    let auth = asking_for(web, "auth");
    assert_eq!(auth.echo("/").unwrap()["name"], "auth");

    site.namespace.objects("Service").delete("auth").unwrap();
    await_echo(&auth, "/", "remote");

    let load = auth.load("/");
    site.namespace.apply(service("auth", "auth"));
    load.await_answer_from("auth");
    load.finish().assert_clean();
}

fn a_service_that_gets_no_nodeport_holds_up_no_other(site: &Site, web: &Web) {
    let spec = json!({ "hard": { "services.nodeports": "0" } });
    site.namespace
        .apply(json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": { "name": "full" }, "spec": spec }));
    eventually("the quota refuses NodePorts", PATIENCE, || {
        let quota = site.namespace.objects("ResourceQuota").get("full")?;
        ensure!(quota["status"]["used"].is_object(), "{quota}");
        Ok(())
    });
    site.namespace.apply(service("stuck", "cart"));
    site.router("names", "/svc => /here; /svc/alias => /here/cart", by_token());
    await_echo(&asking_for(web, "alias"), "/", "cart");
    eventually("the Service answers 503, and says why", PATIENCE, || {
        let events = site.namespace.objects("Service").events("stuck")?;
        ensure!(events.iter().any(|event| event["message"].as_str().unwrap().contains("quota")), "{events:?}");
        asking_for(web, "stuck").expect("/", 503)
    });

    site.namespace.objects("ResourceQuota").delete("full").unwrap();
    await_echo(&asking_for(web, "stuck"), "/", "cart");
}
