//! Decides whether a Service is ours. Our conditions on it are the only record of earlier decisions.

use std::net::IpAddr;

use fairlead_api::tenant_cluster::{SERVICE_ADOPTED, SERVICE_CLASS};
use fairlead_proto::{Family, Reason};
use fairlead_runtime::conditions;
use fairlead_runtime::conditions::Verdict;

use crate::annotations::Findings;
use crate::annotations::service::Adopt;
use crate::cache::Service;
use crate::notice::Notice;

#[derive(Debug)]
pub(super) enum Ownership {
    /// Fairlead serves the Service.
    Ours(Option<Adoption>),
    /// Fairlead does not serve the Service, but an annotation could change that.
    Unclaimed,
    /// Fairlead does not serve the Service, and takes back what it wrote. `aside` says why, if that may surprise.
    Released { keep_address: bool, aside: Option<Notice> },
}

/// The move of a live Service from another implementation.
#[derive(Debug)]
pub(super) struct Adoption {
    /// The IP addresses that the Service showed when the move began. They are recorded in the condition, because the
    /// other implementation may still change the status, and that must not change what we ask for.
    pub addresses: Vec<IpAddr>,
    /// Whether the hub has granted the address.
    pub complete: bool,
}

pub(super) fn decide(service: &Service, adopt: Adopt, take_classless: bool, findings: &mut Findings) -> Ownership {
    let class = service.spec.load_balancer_class.as_deref();
    let released = |keep_address| Ownership::Released { keep_address, aside: None };
    if !service.is_load_balancer() || service.deleting || service.of_hub {
        let moving = Adoption::recorded(service).is_some_and(|adoption| !adoption.complete);
        return released(service.is_load_balancer() && moving);
    }
    // A class changes only by way of another type, which wipes the address: one that shows now is not ours.
    if class.is_some_and(|class| class != SERVICE_CLASS) {
        return released(true);
    }
    let marked = service.has_our_conditions();
    let foreign_address = !marked && !service.ingress.is_empty();
    // A cloud's controller adds its finalizer long before the address, and perhaps after our first condition.
    let of_cloud = service.of_cloud && (!marked || service.ingress.is_empty());
    let by_default = class.is_some() || (take_classless && !foreign_address && !of_cloud);
    match (adopt, Adoption::recorded(service)) {
        (Adopt::Yes | Adopt::Unreadable, Some(adoption)) => Ownership::Ours(Some(adoption)),
        (Adopt::Yes, None) if foreign_address || !by_default => Ownership::Ours(Some(Adoption::begin(service))),
        (_, Some(_)) if class.is_none() => released(true),
        (Adopt::No, _) if class.is_some() => {
            let message = format!(
                "The annotation fairlead.dev/adopt cannot be false for a Service of the class {SERVICE_CLASS}, which \
                 nothing else would serve. Remove it."
            );
            findings.problem(Reason::InvalidAnnotation, message);
            Ownership::Ours(None)
        }
        // An address of ours that stayed would pass for another implementation's, and bar the way back.
        (Adopt::No, _) => {
            let message = "Fairlead leaves this Service alone, since fairlead.dev/adopt is false. \
                           Remove that annotation to have it served.";
            Ownership::Released {
                keep_address: false,
                aside: by_default.then(|| Notice::normal(Reason::Declined, message)),
            }
        }
        // It may be meant as false, and an address would publish the Service.
        (Adopt::Unreadable, _) if class.is_none() && !marked => Ownership::Unclaimed,
        _ if by_default => Ownership::Ours(None),
        _ if take_classless && of_cloud && service.ingress.is_empty() => {
            let message = "Fairlead leaves this Service to the cloud's controller, whose finalizer it has. \
                           To have Fairlead serve it, set the annotation fairlead.dev/adopt to true.";
            Ownership::Released { keep_address: true, aside: Some(Notice::normal(Reason::LeftToCloud, message)) }
        }
        _ if marked => released(false),
        _ => Ownership::Unclaimed,
    }
}

impl Adoption {
    fn begin(service: &Service) -> Self {
        let mut addresses: Vec<IpAddr> = Vec::new();
        for address in service.shown_addresses().iter().filter_map(|text| text.parse::<IpAddr>().ok()) {
            if addresses.iter().all(|other| Family::of(*other) != Family::of(address.to_canonical())) {
                addresses.push(address.to_canonical());
            }
        }
        Self { addresses, complete: false }
    }

    fn recorded(service: &Service) -> Option<Self> {
        let condition = conditions::find(&service.conditions, SERVICE_ADOPTED)?;
        Some(Self { addresses: addresses_in(&condition.message), complete: condition.status == "True" })
    }

    /// The condition that [`recorded`](Self::recorded) reads.
    pub fn verdict(&self) -> Verdict {
        let listed = self.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let before = format!("Its IP addresses before the move: {}", if listed.is_empty() { "none" } else { &listed });
        match self.complete {
            true => {
                Verdict::yes(Reason::Adopted, format!("Remove fairlead.dev/adopt to hand this Service back. {before}"))
            }
            false => {
                Verdict::no(Reason::Adopting, format!("The address shown stays until the hub grants one. {before}"))
            }
        }
    }
}

/// The IP addresses in the message of `Adopted`, which is the only place in which any release records them.
fn addresses_in(message: &str) -> Vec<IpAddr> {
    message.split([' ', ',']).filter_map(|word| word.parse().ok()).collect()
}
