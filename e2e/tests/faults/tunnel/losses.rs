//! The tunnel breaks without warning, or is ended by the operator.

use std::io;

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Connection, Controller, PATIENCE, Question, Undo, eventually, fault, status};

use super::{ENDS, Site, step};
use crate::identity::give_new_token;

#[test]
fn a_broken_tunnel_comes_back_by_itself_and_a_revoked_one_only_with_a_new_token() {
    let site = Site::create(Cluster::Edge, "losses");
    site.clients().assert_unharmed();

    for end in ENDS {
        step(&format!("SIGKILL of one pod of {}", end.name), || {
            let victim = end.replicas().remove(0);
            let victim = status::name(&victim);
            site.recovers_from("the kill", || fault::signal(end.cluster, Controller::NAMESPACE, victim, "KILL"));
            // The kubelet would wait longer each time before it restarted the same pod.
            end.objects("Pod").delete(victim).unwrap();
        });
    }

    step("the NAT forgets its mappings", || {
        let held = site.hold();
        site.recovers_from("the NAT's loss of its mappings", fault::forget_nat_mappings);
        await_end(&held);
    });

    step("the agent is revoked, and joins again", || {
        let held = site.hold();
        let rejoin = Undo::by(|| give_new_token(Controller::EDGE));
        Cluster::Hub.fairlead(&["tenant", "revoke", "edge"]).success().unwrap();
        await_end(&held);
        site.await_silence();
        eventually("the relay turns the connectors away, which makes them unready", PATIENCE, || {
            ENDS[1].pods()?.iter().try_for_each(|pod| status::condition(pod, "Ready", false).map(drop))
        });
        drop(rejoin);
        site.await_answers();
        Controller::EDGE.replicas();
        Question::to(Cluster::Edge, &["service/web", "-n", site.namespace.name()]).reaches("Connector");
    });
    ENDS.into_iter().for_each(|end| drop(end.replicas()));
}

/// Waits until each connection has been closed. A client that merely got no answer would wait for ever.
fn await_end(held: &[Connection]) {
    for connection in held {
        eventually("a connection through the lost tunnel is closed", PATIENCE, || {
            let error = connection.ping().err().context("it is answered")?;
            let silent =
                error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::WouldBlock);
            ensure!(!silent, "it is open, and silent");
            Ok(())
        });
    }
}
