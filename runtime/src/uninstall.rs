//! The common part of the charts' uninstall hooks. They run once, after the controller and its rights are gone, so they
//! list and do not watch.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

use crate::{Action, Key, Kind, ObjectRef, Revision, Write, WriteError};

const PAGE: u32 = 250;
/// How often a kind is gone through while others keep changing its objects.
const ROUNDS: usize = 10;

/// What a program was started as.
pub enum Invocation<C, H> {
    /// The controller, started with flags alone.
    Controller(C),
    /// The uninstall hook, started with its subcommand.
    Hook(H),
}

impl<C: clap::Parser, H: clap::Parser> Invocation<C, H> {
    /// Reads the command line, and exits if it is wrong.
    pub fn parse() -> Self {
        let command = C::command().subcommand(H::command()).disable_help_subcommand(true);
        let matches = command.subcommand_negates_reqs(true).args_conflicts_with_subcommands(true).get_matches();
        let parsed = match matches.subcommand() {
            Some((_, matches)) => H::from_arg_matches(matches).map(Self::Hook),
            None => C::from_arg_matches(&matches).map(Self::Controller),
        };
        parsed.unwrap_or_else(|error| error.exit())
    }
}

/// A client, unless the controller's Deployment exists. A tool that knows no hooks creates their Jobs on install.
pub async fn client_unless_installed(deployment: &Key) -> Result<Option<Client>> {
    let client = Client::try_default().await.context("cannot configure a client for the cluster")?;
    let found = Api::<Deployment>::namespaced(client.clone(), &deployment.namespace).get_opt(&deployment.name).await;
    let found = found.with_context(|| format!("cannot look for the Deployment {deployment}"))?;
    if found.is_some_and(|found| found.metadata.deletion_timestamp.is_none()) {
        tracing::info!("the Deployment {deployment} is still installed, so nothing is changed");
        return Ok(None);
    }
    Ok(Some(client))
}

/// An object that a [`sweep`] has come to.
pub struct Found {
    /// The object's kind and key.
    pub target: ObjectRef,
    /// The object's metadata.
    pub meta: ObjectMeta,
    /// The whole object.
    pub object: Value,
}

impl Found {
    /// Deletes this version, unless it is on its way out.
    pub fn delete(&self) -> Option<Write> {
        let delete = || self.write(false, Action::Delete(Some(Revision::of(&self.meta))));
        self.meta.deletion_timestamp.is_none().then(delete)
    }

    /// Sets the field at a JSON pointer in this version. Null clears it.
    pub fn set(&self, pointer: &'static str, value: Value) -> Write {
        self.write(pointer.starts_with("/status"), Action::Replace(Revision::of(&self.meta), vec![(pointer, value)]))
    }

    fn write(&self, status: bool, action: Action) -> Write {
        Write { target: self.target.clone(), status, action }
    }
}

/// Sends the write that `plan` gives for each object of a kind, in `namespace` or everywhere if that is empty. Returns
/// how many it sent. A kind that is not installed has no objects.
pub async fn sweep(
    client: &Client,
    kind: &Kind,
    namespace: &str,
    plan: impl Fn(&Found) -> Option<Write>,
) -> Result<usize> {
    let mut sent = 0;
    for _ in 0..ROUNDS {
        let mut stale = false;
        for write in plan_all(client, kind, namespace, &plan).await? {
            let target = write.target.clone();
            match write.send(client).await {
                Ok(_) => sent += 1,
                Err(WriteError::Stale(_)) => stale = true,
                Err(cause) => bail!("cannot write {target}: {cause}"),
            }
        }
        if !stale {
            return Ok(sent);
        }
    }
    bail!("something else keeps changing the {}", kind.plural)
}

async fn plan_all(
    client: &Client,
    kind: &Kind,
    namespace: &str,
    plan: &impl Fn(&Found) -> Option<Write>,
) -> Result<Vec<Write>> {
    let (mut writes, mut parameters) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let mut page: Value = match client.request(kind.requests(namespace).list(&parameters)?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(writes),
            page => page.with_context(|| format!("cannot list the {}", kind.plural))?,
        };
        for object in page["items"].as_array_mut().into_iter().flatten().map(Value::take) {
            let meta = ObjectMeta::deserialize(&object["metadata"])?;
            writes.extend(plan(&Found { target: ObjectRef { kind: kind.clone(), key: Key::of(&meta) }, meta, object }));
        }
        match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
            Some(token) => parameters.continue_token = Some(token.into()),
            None => return Ok(writes),
        }
    }
}
