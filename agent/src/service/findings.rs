//! What the agent itself has to say about a Service.

use crate::nodes;
use crate::notice::Notice;

macro_rules! reasons {
    ($($name:ident),+ $(,)?) => {
        /// A reason for a condition that the agent gives, and not the hub.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Reason { $($name),+ }

        impl Reason {
            const NAMES: &[&str] = &[$(stringify!($name)),+];
        }
    };
}

reasons! {
    UnknownAnnotation,
    InvalidAnnotation,
    AnnotationsTooLarge,
    InvalidAddress,
    InvalidSourceRange,
    UnsupportedProtocol,
    InvalidService,
    CompanionFailed,
    FailoverUnavailable,
    WaitingForNodePort,
    NoMatchingNodes,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn warning(self, message: impl Into<String>) -> Notice {
        Notice::warning(self.as_str(), message)
    }

    /// Whether the agent can tell, without the hub, that a condition with this reason no longer applies.
    pub fn is_local(reason: &str) -> bool {
        Self::NAMES.contains(&reason) || [nodes::ALL_NODES_EXCLUDED, nodes::NO_USABLE_NODES].contains(&reason)
    }
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// What cannot be honoured.
    pub problems: Vec<Notice>,
    /// What is honoured as far as it can be, but may surprise.
    pub notes: Vec<Notice>,
    /// The first problem that cannot be worked around without moving an address or widening access.
    pub blocker: Option<Notice>,
    /// Why traffic cannot flow, whatever the hub says.
    pub outage: Option<Notice>,
}

impl Findings {
    /// Records a problem. The rest of the Service still applies.
    pub fn problem(&mut self, reason: Reason, message: impl Into<String>) {
        self.problems.push(reason.warning(message));
    }

    /// Records a problem that keeps this version of the Service from the hub.
    pub fn blocker(&mut self, reason: Reason, message: impl Into<String>) {
        let notice = reason.warning(message.into() + " Until then no change to this Service takes effect.");
        self.blocker.get_or_insert_with(|| notice.clone());
        self.problems.push(notice);
    }
}
