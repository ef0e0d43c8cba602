//! Finds the Service and the port that a reference comes to, through any ExternalName Services on the way.
//!
//! An ExternalName is either an alias of another Service of this cluster, or an outside name that the connector dials.

use fairlead_api::tenant_cluster::{PortRef, Unresolved, allows_external_name, carried_port, find_port};
use fairlead_proto::{Port, Protocol, Reason, names};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::cache::Service;
use crate::engine::Reader;
use crate::notice::{Notice, quoted};

/// The most aliases that one reference may pass.
const ALIASES: usize = 4;

/// Where a reference leads.
pub(crate) struct Located<'a> {
    /// The aliases on the way, the one that was named first.
    pub aliases: Vec<(Key, &'a Service)>,
    /// The name of the port on each of `aliases` that lists it.
    pub alias_ports: Vec<Option<&'a str>>,
    /// The Service that has the pods, or the outside name.
    pub key: Key,
    pub service: &'a Service,
    /// The port of `service`. An outside name need not list it.
    pub port: ServicePort,
    pub carried: Port,
}

/// The Service `key`, and each Service that it is an alias of, as far as those exist.
pub(super) fn chain<'a>(cx: &Reader<'a>, key: &Key) -> Vec<(Key, &'a Service)> {
    let read = |key: Key| cx.service(&key).map(|service| (key, &service.value));
    let next = |(_, service): &(Key, &Service)| read(aliased(cx, service)?);
    std::iter::successors(read(key.clone()), next).take(ALIASES + 1).collect()
}

/// Whether `key` is the Service by which pods reach the API server.
pub(crate) fn is_api_server(key: &Key) -> bool {
    (&*key.namespace, &*key.name) == ("default", "kubernetes")
}

/// The number in a port's `targetPort`. On an ExternalName it is the port to dial, as it is for ingress-nginx.
pub(crate) fn target_number(port: &ServicePort) -> Option<u16> {
    match port.target_port.as_ref()? {
        IntOrString::Int(number) => u16::try_from(*number).ok().filter(|number| *number > 0),
        IntOrString::String(_) => None,
    }
}

/// Follows a reference to a port of the Service `named`.
pub(crate) fn locate<'a>(
    cx: &Reader<'a>,
    named: &Key,
    wanted: PortRef,
    protocol: Protocol,
) -> Result<Located<'a>, Notice> {
    let not_found = |message: String| Notice::warning(Reason::BackendNotFound, message);
    let mut aliases = chain(cx, named);
    let Some((key, service)) = aliases.pop() else {
        cx.note_missing_port(named, wanted, protocol);
        return Err(not_found(Unresolved::NoService.explain(named, wanted, protocol)));
    };
    let unfollowed = aliased(cx, service);
    // A companion lacks its original's policies, so an alias of it would get around them.
    let is_off_limits = is_api_server(&key) || service.of_hub || service.companion_of.is_some();
    if !aliases.is_empty() && is_off_limits || unfollowed.iter().any(is_api_server) {
        let message = format!(
            "The Service {named} is an alias of {}, which Fairlead never publishes that way. Name another Service.",
            unfollowed.unwrap_or(key)
        );
        return Err(Notice::warning(Reason::RefNotPermitted, message));
    }
    if let Some(next) = unfollowed {
        cx.note_missing_port(&next, wanted, protocol);
        return Err(not_found(match aliases.len() {
            ALIASES => {
                format!("The Service {named} leads through over {ALIASES} aliases. Name the last Service itself.")
            }
            _ => format!("The Service {key} is an alias of {next}, which does not exist. Correct its externalName."),
        }));
    }

    // What the next Service's port may be called, the likeliest first.
    let (mut candidates, mut app_protocol, mut alias_ports) = (vec![wanted], None, Vec::new());
    for (_, alias) in &aliases {
        let listed = candidates.iter().find_map(|wanted| listed_port(alias, *wanted, protocol));
        alias_ports.push(listed.and_then(|(listed, _)| listed.name.as_deref()));
        if let Some((listed, port)) = listed {
            let numbers = target_number(listed).into_iter().chain([port.number]);
            candidates = numbers.map(|number| PortRef::Number(number.into())).collect();
            app_protocol = listed.app_protocol.clone().or(app_protocol);
        }
    }
    let found = match service.external_name() {
        Some(name) => {
            check_outside_name(cx, &key, name)?;
            candidates.first().and_then(|wanted| outside_port(service, *wanted, protocol))
        }
        None => {
            let find = |wanted: &PortRef| find_port(&service.spec, *wanted, protocol).ok();
            candidates.iter().find_map(find).map(|(found, carried)| (found.clone(), carried))
        }
    };
    let Some((mut port, carried)) = found else {
        let lacking = *candidates.last().unwrap_or(&wanted);
        cx.note_missing_port(&key, lacking, protocol);
        return Err(not_found(Unresolved::NoPort.explain(&key, lacking, protocol)));
    };
    port.app_protocol = port.app_protocol.or(app_protocol);
    Ok(Located { aliases, alias_ports, key, service, port, carried })
}

/// The Service of this cluster that an ExternalName names.
fn aliased(cx: &Reader, service: &Service) -> Option<Key> {
    service_named(cx, service.external_name()?)
}

/// The Service of this cluster that has the DNS name `name`, whether or not it exists.
pub(crate) fn service_named(cx: &Reader, name: &str) -> Option<Key> {
    let name = name.to_ascii_lowercase();
    let labels: Vec<_> = name.trim_end_matches('.').splitn(4, '.').collect();
    let [service, namespace, "svc", domain @ ..] = &labels[..] else { return None };
    let own_domain = cx.options().tunnel.cluster_domain.trim_matches('.');
    let is_ours = domain.iter().all(|domain| domain.eq_ignore_ascii_case(own_domain));
    (is_ours && names::is_dns_label(service) && names::is_dns_label(namespace)).then(|| Key::new(*namespace, *service))
}

fn check_outside_name(cx: &Reader, key: &Key, name: &str) -> Result<(), Notice> {
    if allows_external_name(&cx.options().tunnel.external_names, name) {
        return Ok(());
    }
    let message = format!(
        "The Service {key} is an ExternalName for {}, which the connectors may not dial. Ask the cluster's admin to add \
         it to connector.externalNames in the agent's chart. For a Service of this cluster, write NAME.NAMESPACE.svc.",
        quoted(name)
    );
    Err(Notice::warning(Reason::ExternalNameNotAllowed, message))
}

fn listed_port<'a>(service: &'a Service, wanted: PortRef, protocol: Protocol) -> Option<(&'a ServicePort, Port)> {
    let carried = service.ports().iter().filter_map(|listed| Some((listed, carried_port(listed)?)));
    carried.filter(|(_, port)| port.protocol == protocol).find(|(listed, port)| match wanted {
        PortRef::Number(number) => number == u32::from(port.number),
        PortRef::Name(name) => listed.name.as_deref() == Some(name),
    })
}

/// The port of an outside name. Kubernetes gives its list of ports no meaning, so any number will do.
fn outside_port(service: &Service, wanted: PortRef, protocol: Protocol) -> Option<(ServicePort, Port)> {
    if let Some((listed, port)) = listed_port(service, wanted, protocol) {
        return Some((listed.clone(), port));
    }
    let PortRef::Number(number) = wanted else { return None };
    let number = u16::try_from(number).ok().filter(|number| *number > 0)?;
    let port = ServicePort { port: number.into(), protocol: Some(protocol.as_str_name().into()), ..Default::default() };
    Some((port, Port { number, protocol }))
}
