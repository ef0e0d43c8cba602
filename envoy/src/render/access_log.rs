//! One line of JSON on standard output for each connection or UDP session.

use envoy_types::pb::envoy::config::accesslog::v3::AccessLog;
use envoy_types::pb::envoy::config::accesslog::v3::access_log::ConfigType;
use envoy_types::pb::envoy::extensions::access_loggers::stream::v3::StdoutAccessLog;
use envoy_types::pb::envoy::extensions::access_loggers::stream::v3::stdout_access_log::AccessLogFormat;
use serde_json::Value;

use super::Plan;
use super::wire::{any, template};

pub fn logs(plan: &Plan) -> Vec<AccessLog> {
    if !plan.listener.access_log {
        return Vec::new();
    }
    let log = StdoutAccessLog { access_log_format: Some(AccessLogFormat::LogFormat(template(line(plan)))) };
    let config_type = Some(ConfigType::TypedConfig(any(&log)));
    vec![AccessLog { name: "envoy.access_loggers.stdout".into(), filter: None, config_type }]
}

/// Written as text because Envoy's JSON format is a map, whose encoding would differ from run to run. None of these
/// commands can expand to a character that JSON must escape.
fn line(plan: &Plan) -> String {
    let literal = |text: &str| Value::from(text.replace('%', "%%")).to_string();
    let text = |command: &str| format!("\"%{command}%\"");
    let session = |key: &str| format!("%DYNAMIC_METADATA(udp.proxy.session:{key})%");
    let mut fields = vec![
        ("time", text("START_TIME")),
        ("tenant", literal(plan.balancer.tenant)),
        ("origin", literal(&format!("{}/{}/{}", plan.origin.kind, plan.origin.namespace, plan.origin.name))),
        ("port", literal(&plan.listener.key().to_string())),
        ("client", text("DOWNSTREAM_REMOTE_ADDRESS")),
        ("node", text("UPSTREAM_HOST")),
    ];
    if plan.is_udp() {
        fields.extend([("bytes_received", session("bytes_received")), ("bytes_sent", session("bytes_sent"))]);
    } else {
        fields.extend([
            ("bytes_received", "%BYTES_RECEIVED%".into()),
            ("bytes_sent", "%BYTES_SENT%".into()),
            ("duration_ms", "%DURATION%".into()),
            ("flags", text("RESPONSE_FLAGS")),
        ]);
    }
    let fields: Vec<_> = fields.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
    format!("{{{}}}\n", fields.join(","))
}
