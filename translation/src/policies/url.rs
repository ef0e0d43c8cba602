//! The URL of an auth server or a request mirror, and the destination that leads there from inside the tenant.

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::destination::HttpVersion;
use fairlead_proto::{BackendTls, Destination, Protocol, Reason, names, template, validate};
use fairlead_runtime::Key;

use crate::annotations::Guard;
use crate::backend::{Client, Traffic};
use crate::cache::ContentKind;
use crate::engine::JobContext;
use crate::notice::{Notice, quoted};
use crate::{backend, tls};

/// A URL whose host and path are templates.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url {
    /// `None` for the request's own scheme.
    pub is_https: Option<bool>,
    /// A name in lower case, or a variable.
    pub host: String,
    pub port: Option<u16>,
    /// The path and the query. It starts with `/`.
    pub path: String,
}

/// The way to a URL.
pub(crate) struct Reached {
    pub destination: Destination,
    /// The guard of the Service there, which holds for whatever sends to it.
    pub guard: Guard,
    pub notices: Vec<Notice>,
}

impl Url {
    /// Reads a URL that may have nginx's variables. The error is a clause, and does not quote a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "the URL must be like http://NAME.NAMESPACE.svc:8080/path or https://auth.example.com/path";
        let text = template::from_nginx(text.trim())?;
        let (scheme, rest) = text.split_once("://").ok_or(FORM)?;
        let is_https = match scheme.to_ascii_lowercase().as_str() {
            "http" => Some(false),
            "https" => Some(true),
            "${scheme}" => None,
            _ => return Err(FORM.into()),
        };
        let rest = rest.split('#').next().unwrap_or_default();
        let end = ["/", "?", "${request_uri}", "${uri}"].iter().filter_map(|start| rest.find(start)).min();
        let (authority, path) = rest.split_at(end.unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("the URL must have no user or password, so send those in a header".into());
        }
        let (host, port) = authority.split_once(':').map_or((authority, None), |(host, port)| (host, Some(port)));
        let port = port.map(|port| port.parse().ok().filter(|port| *port > 0).ok_or(FORM)).transpose()?;
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        if !["${host}", "${http_host}"].contains(&&*host) && !names::is_dns_subdomain(&host) {
            return Err(format!("the host {} must be a name, with no variable in it", quoted(&host)));
        }
        let path = if path.starts_with(['/', '$']) { path.to_owned() } else { format!("/{path}") };
        Ok(Self { is_https, host, port, path })
    }

    /// Whether the host is whichever the request has.
    pub fn has_request_host(&self) -> bool {
        self.host.starts_with('$')
    }

    /// The Host to send, as a template.
    pub fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }
}

/// The way to a Service of this cluster, or to an outside name. A name with no dot is a Service in `namespace`.
pub(crate) fn reach(
    cx: &JobContext,
    namespace: &str,
    url: &Url,
    authorities: Option<(ContentKind, Key)>,
) -> Result<Reached, Notice> {
    let Some(is_https) = url.is_https.filter(|_| !url.has_request_host()) else {
        let message = "Its URL takes the host or the scheme from the request, and nothing here serves that URL. Name \
                       the Service, as in http://NAME.NAMESPACE.svc:PORT/PATH.";
        return Err(Notice::warning(Reason::BackendNotFound, message));
    };
    let port = url.port.unwrap_or(if is_https { 443 } else { 80 });
    let own = (!url.host.contains('.')).then(|| Key::new(namespace, &*url.host));
    let service = own.or_else(|| backend::service_named(cx, &url.host));
    let mut reached = match &service {
        Some(service) => {
            let wanted = PortRef::Number(port.into());
            let resolved = backend::resolve(cx, service, wanted, Protocol::Tcp, &Client::default(), Traffic::Copies)?;
            let notices = resolved.notices.into_iter().chain(resolved.outage).collect();
            Reached { destination: resolved.destination, guard: backend::guard(cx, service), notices }
        }
        None => {
            let destination = backend::outside::resolve(cx, &url.host, port)?;
            let notices = backend::tunnel::outage(cx, &destination.backends).into_iter().collect();
            Reached { destination, guard: Guard::default(), notices }
        }
    };
    let destination = &mut reached.destination;
    // As nginx does, whatever else the port speaks.
    destination.set_http_version(HttpVersion::Http1);
    if is_https {
        let unusable = |cause: tls::Unusable| Notice::warning(Reason::InvalidCertificate, cause.to_string());
        let trusted =
            authorities.as_ref().map(|first| tls::authorities(cx, first, &[])).transpose().map_err(unusable)?;
        destination.tls = Some(BackendTls {
            server_name: url.host.clone(),
            // Few Services have a certificate from a public authority, and the way to one stays within the cluster.
            unverified: trusted.is_none() && service.is_some(),
            authorities: trusted.unwrap_or_default(),
            ..BackendTls::default()
        });
    }
    let settings = format!("{:?}", destination.tls.as_ref().map(|tls| (&tls.server_name, &tls.authorities)));
    backend::vary(destination, &names::hashed("url", &settings));
    validate::destination(destination).map_err(super::invalid)?;
    Ok(reached)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_into_its_parts() {
        let parts = |text| Url::parse(text).map(|url| (url.is_https, url.authority(), url.path)).unwrap();
        assert_eq!(parts(" HTTPS://Auth.Example.com. "), (Some(true), "auth.example.com".into(), "/".into()));
        assert_eq!(parts("http://a.b.svc:81?x=$uri#y"), (Some(false), "a.b.svc:81".into(), "/?x=${uri}".into()));
        assert_eq!(parts("$scheme://$host$request_uri"), (None, "${host}".into(), "${request_uri}".into()));
    }

    #[test]
    fn a_client_cannot_choose_a_part_of_the_host() {
        for text in
            ["auth", "ftp://a/", "http://$http_x_to/", "http://a.$host/", "http://a:0/", "http://u:p@a/", "http://"]
        {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }
}
