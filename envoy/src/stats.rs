//! How statistics are named, which of them Envoy keeps, and how their names become labels.

use fairlead_proto::{Origin, Port};
use serde_json::{Value, json};

/// What a listener and its cluster are called in statistics, such as `east/Service/shop/web/80/TCP`.
pub(crate) fn prefix(tenant: &str, origin: &Origin, port: Port) -> String {
    format!("{tenant}/{}/{}/{}/{port}", origin.kind, origin.namespace, origin.name)
}

/// What a destination is called in statistics, such as `east/Backend/shop/web/80/TCP`. A variant follows the Service.
pub(crate) fn destination_prefix(tenant: &str, destination: &str) -> String {
    let safe = |part: &str| part.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut parts = destination.splitn(4, '/').map(safe);
    let [namespace, service, port] = [(); 3].map(|()| parts.next().unwrap_or_else(|| "_".into()));
    let variant = parts.next().map(|variant| format!("~{variant}")).unwrap_or_default();
    format!("{tenant}/Backend/{namespace}/{service}{variant}/{port}/TCP")
}

/// The bootstrap's `stats_config`. Keeping every statistic would nearly double Envoy's memory.
pub(crate) fn config() -> Value {
    let whole = ["cluster_manager.", "control_plane.", "listener_manager.", "overload.", "server."];
    let each = [
        r"cluster\..*/(TCP|UDP)\.membership_(healthy|total)",
        r"cluster\..*/(TCP|UDP)\.upstream_cx_(active|total|connect_fail|overflow|[rt]x_bytes_total)",
        r"cluster\..*/gate\.upstream_cx_(active|overflow)",
        r"cluster\.[^/]*/Backend/.*/TCP\.upstream_rq_(active|total|[1-5]xx|retry|timeout)",
        r"cluster\.[^/]*/Backend/.*/TCP\.upstream_rq_(active|pending|retry)_overflow",
        r"http\..*/TCP\.downstream_(cx_active|rq_(active|total|[1-5]xx))",
        r"listener\.[^/]*/[^/]*/[^/]*/[^/]*/[^/]*/TCP\.(downstream_cx_(total|overflow)|no_filter_chain_match)",
        r"udp\..*/UDP\.downstream_sess_(active|total|no_route)",
    ];
    let whole = whole.into_iter().map(|prefix| json!({"prefix": prefix}));
    let each = each.into_iter().map(|regex| json!({"safe_regex": {"regex": regex}}));
    json!({
        "stats_matcher": {"inclusion_list": {"patterns": whole.chain(each).collect::<Vec<_>>()}},
        // The default tags would cut a name at its first dot, and an origin's name may have dots.
        "use_all_default_tags": false,
        // Envoy removes the first group from the name, and takes the second as the value.
        "stats_tags": [
            {"tag_name": "tenant", "regex": r"^[a-z]+\.(([^/.]+)/)"},
            {"tag_name": "origin", "regex": r"^[a-z]+\.[^/.]+/(([^/]+/[^/]+/[^/]+)/)"},
            {"tag_name": "port", "regex": r"/(([^/.]+/(?:TCP|UDP))\.)"},
        ],
    })
}
