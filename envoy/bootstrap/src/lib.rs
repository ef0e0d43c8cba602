//! What an Envoy needs before it can ask the hub for the rest. A change here restarts every Envoy.

mod stats;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairlead_proto::tunnel::RELAY_SERVER_NAME;
use fairlead_proto::{Digest, Family, HUB_SERVER_NAME};
use serde_json::{Value, json};

/// The port that answers probes and requests for statistics, once Envoy is configured.
pub const PROBE_PORT: u16 = 8002;

/// The key that limits the client connections of a whole Envoy. The resource monitor that is to replace it cannot be
/// changed without a restart. Unlike that monitor, it also counts each connection to a listener in Envoy's memory.
pub const CLIENTS_KEY: &str = "overload.global_downstream_max_connections";

/// The key that holds the most heap, in bytes.
pub const HEAP_KEY: &str = "fairlead.max_heap_bytes";

/// Where an Envoy's [probe port](PROBE_PORT) has the numbers of open connections.
pub const USAGE_PATH: &str = "/stats?type=Gauges&usedonly&filter=_active";

/// The name of the runtime layer that Envoy asks for.
pub const RUNTIME: &str = "limits";

/// What Envoy buffers for a slow reader before it stops reading from the other side.
pub const BUFFER_BYTES: u32 = 128 * 1024;

/// The script that adds the headers in which an Envoy tells the hub what its process may use.
const SCRIPT: &str = include_str!("limits.lua");

/// Where Envoy reads `tls.crt`, `tls.key`, `ca.crt` and the [`credential_files`].
pub const CREDENTIALS_DIR: &str = "/etc/fairlead";

/// An abstract Unix socket: no address leads to it, and it needs no writable file system.
pub const ADMIN_SOCKET: &str = "@fairlead-envoy-admin";

/// The cluster by which the probe port reaches the admin socket.
pub const ADMIN_CLUSTER: &str = "admin";

/// The cluster that leads to the relays.
pub const RELAY_CLUSTER: &str = "relay";

/// What the relay may send on one connection before Envoy has passed it on. Each stream has a window of its own, and a
/// smaller figure here would let stalled streams hold up the rest.
const RELAY_CONNECTION_WINDOW: u32 = i32::MAX.unsigned_abs();

const PROBE_PATHS: [&str; 3] = ["/ready", "/stats/prometheus", USAGE_PATH];
const HTTP_OPTIONS: &str = "upstreams.http.v3.HttpProtocolOptions";
const IDENTITY: &str = "identity.json";
const AUTHORITY: &str = "authority.json";

/// What differs between the bootstraps of two Proxies.
#[derive(Clone, Copy, Debug)]
pub struct Bootstrap<'a> {
    /// The Proxy, as `namespace/name`.
    pub proxy: &'a str,
    /// The hub's DNS name or IP address.
    pub hub_host: &'a str,
    /// The port on which the hub serves xDS.
    pub hub_port: u16,
    /// The relay's DNS name or IP address.
    pub relay_host: &'a str,
    /// The relay's port.
    pub relay_port: u16,
    /// The families that the Envoy pods have.
    pub families: &'a [Family],
    /// The most client connections that one Envoy holds, until the hub has sent its budget. Zero: no limit.
    pub max_connections: u32,
    /// The heap size near which Envoy refuses connections, until the hub has sent its budget.
    pub max_heap_bytes: Option<u64>,
}

/// An Envoy outside Kubernetes. It shares its machine's network, which may be public.
#[derive(Clone, Copy, Debug)]
pub struct Machine<'a> {
    /// The Envoy's name in reports.
    pub name: &'a str,
    /// The absolute path of what is [`CREDENTIALS_DIR`] in a pod.
    pub folder: &'a str,
    /// The one address on which the Envoy opens [`PROBE_PORT`].
    pub probe_address: IpAddr,
}

