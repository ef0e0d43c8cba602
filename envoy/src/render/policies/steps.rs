//! The script of the policies, and the steps that a route gives it.
//!
//! A step is a list: the name of a function in `request.lua` or `response.lua`, and then its arguments. They are data,
//! so no text of a tenant's is ever run.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use envoy_types::pb::envoy::config::core::v3::{ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::{Lua, LuaPerRoute, lua_per_route};
use envoy_types::pb::google::protobuf::{Any, Value};
use fairlead_proto::filters::FilterRef;
use fairlead_proto::{ClientValidation, HeaderRewrites, Replacement};
use prost::Name;

use super::ClusterOf;
use crate::Resource;
use crate::render::filters::script::{self, Argument, list};
use crate::render::routes::spellings::network_bits;
use crate::render::wire::{any, from_hub};
use crate::resource::Kind;

/// The name under which listeners have the script, and that of its resource.
pub const SCRIPT: &str = "policies";

/// The authorities with which the connection's server checks clients' certificates. The header does not leave Envoy.
pub const AUTHORITIES_HEADER: &str = "x-fairlead-authorities";

/// The headers in which ingress-nginx tells a backend of a client's certificate.
const CERTIFICATE_HEADERS: [&str; 4] =
    ["ssl-client-cert", "ssl-client-issuer-dn", "ssl-client-subject-dn", "ssl-client-verify"];

/// The value of [`AUTHORITIES_HEADER`] on the connections of a server with `validation`.
pub fn authorities(validation: &ClientValidation) -> String {
    format!("{} {}", validation.authorities, if validation.optional { "optional" } else { "required" })
}

/// How a listener gets the script. It only names it, since each filter chain would otherwise hold a copy.
pub fn script_on_listener() -> ExtensionConfigSource {
    ExtensionConfigSource { config_source: from_hub(), type_urls: vec![Lua::type_url()], ..Default::default() }
}

/// The script, which is one resource for all tenants.
pub fn script_resource() -> Resource {
    const SOURCE: &str = concat!(
        include_str!("../filters/address.lua"),
        include_str!("template.lua"),
        include_str!("call.lua"),
        include_str!("request.lua"),
        include_str!("response.lua"),
    );
    static RESOURCE: LazyLock<Resource> = LazyLock::new(|| {
        let config =
            TypedExtensionConfig { name: SCRIPT.into(), typed_config: Some(script::on_demand(SCRIPT, SOURCE)) };
        Resource::new(Kind::Filter, &SCRIPT.into(), &config)
    });
    RESOURCE.clone()
}

/// The script's settings for a route, if any of `policies` needs the script.
pub fn on_route(policies: &[FilterRef], cluster: ClusterOf) -> Option<Any> {
    let (request, response) = (request_steps(policies, cluster), response_steps(policies, cluster));
    (!request.is_empty() || !response.is_empty()).then(|| {
        let filter_context = Some(script::settings(list![request, response]));
        any(&LuaPerRoute {
            r#override: Some(lua_per_route::Override::Name(SCRIPT.into())),
            filter_context,
            ..Default::default()
        })
    })
}

/// The steps for a request, in order. What is cheap comes first, and a rate limit also counts what fails a proof.
fn request_steps(policies: &[FilterRef], cluster: ClusterOf) -> Vec<Value> {
    let (mut identity, mut any_of) = (Vec::<&str>::new(), None);
    let [mut certificates, mut limits, mut tokens, mut proofs, mut changes] = [(); 5].map(|()| Vec::new());
    for policy in policies {
        let called = policy.destination().map(|name| cluster(name)).unwrap_or_default();
        match policy {
            FilterRef::ClientCertificate(it) => {
                identity.extend(CERTIFICATE_HEADERS);
                let mode = it.mode().as_str_name();
                certificates.push(list!["certificate", mode, it.authorities, it.forward, it.error_url]);
            }
            FilterRef::RateLimit(it) => {
                limits.push(list!["limit", called, it.by_client, it.by_header, networks(&it.exempt)]);
            }
            FilterRef::Jwt(it) => {
                identity.extend(it.identity_headers.iter().map(String::as_str));
                tokens.push(list!["token", called, it.header, it.cookie, it.identity_headers]);
            }
            FilterRef::BasicAuth(it) => {
                let realm = it.realm.replace('\\', r"\\").replace('"', "\\\"");
                proofs.insert(0, list!["password", called, it.file, format!("Basic realm=\"{realm}\"")]);
                // As in nginx, the backend does not get the password.
                changes.push(list!["remove_password"]);
            }
            FilterRef::AuthRequest(it) => {
                identity.extend(it.identity_headers.iter().map(String::as_str));
                let method = if it.method.is_empty() { "GET" } else { &it.method };
                let target = list![called, method, it.host, it.path, pairs(&it.headers)];
                proofs.push(list!["ask", target, it.identity_headers, it.sign_in_url, it.always_set_cookie]);
            }
            FilterRef::ExternalAuth(it) => identity.extend(it.identity_headers.iter().map(String::as_str)),
            FilterRef::SatisfyAny(it) => any_of = Some(networks(&it.exempt)),
            FilterRef::HeaderRewrites(it) if !it.request.is_empty() => changes.push(list!["set", pairs(&it.request)]),
            _ => {}
        }
    }
    if let Some(exempt) = any_of.filter(|_| !proofs.is_empty()) {
        proofs = vec![list!["any_of", exempt, proofs]];
    }
    // These are credentials, which the auth server must see. Its answer then replaces them.
    identity.retain(|name| !["authorization", "cookie"].contains(name));
    let identity: Vec<_> = identity.into_iter().map(|name| name.replace('_', "-")).collect();
    let removal = (!identity.is_empty()).then(|| list!["remove", identity]);
    removal.into_iter().chain([certificates, limits, tokens, proofs, changes].into_iter().flatten()).collect()
}

/// The steps for a response, in order. A page comes first, so that the other steps change its headers too.
fn response_steps(policies: &[FilterRef], cluster: ClusterOf) -> Vec<Value> {
    let mut steps = Vec::new();
    for policy in policies {
        match policy {
            FilterRef::ErrorPages(it) => {
                let statuses: String = it.statuses.iter().map(|status| format!("{status} ")).collect();
                let (called, path) = (cluster(&it.destination), if it.path.is_empty() { "/" } else { &it.path });
                steps.insert(0, list!["page", called, statuses, path, pairs(&it.headers), it.takes_status]);
            }
            FilterRef::HeaderRewrites(it) => steps.extend(rewrites(it)),
            _ => {}
        }
    }
    steps
}

fn rewrites(settings: &HeaderRewrites) -> impl Iterator<Item = Value> {
    let HeaderRewrites { request: _, response, location, cookie_domain, cookie_path } = settings;
    let replacements = [("location", location), ("cookie_domain", cookie_domain), ("cookie_path", cookie_path)];
    let step =
        |(name, replacement): (&str, &Option<Replacement>)| replacement.as_ref().map(|it| list![name, it.from, it.to]);
    let set = (!response.is_empty()).then(|| list!["set", pairs(response)]);
    replacements.into_iter().filter_map(step).chain(set)
}

fn pairs(map: &BTreeMap<String, String>) -> Vec<Value> {
    map.iter().map(|(name, value)| list![name, value]).collect()
}

fn networks(cidrs: &[String]) -> Vec<String> {
    cidrs.iter().filter_map(|cidr| cidr.parse().ok()).map(network_bits).collect()
}
