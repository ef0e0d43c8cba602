//! The pod in which an Envoy runs.

use std::ops::Range;

use fairlead_api::{ProxySpec, Workload, labels, names};
use fairlead_bootstrap::{Bootstrap, CREDENTIALS_DIR, PROBE_PORT};
use fairlead_proto::Digest;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::ProxyConfig;
use crate::settings::Settings;

/// How long a terminating pod may still get new connections, while slices and nodes catch up. Its drain time follows.
const WITHDRAWAL_SECONDS: u32 = 5;
const GROUP: i64 = 65_532;
/// The users that Envoys run as. They lie above a node's own users, and within the 65,536 of a user namespace.
const USERS: Range<i64> = 20_000..60_000;
const CREDENTIALS_VOLUME: &str = "credentials";

/// The pod template. It holds the bootstrap, so that the two change together.
pub fn template(config: &ProxyConfig, settings: &Settings) -> core::PodTemplateSpec {
    let (spec, stopping) = (&config.spec, i64::from(config.spec.drain() + WITHDRAWAL_SECONDS));
    let secret_name = Some(names::workload(&config.proxy.name));
    let security = security_context(config);
    // Without a group of the pod's, the files are root's. Envoy's is the only container that sees them.
    let default_mode = Some(if security.fs_group.is_some() { 0o440 } else { 0o444 });
    let secret = core::SecretVolumeSource { secret_name, default_mode, ..Default::default() };
    let spread = core::TopologySpreadConstraint {
        max_skew: 1,
        topology_key: "kubernetes.io/hostname".into(),
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(config.selector()),
        match_label_keys: Some(vec!["pod-template-hash".into()]),
        ..Default::default()
    };
    let listed = core::PodReadinessGate { condition_type: labels::LISTED.into() };
    let pod = core::PodSpec {
        containers: vec![container(config, settings, stopping)],
        volumes: Some(vec![core::Volume {
            name: CREDENTIALS_VOLUME.into(),
            secret: Some(secret),
            ..Default::default()
        }]),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(stopping + 5),
        security_context: Some(security),
        image_pull_secrets: spec.image_pull_secrets.clone(),
        node_selector: spec.node_selector.clone(),
        tolerations: spec.tolerations.clone(),
        priority_class_name: spec.priority_class_name.clone(),
        affinity: affinity(&config.pools.values().copied().collect::<Vec<_>>()),
        topology_spread_constraints: (config.workload == Workload::Deployment).then(|| vec![spread]),
        readiness_gates: config.tenant.is_none().then(|| vec![listed]),
        ..Default::default()
    };
    core::PodTemplateSpec { metadata: Some(config.metadata()), spec: Some(pod) }
}

/// Each Proxy has a user of its own. An Envoy holds four inotify instances, and by default Linux gives a user 128.
fn security_context(config: &ProxyConfig) -> core::PodSecurityContext {
    let [a, b, c, d, ..] = *Digest::of(config.proxy.to_string()).as_bytes();
    let user = USERS.start + i64::from(u32::from_be_bytes([a, b, c, d])) % (USERS.end - USERS.start);
    let mut context = config.spec.pod_security_context.clone().unwrap_or_else(|| core::PodSecurityContext {
        run_as_user: Some(user),
        run_as_group: Some(GROUP),
        fs_group: Some(GROUP),
        ..Default::default()
    });
    context.run_as_non_root.get_or_insert(true);
    context
        .seccomp_profile
        .get_or_insert(core::SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None });
    context
}

/// The Envoy container, which serves for `stopping` seconds after its pod is deleted.
fn container(config: &ProxyConfig, settings: &Settings, stopping: i64) -> core::Container {
    let spec = &config.spec;
    let bootstrap = fairlead_bootstrap::bootstrap(&Bootstrap {
        proxy: &config.proxy.to_string(),
        hub_host: &settings.xds_host,
        hub_port: settings.xds_port,
        relay_host: &settings.relay_host(),
        relay_port: settings.relay_port,
        families: &settings.families(),
        max_connections: spec.connection_limit(),
        max_heap_bytes: max_heap_bytes(spec),
    });
    let mut args = vec!["--service-node".to_owned(), "$(POD_NAME)".to_owned()];
    args.extend(fairlead_bootstrap::arguments(spec.worker_threads(), spec.drain()));
    args.extend(["--config-yaml".to_owned(), bootstrap]);
    let ready = core::HTTPGetAction {
        path: Some("/ready".into()),
        port: IntOrString::Int(PROBE_PORT.into()),
        ..Default::default()
    };
    let probe = |period, failures| core::Probe {
        http_get: Some(ready.clone()),
        period_seconds: Some(period),
        timeout_seconds: Some(3),
        failure_threshold: Some(failures),
        ..Default::default()
    };
    let field_ref = Some(core::ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None });
    let value_from = Some(core::EnvVarSource { field_ref, ..Default::default() });
    let metrics =
        core::ContainerPort { name: Some("metrics".into()), container_port: PROBE_PORT.into(), ..Default::default() };
    let requests = [("cpu", "50m"), ("memory", "96Mi")].map(|(name, amount)| (name.into(), Quantity(amount.into())));
    let modest = core::ResourceRequirements { requests: Some(requests.into()), ..Default::default() };
    // Envoy exits at once on SIGTERM, so it serves through this wait.
    let pre_stop =
        core::LifecycleHandler { sleep: Some(core::SleepAction { seconds: stopping }), ..Default::default() };
    let (name, mount_path) = (CREDENTIALS_VOLUME.into(), CREDENTIALS_DIR.into());
    core::Container {
        name: "envoy".into(),
        image: Some(spec.image.as_ref().unwrap_or(&settings.envoy_image).clone()),
        command: Some(vec!["/usr/local/bin/envoy".into()]),
        args: Some(args),
        env: Some(vec![core::EnvVar { name: "POD_NAME".into(), value: None, value_from }]),
        ports: Some(vec![metrics]),
        resources: Some(spec.resources.clone().unwrap_or(modest)),
        // Envoy answers only once it is configured, and restarting it does not bring a hub back.
        startup_probe: Some(probe(1, 86_400)),
        readiness_probe: Some(probe(2, 3)),
        liveness_probe: Some(probe(10, 6)),
        lifecycle: Some(core::Lifecycle { pre_stop: Some(pre_stop), ..Default::default() }),
        security_context: Some(core::SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(core::Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..Default::default()
        }),
        volume_mounts: Some(vec![core::VolumeMount { name, mount_path, read_only: Some(true), ..Default::default() }]),
        ..Default::default()
    }
}

