//! The directives of a snippet that change headers.

use fairlead_proto::{HeaderChanges, Rule, template, validate};

use super::Snippet;
use crate::annotations::Parsed;
use crate::notice::quoted;

/// The headers that Envoy gives every request, each with the template of its value.
const USUAL: [(&str, &str); 9] = [
    ("host", "${host}"),
    ("host", "${http_host}"),
    ("x-forwarded-for", "${remote_addr}"),
    ("x-forwarded-host", "${host}"),
    ("x-forwarded-host", "${http_host}"),
    ("x-forwarded-port", "${server_port}"),
    ("x-forwarded-proto", "${scheme}"),
    ("x-real-ip", "${remote_addr}"),
    ("x-request-id", "${request_id}"),
];

/// Whether a header belongs to one connection. Envoy sets these itself, for a WebSocket too.
pub(super) fn is_of_connection(name: &str) -> bool {
    ["connection", "upgrade", "content-length"].iter().any(|own| own.eq_ignore_ascii_case(name))
}

impl Snippet {
    /// Takes in a directive that changes headers, and says whether it is one.
    pub(super) fn change_headers(&mut self, name: &str, arguments: &[&str]) -> Parsed<bool> {
        let has_options = arguments.iter().any(|argument| argument.starts_with('-'));
        let lines = || {
            arguments.iter().map(|line| line.split_once(':').map_or((*line, ""), |(name, value)| (name, value.trim())))
        };
        match (name, arguments) {
            ("proxy_set_header" | "grpc_set_header", [header, value]) => self.set_in_request(header, value)?,
            ("more_set_input_headers" | "more_clear_input_headers", _) if !has_options => {
                lines().try_for_each(|(header, value)| self.set_in_request(header, value))?;
            }
            ("more_set_headers" | "more_clear_headers", _) if has_options => {
                self.skipped.push(format!("{name} has options, which Fairlead lacks"));
            }
            ("more_set_headers" | "more_clear_headers", _) => {
                lines().for_each(|(header, value)| self.set_in_response(header, value, false))
            }
            ("add_header", [_, "", ..]) => {}
            ("add_header", [header, value] | [header, value, "always"]) => self.set_in_response(header, value, true),
            ("proxy_hide_header", [header]) => self.set_in_response(header, "", false),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A backend may rely on a request's header to keep clients out, so a change that cannot be made is an error.
    fn set_in_request(&mut self, name: &str, value: &str) -> Parsed<()> {
        if is_of_connection(name) {
            return Ok(());
        }
        let (name, value) = (name.to_ascii_lowercase(), template::from_nginx(value)?);
        match &*name {
            _ if name.contains('*') => return Err(format!("the header {} has a wildcard", quoted(&name))),
            _ if USUAL.contains(&(&name, &value)) => {}
            "host" => self.rule.rewrite_host = value,
            _ if value.contains("${") => drop(self.rewrites.request.insert(name, value)),
            _ => change(self.rule.request_headers.get_or_insert_default(), name, value, false),
        }
        Ok(())
    }

    fn set_in_response(&mut self, name: &str, value: &str, adds: bool) {
        let name = name.to_ascii_lowercase();
        // A policy for a browser often has several lines, which nginx would fold.
        let value = value.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        let mut attempt = || {
            let (value, mut rule, mut rewrites) =
                (template::from_nginx(&value)?, self.rule.clone(), self.rewrites.clone());
            match value.contains("${") {
                _ if name.contains('*') => return Err(format!("the header {} has a wildcard", quoted(&name))),
                true => drop(rewrites.response.insert(name.clone(), value)),
                // An answer has one type, and one rule on HTTPS.
                false => {
                    let adds = adds && !["content-type", "strict-transport-security"].contains(&&*name);
                    change(rule.response_headers.get_or_insert_default(), name.clone(), value, adds);
                }
            }
            validate::rule(&Rule { filters: vec![rewrites.clone().into()], ..rule.clone() })
                .map_err(|cause| cause.to_string())?;
            (self.rule, self.rewrites) = (rule, rewrites);
            Ok(())
        };
        if let Err(cause) = attempt() {
            self.skipped.push(cause);
        }
    }
}

/// An empty value removes the header, as in nginx.
fn change(changes: &mut HeaderChanges, name: String, value: String, adds: bool) {
    if value.is_empty() {
        changes.set.remove(&name);
        changes.remove.push(name);
    } else if adds {
        changes.add.entry(name).and_modify(|earlier| earlier.extend([", ", &value])).or_insert(value);
    } else {
        changes.set.insert(name, value);
    }
}