impl Machine<'_> {
    /// The Envoy's bootstrap, as the text of a file.
    pub fn bootstrap(&self, settings: &Bootstrap) -> String {
        // The Envoys of one machine share the names of abstract sockets.
        let admin = format!("{ADMIN_SOCKET}-{}", Digest::of(self.folder));
        let mut bootstrap = build(settings, self.folder, &admin, &[self.probe_address]);
        bootstrap["node"]["id"] = json!(self.name);
        format!("{bootstrap:#}\n")
    }

    /// The [`credential_files`], with the paths of this Envoy's folder.
    pub fn credential_files(&self) -> Vec<(&'static str, String)> {
        credential_files_in(self.folder)
    }
}

/// Envoy's command line, less its name and its bootstrap.
pub fn arguments(workers: u32, drain_seconds: u32) -> Vec<String> {
    // At each change of a UDP listener, `misc` warns that the matcher for source ranges is not final.
    // Under `http`, Envoy would log each body that is too large as an error, with its client and its URL.
    let logs = "--file-flush-interval-msec 1000 --log-level warn --component-log-level misc:error,http:critical";
    // Looking for fields to warn of takes two fifths of the time in which Envoy loads a route table.
    let fixed = "--disable-hot-restart --ignore-unknown-dynamic-fields";
    let all = format!("--concurrency {workers} --drain-time-s {drain_seconds} {fixed} {logs}");
    all.split(' ').map(str::to_owned).collect()
}

/// The bootstrap as compact JSON, for `--config-yaml`. The node's id must come from `--service-node`.
pub fn bootstrap(settings: &Bootstrap) -> String {
    let probe_addresses: Vec<_> = wildcard_addresses(settings.families).collect();
    build(settings, CREDENTIALS_DIR, ADMIN_SOCKET, &probe_addresses).to_string()
}

fn build(settings: &Bootstrap, folder: &str, admin: &str, probe_addresses: &[IpAddr]) -> Value {
    // With no timeout, Envoy is not ready until it has its configuration.
    let from_hub = json!({"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"});
    let clients = if settings.max_connections == 0 { u32::MAX } else { settings.max_connections };
    let internal = json!({"buffer_size_kb": BUFFER_BYTES / 1024});
    json!({
        "node": {"cluster": settings.proxy},
        "admin": {
            "address": {"pipe": {"path": admin}},
            "allow_paths": PROBE_PATHS.map(|path| json!({"exact": path})),
            "ignore_global_conn_limit": true,
        },
        "dynamic_resources": {
            "ads_config": {
                "api_type": "DELTA_GRPC",
                "transport_api_version": "V3",
                "set_node_on_first_message_only": true,
                "grpc_services": [{"envoy_grpc": {
                    "cluster_name": "hub",
                    "authority": HUB_SERVER_NAME,
                    "retry_policy": {"retry_back_off": {"base_interval": "0.25s", "max_interval": "2s"}},
                }}],
            },
            "cds_config": from_hub,
            "lds_config": from_hub,
        },
        "static_resources": {
            "listeners": [probe_listener(probe_addresses)],
            "clusters": [hub_cluster(settings, folder), relay_cluster(settings, folder), admin_cluster(admin, clients)],
        },
        "bootstrap_extensions": [
            extension("envoy.bootstrap.internal_listener", "bootstrap.internal_listener.v3.InternalListener", internal),
        ],
        "layered_runtime": {"layers": [{"name": "fairlead", "static_layer": {
            CLIENTS_KEY: clients,
            // Otherwise a reply that is larger than the MTU is dropped, not fragmented.
            "envoy.reloadable_features.udp_set_do_not_fragment": false,
            // Otherwise Envoy rewrites old commands in a header's value, even escaped ones.
            "envoy.reloadable_features.remove_legacy_route_formatter": true,
            // Envoy holds the whole answer of a tenant's auth server or error page, by default up to 32 MiB of it.
            "http.async_response_buffer_limit": 1 << 20,
            // Validation bounds tenants' expressions. Envoy's own bound would refuse a table for an everyday one.
            "re2.max_program_size.error_level": 1_000_000,
        }}, {"name": RUNTIME, "rtds_layer": {"name": RUNTIME, "rtds_config": from_hub}}]},
        // A worker makes its copy of a cluster when it first needs it.
        "cluster_manager": {"enable_deferred_cluster_creation": true},
        "overload_manager": overload_manager(settings),
        "stats_config": stats::config(),
        // It concerns only the counters of failed streams, which would otherwise outlive their Services.
        "stats_eviction_interval": "3600s",
        "deferred_stat_options": {"enable_deferred_creation_stats": true},
    })
}

