//! The filters of a rule, and what becomes of one that a hub does not know.
//!
//! An unknown filter may be a guard, so it closes its rule. It reaches a hub as a [`Filter`] with no kind: an agent
//! empties each filter that the hub has not [announced](features), and a stored filter that cannot be read is emptied
//! as it is decoded.

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::filter::Kind;
use crate::{Filter, Persistence, Route, Rule, WeightedDestination};

/// Declares each kind of filter, by its type and by the name of its field.
macro_rules! kinds {
    ($($kind:ident $name:literal,)+) => {
        /// The features by which a hub says, in its `Welcome`, which kinds of filter it knows.
        pub fn features() -> Vec<String> {
            vec![$(concat!("filter/", $name).into()),+]
        }

        /// One filter of a rule, whichever field it is written in.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum FilterRef<'a> {
            $(#[doc = concat!("The filter `", $name, "`.")] $kind(&'a crate::$kind),)+
            /// A filter from a later release.
            Unknown,
        }

        impl FilterRef<'_> {
            /// The feature that a hub announces if it knows this kind of filter.
            pub fn feature(self) -> Option<&'static str> {
                match self {
                    $(Self::$kind(_) => Some(concat!("filter/", $name)),)+
                    Self::Unknown => None,
                }
            }
        }

        impl<'a> From<&'a Filter> for FilterRef<'a> {
            fn from(filter: &'a Filter) -> Self {
                match &filter.kind {
                    $(Some(Kind::$kind(settings)) => Self::$kind(settings),)+
                    None => Self::Unknown,
                }
            }
        }

        $(impl From<crate::$kind> for Filter {
            fn from(settings: crate::$kind) -> Self {
                Self { kind: Some(Kind::$kind(settings)) }
            }
        })+
    };
}

kinds! {
    SourceRanges "sourceRanges",
    Cors "cors",
    Persistence "persistence",
    ClientCertificate "clientCertificate",
    RateLimit "rateLimit",
    Jwt "jwt",
    BasicAuth "basicAuth",
    AuthRequest "authRequest",
    ExternalAuth "externalAuth",
    SatisfyAny "satisfyAny",
    BodyLimit "bodyLimit",
    Compression "compression",
    ErrorPages "errorPages",
    HeaderRewrites "headerRewrites",
}

/// What a kind of filter is for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It asks a client to prove who it is.
    Authentication,
    /// It keeps out some addresses, or may.
    Restriction,
    Other,
}

impl<'a> FilterRef<'a> {
    /// The name of the filter's field.
    pub fn name(self) -> &'static str {
        self.feature().map_or("unknown", |feature| feature.trim_start_matches("filter/"))
    }

    fn purpose(self) -> Purpose {
        match self {
            Self::ClientCertificate(_)
            | Self::Jwt(_)
            | Self::BasicAuth(_)
            | Self::AuthRequest(_)
            | Self::ExternalAuth(_) => Purpose::Authentication,
            Self::SourceRanges(_) | Self::Unknown => Purpose::Restriction,
            Self::Cors(_)
            | Self::Persistence(_)
            | Self::RateLimit(_)
            | Self::SatisfyAny(_)
            | Self::BodyLimit(_)
            | Self::Compression(_)
            | Self::ErrorPages(_)
            | Self::HeaderRewrites(_) => Purpose::Other,
        }
    }

    /// Whether the filter can keep clients out. The requests of such a rule must never fall to a wider rule.
    pub fn is_guard(self) -> bool {
        self.purpose() != Purpose::Other
    }

    /// Whether the filter asks a client to prove who it is.
    pub fn authenticates(self) -> bool {
        self.purpose() == Purpose::Authentication
    }

    /// Whether a rule may have several filters of this kind, all of which a request must pass.
    pub fn may_repeat(self) -> bool {
        self.authenticates() || matches!(self, Self::RateLimit(_))
    }

    /// The name of the route's destination that the filter calls.
    pub fn destination(self) -> Option<&'a String> {
        match self {
            Self::RateLimit(it) => Some(&it.destination),
            Self::Jwt(it) => Some(&it.destination),
            Self::BasicAuth(it) => Some(&it.destination),
            Self::AuthRequest(it) => Some(&it.destination),
            Self::ExternalAuth(it) => Some(&it.destination),
            Self::ErrorPages(it) => Some(&it.destination),
            Self::SourceRanges(_)
            | Self::Cors(_)
            | Self::Persistence(_)
            | Self::ClientCertificate(_)
            | Self::SatisfyAny(_)
            | Self::BodyLimit(_)
            | Self::Compression(_)
            | Self::HeaderRewrites(_)
            | Self::Unknown => None,
        }
    }
}

