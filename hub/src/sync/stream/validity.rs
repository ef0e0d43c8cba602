//! Ends a stream whose agent, certificate or replica is no longer valid.

use std::sync::Arc;

use fairlead_pki::authority::Authority;
use fairlead_proto::Trust;
use tonic::Status;

use super::lease::ConnectionLease;
use super::task::Caller;
use crate::credentials::enrolment;
use crate::credentials::enrolment::AgentState;
use crate::sync::Access;

pub fn superseded() -> Status {
    Status::aborted("the Tenant no longer names this connection: connect again")
}

/// Decides whether a stream may go on.
pub struct ValidityCheck<'a> {
    access: &'a Access,
    caller: &'a Caller,
    lease: &'a ConnectionLease,
    /// Whether the records have shown this connection. Until then they describe an earlier one.
    pub lease_observed: bool,
    /// Whether the records have shown this replica's heartbeat.
    heartbeat_observed: bool,
    authority: Option<Arc<Authority>>,
    /// The message about a changed CA that has yet to be sent to the agent.
    pub pending_trust: Option<Trust>,
}

impl<'a> ValidityCheck<'a> {
    pub fn new(access: &'a Access, caller: &'a Caller, lease: &'a ConnectionLease) -> Self {
        let (lease_observed, heartbeat_observed, authority, pending_trust) = Default::default();
        Self { access, caller, lease, lease_observed, heartbeat_observed, authority, pending_trust }
    }

    pub fn check(&mut self) -> Result<(), Status> {
        self.check_records()?;
        let authority = self.access.keyring.require()?;
        if !self.authority.as_ref().is_some_and(|known| Arc::ptr_eq(known, &authority)) {
            // The agent has probably renewed since it opened this stream, so this is no verdict on the agent.
            if authority.recognise(&self.caller.chain).is_none() {
                let cause = "this stream's certificate is from a CA that has been removed: connect again";
                return Err(Status::aborted(cause));
            }
            let renew = !self.caller.chain.first().is_some_and(|certificate| authority.has_signed(certificate));
            self.pending_trust = Some(Trust { authorities: authority.bundle().to_owned(), renew });
            self.authority = Some(authority);
        }
        Ok(())
    }

    fn check_records(&mut self) -> Result<(), Status> {
        let (crds, agent) = (self.access.crds.read(), &self.caller.agent);
        match enrolment::agent_state(&crds, agent) {
            AgentState::Enrolled(namespace) if namespace == self.caller.namespace => {}
            AgentState::Revoked => return Err(enrolment::revoked(&crds, agent)),
            _ => return Err(Status::unavailable("the hub is reloading this tenant: connect again")),
        }
        let tenant = crds.tenant(&agent.tenant).ok_or_else(superseded)?;
        if self.lease.holds(tenant) {
            self.lease_observed = true;
        } else if self.lease_observed || tenant.connection().is_some_and(|other| other.epoch > self.lease.epoch()) {
            return Err(superseded());
        }
        // A replica that is cut off from its API server lets go, so that the agent can find one that is not.
        let heartbeat_observed = crds.replicas.contains(&self.access.settings.replica);
        if std::mem::replace(&mut self.heartbeat_observed, heartbeat_observed) && !heartbeat_observed {
            return Err(Status::unavailable("this hub replica has lost its API server: connect again"));
        }
        Ok(())
    }
}
