//! kubectl's flags for choosing a cluster, and the configuration that they come to.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::Side;
use crate::exit::Exit;

#[derive(Clone, Debug, Args)]
pub struct Access {
    /// The namespace to look in [default: the context's].
    #[arg(short, long, global = true, value_parser = dns_label, display_order = 100)]
    pub namespace: Option<String>,
    /// Look in every namespace.
    #[arg(short = 'A', long, global = true, display_order = 100)]
    pub all_namespaces: bool,
    /// The kubeconfig's context [default: the current one].
    #[arg(long, global = true, value_name = "NAME", display_order = 100)]
    pub context: Option<String>,
    /// The kubeconfig [default: the files in $KUBECONFIG, or ~/.kube/config].
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub kubeconfig: Option<PathBuf>,
    /// A cluster of the kubeconfig, in place of the context's.
    #[arg(long, global = true, value_name = "NAME", display_order = 100)]
    pub cluster: Option<String>,
    /// A user of the kubeconfig, in place of the context's.
    #[arg(long, global = true, value_name = "NAME", display_order = 100)]
    pub user: Option<String>,
    /// A user to impersonate.
    #[arg(long = "as", global = true, value_name = "USER", display_order = 100)]
    pub as_user: Option<String>,
    /// A group to impersonate. May be repeated.
    #[arg(long, global = true, value_name = "GROUP", display_order = 100)]
    pub as_group: Vec<String>,
    /// How long to wait for each answer of the API server. 0: for ever.
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    #[arg(display_order = 100)]
    pub request_timeout: Duration,
    /// The namespace of the hub or the agent [default: where its Deployment is].
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = dns_label, display_order = 100)]
    pub fairlead_namespace: Option<String>,
    /// Which part to look at, in a cluster that runs both the hub and an agent [default: hub].
    #[arg(long, global = true, hide_possible_values = true, value_name = "hub|tenant", display_order = 100)]
    pub side: Option<Side>,
}

impl Access {
    /// The kubeconfig files, merged as kubectl does it. `None` if there is none.
    pub fn kubeconfig(&self) -> Result<Option<Kubeconfig>> {
        let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let mut paths: Vec<PathBuf> = match listed {
            Some(list) => env::split_paths(&list).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        paths.retain(|path| path.exists());
        let mut merged = None::<Kubeconfig>;
        for path in self.kubeconfig.clone().map_or(paths, |path| vec![path]) {
            // The parser's own message quotes the file, which holds credentials.
            let next = Kubeconfig::read_from(&path).map_err(|error| match error {
                kube::config::KubeconfigError::Parse(error) => {
                    let line = error.location().map(|at| format!(": see line {}", at.line())).unwrap_or_default();
                    anyhow::anyhow!("{} is not a valid kubeconfig{line}", path.display())
                }
                other => other.into(),
            })?;
            merged = Some(merged.unwrap_or_default().merge(next)?);
        }
        Ok(merged)
    }

    /// The client's configuration, and what to call its cluster in messages.
    pub(super) async fn config(&self) -> Result<(Config, String)> {
        let (mut config, name) = match self.kubeconfig()? {
            Some(kubeconfig) => self.choose(kubeconfig).await?,
            None => match Config::incluster() {
                Ok(config) if self.context.is_none() => (config, "this pod's cluster".into()),
                _ => bail!("there is no kubeconfig. Pass --kubeconfig, set KUBECONFIG, or create ~/.kube/config"),
            },
        };
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        } else if !self.as_group.is_empty() {
            return Err(Exit::Usage.because("--as-group needs --as"));
        }
        let timeout = Some(self.request_timeout).filter(|timeout| !timeout.is_zero());
        (config.connect_timeout, config.read_timeout) = (timeout, timeout);
        // The client's retries last minutes, and would hide the server's answer behind a timeout.
        config.default_retry = false;
        Ok((config, name))
    }

    async fn choose(&self, kubeconfig: Kubeconfig) -> Result<(Config, String)> {
        let name = self.context.as_ref().or(kubeconfig.current_context.as_ref()).filter(|name| !name.is_empty());
        let name = name.context("the kubeconfig has no current context. Pass --context")?.clone();
        let Some(context) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
            bail!("the kubeconfig has no context {name:?}. `kubectl config get-contexts` lists those that it has");
        };
        if let Some(user) = self.user.as_ref().filter(|user| kubeconfig.auth_infos.iter().all(|it| it.name != **user)) {
            bail!("the kubeconfig has no user {user:?}. `kubectl config get-users` lists those that it has");
        }
        let cluster = self.cluster.as_ref().or(context.context.as_ref().map(|context| &context.cluster));
        let cluster = kubeconfig.clusters.iter().find(|named| Some(&named.name) == cluster);
        let own_proxy = cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.as_ref()).is_some();

        let options =
            KubeConfigOptions { context: Some(name.clone()), cluster: self.cluster.clone(), user: self.user.clone() };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        // kube reads HTTPS_PROXY but not NO_PROXY, and kubectl never takes a proxy to its own machine.
        let local = matches!(config.cluster_url.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if !own_proxy && (local || Matcher::from_env().intercept(&config.cluster_url).is_none()) {
            config.proxy_url = None;
        }
        Ok((config, format!("context {name}")))
    }
}

/// Reads a duration as kubectl does: with a unit, or as whole seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().map(Duration::from_secs);
    let duration = seconds.or_else(|_| humantime::parse_duration(text)).ok();
    duration.filter(|it| it.as_secs() < 1 << 31).ok_or_else(|| "write it as 500ms, 10s or 2m".into())
}

/// Reads the name of a namespace or a Tenant.
pub fn dns_label(text: &str) -> Result<String, String> {
    let rule = "use up to 63 lower-case letters, digits and hyphens, with no hyphen first or last";
    fairlead_proto::names::is_dns_label(text).then(|| text.to_owned()).ok_or_else(|| rule.into())
}

/// Reads the name of any other object.
pub fn object_name(text: &str) -> Result<String, String> {
    let rule = "use up to 253 lower-case letters, digits, hyphens and dots, with a letter or digit first and last";
    fairlead_proto::names::is_dns_subdomain(text).then(|| text.to_owned()).ok_or_else(|| rule.into())
}