impl crate::Destination {
    /// Whether Envoy itself answers for the destination, which then has no backends.
    pub fn is_built_in(&self) -> bool {
        self.rate_limiter.is_some() || self.token_verifier.is_some()
    }
}

impl Rule {
    /// All filters of the rule. Agents write source ranges and CORS in the rule's own fields, which every hub knows.
    pub fn all_filters(&self) -> impl Iterator<Item = FilterRef<'_>> {
        let own = self.source_ranges.iter().map(FilterRef::SourceRanges).chain(self.cors.iter().map(FilterRef::Cors));
        own.chain(self.filters.iter().map(FilterRef::from))
    }

    /// The sessions that the rule's filter gives to all of its destinations.
    pub fn persistence(&self) -> Option<&Persistence> {
        self.all_filters().find_map(|filter| if let FilterRef::Persistence(it) = filter { Some(it) } else { None })
    }

    /// The names of the destinations at which the rule keeps sessions.
    pub fn persistent_destinations(&self) -> impl Iterator<Item = &str> {
        let for_all = self.persistence().is_some();
        let weighted = self.cases.iter().flat_map(|case| &case.forward_to).chain(&self.forward_to);
        weighted.filter(move |to| for_all || to.persistence.is_some()).map(|to| &*to.destination)
    }

    /// The names of the destinations that the rule sends anything to.
    pub fn destinations(&self) -> impl Iterator<Item = &String> {
        let weighted = self.forward_to.iter().chain(self.cases.iter().flat_map(|case| &case.forward_to));
        let mirrored = self.request_mirrors.iter().map(|mirror| &mirror.destination);
        let called = self.all_filters().filter_map(FilterRef::destination);
        weighted.map(|weighted| &weighted.destination).chain(mirrored).chain(called)
    }

    /// Whether the rule keeps some clients out, or all of them.
    pub fn is_guarded(&self) -> bool {
        self.all_filters().any(FilterRef::is_guard)
    }
}

impl crate::Redirect {
    /// Whether the redirect leaves a URL under HTTPS as it is.
    pub fn only_asks_for_tls(&self) -> bool {
        let Self { status: _, scheme, hostname, port, path, drop_query } = self;
        scheme == "https" && hostname.is_empty() && [0, 443].contains(port) && path.is_none() && !drop_query
    }
}

impl Route {
    /// Where the route's connections go, by any of its attachments.
    pub fn streams(&self) -> impl Iterator<Item = &WeightedDestination> {
        self.stream.iter().chain(self.attachments.iter().flat_map(|attachment| &attachment.stream))
    }

    /// The route as a hub with these `features` can take it. That hub closes each rule whose filter is emptied here.
    #[must_use]
    pub fn with_filters_known_to(&self, features: &[String]) -> Self {
        let mut route = self.clone();
        for filter in route.rules.iter_mut().flat_map(|rule| &mut rule.filters) {
            let feature = FilterRef::from(&*filter).feature();
            if !features.iter().any(|known| Some(known.as_str()) == feature) {
                filter.kind = None;
            }
        }
        route
    }
}

impl Serialize for Filter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            Some(kind) => kind.serialize(serializer),
            None => serializer.serialize_map(Some(0))?.end(),
        }
    }
}

/// An error would make the whole Route unreadable, and its last version, which may lack the guard, would go on serving.
impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { kind: serde_json::from_value(serde_json::Value::deserialize(deserializer)?).ok() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn route(filters: Value) -> Route {
        serde_json::from_value(json!({"rules": [{"filters": filters}]})).unwrap()
    }

    #[test]
    fn known_filters_are_stored_as_they_were_written() {
        let filters = json!([{"sourceRanges": {"cidrs": ["192.0.2.0/24"]}}, {"cors": {"origins": ["*"]}}]);
        assert_eq!(json!(route(filters.clone()))["rules"][0]["filters"], filters);
    }

    #[test]
    fn a_stored_filter_of_a_later_release_is_an_unknown_guard() {
        for filter in [json!({"later": {}}), json!({"cors": {"later": 1}}), json!({"cors": {}, "later": {}}), json!({})]
        {
            let rule = &route(json!([filter])).rules[0];
            assert_eq!(rule.all_filters().collect::<Vec<_>>(), [FilterRef::Unknown], "{filter}");
            assert!(rule.is_guarded());
        }
    }

    #[test]
    fn only_the_filters_that_a_hub_has_not_announced_are_emptied() {
        let both = route(json!([{"sourceRanges": {}}, {"cors": {}}]));
        assert_eq!(both.with_filters_known_to(&features()), both);
        assert_eq!(
            both.with_filters_known_to(&["filter/sourceRanges".into()]),
            route(json!([{"sourceRanges": {}}, {}]))
        );
    }
}
