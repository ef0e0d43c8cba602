//! A real Envoy, started from the real bootstrap and connected to the real ADS service over mTLS.

pub mod backend;
pub mod client;
pub mod cluster;
pub mod gateway;
pub mod hub;
pub mod model;
pub mod nginx;
pub mod peers;
pub mod pki;
pub mod tokens;
pub mod tunnel;

use std::fs;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fairlead_bootstrap::{ADMIN_SOCKET, Bootstrap, CREDENTIALS_DIR, PROBE_PORT, USAGE_PATH, bootstrap};
use fairlead_envoy::{BUDGET_GROUP, Budget, Capacity, Report, Resource, Usage, render_tenant};
use fairlead_proto::Family;
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use self::hub::{Hub, PROXY};
use self::model::Model;

pub const NODE: &str = "envoy-0";
pub const BOTH: &[Family] = &[Family::IPv4, Family::IPv6];

/// Reached only by a test that fails, so it can allow for a very busy machine.
pub const DEADLINE: Duration = Duration::from_secs(60);

static ENVOY: LazyLock<PathBuf> = LazyLock::new(|| tool("envoy"));

/// The path of a pinned program.
pub fn tool(name: &str) -> PathBuf {
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/tools");
    let output = Command::new(tools).args(["path", name]).output().unwrap();
    assert!(output.status.success(), "cannot get {name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Waits until `holds` returns true.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub struct Rig {
    pub hub: Hub,
    pub probe_port: u16,
    pub dir: TempDir,
    /// Of what was given to [`set`](Self::set).
    pub budget: Mutex<Budget>,
    envoy: Child,
    marks: AtomicU64,
}

impl Rig {
    /// An Envoy that is ready, with nothing to serve.
    pub async fn start() -> Self {
        let rig = Self::launch(Hub::start(), |_| {});
        rig.settle().await;
        rig
    }

    /// Starts Envoy with its bootstrap changed by `edit`, and does not wait for it. What drains outlives the test.
    pub fn launch(hub: Hub, edit: impl FnOnce(&mut Value)) -> Self {
        Self::spawn(hub, "600", None, edit)
    }

    /// An Envoy that closes at once whatever a change makes it drain.
    pub fn without_drain_time() -> Self {
        Self::spawn(Hub::start(), "0", None, |_| {})
    }

    /// An Envoy that may open this many files.
    pub fn with_descriptors(limit: u32) -> Self {
        Self::spawn(Hub::start(), "600", Some(limit), |_| {})
    }

    fn spawn(hub: Hub, drain_seconds: &str, descriptors: Option<u32>, edit: impl FnOnce(&mut Value)) -> Self {
        let dir = TempDir::new().unwrap();
        let credentials = dir.path().join("credentials");
        hub.mount_credentials(&credentials);
        let probe_port = peers::port();
        let settings = Bootstrap {
            proxy: PROXY,
            hub_host: "127.0.0.1",
            hub_port: hub.port,
            relay_host: "127.0.0.1",
            relay_port: hub.relay_port,
            families: BOTH,
            max_connections: 1_000,
            max_heap_bytes: Some(1 << 30),
        };
        let text = bootstrap(&settings)
            .replace(&format!(r#""port_value":{PROBE_PORT}"#), &format!(r#""port_value":{probe_port}"#))
            .replace(ADMIN_SOCKET, &format!("{ADMIN_SOCKET}-{probe_port}"))
            .replace(CREDENTIALS_DIR, credentials.to_str().unwrap());
        let mut config = serde_json::from_str(&text).unwrap();
        edit(&mut config);

        // Through pipes, as in a pod: Envoy reopens its standard output, and would overwrite a file.
        let limit = descriptors.map(|limit| format!("ulimit -n {limit} && ")).unwrap_or_default();
        let mut envoy = Command::new("sh")
            .args(["-c", &format!(r#"{limit}exec "$0" "$@""#)])
            .arg(&*ENVOY)
            .args(["--config-yaml", &config.to_string(), "--service-node", NODE, "--disable-hot-restart"])
            .args(["--concurrency", "1", "--log-level", "warn", "--file-flush-interval-msec", "20"])
            .args(["--drain-time-s", drain_seconds, "--reject-unknown-dynamic-fields"])
            .args(["--component-log-level", "misc:error"])
            .stdout(Stdio::piped())
            .stderr(File::create(dir.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let (mut pipe, mut file) = (envoy.stdout.take().unwrap(), File::create(dir.path().join("stdout")).unwrap());
        std::thread::spawn(move || std::io::copy(&mut pipe, &mut file));
        Self { hub, probe_port, dir, budget: Mutex::default(), envoy, marks: AtomicU64::new(0) }
    }

    /// Serves `model`, and waits until Envoy has accepted it.
    pub async fn serve(&self, model: &Model) {
        self.hub.xds_cache.set(&model.tenant, render_tenant(&model.tenant, model.tenant_connection_limit));
        let report = self.set(&format!("{}/{}", model.tenant, model.name), model.render()).await;
        assert_eq!(report.rejected, [].into());
    }

    pub async fn set(&self, group: &str, resources: Vec<Resource>) -> Report {
        self.budget.lock().note(group, &resources);
        let batch = self.hub.xds_cache.batch();
        self.hub.xds_cache.set(group, resources);
        self.send_limits();
        drop(batch);
        self.settle().await
    }

    /// Budgets from now on for an Envoy that has `capacity`.
    pub async fn limit(&self, capacity: Capacity, shared: bool) {
        self.budget.lock().set_capacity(capacity, shared);
        self.send_limits();
        self.settle().await;
    }

    /// Counts the open connections, and puts the limits in force that follow.
    pub async fn count(&self) {
        assert!(self.budget.lock().begin_count());
        let (answer, mut usage) = (self.probe(&format!("GET {USAGE_PATH}")).await, Usage::default());
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer.lines().for_each(|line| usage.read(line));
        self.budget.lock().end_count(&usage);
        self.send_limits();
        self.settle().await;
    }

    fn send_limits(&self) {
        self.budget.lock().render().into_iter().for_each(|limits| self.hub.xds_cache.set(BUDGET_GROUP, limits));
    }

    /// Waits until Envoy has answered for everything, and its worker has caught up.
    pub async fn settle(&self) -> Report {
        let mark = self.marks.fetch_add(1, Ordering::Relaxed).to_string();
        self.hub.xds_cache.set_marks([mark.clone()].into());
        let mut report = Report::default();
        eventually("Envoy is in sync", async || {
            report = self.hub.xds_cache.reports().remove(NODE).unwrap_or_default();
            report.marks.contains(&mark)
        })
        .await;
        // The one worker carries this request, after whatever the main thread had queued for it.
        eventually("Envoy is ready", async || self.probe("GET /ready").await.starts_with("HTTP/1.1 200")).await;
        report
    }

    /// The probe port's whole answer to a request such as `GET /ready`. Empty if there is none.
    pub async fn probe(&self, request: &str) -> String {
        peers::http(self.probe_port, request).await.unwrap_or_default()
    }

    /// The sum of the samples of `metric` whose labels contain `labels`.
    pub async fn stat(&self, metric: &str, labels: &str) -> u64 {
        let text = self.probe("GET /stats/prometheus").await;
        let samples =
            text.lines().filter(|line| line.starts_with(&format!("envoy_{metric}{{")) && line.contains(labels));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub async fn await_stat(&self, metric: &str, labels: &str, value: u64) {
        eventually(&format!("{metric} {labels} is {value}"), async || self.stat(metric, labels).await == value).await;
    }

    /// What Envoy has written to `stdout` or `stderr`.
    pub fn output(&self, stream: &str) -> String {
        fs::read_to_string(self.dir.path().join(stream)).unwrap_or_default()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.envoy.kill();
        let _ = self.envoy.wait();
        if std::thread::panicking() {
            eprintln!("Envoy's log:\n{}", self.output("stderr"));
        }
    }
}
