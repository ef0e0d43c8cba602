//! Who gets through: the guards of Ingresses, of their backends and of their classes.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Family, PATIENCE, Probe, Service, Undo, eventually, plan, port};
use serde_json::{Value, json};

use super::site::{Site, answers, insider, nginx, reaches};

const RANGES: &str = "fairlead.dev/source-ranges";

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = json!(value);
    object
}

#[test]
fn a_guarded_path_of_an_ingress_never_falls_to_an_open_rule() {
    let site = Site::new(Cluster::East, "ingress-guards", &["web"]);
    let on = |name, kind, path| site.ingress(name, "shop", &[(kind, path, "web")]);
    let guarded = |name, kind, path| annotated(on(name, kind, path), RANGES, &insider());
    site.namespace
        .apply(Service::cluster_ip("inner").selecting("web").tcp(80, port::HTTP).annotation(RANGES, &insider()));
    for ingress in [
        site.ingress(
            "a-open",
            "shop",
            &[("Prefix", "/", "web"), ("Prefix", "/taken", "web"), ("Prefix", "/admin-help", "web")],
        ),
        on("expression", "ImplementationSpecific", "/(api|app)/.*"),
        guarded("admin", "ImplementationSpecific", "/admin"),
        guarded("internal", "Prefix", "/api/internal"),
        guarded("loser", "Prefix", "/taken"),
        site.ingress("backend", "shop", &[("Prefix", "/inner", "inner")]),
        nginx(guarded("unreadable", "ImplementationSpecific", "/files/(?!public)"), &[("use-regex", "true")]),
        annotated(on("misspelt", "Prefix", "/misspelt"), "fairlead.dev/source-range", &insider()),
    ] {
        let name = site.namespace.apply(ingress)["metadata"]["name"].take();
        site.address(name.as_str().unwrap());
    }
    let address = site.address("a-open");
    let (outside, inside) =
        (site.web(address, 80, "shop"), Probe::to(address, 80).via("hub-2").web(&site.host("shop")));

    for path in ["/", "/admin-help", "/api/public"] {
        reaches(&outside, path, "web");
    }
    for path in ["/admin", "/admin.php", "/administrator", "/Admin", "/admin;x", "/api/internal/x", "/taken", "/inner"]
    {
        answers(&outside, path, 403);
        reaches(&inside, path, "web");
    }
    for path in ["/files/secret", "/misspelt", "/Misspelt"] {
        answers(&inside, path, 403);
    }
    assert!(site.event("misspelt", "MisspeltGuard").contains(RANGES));
}

#[test]
fn an_ingress_class_with_source_ranges_has_its_own_load_balancer() {
    let site = Site::new(Cluster::West, "ingress-office", &["web"]);
    let (name, classes) = (site.namespace.name(), Cluster::West.objects("IngressClass"));
    let _remove = Undo::by(|| drop(classes.delete(name)));
    let class = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": { "name": name, "annotations": { RANGES: insider() } },
        "spec": { "controller": "fairlead.dev/ingress" },
    });
    Cluster::West.apply(class).unwrap();
    let mut office = site.ingress("office", "office", &[("Prefix", "/", "web")]);
    office["spec"]["ingressClassName"] = json!(name);
    site.namespace.apply(office);
    site.namespace.apply(site.ingress("public", "public", &[("Prefix", "/", "web")]));
    let (own, shared) = (site.address("office"), site.address("public"));
    assert_ne!(own, shared);

    let through = |node, address, host| Probe::to(address, 80).via(node).web(&site.host(host));
    reaches(&through("hub-2", own, "office"), "/", "web");
    reaches(&through("hub-1", shared, "public"), "/", "web");
    through("hub-1", shared, "office").expect("/", 404).unwrap();
    assert!(through("hub-1", own, "office").send("/").is_err());
    eventually("the class is marked", PATIENCE, || {
        let annotations = classes.get(name)?["metadata"]["annotations"].take();
        ensure!(annotations["fairlead.dev/own-load-balancer"] == "true", "{annotations}");
        Ok(())
    });

    let other = format!("{}/32", plan::address("client-via-hub-1", Family::V4));
    let edit = json!({ RANGES: other, "fairlead.dev/address": "not an address" });
    classes.patch(name, json!({ "metadata": { "annotations": edit } })).unwrap();
    reaches(&through("hub-1", own, "office"), "/", "web");
    eventually("the new ranges refuse the first client", PATIENCE, || {
        ensure!(through("hub-2", own, "office").send("/").is_err(), "it is served");
        Ok(())
    });
    assert_eq!(site.address("office"), own);
}
