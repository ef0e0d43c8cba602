//! Applies the manual's examples with kubectl and helm, as a reader would.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use anyhow::{Result, ensure};
use fairlead_e2e::manual::{Example, Page};
use fairlead_e2e::{
    Authority, Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, Undo, eventually, lab, port, status,
};
use serde_json::{Value, json};

/// The Services that examples take for granted.
const BACKENDS: [&str; 6] = ["web", "cart", "cart-next", "cart-east", "auth", "auth-west"];
const HOST: &str = "shop.example.com";

fn apply(cluster: Cluster, object: &Value, options: &[&str]) -> Result<String> {
    let apply = ["kubectl", cluster.name(), "apply", "--server-side", "--force-conflicts", "--validate=strict", "-f-"];
    lab::run_with_input(&[&apply, options].concat(), &object.to_string())
}

/// The application that examples are about. Its namespace stands for `shop`, and for every other that they name.
struct Shop {
    namespace: Namespace,
    authority: Authority,
}

impl Shop {
    fn open(page: &Page, objects: &[Value]) -> Self {
        let name = page.path.trim_start_matches("docs/").trim_end_matches(".md").to_lowercase();
        let (namespace, authority) = (Namespace::new(Cluster::East, &format!("manual-{name}")), Authority::new());
        let lacks = |kind: &str, name: &str| {
            !objects.iter().any(|object| object["kind"] == kind && status::name(object) == name)
        };
        for backend in BACKENDS.into_iter().filter(|backend| lacks("Service", backend)) {
            let mut service = Value::from(Service::cluster_ip(backend).selecting("web").tcp(80, port::HTTP));
            service["spec"]["ports"][0]["name"] = json!("http");
            namespace.apply(service);
        }
        if lacks("Gateway", "front") && objects.iter().any(|object| object["kind"] == "HTTPRoute") {
            namespace.apply(json!({
                "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": { "name": "front" },
                "spec": { "gatewayClassName": "fairlead", "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }] },
            }));
        }
        namespace.apply(authority.issue(&[HOST]).secret("shop-tls"));
        let users = json!({ "auth": "ada:{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=" });
        namespace.apply(
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "users" }, "stringData": users }),
        );
        let keys =
            json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo" }] });
        let (metadata, data) = (json!({ "name": "login-keys" }), json!({ "jwks.json": keys.to_string() }));
        namespace.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }));
        namespace.start(Echo::new("web"));
        Self { namespace, authority }
    }

    fn apply(&self, object: &Value) -> Result<String> {
        let own = self.namespace.name();
        let text = object.to_string().replace("/k8s/shop/", &format!("/k8s/{own}/"));
        let mut object: Value = serde_json::from_str(&text.replace(".shop.svc", &format!(".{own}.svc")))?;
        object["metadata"]["namespace"] = json!(own);
        apply(self.namespace.cluster(), &object, &[])
    }

    /// Succeeds once an example has a good status, and a request through it is answered.
    fn serves(&self, example: &Value) -> Result<()> {
        let (kind, name) = (example["kind"].as_str().unwrap(), status::name(example));
        let object = self.namespace.objects(kind).get(name)?;
        let all_true =
            |types: [&str; 2]| types.iter().try_for_each(|it| status::condition(&object, it, true).map(drop));
        match kind {
            "Service" => {
                all_true(["fairlead.dev/Accepted", "fairlead.dev/Ready"])?;
                let port = object["spec"]["ports"][0]["port"].as_u64().unwrap().try_into()?;
                Probe::to(status::address(&object, Family::V4)?, port).web(HOST).echo("/")?;
            }
            "Ingress" => {
                Probe::to(status::address(&object, Family::V4)?, 443).web(HOST).tls(&self.authority).echo("/")?;
                let events = self.namespace.objects(kind).events(name)?;
                let about_annotations = |event: &&Value| event["reason"].to_string().contains("Annotation");
                ensure!(events.iter().find(about_annotations).is_none(), "it has the Events {events:?}");
            }
            "HTTPRoute" => {
                let parent = object["spec"]["parentRefs"][0]["name"].as_str().unwrap();
                status::parent_condition(&object, parent, "Accepted", true)?;
                status::parent_condition(&object, parent, "ResolvedRefs", true)?;
                let address = status::gateway_address(&self.namespace.objects("Gateway").get(parent)?, Family::V4)?;
                Probe::to(address, 80).web(HOST).header("x-service", "cart").echo("/")?;
            }
            "RoutePolicy" => {
                drop(status::condition(&json!({ "status": object["status"]["ancestors"][0] }), "Accepted", true)?)
            }
            "Gateway" => all_true(["Accepted", "Programmed"])?,
            "Router" => all_true(["Accepted", "ResolvedRefs"])?,
            "ReferenceGrant" => {}
            _ => panic!("this test does not know the good status of a {kind}"),
        }
        Ok(())
    }
}

