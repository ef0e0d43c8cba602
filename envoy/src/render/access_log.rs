//! One line of JSON on standard output for each connection, UDP session or request.

use envoy_types::pb::envoy::config::accesslog::v3::AccessLog;
use envoy_types::pb::envoy::config::accesslog::v3::access_log::ConfigType;
use envoy_types::pb::envoy::config::core::v3::SubstitutionFormatString;
use envoy_types::pb::envoy::config::core::v3::substitution_format_string::Format;
use envoy_types::pb::envoy::extensions::access_loggers::stream::v3::StdoutAccessLog;
use envoy_types::pb::envoy::extensions::access_loggers::stream::v3::stdout_access_log::AccessLogFormat;
use envoy_types::pb::google::protobuf::{Any, value};
use prost::Message;
use serde_json::Value;

use super::ListenerContext;
use super::wire::{any, literal, one_field, template};

pub fn logs(context: &ListenerContext) -> Vec<AccessLog> {
    if !context.listener.access_log {
        return Vec::new();
    }
    let log = StdoutAccessLog { access_log_format: Some(AccessLogFormat::LogFormat(template(line(context)))) };
    vec![to_stdout(any(&log))]
}

/// A request holds a client's text, so Envoy must write the JSON. Its format is a map, which is encoded one entry at a
/// time to fix the order.
pub fn request_logs(context: &ListenerContext) -> Vec<AccessLog> {
    if !context.listener.access_log {
        return Vec::new();
    }
    let commands = [
        ("time", "START_TIME"),
        ("client", "DOWNSTREAM_REMOTE_ADDRESS"),
        ("node", "UPSTREAM_HOST"),
        ("backend", "UPSTREAM_CLUSTER"),
        ("method", "REQ(:method)"),
        ("host", "REQ(x-forwarded-host)"),
        ("path", "PATH(NQ)"),
        ("protocol", "PROTOCOL"),
        ("status", "RESPONSE_CODE"),
        ("request_id", "REQ(x-request-id)"),
        ("user_agent", "REQ(user-agent)"),
        ("bytes_received", "BYTES_RECEIVED"),
        ("bytes_sent", "BYTES_SENT"),
        ("duration_ms", "DURATION"),
        ("flags", "RESPONSE_FLAGS"),
    ];
    let mut log = any(&StdoutAccessLog::default());
    for (key, text) in labels(context).into_iter().chain(commands.map(|(key, command)| (key, format!("%{command}%")))) {
        let fields = one_field(key, value::Kind::StringValue(text));
        let format = SubstitutionFormatString { format: Some(Format::JsonFormat(fields)), ..Default::default() };
        log.value
            .extend(StdoutAccessLog { access_log_format: Some(AccessLogFormat::LogFormat(format)) }.encode_to_vec());
    }
    vec![to_stdout(log)]
}

fn to_stdout(log: Any) -> AccessLog {
    AccessLog {
        name: "envoy.access_loggers.stdout".into(),
        filter: None,
        config_type: Some(ConfigType::TypedConfig(log)),
    }
}

fn labels(context: &ListenerContext) -> [(&'static str, String); 3] {
    [
        ("tenant", literal(context.balancer.tenant.name)),
        (
            "origin",
            literal(&format!(
                "{}/{}/{}",
                context.balancer.origin.kind, context.balancer.origin.namespace, context.balancer.origin.name
            )),
        ),
        ("port", context.listener.key().to_string()),
    ]
}

/// Written as text because Envoy's JSON format is a map, whose encoding would differ from run to run. None of these
/// commands can expand to a character that JSON must escape.
fn line(context: &ListenerContext) -> String {
    let text = |command: &str| format!("\"%{command}%\"");
    let session = |key: &str| format!("%DYNAMIC_METADATA(udp.proxy.session:{key})%");
    let mut fields = vec![("time", text("START_TIME"))];
    fields.extend(labels(context).map(|(key, label)| (key, Value::from(label).to_string())));
    fields.extend([("client", text("DOWNSTREAM_REMOTE_ADDRESS")), ("node", text("UPSTREAM_HOST"))]);
    if context.is_udp() {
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
