//! Text in which `${NAME}` stands for something of a request. `policy.proto` lists the names.

/// The variables other than a request's headers.
pub const VARIABLES: [&str; 12] = [
    "args",
    "escaped_request_uri",
    "host",
    "http_host",
    "is_args",
    "remote_addr",
    "request_id",
    "request_method",
    "request_uri",
    "scheme",
    "server_port",
    "uri",
];

/// Other names that nginx or ingress-nginx has for some of the variables.
const SYNONYMS: [(&str, &str); 7] = [
    ("best_http_host", "http_host"),
    ("pass_access_scheme", "scheme"),
    ("pass_port", "server_port"),
    // Envoy has replaced whatever X-Forwarded-For the client sent.
    ("proxy_add_x_forwarded_for", "remote_addr"),
    ("query_string", "args"),
    ("req_id", "request_id"),
    ("server_name", "host"),
];

/// Whether a template may name this variable. Envoy's own headers are not a tenant's to read.
pub fn is_variable(name: &str) -> bool {
    let is_header = |header: &str| {
        !header.is_empty()
            && header.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
            && !["x_fairlead_", "x_envoy_"].iter().any(|own| header.starts_with(own))
    };
    VARIABLES.contains(&name) || name.strip_prefix("http_").is_some_and(is_header)
}

/// The names of the variables in a template.
pub fn variables(template: &str) -> impl Iterator<Item = &str> {
    template.split("${").skip(1).map(|rest| rest.split_once('}').map_or("", |(name, _)| name))
}

/// Makes a template of text as nginx reads it, where a variable needs no braces. The error is the cause and the remedy.
pub fn from_nginx(text: &str) -> Result<String, String> {
    let mut parts = text.split('$');
    let mut template = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = match part.strip_prefix('{').and_then(|braced| braced.split_once('}')) {
            Some(braced) => braced,
            None => part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len())),
        };
        let name = name.to_ascii_lowercase();
        let name = SYNONYMS.iter().find(|(synonym, _)| *synonym == name).map_or(&*name, |(_, usual)| usual);
        if !is_variable(name) {
            let (name, known) = (format!("${name:.80}"), VARIABLES.join(", $"));
            return Err(format!("the variable {name:?} is unknown, so use ${known} or $http_NAME"));
        }
        template.extend(["${", name, "}", rest]);
    }
    Ok(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_read_with_or_without_braces_and_under_any_of_their_names() {
        let template = from_nginx("https://$Best_http_host/a${uri}b?c=$http_x_id&d").unwrap();
        assert_eq!(template, "https://${http_host}/a${uri}b?c=${http_x_id}&d");
        assert_eq!(variables(&template).collect::<Vec<_>>(), ["http_host", "uri", "http_x_id"]);
    }

    #[test]
    fn an_unknown_variable_is_refused() {
        for text in ["$ssl_client_s_dn", "5$", "$1", "${host", "$http_", "$http_x_fairlead_connection"] {
            assert!(from_nginx(text).is_err(), "{text}");
        }
    }
}
