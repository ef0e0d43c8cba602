//! Checks the listeners of a Gateway and its ListenerSets: alone, against each other, and their references.

use std::collections::{BTreeSet, HashMap};

use fairlead_api::tenant_cluster::GATEWAY_API;
use fairlead_proto::server::Mode;
use fairlead_proto::{ClientValidation, Protocol, Reason, Server, hostnames, limits, validate};
use fairlead_runtime::Key;
use gateway_api::experimental::gateways::{
    GatewayListeners, GatewayListenersTlsMode, GatewayTlsFrontend, GatewayTlsFrontendDefaultValidation,
    GatewayTlsFrontendDefaultValidationMode,
};

use super::certificates::{Reference, Referrer};
use super::objects::{GATEWAY, ListenerSpec};
use super::route::{Namespaces, ParentListener, RouteKind};
use super::{decode, referent};
use crate::annotations::values;
use crate::engine::JobContext;
use crate::hub_names;
use crate::notice::{Notice, quoted};

/// The TLS option by which a listener asks the hub for its certificate.
const ISSUE_OPTION: &str = "fairlead.dev/issue-certificate";

/// What a listener carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Carries {
    Server(Mode),
    Stream(Protocol),
    Nothing,
}

#[derive(Clone, PartialEq)]
pub(super) struct Listener {
    /// What routes see of the listener.
    pub socket: ParentListener,
    pub carries: Carries,
    /// Why the listener is not accepted.
    pub refusal: Option<Notice>,
    /// Whether the refusal is for a conflict with another listener.
    pub conflicted: bool,
    pub unresolved: Vec<Notice>,
    pub notes: Vec<Notice>,
    /// Whether another listener ends TLS for some of the same names on this port.
    pub overlaps: bool,
    pub certificates: Vec<String>,
    /// The hostnames of those certificates that the hub has issued.
    pub issued: Vec<String>,
    /// The Secrets that the certificates come from.
    pub secrets: Vec<Key>,
    client_validation: Option<ClientValidation>,
}

impl Listener {
    /// Whether traffic can flow through the listener.
    pub fn is_valid(&self) -> bool {
        self.refusal.is_none() && !self.socket.kinds.is_empty() && !(self.ends_tls() && self.certificates.is_empty())
    }

    pub fn protocol(&self) -> Protocol {
        if let Carries::Stream(protocol) = self.carries { protocol } else { Protocol::Tcp }
    }

    /// The listener's server. An invalid listener has one too, so that its hostnames do not fall to a laxer neighbour.
    pub fn server(&self) -> Option<Server> {
        let Carries::Server(mode) = self.carries else { return None };
        (!self.conflicted).then(|| Server {
            hostname: self.socket.hostname.clone(),
            mode: mode.into(),
            certificates: self.certificates.clone(),
            client_validation: self.client_validation.clone(),
        })
    }

    fn ends_tls(&self) -> bool {
        matches!(self.carries, Carries::Server(Mode::Https | Mode::TlsTerminate))
    }

    /// Refuses the listener, and any route that asks for it.
    fn close(&mut self, refusal: Notice) {
        self.socket.closed = true;
        self.refusal = Some(refusal);
    }

