//! The state of one tenant cluster, from the statuses that its agent has written and the problems that it knows of.

use anyhow::Result;
use fairlead_api::tenant_cluster::{
    ACCEPTED, DOMAIN, GATEWAY_API, GATEWAY_CONTROLLER, OLD_INGRESS_CLASS, PARTIALLY_INVALID, PROGRAMMED, RESOLVED_REFS,
    SERVICE_ACCEPTED, SERVICE_CLASS, SERVICE_READY, is_of_hub,
};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LiveFindings, Problem, READY, Report, Subject};
use crate::cluster::{Cluster, IngressClasses, Treatment};
use crate::exit;
use crate::explain::items;
use crate::sharing::imports;

const SERVICE_CONDITIONS: &[&str] = &[SERVICE_READY, SERVICE_ACCEPTED];

/// The kinds that the agent serves, each with its group and plural.
const KINDS: [(&str, &str, &str); 11] = [
    ("", "Service", "services"),
    (GATEWAY_API, "Gateway", "gateways"),
    ("networking.k8s.io", "Ingress", "ingresses"),
    (GATEWAY_API, "ListenerSet", "listenersets"),
    (GATEWAY_API, "HTTPRoute", "httproutes"),
    (GATEWAY_API, "GRPCRoute", "grpcroutes"),
    (GATEWAY_API, "TLSRoute", "tlsroutes"),
    (GATEWAY_API, "TCPRoute", "tcproutes"),
    (GATEWAY_API, "UDPRoute", "udproutes"),
    (DOMAIN, "Router", "routers"),
    (DOMAIN, "ExportedServiceSet", "exportedservicesets"),
];

#[derive(Default, Serialize)]
pub struct Served {
    pub objects: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub subject: Subject,
    pub state: String,
    pub addresses: Vec<String>,
}

/// What tells Fairlead's objects from those of other controllers.
struct Claims {
    classless: bool,
    gateway_classes: Vec<String>,
    /// `None` if the agent serves no Ingresses.
    ingress_classes: Option<IngressClasses>,
    /// The Gateways found so far, by namespace and name.
    gateways: Vec<(String, String)>,
}

pub async fn survey(
    cluster: &Cluster,
    agent: &str,
    arguments: &[String],
    mut live: LiveFindings,
    report: &mut Report,
) -> Result<Served> {
    let scope = cluster.chosen_namespace();
    let (mut claims, mut served) = (Claims::read(cluster, arguments).await?, Served::default());
    let listings =
        futures::future::join_all(KINDS.map(|(group, kind, _)| cluster.list_optional((group, kind), scope))).await;
    for ((_, kind, plural), objects) in KINDS.into_iter().zip(listings) {
        for object in report.permitted(plural, objects)? {
            let subject = Subject::new(kind, &object.namespace().unwrap_or_default(), &object.name_any());
            if !claims.cover(&subject, &object) {
                continue;
            }
            let has_foreign_status = kind == "Ingress" && claims.treatment(&object) == Treatment::ServedWithoutStatus;
            let addresses = if has_foreign_status { Vec::new() } else { addresses(&object.data["status"]) };
            let shown = match kind {
                _ if has_foreign_status => None,
                "Ingress" => {
                    addresses.is_empty().then(|| subject.clone().has(Reason::Pending, "it has no address yet"))
                }
                _ => problem(&subject, &object.data["status"]),
            };
            let otherwise = if kind == "Ingress" && !live.is_complete { "Unknown" } else { READY };
            let state = live.judge(&subject, shown, report).unwrap_or_else(|| otherwise.into());
            served.objects.push(Row { subject, state, addresses });
        }
    }
    for subject in live.remaining() {
        let failure = live.judge(&subject, None, report);
        served.objects.extend(failure.map(|state| Row { subject, state, addresses: Vec::new() }));
    }

    let imports = report.permitted("imports", imports::Report::read(cluster, agent).await)?;
    for import in imports.imports.into_iter().filter(|import| import.state != "NotSelected") {
        let Key { namespace, name } = &Key::parse(&import.service);
        let subject = Subject { tenant: import.exporter, ..Subject::new("Import", namespace, name) };
        let state = if import.state == "Imported" { READY.into() } else { import.state };
        if state != READY {
            let message = Some(import.message).filter(|message| !message.is_empty());
            report.add(
                subject
                    .clone()
                    .has(Reason::parse(&state), message.unwrap_or_else(|| "see `kubectl fairlead imports`".into())),
            );
        }
        served.objects.push(Row { subject, state, addresses: Vec::new() });
    }
    for fault in imports.problems.into_iter().filter(|_| scope.is_none_or(|scope| scope == agent)) {
        report.add(Subject::new("ConfigMap", agent, "service-selector").has(Reason::ImportsHindered, fault));
    }
    Ok(served)
}

