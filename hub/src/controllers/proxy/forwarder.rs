//! Whether a Proxy's pool addresses can take the forwarder.

use fairlead_api::PoolForwarding;
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use crate::cache::coverage::Forwarders;
use crate::controllers::Reconciler;

impl<C> Reconciler<'_, C> {
    /// Whether the operator's settings ask for the forwarder and allow it.
    pub(in crate::controllers) fn asks_for_forwarder(&self, proxy: &Key) -> bool {
        self.names_forwarder(proxy) && self.setting_against_forwarder(proxy).is_none()
    }

    /// Whether a front Service of the Proxy can pass to the forwarder now.
    pub(in crate::controllers) fn can_forward(&self, proxy: &Key) -> bool {
        self.asks_for_forwarder(proxy) && self.forwarders(proxy) == Forwarders::Everywhere
    }

    pub(in crate::controllers) fn forwarders(&self, proxy: &Key) -> Forwarders {
        self.cluster.forwarders(proxy, self.settings.forwarder_namespace.as_deref())
    }

    pub(in crate::controllers) fn forwarder_gap(&self, proxy: &Key) -> Option<Verdict> {
        self.cluster.forwarder_gap(proxy, self.settings.forwarder_namespace.as_deref())
    }

    /// Says why a Proxy that names the forwarder does not get it, if it does not.
    pub(super) fn forwarder_unused(&self, proxy: &Key) -> Option<Verdict> {
        let home = self.settings.forwarder_namespace.as_deref();
        let missing = || {
            let lack = self.cluster.lack_of_forwarders(proxy, home)?;
            Some(format!("{lack}: look at the pods of the DaemonSet fairlead-forwarder."))
        };
        let cause = || self.setting_against_forwarder(proxy).map(str::to_owned).or_else(missing);
        let cause = self.names_forwarder(proxy).then(cause).flatten()?;
        let message = format!("Its poolForwarding is Forwarder, but kube-proxy carries its pool addresses. {cause}");
        Some(Verdict::yes(Reason::ForwarderUnused, message))
    }

    pub(super) fn names_forwarder(&self, proxy: &Key) -> bool {
        let settings = self.crds.proxy_settings(proxy);
        settings.pool_forwarding == Some(PoolForwarding::Forwarder) && settings.external.is_none()
    }

    fn setting_against_forwarder(&self, proxy: &Key) -> Option<&'static str> {
        if self.settings.forwarder_namespace.is_none() {
            Some("The forwarder is not installed: set forwarder.enabled in the hub's chart.")
        } else if !self.crds.proxy_settings(proxy).preserves_client_address() {
            Some("The forwarder cannot hide clients' addresses: set preserveClientAddress to true.")
        } else {
            None
        }
    }
}
