//! Runs `kubectl fairlead check` on files, with no cluster and no kubeconfig.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod gateways;
mod input;
mod verdicts;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const SHOP: &str = include_str!("shop.yaml");

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-fairlead"));
    command.arg("check").args(arguments).env_clear();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The program may end before it has read all.
    drop(child.stdin.take().unwrap().write_all(input.as_ref()));
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), stdout, stderr }
}

/// Checks standard input, and asks for JSON.
fn check(input: impl AsRef<[u8]>, more: &[&str]) -> Run {
    run(&[&["-f", "-", "-ojson"], more].concat(), input)
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    fn each(&self, list: &str, show: impl Fn(&Value) -> String) -> Vec<String> {
        let mut shown: Vec<_> = self.json()[list].as_array().unwrap().iter().map(show).collect();
        shown.sort();
        shown
    }

    /// Each object as its name, its verdict and the reasons.
    fn verdicts(&self) -> Vec<String> {
        self.each("objects", |it| {
            let reasons = it["causes"].as_array().unwrap().iter().map(|cause| &cause["reason"]);
            let words = [&it["name"], &it["verdict"]].into_iter().chain(reasons);
            words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
        })
    }

    fn assumed(&self) -> Vec<String> {
        self.each("assumed", |it| ["kind", "namespace", "name"].map(|field| it[field].as_str().unwrap()).join(" "))
    }
}

/// An Ingress that sends all of `NAME.test` to port 80 of the Service `web`.
fn ingress(name: &str, class: Option<&str>) -> Value {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name},
        "spec": {"ingressClassName": class, "rules": [{"host": format!("{name}.test"), "http": {"paths": [path]}}]},
    })
}

fn core(kind: &str, name: &str, field: &str, value: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: value})
}

fn list(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}
