//! The DNS server and the ACME server of the lab that `e2e/lab up --interop` starts.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{Cluster, Family, Probe, Web, guard, lab, plan};

/// Panics unless the running lab is the interop lab.
#[track_caller]
pub fn require() {
    guard::require_inside();
    assert!(is_running(), "this test needs the lab of `e2e/lab up --interop`");
}

pub(crate) fn is_running() -> bool {
    Path::new(guard::STATE).join("interop").exists()
}

/// The zone that a cluster's external-dns and cert-manager may write. `west` has neither.
pub fn zone(cluster: Cluster) -> String {
    require();
    format!("{cluster}.lab.test")
}

/// The addresses that the lab's DNS server has for a name. There may be none.
pub fn resolve(name: &str, family: Family) -> Result<Vec<IpAddr>> {
    require();
    let server = plan::address("infra", Family::V4);
    guard::permit(server);
    let record = if family == Family::V4 { "A" } else { "AAAA" };
    let answer = lab::exec("client", &["kdig", &format!("@{server}"), "+short", name, record])?;
    // The target of a CNAME has a line too.
    Ok(answer.lines().filter_map(|line| line.parse().ok()).collect())
}

/// A client for port 443 of the IPv4 address that a name has now. It trusts only Pebble's root.
pub fn https(name: &str) -> Result<Web> {
    let address = *resolve(name, Family::V4)?.first().with_context(|| format!("{name} has no address"))?;
    Ok(Probe::to(address, 443).web(name).trusting(&pebble_root()))
}

/// The root of the certificates that Pebble issues, in PEM.
pub fn pebble_root() -> String {
    require();
    fs::read_to_string(Path::new(guard::STATE).join("pebble/root.crt")).expect("the lab has saved Pebble's root")
}
