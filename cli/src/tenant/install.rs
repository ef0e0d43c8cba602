//! The command that installs a tenant's agent.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use serde::Serialize;
use serde_json::{Value, json};

use super::{address, chart};
use crate::cluster::{Cluster, Side};
use crate::output::{Output, shell_word};

#[derive(Debug, Default, PartialEq, clap::Args)]
#[group(id = "install")]
pub struct Options {
    /// Where the agent reaches the hub [default: the address of the Service fairlead-hub].
    #[arg(long, value_name = "HOST:PORT", value_parser = address::parse_address)]
    hub_address: Option<String>,
    /// The agent's chart, as helm takes it [default: this plugin's own copy].
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    chart: Option<String>,
    /// The kubeconfig's context of the tenant cluster, for the command to name.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) tenant_context: Option<String>,
}

/// All of the install command but the token.
pub struct InstallPlan {
    chart: String,
    context: Option<String>,
    address: String,
    image: Image,
}

#[derive(Serialize)]
pub struct Installation {
    pub command: String,
    chart: String,
    /// The command's settings, as a values file.
    values: Value,
}

/// The hub's image, which holds the agent too.
#[derive(Debug, Default, PartialEq)]
struct Image {
    /// The keys of the chart's `image`.
    fields: Vec<(&'static str, String)>,
    pull_secrets: Vec<String>,
}

impl InstallPlan {
    pub async fn find(cluster: &Cluster, options: &Options, output: &Output) -> Result<Self> {
        let hub = cluster.installation(Side::Hub).await?;
        let unread = || format!("cannot read the hub's Deployment in {}, which has the image", hub.namespace);
        let image = hub.deployment.as_ref().and_then(Image::of).with_context(unread)?;
        if !image.pull_secrets.is_empty() {
            let secrets = image.pull_secrets.join(", ");
            output.warning(&format!("the image is pulled with {secrets}: copy that to the tenant's fairlead-system."));
        }
        let address = match &options.hub_address {
            Some(address) => address.clone(),
            None => address::hub_address(cluster, &hub.namespace).await?,
        };
        let chart = match &options.chart {
            Some(chart) => chart.clone(),
            None => {
                if let Some(version) = hub.version().filter(|version| *version != crate::VERSION) {
                    let own = crate::VERSION;
                    output.warning(&format!("the hub is {version}, and this plugin's chart is {own}: pass --chart."));
                }
                chart::unpack()?.to_string_lossy().into_owned()
            }
        };
        Ok(Self { chart, context: options.tenant_context.clone(), address, image })
    }

    /// The command for `token`. With `again`, an installed release keeps its other values.
    pub fn installation(&self, token: &str, again: bool) -> Installation {
        let mut values = json!({"hub": {"address": self.address, "token": token}});
        let mut settings = vec![("hub.address".to_owned(), self.address.as_str())];
        for (field, value) in &self.image.fields {
            values["image"][field] = json!(value);
            settings.push((format!("image.{field}"), value));
        }
        // A digest that the release kept would win over the tag.
        if again && values["image"]["digest"].is_null() {
            values["image"]["digest"] = json!("");
            settings.push(("image.digest".into(), ""));
        }
        for (index, name) in self.image.pull_secrets.iter().enumerate() {
            settings.push((format!("imagePullSecrets[{index}].name"), name));
        }
        if !self.image.pull_secrets.is_empty() {
            values["imagePullSecrets"] = self.image.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        settings.push(("hub.token".into(), token));

        let mut words = vec!["helm", "upgrade", "--install", Side::Tenant.program(), &self.chart];
        words.extend(self.context.iter().flat_map(|context| ["--kube-context", context]));
        words.extend(["--namespace", "fairlead-system", "--create-namespace", "--wait"]);
        words.extend(again.then_some("--reset-then-reuse-values"));
        // Plain --set would take a tag such as 1234 for a number.
        let settings =
            settings.iter().map(|(key, value)| format!("--set-string {}", shell_word(&format!("{key}={value}"))));
        let command = words.into_iter().map(shell_word).chain(settings).collect::<Vec<_>>().join(" ");
        Installation { command, chart: self.chart.clone(), values }
    }
}

impl Image {
    fn of(hub: &Deployment) -> Option<Self> {
        let pod = hub.spec.as_ref()?.template.spec.as_ref()?;
        let container = pod.containers.iter().find(|container| container.name == "hub")?;
        let mut fields = split(container.image.as_ref()?);
        let policy = container.image_pull_policy.clone().filter(|policy| policy != "IfNotPresent");
        fields.extend(policy.map(|policy| ("pullPolicy", policy)));
        let pull_secrets = pod.image_pull_secrets.iter().flatten().map(|secret| secret.name.clone()).collect();
        Some(Self { fields, pull_secrets })
    }
}

fn split(reference: &str) -> Vec<(&'static str, String)> {
    let (name, digest) = reference.split_once('@').map_or((reference, None), |(name, digest)| (name, Some(digest)));
    // A colon before a slash is a registry's port.
    let (repository, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
    vec![("repository", repository.into()), digest.map_or(("tag", tag.into()), |digest| ("digest", digest.into()))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_split_at_its_tag_and_not_at_its_registry_s_port() {
        let parts =
            |reference| split(reference).into_iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>();
        assert_eq!(parts("r.test:5000/a/b:1.0"), ["repository=r.test:5000/a/b", "tag=1.0"]);
        assert_eq!(parts("r.test:5000/b"), ["repository=r.test:5000/b", "tag=latest"]);
        assert_eq!(parts("b:1@sha256:00"), ["repository=b", "digest=sha256:00"]);
    }

    #[test]
    fn an_installed_release_keeps_no_digest_but_the_hub_s() {
        for (reference, digest) in [("fairlead:2", ""), ("fairlead@sha256:00", "sha256:00")] {
            let image = Image { fields: split(reference), pull_secrets: Vec::new() };
            let plan = InstallPlan { chart: "chart".into(), context: None, address: "hub:1".into(), image };
            let Installation { command, values, .. } = plan.installation("t", true);
            let set: Vec<_> = command.split(' ').filter_map(|word| word.strip_prefix("image.digest=")).collect();
            assert_eq!((set, &values["image"]["digest"]), (vec![digest], &json!(digest)));
        }
    }

    #[test]
    fn a_shell_reads_each_word_as_it_was_meant() {
        let image = Image { fields: split("fairlead:1"), pull_secrets: vec!["pull".into()] };
        let (chart, address) = ("/it's $HOME/a chart".to_owned(), "[2001:db8::1]:8443".to_owned());
        let command =
            InstallPlan { chart: chart.clone(), context: None, address, image }.installation("t", false).command;
        let echoed =
            std::process::Command::new("sh").args(["-c", &format!(r"printf '%s\n' {command}")]).output().unwrap();
        let echoed = String::from_utf8(echoed.stdout).unwrap();
        for word in [&chart, "hub.address=[2001:db8::1]:8443", "imagePullSecrets[0].name=pull", "image.tag=1"] {
            assert!(echoed.lines().any(|line| line == word), "{word} in {echoed}");
        }
    }
}
