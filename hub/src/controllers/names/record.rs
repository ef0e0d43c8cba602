//! Keeps the DNSEndpoint of one hostname.
//!
//! An address leaves in two steps. First it moves from the records to an annotation. Once external-dns has read that
//! version and resolvers have forgotten the record, the annotation goes. Until then no other tenant gets the address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_api::labels;
use fairlead_runtime::Write;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{NamesController, Outcome};
use crate::admit::policy::Policy;
use crate::cache::dns_endpoints::{DnsEndpoint, DnsEndpointSpec, RecordSet};
use crate::cache::name_ledgers::Name;
use crate::controllers::{Reconciler, Task, labelled};

const TTL_SECONDS: i64 = 60;
/// How long after external-dns has read a change resolvers may give the old answer. It first has to write the change.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_secs(TTL_SECONDS + 15);

impl Reconciler<'_, NamesController> {
    /// `withdrawing` is what the last run noted in [`NamesController::withdrawing`].
    pub(super) fn record(&mut self, name: &Name, policy: &Policy, withdrawing: Option<([Option<i64>; 2], Timestamp)>) {
        let key = name.object();
        let records = match self.outcome(name, policy) {
            Outcome::Write => self.record_targets(name).map(|targets| records(&name.hostname, &targets)),
            Outcome::Keep => None,
            Outcome::Remove => Some(Vec::new()),
        };
        let Some(records) = records else { return };
        let Some(old) = self.cluster.dns_endpoints.get(&key) else {
            if !records.is_empty() && self.has_crd(name.purpose) {
                let mut metadata = labelled(labels::of(Some(&policy.tenant), None));
                metadata.annotations = Some([(labels::FOR_HOSTNAME.to_owned(), name.hostname.to_string())].into());
                let spec = DnsEndpointSpec { endpoints: records };
                self.out.writes.push(Write::create::<DnsEndpoint>(&key, DnsEndpoint { metadata, spec, status: None }));
            }
            return;
        };
        let change = |former: BTreeSet<String>| {
            let former = Some(Vec::from_iter(former).join(",")).filter(|all| !all.is_empty());
            let patch =
                json!({"metadata": {"annotations": {labels::FORMER_TARGETS: former}}, "spec": {"endpoints": records}});
            Write::merge::<DnsEndpoint>(&key, Some(&old.revision), patch)
        };
        if old.records != records {
            let is_kept = |address: &String| records.iter().any(|set| set.targets.contains(address));
            let former = old.addresses().map(|address| address.to_string()).filter(|address| !is_kept(address));
            return self.out.writes.push(change(former.collect()));
        }
        // An external-dns that has read no version is probably not running, and must not keep an address for ever.
        let is_read = old.observed_generation.is_none_or(|read| Some(read) >= old.generation);
        if !is_read || (old.former_targets.is_empty() && !records.is_empty()) {
            return;
        }
        let version = [old.generation, old.observed_generation];
        let since = withdrawing.filter(|(of, _)| *of == version).map_or(self.now, |(_, since)| since);
        self.state.withdrawing.insert(name.clone(), (version, since));
        if self.now < since + FORGOTTEN_AFTER {
            self.out.revisit(Task::Name(name.clone()), since + FORGOTTEN_AFTER, self.now);
        } else if records.is_empty() {
            self.out.writes.push(Write::delete::<DnsEndpoint>(&key, &old.revision));
        } else {
            self.out.writes.push(change(BTreeSet::new()));
        }
    }
}

impl<C> Reconciler<'_, C> {
    /// The addresses of the oldest object that asks for a record. `None` while a restored load balancer has yet to get
    /// its own back.
    pub(super) fn record_targets(&self, name: &Name) -> Option<BTreeSet<&str>> {
        let balancers = self.admissions.names.requesters(name).next()?.balancers(self.crds);
        let balancers = || balancers.iter().filter_map(|key| self.crds.balancers.get(key));
        let targets = balancers().flat_map(|balancer| &balancer.status.addresses).map(String::as_str);
        (!balancers().any(|it| it.is_undecided() && it.status.addresses.is_empty())).then(|| targets.collect())
    }
}

/// The records that lead `hostname` to `targets`. A CNAME has one target and no record beside it.
fn records(hostname: &str, targets: &BTreeSet<&str>) -> Vec<RecordSet> {
    let set = |record_type: &str, targets: Vec<String>| RecordSet {
        dns_name: hostname.to_owned(),
        record_type: record_type.to_owned(),
        record_ttl: TTL_SECONDS,
        targets,
    };
    let addresses = targets.iter().filter_map(|target| target.parse::<IpAddr>().ok());
    let (v4, v6): (Vec<_>, Vec<_>) = addresses.partition(IpAddr::is_ipv4);
    let by_type = [("A", v4), ("AAAA", v6)].into_iter().filter(|(_, addresses)| !addresses.is_empty());
    let direct: Vec<_> = by_type.map(|(kind, all)| set(kind, all.iter().map(IpAddr::to_string).collect())).collect();
    match targets.first().filter(|_| direct.is_empty()) {
        Some(target) => vec![set("CNAME", vec![(*target).to_owned()])],
        None => direct,
    }
}
