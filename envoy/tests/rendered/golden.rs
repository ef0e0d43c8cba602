//! Each `testdata/NAME.in.yaml` renders as `NAME.out.yaml`. `UPDATE_GOLDEN=1` rewrites those.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use envoy_types::pb::envoy::config::route::v3::{FilterConfig, RouteConfiguration};
use fairlead_bootstrap::{Bootstrap, bootstrap};
use fairlead_envoy::{Kind, Resource, render_tenant};
use fairlead_proto::backend::Target;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::Value;

use super::rig::hub::PROXY;
use super::rig::model::Model;
use super::rig::{BOTH, Rig, peers};

const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");

/// The files that define what we put in an `Any`.
const PROTOS: &[&str] = &[
    "envoy/extensions/filters/http/stateful_session/v3/stateful_session.proto",
    "envoy/extensions/http/stateful_session/header/v3/header.proto",
    "envoy/extensions/http/header_formatters/preserve_case/v3/preserve_case.proto",
    "envoy/extensions/transport_sockets/internal_upstream/v3/internal_upstream.proto",
    "envoy/extensions/request_id/uuid/v3/uuid.proto",
    "envoy/extensions/http/original_ip_detection/xff/v3/xff.proto",
    "envoy/extensions/http/original_ip_detection/custom_header/v3/custom_header.proto",
    "envoy/extensions/filters/listener/original_dst/v3/original_dst.proto",
    "envoy/extensions/filters/http/composite/v3/composite.proto",
    "envoy/extensions/filters/http/header_mutation/v3/header_mutation.proto",
    "envoy/extensions/filters/http/lua/v3/lua.proto",
    "envoy/extensions/filters/http/set_filter_state/v3/set_filter_state.proto",
    "envoy/type/matcher/v3/http_inputs.proto",
    "envoy/config/route/v3/route.proto",
    "envoy/extensions/filters/http/cors/v3/cors.proto",
    "envoy/extensions/filters/http/rbac/v3/rbac.proto",
    "envoy/extensions/filters/http/router/v3/router.proto",
    "envoy/extensions/filters/listener/tls_inspector/v3/tls_inspector.proto",
    "envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager.proto",
    "envoy/extensions/http/early_header_mutation/header_mutation/v3/header_mutation.proto",
    "envoy/extensions/matching/input_matchers/consistent_hashing/v3/consistent_hashing.proto",
    "envoy/extensions/retry/host/previous_hosts/v3/previous_hosts.proto",
    "envoy/extensions/transport_sockets/tls/v3/tls.proto",
    "envoy/extensions/upstreams/http/v3/http_protocol_options.proto",
    "envoy/service/runtime/v3/rtds.proto",
    "envoy/config/cluster/v3/cluster.proto",
    "envoy/config/listener/v3/listener.proto",
    "envoy/extensions/access_loggers/stats/v3/stats.proto",
    "envoy/extensions/matching/actions/transform_stat/v3/transform_stat.proto",
    "envoy/extensions/matching/common_inputs/stats/v3/stats.proto",
    "envoy/extensions/access_loggers/stream/v3/stream.proto",
    "envoy/extensions/filters/listener/proxy_protocol/v3/proxy_protocol.proto",
    "envoy/extensions/filters/network/set_filter_state/v3/set_filter_state.proto",
    "envoy/extensions/filters/network/tcp_proxy/v3/tcp_proxy.proto",
    "envoy/extensions/filters/udp/udp_proxy/session/http_capsule/v3/http_capsule.proto",
    "envoy/extensions/filters/udp/udp_proxy/v3/route.proto",
    "envoy/extensions/filters/udp/udp_proxy/v3/udp_proxy.proto",
    "envoy/extensions/matching/common_inputs/network/v3/network_inputs.proto",
    "envoy/extensions/matching/input_matchers/ip/v3/ip.proto",
    "envoy/extensions/transport_sockets/proxy_protocol/v3/upstream_proxy_protocol.proto",
    "envoy/extensions/transport_sockets/raw_buffer/v3/raw_buffer.proto",
];

fn cases() -> BTreeMap<String, Model> {
    let files = fs::read_dir(TESTDATA).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".in.yaml")?.to_owned();
        let value: Value = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        Some((name, serde_json::from_value(value).unwrap()))
    };
    let cases: BTreeMap<_, _> = files.filter_map(read).collect();
    assert!(!cases.is_empty());
    cases
}

