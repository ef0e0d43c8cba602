//! The annotations that route, redirect or change requests and their answers.

use fairlead_api::tenant_cluster::{CompressionPolicy, HstsPolicy};
use fairlead_proto::{Cors, HeaderChanges, PathChange, Reason, Redirect, Replacement, Rule, template, validate};

use super::limits::IdleTimeouts;
use super::reader::{Reader, switch};
use super::{Behaviour, usual_hsts};
use crate::annotations::{Guard, Parsed, values};
use crate::notice::Notice;
use crate::policies::merged;
use crate::sources::ingress::{access, snippets};

pub(super) fn read(reader: &Reader, behaviour: &mut Behaviour) {
    behaviour.ssl_redirect = reader.setting("ssl-redirect", switch);
    behaviour.force_ssl_redirect = reader.is_on("force-ssl-redirect") | reader.forbids_http();
    behaviour.passthrough = reader.guard("ssl-passthrough", switch).unwrap_or_default();
    behaviour.aliases = reader.setting("server-alias", aliases).unwrap_or_default();
    behaviour.use_regex = reader.is_on("use-regex");
    behaviour.rewrite_target = reader.text("rewrite-target").map(str::to_owned);
    let root = |text| validate::path(text).map(|()| text.to_owned()).map_err(|cause| cause.to_string());
    behaviour.app_root = reader.setting("app-root", root).filter(|root| root != "/");
    behaviour.custom_headers = reader.setting("custom-headers", |text| reader.own_object(text));
    behaviour.policies.www_redirect = reader.setting("from-to-www-redirect", switch);
    behaviour.policies.compression = reader.text("compression").and_then(compression);
    behaviour.policies.hsts = hsts(reader);
    behaviour.template = template(reader);

    let rewrites = &mut behaviour.rewrites;
    rewrites.cookie_domain = reader.setting("proxy-cookie-domain", pair).flatten();
    rewrites.cookie_path = reader.setting("proxy-cookie-path", pair).flatten();
    let to = reader.text("proxy-redirect-to").filter(|to| *to != "off");
    let location = |from| match (from, to) {
        // nginx's `default` names its own upstream, which no backend knows.
        ("off" | "default", _) => Ok(None),
        (_, None) => Err("say what replaces it in proxy-redirect-to".into()),
        (from, Some(to)) => replacement(from, to).map(Some),
    };
    rewrites.location = reader.setting("proxy-redirect-from", location).flatten();
}

fn template(reader: &Reader) -> Rule {
    let mut rule = Rule::default();
    reader.edit("upgrade-protocols", &mut rule, |rule, text| values::upgrades(text).map(|all| rule.upgrades = all));
    reader.edit("upstream-vhost", &mut rule, |rule, text| {
        rule.rewrite_host = text.into();
        Ok(())
    });
    reader.edit("x-forwarded-prefix", &mut rule, |rule, text| {
        let set = [("x-forwarded-prefix".to_owned(), text.to_owned())].into();
        rule.request_headers = Some(HeaderChanges { set, ..Default::default() });
        Ok(())
    });
    reader.edit("enable-cors", &mut rule, |rule, text| {
        switch(text)?.then(|| cors(reader)).transpose().map(|cors| rule.cors = cors)
    });
    for (name, usual) in [("permanent-redirect", 301), ("temporal-redirect", 302)] {
        reader.edit(name, &mut rule, |rule, text| {
            let status = reader.text(&format!("{name}-code")).map_or(Ok(usual), str::parse);
            let status = status.map_err(|_| format!("{name}-code must be a number"))?;
            redirect(text).map(|redirect| rule.redirect = Some(Redirect { status, ..redirect }))
        });
    }
    rule
}

fn hsts(reader: &Reader) -> Option<HstsPolicy> {
    let seconds = |text| values::seconds(text).ok_or("use seconds, such as 86400".into());
    let policy = HstsPolicy {
        max_age_seconds: reader.setting("hsts-max-age", seconds),
        include_subdomains: reader.setting("hsts-include-subdomains", switch).or(usual_hsts().include_subdomains),
        preload: reader.setting("hsts-preload", switch),
    };
    reader.setting("hsts", switch).unwrap_or(true).then_some(policy)
}

fn compression(text: &str) -> Option<CompressionPolicy> {
    match switch(text) {
        Ok(is_on) => is_on.then(CompressionPolicy::default),
        Err(_) => Some(CompressionPolicy {
            encodings: Some(values::items(text).map(str::to_owned).collect()),
            content_types: None,
        }),
    }
}

fn aliases(text: &str) -> Parsed<Vec<String>> {
    let names: Vec<_> = values::items(text).map(str::to_ascii_lowercase).collect();
    names.iter().try_for_each(|name| validate::hostname(name)).map_err(|cause| cause.to_string())?;
    Ok(names)
}

/// Reads `off`, or the text to replace and its replacement, which may be in quotes.
fn pair(text: &str) -> Parsed<Option<Replacement>> {
    match &snippets::words(text)?[..] {
        [off] if off == "off" => Ok(None),
        [from, to] => replacement(from, to).map(Some),
        _ => Err("use the text to replace, a space, and its replacement".into()),
    }
}

