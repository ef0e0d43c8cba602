//! The hub's flags.

use std::net::IpAddr;
use std::time::Duration;

use fairlead_api::names;
use fairlead_proto::Family;
use fairlead_proto::tunnel::RELAY_PORT;

/// Gives the tenant clusters' load balancers their addresses, and programs the Envoys that carry them.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "fairlead-hub", version)]
pub struct Settings {
    /// The hub's own namespace.
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// This replica's pod.
    #[arg(long, env = "POD_NAME")]
    pub pod_name: String,
    /// This pod's addresses, which say what IP families the management cluster has.
    #[arg(long, env = "POD_IPS", value_delimiter = ',', required = true)]
    pub pod_ips: Vec<IpAddr>,
    /// The Envoy image of a Proxy that names none.
    #[arg(long)]
    pub envoy_image: String,
    /// The name at which Envoys reach the hub.
    #[arg(long)]
    pub xds_host: String,
    /// The name at which the Envoy pods and the hub reach the relay. [default: fairlead-relay.NAMESPACE.svc]
    #[arg(long)]
    pub relay_host: Option<String>,
    /// The relay's port at that name.
    #[arg(long, default_value_t = RELAY_PORT)]
    pub relay_port: u16,
    /// The Secret that holds the certificate authority.
    #[arg(long, default_value = "fairlead-ca")]
    pub authority_secret: String,
    /// The hub's ServiceAccount, which it binds in each tenant's namespace.
    #[arg(long, default_value = "fairlead-hub")]
    pub service_account: String,
    /// The ClusterRole that the hub binds in each tenant's namespace.
    #[arg(long, default_value = "fairlead-hub-tenant")]
    pub tenant_role: String,
    /// Write a NetworkPolicy for each Proxy's Envoys.
    #[arg(long)]
    pub network_policies: bool,
    /// The namespace of the forwarder's pods, if it is installed.
    #[arg(long)]
    pub forwarder_namespace: Option<String>,
    /// How long the leader takes to reconcile every object once more, in case a change has failed to wake it.
    #[arg(long, default_value = "30m", value_parser = interval)]
    pub sweep_interval: Duration,
    /// The port for agents.
    #[arg(long, default_value_t = 8443)]
    pub agent_port: u16,
    /// The port for Envoys.
    #[arg(long, default_value_t = 8444)]
    pub xds_port: u16,
    /// The port for /healthz and /readyz.
    #[arg(long, default_value_t = 8081)]
    pub probe_port: u16,
    /// The port for /metrics.
    #[arg(long, default_value_t = 8080)]
    pub metrics_port: u16,
    #[allow(missing_docs, reason = "a comment here would become the command's description")]
    #[command(flatten)]
    pub logging: fairlead_runtime::logging::Options,
}

impl Settings {
    /// The name at which the Envoy pods and the hub reach the relay.
    pub fn relay_host(&self) -> String {
        self.relay_host.clone().unwrap_or_else(|| format!("{}.{}.svc", names::RELAY, self.namespace))
    }

    /// The IP families of the management cluster's pods, the primary one first.
    pub fn families(&self) -> Vec<Family> {
        let mut families: Vec<Family> = self.pod_ips.iter().copied().map(Family::of).collect();
        families.dedup();
        families
    }
}

/// Reads a duration of at least a second.
fn interval(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    duration
        .filter(|duration| duration.as_secs() >= 1)
        .ok_or_else(|| "give at least a second, such as 90s or 30m".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sweep_takes_at_least_a_second() {
        let read = ["90s", "1h30m", "500ms", "0s", "-1m", "30"].map(|text| interval(text).ok().map(|it| it.as_secs()));
        assert_eq!(read, [Some(90), Some(5_400), None, None, None, None]);
    }
}