fn cargo(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(TESTDATA).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Envoy's API, from the `.proto` files that envoy-types ships.
fn descriptors() -> DescriptorPool {
    let version = cargo(&["-vV"]);
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let metadata = cargo(&["metadata", "--format-version=1", "--filter-platform", host]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|one| one["name"] == "envoy-types").unwrap();
    let root = Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("proto");
    let mut includes: Vec<_> = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path()).collect();
    includes.push(root.join("cel-spec/proto"));
    DescriptorPool::decode(&protox::compile(PROTOS, includes).unwrap().encode_to_vec()[..]).unwrap()
}

/// A route turns a filter on with an Any that has no type, which JSON cannot hold. Its wrapper stays.
fn without_empty_configs(resource: &Resource) -> Resource {
    if resource.kind() != Kind::Routes {
        return resource.clone();
    }
    let mut table = RouteConfiguration::decode(resource.bytes()).unwrap();
    let enabled = FilterConfig { config: Some(Default::default()), ..Default::default() }.encode_to_vec();
    let routes = table.virtual_hosts.iter_mut().flat_map(|host| &mut host.routes);
    let configs = routes.flat_map(|route| route.typed_per_filter_config.values_mut());
    configs
        .filter(|any| any.type_url.ends_with(".FilterConfig") && any.value == enabled)
        .for_each(|any| any.value.clear());
    Resource::new(Kind::Routes, resource.name(), &table)
}

fn readable(pool: &DescriptorPool, resource: &Resource) -> Value {
    let any = pool.get_message_by_name("google.protobuf.Any").unwrap();
    let message = DynamicMessage::decode(any, &without_empty_configs(resource).to_any().encode_to_vec()[..]).unwrap();
    let options = SerializeOptions::new().use_proto_field_name(true);
    message.serialize_with_options(serde_json::value::Serializer, &options).unwrap()
}

/// Compares values and not text, so that the YAML library's layout may change.
fn check(name: &str, mut actual: Value) {
    let path = Path::new(TESTDATA).join(format!("{name}.out.yaml"));
    actual.sort_all_objects();
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&path, serde_saphyr::to_string(&actual).unwrap()).unwrap();
    }
    let expected: Value = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
    assert!(actual == expected, "{name} renders differently: run with UPDATE_GOLDEN=1, and read the diff");
}

#[test]
fn models_render_as_recorded() {
    let pool = descriptors();
    for (name, model) in cases() {
        let shared = model.tenant_connection_limit.map(|limit| render_tenant(&model.tenant, Some(limit)));
        let resources = model.render().into_iter().chain(shared.into_iter().flatten());
        check(&name, resources.map(|resource| readable(&pool, &resource)).collect());
    }
}

#[test]
fn the_bootstrap_is_as_recorded() {
    let settings = Bootstrap {
        proxy: PROXY,
        hub_host: "fairlead-hub.fairlead-system.svc",
        hub_port: 8443,
        relay_host: "fairlead-relay.fairlead-system.svc",
        relay_port: 8445,
        families: BOTH,
        max_connections: 50_000,
        max_heap_bytes: Some(1 << 30),
    };
    check("bootstrap", serde_json::from_str(&bootstrap(&settings)).unwrap());
}

#[tokio::test]
async fn envoy_accepts_every_recorded_model() {
    let rig = Rig::start().await;
    for mut model in cases().into_values() {
        // Envoy binds and checks these ports, so they must be ours.
        let own = |port: &mut u32| *port = if *port == 0 { 0 } else { peers::port().into() };
        model.listener_ports.values_mut().for_each(|port| *port = peers::port());
        own(&mut model.nodes.health_port);
        let backends = model.spec.listeners.iter_mut().flat_map(|listener| &mut listener.backends);
        let destinations = model.routes.iter_mut().flat_map(|route| &mut route.destinations);
        for backend in backends.chain(destinations.flat_map(|destination| &mut destination.backends)) {
            let Some(Target::NodePort(target)) = &mut backend.target else { continue };
            own(&mut target.port);
            own(&mut target.health_check_port);
        }
        assert!(model.nodes.nodes.iter().flat_map(|node| node.ips()).all(|ip| ip.is_loopback()));
        rig.serve(&model).await;
    }
}
