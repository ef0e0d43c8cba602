//! An Envoy with a minimal static configuration, to compare Fairlead's with.

use std::net::SocketAddr;

use fairlead_e2e::{Namespace, PATIENCE, eventually};
use serde_json::{Value, json};

use super::envoy;
use super::envoy::Envoy;

const FILTERS: &str = "type.googleapis.com/envoy.extensions.filters";

/// Starts one on [`envoy::NODE`], with the image of `like`, and waits until it has an address.
pub fn start<const N: usize>(namespace: &Namespace, like: &Envoy, listeners: [Value; N], cluster: Value) -> Envoy {
    let config = json!({ "static_resources": { "listeners": &listeners[..], "clusters": [cluster] } });
    let args = ["--concurrency", "2", "--disable-hot-restart", "--config-yaml", &config.to_string()];
    // The default of a Proxy, which gives both pods the same share of the processor.
    let resources = json!({ "requests": { "cpu": "50m", "memory": "96Mi" } });
    let image = &like.0["spec"]["containers"][0]["image"];
    namespace.apply(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": "envoy" },
        "spec": {
            "nodeName": envoy::NODE,
            "automountServiceAccountToken": false,
            "containers": [{ "name": "envoy", "image": image, "args": args, "resources": resources }],
        },
    }));
    eventually("the static Envoy runs", PATIENCE, || {
        let pod = Envoy(namespace.objects("Pod").get("envoy")?);
        pod.address().map(|_| pod)
    })
}

/// The cluster to which both kinds of listener send.
pub fn cluster(node: SocketAddr) -> Value {
    let endpoint = json!({ "address": address(&node.ip().to_string(), node.port()) });
    let endpoints = json!([{ "lb_endpoints": [{ "endpoint": endpoint }] }]);
    json!({ "name": "node", "load_assignment": { "cluster_name": "node", "endpoints": endpoints } })
}

pub fn tcp_listener(port: u16) -> Value {
    let kind = format!("{FILTERS}.network.tcp_proxy.v3.TcpProxy");
    listener(port, &json!({ "@type": kind, "stat_prefix": "tcp", "cluster": "node" }))
}

pub fn http_listener(port: u16) -> Value {
    let routes = json!([{ "match": { "prefix": "/" }, "route": { "cluster": "node" } }]);
    let router = json!({ "name": "router", "typed_config": { "@type": format!("{FILTERS}.http.router.v3.Router") } });
    let manager = json!({
        "@type": format!("{FILTERS}.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "http",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": routes }] },
        "http_filters": [router],
    });
    listener(port, &manager)
}

fn listener(port: u16, filter: &Value) -> Value {
    let filters = json!([{ "name": "proxy", "typed_config": filter }]);
    json!({ "address": address("0.0.0.0", port), "filter_chains": [{ "filters": filters }] })
}

fn address(address: &str, port: u16) -> Value {
    json!({ "socket_address": { "address": address, "port_value": port } })
}
