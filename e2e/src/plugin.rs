//! Runs `kubectl fairlead`.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{Cluster, guard, lab};

/// What a run of the plugin came to.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Run {
    /// Runs a program in the lab to its end.
    pub fn of(command: &mut Command) -> Self {
        guard::require_inside();
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// Its standard output, if it exited with 0.
    pub fn success(self) -> Result<String> {
        ensure!(self.code == 0, "{self}");
        Ok(self.stdout)
    }

    /// Its standard output as JSON, whatever its exit code.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| self.to_string())
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "exit code {}\n{}{}", self.code, self.stdout, self.stderr)
    }
}

impl Cluster {
    /// Runs `kubectl fairlead ARGS…` as this cluster's admin.
    pub fn fairlead(self, args: &[&str]) -> Run {
        Run::of(Command::new(lab::checkout().join("e2e/lab")).args(["kubectl", self.name(), "fairlead"]).args(args))
    }

    /// The file with its admin's credentials.
    pub fn kubeconfig(self) -> PathBuf {
        [guard::STATE, self.name(), "kubeconfig"].iter().collect()
    }
}
