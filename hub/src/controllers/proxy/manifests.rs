//! The Kubernetes objects of a fleet.

use fairlead_api::{ProxySpec, Workload, labels, names};
use fairlead_bootstrap::{Bootstrap, CREDENTIALS_DIR, PROBE_PORT};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::ProxyConfig;
use crate::settings::Settings;

/// How long a terminating pod may still get new connections, while slices and nodes catch up. Its drain time follows.
const WITHDRAWAL_SECONDS: u32 = 5;
/// How long a new pod is ready before an old one goes, for the same reason. A DaemonSet does without: its controller
/// keeps one timer for all new pods, so if two become ready a second or two apart, an old pod can stay for hours.
const MIN_READY_SECONDS: u32 = 2;
const USER: u32 = 65_532;

/// The pod template. It holds the bootstrap, so that the two change together.
pub fn template(config: &ProxyConfig, settings: &Settings) -> Value {
    let spec = &config.spec;
    let bootstrap = fairlead_bootstrap::bootstrap(&Bootstrap {
        proxy: &config.proxy.to_string(),
        hub_host: &settings.xds_host,
        hub_port: settings.xds_port,
        families: &settings.families(),
        max_connections: spec.connection_limit(),
        max_heap_bytes: max_heap_bytes(spec),
    });
    let probe = |period: u32, failures: u32| {
        let http = json!({"path": "/ready", "port": PROBE_PORT});
        json!({"httpGet": http, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures})
    };
    let stopping = spec.drain() + WITHDRAWAL_SECONDS;
    let mut args = vec!["--service-node".to_owned(), "$(POD_NAME)".to_owned()];
    args.extend(fairlead_bootstrap::arguments(spec.worker_threads(), spec.drain()));
    args.extend(["--config-yaml".to_owned(), bootstrap]);
    let container = json!({
        "name": "envoy",
        "image": spec.image.as_ref().unwrap_or(&settings.envoy_image),
        "command": ["/usr/local/bin/envoy"],
        "args": args,
        "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": [{"name": "metrics", "containerPort": PROBE_PORT}],
        "resources": spec.resources.as_ref()
            .map_or_else(|| json!({"requests": {"cpu": "50m", "memory": "96Mi"}}), |r| json!(r)),
        // Envoy answers only once it is configured, and restarting it does not bring a hub back.
        "startupProbe": probe(1, 86_400),
        "readinessProbe": probe(2, 3),
        "livenessProbe": probe(10, 6),
        // Envoy exits at once on SIGTERM, so it serves through this wait.
        "lifecycle": {"preStop": {"sleep": {"seconds": stopping}}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "credentials", "mountPath": CREDENTIALS_DIR, "readOnly": true}],
    });
    let spread = json!([{
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": selector(config),
        "matchLabelKeys": ["pod-template-hash"],
    }]);
    let mut pod = json!({
        "containers": [container],
        "volumes": [{
            "name": "credentials",
            "secret": {"secretName": names::workload(&config.proxy.name), "defaultMode": 0o440},
        }],
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": stopping + 5,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": spec.image_pull_secrets,
        "nodeSelector": spec.node_selector,
        "tolerations": spec.tolerations,
        "priorityClassName": spec.priority_class_name,
        "affinity": affinity(&config.pools.values().copied().collect::<Vec<_>>()),
        "topologySpreadConstraints": (config.workload == Workload::Deployment).then_some(spread),
        "readinessGates": config.tenant.is_none().then(|| json!([{"conditionType": labels::LISTED}])),
    });
    if let Value::Object(fields) = &mut pod {
        fields.retain(|_, value| !value.is_null());
    }
    json!({"metadata": {"labels": config.labels()}, "spec": pod})
}

/// The Deployment or DaemonSet. Either starts a new pod before it stops an old one.
pub fn workload(config: &ProxyConfig, template: Value) -> Value {
    let mut spec = json!({
        "selector": selector(config),
        "template": template,
        "revisionHistoryLimit": 2,
    });
    let surge = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}});
    if config.workload == Workload::Deployment {
        spec["replicas"] = json!(config.spec.replicas.unwrap_or(2));
        spec["minReadySeconds"] = json!(MIN_READY_SECONDS);
        spec["strategy"] = surge;
    } else {
        spec["updateStrategy"] = surge;
    }
    object(config, spec)
}

