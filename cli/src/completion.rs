//! Completion, by the protocol in which kubectl asks a plugin: the words so far in, a candidate on each line out.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, FromArgMatches, ValueEnum};
use fairlead_api::tenant_cluster::GroupKind;
use kube::ResourceExt;

use crate::cluster::{Access, Cluster};
use crate::exit::Exit;
use crate::explain::Kind;
use crate::output::Output;

/// The name under which kubectl looks for this program's completion.
pub const PROGRAM: &str = "kubectl_complete-fairlead";
/// The first argument that asks for completion under any other name.
pub const COMMAND: &str = "__complete";

/// The last line tells the shell whether to offer files too.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";
/// How long a cluster may keep somebody at a prompt waiting.
const DEADLINE: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
#[command(after_help = "\
The script completes `kubectl-fairlead`. To have kubectl's own completion cover `kubectl fairlead`:
  ln -s kubectl-fairlead \"$(dirname \"$(command -v kubectl-fairlead)\")/kubectl_complete-fairlead\"")]
pub struct Command {
    /// The shell.
    shell: Shell,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl Command {
    pub fn run(self, mut root: clap::Command, output: &Output) -> Result<Exit> {
        let shell = match self.shell {
            Shell::Bash => clap_complete::Shell::Bash,
            Shell::Zsh => clap_complete::Shell::Zsh,
            Shell::Fish => clap_complete::Shell::Fish,
            Shell::Powershell => clap_complete::Shell::PowerShell,
        };
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut root, "kubectl-fairlead", &mut script);
        output.verbatim(&String::from_utf8(script)?)?;
        Ok(Exit::Success)
    }
}

/// Prints the candidates for the last word.
pub async fn complete(mut root: clap::Command, words: &[String], output: &Output) -> Result<Exit> {
    let (typed, before) = words.split_last().map_or(("", words), |(typed, before)| (typed, before));

    root.build();
    let place = Place::after(&root, before);
    let joined = typed.split_once('=').and_then(|(flag, value)| Some((place.flag(flag)?, value)));
    let (argument, typed) = joined.map_or((place.awaited, typed), |(flag, value)| (Some(flag), value));
    let mut candidates: Vec<String> = match argument {
        None if typed.starts_with('-') => {
            place.command.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        None if place.command.has_subcommands() => {
            place.command.get_subcommands().map(|command| command.get_name().into()).collect()
        }
        _ => match argument.or_else(|| place.command.get_positionals().nth(place.positionals.len())) {
            Some(argument) if matches!(argument.get_id().as_str(), "kubeconfig" | "chart" | "dir") => {
                output.lines([FILES])?;
                return Ok(Exit::Success);
            }
            Some(argument) => {
                let values = tokio::time::timeout(DEADLINE, place.values(argument, typed)).await;
                values.ok().and_then(Result::ok).unwrap_or_default()
            }
            None => Vec::new(),
        },
    };
    candidates.retain(|candidate| candidate.starts_with(typed));
    output.lines(candidates.into_iter().collect::<BTreeSet<_>>().into_iter().chain([NO_FILES.into()]))?;
    Ok(Exit::Success)
}

/// Where the words so far have led.
struct Place<'a> {
    command: &'a clap::Command,
    positionals: Vec<&'a str>,
    /// The flag whose value comes next.
    awaited: Option<&'a Arg>,
    /// The flags that choose a cluster, with their values.
    access: Vec<String>,
}

impl<'a> Place<'a> {
    fn after(root: &'a clap::Command, words: &'a [String]) -> Self {
        let mut place = Self { command: root, positionals: Vec::new(), awaited: None, access: Vec::new() };
        for word in words {
            if let Some(flag) = place.awaited.take() {
                place.note(flag, word);
            } else if let Some((flag, value)) =
                word.split_once('=').and_then(|(it, value)| Some((place.flag(it)?, value)))
            {
                place.note(flag, value);
            } else if word.starts_with('-') {
                place.awaited = place.flag(word).filter(|flag| flag.get_action().takes_values());
            } else if let Some(command) = place.command.find_subcommand(word) {
                place.command = command;
            } else {
                place.positionals.push(word);
            }
        }
        place
    }

    fn flag(&self, word: &str) -> Option<&'a Arg> {
        self.command.get_arguments().find(|flag| {
            flag.get_long().is_some_and(|long| word == format!("--{long}"))
                || flag.get_short().is_some_and(|short| word == format!("-{short}"))
        })
    }

    fn note(&mut self, flag: &Arg, value: &str) {
        let long = flag.get_long().filter(|long| flag.is_global_set() && *long != "output");
        self.access.extend(long.map(|long| format!("--{long}={value}")));
    }

    async fn values(&self, argument: &Arg, typed: &str) -> Result<Vec<String>> {
        let fixed = argument.get_possible_values();
        if !fixed.is_empty() {
            return Ok(fixed.iter().map(|value| value.get_name().into()).collect());
        }
        let parser = <Access as clap::Args>::augment_args(clap::Command::new("access")).no_binary_name(true);
        let access = Access::from_arg_matches(&parser.try_get_matches_from(&self.access)?)?;
        let kubeconfig = access.kubeconfig()?.unwrap_or_default();
        let kind = match argument.get_id().as_str() {
            "context" | "tenant_context" => return Ok(kubeconfig.contexts.into_iter().map(|it| it.name).collect()),
            "cluster" => return Ok(kubeconfig.clusters.into_iter().map(|it| it.name).collect()),
            "user" => return Ok(kubeconfig.auth_infos.into_iter().map(|it| it.name).collect()),
            "namespace" | "fairlead_namespace" => return names(&access, ("", "Namespace"), false).await,
            "tenant" => Kind::Tenant,
            "address_pool" => Kind::AddressPool,
            "router" => Kind::Router,
            // `proxy` finds a Proxy in any namespace.
            "name" => return names(&access, Kind::Proxy.resource(), access.namespace.is_some()).await,
            "object" if !typed.contains('/') => {
                return Ok(Kind::all().map(|kind| kind.name().to_lowercase()).collect());
            }
            "object" => Kind::parse(typed.split('/').next().unwrap_or_default()).context("no such kind")?,
            "object_name" => Kind::parse(self.positionals.first().unwrap_or(&"")).context("no such kind")?,
            _ => return Ok(Vec::new()),
        };
        let lead = typed.split_once('/').map(|(kind, _)| format!("{kind}/")).unwrap_or_default();
        let found = names(&access, kind.resource(), !matches!(kind, Kind::Tenant | Kind::AddressPool)).await?;
        Ok(found.into_iter().map(|name| format!("{lead}{name}")).collect())
    }
}

async fn names(access: &Access, kind: GroupKind, namespaced: bool) -> Result<Vec<String>> {
    let cluster = Cluster::connect(access).await?;
    let objects = cluster.list_optional(kind, cluster.scope().filter(|_| namespaced));
    Ok(objects.await?.iter().map(ResourceExt::name_any).collect())
}
