//! Requests that are repeated throughout the upgrade, each on a new connection.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Identity, Load, PATIENCE, Probe, Web, eventually, lab};

/// How many requests take turns in one [`Load`], so that each is made several times a second.
const REQUESTS_IN_A_LOAD: usize = 8;

/// Each new flow holds a session for a minute, and with the lab's descriptors a port of a shared Envoy has a few hundred.
const BETWEEN_FLOWS: Duration = Duration::from_millis(100);

/// A request, and the answer that it must get.
pub struct Request {
    label: String,
    send: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Request {
    pub fn new(label: impl Into<String>, send: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self { label: label.into(), send: Box::new(send) }
    }

    /// The pod with this name must answer a TCP connection.
    pub fn tcp(label: &str, probe: Probe, name: &'static str) -> Self {
        Self::new(format!("{label} over TCP"), move || answered(&probe.tcp()?.name, name))
    }

    /// The pod with this name must answer the first datagram of a new flow.
    pub fn udp(label: &str, probe: Probe, name: &'static str) -> Self {
        // A source port that came round again would continue its old flow, which ends with the Envoy that had it.
        let used = Mutex::new(Vec::new());
        Self::new(format!("{label} over UDP"), move || {
            let (socket, mut answer) = (probe.udp_socket()?, [0; 512]);
            let length = socket.send(b"who\n").and_then(|_| socket.recv(&mut answer))?;
            used.lock().unwrap().push(socket);
            thread::sleep(BETWEEN_FLOWS);
            answered(&str::from_utf8(&answer[..length])?.parse::<Identity>()?.name, name)
        })
    }

    /// The pod with this name must answer a GET.
    pub fn http(label: &str, web: Web, path: &'static str, name: &'static str) -> Self {
        Self::new(label, move || answered(web.echo(path)?["name"].as_str().unwrap_or_default(), name))
    }

    /// Sends it from another host of the lab.
    pub fn sent_from(self, host: &'static str) -> Self {
        Self::new(format!("{} from {host}", self.label), move || lab::on_host(host, &self.send))
    }

    fn send(&self) -> Result<()> {
        // The time leads to the cause in the logs.
        let began = jiff::Timestamp::now();
        (self.send)().with_context(|| format!("{} at {began}", self.label))
    }
}

fn answered(by: &str, wanted: &str) -> Result<()> {
    ensure!(by == wanted, "{by:?} answered in place of {wanted:?}");
    Ok(())
}

/// Requests that are being repeated.
pub struct Traffic(Vec<Load>);

impl Traffic {
    /// Waits until each request succeeds by whichever node and Envoy it takes, and then repeats them all.
    pub fn start(mut requests: Vec<Request>) -> Self {
        for request in &requests {
            eventually("a request is served", PATIENCE, || (0..16).try_for_each(|_| request.send()));
        }
        let mut loads = Vec::new();
        while !requests.is_empty() {
            let (group, mut turn) = (requests.split_off(requests.len().saturating_sub(REQUESTS_IN_A_LOAD)), 0);
            loads.push(Load::start(move || {
                turn += 1;
                group[turn % group.len()].send()
            }));
        }
        Self(loads)
    }

    /// Stops, and panics if any request has failed.
    pub fn assert_no_failures(self) {
        let reports: Vec<_> = self.0.into_iter().map(Load::finish).collect();
        println!("  {} requests were made", reports.iter().map(|report| report.attempts).sum::<usize>());
        reports.iter().for_each(|report| report.assert_no_failures());
    }
}
