//! The state of the fleet, from the statuses that the hub has written.

use std::collections::BTreeMap;

use anyhow::Result;
use fairlead_api::names::{ACCEPTED, CONNECTED, NAMES, READY};
use fairlead_api::{
    AddressPool, Export, HubConfig, LoadBalancer, NameStatus, Proxy, Route, Tenant, Topology, Transport, Usage,
};
use fairlead_proto::Reason;
use fairlead_runtime::conditions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ListParams, Object};
use kube::core::ApiResource;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LiveFindings, Report, Subject, Tally};
use crate::cluster::{Cluster, list};
use crate::output::count;
use crate::tenant::{may_use, needs_nodes, policy, transport};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub tenants: Vec<TenantRow>,
    pub proxies: Vec<ProxyRow>,
    pub address_pools: Vec<PoolRow>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantRow {
    pub name: String,
    pub namespace: String,
    pub state: String,
    pub connected: bool,
    pub topology: Topology,
    pub transport: Transport,
    pub needs_nodes: bool,
    pub nodes: u32,
    pub load_balancers: Tally,
    pub routes: Tally,
    pub exports: Tally,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyRow {
    pub namespace: String,
    pub name: String,
    pub state: String,
    pub connected_envoys: usize,
    pub tenants: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener_ports: Option<Usage>,
}

#[derive(Serialize)]
pub struct PoolRow {
    pub name: String,
    pub state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv4: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<Usage>,
}

/// What is kept of a LoadBalancer, Route or Export, of which there may be many thousands.
type Sent = Object<SentSpec, SentStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
struct SentSpec {
    origin: Origin,
    /// How many of a Route's rules refuse their traffic. None are counted in a Route that this plugin cannot read.
    dead_ends: usize,
}

impl From<Value> for SentSpec {
    fn from(spec: Value) -> Self {
        let origin = Origin::deserialize(&spec["origin"]).unwrap_or_default();
        let route = serde_json::from_value::<fairlead_proto::Route>(spec);
        Self { origin, dead_ends: route.map_or(0, |route| route.dead_ends()) }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Origin {
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SentStatus {
    conditions: Vec<Condition>,
    names: Vec<NameStatus>,
}

/// Reads the fleet. Problems are added from the most general to the most particular, since the first cause the last.
pub async fn survey(
    cluster: &Cluster,
    only: Option<Tenant>,
    mut live: LiveFindings,
    report: &mut Report,
) -> Result<Fleet> {
    let scope = only.as_ref().map(Tenant::wanted_namespace);
    let (configs, pools, proxies, balancers, routes, exports) = tokio::join!(
        cluster.list_all::<HubConfig>(),
        cluster.list_all::<AddressPool>(),
        cluster.list_all::<Proxy>(),
        sent::<LoadBalancer>(cluster, scope.as_deref()),
        sent::<Route>(cluster, scope.as_deref()),
        sent::<Export>(cluster, scope.as_deref()),
    );
    let tenants = match &only {
        Some(tenant) => vec![tenant.clone()],
        None => cluster.list_all().await?,
    };
    let mut fleet = Fleet::default();

    for config in report.permitted("HubConfigs", configs)? {
        let conditions = config.status.as_ref().map_or(&[][..], |status| &status.conditions);
        report.judge(subject(&config), conditions, &[READY]);
    }
    for pool in report.permitted("AddressPools", pools)? {
        if only.as_ref().is_none_or(|tenant| policy(tenant).pools().any(|name| name == pool.name_any())) {
            let status = pool.status.clone().unwrap_or_default();
            let state = report.judge(subject(&pool), &status.conditions, &[READY]);
            fleet.address_pools.push(PoolRow { name: pool.name_any(), state, ipv4: status.ipv4, ipv6: status.ipv6 });
        }
    }
    let hub = report.hub.as_ref().map(|hub| hub.namespace.clone()).unwrap_or_default();
    for proxy in report.permitted("Proxies", proxies)? {
        let (namespace, name) = (proxy.namespace().unwrap_or_default(), proxy.name_any());
        if only.as_ref().is_none_or(|tenant| may_use(tenant, &hub, &namespace, &name)) {
            let status = proxy.status.clone().unwrap_or_default();
            fleet.proxies.push(ProxyRow {
                namespace,
                name,
                state: report.judge(subject(&proxy), &status.conditions, &[READY]),
                connected_envoys: status.envoys.values().flatten().count(),
                tenants: status.tenants.unwrap_or_default(),
                listener_ports: status.listener_ports,
            });
        }
    }

    let mut rows: BTreeMap<String, TenantRow> = BTreeMap::new();
    for tenant in &tenants {
        let row = tenant_row(tenant, report);
        // A Tenant that was refused its namespace must not displace the one that has it.
        let owns = tenant.status.as_ref().is_some_and(|status| status.namespace.is_some());
        rows.insert(if owns { row.namespace.clone() } else { format!("/{}", row.name) }, row);
    }
    type Column = fn(&mut TenantRow) -> &mut Tally;
    let kinds: [(&str, _, Column); 3] = [
        ("LoadBalancers", balancers, |row| &mut row.load_balancers),
        ("Routes", routes, |row| &mut row.routes),
        ("Exports", exports, |row| &mut row.exports),
    ];
    for (plural, objects, column) in kinds {
        for object in report.permitted(plural, objects)? {
            let Some(row) = object.metadata.namespace.as_ref().and_then(|at| rows.get_mut(at)) else { continue };
            let (Origin { kind, namespace, name }, status) = (object.spec.origin, object.status.unwrap_or_default());
            let kind = if plural == "Exports" { "Export".into() } else { kind };
            let subject = Subject { kind, tenant: row.name.clone(), namespace, name };
            let partly = conditions::find(&status.conditions, ACCEPTED).filter(|accepted| {
                plural != "LoadBalancers" && accepted.status == "True" && accepted.reason != Reason::Accepted
            });
            if let Some(partly) = partly {
                report.add(subject.clone().showing(partly));
            }
            let refusing = (object.spec.dead_ends > 0).then(|| {
                let rules = count(object.spec.dead_ends, "rule");
                let message = format!(
                    "traffic is refused under {rules}: `kubectl fairlead status` in the tenant cluster says why"
                );
                subject.clone().has(Reason::NoDestination, message)
            });
            let unnamed = status.names.iter().find(|name| !name.ready).map(|name| {
                subject.clone().has(Reason::parse(&name.reason), format!("{}: {}", name.hostname, name.message))
            });
            let shown = subject.clone().judged_by(&status.conditions, &[ACCEPTED, READY]).or(refusing).or(unnamed);
            column(row).count(live.judge(&subject, shown, report).as_deref().unwrap_or(READY));
        }
    }
    for subject in live.remaining() {
        live.judge(&subject, None, report);
    }
    fleet.tenants = rows.into_values().collect();
    fleet.tenants.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(fleet)
}

fn tenant_row(tenant: &Tenant, report: &mut Report) -> TenantRow {
    let status = tenant.status.clone().unwrap_or_default();
    let connected = conditions::find(&status.conditions, CONNECTED);
    let state = report.judge(subject(tenant), &status.conditions, &[READY]);
    // Ready names only the first hindrance, and a paused tenant can lose its agent too.
    if let Some(lost) =
        connected.filter(|connected| connected.reason == Reason::Disconnected && connected.reason != state)
    {
        report.add(subject(tenant).showing(lost));
    }
    if let Some(names) = conditions::find(&status.conditions, NAMES).filter(|names| names.status != "True") {
        report.add(subject(tenant).showing(names));
    }
    TenantRow {
        name: tenant.name_any(),
        namespace: tenant.wanted_namespace(),
        state,
        connected: connected.is_some_and(|connected| connected.status == "True"),
        topology: policy(tenant).topology.unwrap_or_default(),
        transport: transport(tenant),
        needs_nodes: needs_nodes(tenant),
        nodes: status.nodes.unwrap_or_default(),
        agent_version: status.agent.map(|agent| agent.version),
        ..TenantRow::default()
    }
}

async fn sent<K: Resource<DynamicType = ()>>(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Sent>> {
    list(&cluster.dynamic(&ApiResource::erase::<K>(&()), namespace), ListParams::default()).await
}

fn subject<K: Resource<DynamicType = ()>>(object: &K) -> Subject {
    Subject::new(&K::kind(&()), &object.namespace().unwrap_or_default(), &object.name_any())
}
