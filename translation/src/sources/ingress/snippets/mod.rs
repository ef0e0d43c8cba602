//! Translates the snippets that use only common, harmless directives. Each error is a clause.

mod headers;
mod location;
mod syntax;

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::CompressionPolicy;
use fairlead_proto::{HeaderRewrites, Rule, template, validate};
use ipnet::IpNet;

pub(super) use self::location::Location;
use self::syntax::Directive;
pub(super) use self::syntax::words;
use crate::annotations::{Parsed, guard, values};
use crate::notice::quoted;
use crate::policies::limits::bytes;

/// Directives about nginx's own buffers, connections and logs. Requests are served as they should be without them.
const NEEDLESS: [&str; 28] = [
    "access_log",
    "chunked_transfer_encoding",
    "client_body_buffer_size",
    "client_body_timeout",
    "client_header_buffer_size",
    "client_header_timeout",
    "grpc_connect_timeout",
    "gzip_comp_level",
    "gzip_min_length",
    "gzip_proxied",
    "gzip_vary",
    "ignore_invalid_headers",
    "keepalive_requests",
    "keepalive_timeout",
    "large_client_header_buffers",
    "log_not_found",
    "proxy_buffer_size",
    "proxy_buffering",
    "proxy_buffers",
    "proxy_busy_buffers_size",
    "proxy_cache_bypass",
    "proxy_connect_timeout",
    "proxy_http_version",
    "proxy_max_temp_file_size",
    "proxy_request_buffering",
    "send_timeout",
    "server_tokens",
    "underscores_in_headers",
];

/// What one snippet, or one of its locations, asks for.
#[derive(Debug, Default)]
pub(super) struct Snippet {
    /// The changes to headers, and the answer if the snippet has a `return`.
    pub rule: Rule,
    /// The headers whose values have variables.
    pub rewrites: HeaderRewrites,
    /// Each `allow` and `deny`, in order, with whether it allows.
    pub access: Vec<(bool, IpNet)>,
    pub body_bytes: Option<u64>,
    pub read_seconds: Option<u32>,
    pub send_seconds: Option<u32>,
    pub compression: Option<CompressionPolicy>,
    pub locations: Vec<Location>,
    /// Why some changes to an answer's headers are left out. They keep no client out, so the rest is served.
    pub skipped: Vec<String>,
}

pub(super) fn translate(text: &str) -> Parsed<Snippet> {
    Snippet::of(&syntax::parse(text)?)
}

/// The headers that an `auth-snippet` sets for the auth server, with their variables as nginx writes them.
pub(super) fn auth_headers(text: &str) -> Parsed<BTreeMap<String, String>> {
    let mut headers = BTreeMap::new();
    for Directive { words, block } in syntax::parse(text)? {
        match &words[..] {
            [directive, name, value] if directive == "proxy_set_header" => {
                if !headers::is_of_connection(name) {
                    headers.insert(name.to_ascii_lowercase(), value.clone());
                }
            }
            [directive, ..] if block.is_none() && NEEDLESS.contains(&directive.as_str()) => {}
            _ => return Err(unknown(&words)),
        }
    }
    Ok(headers)
}

/// Why the snippet in the annotation `key` refuses every client, and the remedy.
pub(super) fn refusal(key: &str, cause: &str) -> String {
    format!(
        "the annotation {key} cannot be translated and may restrict access: {cause}. Do that in the backend or with \
         another annotation, and then take it out of the snippet."
    )
}

fn unknown(words: &[String]) -> String {
    format!("Fairlead has nothing for {}", quoted(&words.join(" ")))
}

