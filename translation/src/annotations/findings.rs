//! What the agent itself has to say about a Service.

use fairlead_proto::Reason;

use crate::notice::Notice;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// What cannot be honoured.
    pub problems: Vec<Notice>,
    /// What is honoured as far as it can be, but may surprise.
    pub notes: Vec<Notice>,
    /// The first problem with a setting whose default could move an address or reach other nodes.
    pub blocker: Option<Notice>,
    /// Why traffic cannot flow, whatever the hub says.
    pub outage: Option<Notice>,
}

impl Findings {
    /// Records a problem. The rest of the Service still applies.
    pub fn problem(&mut self, reason: Reason, message: impl Into<String>) {
        let only_skipped = [Reason::UnknownAnnotation, Reason::InvalidAnnotation, Reason::AnnotationsTooLarge];
        let notice = if only_skipped.contains(&reason) { Notice::caution } else { Notice::warning };
        self.problems.push(notice(reason, message));
    }

    /// Records a problem with a setting that must keep its last good value.
    pub fn blocker(&mut self, reason: Reason, message: impl Into<String>) {
        let notice = Notice::warning(
            reason.clone(),
            message.into() + " Until then its last good value holds, and a new load balancer gets no address.",
        );
        self.blocker.get_or_insert_with(|| notice.clone());
        self.problems.push(notice);
    }
}
