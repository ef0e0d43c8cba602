//! The hub or the agent of this cluster: whether it works, and the traces that it gives.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use fairlead_proto::tracer_client::TracerClient;
use fairlead_proto::{Kind, Problems, Reason, Scope, TRACE_PORT, TraceRequest, TraceResponse};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;
use tonic::transport::Endpoint;

use super::step::{Health, Stage, Step};
use crate::cluster::{Cluster, Side};
use crate::exit;
use crate::exit::Exit;

/// The deadline of a call that names no object, which is longer than the agent waits for the hub.
const GREETING_DEADLINE: Duration = Duration::from_secs(8);
const TRACE_DEADLINE: Duration = Duration::from_secs(25);
/// How long a Lease may stand still.
const LEASE_DEADLINE: Duration = Duration::from_secs(10);
/// How long a Lease may be free between two replicas, as in a rollout.
const HANDOVER: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct Controller<'a> {
    cluster: &'a Cluster,
    pub namespace: String,
    /// The arguments of the program's container, if they may be read.
    pub arguments: Vec<String>,
    pub step: Step,
    /// The Tenant that the hub takes an agent for.
    pub tenant: Option<String>,
    /// The pod that gives traces, or why none does.
    tracer: Result<String, String>,
    /// The pod that answered, even if it has no link to the hub.
    leader: Option<String>,
}

impl<'a> Controller<'a> {
    pub async fn find(cluster: &'a Cluster, side: Side) -> Result<Self> {
        let stage = if side == Side::Hub { Stage::Hub } else { Stage::Agent };
        let mut found = Self {
            cluster,
            namespace: String::new(),
            arguments: Vec::new(),
            step: Step::at(stage, "").unknown(""),
            tenant: None,
            tracer: Err(format!("the {} does not run", stage.words())),
            leader: None,
        };
        let installation = match cluster.installation(side).await {
            Err(error) if Exit::of(&error) == Exit::NotFound => {
                let step = Step::at(stage, "")
                    .broken(Reason::NotInstalled, format!("there is no Deployment of {}", side.program()));
                return Ok(Self { step: step.remedied_by(format!("Install the chart {}.", side.program())), ..found });
            }
            installation => installation?,
        };
        let deployment = installation.deployment.as_ref();
        let pod = deployment.and_then(|deployment| deployment.spec.as_ref()?.template.spec.as_ref());
        found.arguments = pod.and_then(|pod| pod.containers.first()?.args.clone()).unwrap_or_default();
        found.namespace = installation.namespace;
        let lease = deployment.filter(|_| side == Side::Tenant).map_or(side.program().into(), ResourceExt::name_any);
        found.step = found.judge(stage, &lease).await?;
        Ok(found)
    }

    /// Whether the statuses that the program writes are known to be out of date.
    pub fn is_broken(&self) -> bool {
        self.step.health == Health::Broken
    }

    /// The hub's trace of an object, or why there is none.
    pub async fn trace(&self, tenant: &str, kind: Kind, name: &str, ports: &[u32]) -> Result<TraceResponse, String> {
        let request = TraceRequest {
            tenant: tenant.into(),
            kind: kind.into(),
            name: name.into(),
            ports: ports.into(),
            ..TraceRequest::default()
        };
        self.ask(request).await
    }

    /// The hub's trace of the backends within `scope` that Envoy may be failing to reach.
    pub async fn failing(&self, tenant: &str, scope: Scope) -> Result<TraceResponse, String> {
        self.ask(TraceRequest { tenant: tenant.into(), failing: Some(scope), ..TraceRequest::default() }).await
    }

    /// What the agent knows to be wrong within `scope`, or why it cannot be asked.
    pub async fn problems(&self, scope: Scope) -> Result<Problems, String> {
        let pod = self.leader.clone().map_or_else(|| self.tracer.clone(), Ok)?;
        let request = TraceRequest { problems: Some(scope), ..TraceRequest::default() };
        let response = self.call(&pod, request, GREETING_DEADLINE).await.map_err(|error| cause(&error))?;
        response.problems.ok_or_else(|| "it is older than this plugin, so upgrade it".into())
    }