impl Snippet {
    fn of(directives: &[Directive]) -> Parsed<Self> {
        let mut snippet = Self::default();
        for Directive { words, block } in directives {
            let arguments: Vec<_> = words.iter().map(String::as_str).collect();
            let is_known = match (&arguments[..], block) {
                (["location", pattern @ ..], Some(block)) => {
                    let mut inner = Self::of(block)?;
                    snippet.skipped.append(&mut inner.skipped);
                    snippet.locations.push(Location::new(pattern, inner)?);
                    true
                }
                ([name, arguments @ ..], None) => {
                    snippet.apply(name, arguments)? || snippet.change_headers(name, arguments)?
                }
                _ => false,
            };
            if !is_known {
                return Err(unknown(words));
            }
        }
        let mut rule = snippet.rule.clone();
        rule.filters.push(snippet.rewrites.clone().into());
        validate::rule(&rule).map(|()| snippet).map_err(|cause| cause.to_string())
    }

    /// Whether leaving the snippet out could let in a client that it keeps out.
    pub fn restricts(&self) -> bool {
        let changes_requests = self.rule.request_headers.is_some() || !self.rewrites.request.is_empty();
        self.rule.status != 0 || !self.access.is_empty() || !self.locations.is_empty() || changes_requests
    }

    /// Whether the snippet's `return` is there to keep clients from the backend.
    pub fn refuses(&self) -> bool {
        [401, 403, 404, 410].contains(&self.rule.status)
    }

    /// Takes in a directive, and says whether it is known.
    fn apply(&mut self, name: &str, arguments: &[&str]) -> Parsed<bool> {
        let seconds =
            |text: &str| values::seconds(text).ok_or_else(|| format!("{} must be a time such as 60s", quoted(text)));
        match (name, arguments) {
            ("allow" | "deny", ["all"]) => self.access.extend(guard::everyone().map(|all| (name == "allow", all))),
            ("allow" | "deny", [text]) => {
                let network = values::network(text).ok_or_else(|| format!("{} must be a network", quoted(text)))?;
                self.access.push((name == "allow", network));
            }
            ("return", [url]) if url.contains("://") => self.answer("302", url)?,
            ("return", [status]) => self.answer(status, "")?,
            ("return", [status, text]) => self.answer(status, text)?,
            ("client_max_body_size", [size]) => self.body_bytes = Some(bytes(size)?),
            ("proxy_read_timeout" | "grpc_read_timeout", [time]) => self.read_seconds = Some(seconds(time)?),
            ("proxy_send_timeout" | "grpc_send_timeout", [time]) => self.send_seconds = Some(seconds(time)?),
            ("gzip", ["on"]) => drop(self.compression.get_or_insert_default()),
            ("gzip_types", ["*"]) => {}
            ("gzip_types", types) => {
                // nginx compresses HTML in any case.
                let types = types.iter().copied().chain(["text/html"]).map(str::to_owned);
                self.compression.get_or_insert_default().content_types = Some(types.collect());
            }
            ("gzip" | "proxy_redirect" | "proxy_cache", ["off"]) => {}
            _ => return Ok(NEEDLESS.contains(&name)),
        }
        Ok(true)
    }

    /// Takes in a `return`. nginx stops at the first.
    fn answer(&mut self, status: &str, text: &str) -> Parsed<()> {
        if self.rule.status != 0 {
            return Ok(());
        }
        let number = status.parse().ok().filter(|status| (200..=599).contains(status));
        match number.ok_or_else(|| format!("{} must be a status", quoted(status)))? {
            // nginx closes the connection, which Envoy cannot do for one route.
            444 => self.rule.status = 403,
            status @ (301..=303 | 307 | 308) => {
                self.rule.status = status;
                self.rewrites.response.insert("location".into(), template::from_nginx(text)?);
            }
            _ if text.contains('$') => return Err("the text of a return cannot have variables".into()),
            status => (self.rule.status, self.rule.body) = (status, text.into()),
        }
        // Without a text, these would count as Fairlead's own errors.
        if self.rule.body.is_empty() && [500, 503].contains(&self.rule.status) {
            self.rule.body = format!("{}\n", self.rule.status);
        }
        Ok(())
    }
}
