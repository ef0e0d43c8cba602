//! Names and certificates from the hub.

use serde_json::json;

use super::site;
use crate::rig::Rig;
use crate::rig::cluster::Cluster;

#[tokio::test]
async fn a_generated_name_answers_over_https_and_its_rules_serve_no_other_host() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let mut hostless = site("shop", &["hostname: auto"]);
    hostless["spec"]["rules"][0]["host"] = json!(null);
    cluster.put(hostless);
    cluster.serve().await;
    let name = cluster.names("shop").records.remove(0);

    assert_eq!(cluster.https(&format!("{name}/")).await.outcome(), "web");
    cluster.expect(&[(&format!("{name}/"), "308"), ("other.tenant.example/", "404")]).await;
}

#[tokio::test]
async fn a_host_gets_the_hub_s_certificate_only_if_it_asks_and_even_without_a_record() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("cdn", &["issue-certificate: true", "dns-records: false"]));
    cluster.put(site("plain", &["issue-certificate: false"]));
    cluster.serve().await;

    assert!(cluster.names("cdn").only_listed_records);
    assert_eq!(cluster.https("cdn.test/").await.outcome(), "web");
    cluster.expect(&[("cdn.test/", "308"), ("plain.test/", "web")]).await;
    assert!(cluster.connect("plain.test", None).await.is_none());
}
