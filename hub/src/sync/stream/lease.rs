//! Which connection holds a tenant: `Tenant.status.agent`, changed only by compare-and-swap.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::{AgentConnection, ConnectionPhase, Tenant};
use fairlead_proto::Hello;
use fairlead_runtime::{Key, Revision, Write, WriteError};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use tonic::Status;

use super::session::Recognition;
use super::stored;
use super::task::Caller;
use super::transport::has_tunnel;
use crate::credentials::{enrolment, live};
use crate::sync::Access;

/// How long a process that lost its stream has the tenant to itself: longer than an agent's backoff.
const RESERVED: SignedDuration = SignedDuration::from_secs(4);
/// How long a tenant is kept for its last process after this replica began to serve, when all agents reconnect.
const RESERVED_AT_START: SignedDuration = SignedDuration::from_secs(10);
/// How long a tenant must have been without an agent before a contender, which is probably a clone, gets it.
const RESERVED_FROM_CONTENDERS: SignedDuration = SignedDuration::from_mins(10);
/// An epoch on an object that is further ahead of the clock than this was not written by a hub.
const PLAUSIBLE_SECONDS: i64 = 365 * 86_400;
/// How many conflicts are retried at once. The leader writes the same status, so they are routine.
const CONFLICTS: usize = 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LAST_BACKOFF: Duration = Duration::from_secs(3);

/// Whether the process that says `hello` may take the tenant from `previous`.
fn may_take(
    previous: Option<&AgentConnection>,
    hello: &Hello,
    replicas: &BTreeSet<String>,
    serving_since: Timestamp,
    now: Timestamp,
) -> Result<(), Status> {
    let rival = |other: &&AgentConnection| other.process != hello.process && other.cluster == hello.cluster;
    // What may be a clone keeps nobody out, since the original's agent must get back in.
    let Some(rival) = previous.filter(rival).filter(|rival| rival.confirmation_code.is_none()) else { return Ok(()) };
    if rival.phase.is_open() && replicas.contains(&rival.replica) {
        return Err(Status::already_exists(
            "another agent process with these credentials is connected. If this cluster is a clone, give it a Tenant \
             and a join token of its own",
        ));
    }
    let (quiet, serving) = (now.duration_since(rival.since.0), now.duration_since(serving_since));
    if hello.contender && quiet.min(serving) < RESERVED_FROM_CONTENDERS {
        return Err(Status::already_exists(
            "another agent process with these credentials was connected while this one ran. If this cluster is not a \
             clone, restart its agent",
        ));
    }
    let may_return = serving < RESERVED_AT_START || (rival.phase == ConnectionPhase::Lost && quiet < RESERVED);
    if may_return && rival.phase != ConnectionPhase::Closed {
        return Err(Status::already_exists("another agent process held this tenant a moment ago: try again"));
    }
    Ok(())
}

/// An epoch above all earlier ones. The clock and the epochs on `objects` stand in for a status lost in a restore.
fn next_epoch(previous: Option<&AgentConnection>, objects: impl Iterator<Item = i64>, now: Timestamp) -> i64 {
    let plausible = objects.filter(|epoch| *epoch < now.as_second() + PLAUSIBLE_SECONDS);
    let earlier = plausible.chain(previous.map(|previous| previous.epoch));
    earlier.map(|epoch| epoch.saturating_add(1)).fold(now.as_second(), i64::max)
}

/// The exclusive right of one connection to write its tenant's objects.
#[derive(Clone)]
pub struct ConnectionLease {
    access: Arc<Access>,
    tenant: String,
    connection: AgentConnection,
    /// The session's last verdict on the cluster. Clones share it, so that every write carries the latest.
    recognition: Arc<Mutex<Recognition>>,
}

