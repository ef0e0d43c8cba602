//! `proxy bootstrap`: brings a folder up to date with an external Proxy's Secret.
//!
//! The hub renews that Secret, so this only reads, and two `get`s are all the rights that a timer needs.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use fairlead_api::{ProxySpec, RelayPorts, names};
use fairlead_bootstrap::{Bootstrap, Machine};
use fairlead_pki::dial;
use fairlead_proto::Family;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use crate::cluster::{Cluster, Side, dns_label, object_name};
use crate::exit::Exit;
use crate::output::{Output, Text, shell_word};
use crate::tenant::{hub_address, parse_address};

const BOOTSTRAP: &str = "bootstrap.json";
const ENVIRONMENT: &str = "envoy.env";
const CHOICES: &str = "fairlead.json";
const CERTIFICATE: &str = "tls.crt";
const CREDENTIALS: [&str; 3] = [CERTIFICATE, "tls.key", "ca.crt"];

#[derive(Debug, clap::Args)]
#[command(
    after_help = "A later run keeps what an earlier one chose for --hub-address, --relay-address, --envoy and --probe-address."
)]
pub struct Command {
    /// The external Proxy.
    #[arg(value_parser = dns_label)]
    name: String,
    /// The folder to write, where Envoy will read it. [default: envoy-NAME]
    #[arg(long, value_name = "PATH")]
    dir: Option<PathBuf>,
    /// Where Envoy reaches the hub, which is where agents do. [default: from the hub's Service]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    hub_address: Option<String>,
    /// Where Envoy reaches the relay. [default: the relay's port at the hub's host]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_relay_address)]
    relay_address: Option<String>,
    /// This Envoy's name, unique in the Proxy. [default: this machine's hostname]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    envoy: Option<String>,
    /// The address on whose port 8002 Envoy answers /ready and /stats/prometheus, to anyone. [default: 127.0.0.1]
    #[arg(long, value_name = "IP")]
    probe_address: Option<IpAddr>,
}

/// What a folder was written with.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Choices {
    proxy: String,
    hub_address: String,
    /// The address from `--relay-address`. Without one, the relay's address follows the hub's.
    #[serde(skip_serializing_if = "Option::is_none")]
    relay_address: Option<String>,
    envoy: String,
    probe_address: IpAddr,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    choices: Choices,
    dir: String,
    credentials: Change,
    /// What became of the bootstrap. A running Envoy does not follow a change to it.
    bootstrap: Change,
    expires: String,
    command: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Change {
    Created,
    Updated,
    Unchanged,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        let proxy = super::find(cluster, &self.name).await?;
        let namespace = proxy.namespace().unwrap_or_default();
        let key = format!("{namespace}/{}", self.name);
        let Some(external) = proxy.spec.external else {
            let cause = format!("the Proxy {key} runs as pods, which the hub sets up itself");
            return Err(Exit::Usage.because(format!("{cause}. Create a Proxy with spec.external.addresses")));
        };
        let secret = issued(cluster, &namespace, &self.name).await?;
        let field = |name: &str| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(name)).map(|bytes| bytes.0.clone());
            let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            text.with_context(|| {
                format!("the Secret {namespace}/{} has no {name}. Is the hub running?", secret.name_any())
            })
        };
        let settings: ProxySpec = serde_json::from_str(&field(names::PROXY_SETTINGS)?).with_context(|| {
            format!("cannot read the settings of the Proxy {key}. Use the plugin of the hub's release")
        })?;
        let credentials = CREDENTIALS.into_iter().map(|name| Ok((name, field(name)?))).collect::<Result<Vec<_>>>()?;
        let expires = expiry(&field(CERTIFICATE)?)?;

        let folder = Folder::open(&self.dir.clone().unwrap_or_else(|| names::workload(&self.name).into()), CHOICES)?;
        let (dir, is_new) = (folder.path(), folder.read(BOOTSTRAP)?.is_none());
        let choices = self.choose(cluster, &folder, key).await?;
        if choices.probe_address.is_unspecified() || external.ips().any(|ip| ip == choices.probe_address) {
            output.warning("whoever reaches the Proxy's addresses can read every tenant's statistics on port 8002");
        }
        let (hub_host, hub_port) = dial::host_and_port(&choices.hub_address).map_err(|error| anyhow!("{error}"))?;
        let (relay_host, relay_port) = match &choices.relay_address {
            Some(address) => dial::host_and_port(address).map_err(|error| anyhow!("{error}"))?,
            None => {
                // An older hub has no relay, and so names no ports.
                let ports = field(names::RELAY_PORTS).ok().and_then(|json| serde_json::from_str(&json).ok());
                (hub_host.clone(), RelayPorts::beside(&ports.unwrap_or_default(), hub_port))
            }
        };
        let machine = Machine { name: &choices.envoy, folder: dir, probe_address: choices.probe_address };
        let bootstrap = machine.bootstrap(&Bootstrap {
            proxy: &choices.proxy,
            hub_host: &hub_host,
            hub_port,
            relay_host: &relay_host,
            relay_port,
            families: &[Family::IPv4, Family::IPv6],
            max_connections: settings.connection_limit(),
            max_heap_bytes: settings.max_heap_mib.map(|mib| u64::from(mib) << 20),
        });
        let arguments = fairlead_bootstrap::arguments(settings.worker_threads(), settings.drain());

        folder.write(CHOICES, &format!("{}\n", serde_json::to_string_pretty(&choices)?))?;
        let renewed = folder.swap(&credentials)?;
        for (name, text) in machine.credential_files() {
            folder.write(name, &text)?;
        }
        let rewritten = folder.write(ENVIRONMENT, &format!("ENVOY_ARGS=\"{}\"\n", arguments.join(" ")))?
            | folder.write(BOOTSTRAP, &bootstrap)?;

        let change = |changed: bool| match changed {
            _ if is_new => Change::Created,
            true => Change::Updated,
            false => Change::Unchanged,
        };
        let start = ["envoy".to_owned(), "--config-path".to_owned(), format!("{dir}/{BOOTSTRAP}")];
        let report = Report {
            choices,
            dir: dir.to_owned(),
            credentials: change(renewed),
            bootstrap: change(rewritten),
            expires: expires.to_string(),
            command: start.into_iter().chain(arguments).collect(),
        };
        output.show(&report, Report::lines)?;
        let expired = expires < Timestamp::now();
        if expired {
            output.warning("the certificate has expired, and the hub has not renewed it. Is the hub running?");
        }
        Ok(Exit::problem_if(expired))
    }

    /// The flags, over what the folder was written with, over the defaults.
    async fn choose(self, cluster: &Cluster, folder: &Folder, proxy: String) -> Result<Choices> {
        let dir = folder.path();
        let before = folder.read(CHOICES)?.map(|text| serde_json::from_str::<Choices>(&text)).transpose();
        let before =
            before.with_context(|| format!("{dir}/{CHOICES} is damaged. Remove the folder and run this again"))?;
        if let Some(other) = before.as_ref().map(|before| &before.proxy).filter(|other| **other != proxy) {
            return Err(Exit::Usage.because(format!("{dir} is for the Proxy {other}, not {proxy}. Pass another --dir")));
        }
        let (hub, relay, envoy, probe) = before
            .map(|before| {
                (Some(before.hub_address), before.relay_address, Some(before.envoy), Some(before.probe_address))
            })
            .unwrap_or_default();
        let hub_address = match self.hub_address.or(hub) {
            Some(address) => address,
            None => {
                let found = hub_address(cluster, &cluster.installation(Side::Hub).await?.namespace).await;
                found.context("cannot find the hub's address, which --hub-address would give")?
            }
        };
        Ok(Choices {
            proxy,
            hub_address,
            relay_address: self.relay_address.or(relay),
            envoy: self.envoy.or(envoy).map_or_else(hostname, Ok)?,
            probe_address: self.probe_address.or(probe).unwrap_or(Ipv4Addr::LOCALHOST.into()),
        })
    }
}

