//! An external Proxy of one test's own, and a plain Envoy process on a host that is in no cluster.

use std::fs::File;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, process, thread};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Cluster, Controller, Family, Objects, guard, lab, plan, status};

/// A Proxy in the hub's namespace with the addresses of one host. Two tests cannot have the same host at once.
pub struct ExternalProxy {
    name: String,
    host: &'static str,
    envoy: Option<Child>,
}

impl ExternalProxy {
    /// Creates the Proxy for the test `label`, with no Envoy yet.
    #[track_caller]
    pub fn new(label: &str, host: &'static str) -> Self {
        let proxy = Self { name: format!("{label}-{}", process::id()), host, envoy: None };
        let external = json!({ "addresses": Family::BOTH.map(|family| proxy.address(family)) });
        let manifest = json!({
            "apiVersion": "fairlead.dev/v1alpha1",
            "kind": "Proxy",
            "metadata": { "namespace": Controller::NAMESPACE, "name": proxy.name },
            "spec": { "external": external, "workers": 1, "drainSeconds": 1 },
        });
        Cluster::Hub.apply(manifest).expect("the Proxy is applied");
        proxy
    }

    /// The Proxy's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its address in one family.
    pub fn address(&self, family: Family) -> IpAddr {
        plan::address(self.host, family)
    }

    /// The fields of a Tenant that uses it.
    pub fn users(&self) -> Value {
        json!({ "topology": "Global", "proxy": self.name })
    }

    /// The Proxy as stored.
    pub fn get(&self) -> Result<Value> {
        proxies().get(&self.name)
    }

    /// Merges fields into its `spec`.
    pub fn edit(&self, spec: Value) -> Result<Value> {
        proxies().patch(&self.name, json!({ "spec": spec }))
    }

    /// The folder that `proxy bootstrap` writes.
    pub fn folder(&self) -> PathBuf {
        Path::new(guard::STATE).join(&self.name)
    }

    /// Runs `proxy bootstrap` with some further arguments, and returns its report.
    #[track_caller]
    pub fn bootstrap(&self, further: &[&str]) -> Value {
        let folder = self.folder().display().to_string();
        let arguments = ["proxy", "bootstrap", &self.name, "--dir", &folder, "--envoy", self.host, "--output=json"];
        let run = Cluster::Hub.fairlead(&[&arguments, further].concat());
        assert_eq!(run.code, 0, "{run}");
        run.json().expect("the report is JSON")
    }

    /// Starts Envoy on the host, with the command that `proxy bootstrap` gives. An Envoy that runs is killed first.
    #[track_caller]
    pub fn start(&mut self) {
        self.kill();
        let report = self.bootstrap(&[]);
        let mut command = Command::new(Path::new(guard::STATE).join("bin/envoy"));
        command.args(status::items(&report["command"]).skip(1).filter_map(Value::as_str));
        command.stderr(File::create(self.log()).expect("the lab's state is writable"));
        self.envoy = Some(lab::on_host(self.host, || command.spawn()).expect("Envoy starts"));
    }

    fn kill(&mut self) {
        if let Some(mut envoy) = self.envoy.take() {
            drop(envoy.kill().and_then(|()| envoy.wait()));
        }
    }

    fn log(&self) -> PathBuf {
        self.folder().with_extension("log")
    }
}

impl Drop for ExternalProxy {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.log()).unwrap_or_default();
            eprintln!("Proxy {}: {:#}\n{log}", self.name, self.get().unwrap_or_default()["status"]);
        }
        drop((fs::remove_dir_all(self.folder()), fs::remove_file(self.log())));
        if let Err(error) = proxies().delete(&self.name) {
            eprintln!("Proxy {} stays: {error:#}", self.name);
        }
    }
}

fn proxies() -> Objects {
    Cluster::Hub.objects("Proxy").within(Controller::NAMESPACE)
}
