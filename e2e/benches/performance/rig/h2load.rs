//! Sends HTTP/1.1 requests as fast as they are answered.

use std::net::SocketAddr;
use std::time::Duration;
use std::{fs, process};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{guard, lab};

use super::envoy;
use super::samples::Samples;

/// The requests of this time at the start are not counted.
pub const WARM_UP: Duration = Duration::from_millis(200);
const CONNECTIONS: &str = "16";
/// It has a fixed answer. Any other path echoes the headers, and so would cost the backend more behind one proxy.
const PATH: &str = "/-/ready";

/// Requests a second, and their 99th percentile in milliseconds.
pub fn run(target: SocketAddr, host: &str, seconds: usize) -> Result<[f64; 2]> {
    with_headers(target, host, &[], seconds)
}

/// The same, with further headers such as `name: value`.
pub fn with_headers(target: SocketAddr, host: &str, headers: &[&str], seconds: usize) -> Result<[f64; 2]> {
    guard::permit(target.ip());
    let log = format!("/run/fairlead/h2load-{}", process::id());
    let (duration, authority) = (seconds.to_string(), format!(":authority: {host}"));
    let (url, warm_up) = (format!("http://{target}{PATH}"), format!("{}ms", WARM_UP.as_millis()));
    let load = ["h2load", "--h1", "--clients", CONNECTIONS, "--duration", &duration, "--warm-up-time", &warm_up];
    let headers = Vec::from_iter(headers.iter().chain([&&*authority]).flat_map(|header| ["--header", header]));
    lab::exec(envoy::NODE, &[&load[..], &headers, &["--log-file", &log, &url]].concat())
        .context("h2load failed; `e2e/tools bench` installs it")?;
    let requests = fs::read_to_string(&log)?;
    fs::remove_file(&log)?;

    let mut times = Samples::default();
    for line in requests.lines() {
        let [_, "200", microseconds] = line.split('\t').collect::<Vec<_>>()[..] else {
            anyhow::bail!("a request to {target} failed: {line}");
        };
        times.0.push(microseconds.parse::<f64>()? / 1e3);
    }
    ensure!(!times.0.is_empty(), "{target} answered nothing");
    Ok([times.0.len() as f64 / seconds as f64, times.percentile(99)])
}
