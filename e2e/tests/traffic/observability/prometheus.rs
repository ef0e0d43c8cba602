//! A real Prometheus in the network of a pod, set up from a chart as the Prometheus Operator would.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::{env, fs, process, thread};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Controller, PATIENCE, Probe, eventually, lab, monitoring, status};
use serde_json::{Value, json};

/// Prometheus allows a scrape no longer than this.
const INTERVAL: &str = "3s";

pub struct Prometheus {
    /// What the chart renders with all monitoring on.
    pub chart: Vec<Value>,
    api: Probe,
    /// The host from which its API is reached.
    node: String,
    folder: PathBuf,
    process: Child,
}

impl Prometheus {
    pub fn start(controller: Controller) -> Self {
        let Controller { cluster, name } = controller;
        let chart = monitoring::render(name, monitoring::everything()).unwrap();
        let folder = env::temp_dir().join(format!("fairlead-prometheus-{cluster}-{}", process::id()));
        let jobs = monitoring::of_kind(&chart, "PodMonitor").map(|monitor| job(monitor, controller));
        let config = json!({
            "global": { "scrape_interval": INTERVAL, "evaluation_interval": INTERVAL },
            "rule_files": ["rules.json"],
            "scrape_configs": jobs.collect::<Vec<_>>(),
        });
        let rules = &monitoring::of_kind(&chart, "PrometheusRule").next().unwrap()["spec"];
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(folder.join("rules.json"), rules.to_string()).unwrap();

        // The charts' NetworkPolicies let only pods scrape, so it borrows the network of one that runs already.
        let pod = controller.replicas().remove(0);
        let host = format!("{cluster}/{}/{}", Controller::NAMESPACE, status::name(&pod));
        let node = pod["spec"]["nodeName"].as_str().unwrap().to_owned();
        let address = pod["status"]["podIP"].as_str().unwrap().parse().unwrap();
        // Below the kernel's ephemeral ports.
        let port = 20_000 + u16::try_from(process::id() % 10_000).unwrap();
        let mut command = Command::new(monitoring::program("prometheus"));
        command.arg(format!("--web.listen-address={address}:{port}")).arg("--log.level=warn").current_dir(&folder);
        command.stderr(fs::File::create(folder.join("log")).unwrap());
        let process = lab::on_host(&host, || command.spawn()).unwrap();
        Self { chart, api: Probe::to(address, port).timeout(PATIENCE), node, folder, process }
    }

    /// The `data` of an answer of its API.
    pub fn get(&self, path: &str) -> Result<Value> {
        let answer = lab::on_host(&self.node, || self.api.request("GET", &format!("/api/v1/{path}"), &[]))?;
        ensure!(answer.status == 200, "{}", answer.body);
        Ok(serde_json::from_str::<Value>(&answer.body)?["data"].take())
    }

    /// The values that a query gives now.
    pub fn query(&self, query: &str) -> Result<Vec<f64>> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let data = self.get(&format!("query?query={escaped}")).with_context(|| query.to_owned())?;
        status::items(&data["result"])
            .map(|series| Ok(series["value"][1].as_str().context("no value")?.parse()?))
            .collect()
    }

    /// The names of all metrics that have had a sample.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        Ok(serde_json::from_value(self.get("label/__name__/values")?)?)
    }

    /// Waits until a query gives exactly one series, with this value.
    #[track_caller]
    pub fn shows(&self, query: &str, truth: impl Into<f64>) {
        let truth = truth.into();
        eventually(&format!("{query} is {truth}"), PATIENCE, || {
            let values = self.query(query)?;
            ensure!(values == [truth], "it is {values:?}");
            Ok(())
        });
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if thread::panicking() {
            eprintln!("Prometheus' log:\n{}", fs::read_to_string(self.folder.join("log")).unwrap_or_default());
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// The scrape configuration for a PodMonitor. It knows only the fields that the charts use by default.
fn job(monitor: &Value, controller: Controller) -> Value {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let meta = |name: &str| format!("__meta_kubernetes_{name}");
    let label = |key: &str| meta(&format!("pod_label_{}", key.replace(['.', '/', '-'], "_")));
    let keep = |source: String, value: &Value| json!({ "action": "keep", "source_labels": [source], "regex": value });
    let copy = |source: String, target: &str| json!({ "source_labels": [source], "target_label": target });

    let selector = spec["selector"]["matchLabels"].as_object().unwrap();
    let mut steps: Vec<_> = selector.iter().map(|(key, value)| keep(label(key), value)).collect();
    if spec["namespaceSelector"]["any"] != true {
        steps.push(keep(meta("namespace"), &monitor["metadata"]["namespace"]));
    }
    steps.extend([
        keep(meta("pod_container_port_name"), &endpoint["port"]),
        copy(meta("namespace"), "namespace"),
        copy(meta("pod_container_name"), "container"),
        copy(meta("pod_name"), "pod"),
        copy(label(spec["jobLabel"].as_str().unwrap()), "job"),
    ]);
    steps.extend(status::items(&endpoint["relabelings"]).map(|step| {
        let fields = step.as_object().unwrap().iter();
        fields.map(|(field, value)| (field.replace("Label", "_label"), value.clone())).collect::<Value>()
    }));
    let kubeconfig = format!("/run/fairlead/{}/kubeconfig", controller.cluster);
    json!({
        "job_name": format!("podMonitor/{}", status::name(monitor)),
        "metrics_path": endpoint["path"],
        "kubernetes_sd_configs": [{ "role": "pod", "kubeconfig_file": kubeconfig }],
        "relabel_configs": steps,
    })
}