impl ConnectionLease {
    /// Takes the tenant. `attempted` gets each lease before it is written, since a write that fails or is dropped may
    /// have happened all the same, and must then be ended.
    pub async fn acquire(
        access: &Arc<Access>,
        caller: &Caller,
        hello: &Hello,
        attempted: &mut Option<Self>,
    ) -> Result<Self, Status> {
        for _ in 0..CONFLICTS {
            let tenant = live::tenant(&access.client, &caller.agent.tenant).await?;
            let revoked = || enrolment::revoked(&access.crds.read(), &caller.agent);
            let tenant = tenant.filter(|tenant| !tenant.is_deleting()).ok_or_else(revoked)?;
            let now = Timestamp::now();
            let epoch = {
                let crds = access.crds.read();
                may_take(tenant.connection(), hello, &crds.replicas, caller.serving_since, now)?;
                next_epoch(tenant.connection(), stored::epochs(&crds, &caller.namespace), now)
            };
            // A process that was recognised stays so, whatever became of its nodes while it had no stream.
            let own = tenant.connection().filter(|it| it.process == hello.process && it.cluster == hello.cluster);
            let connection = AgentConnection {
                epoch,
                phase: ConnectionPhase::Syncing,
                since: Time(now),
                replica: access.settings.replica.clone(),
                process: hello.process.clone(),
                cluster: hello.cluster.clone(),
                version: hello.version.clone(),
                has_tunnel: has_tunnel(hello),
                recognised: own.is_some_and(|previous| previous.recognised),
                confirmation_code: None,
            };
            let recognition = if connection.recognised { Recognition::Recognised } else { Recognition::Pending };
            let (tenant_name, recognition) = (caller.agent.tenant.clone(), Arc::new(Mutex::new(recognition)));
            let lease = Self { access: access.clone(), tenant: tenant_name, connection, recognition };
            *attempted = Some(lease.clone());
            match lease.write(&tenant, &lease.connection).await {
                Ok(()) => return Ok(lease),
                Err(WriteError::Stale(_)) => *attempted = None,
                Err(WriteError::Failed(cause)) => {
                    return Err(Status::unavailable(format!("the hub cannot record the connection: {cause}")));
                }
            }
        }
        Err(Status::aborted("the Tenant keeps changing: connect again"))
    }

    pub fn epoch(&self) -> i64 {
        self.connection.epoch
    }

    pub fn recognition(&self) -> Recognition {
        self.recognition.lock().clone()
    }

    /// Notes the session's verdict, and says whether the operator must hear of it now, through
    /// [`record_recognition`](Self::record_recognition). Anything else waits for the next phase.
    pub fn note_recognition(&self, found: &Recognition) -> bool {
        let mut known = self.recognition.lock();
        let urgent = [&*known, found].iter().any(|either| matches!(either, Recognition::Unconfirmed(_)));
        let changed = *known != *found;
        known.clone_from(found);
        changed && urgent
    }

    /// Whether `tenant` names this connection.
    pub fn holds(&self, tenant: &Tenant) -> bool {
        let AgentConnection { epoch, replica, process, .. } = &self.connection;
        tenant.connection().is_some_and(|it| (&it.epoch, &it.replica, &it.process) == (epoch, replica, process))
    }

    /// Asks the API server, until it answers, whether this connection still holds the tenant.
    pub async fn confirm(self) -> bool {
        let mut backoff = FIRST_BACKOFF;
        loop {
            match live::tenant(&self.access.client, &self.tenant).await {
                Ok(tenant) => return tenant.is_some_and(|tenant| self.holds(&tenant)),
                Err(cause) => self.back_off(&mut backoff, &cause.to_string()).await,
            }
        }
    }

    /// Records `phase`, unless another connection has taken over. It never gives up: an open phase that outlived its
    /// stream would keep every other agent process out for as long as this replica runs.
    pub async fn record_phase(self, phase: ConnectionPhase) {
        // Dated by the attempt, since a lost agent cannot come back while the API server is away either.
        self.update(|stored| AgentConnection { phase, since: Time(Timestamp::now()), ..stored.clone() }).await;
    }

    /// Records the recognition, unless another connection has taken over.
    pub async fn record_recognition(self) {
        self.update(AgentConnection::clone).await;
    }

    async fn update(&self, next: impl Fn(&AgentConnection) -> AgentConnection) {
        let (mut backoff, mut conflicts) = (FIRST_BACKOFF, 0);
        loop {
            let next = |tenant: &Tenant| next(tenant.connection().unwrap_or(&self.connection));
            let cause = match live::tenant(&self.access.client, &self.tenant).await {
                Ok(Some(tenant)) if self.holds(&tenant) => match self.write(&tenant, &next(&tenant)).await {
                    Ok(()) => return,
                    Err(WriteError::Stale(_)) if conflicts < CONFLICTS => {
                        conflicts += 1;
                        continue;
                    }
                    Err(cause) => cause.to_string(),
                },
                Ok(_) => return,
                Err(cause) => cause.to_string(),
            };
            self.back_off(&mut backoff, &cause).await;
        }
    }

