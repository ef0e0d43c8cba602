//! Keeps a client's requests on the destination and the pod that answered its first.
//!
//! A client's cookie or header holds sessions, each written `SCOPE DESTINATION.EXPIRY.ENDPOINT` without the space. The
//! scope stands for the rule or the Service, so sessions that share a name leave each other alone.
//!
//! Three parts work together:
//!
//! 1. In a rule with several destinations, a route for each takes the requests that name it, before the weights apply.
//! 2. `persistence.lua` hands the session's endpoint to Envoy's `stateful_session` filter, in a header.
//! 3. That filter prefers the endpoint. If another answers, it names that one, and the script writes a new session.
//!
//! The filter's own cookie would not do: it names no destination, and cannot give a browser session a lifetime.

use envoy_types::pb::envoy::config::core::v3::{HeaderValueOption, TypedExtensionConfig};
use envoy_types::pb::envoy::config::route::v3::HeaderMatcher;
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::LuaPerRoute;
use envoy_types::pb::envoy::extensions::filters::http::stateful_session::v3::stateful_session_per_route::Override;
use envoy_types::pb::envoy::extensions::filters::http::stateful_session::v3::{
    StatefulSession, StatefulSessionPerRoute,
};
use envoy_types::pb::envoy::extensions::http::stateful_session::header::v3::HeaderBasedSessionState;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::google::protobuf::{Any, ListValue, Value, value};
use fairlead_proto::{DestinationName, Digest, Persistence, WeightedDestination};

use super::RuleFilter;
use crate::render::routes::condition::header;
use crate::render::routes::headers;
use crate::render::wire::{any, one_field, text};
use crate::resolved::Sessions;

/// The name under which listeners have the script.
pub const SCRIPT: &str = "session";

/// A session's endpoint, between the script and the filter. The header does not leave Envoy.
pub const ENDPOINT_HEADER: &str = "x-fairlead-session";

/// What the script puts in that header when a session has expired, before it has the request routed again.
const EXPIRED: &str = "expired";

/// Tells the script why Envoy has answered a request itself. The header does not leave Envoy.
const FLAGS_HEADER: &str = "x-fairlead-session-flags";

/// The hexadecimal digits of a scope, and those of a destination. The script knows this number too.
const DIGITS: usize = 8;

impl RuleFilter for Sessions<'_> {
    const NAME: &'static str = "session_endpoint";

    fn on_listener() -> Any {
        any(&StatefulSession::default())
    }

    fn on_route(&self) -> Any {
        let state = TypedExtensionConfig {
            name: "envoy.http.stateful_session.header".into(),
            typed_config: Some(any(&HeaderBasedSessionState { name: ENDPOINT_HEADER.into() })),
        };
        let session = StatefulSession { session_state: Some(state), ..Default::default() };
        any(&StatefulSessionPerRoute { r#override: Some(Override::StatefulSession(session)) })
    }
}

/// The sessions of one weighted destination.
pub struct Session<'a> {
    settings: &'a Persistence,
    /// The digits of the scope and of the destination, with which each session starts.
    key: String,
}

impl<'a> Sessions<'a> {
    /// The sessions of `weighted`, which is one of `all`. `None` if its requests have none.
    pub(in crate::render) fn of(
        &self,
        weighted: &'a WeightedDestination,
        all: &[WeightedDestination],
    ) -> Option<Session<'a>> {
        let settings = self.of_rule.or(weighted.persistence.as_ref())?;
        // Without its variant, so that a session outlives a change of the destination's settings.
        let port = |one: &WeightedDestination| {
            DestinationName::parse(&one.destination).map(|name| DestinationName { variant: None, ..name }.to_string())
        };
        let own = port(weighted);
        // Two entries for one port may change requests in different ways.
        let twins = all.iter().take_while(|other| !std::ptr::eq(*other, weighted)).filter(|other| port(other) == own);
        let destination = format!("{} {}", own.as_deref().unwrap_or_default(), twins.count());
        let digits = |text: &str| Digest::of(text).to_string().chars().take(DIGITS).collect::<String>();
        Some(Session { settings, key: digits(&settings.scope) + &digits(&destination) })
    }
}

impl Session<'_> {
    /// Matches the requests that have a session with this destination.
    pub fn conditions(&self) -> [HeaderMatcher; 2] {
        let holder = if self.settings.in_header { &self.settings.name } else { "cookie" };
        let expired = header(ENDPOINT_HEADER, text(MatchPattern::Exact(EXPIRED.into())));
        [
            header(holder, text(MatchPattern::Contains(format!("{}.", self.key)))),
            HeaderMatcher { invert_match: true, treat_missing_header_as_empty: true, ..expired },
        ]
    }
}

/// What a route with [`Session::conditions`] adds to its answers, so that a session ends if its destination has no pod.
pub fn flags() -> HeaderValueOption {
    headers::set(FLAGS_HEADER, "%RESPONSE_FLAGS%".into())
}

/// The script's settings for one destination of a rule that has sessions. It also runs for a destination without any,
/// to keep the filter's header from the client.
pub fn script_settings(session: Option<&Session>) -> (String, Any) {
    let filter_context = session.map(|Session { settings, key }| {
        let mut attributes = String::new();
        if !settings.in_header {
            let path = if settings.cookie_path.is_empty() { "/" } else { &settings.cookie_path };
            let age =
                if settings.permanent { format!("; Max-Age={}", settings.lifetime_seconds) } else { String::new() };
            attributes = format!("; Path={path}{age}; HttpOnly");
            let further = [("; Domain=", &settings.cookie_domain), ("; SameSite=", &settings.same_site)];
            attributes
                .extend(further.iter().filter(|(_, value)| !value.is_empty()).flat_map(|(name, value)| [*name, value]));
            attributes.push_str(if settings.secure { "; Secure" } else { "" });
        }
        // A list, since a map would be encoded in any order.
        let values = [key.clone(), settings.name.clone(), settings.lifetime_seconds.to_string(), attributes]
            .map(|text| Value { kind: Some(value::Kind::StringValue(text)) });
        one_field(SCRIPT, value::Kind::ListValue(ListValue { values: values.into() }))
    });
    (SCRIPT.into(), any(&LuaPerRoute { filter_context, ..Default::default() }))
}