/// The Proxy's Secret. The hub takes a moment to write that of a new Proxy, or one that was deleted to revoke it.
async fn issued(cluster: &Cluster, namespace: &str, proxy: &str) -> Result<Secret> {
    let name = names::workload(proxy);
    for _ in 0..40 {
        match cluster.within::<Secret>(namespace).get_opt(&name).await? {
            Some(secret) => return Ok(secret),
            None => tokio::time::sleep(std::time::Duration::from_millis(250)).await,
        }
    }
    let remedy = format!("See why with kubectl describe proxies.fairlead.dev {proxy} -n {namespace}");
    Err(Exit::NotFound.because(format!("the hub has not written the Secret {namespace}/{name}. {remedy}")))
}

/// Reads `--relay-address`. It must name its port, which would otherwise be taken for the hub's.
fn parse_relay_address(text: &str) -> Result<String, String> {
    let address = parse_address(text)?;
    let names_port = text.trim().trim_end_matches('/').to_ascii_lowercase().ends_with(&address.to_ascii_lowercase());
    names_port.then_some(address).ok_or_else(|| "add the relay's port, as in relay.example:8445".to_owned())
}

fn expiry(pem: &str) -> Result<Timestamp> {
    let (_, block) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).ok().context("the certificate is not PEM")?;
    let certificate = block.parse_x509().context("cannot read the certificate")?;
    Ok(Timestamp::from_second(certificate.validity().not_after.timestamp())?)
}

fn hostname() -> Result<String> {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_ascii_lowercase();
    object_name(&name).map_err(|_| Exit::Usage.because("this machine's hostname cannot name an Envoy. Pass --envoy"))
}

impl Report {
    fn lines(&self) -> Vec<Text> {
        let Self { choices: Choices { proxy, hub_address, envoy, .. }, dir, expires, .. } = self;
        let mut lines = vec![match self.credentials {
            Change::Created => {
                format!("Wrote {dir} for the Envoy {envoy} of the Proxy {proxy}, with the hub at {hub_address}.")
            }
            Change::Updated => format!("Renewed the credentials in {dir}. They last until {expires}."),
            Change::Unchanged => format!("The credentials in {dir} are current. They last until {expires}."),
        }];
        let command = format!("  {}", self.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "));
        match self.bootstrap {
            Change::Created => lines.extend([
                format!(
                    "The credentials last until {expires}: run this command on a timer to renew them. Start Envoy with:"
                ),
                command,
            ]),
            Change::Updated => {
                lines.extend(["The bootstrap has changed. Restart Envoy when it suits you:".into(), command])
            }
            Change::Unchanged => {}
        }
        lines.into_iter().map(Text::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_relays_address_must_name_its_port() {
        let typed = ["relay.test:8443", " [2001:db8::1]:8445\n", "relay.test", "2001:db8::8443"];
        let read = typed.map(|text| parse_relay_address(text).ok());
        assert_eq!(read, [Some("relay.test:8443".into()), Some("[2001:db8::1]:8445".into()), None, None]);
    }
}