    async fn write(&self, over: &Tenant, connection: &AgentConnection) -> Result<(), WriteError> {
        let (key, revision) = (Key::cluster(self.tenant.as_str()), Revision::of(&over.metadata));
        // A merge keeps what it does not name, so these two are always named.
        let (mut agent, recognition) = (json!(connection), self.recognition());
        agent["recognised"] = json!(recognition == Recognition::Recognised);
        agent["confirmationCode"] = match recognition {
            Recognition::Unconfirmed(code) => json!(code),
            Recognition::Pending | Recognition::Recognised => json!(null),
        };
        let write = Write::merge::<Tenant>(&key, Some(&revision), json!({"status": {"agent": agent}}));
        write.to_status().send(&self.access.client).await.map(drop)
    }

    async fn back_off(&self, backoff: &mut Duration, cause: &str) {
        if *backoff == FIRST_BACKOFF {
            tracing::warn!("cannot reach the Tenant's status, and keep trying: {cause}");
        }
        sleep(*backoff).await;
        *backoff = LAST_BACKOFF.min(*backoff * 2);
    }
}

#[cfg(test)]
mod tests {
    use ConnectionPhase::{Closed, Lost, Synced};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn previous(phase: ConnectionPhase, replica: &str) -> AgentConnection {
        AgentConnection {
            epoch: 5_000,
            phase,
            since: Time(at(1_000)),
            replica: replica.into(),
            process: "first".into(),
            cluster: "c1".into(),
            version: "1".into(),
            has_tunnel: true,
            recognised: true,
            confirmation_code: None,
        }
    }

    fn takes(previous: &AgentConnection, process: &str, cluster: &str, serving_since: i64, now: i64) -> bool {
        let hello = Hello { process: process.into(), cluster: cluster.into(), ..Hello::default() };
        let outcome = may_take(Some(previous), &hello, &["alive".to_owned()].into(), at(serving_since), at(now));
        outcome.inspect_err(|refusal| assert_eq!(refusal.code(), tonic::Code::AlreadyExists)).is_ok()
    }

    #[test]
    fn a_clone_is_refused_while_the_first_is_connected_or_may_come_back() {
        assert!(!takes(&previous(Synced, "alive"), "clone", "c1", 0, 9_000));
        assert!(!takes(&previous(Lost, "alive"), "clone", "c1", 0, 1_003));
        assert!(!takes(&previous(Lost, "dead"), "clone", "c1", 2_000, 2_009));
        assert!(!takes(&previous(Synced, "dead"), "clone", "c1", 2_000, 2_009));
    }

    #[test]
    fn what_may_be_a_clone_keeps_nobody_out() {
        let confirmation_code = Some("code".into());
        let held =
            AgentConnection { recognised: false, confirmation_code, ..previous(ConnectionPhase::Syncing, "alive") };
        assert!(takes(&held, "original", "c1", 1_000, 1_000));
    }

    #[test]
    fn a_successor_takes_over_once_the_first_has_had_its_chance() {
        assert!(takes(&previous(Lost, "alive"), "next", "c1", 0, 1_010));
        assert!(takes(&previous(Synced, "dead"), "next", "c1", 2_000, 2_010));
    }

    #[test]
    fn a_contender_does_not_slip_in_while_the_first_agent_restarts() {
        let hello = Hello { process: "clone".into(), cluster: "c1".into(), contender: true, ..Hello::default() };
        let takes = |phase, now| may_take(Some(&previous(phase, "")), &hello, &BTreeSet::new(), at(0), at(now)).is_ok();
        assert!(!takes(Closed, 1_599) && !takes(Lost, 1_599) && takes(Lost, 1_600));
    }

    #[test]
    fn nobody_waits_for_itself_for_a_goodbye_or_for_another_cluster() {
        assert!(takes(&previous(Synced, "alive"), "first", "c1", 1_000, 1_000));
        assert!(takes(&previous(Closed, "alive"), "next", "c1", 1_000, 1_000));
        assert!(takes(&previous(Synced, "alive"), "next", "c2", 1_000, 1_000));
        assert!(may_take(None, &Hello::default(), &BTreeSet::new(), at(0), at(0)).is_ok());
    }

    #[test]
    fn an_epoch_rises_even_if_the_status_was_lost_or_the_clock_went_back() {
        assert_eq!(next_epoch(Some(&previous(Lost, "")), [].into_iter(), at(1_000)), 5_001);
        assert_eq!(next_epoch(Some(&previous(Lost, "")), [].into_iter(), at(9_000)), 9_000);
        assert_eq!(next_epoch(None, [7_000, i64::MAX].into_iter(), at(1_000)), 7_001);
    }
}
