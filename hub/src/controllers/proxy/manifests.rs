//! The Kubernetes objects around a Proxy's pods.

use fairlead_api::{Workload, labels};
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Service, ServiceSpec};
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicySpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::ProxyConfig;

/// How long a new pod is ready before an old one goes, so that slices and nodes catch up. A DaemonSet does without: its
/// controller has one timer for all new pods, so if two become ready a second apart, an old pod can stay for hours.
const MIN_READY_SECONDS: i32 = 2;
const REVISIONS_KEPT: i32 = 2;

/// The `maxSurge` and the `maxUnavailable` of a rollout that starts a new pod before it stops an old one.
fn surge() -> (Option<IntOrString>, Option<IntOrString>) {
    (Some(IntOrString::String("25%".into())), Some(IntOrString::Int(0)))
}

/// The Deployment of a Proxy whose workload is one.
pub fn deployment(config: &ProxyConfig, metadata: ObjectMeta, template: PodTemplateSpec) -> apps::Deployment {
    let (max_surge, max_unavailable) = surge();
    let rolling_update = Some(apps::RollingUpdateDeployment { max_surge, max_unavailable });
    let spec = apps::DeploymentSpec {
        selector: config.selector(),
        template,
        revision_history_limit: Some(REVISIONS_KEPT),
        replicas: Some(config.replicas().try_into().unwrap_or(i32::MAX)),
        min_ready_seconds: Some(MIN_READY_SECONDS),
        strategy: Some(apps::DeploymentStrategy { type_: Some("RollingUpdate".into()), rolling_update }),
        ..Default::default()
    };
    apps::Deployment { metadata, spec: Some(spec), status: None }
}

/// The DaemonSet of a Proxy whose workload is one.
pub fn daemon_set(config: &ProxyConfig, metadata: ObjectMeta, template: PodTemplateSpec) -> apps::DaemonSet {
    let (max_surge, max_unavailable) = surge();
    let rolling_update = Some(apps::RollingUpdateDaemonSet { max_surge, max_unavailable });
    let spec = apps::DaemonSetSpec {
        selector: config.selector(),
        template,
        revision_history_limit: Some(REVISIONS_KEPT),
        min_ready_seconds: None,
        update_strategy: Some(apps::DaemonSetUpdateStrategy { type_: Some("RollingUpdate".into()), rolling_update }),
    };
    apps::DaemonSet { metadata, spec: Some(spec), status: None }
}

/// The PodDisruptionBudget. Kubernetes cannot count a DaemonSet's missing pods, only those left.
pub fn budget(config: &ProxyConfig) -> PodDisruptionBudget {
    let one_for = |kind| (config.workload == kind).then_some(IntOrString::Int(1));
    let spec = PodDisruptionBudgetSpec {
        selector: Some(config.selector()),
        max_unavailable: one_for(Workload::Deployment),
        min_available: one_for(Workload::DaemonSet),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
    };
    PodDisruptionBudget { metadata: config.metadata(), spec: Some(spec), status: None }
}

/// The bridge Service, whose slices track a shared Proxy's pods.
pub fn bridge(config: &ProxyConfig) -> Service {
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        ip_family_policy: Some("PreferDualStack".into()),
        selector: Some(labels::pod_selector(&config.proxy.name)),
        ..Default::default()
    };
    Service { metadata: config.metadata(), spec: Some(spec), status: None }
}

/// The NetworkPolicy, which lets clients through where a cluster denies by default. It names no ports: besides its clients'
/// ports, Envoy has only the one for probes and metrics, and a network plugin that ignores `endPort` would admit just the
/// first port of a range.
pub fn network_policy(config: &ProxyConfig) -> NetworkPolicy {
    let spec = NetworkPolicySpec {
        pod_selector: config.selector().into(),
        policy_types: Some(vec!["Ingress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule::default()]),
        egress: None,
    };
    NetworkPolicy { metadata: config.metadata(), spec: Some(spec) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_deployment_waits_after_a_new_pod_is_ready() {
        let (proxy, spec, pools) = Default::default();
        let config = &ProxyConfig { proxy, tenant: None, spec, workload: Workload::Deployment, pools };
        assert_eq!(deployment(config, Default::default(), Default::default()).spec.unwrap().min_ready_seconds, Some(2));
        assert_eq!(daemon_set(config, Default::default(), Default::default()).spec.unwrap().min_ready_seconds, None);
    }
}
