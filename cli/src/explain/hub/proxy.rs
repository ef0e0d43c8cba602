//! A Proxy: its Envoys, its bridge and its listener ports.

use std::collections::BTreeSet;

use anyhow::Result;
use fairlead_api::{EnvoyReport, Proxy, names};
use fairlead_proto::Reason;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;

use super::{Explainer, decided, key, named};
use crate::cluster::list;
use crate::explain::frontend;
use crate::explain::step::{Health, Stage, Step};
use crate::output::count;

const PODS_SHOWN: usize = 5;

/// How many of a Proxy's pods are ready, and how many there should be.
pub fn pods(proxy: &Proxy) -> (u32, u32) {
    let counts = proxy.status.as_ref().and_then(|status| status.pods.as_ref()?.split_once('/'));
    counts.and_then(|(ready, wanted)| ready.parse().ok().zip(wanted.parse().ok())).unwrap_or_default()
}

/// How many of a Proxy's Envoys have a stream to a hub.
pub fn connected(proxy: &Proxy) -> u32 {
    reports(proxy).map(|report| &report.name).collect::<BTreeSet<_>>().len().try_into().unwrap_or(u32::MAX)
}

fn reports(proxy: &Proxy) -> impl Iterator<Item = &EnvoyReport> {
    proxy.status.iter().flat_map(|status| status.envoys.values().flatten())
}

impl Explainer<'_> {
    pub(super) async fn proxy(&self, proxy: &Proxy) -> Result<Vec<Step>> {
        let (status, namespace) = (proxy.status.clone().unwrap_or_default(), proxy.namespace().unwrap_or_default());
        let ((ready, wanted), connected, external) = (pods(proxy), connected(proxy), proxy.spec.external.is_some());
        let place = Step::at(Stage::Proxy, key(proxy));
        let summary = match external {
            true => format!("{} connected", count(connected as usize, "external Envoy")),
            false => format!("{ready} of {} ready", count(wanted as usize, "Envoy")),
        };
        let selector = format!("app.kubernetes.io/name=fairlead-envoy,fairlead.dev/proxy={}", proxy.name_any());
        let see_pods = format!(
            "See `kubectl describe pods -n {namespace} -l {selector}` and their logs, and correct the Proxy's image, \
             resources or placement."
        );
        let Some(verdict) = named(decided(proxy, Some(&status.conditions)), names::READY) else {
            return Ok(vec![place.undecided()]);
        };
        let said = format!("{summary}: {}", verdict.message);
        let own = match (verdict.holds, Reason::parse(&verdict.reason)) {
            (_, Reason::Idle) => return Ok(vec![self.as_current(place.healthy(&verdict.message))]),
            (false, reason @ (Reason::PodsFailing | Reason::Progressing | Reason::NoNodes)) => {
                let health = if ready > 0 { Health::Degraded } else { Health::Broken };
                Step { health, ..place.broken(reason, said).remedied_by(&see_pods) }
            }
            (false, reason) => place.broken(reason, said),
            (true, reason) if !verdict.message.is_empty() => place.degraded(reason, said),
            _ if connected < ready => place.degraded(
                Reason::EnvoysDisconnected,
                format!("{summary}, and only {connected} get changes from the hub"),
            ),
            _ => place.healthy(summary),
        };
        let mut steps = vec![self.as_current(own)];

        let pods = list::<Pod>(&self.cluster.within(&*namespace), ListParams::default().labels(&selector)).await?;
        let troubled = pods.iter().filter_map(|pod| Some((pod.name_any(), trouble(pod)?))).take(PODS_SHOWN);
        steps.extend(
            troubled.map(|(pod, why)| {
                Step::at(Stage::Pods, pod).degraded(Reason::EnvoyNotReady, why).remedied_by(&see_pods)
            }),
        );
        if namespace == self.hub.namespace && !external {
            let bridge = names::workload(&proxy.name_any());
            let place = Step::at(Stage::Bridge, format!("{namespace}/{bridge}"));
            steps.push(frontend::listing(&place, self.listed(&namespace, &bridge).await?, ready == 0));
        }
        let ports = Step::at(Stage::ListenerPort, "");
        steps.extend(status.listener_ports.filter(|_| !external).map(|usage| match usage.free {
            0 => {
                ports.degraded(Reason::PortsExhausted, format!("all {} are used, so a new port gets none", usage.used))
            }
            free => self.as_current(ports.healthy(format!("{} used, {free} free", usage.used))),
        }));
        let rejected = reports(proxy).flat_map(|report| &report.rejected).take(PODS_SHOWN);
        steps.extend(
            rejected.map(|(what, why)| ports.broken(Reason::Rejected, format!("Envoy rejected {what}: {why}"))),
        );
        Ok(steps)
    }
}

/// Why a pod that is meant to stay is not ready.
fn trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    let failed = |kind: &str| status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status != "True");
    let waiting = status.container_statuses.iter().flatten().find_map(|it| it.state.as_ref()?.waiting.as_ref());
    let waiting =
        waiting.map(|it| [&it.reason, &it.message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": "));
    waiting.or_else(|| failed("PodScheduled").or(failed("Ready"))?.message.clone())
}