/// The PodDisruptionBudget. Kubernetes cannot count a DaemonSet's missing pods, only those left.
pub fn budget(config: &ProxyConfig) -> Value {
    let bound = if config.workload == Workload::Deployment { "maxUnavailable" } else { "minAvailable" };
    object(config, json!({"selector": selector(config), bound: 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}))
}

/// The bridge Service, whose slices track a shared Proxy's pods.
pub fn bridge(config: &ProxyConfig) -> Value {
    let selector = labels::pod_selector(&config.proxy.name);
    object(config, json!({"clusterIP": "None", "ipFamilyPolicy": "PreferDualStack", "selector": selector}))
}

/// The NetworkPolicy, which admits listener ports and probes.
pub fn network_policy(config: &ProxyConfig) -> Value {
    let all = ProxySpec::default().port_range();
    let listeners = |protocol: &str| json!({"protocol": protocol, "port": all.first, "endPort": all.last});
    let ports = json!([listeners("TCP"), listeners("UDP"), {"protocol": "TCP", "port": PROBE_PORT}]);
    object(config, json!({"podSelector": selector(config), "policyTypes": ["Ingress"], "ingress": [{"ports": ports}]}))
}

fn object(config: &ProxyConfig, spec: Value) -> Value {
    json!({"metadata": {"labels": config.labels()}, "spec": spec})
}

fn selector(config: &ProxyConfig) -> Value {
    json!({"matchLabels": labels::pod_selector(&config.proxy.name)})
}

/// Keeps pods on the nodes that any of the selectors picks. `None` if that is every node.
fn affinity(selectors: &[&LabelSelector]) -> Option<Value> {
    let term = |selector: &&LabelSelector| {
        let labels = selector
            .match_labels
            .iter()
            .flatten()
            .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        let all: Vec<Value> = labels.chain(selector.match_expressions.iter().flatten().map(|one| json!(one))).collect();
        (!all.is_empty()).then(|| json!({"matchExpressions": all}))
    };
    let mut terms = selectors.iter().map(term).collect::<Option<Vec<_>>>().filter(|terms| !terms.is_empty())?;
    terms.sort_by_cached_key(Value::to_string);
    terms.dedup();
    Some(json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}))
}

/// The heap that the spec allows, by name or through its memory limit.
pub fn max_heap_bytes(spec: &ProxySpec) -> Option<u64> {
    let limit = || bytes(&spec.resources.as_ref()?.limits.as_ref()?.get("memory")?.0);
    spec.max_heap_mib.map(|mib| u64::from(mib) << 20).or_else(|| Some(limit()? / 5 * 4))
}

/// Reads a Kubernetes quantity of memory.
fn bytes(quantity: &str) -> Option<u64> {
    let scaled = ["k", "M", "G", "T"].into_iter().zip(1..).find_map(|(prefix, power)| {
        let binary =
            quantity.strip_suffix(&format!("{}i", prefix.to_uppercase())).map(|number| (number, 1024f64.powi(power)));
        binary.or(quantity.strip_suffix(prefix).map(|number| (number, 1000f64.powi(power))))
    });
    let (number, unit) = scaled.unwrap_or((quantity, 1.0));
    number.parse::<f64>().ok().map(|number| (number * unit) as u64).filter(|bytes| *bytes > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_read_as_kubernetes_writes_it() {
        let read = ["512Mi", "1.5Gi", "2G", "128e6", "64Ki", "lots"].map(bytes);
        assert_eq!(
            read,
            [Some(512 << 20), Some(3 << 29), Some(2_000_000_000), Some(128_000_000), Some(64 << 10), None]
        );
    }

    #[test]
    fn only_a_deployment_waits_after_a_new_pod_is_ready() {
        let wait = |kind| {
            let (proxy, spec, pools) = Default::default();
            workload(&ProxyConfig { proxy, tenant: None, spec, workload: kind, pools }, json!({}))["spec"]["minReadySeconds"]
                .as_u64()
        };
        assert_eq!([Workload::Deployment, Workload::DaemonSet].map(wait), [Some(2), None]);
    }

    #[test]
    fn one_pool_on_every_node_lifts_the_affinity_of_the_others() {
        let edge =
            LabelSelector { match_labels: Some([("edge".into(), "yes".into())].into()), ..LabelSelector::default() };
        assert_eq!(affinity(&[&edge, &edge]), affinity(&[&edge]));
        assert!(affinity(&[&edge]).is_some() && affinity(&[&edge, &LabelSelector::default()]).is_none());
    }
}
