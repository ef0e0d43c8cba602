//! What the charts give a Prometheus and a Grafana, and what the hub and the agents answer to a scrape.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Controller, Probe, guard, lab, status};

/// The path of one of the programs of `e2e/tools`, inside the lab or outside.
pub fn program(name: &str) -> PathBuf {
    let inside = Path::new(guard::STATE).join("bin").join(name);
    if inside.exists() {
        return inside;
    }
    let path = pipe(Command::new(lab::checkout().join("e2e/tools")).args(["path", name]), "");
    path.expect("the program is fetched").trim().into()
}

/// Runs promtool with this standard input. The error has all that it printed.
pub fn promtool(args: &[&str], input: &str) -> Result<String> {
    pipe(Command::new(program("promtool")).args(args).current_dir(lab::checkout()), input)
}

/// The objects of a chart as the lab installs it, with these values.
pub fn render(chart: &str, mut values: Value) -> Result<Vec<Value>> {
    if chart != Controller::HUB.name {
        values["hub"] = json!({ "address": "hub.example:8443", "token": "token" });
    }
    let mut helm = Command::new(program("helm"));
    helm.args(["template", chart]).arg(lab::checkout().join("deploy").join(chart));
    let manifests = pipe(helm.args(["--namespace", Controller::NAMESPACE, "--values", "-"]), &values.to_string())?;
    Ok(serde_saphyr::from_multiple(&manifests)?)
}

/// The values that turn all monitoring on.
pub fn everything() -> Value {
    let on = json!({ "enabled": true });
    json!({ "monitoring": { "podMonitor": on, "prometheusRule": on, "dashboard": on } })
}

/// Those of `objects` that are of this kind.
pub fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// The alerts of the PrometheusRule among `objects`.
pub fn alerts(objects: &[Value]) -> Vec<&Value> {
    let groups = of_kind(objects, "PrometheusRule").flat_map(|rule| status::items(&rule["spec"]["groups"]));
    groups.flat_map(|group| status::items(&group["rules"])).collect()
}

/// The dashboard in a ConfigMap among `objects`.
pub fn dashboard(objects: &[Value]) -> Result<Value> {
    let map = of_kind(objects, "ConfigMap").find(|map| map["metadata"]["labels"]["grafana_dashboard"] == "1");
    let text = map.and_then(|map| map["data"].as_object()?.values().next()?.as_str());
    Ok(serde_json::from_str(text.context("there is no dashboard")?)?)
}

/// What a pod of `controller` answers on its port `metrics`.
pub fn scrape(controller: Controller, pod: &Value) -> Result<String> {
    let port = status::items(&pod["spec"]["containers"][0]["ports"]).find(|port| port["name"] == "metrics");
    let port = port.and_then(|port| port["containerPort"].as_u64()).context("the pod has no port for metrics")?;
    let address = pod["status"]["podIP"].as_str().context("the pod has no address")?.parse()?;
    let web = Probe::to(address, port.try_into()?).web(controller.name);
    // No NetworkPolicy keeps out a pod's own node.
    let node = pod["spec"]["nodeName"].as_str().context("the pod has no node")?;
    Ok(lab::on_host(node, || web.expect("/metrics", 200))?.body)
}

/// The sum of a metric's series in such an answer. It is an error if there is none.
pub fn figure(controller: Controller, pod: &Value, metric: &str) -> Result<f64> {
    let scraped = scrape(controller, pod)?;
    let series = scraped.lines().filter(|line| line.split(['{', ' ']).next() == Some(metric));
    let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).with_context(|| format!("there is no {metric}"))
}

fn pipe(command: &mut Command, input: &str) -> Result<String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no pipe to the command")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?}: {}: {stderr}{stdout}", output.status);
    Ok(stdout.into_owned())
}
