use std::pin::pin;

use fairlead_api::{LoadBalancer, Tenant};
use fairlead_runtime::metrics::Exposition;
use fairlead_runtime::{Event, Key, Revision};
use futures::FutureExt;
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::tenants::{PAGE, TenantCounts};
use crate::cache::{CrdCache, NamespaceRecord};

fn ready(status: &str, reason: &str) -> Value {
    let time = "2000-01-01T00:00:00Z";
    json!([{"type": "Ready", "status": status, "reason": reason, "message": "", "lastTransitionTime": time}])
}

/// Two tenants with this many load balancers each, of which the first has no address and the second no status.
fn tenants(balancers: usize) -> RwLock<CrdCache> {
    let mut crds = CrdCache::default();
    for name in ["east", "west"] {
        let status = json!({"conditions": ready("True", "Serving"), "applied": {"limits": {"ports": 7}}});
        let tenant: Tenant = serde_json::from_value(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
        crds.tenants.apply(Event::Put(Key::cluster(name), Revision::default(), tenant));
        let (namespace, record) =
            (format!("tenant-{name}"), NamespaceRecord { tenant: Some(name.into()), deleting: false });
        crds.namespaces.apply(Event::Put(Key::cluster(&*namespace), Revision::default(), record));
        for index in 0..balancers {
            let conditions = match index {
                0 => ready("False", "PoolExhausted"),
                1 => json!([]),
                _ => ready("True", "Serving"),
            };
            let spec = json!({"listeners": [{"port": 80}, {"port": 443}]});
            let object = json!({"metadata": {}, "spec": spec, "status": {"conditions": conditions}});
            let record = serde_json::from_value::<LoadBalancer>(object).unwrap().into();
            crds.balancers.apply(Event::Put(Key::new(&*namespace, index.to_string()), Revision::default(), record));
        }
    }
    RwLock::new(crds)
}

fn samples(counts: &TenantCounts) -> Vec<String> {
    let mut exposition = Exposition::new("hub");
    counts.record(&mut exposition);
    exposition.text().unwrap().lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

#[tokio::test]
async fn a_large_tenant_has_as_many_series_as_a_small_one_and_a_deleted_one_has_none() {
    let crds = tenants(5_000);
    let all = samples(&TenantCounts::take(&crds).await);
    assert_eq!(all.len(), samples(&TenantCounts::take(&tenants(3)).await).len());
    for expected in [
        r#"hub_objects{tenant="west",kind="LoadBalancer"} 5000.0"#,
        r#"hub_unserved_objects{tenant="west",kind="LoadBalancer",reason="PoolExhausted"} 1.0"#,
        r#"hub_unserved_objects{tenant="west",kind="LoadBalancer",reason="Pending"} 1.0"#,
        r#"hub_tenant_usage{tenant="west",resource="ports"} 10000.0"#,
        r#"hub_tenant_limit{tenant="west",resource="ports"} 7.0"#,
        r#"hub_tenant_ready{tenant="west",reason="Serving"} 1.0"#,
    ] {
        assert!(all.iter().any(|line| line == expected), "{expected} is not in {all:#?}");
    }

    crds.write().tenants.apply(Event::Gone(Key::cluster("west")));
    let left = samples(&TenantCounts::take(&crds).await);
    assert!(left.len() == all.len() / 2 && left.iter().all(|line| line.contains("east")), "{left:#?}");
}

#[tokio::test]
async fn a_scrape_lets_go_of_the_records_after_every_page() {
    let crds = tenants(5_000);
    let (mut counts, mut pauses) = (pin!(TenantCounts::take(&crds)), 0);
    while counts.as_mut().now_or_never().is_none() {
        assert!(!crds.is_locked());
        pauses += 1;
    }
    assert!(pauses >= 10_000 / PAGE, "it paused {pauses} times");
}