    fn read(spec: &ListenerSpec) -> Self {
        let GatewayListeners { name, hostname, port, protocol, tls, allowed_routes } = &spec.fields;
        let passthrough = tls.as_ref().is_some_and(|tls| tls.mode == Some(GatewayListenersTlsMode::Passthrough));
        let (carries, kinds): (_, &[_]) = match protocol.as_str() {
            "HTTP" => (Carries::Server(Mode::Http), &[RouteKind::Http, RouteKind::Grpc]),
            "HTTPS" => (Carries::Server(Mode::Https), &[RouteKind::Http, RouteKind::Grpc]),
            "TLS" if passthrough => (Carries::Server(Mode::TlsPassthrough), &[RouteKind::Tls]),
            "TLS" => (Carries::Server(Mode::TlsTerminate), &[RouteKind::Tls]),
            "TCP" => (Carries::Stream(Protocol::Tcp), &[RouteKind::Tcp]),
            "UDP" => (Carries::Stream(Protocol::Udp), &[RouteKind::Udp]),
            _ => (Carries::Nothing, &[]),
        };
        let mut listener = Self {
            socket: ParentListener {
                name: name.clone(),
                port: port.unsigned_abs(),
                hostname: hostname.clone().unwrap_or_default(),
                kinds: kinds.to_vec(),
                namespaces: Namespaces::Same,
                passthrough,
                asks_for_certificates: false,
                closed: false,
            },
            carries,
            refusal: None,
            conflicted: false,
            unresolved: Vec::new(),
            notes: Vec::new(),
            overlaps: false,
            certificates: Vec::new(),
            issued: Vec::new(),
            secrets: Vec::new(),
            client_validation: None,
        };
        let allowed = allowed_routes.clone().unwrap_or_default();
        let wanted = allowed.kinds.unwrap_or_default();
        if !wanted.is_empty() {
            listener.socket.kinds.clear();
        }
        for one in wanted {
            let is_ours = one.group.as_deref().unwrap_or(GATEWAY_API) == GATEWAY_API;
            match kinds.iter().find(|kind| is_ours && kind.name() == one.kind) {
                Some(kind) if listener.socket.kinds.contains(kind) => {}
                Some(kind) => listener.socket.kinds.push(*kind),
                None => listener.unresolved.push(Notice::warning(
                    Reason::InvalidRouteKinds,
                    format!("A {protocol} listener takes no {}. Remove it from allowedRoutes.kinds.", one.kind),
                )),
            }
        }
        let namespaces = Namespaces::read(&allowed.namespaces, Namespaces::Same);
        match spec.unreadable.clone().map_or(namespaces, Err) {
            Ok(namespaces) => listener.socket.namespaces = namespaces,
            Err(cause) => {
                listener.close(Notice::warning(Reason::UnsupportedValue, format!("This listener is closed: {cause}.")));
            }
        }
        if carries == Carries::Nothing {
            let message = format!("The protocol {} is unknown. Use HTTP, HTTPS, TLS, TCP or UDP.", quoted(protocol));
            listener.close(Notice::warning(Reason::UnsupportedProtocol, message));
        }
        if let Some(Err(cause)) = hostname.as_deref().map(validate::hostname) {
            listener.close(Notice::warning(Reason::UnsupportedValue, format!("This listener is closed: {cause}.")));
            listener.carries = Carries::Nothing;
        }
        let options = tls.iter().flat_map(|tls| &tls.options).flatten().map(|(key, _)| key.as_str());
        let options: Vec<_> = options.filter(|key| *key != ISSUE_OPTION || !listener.ends_tls()).collect();
        if !options.is_empty() {
            let message = format!("The listener {name} has TLS options that have no effect: {}.", options.join(", "));
            listener.notes.push(Notice::caution(Reason::IgnoredOptions, message));
        }
        listener
    }

    /// The reason why the listener cannot have the same port as `other`, if it cannot.
    fn conflict(&self, other: &Self) -> Option<Reason> {
        match (self.carries, other.carries) {
            (Carries::Server(a), Carries::Server(b)) if (a == Mode::Http) == (b == Mode::Http) => {
                (self.socket.hostname == other.socket.hostname).then_some(Reason::HostnameConflict)
            }
            (Carries::Nothing, _) | (_, Carries::Nothing) => None,
            _ => (self.protocol() == other.protocol()).then_some(Reason::ProtocolConflict),
        }
    }

    fn refuse_for(&mut self, reason: Reason, rival: &str) {
        let what =
            if reason == Reason::HostnameConflict { "the same hostname" } else { "a protocol that cannot share it" };
        let message = format!("Port {} is also used by {rival}, with {what}. Change one of them.", self.socket.port);
        self.close(Notice::warning(reason, message));
        self.conflicted = true;
    }
}

