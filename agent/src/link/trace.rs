//! Answers the plugin. It lists the problems that the agent knows, and passes traces to the hub or says why it cannot.
//!
//! The server listens on the pod's loopback address, so only those who may port-forward to the pod can ask.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::tracer_client::TracerClient;
use fairlead_proto::tracer_server::{Tracer, TracerServer};
use fairlead_proto::{Condition, Problems, Reason, Scope, TRACE_PORT, TraceRequest, TraceResponse};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};

/// The deadline of a call that names no object. Keepalives take longer to notice a silent hub.
const GREETING_DEADLINE: Duration = Duration::from_secs(5);
/// The hub takes four calls on a connection. The stream is one, and one must stay free for a renewal or a greeting.
const TRACES_AT_ONCE: usize = 2;

/// Asks the leader's loop for the problems within a scope.
type Question = (Scope, oneshot::Sender<Problems>);

/// The link's connection to the hub, or why it has none.
#[derive(Clone)]
pub(crate) struct LinkState {
    state: watch::Sender<Result<Channel, Condition>>,
    room: Arc<Semaphore>,
    leader: Arc<Mutex<Option<mpsc::Sender<Question>>>>,
}

/// Marks the link as disconnected when it is dropped.
pub(crate) struct Open(LinkState);

impl Default for LinkState {
    fn default() -> Self {
        Self {
            state: watch::Sender::new(Err(connecting())),
            room: Arc::new(Semaphore::new(TRACES_AT_ONCE)),
            leader: Arc::default(),
        }
    }
}

impl LinkState {
    pub fn open(&self, channel: Channel) -> Open {
        drop(self.state.send_replace(Ok(channel)));
        Open(self.clone())
    }

    pub fn fail(&self, reason: Reason, message: String) {
        drop(self.state.send_replace(Err(down(reason, message))));
    }

    /// Why the link has no connection, if it has none.
    pub fn failure(&self) -> Option<Condition> {
        self.state.borrow().as_ref().err().cloned()
    }

    /// The plugin's questions from now on, until the result is dropped.
    pub fn questions(&self) -> mpsc::Receiver<Question> {
        let (sender, questions) = mpsc::channel(1);
        *self.leader.lock() = Some(sender);
        questions
    }

    async fn problems(&self, scope: Scope) -> Option<Problems> {
        let (leader, (answer, answered)) = (self.leader.lock().clone()?, oneshot::channel());
        leader.send((scope, answer)).await.ok()?;
        answered.await.ok()
    }

    /// Serves the plugin's calls. Never returns, even after a failure, since the agent can work without the plugin.
    pub async fn serve(self) {
        let served = Server::builder().serve((Ipv4Addr::LOCALHOST, TRACE_PORT).into(), TracerServer::new(self));
        if let Err(cause) = served.await {
            tracing::warn!("cannot serve traces to kubectl fairlead explain on port {TRACE_PORT}: {cause:?}");
        }
        std::future::pending().await
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        drop(self.0.state.send_replace(Err(connecting())));
    }
}

#[tonic::async_trait]
impl Tracer for LinkState {
    #[tracing::instrument(level = "error", skip_all, fields(object = request.get_ref().name))]
    async fn trace(&self, request: Request<TraceRequest>) -> Result<Response<TraceResponse>, Status> {
        let unasked = |link| Ok(Response::new(TraceResponse { link: Some(link), ..TraceResponse::default() }));
        let request = request.into_inner();
        if let Some(scope) = request.problems {
            let problems = timeout(GREETING_DEADLINE, self.problems(scope)).await.ok().flatten();
            let problems = problems.ok_or_else(|| Status::unavailable("the agent is starting: try again"))?;
            return Ok(Response::new(TraceResponse { problems: Some(problems), ..TraceResponse::default() }));
        }
        let (deadline, _turn) = match request.name.is_empty() && request.failing.is_none() {
            true => (GREETING_DEADLINE, None),
            false => (Duration::MAX, self.room.acquire().await.ok()),
        };
        let line = self.state.borrow().clone();
        let mut hub = match line {
            Ok(channel) => TracerClient::new(channel),
            Err(link) => return unasked(link),
        };
        match timeout(deadline, hub.trace(request)).await {
            Ok(Ok(answer)) => Ok(Response::new(answer.into_inner())),
            // Only a failure of the connection has a source.
            Ok(Err(status)) if std::error::Error::source(&status).is_none() => Err(status),
            _ => unasked(down(Reason::HubUnreachable, "the hub has stopped answering".into())),
        }
    }
}

fn connecting() -> Condition {
    down(Reason::Connecting, "the agent has no stream to the hub yet".into())
}

fn down(reason: Reason, message: String) -> Condition {
    Condition { r#type: "Connected".into(), holds: false, reason: reason.to_string(), message }
}