#[test]
fn the_examples_for_an_application_carry_requests() {
    for page in Page::all() {
        let own = |example| if let Example::Own(object) = example { Some(object) } else { None };
        let objects: Vec<_> = page.examples().unwrap().into_iter().filter_map(own).collect();
        if objects.is_empty() {
            continue;
        }
        let shop = Shop::open(&page, &objects);
        for object in &objects {
            shop.apply(object).unwrap_or_else(|error| panic!("{}: {error:#}", page.path));
        }
        for object in &objects {
            let what = format!("the {} {} of {} serves", object["kind"], status::name(object), page.path);
            eventually(&what, PATIENCE, || shop.serves(object));
        }
    }
}

#[test]
fn the_api_servers_and_helm_take_the_examples_for_a_whole_cluster() {
    let render = |chart: &str, values: &Value| {
        let folder = lab::checkout().join("deploy").join(chart);
        let mut template = vec!["helm", "hub", "template", chart, folder.to_str().unwrap(), "--values=-"];
        if chart == "fairlead-agent" && values.get("hub").is_none() {
            template.push("--set=hub.address=hub.test,hub.token=token");
        }
        lab::run_with_input(&template, &values.to_string()).map(drop)
    };
    for page in Page::all() {
        for example in page.examples().unwrap() {
            let outcome = match &example {
                Example::Shared(cluster, object) => apply(*cluster, object, &["--dry-run=server"]).map(drop),
                Example::Values(charts, values) => charts.iter().try_for_each(|chart| render(chart, values)),
                Example::Own(_) | Example::Named(_) | Example::MetalLb(_) | Example::Selectors(_) => continue,
            };
            outcome.unwrap_or_else(|error| panic!("{}: {example:?}: {error:#}", page.path));
        }
    }
}

#[test]
fn the_command_for_old_finalizers_removes_those_alone() {
    let page = Page::read("docs/migrating.md");
    let (_, section) = page.text.split_once("## Removing old finalizers").unwrap();
    let command = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();

    let namespace = Namespace::new(Cluster::West, "manual-finalizers");
    let services = namespace.objects("Service");
    let hold = |name: &str, finalizers: Value| {
        namespace.apply(Service::cluster_ip(name).tcp(80, port::HTTP));
        services.patch(name, json!({ "metadata": { "finalizers": finalizers } })).unwrap();
    };
    let _released = Undo::by(|| {
        for name in ["live", "hanging"] {
            let _ = services.patch(name, json!({ "metadata": { "finalizers": null } }));
        }
    });
    hold("live", json!(["kubelb.k8c.io/cleanup", "example.com/other"]));
    hold("hanging", json!(["kubelb.k8c.io/lb-finalizer"]));
    services.delete("hanging").unwrap();
    assert!(services.find("hanging").unwrap().is_some());

    let script = format!("kubectl() {{ \"$0\" kubectl west \"$@\"; }}\n{command}");
    let lab = lab::checkout().join("e2e/lab");
    lab::exec("client", &["bash", "-euo", "pipefail", "-c", &script, lab.to_str().unwrap()]).unwrap();
    assert_eq!(services.get("live").unwrap()["metadata"]["finalizers"], json!(["example.com/other"]));
    assert!(services.find("hanging").unwrap().is_none());
}
