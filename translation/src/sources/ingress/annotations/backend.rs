//! The annotations that say how backends are chosen and spoken to.

use fairlead_api::tenant_cluster::ErrorPagePolicy;
use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Persistence, Reason, validate};
use fairlead_runtime::Key;

use super::auth::one_of;
use super::reader::{Reader, number, switch};
use super::{Behaviour, UNAVAILABLE};
use crate::annotations::{Parsed, values};
use crate::backend::Client;
use crate::notice::Notice;
use crate::policies::url::Url;

/// How to speak to a backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::sources::ingress) struct BackendSettings {
    pub http2: bool,
    pub grpc: bool,
    /// The TLS to open, if any.
    pub tls: Option<TlsSettings>,
    pub client: Client,
}

/// What `proxy-ssl-*` ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::sources::ingress) struct TlsSettings {
    /// The Secret with the authorities, and perhaps a certificate to present.
    pub secret: Option<Key>,
    pub verifies: bool,
    pub name: Option<String>,
    pub sends_name: bool,
}

/// Where copies of requests go.
#[derive(Debug)]
pub(in crate::sources::ingress) struct Mirror {
    pub url: Url,
    pub host: String,
}

pub(super) fn read(reader: &Reader, behaviour: &mut Behaviour) {
    match speech(reader) {
        Ok(settings) => behaviour.backend = settings,
        Err(()) => behaviour.status = Some(UNAVAILABLE),
    }
    let client = &mut behaviour.backend.client;
    client.algorithm = reader.setting("load-balance", |text| match values::keyword(text) == "ewma" {
        true => Ok(Algorithm::LeastConnections),
        false => values::algorithm(text),
    });
    if let Some(header) = reader.setting("upstream-hash-by", hash_header) {
        (client.hash_header, client.algorithm) = (header, Some(Algorithm::SourceHash));
    }
    behaviour.sessions = sessions(reader);
    behaviour.mirror = mirror(reader);
    behaviour.fallback = reader.setting("default-backend", |text| reader.own_object(text));
    behaviour.policies.error_pages = error_pages(reader, behaviour.fallback.as_ref());
}

/// The protocol and the TLS. After an error, which has its Event, nothing may be sent to a backend.
fn speech(reader: &Reader) -> Result<BackendSettings, ()> {
    let or_503 = |remedy: String| format!("{remedy}. Until then every path answers 503");
    let (http2, has_tls) = reader.essential("backend-protocol", backend_protocol)?.unwrap_or_default();
    let grpc = reader.text("backend-protocol").is_some_and(|text| values::keyword(text).starts_with("grpc"));
    if !has_tls {
        if let Some(key) = reader.first_of(&["proxy-ssl-secret", "proxy-ssl-verify"]) {
            let message =
                format!("The annotation {key} has no effect, since no TLS is opened. Set backend-protocol to HTTPS.");
            reader.tell(Notice::caution(Reason::IgnoredAnnotations, message));
        }
        return Ok(BackendSettings { http2, grpc, ..BackendSettings::default() });
    }
    let on_or_off = |text: &str| {
        one_of(text, [("on", true), ("off", false)]).or_else(|remedy| switch(text).map_err(|_| or_503(remedy)))
    };
    let name = |text: &str| {
        let name = text.to_ascii_lowercase();
        fairlead_proto::names::is_dns_subdomain(&name).then_some(name).ok_or_else(|| or_503("use a DNS name".into()))
    };
    let tls = TlsSettings {
        secret: reader.essential("proxy-ssl-secret", |text| reader.own_object(text).map_err(or_503))?,
        verifies: reader.essential("proxy-ssl-verify", on_or_off)?.unwrap_or_default(),
        name: reader.essential("proxy-ssl-name", name)?,
        sends_name: reader.essential("proxy-ssl-server-name", on_or_off)?.unwrap_or_default(),
    };
    Ok(BackendSettings { http2, grpc, tls: Some(tls), client: Client::default() })
}

