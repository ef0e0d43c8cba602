//! `check`, on the objects of a cluster.

use fairlead_e2e::{Cluster, Namespace, Service, port};
use serde_json::json;

use super::{assert_run, entry};

#[test]
fn a_clusters_ingresses_are_judged_with_what_they_refer_to_and_nothing_is_assumed() {
    let namespace = Namespace::new(Cluster::East, "check");
    namespace.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    let ingress = |name: &str, service: &str| {
        let backend = json!({ "service": { "name": service, "port": { "number": 80 } } });
        let paths = [json!({ "path": "/", "pathType": "Prefix", "backend": backend })];
        let rule = json!({ "host": format!("{name}.{}.test", namespace.name()), "http": { "paths": paths } });
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": { "name": name },
            "spec": { "ingressClassName": "nginx", "rules": [rule] },
        })
    };
    let check = |more: &[&str]| Cluster::East.fairlead(&[&["check", "-n", namespace.name()], more].concat());
    assert_run(&check(&[]), 4, &["found no Ingress"]);
    namespace.apply(ingress("good", "web"));
    assert_run(&check(&[]), 0, &["1 served unchanged", "ingress.otherClasses={nginx}"]);

    let mut secure = ingress("secure", "web");
    secure["spec"]["tls"] = json!([{ "secretName": "tls" }]);
    namespace.apply(secure);
    namespace.apply(ingress("lost", "absent"));
    let data = json!({ "tls.crt": "none", "tls.key": "none" });
    namespace.apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "tls" }, "stringData": data }));
    let run = check(&["-ojson"]);
    assert_run(&run, 1, &["\"assumed\": []", "\"unchecked\": []"]);
    for (name, reason) in [("lost", "BackendNotFound"), ("secure", "InvalidCertificate")] {
        let refused = entry(&run, "objects", json!({ "name": name, "verdict": "Refused" })).unwrap();
        assert_eq!(refused["causes"][0]["reason"], reason, "{run}");
    }

    let everywhere = Cluster::East.fairlead(&["check", "-ojson"]);
    entry(&everywhere, "objects", json!({ "namespace": namespace.name(), "name": "good", "verdict": "Served" }))
        .unwrap();
    assert_run(&check(&["--as", "nobody"]), 3, &["Could not be read", "ingresses"]);
}
