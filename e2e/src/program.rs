//! One of the lab's pinned programs, running in the background on a host.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use crate::{Namespace, PATIENCE, guard, lab};

/// A process that is killed on drop.
pub struct Program {
    process: Child,
    lines: Receiver<String>,
    _folder: Option<TempDir>,
}

impl Program {
    /// Where the lab has a program.
    pub fn path(name: &str) -> PathBuf {
        Path::new(guard::STATE).join("bin").join(name)
    }

    /// Starts `command` in the network of `host`.
    pub fn start(host: &str, command: &mut Command) -> Self {
        let mut process = lab::on_host(host, || command.stdout(Stdio::piped()).spawn()).expect("the program starts");
        let (output, (sender, lines)) = (process.stdout.take().expect("it has a pipe"), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { process, lines, _folder: None }
    }

    /// Starts nginx on `host` with these blocks in its configuration.
    pub fn nginx(host: &str, blocks: &str) -> Self {
        let (folder, module) = (TempDir::new().expect("there is room"), Self::path("nginx-stream"));
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
        let blocks = blocks.replace("http {", &format!("http {{ access_log off; {}", temporary.concat()));
        let config =
            format!("daemon off; master_process off; pid pid; load_module {}; events {{}} {blocks}", module.display());
        fs::write(folder.path().join("nginx.conf"), config).expect("the configuration is written");
        let arguments = ["-c", "nginx.conf", "-e", "stderr", "-p"].map(OsStr::new);
        let mut nginx = Self::start(host, Command::new(Self::path("nginx")).args(arguments).arg(folder.path()));
        nginx._folder = Some(folder);
        nginx
    }

    /// Waits for the next line of its standard output.
    pub fn line(&self) -> Result<String> {
        self.lines.recv_timeout(PATIENCE).context("the program has written no further line")
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

impl Namespace {
    /// Makes a Service whose port `tcp-80` leads to an address outside the cluster's pods.
    pub fn service_for(&self, name: &str, address: IpAddr, port: u16) {
        let ports = json!([{ "name": "tcp-80", "port": 80 }]);
        self.apply(
            json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": { "ports": ports } }),
        );
        self.apply(json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
            "addressType": "IPv4",
            "ports": [{ "name": "tcp-80", "port": port }],
            "endpoints": [{ "addresses": [address] }],
        }));
    }
}
