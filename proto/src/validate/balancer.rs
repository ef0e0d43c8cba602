//! Load balancers, their listeners and their servers.

use prost::Message;

use super::field::{
    PORTS, distinct, each, families, inside, ip, known, label, optional, origin, present, quoted, source_ranges,
    storable, unless_empty, within,
};
use super::text::lower_case_header;
use super::{Checked, backend, hostname};
use crate::backend::Target;
use crate::server::Mode;
use crate::{
    Addressing, Audience, Backend, Family, Listener, LoadBalancer, Names, Protocol, Server, SourceRanges,
    TrustedProxies, limits, names,
};

/// Checks a load balancer.
pub fn load_balancer(balancer: &LoadBalancer) -> Checked {
    within("its size in bytes", balancer.encoded_len(), 0..=limits::LOAD_BALANCER_BYTES)?;
    origin(present("origin", &balancer.origin)?)?;
    addressing(present("addressing", &balancer.addressing)?).map_err(inside("addressing"))?;

    let audience: Audience = known("the audience", balancer.audience)?;
    unless_empty(&balancer.import_proxy, |name| {
        require!(audience == Audience::Importer, "gateway is only for the audience Importer");
        require!(names::is_dns_subdomain(name), "gateway {} must be the name of a Proxy", quoted(name));
        Ok(())
    })?;

    within("the number of listeners", balancer.listeners.len(), 1..=limits::LISTENERS)?;
    each("listeners", &balancer.listeners, limits::LISTENERS, |one| listener(one, audience))?;
    require!(
        !balancer.through_relay || audience == Audience::Importer,
        "throughRelay is only for the audience Importer"
    );
    each("listeners", &balancer.listeners, limits::LISTENERS, |one| relayed(one, balancer.through_relay))?;
    distinct("listeners", balancer.listeners.iter().map(Listener::key))?;

    source_ranges(balancer.source_ranges.as_ref())?;
    require!(
        !balancer.through_relay || (balancer.source_ranges.is_none() && balancer.affinity_seconds == 0),
        "sourceRanges and affinitySeconds need clients' addresses, which throughRelay hides"
    );
    require!(balancer.names.is_none() || audience == Audience::Public, "names is only for the audience Public");
    optional("names", &balancer.names, hub_names)?;
    optional("trustedProxies", &balancer.trusted_proxies, trusted_proxies)?;
    within("affinitySeconds", balancer.affinity_seconds, 0..=limits::AFFINITY_SECONDS)?;

    let bytes = balancer.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    within("the size of the annotations in bytes", bytes, 0..=limits::ANNOTATION_BYTES)?;
    for key in balancer.annotations.keys() {
        require!(names::is_annotation_key(key), "{} must be a valid annotation key", quoted(key));
    }
    storable(balancer)
}

/// Checks what an object asks of DNS and of the issuer.
pub(crate) fn hub_names(names: &Names) -> Checked {
    each("records", &names.records, limits::LISTED_RECORDS, |name| hostname(name))?;
    each("certificates", &names.certificates, limits::ISSUED_CERTIFICATES, |name| hostname(name))
}

fn trusted_proxies(proxies: &TrustedProxies) -> Checked {
    require!(!proxies.cidrs.is_empty(), "cidrs must list a network");
    source_ranges(Some(&SourceRanges { cidrs: proxies.cidrs.clone() }))?;
    unless_empty(&proxies.header, lower_case_header)
}

fn addressing(addressing: &Addressing) -> Checked {
    families(&addressing.families)?;
    within("the number of requested addresses", addressing.requested.len(), 0..=2)?;
    let requested = addressing.requested.iter().map(|text| ip(text).map(Family::of)).collect::<Result<Vec<_>, _>>()?;
    for family in &requested {
        require!(addressing.families().any(|f| f == *family), "families must include {family}, which is requested");
    }
    distinct("the families of the requested addresses", requested)?;
    require!(
        names::is_label_value(&addressing.share_key),
        "shareKey must be up to 63 letters, digits, '-', '_' or '.'"
    );
    let pool = &addressing.pool;
    require!(pool.is_empty() || names::is_dns_subdomain(pool), "pool {} must be an AddressPool's name", quoted(pool));
    Ok(())
}

fn listener(listener: &Listener, audience: Audience) -> Checked {
    within("port", listener.port, PORTS)?;
    require!(listener.protocol() != Protocol::Unspecified, "protocol must be TCP or UDP");
    within("idleTimeoutSeconds", listener.idle_timeout_seconds, 0..=limits::IDLE_TIMEOUT_SECONDS)?;
    source_ranges(listener.source_ranges.as_ref())?;
    backend::backends(&listener.backends, audience)?;
    listener.upstream.as_ref().map_or(Ok(()), |settings| backend::upstream(settings, listener.protocol()))?;

    // The other audiences reach places that a tenant may use only for what the operator lets it share.
    let is_own = |backend: &Backend| match backend.target {
        Some(Target::NodePort(_) | Target::Tunnel(_)) => true,
        Some(Target::Export(_)) | None => false,
    };
    let only_exports = listener.servers.is_empty() && !listener.backends.iter().any(is_own);
    require!(audience == Audience::Public || only_exports, "only the audience Public may have own backends or servers");
    if listener.servers.is_empty() {
        return Ok(());
    }
    require!(listener.protocol() == Protocol::Tcp, "servers need TCP");
    require!(listener.backends.is_empty(), "a listener must not have both servers and backends");
    each("servers", &listener.servers, limits::SERVERS, server)?;
    let plain = listener.servers.iter().filter(|server| server.mode() == Mode::Http).count();
    require!(plain == 0 || plain == listener.servers.len(), "one port cannot serve both plain HTTP and TLS");
    distinct("the hostnames of the servers", listener.servers.iter().map(|server| format!("{:?}", server.hostname)))
}

/// Checks that a listener fits the way by which its load balancer is reached.
fn relayed(listener: &Listener, through_relay: bool) -> Checked {
    if !through_relay {
        require!(!listener.carries_datagrams, "carriesDatagrams needs throughRelay");
        return Ok(());
    }
    require!(listener.protocol() == Protocol::Tcp, "throughRelay needs TCP; set carriesDatagrams for a UDP port");
    require!(
        matches!(listener.backends[..], [Backend { target: Some(Target::Export(_)), .. }]),
        "throughRelay needs exactly one backend, which is an export"
    );
    require!(
        listener.source_ranges.is_none() && !listener.sends_proxy_headers(),
        "sourceRanges and PROXY headers need clients' addresses, which throughRelay hides"
    );
    require!(!listener.carries_datagrams || listener.upstream.is_none(), "carriesDatagrams takes no upstream settings");
    Ok(())
}

fn server(server: &Server) -> Checked {
    unless_empty(&server.hostname, hostname)?;
    let ends_tls = matches!(known("the mode", server.mode)?, Mode::Https | Mode::TlsTerminate);
    require!(
        ends_tls || (server.certificates.is_empty() && server.client_validation.is_none()),
        "certificates and client validation are only for a server that ends TLS"
    );
    each("certificates", &server.certificates, limits::SERVER_CERTIFICATES, |name| label("the Secret", name))?;
    distinct("certificates", &server.certificates)?;
    let depth = server.client_validation.as_ref().map_or(0, |validation| validation.max_depth);
    within("clientValidation.maxDepth", depth, 0..=limits::CHAIN_DEPTH)?;
    let authorities = server.client_validation.as_ref().map_or("", |validation| &validation.authorities);
    unless_empty(authorities, |name| label("clientValidation.authorities", name))
}
