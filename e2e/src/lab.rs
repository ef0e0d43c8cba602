//! Runs `e2e/lab`, and code or programs on other hosts.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{api, guard};

/// The root of the checkout, where `deploy/` is.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("e2e/ is in the checkout")
}

/// A folder of Gateway API CRDs: `experimental`, which the tenants have, `standard` or `standard-1.2`.
pub fn gateway_crds(set: &str) -> PathBuf {
    let folder = Path::new(guard::STATE).join("bin/crds").join(set);
    assert!(folder.is_dir(), "the lab has no set of CRDs named {set}");
    folder
}

/// The packaged chart that the lab was installed from, outside the checkout.
pub fn packaged_chart(name: &str) -> String {
    format!("{}/charts/{name}.tgz", guard::STATE)
}

/// Runs `e2e/lab ARGS…` and returns its standard output. The error has its standard error.
pub fn run(args: &[&str]) -> Result<String> {
    run_with_input(args, "")
}

/// Like [`run`], with standard input. That is the place for tokens, since errors repeat the arguments.
pub fn run_with_input(args: &[&str], input: &str) -> Result<String> {
    guard::require_inside();
    let mut child = Command::new(checkout().join("e2e/lab"))
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().context("no pipe to the command")?;
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    })?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "e2e/lab {}: {}: {stderr}{stdout}", args.join(" "), output.status);
    Ok(stdout.into_owned())
}

/// Runs a program of this machine in the network of a host, or of a pod named `CLUSTER/NAMESPACE/POD`.
pub fn exec(host: &str, command: &[&str]) -> Result<String> {
    run(&[&["exec", host, "--"], command].concat())
}

/// Calls `work` in the network of a host, or of a pod named `CLUSTER/NAMESPACE/POD`. Connections and loads that it
/// starts stay there.
pub fn on_host<T: Send>(host: &str, work: impl FnOnce() -> T + Send) -> T {
    guard::require_inside();
    // The API clients' thread must start in this network, not in that one.
    api::runtime();
    let network = File::open(network_of(host)).unwrap_or_else(|error| panic!("no host {host}: {error}"));
    let moved = || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).expect("tests run as root");
        work()
    };
    thread::scope(|scope| scope.spawn(moved).join()).unwrap_or_else(|cause| panic::resume_unwind(cause))
}

fn network_of(host: &str) -> PathBuf {
    let Some((cluster, pod)) = host.split_once('/') else { return Path::new(guard::HOSTS).join(host) };
    let pid = run(&["pid", cluster, pod]).expect("the pod runs");
    let network = PathBuf::from(format!("/proc/{}/ns/net", pid.trim()));
    guard::admit_pod_network(&network);
    network
}