/// The files to put beside the certificates, by name. They make Envoy read the certificates again whenever something
/// is moved into the directory, as when the kubelet updates a Secret.
pub fn credential_files() -> Vec<(&'static str, String)> {
    credential_files_in(CREDENTIALS_DIR)
}

fn credential_files_in(folder: &str) -> Vec<(&'static str, String)> {
    let file = |name: &str| json!({"filename": format!("{folder}/{name}")});
    let watched = json!({"path": folder});
    let identity = json!({"name": IDENTITY, "tls_certificate": {
        "certificate_chain": file("tls.crt"),
        "private_key": file("tls.key"),
        "watched_directory": watched,
    }});
    let authority = json!({"name": AUTHORITY, "validation_context": {
        "trusted_ca": file("ca.crt"),
        "match_typed_subject_alt_names": [{"san_type": "DNS", "matcher": {"exact": HUB_SERVER_NAME}}],
        "watched_directory": watched,
    }});
    let document = |secret| json!({"resources": [typed("transport_sockets.tls.v3.Secret", secret)]}).to_string();
    vec![(IDENTITY, document(identity)), (AUTHORITY, document(authority))]
}

fn hub_cluster(settings: &Bootstrap, folder: &str) -> Value {
    let trust = json!({"validation_context_sds_secret_config": secret_file(folder, AUTHORITY)});
    let script = json!({"default_source_code": {"inline_string": SCRIPT}});
    let http2 = json!({
        "explicit_http_config": {"http2_protocol_options": {"connection_keepalive": {"interval": "5s", "timeout": "5s"}}},
        "http_filters": [
            extension("envoy.filters.http.lua", "filters.http.lua.v3.Lua", script),
            extension("envoy.filters.http.upstream_codec", "filters.http.upstream_codec.v3.UpstreamCodec", json!({})),
        ],
    });
    let mut cluster = http2_cluster("hub", settings.hub_host, settings.hub_port, settings.families, http2);
    cluster["connect_timeout"] = json!("3s");
    cluster["transport_socket"] = mutual_tls(folder, HUB_SERVER_NAME, trust);
    cluster
}

/// The relays have one address, so that Envoy finds them while the hub is down, and with no wait for DNS.
fn relay_cluster(settings: &Bootstrap, folder: &str) -> Value {
    // Envoy adds this name to the hub's, which the file has. The hub could pass for a relay, but not the reverse.
    let name = json!({"san_type": "DNS", "matcher": {"exact": RELAY_SERVER_NAME}});
    let trust = json!({"combined_validation_context": {
        "default_validation_context": {"match_typed_subject_alt_names": [name]},
        "validation_context_sds_secret_config": secret_file(folder, AUTHORITY),
    }});
    let http2 = json!({
        "explicit_http_config": {"http2_protocol_options": {
            "allow_connect": true,
            "initial_stream_window_size": 2 * BUFFER_BYTES,
            "initial_connection_window_size": RELAY_CONNECTION_WINDOW,
            "max_concurrent_streams": fairlead_proto::tunnel::STREAMS_PER_CONNECTION,
            "connection_keepalive": {"interval": "3s", "timeout": "5s"},
        }},
        // A relay closes a connection once its CA is gone. So new streams move on within a week, long before that.
        "common_http_protocol_options": {"max_connection_duration": "604800s"},
    });
    let most = u32::MAX;
    let mut cluster = http2_cluster(RELAY_CLUSTER, settings.relay_host, settings.relay_port, settings.families, http2);
    cluster["connect_timeout"] = json!("1s");
    cluster["transport_socket"] = mutual_tls(folder, RELAY_SERVER_NAME, trust);
    // Each tenant's own clusters have its limits.
    cluster["circuit_breakers"] = json!({"thresholds": [
        {"max_connections": most, "max_pending_requests": most, "max_requests": most, "max_retries": most},
    ]});
    // The relay's Service may be younger than this Envoy.
    cluster["dns_failure_refresh_rate"] = json!({"base_interval": "0.5s", "max_interval": "2s"});
    cluster
}