/// Takes in the listeners of a Gateway, and then those of each ListenerSet in order of precedence.
pub(super) struct Merger<'a, 'p> {
    cx: &'a JobContext<'p>,
    gateway: &'a Key,
    frontend: Option<&'a GatewayTlsFrontend>,
    /// The hostnames that lead to the Gateway.
    records: &'a [String],
    /// For each port, the listeners that later ones must not conflict with, and the kinds of their owners.
    accepted: HashMap<u32, Vec<(Listener, &'static str)>>,
    count: usize,
}

impl<'a, 'p> Merger<'a, 'p> {
    pub fn new(
        cx: &'a JobContext<'p>,
        gateway: &'a Key,
        frontend: Option<&'a GatewayTlsFrontend>,
        records: &'a [String],
    ) -> Self {
        Self { cx, gateway, frontend, records, accepted: HashMap::new(), count: 0 }
    }

    /// Adds one owner's listeners. An earlier owner wins a conflict, and within one owner nobody does.
    pub fn add(&mut self, kind: &'static str, owner: &Key, specs: &[ListenerSpec]) -> Vec<Listener> {
        let mut listeners: Vec<_> = specs.iter().map(Listener::read).collect();
        for listener in &mut listeners {
            let mut earlier = self.accepted.get(&listener.socket.port).into_iter().flatten();
            if let Some((reason, kind)) = earlier.find_map(|(other, kind)| Some((listener.conflict(other)?, kind))) {
                // The owner's name would tell the users of one namespace about another.
                listener.refuse_for(reason, if *kind == GATEWAY { "the Gateway" } else { "an older ListenerSet" });
            } else if self.count >= limits::LISTENERS {
                let message = format!("A Gateway has at most {} listeners. Use another Gateway.", limits::LISTENERS);
                listener.close(Notice::warning(Reason::TooManyListeners, message));
                listener.carries = Carries::Nothing;
            } else {
                self.count += 1;
            }
        }
        let contenders: Vec<_> = listeners.iter().filter(|listener| !listener.conflicted).cloned().collect();
        for (listener, spec) in listeners.iter_mut().zip(specs) {
            let ParentListener { name, port, .. } = listener.socket.clone();
            let mut siblings = contenders.iter().filter(|other| other.socket.port == port && other.socket.name != name);
            let rival = siblings.find_map(|other| Some((listener.conflict(other)?, &other.socket.name)));
            if let Some((reason, rival)) = rival.filter(|_| !listener.conflicted) {
                listener.refuse_for(reason, &format!("the listener {rival}"));
            }
            if listener.ends_tls() && spec.unreadable.is_none() {
                self.secure(listener, &spec.fields, kind, owner);
            }
        }
        for listener in contenders {
            self.accepted.entry(listener.socket.port).or_default().push((listener, kind));
        }
        listeners
    }

    /// Notes the overlaps of hostnames, once every listener is in.
    pub fn mark_overlaps(&self, listeners: &mut [Listener]) {
        for listener in listeners.iter_mut().filter(|listener| listener.ends_tls() && !listener.conflicted) {
            let own = &listener.socket.hostname;
            let others = self.accepted.get(&listener.socket.port).into_iter().flatten();
            let mut names = others.filter(|(other, _)| other.ends_tls()).map(|(other, _)| &other.socket.hostname);
            listener.overlaps = names.any(|other| other != own && hostnames::intersection(own, other).is_some());
        }
    }

    /// Gives a listener the hub's certificate for its hostname or, if it has none, for those of the Gateway.
    fn issue(&self, listener: &mut Listener) -> Result<(), Notice> {
        let own = std::slice::from_ref(&listener.socket.hostname);
        let hosts = if own[0].is_empty() { self.records } else { own };
        if hosts.is_empty() {
            let message = "A certificate needs a name. Give the listener a hostname, or the Gateway the annotation \
                           fairlead.dev/hostname.";
            return Err(Notice::warning(Reason::InvalidCertificateRef, message));
        }
        let issued = hosts.iter().map(|host| hub_names::certificate_for(hub_names::settings(self.cx), host));
        let issued = issued.collect::<Result<BTreeSet<_>, _>>()?;
        listener.issued.extend(issued.into_iter().filter(|_| listener.refusal.is_none()));
        listener.certificates.extend(listener.issued.iter().map(|it| fairlead_proto::hub_names::certificate(it)));
        Ok(())
    }

