//! Which statistics Envoy keeps, and how their names become labels.

use serde_json::{Value, json};

/// The bootstrap's `stats_config`. Keeping every statistic would nearly double Envoy's memory.
pub fn config() -> Value {
    let whole =
        ["cluster_manager.", "control_plane.", "listener_manager.", "overload.", "server.", "tunnel.connect_fail."];
    let each = [
        r"cluster\..*/(TCP|UDP)\.membership_(healthy|total)",
        r"cluster\..*/(TCP|UDP)\.upstream_cx_(active|total|connect_fail|overflow|[rt]x_bytes_total)",
        r"cluster\..*/(TCP|UDP)\.upstream_cx_none_healthy",
        r"cluster\..*/UDP\.upstream_rq_(active|pending)_overflow",
        r"cluster\..*/gate\.upstream_cx_(active|overflow)",
        r"cluster\.(.*/(TCP|UDP|gate|budget)|budget)\.circuit_breakers\.default\.remaining_cx",
        r"cluster\.[^/]*/Backend/.*/TCP\.upstream_cx_pool_overflow",
        r"cluster\.[^/]*/Backend/.*/TCP\.upstream_rq_(active|pending_active|total|[1-5]xx|retry|timeout)",
        r"cluster\.[^/]*/Backend/.*/TCP\.upstream_rq_(active|pending|retry)_overflow",
        r"http\..*/TCP\.downstream_(cx_active|rq_(active|total|time|[1-5]xx))",
        r"vhost\..*/route\.upstream_rq_(total|[1-5]xx|retry|timeout)",
        r"(http|tcp)\..*/TCP\.downstream_cx_([rt]x_bytes_total|no_route)",
        r"listener\.[^/]*/[^/]*/[^/]*/[^/]*/[^/]*/TCP\.(downstream_cx_(active|total|overflow)|no_filter_chain_match)",
        r"listener\.[^/]*/[^/]*/[^/]*/[^/]*/[^/]*/TCP\.downstream_(global_cx_overflow|cx_overload_reject)",
        r"udp\..*/UDP\.downstream_sess_(active|total|no_route|[rt]x_bytes)",
    ];
    let whole = whole.into_iter().map(|prefix| json!({"prefix": prefix}));
    let each = each.into_iter().map(|regex| json!({"safe_regex": {"regex": regex}}));
    json!({
        "stats_matcher": {"inclusion_list": {"patterns": whole.chain(each).collect::<Vec<_>>()}},
        // The default tags would cut a name at its first dot, and an origin's name may have dots.
        "use_all_default_tags": false,
        "stats_tags": tags(),
    })
}

/// Envoy removes an expression's first group from a name, and takes the second as the label's value. These expressions
/// are slow, and it skips one only if that spells out a first word that the name lacks.
fn tags() -> Vec<Value> {
    let tag = |name: &str, family: &str, rest: &str| json!({"tag_name": name, "regex": format!(r"^{family}\.{rest}")});
    let of_port = |family| {
        [
            tag("tenant", family, "(([^/.]+)/)"),
            tag("origin", family, "[^/.]+/(([^/]+/[^/]+/[^/]+)/)"),
            tag("port", family, r"(?:[^/]+/){4}(([^/.]+/(?:TCP|UDP))\.)"),
        ]
    };
    let of_route = [
        tag("tenant", "vhost", r"(([^/.]+)\.route\.)"),
        tag("origin", "vhost", r"[^/.]+\.route\.(([^/]+/[^/]+/[^/]+)/)"),
    ];
    ["cluster", "http", "listener", "tcp", "udp"].into_iter().flat_map(of_port).chain(of_route).collect()
}
