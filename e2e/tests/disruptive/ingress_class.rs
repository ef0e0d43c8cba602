//! The load balancer of a tenant's Ingresses, which lives as long as their class.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use anyhow::ensure;
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Undo, eventually};
use serde_json::{Value, json};

fn ingress(name: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": name },
        "spec": { "ingressClassName": "fairlead", "rules": [{ "host": "class.test" }] },
    })
}

#[track_caller]
fn await_at_hub(tenant: Cluster, kind: &str, origin: &str, count: usize) -> Vec<Value> {
    eventually(&format!("the hub has {count} of the kind {kind}"), PATIENCE, || {
        let mut found = Cluster::Hub.objects(kind).within(&format!("tenant-{tenant}")).list()?;
        found.retain(|object| object["spec"]["origin"]["kind"] == origin);
        ensure!(found.len() == count, "{}", json!(found));
        Ok(found)
    })
}

#[test]
fn the_address_outlives_the_last_ingress_and_goes_with_its_own_class_only() {
    for tenant in Cluster::TENANTS {
        let namespace = Namespace::new(tenant, "ingress-class");
        let ingresses = namespace.objects("Ingress");
        namespace.apply(ingress("first"));
        let address = namespace.ingress_address("first", Family::V4);
        let uid = || await_at_hub(tenant, "LoadBalancer", "Ingresses", 1)[0]["metadata"]["uid"].take();
        let before = uid();
        ingresses.delete("first").unwrap();
        await_at_hub(tenant, "Route", "Ingress", 0);
        namespace.apply(ingress("second"));
        assert_eq!((namespace.ingress_address("second", Family::V4), uid()), (address, before));

        let classes = tenant.objects("IngressClass");
        let _remove = Undo::by(|| drop(classes.delete(namespace.name())));
        let own = json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IngressClass",
            "metadata": { "name": namespace.name(), "annotations": { "fairlead.dev/idle-timeout": "5m" } },
            "spec": { "controller": "fairlead.dev/ingress" },
        });
        tenant.apply(own).unwrap();
        let mut apart = ingress("apart");
        apart["spec"]["ingressClassName"] = json!(namespace.name());
        namespace.apply(apart);
        let own_address = namespace.ingress_address("apart", Family::V4);

        let mut class = tenant.objects("IngressClass").get("fairlead").unwrap();
        let meta = class["metadata"].take();
        class["metadata"] = json!({ "name": "fairlead", "labels": meta["labels"], "annotations": meta["annotations"] });
        let _restore = Undo::by(move || drop(tenant.apply(class).expect("the class is put back")));
        tenant.objects("IngressClass").delete("fairlead").unwrap();
        await_at_hub(tenant, "LoadBalancer", "Ingresses", 0);
        eventually("the Ingress shows no address", PATIENCE, || {
            let status = ingresses.get("second")?["status"].take();
            ensure!(status["loadBalancer"]["ingress"].is_null(), "{status}");
            Ok(())
        });
        assert_eq!(namespace.ingress_address("apart", Family::V4), own_address);
        await_at_hub(tenant, "LoadBalancer", "IngressClass", 1);
        ["second", "apart"].into_iter().for_each(|name| ingresses.delete(name).map(drop).unwrap());
    }
}
