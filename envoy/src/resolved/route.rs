//! Routes whose rules have their filters in one list.

use std::collections::{BTreeSet, HashMap};

use fairlead_proto::filters::FilterRef;
use fairlead_proto::{Attachment, Cors, Digest, Origin, Persistence, SourceRanges, WeightedDestination};

/// Rules or a stream, and the servers that they are attached to.
#[derive(Clone)]
pub struct Route<'a> {
    /// The tenant's object that the route was made from.
    pub origin: Origin,
    /// When the origin was created, in seconds since 1970.
    pub created: u64,
    /// Decides between routes of one age and name.
    pub digest: Digest,
    /// Where the route applies.
    pub attachments: &'a [Attachment],
    /// The rules for HTTP and HTTPS servers.
    pub rules: Vec<Rule<'a>>,
    /// Where the connections of TLS servers go.
    pub stream: &'a [WeightedDestination],
    /// Who may use the stream. `None`: everyone who may connect.
    pub stream_source_ranges: Option<&'a SourceRanges>,
    /// The [id](super::Destination::id) of each destination that is served, by its name in the rules.
    pub destinations: HashMap<&'a str, String>,
    /// The name of the destination that gets the upgrades of each destination, where that is another.
    pub upgrades_to: HashMap<&'a str, &'a str>,
    /// The matches that answer 403 if the route cannot be served. `None` if the route guards nothing.
    pub closed_rules: Option<Vec<fairlead_proto::Rule>>,
}

/// What happens to the requests that match.
#[derive(Clone)]
pub struct Rule<'a> {
    /// The rule's matches and its action. Its filters are resolved in [`filters`](Self::filters).
    pub spec: &'a fairlead_proto::Rule,
    /// What a request passes before the action, in order.
    pub filters: Vec<Filter<'a>>,
    /// The rule's other filters, which a request passes after those.
    pub policies: Vec<FilterRef<'a>>,
    /// The namespace and name of each Service that the rule sends to.
    pub services: BTreeSet<(String, String)>,
}

/// One policy of a rule. Each has a module in `render/filters`.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter<'a> {
    /// Answers 403 to the clients outside these ranges. With no range, it closes the rule.
    SourceRanges(SourceRanges),
    /// Answers a browser's preflight requests, and adds the CORS headers to other answers.
    Cors(&'a Cors),
    /// Keeps each client on one destination and one pod.
    Sessions(Sessions<'a>),
}

/// Says that some of a rule's destinations have sessions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sessions<'a> {
    /// The sessions of all destinations. `None`: each weighted destination has its own, or has none.
    pub of_rule: Option<&'a Persistence>,
}

impl Rule<'_> {
    /// The clients that may use the rule. `None`: everyone who may connect.
    pub fn source_ranges(&self) -> Option<&SourceRanges> {
        self.filters.iter().find_map(|filter| match filter {
            Filter::SourceRanges(ranges) => Some(ranges),
            Filter::Cors(_) | Filter::Sessions(_) => None,
        })
    }

    /// The rule's sessions, if any of its destinations has some.
    pub fn sessions(&self) -> Option<Sessions<'_>> {
        self.filters.iter().find_map(|filter| if let Filter::Sessions(it) = filter { Some(*it) } else { None })
    }
}