    fn secure(&self, listener: &mut Listener, fields: &GatewayListeners, kind: &'static str, owner: &Key) {
        let cx = self.cx;
        if let Some(validation) = self.frontend.and_then(|frontend| validation(frontend, fields.port)) {
            let sends = listener.refusal.is_none();
            listener.socket.asks_for_certificates = true;
            let references = validation.ca_certificate_refs.iter().map(|one| Reference {
                group: &one.group,
                kind: &one.kind,
                namespace: one.namespace.as_deref(),
                name: &one.name,
            });
            let gateway = Referrer { cx, kind: GATEWAY, namespace: &self.gateway.namespace, sends };
            match gateway.authorities(references, Reason::InvalidCACertificateKind, &mut listener.unresolved) {
                Some(authorities) => {
                    let optional = is_insecure(&validation);
                    listener.client_validation =
                        sends.then_some(ClientValidation { authorities, optional, ..Default::default() });
                }
                None => {
                    let message = "No authority for clients' certificates can be used. See ResolvedRefs.";
                    listener.refusal.get_or_insert(Notice::warning(Reason::NoValidCACertificate, message));
                }
            }
        }
        let references: Vec<_> = fields.tls.iter().flat_map(|tls| &tls.certificate_refs).flatten().collect();
        let option = fields.tls.iter().flat_map(|tls| &tls.options).find_map(|options| options.get(ISSUE_OPTION));
        let issues = option.map_or(Ok(false), |value| {
            values::switch(value)
                .map_err(|remedy| format!("The TLS option {ISSUE_OPTION} cannot be {}: {remedy}.", quoted(value)))
        });
        let fault = match (issues, references.is_empty()) {
            (Ok(true), true) => self.issue(listener).err().map(|fault| fault.message),
            (Ok(false), true) => Some("Name a Secret in tls.certificateRefs.".to_owned()),
            (Err(fault), true) => Some(fault),
            (Ok(false), false) => None,
            (_, false) => {
                let message = format!(
                    "The listener {} names a Secret, so {ISSUE_OPTION} has no effect. Remove one.",
                    fields.name
                );
                listener.notes.push(Notice::caution(Reason::IgnoredOptions, message));
                None
            }
        };
        listener.unresolved.extend(fault.map(|fault| Notice::warning(Reason::InvalidCertificateRef, fault)));
        let owner = Referrer { cx, kind, namespace: &owner.namespace, sends: listener.refusal.is_none() };
        for one in references {
            let reference = Reference::to_secret([&one.group, &one.kind, &one.namespace], &one.name);
            match owner.certificate(&reference, Reason::InvalidCertificateRef) {
                Ok(name) if owner.sends && !listener.certificates.contains(&name) => {
                    listener.certificates.push(name);
                    listener.secrets.push(referent(owner.namespace, reference.namespace, reference.name));
                }
                Ok(_) => {}
                Err(fault) => listener.unresolved.push(fault),
            }
        }
    }
}

/// Whether any port serves clients whose certificates are not valid.
pub(super) fn falls_back(frontend: &GatewayTlsFrontend) -> bool {
    let ports = frontend.per_port.iter().flatten().filter_map(|one| validation(frontend, one.port));
    frontend.default.validation.clone().into_iter().chain(ports).any(|validation| is_insecure(&validation))
}

fn is_insecure(validation: &GatewayTlsFrontendDefaultValidation) -> bool {
    validation.mode == Some(GatewayTlsFrontendDefaultValidationMode::AllowInsecureFallback)
}

fn validation(frontend: &GatewayTlsFrontend, port: i32) -> Option<GatewayTlsFrontendDefaultValidation> {
    match frontend.per_port.iter().flatten().find(|one| one.port == port) {
        // The default has no authorities, and so admits nobody.
        Some(one) => one.tls.validation.as_ref().map(|validation| decode::recast(validation).unwrap_or_default()),
        None => frontend.default.validation.clone(),
    }
}
