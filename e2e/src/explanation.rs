//! Asks `kubectl fairlead explain`, until it gives the answer that a test expects.

use std::thread;

use anyhow::ensure;
use serde_json::Value;

use crate::{Cluster, Namespace, PATIENCE, Run, eventually, status};

/// One command line of `explain`, in one cluster.
#[derive(Clone, Debug)]
pub struct Question {
    cluster: Cluster,
    args: Vec<String>,
}

impl Question {
    /// `explain ARGS…` in a cluster.
    pub fn to(cluster: Cluster, args: &[&str]) -> Self {
        Self { cluster, args: ["explain"].iter().chain(args).map(ToString::to_string).collect() }
    }

    /// About a tenant's object, such as `service/web`: in its own cluster, and in the hub's by its origin.
    pub fn from_both_sides(namespace: &Namespace, object: &str) -> [Self; 2] {
        let (tenant, args) = (namespace.cluster(), [object, "-n", namespace.name()]);
        [Self::to(tenant, &args), Self::to(Cluster::Hub, &[&args[..], &["--tenant", tenant.name()]].concat())]
    }

    /// Runs it once, with more arguments.
    pub fn ask(&self, more: &[&str]) -> Run {
        self.cluster.fairlead(&self.args.iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>())
    }

    /// Waits until it exits with 1, and this is the first broken step, with the reason or one of `A|B`. Returns the
    /// whole answer.
    #[track_caller]
    pub fn finds(&self, step: &str, reason: &str) -> Value {
        eventually(&format!("{self:?} finds {reason} at {step}"), PATIENCE, || {
            let run = self.ask(&["-o", "json"]);
            let answer = run.json()?;
            let first = &answer["firstBroken"];
            ensure!(
                run.code == 1 && first["step"] == step && reason.split('|').any(|it| first["reason"] == it),
                "{run}"
            );
            ensure!(answer["health"] == "Broken" && first["remedy"].is_string(), "{run}");
            Ok(answer)
        })
    }

    /// Waits until it exits with 0, has seen every step, and has a healthy `step`. Returns the whole answer.
    ///
    /// Other steps may be degraded, since Envoy shuns a node for a while after one failed connect.
    #[track_caller]
    pub fn reaches(&self, step: &str) -> Value {
        eventually(&format!("{self:?} finds nothing broken"), PATIENCE, || {
            let run = self.ask(&["-o", "json"]);
            let answer = run.json()?;
            let seen = status::items(&answer["steps"]).all(|step| step["health"] != "Unknown");
            ensure!(run.code == 0 && seen && Self::step(&answer, step)["health"] == "Healthy", "{run}");
            Ok(answer)
        })
    }

    /// The first step of this kind in an answer, or null.
    pub fn step<'a>(answer: &'a Value, step: &str) -> &'a Value {
        status::items(&answer["steps"]).find(|found| found["step"] == step).unwrap_or(&Value::Null)
    }

    /// Checks several at once, since each takes some seconds.
    pub fn each<const N: usize>(questions: &[Self; N], check: impl Fn(&Self) -> Value + Sync) -> [Value; N] {
        thread::scope(|scope| {
            let asked = questions.each_ref().map(|question| scope.spawn(|| check(question)));
            asked.map(|thread| thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)))
        })
    }
}
