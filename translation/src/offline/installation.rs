//! Plays the rest of a default installation: a hub that accepts all that it is sent and gives names and
//! certificates, a tunnel that is up, and an API server that stores every write.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use fairlead_api::tenant_cluster::{ACCEPTED, READY};
use fairlead_proto::put::Object;
use fairlead_proto::{
    Condition, Digest, Family, LoadBalancer, NameSettings, Reason, Status, TransportSettings, Welcome, filters,
    hub_message, tunnel,
};
use fairlead_runtime::Write;

use super::{Driver, Error};
use crate::cache::{TunnelState, Update};
use crate::catalog::{Desired, Id};

/// Time passes in these steps, each longer than a job waits before it reports a fault. One wait may follow another.
const PAUSES: [Duration; 4] = [Duration::from_secs(15); 4];
/// How often answers and writes may lead to further ones.
const ROUNDS: usize = 50;
/// The networks for benchmarks, in which no real load balancer has its address.
const POOLS: (Ipv4Addr, Ipv6Addr) = (Ipv4Addr::new(198, 18, 0, 1), Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 1));

/// The version of each object that the hub has accepted, and the number from which its addresses are made.
type Accepted = BTreeMap<Id, (Option<Digest>, u32)>;

impl Driver {
    /// Joins a hub by tunnel, and runs until all is accepted, every write is stored and no job waits to report a fault.
    pub fn serve(&mut self) -> Result<(), Error> {
        let features = [filters::features(), vec![tunnel::FEATURE.to_owned()]].concat();
        self.hear(hub_message::Body::Welcome(Welcome { tenant: "tenant".into(), features, ..Default::default() }));
        self.connect();
        let settings = TransportSettings { services_by_tunnel: true, routes_by_tunnel: true, ..Default::default() };
        self.hear(hub_message::Body::Transport(settings));
        self.hear(hub_message::Body::Names(NameSettings { domain: "tenant.example".into(), has_issuer: true }));
        self.apply(Update::Tunnel(TunnelState::Up));
        let mut accepted = Accepted::new();
        for pause in [Duration::ZERO].into_iter().chain(PAUSES) {
            self.advance(pause)?;
            self.come_to_rest(&mut accepted)?;
        }
        Ok(())
    }

    fn come_to_rest(&mut self, accepted: &mut Accepted) -> Result<(), Error> {
        for _ in 0..ROUNDS {
            let has_answered = self.accept_all(accepted);
            self.settle()?;
            let writes: Vec<Write> = self.writes().into_iter().cloned().collect();
            if writes.is_empty() && !has_answered {
                return Ok(());
            }
            writes.into_iter().try_for_each(|write| self.carry_out(write))?;
            self.written()?;
        }
        let write = self.writes().first().map(|write| format!("the writes to {}", write.target));
        Err(Error::Restless(write.unwrap_or_else(|| "what it sends to the hub".into())))
    }

    /// Answers for each new version of a load balancer or a Route, and returns whether there was any.
    fn accept_all(&mut self, accepted: &mut Accepted) -> bool {
        let mut answers = Vec::new();
        for (id, item) in self.planner.catalog().iter() {
            let Desired::Present(digest, object @ (Object::LoadBalancer(_) | Object::Route(_))) = &item.desired else {
                continue;
            };
            let next = u32::try_from(accepted.len()).unwrap_or_default();
            let (last, number) = accepted.entry(id.clone()).or_insert((None, next));
            if last.replace(*digest) == Some(*digest) {
                continue;
            }
            let holding = |(kind, reason): (&str, Reason)| Condition {
                r#type: kind.into(),
                holds: true,
                reason: reason.to_string(),
                message: String::new(),
            };
            answers.push(Status {
                kind: id.0.into(),
                name: id.1.clone(),
                digest: digest.as_bytes().to_vec(),
                addresses: if let Object::LoadBalancer(it) = object { addresses(it, *number) } else { Vec::new() },
                conditions: [(ACCEPTED, Reason::Accepted), (READY, Reason::Serving)].map(holding).into(),
                ..Default::default()
            });
        }
        let has_answered = !answers.is_empty();
        answers.into_iter().for_each(|status| self.hear(hub_message::Body::Status(status)));
        has_answered
    }
}

/// The addresses that a load balancer asks for, or else one of its own in each family.
fn addresses(balancer: &LoadBalancer, number: u32) -> Vec<String> {
    let addressing = balancer.addressing.clone().unwrap_or_default();
    let own = |family| match family {
        Family::IPv6 => Ipv6Addr::from_bits(POOLS.1.to_bits() + u128::from(number)).to_string(),
        _ => Ipv4Addr::from_bits(POOLS.0.to_bits().wrapping_add(number)).to_string(),
    };
    if addressing.requested.is_empty() { addressing.families().map(own).collect() } else { addressing.requested }
}