fn replacement(from: &str, to: &str) -> Parsed<Replacement> {
    if from.starts_with('~') {
        return Err("use plain text, and no regular expression".into());
    }
    Ok(Replacement { from: template::from_nginx(from)?, to: template::from_nginx(to)? })
}

fn redirect(url: &str) -> Parsed<Redirect> {
    let remedy = "use a URL such as https://example.com/path, or https://example.com$request_uri";
    let (scheme, rest) = url.split_once("://").ok_or(remedy)?;
    let (authority, path) = rest.split_at(rest.find(['/', '$']).unwrap_or(rest.len()));
    let (hostname, port) = authority.split_once(':').unwrap_or((authority, "0"));
    let change = |value: &str| Some(PathChange { value: value.into(), prefix: false });
    let path = match path {
        "$request_uri" => None,
        "" => change("/"),
        _ if path.contains('$') || hostname.is_empty() => return Err(remedy.into()),
        _ => change(path),
    };
    let (scheme, hostname) = (scheme.to_ascii_lowercase(), hostname.to_ascii_lowercase());
    // The query may hold a secret, so only `$request_uri` passes it to the other site.
    let (port, drop_query) = (port.parse().map_err(|_| remedy)?, path.is_some());
    Ok(Redirect { status: 0, scheme, hostname, port, path, drop_query })
}

fn cors(reader: &Reader) -> Parsed<Cors> {
    const HEADERS: &str = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,\
                           Range,Authorization";
    let text = |name: &str, usual: &'static str| reader.text(name).unwrap_or(usual);
    let list = |name, usual| values::items(text(name, usual)).map(str::to_owned).collect::<Vec<_>>();
    let origins = list("cors-allow-origin", "*");
    let credentials = switch(text("cors-allow-credentials", "true"));
    let credentials = credentials.map_err(|remedy| format!("for cors-allow-credentials, {remedy}"))?;
    Ok(Cors {
        // A browser sends no credentials to nginx's `*`. Envoy would name the caller instead, and so admit them.
        credentials: credentials && origins.iter().all(|origin| origin != "*"),
        single_label: origins.iter().any(|origin| origin != "*" && origin.contains('*')),
        origins,
        methods: list("cors-allow-methods", "GET,PUT,POST,DELETE,PATCH,OPTIONS")
            .iter()
            .map(|m| m.to_uppercase())
            .collect(),
        headers: list("cors-allow-headers", HEADERS),
        expose_headers: list("cors-expose-headers", ""),
        max_age_seconds: values::seconds(text("cors-max-age", "1728000")).ok_or("cors-max-age must be in seconds")?,
    })
}

/// Adds what the snippets ask for. One that cannot be translated may keep clients out, so it refuses them all.
pub(super) fn read_snippets(reader: &Reader, behaviour: &mut Behaviour, idle: &mut IdleTimeouts) {
    for (name, is_of_host) in [("server-snippet", true), ("configuration-snippet", false)] {
        let Some(text) = reader.text(name) else { continue };
        let guarded = if is_of_host { &mut behaviour.host_guard } else { &mut behaviour.guard };
        let snippet = match snippets::translate(text) {
            Ok(snippet) => snippet,
            Err(cause) => {
                let cause = snippets::refusal(reader.key(name), &cause);
                let ((), closed) = reader.apart(|| reader.close(Reason::AccessControlUnsupported, &cause));
                *guarded = std::mem::take(guarded).and(&closed);
                continue;
            }
        };
        for cause in &snippet.skipped {
            let message =
                format!("A header of {} is not changed, since {cause}. Change it in the backend.", reader.key(name));
            reader.tell(Notice::caution(Reason::IgnoredAnnotations, message));
        }
        let guard = if snippet.refuses() { Guard::of_networks([]) } else { Guard::of_first_match(&snippet.access) };
        behaviour.denies_all |= access::admits_nobody(&guard);
        *guarded = std::mem::take(guarded).and(&guard);

        let (rule, own) = (&mut behaviour.template, snippet.rule);
        rule.request_headers = merged(rule.request_headers.take(), own.request_headers);
        rule.response_headers = merged(rule.response_headers.take(), own.response_headers);
        if !own.rewrite_host.is_empty() {
            rule.rewrite_host = own.rewrite_host;
        }
        if own.status != 0 {
            (rule.status, rule.body, rule.redirect) = (own.status, own.body, None);
        }
        behaviour.rewrites.request.extend(snippet.rewrites.request);
        behaviour.rewrites.response.extend(snippet.rewrites.response);
        behaviour.locations.extend(snippet.locations);

        let policies = &mut behaviour.policies;
        take_setting(&mut policies.max_body_size, snippet.body_bytes.map(|size| size.to_string()), is_of_host);
        take_setting(&mut policies.compression, snippet.compression, is_of_host);
        take_setting(&mut idle.read, snippet.read_seconds, is_of_host);
        take_setting(&mut idle.send, snippet.send_seconds, is_of_host);
    }
}

/// nginx writes the annotations into a location, so they come before a setting of the whole server.
fn take_setting<T>(setting: &mut Option<T>, of_snippet: Option<T>, is_of_host: bool) {
    *setting = if is_of_host { setting.take().or(of_snippet) } else { of_snippet.or(setting.take()) };
}