impl Claims {
    async fn read(cluster: &Cluster, arguments: &[String]) -> Result<Self> {
        let on = |flag: &str| !arguments.contains(&format!("--{flag}=false"));
        let gateway_classes = async || match cluster.list_optional((GATEWAY_API, "GatewayClass"), None).await {
            // Most who may not read the classes use the chart's.
            Err(error) if exit::is_forbidden(&error) => Ok(vec!["fairlead".into()]),
            classes => {
                let is_ours = |class: &DynamicObject| class.data["spec"]["controllerName"] == GATEWAY_CONTROLLER;
                anyhow::Ok(classes?.into_iter().filter(is_ours).map(|class| class.name_any()).collect())
            }
        };
        Ok(Self {
            classless: on("classless"),
            gateway_classes: if on("gateway-api") { gateway_classes().await? } else { Vec::new() },
            ingress_classes: if on("ingress") { Some(IngressClasses::read(cluster, arguments).await?) } else { None },
            gateways: Vec::new(),
        })
    }

    fn treatment(&self, ingress: &DynamicObject) -> Treatment {
        let Some(classes) = &self.ingress_classes else { return Treatment::NotServed };
        let annotated = ingress.annotations().get(OLD_INGRESS_CLASS).map(String::as_str);
        let class = ingress.data["spec"]["ingressClassName"].as_str().or(annotated);
        // Most who may not read the classes use the chart's.
        let likely = if class == Some("fairlead") { Treatment::Served } else { Treatment::NotServed };
        classes.treatment(class).unwrap_or(likely)
    }

    /// Whether the object is Fairlead's to serve. Gateways must come before what attaches to them.
    fn cover(&mut self, subject: &Subject, object: &DynamicObject) -> bool {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let is_our_gateway = |parent: &Value| {
            let namespace = parent["namespace"].as_str().unwrap_or(&subject.namespace);
            parent["kind"] == "Gateway"
                && self.gateways.iter().any(|(at, name)| at == namespace && parent["name"] == *name)
        };
        match &*subject.kind {
            "Service" => {
                let marked = conditions(status).iter().any(|condition| SERVICE_CONDITIONS.contains(&&*condition.type_));
                let by_default = self.classless && !is_of_hub(object.labels()) && addresses(status).is_empty();
                let wanted = spec["loadBalancerClass"].as_str().map_or(by_default, |class| class == SERVICE_CLASS);
                spec["type"] == "LoadBalancer" && (marked || wanted)
            }
            "Gateway" => {
                let ours = self.gateway_classes.iter().any(|class| spec["gatewayClassName"] == *class);
                self.gateways.extend(ours.then(|| (subject.namespace.clone(), subject.name.clone())));
                ours
            }
            "Ingress" => self.treatment(object) != Treatment::NotServed,
            "ListenerSet" => is_our_gateway(&spec["parentRef"]),
            "Router" | "ExportedServiceSet" => true,
            _ => our_parents(status).next().is_some() || items(&spec["parentRefs"]).any(is_our_gateway),
        }
    }
}

fn problem(subject: &Subject, status: &Value) -> Option<Problem> {
    let judge = |status: &Value, wanted: &[&str]| subject.clone().judged_by(&conditions(status), wanted);
    match &*subject.kind {
        "Service" => judge(status, SERVICE_CONDITIONS),
        "Gateway" | "ListenerSet" => judge(status, &[ACCEPTED, PROGRAMMED]).or_else(|| {
            items(&status["listeners"]).find_map(|listener| {
                let problem = judge(listener, &[ACCEPTED, RESOLVED_REFS, PROGRAMMED])?;
                let name = listener["name"].as_str().unwrap_or_default();
                Some(Problem { message: format!("listener {name}: {}", problem.message), ..problem })
            })
        }),
        "Router" | "ExportedServiceSet" => judge(status, &[ACCEPTED, RESOLVED_REFS, READY]),
        _ if our_parents(status).next().is_none() => judge(&Value::Null, &[]),
        _ => our_parents(status).find_map(|parent| {
            // The agent leaves rules out under a condition of its own, and the hub under a reason of Accepted.
            let dropped = conditions(parent).into_iter().find(|it| match it.type_.as_str() {
                PARTIALLY_INVALID => it.status == "True",
                ACCEPTED => it.reason != Reason::Accepted,
                _ => false,
            });
            judge(parent, &[ACCEPTED, RESOLVED_REFS]).or_else(|| Some(subject.clone().showing(&dropped?)))
        }),
    }
}

fn our_parents(status: &Value) -> impl Iterator<Item = &Value> {
    items(&status["parents"]).filter(|parent| parent["controllerName"] == GATEWAY_CONTROLLER)
}

fn addresses(status: &Value) -> Vec<String> {
    let all = items(&status["loadBalancer"]["ingress"]).chain(items(&status["addresses"]));
    all.filter_map(|it| ["ip", "hostname", "value"].iter().find_map(|key| it[key].as_str())).map(String::from).collect()
}

fn conditions(status: &Value) -> Vec<Condition> {
    Vec::deserialize(&status["conditions"]).unwrap_or_default()
}
