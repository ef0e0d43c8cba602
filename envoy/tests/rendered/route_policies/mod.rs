//! RoutePolicies and the ExternalAuth filter, tried with requests.

mod auth;
mod levels;

use crate::rig::Rig;
use crate::rig::cluster::Cluster;

/// A Gateway with two listeners, and a route on both with the rules `admin` and `rest`.
const SHOP: &str = "
kind: Gateway
metadata: {name: front}
spec:
  gatewayClassName: fairlead
  listeners: [{name: public, port: 80, protocol: HTTP}, {name: inner, port: 81, protocol: HTTP}]
---
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: front}]
  hostnames: [shop.test]
  rules:
    - {name: admin, matches: [{path: {type: PathPrefix, value: /admin}}], backendRefs: [{name: web, port: 80}]}
    - {name: rest, backendRefs: [{name: web, port: 80}]}
";

async fn shop(rig: &Rig) -> Cluster<'_> {
    let mut cluster = Cluster::start(rig).await;
    cluster.backend("web").await;
    cluster.apply(SHOP).await;
    cluster
}

/// A RoutePolicy for a target such as `HTTPRoute shop` or `Gateway front public`, as one document among several.
fn policy(name: &str, target: &str, fields: &str) -> String {
    let target = ["kind", "name", "sectionName"].iter().zip(target.split(' ')).map(|(key, it)| format!("{key}: {it}"));
    let target = Vec::from_iter(target).join(", ");
    format!("---\nkind: RoutePolicy\nmetadata: {{name: {name}}}\nspec: {{targetRefs: [{{{target}}}], {fields}}}\n")
}

/// The reason of a policy's condition under its first ancestor.
fn reason<'c>(cluster: &'c Cluster, policy: &str, condition: &str) -> &'c str {
    let conditions = cluster.status("RoutePolicy", policy)["ancestors"][0]["conditions"].as_array().unwrap();
    conditions.iter().find(|it| it["type"] == condition).unwrap()["reason"].as_str().unwrap()
}
