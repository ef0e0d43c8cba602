//! `top`: the traffic of each tenant and load balancer, summed over the Envoys.

mod report;
mod sample;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fairlead_api::Tenant;
use fairlead_bootstrap::PROBE_PORT;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;

use self::report::{Order, Report};
use self::sample::Sample;
use crate::cluster::{Cluster, Side, list};
use crate::exit::Exit;
use crate::output::{Output, Screen};
use crate::{cluster, exit, tenant};

const ENVOYS: &str = "app.kubernetes.io/name=fairlead-envoy";
/// How many port-forwards are open at a time.
const AT_ONCE: usize = 16;

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    choice: tenant::Choice,
    /// Print one measurement and exit. That is the default unless a table goes to a terminal.
    #[arg(long, conflicts_with = "watch")]
    once: bool,
    /// Keep printing, wherever the output goes.
    #[arg(short, long)]
    watch: bool,
    /// The time over which rates are measured.
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = interval)]
    interval: Duration,
    /// What puts a row first.
    #[arg(long, value_name = "FIGURE", default_value = "bytes", ignore_case = true)]
    sort_by: Order,
}

/// What each Envoy answered, by the UID of its pod.
#[derive(Default)]
struct Round {
    samples: BTreeMap<String, Sample>,
    /// The tenant that has each sample's Envoy to itself.
    owners: BTreeMap<String, String>,
    warnings: Vec<String>,
    unanswered: usize,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        cluster.require(Side::Hub)?;
        let only = self.choice.on_hub(cluster).await?;
        let hub = cluster.installation(Side::Hub).await?.namespace;
        let live = !self.once && output.is_screen();
        let repeats = live || self.watch;
        let mut earlier = measure(cluster, &hub, only.as_ref()).await?;
        loop {
            tokio::time::sleep(self.interval).await;
            let round = match measure(cluster, &hub, only.as_ref()).await {
                Err(error) if repeats => Round { warnings: vec![exit::describe(&error)], ..Round::default() },
                round => round?,
            };
            let report = Report::of(&round, &earlier, only.as_ref().map(ResourceExt::name_any), self.sort_by);
            if live {
                output.redraw(report.lines(output.is_wide(), Some(Screen::measure())))?;
            } else {
                output.show(&report, |report| report.lines(output.is_wide(), None))?;
            }
            if !repeats || output.is_closed() {
                return Ok(Exit::problem_if(round.unanswered > 0));
            }
            if !live {
                output.separate()?;
            }
            earlier = round;
        }
    }
}

async fn measure(cluster: &Cluster, hub: &str, only: Option<&Tenant>) -> Result<Round> {
    let tenants = match only {
        Some(tenant) => vec![tenant.clone()],
        None => cluster.list_all().await?,
    };
    let owner = |namespace: &str| {
        tenants.iter().find(|tenant| tenant.status.as_ref().and_then(|it| it.namespace.as_deref()) == Some(namespace))
    };
    let places = only.map_or(vec![None], |tenant| vec![Some(tenant.wanted_namespace()), Some(hub.to_owned())]);
    let mut pods = Vec::new();
    for namespace in places {
        let running = ListParams::default().labels(ENVOYS).fields("status.phase=Running");
        pods.extend(list::<Pod>(&cluster.within(namespace.as_deref()), running).await?);
    }
    // Anyone can put that label on a pod elsewhere.
    pods.retain(|pod| pod.namespace().is_some_and(|namespace| namespace == hub || owner(&namespace).is_some()));

    let ask = async |pod: Pod| {
        let namespace = pod.namespace().unwrap_or_default();
        let text = cluster.get_from_pod(&namespace, &pod.name_any(), PROBE_PORT, "/stats/prometheus").await;
        (pod, namespace, text.map(|text| Sample::parse(&text, Instant::now())))
    };
    let (mut round, mut answers) = (Round::default(), futures::stream::iter(pods).map(ask).buffer_unordered(AT_ONCE));
    while let Some((pod, namespace, sample)) = answers.next().await {
        let uid = pod.uid().unwrap_or_default();
        match sample {
            Ok(sample) => {
                round.owners.extend(owner(&namespace).map(|tenant| (uid.clone(), tenant.name_any())));
                round.samples.insert(uid, sample);
            }
            Err(error) if exit::is_forbidden(&error) => return Err(error),
            // An Envoy that is starting or has just gone carries no traffic.
            Err(_) if !is_ready(&pod) || pod.metadata.deletion_timestamp.is_some() => {}
            Err(error) if exit::status_code(&error) == Some(404) => {}
            Err(error) => {
                round.unanswered += 1;
                round.warnings.push(exit::describe(&error));
            }
        }
    }
    if round.samples.is_empty() && round.unanswered > 0 {
        bail!("no Envoy answers: {}", round.warnings[0]);
    }
    // This is only a remark, so it may go unsaid to one who cannot read Proxies.
    let proxies = cluster.list_all::<fairlead_api::Proxy>().await.unwrap_or_default();
    for proxy in proxies.iter().filter(|proxy| proxy.spec.external.is_some()) {
        let (namespace, name) = (proxy.namespace().unwrap_or_default(), proxy.name_any());
        if only.is_none_or(|tenant| tenant::may_use(tenant, hub, &namespace, &name)) {
            round.warnings.push(format!("the Envoys of the external Proxy {namespace}/{name} are not counted"));
        }
    }
    Ok(round)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "ContainersReady" && condition.status == "True")
}

fn interval(text: &str) -> Result<Duration, String> {
    let long_enough = Some(cluster::duration(text)?).filter(|interval| *interval >= Duration::from_millis(500));
    long_enough.ok_or_else(|| "it must be 500ms or more".into())
}