/// Keeps pods on the nodes that any of the selectors picks. `None` if that is every node.
fn affinity(selectors: &[&LabelSelector]) -> Option<core::Affinity> {
    let term = |selector: &&LabelSelector| {
        let LabelSelector { match_labels, match_expressions } = (*selector).clone();
        let labels = match_labels.into_iter().flatten().map(|(key, value)| (key, "In".into(), Some(vec![value])));
        let all = labels.chain(match_expressions.into_iter().flatten().map(|it| (it.key, it.operator, it.values)));
        let all: Vec<_> =
            all.map(|(key, operator, values)| core::NodeSelectorRequirement { key, operator, values }).collect();
        (!all.is_empty()).then_some(core::NodeSelectorTerm { match_expressions: Some(all), match_fields: None })
    };
    let mut terms = selectors.iter().map(term).collect::<Option<Vec<_>>>().filter(|terms| !terms.is_empty())?;
    terms.sort_by_cached_key(|term| serde_json::json!(term).to_string());
    terms.dedup();
    let required = Some(core::NodeSelector { node_selector_terms: terms });
    let nodes =
        core::NodeAffinity { required_during_scheduling_ignored_during_execution: required, ..Default::default() };
    Some(core::Affinity { node_affinity: Some(nodes), ..Default::default() })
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
    use serde_json::json;

    use super::*;

    #[test]
    fn memory_is_read_as_kubernetes_writes_it() {
        let read = ["512Mi", "1.5Gi", "2G", "128e6", "64Ki", "lots"].map(bytes);
        assert_eq!(
            read,
            [Some(512 << 20), Some(3 << 29), Some(2_000_000_000), Some(128_000_000), Some(64 << 10), None]
        );
    }

    fn config(tenant: usize, spec: serde_json::Value) -> ProxyConfig<'static> {
        let proxy = fairlead_runtime::Key::new(format!("tenant-{tenant}"), "default");
        let spec = serde_json::from_value(spec).unwrap();
        ProxyConfig { proxy, tenant: None, spec, workload: Workload::DaemonSet, pools: Default::default() }
    }

    #[test]
    fn the_envoys_of_a_thousand_tenants_on_one_node_stay_within_each_users_inotify_instances() {
        let mut envoys = std::collections::BTreeMap::<i64, usize>::new();
        for tenant in 0..1000 {
            *envoys.entry(security_context(&config(tenant, json!({}))).run_as_user.unwrap()).or_default() += 1;
        }
        // During a rollout each Proxy has two pods there.
        assert!(envoys.iter().all(|(user, proxies)| (1..65_536).contains(user) && proxies * 2 * 4 <= 128));
    }

    #[test]
    fn an_empty_security_context_leaves_the_ids_to_the_platform_and_stays_restricted() {
        let context = |spec| json!(security_context(&config(0, json!({"podSecurityContext": spec}))));
        assert_eq!(context(json!({})), json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}));
        let own = json!({"runAsUser": 7, "runAsNonRoot": true, "seccompProfile": {"type": "Unconfined"}});
        assert_eq!(context(own.clone()), own);
    }

    #[test]
    fn one_pool_on_every_node_lifts_the_affinity_of_the_others() {
        let edge =
            LabelSelector { match_labels: Some([("edge".into(), "yes".into())].into()), ..LabelSelector::default() };
        assert_eq!(affinity(&[&edge, &edge]), affinity(&[&edge]));
        assert!(affinity(&[&edge]).is_some() && affinity(&[&edge, &LabelSelector::default()]).is_none());
    }
}
