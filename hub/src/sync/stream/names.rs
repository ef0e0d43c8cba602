//! Tells one agent its tenant's domain, and whether the tenant has an issuer.

use fairlead_proto::{Hello, NameSettings, hub_names};

use crate::admit::names::NameGrant;
use crate::admit::policy;
use crate::cache::CrdCache;

/// Keeps one agent's [`NameSettings`] up to date. An agent that does not know them gets none.
pub struct NameSync {
    /// The agent's Tenant, if the agent knows the message.
    tenant: Option<String>,
    sent: Option<NameSettings>,
    due: Option<NameSettings>,
}

impl NameSync {
    pub fn new(tenant: &str, hello: &Hello, crds: &CrdCache) -> Self {
        let knows = hello.features.iter().any(|feature| feature == hub_names::FEATURE);
        let mut sync = Self { tenant: knows.then(|| tenant.to_owned()), sent: None, due: None };
        sync.review(crds);
        sync
    }

    /// Works out whether the settings differ from those that the agent has heard.
    pub fn review(&mut self, crds: &CrdCache) {
        let applied = self.tenant.as_deref().and_then(|name| Some(policy::applied(crds, name, crds.tenant(name)?)));
        let settings = applied.map(|applied| NameGrant::of(&applied.policy).settings());
        self.due = settings.filter(|settings| self.sent.as_ref() != Some(settings));
    }

    /// Whether [`next_message`](Self::next_message) has something.
    pub fn has_message(&self) -> bool {
        self.due.is_some()
    }

    /// The settings that the agent has yet to hear. Call it only when they can be sent.
    pub fn next_message(&mut self) -> Option<NameSettings> {
        self.due.take().inspect(|settings| self.sent = Some(settings.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::credentials::fixture;
    use crate::credentials::fixture::TENANT;

    #[test]
    fn an_agent_hears_each_change_once_and_an_older_agent_hears_nothing() {
        let (mut crds, hello) =
            (fixture::crds(), Hello { features: vec![hub_names::FEATURE.into()], ..Hello::default() });
        let [mut sync, older] = [hello, Hello::default()].map(|hello| NameSync::new(TENANT, &hello, &crds));
        assert_eq!([sync.next_message(), sync.next_message()], [Some(NameSettings::default()), None]);
        assert!(!older.has_message());

        fixture::edit_tenant(&mut crds, |tenant| tenant.spec.policy.domain = Some("east.test".into()));
        sync.review(&crds);
        assert_eq!(sync.next_message(), Some(NameSettings { domain: "east.test".into(), has_issuer: false }));
        sync.review(&crds);
        assert!(!sync.has_message());
    }
}
