//! Runs the agent's jobs on the inventory, until they ask for nothing more that can be fetched or assumed.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use clap::Parser;
use fairlead_proto::put::Object;
use fairlead_runtime::Key;
use fairlead_translation::catalog::Desired;
use fairlead_translation::offline::{Absent, Driver};
use fairlead_translation::options::Options;
use jiff::Timestamp;

use super::inventory::{Identity, Inventory, identity};
use super::listing::Listing;
use super::stand_ins::{StandIns, healthy_pod};
use super::takeover::Takeover;

/// The agent's arguments. Its record of the transport has a name that no object can have, so it starts afresh.
const ARGUMENTS: [&str; 4] =
    ["fairlead-agent", "--hub=hub.invalid", "--namespace=fairlead-system", "--transport-config-map=_"];

/// An agent that has come to rest.
pub struct Simulation {
    pub driver: Driver,
    pub stand_ins: StandIns,
    /// The objects for which the hub has been sent a load balancer, or a Route with rules.
    pub sent: BTreeSet<Identity>,
}

/// An agent of a default installation with these two chart values, and no objects.
pub fn driver(other_classes: &[String], external_names: &[String]) -> Result<Driver> {
    let mut options = Options::try_parse_from(ARGUMENTS)?;
    options.policy.ingress_other_classes = other_classes.iter().map(|name| name.as_str().into()).collect();
    options.tunnel.external_names = external_names.into();
    let mut driver = Driver::new(options);
    driver.now = Timestamp::now();
    Ok(driver)
}

impl Simulation {
    /// What the inventory lacks is fetched through `listing`. It is assumed if that is refused or there is no listing.
    ///
    /// Each round has a new agent, so that nothing which was said about a missing object remains.
    pub async fn run(
        inventory: &mut Inventory,
        takeover: &mut Takeover,
        listing: Option<&Listing<'_>>,
    ) -> Result<Self> {
        let (mut stand_ins, mut asked, mut unseen) = (StandIns::new()?, BTreeSet::new(), BTreeSet::new());
        loop {
            let mut driver = serve(inventory, takeover, &stand_ins)?;
            let wanted: Vec<Absent> = driver.absent().into_iter().filter(|it| asked.insert(it.clone())).collect();
            let known = inventory.items.len();
            let hidden = match listing {
                Some(listing) => listing.fetch(wanted, inventory).await?,
                None => wanted,
            };
            let mut has_grown = inventory.items.len() > known;
            for absent in hidden {
                has_grown |= stand_ins.assume(&absent, inventory);
                unseen.insert(absent);
            }
            for port in driver.missing_ports() {
                if unseen.contains(&Absent { kind: "Service", key: port.service.clone() }) {
                    has_grown |= stand_ins.assume_port(port, inventory);
                }
            }
            if !has_grown {
                let sent = driver.hub().into_values().filter_map(origin).collect();
                return Ok(Self { driver, stand_ins, sent });
            }
        }
    }

    pub fn assumed(&self) -> impl Iterator<Item = &Identity> {
        self.stand_ins.objects.keys()
    }
}

fn serve(inventory: &Inventory, takeover: &mut Takeover, stand_ins: &StandIns) -> Result<Driver> {
    let objects = takeover.hand_over(inventory);
    let mut driver = driver(&Vec::from_iter(takeover.other_classes.iter().cloned()), &takeover.external_names)?;
    for object in objects.into_iter().chain(stand_ins.objects.values().cloned()) {
        let (kind, key) = identity(&object);
        let pod = (kind == "Service").then(|| healthy_pod(&object));
        let stored = pod.into_iter().chain([object]).try_for_each(|object| driver.put(object));
        stored.with_context(|| format!("cannot check the {kind} {key}"))?;
    }
    driver.serve()?;
    Ok(driver)
}

fn origin(desired: Desired) -> Option<Identity> {
    let origin = match desired {
        Desired::Present(_, Object::LoadBalancer(balancer)) => balancer.origin,
        Desired::Present(_, Object::Route(route)) if !route.rules.is_empty() => route.origin,
        _ => None,
    }?;
    Some((origin.kind, Key::new(origin.namespace, origin.name)))
}