    async fn ask(&self, request: TraceRequest) -> Result<TraceResponse, String> {
        let pod = self.tracer.as_ref().map_err(Clone::clone)?;
        let response = self.call(pod, request, TRACE_DEADLINE).await.map_err(|error| cause(&error))?;
        response.link.clone().map_or(Ok(response), |link| Err(link.message))
    }

    async fn judge(&mut self, stage: Stage, name: &str) -> Result<Step> {
        let leases = self.cluster.within::<Lease>(self.namespace.as_str());
        let read =
            async || Ok::<_, anyhow::Error>(leases.get_opt(name).await?.and_then(|it| it.spec).unwrap_or_default());
        let mut first = match read().await {
            Err(error) if exit::is_forbidden(&error) => {
                let why = format!("you may not read the Lease {}/{name}", self.namespace);
                self.tracer = Err(why.clone());
                return Ok(Step::at(stage, "").unknown(why));
            }
            first => first?,
        };
        let handed_over = Instant::now() + HANDOVER;
        while leader(&first).is_none() && Instant::now() < handed_over {
            sleep(LOOK_AGAIN).await;
            first = read().await?;
        }
        let down = |message: &str| {
            let selector = format!("-n {} -l app.kubernetes.io/name=fairlead-{}", self.namespace, stage.words());
            let remedy = format!("Get its pods running: see `kubectl get deployment,pods {selector}`, and their logs.");
            let message = format!("{message}. Traffic flows as last configured, and changes and statuses wait");
            Step::at(stage, "").broken(Reason::NotRunning, message).remedied_by(remedy)
        };
        let Some(pod) = leader(&first) else { return Ok(down("no replica holds its Lease")) };
        let place = Step::at(stage, pod);
        let failure = match self.call(pod, TraceRequest::default(), GREETING_DEADLINE).await {
            Ok(TraceResponse { link: Some(link), .. }) => {
                (self.tracer, self.leader) = (Err("the agent is not connected".into()), Some(pod.to_owned()));
                let message = format!("it is not connected to the hub, so changes and statuses wait: {}", link.message);
                return Ok(place.broken(Reason::parse(&link.reason), message));
            }
            Ok(TraceResponse { tenant, .. }) => {
                (self.tracer, self.tenant) = (Ok(pod.to_owned()), Some(tenant).filter(|tenant| !tenant.is_empty()));
                return Ok(place.healthy(if stage == Stage::Hub { "it leads" } else { "it is connected to the hub" }));
            }
            Err(error) => cause(&error),
        };
        // The two clocks may differ, so only a renewal shows that it lives.
        let deadline = Instant::now() + LEASE_DEADLINE;
        while read().await?.renew_time == first.renew_time {
            if Instant::now() > deadline {
                return Ok(down("its Lease is not being renewed"));
            }
            sleep(LOOK_AGAIN).await;
        }
        let step = match stage {
            Stage::Hub => place.healthy("it renews its Lease"),
            _ => place.unknown(format!("it runs, but whether it is connected cannot be asked: {failure}")),
        };
        self.tracer = Err(failure);
        Ok(step)
    }

    async fn call(&self, pod: &str, request: TraceRequest, deadline: Duration) -> Result<TraceResponse> {
        let call = async {
            let mut stream = Some(TokioIo::new(self.cluster.stream_to_pod(&self.namespace, pod, TRACE_PORT).await?));
            let connector =
                tower::service_fn(move |_| std::future::ready(stream.take().context("the port-forward ended")));
            let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await?;
            match TracerClient::new(channel).trace(request).await {
                Ok(response) => Ok(response.into_inner()),
                Err(status) if status.code() == Code::Unimplemented => bail!("the hub is too old to give a trace"),
                Err(status) if std::error::Error::source(&status).is_some() => bail!("{pod} does not answer"),
                Err(status) => bail!("{}", status.message()),
            }
        };
        timeout(deadline, call).await.unwrap_or_else(|_| Err(anyhow!("{pod} does not answer")))
    }
}

/// The pod that holds a Lease. A holder is its pod's name, `_` and an ID.
fn leader(lease: &LeaseSpec) -> Option<&str> {
    Some(lease.holder_identity.as_deref()?.rsplit_once('_')?.0)
}

fn cause(error: &anyhow::Error) -> String {
    match exit::is_forbidden(error) {
        true => "you may not port-forward to its pod".into(),
        false => exit::describe(error),
    }
}