/// Reads `backend-protocol`: whether the backend speaks HTTP/2, and whether it does so over TLS.
fn backend_protocol(text: &str) -> Parsed<(bool, bool)> {
    match values::keyword(text).as_str() {
        "http" | "autohttp" => Ok((false, false)),
        "https" => Ok((false, true)),
        "grpc" | "h2c" => Ok((true, false)),
        "grpcs" => Ok((true, true)),
        _ => Err("every path answers 503 until it is HTTP, HTTPS, GRPC or GRPCS".into()),
    }
}

fn hash_header(text: &str) -> Parsed<String> {
    match text.strip_prefix("$http_") {
        Some(header) if !header.contains('$') => values::header_name(&header.replace('_', "-")),
        _ if ["$remote_addr", "$binary_remote_addr"].contains(&text) => Ok(String::new()),
        _ => Err("use $remote_addr, or one header, such as $http_x_user_id".into()),
    }
}

fn sessions(reader: &Reader) -> Option<Persistence> {
    reader.setting("affinity", |text| one_of(text, [("cookie", ())]))?;
    let mut sessions = Persistence { name: "INGRESSCOOKIE".into(), scope: "-".into(), ..Persistence::default() };
    let mut edit = |name, edit: &dyn Fn(&mut Persistence, &str) -> Parsed<()>| {
        let checked = |text| {
            let mut edited = sessions.clone();
            edit(&mut edited, text)?;
            validate::persistence(&edited).map(|()| edited).map_err(|cause| cause.to_string())
        };
        sessions = reader.setting(name, checked).unwrap_or(sessions.clone());
    };
    let lifetime = |sessions: &mut Persistence, text: &str| {
        number(text).map(|seconds| (sessions.lifetime_seconds, sessions.permanent) = (seconds, seconds > 0))
    };
    let same_site = |text: &str| one_of(text, ["Strict", "Lax", "None"].map(|word| (word, word)));
    edit("session-cookie-name", &|sessions, text| {
        sessions.name = text.into();
        Ok(())
    });
    edit("session-cookie-path", &|sessions, text| {
        sessions.cookie_path = text.into();
        Ok(())
    });
    edit("session-cookie-domain", &|sessions, text| {
        sessions.cookie_domain = text.to_ascii_lowercase();
        Ok(())
    });
    edit("session-cookie-samesite", &|sessions, text| same_site(text).map(|word| sessions.same_site = word.into()));
    edit("session-cookie-secure", &|sessions, text| switch(text).map(|secure| sessions.secure = secure));
    edit("session-cookie-expires", &lifetime);
    edit("session-cookie-max-age", &lifetime);
    Some(sessions)
}

fn mirror(reader: &Reader) -> Option<Mirror> {
    let target = |text| {
        let url = Url::parse(text)?;
        let keeps_path = url.path.trim_start_matches('/') == "${request_uri}";
        keeps_path
            .then_some(url)
            .ok_or("a copy keeps its path, so use a URL such as https://test.example.com$request_uri".into())
    };
    let url = reader.setting("mirror-target", target)?;
    let host = reader.text("mirror-host").map_or_else(|| url.authority(), str::to_owned);
    // The body may be what its owner keeps from the mirror.
    reader
        .text("mirror-request-body")
        .is_none_or(|text| text.eq_ignore_ascii_case("on"))
        .then_some(Mirror { url, host })
}

fn error_pages(reader: &Reader, service: Option<&Key>) -> Option<ErrorPagePolicy> {
    let codes = |text| values::items(text).map(number).collect();
    let codes =
        reader.setting("custom-http-errors", codes).filter(|_| !reader.is_on("disable-proxy-intercept-errors"))?;
    if reader.text("default-backend").is_none() {
        let message = format!(
            "The annotation {} has no effect without default-backend. Name the Service that has the pages there.",
            reader.key("custom-http-errors")
        );
        reader.tell(Notice::caution(Reason::InvalidAnnotation, message));
    }
    Some(ErrorPagePolicy {
        service_name: service?.name.to_string(),
        codes,
        use_page_status: Some(true),
        ..Default::default()
    })
}
