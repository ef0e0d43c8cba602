//! Two replicas and one Lease, in real time.

use std::time::{Duration, Instant};

use fairlead_runtime::Election;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, Client};

use crate::link::Link;
use crate::server::Server;
use crate::{eventually, in_time};

/// How long a Lease must go unchanged before another replica takes it.
const EXPIRY: Duration = Duration::from_secs(10);

fn join(server: &Server, client: &Client, identity: &str) -> Election {
    Election::join(client.clone(), server.key("leader"), identity.to_owned())
}

/// The replica `first`, once it leads.
async fn leader(server: &Server, client: &Client) -> Election {
    let first = join(server, client, "first");
    in_time(first.leadership().gained()).await;
    first
}

async fn lease(server: &Server) -> LeaseSpec {
    let leases = Api::<Lease>::namespaced(server.client.clone(), &server.namespace);
    leases.get("leader").await.unwrap().spec.unwrap_or_default()
}

#[tokio::test]
async fn of_two_replicas_one_leads_for_as_long_as_it_renews() {
    let server = Server::shared().await;
    let replicas = ["first", "second"].map(|identity| join(&server, &server.client, identity));
    let leading = || replicas.iter().filter(|replica| replica.leadership().is_held()).count();
    eventually("one leads", async || leading() > 0).await;
    let first = lease(&server).await;
    eventually("the Lease has been renewed for longer than it takes to expire", async || {
        let now = lease(&server).await;
        assert!(leading() <= 1 && now.holder_identity == first.holder_identity, "{now:?}");
        let renewed = now.renew_time.unwrap().0.duration_since(first.renew_time.as_ref().unwrap().0);
        renewed.unsigned_abs() > EXPIRY + Duration::from_secs(1)
    })
    .await;
}

#[tokio::test]
async fn a_leader_that_resigns_hands_the_lease_back() {
    let server = Server::shared().await;
    let first = leader(&server, &server.client).await;
    let (former, second) = (first.leadership(), join(&server, &server.client, "second"));
    first.resign().await;
    assert!(!former.is_held());
    assert_ne!(lease(&server).await.holder_identity.as_deref(), Some("first"), "the Lease is left to expire");
    in_time(second.leadership().gained()).await;
    assert_eq!(lease(&server).await.holder_identity.unwrap(), "second");
}

#[tokio::test]
async fn a_follower_that_resigns_leaves_the_lease_alone() {
    let server = Server::shared().await;
    let _first = leader(&server, &server.client).await;
    join(&server, &server.client, "second").resign().await;
    assert_eq!(lease(&server).await.holder_identity.unwrap(), "first");
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_before_the_other_takes_the_expired_lease() {
    let server = Server::shared().await;
    let link = Link::to(&server).await;
    let first = leader(&server, &link.client).await;
    link.cut();
    let (second, joined) = (join(&server, &server.client, "second"), Instant::now());
    let (mut former, mut next) = (first.leadership(), second.leadership());
    tokio::select! {
        biased;
        () = former.lost() => {}
        () = in_time(next.gained()) => panic!("both replicas lead"),
    }
    in_time(next.gained()).await;
    assert!(joined.elapsed() >= EXPIRY && !former.is_held());

    link.mend();
    first.resign().await;
    assert_eq!(lease(&server).await.holder_identity.unwrap(), "second");
}