fn http2_cluster(name: &str, host: &str, port: u16, families: &[Family], options: Value) -> Value {
    let lookup = match [Family::IPv4, Family::IPv6].map(|family| families.contains(&family)) {
        [true, false] => "V4_ONLY",
        [false, true] => "V6_ONLY",
        _ => "V4_PREFERRED",
    };
    json!({
        "name": name,
        "type": if host.parse::<IpAddr>().is_ok() { "STATIC" } else { "STRICT_DNS" },
        "dns_lookup_family": lookup,
        "load_assignment": one_endpoint(name, json!({"socket_address": {"address": host, "port_value": port}})),
        "typed_extension_protocol_options": {format!("envoy.extensions.{HTTP_OPTIONS}"): typed(HTTP_OPTIONS, options)},
    })
}

/// TLS with the Proxy's certificate to the server `name`. `common` says whom to trust.
fn mutual_tls(folder: &str, name: &str, mut common: Value) -> Value {
    common["tls_params"] =
        json!({"tls_minimum_protocol_version": "TLSv1_3", "tls_maximum_protocol_version": "TLSv1_3"});
    common["alpn_protocols"] = json!(["h2"]);
    common["tls_certificate_sds_secret_configs"] = json!([secret_file(folder, IDENTITY)]);
    let tls = json!({"sni": name, "common_tls_context": common});
    extension("envoy.transport_sockets.tls", "transport_sockets.tls.v3.UpstreamTlsContext", tls)
}

fn secret_file(folder: &str, name: &str) -> Value {
    let source = json!({"path": format!("{folder}/{name}")});
    json!({"name": name, "sds_config": {"path_config_source": source, "resource_api_version": "V3"}})
}

fn admin_cluster(socket: &str, clients: u32) -> Value {
    let address = json!({"pipe": {"path": socket}});
    // A connection that was kept open would count against the limit on clients.
    let options = json!({
        "explicit_http_config": {"http_protocol_options": {}},
        "common_http_protocol_options": {"max_requests_per_connection": 1},
    });
    json!({
        "name": ADMIN_CLUSTER,
        // The hub gives this cluster the limit on clients, so what remains of it shows that limit at each scrape.
        "alt_stat_name": "budget",
        "circuit_breakers": {"thresholds": [{"max_connections": clients, "track_remaining": true}]},
        "connect_timeout": "1s",
        "load_assignment": one_endpoint(ADMIN_CLUSTER, address),
        "typed_extension_protocol_options": {format!("envoy.extensions.{HTTP_OPTIONS}"): typed(HTTP_OPTIONS, options)},
    })
}

fn probe_listener(addresses: &[IpAddr]) -> Value {
    let get = json!({"name": ":method", "string_match": {"exact": "GET"}});
    let routes = PROBE_PATHS.map(|path| {
        let condition = match path.split_once('?') {
            Some((bare, _)) => {
                json!({"path": bare, "headers": [get, {"name": ":path", "string_match": {"exact": path}}]})
            }
            None => json!({"path": path, "headers": [get]}),
        };
        json!({"match": condition, "route": {"cluster": ADMIN_CLUSTER}})
    });
    let manager = extension(
        "envoy.filters.network.http_connection_manager",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        json!({
            "stat_prefix": "probe",
            "request_headers_timeout": "10s",
            "common_http_protocol_options": {"idle_timeout": "120s"},
            "route_config": {"virtual_hosts": [{"name": "probe", "domains": ["*"], "routes": routes}]},
            "http_filters": [extension("envoy.filters.http.router", "filters.http.router.v3.Router", json!({}))],
        }),
    );
    let mut addresses = addresses.iter().map(|ip| json!({"socket_address": {"address": ip, "port_value": PROBE_PORT}}));
    json!({
        "name": "probe",
        "address": addresses.next(),
        "additional_addresses": addresses.map(|address| json!({"address": address})).collect::<Vec<_>>(),
        // A full Envoy that failed its probes would push its load onto the others.
        "ignore_global_conn_limit": true,
        "bypass_overload_manager": true,
        "filter_chains": [{"filters": [manager]}],
    })
}

fn overload_manager(settings: &Bootstrap) -> Value {
    const HEAP: &str = "envoy.resource_monitors.fixed_heap";
    const UNLIMITED: u64 = 1 << 50;
    let bytes = settings.max_heap_bytes.filter(|bytes| *bytes > 0).unwrap_or(UNLIMITED);
    let heap = json!({"max_heap_size_bytes_runtime": {"runtime_key": HEAP_KEY, "default_value": bytes}});
    let at = |kind: &str, name: &str, fraction: f64| json!({"name": format!("envoy.{kind}.{name}"), "triggers": [{"name": HEAP, "threshold": {"value": fraction}}]});
    json!({
        "refresh_interval": "0.25s",
        // Envoy sorts streams into eight sizes from this one. The highest, which goes first, is that of a full buffer.
        "buffer_factory_config": {"minimum_account_to_track_power_of_two": BUFFER_BYTES.ilog2() - 7},
        "resource_monitors": [extension(HEAP, "resource_monitors.fixed_heap.v3.FixedHeapConfig", heap)],
        "actions": [
            at("overload_actions", "shrink_heap", 0.9),
            // A limit on connections does not bound the buffers of their HTTP/2 streams. Envoy resets up to 50 of the
            // largest whenever the pressure changes within this range, so the range reaches to the top.
            {"name": "envoy.overload_actions.reset_high_memory_stream", "triggers": [{"name": HEAP, "scaled": {
                "scaling_threshold": 0.8,
                "saturation_threshold": 1.0,
            }}]},
            at("overload_actions", "reject_incoming_connections", 0.95),
            at("overload_actions", "stop_accepting_requests", 0.98),
        ],
        // The buffers of open connections can still grow. Closing those that send is better than losing all.
        "loadshed_points": [at("load_shed_points", "tcp_proxy_on_data", 1.0)],
    })
}

fn one_endpoint(cluster: &str, address: Value) -> Value {
    json!({"cluster_name": cluster, "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}]})
}

fn extension(name: &str, message: &str, fields: Value) -> Value {
    json!({"name": name, "typed_config": typed(message, fields)})
}

fn typed(message: &str, mut fields: Value) -> Value {
    fields["@type"] = json!(format!("type.googleapis.com/envoy.extensions.{message}"));
    fields
}

/// The address that stands for all of a family's, for each of `families`, in a fixed order.
pub fn wildcard_addresses(families: &[Family]) -> impl Iterator<Item = IpAddr> {
    let all = [IpAddr::from(Ipv4Addr::UNSPECIFIED), IpAddr::from(Ipv6Addr::UNSPECIFIED)];
    all.into_iter().filter(|ip| families.contains(&Family::of(*ip)))
}
