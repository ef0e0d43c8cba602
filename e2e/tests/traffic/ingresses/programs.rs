//! Real clients and servers, each through an Ingress with no setting but the backend's protocol.

use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fairlead_e2e::{Authority, Cluster, Echo, Family, PATIENCE, Probe, Program, Run, eventually, guard, lab, plan};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::site::{Site, answers, nginx};

/// The host `app`, served over TLS, and what a program needs to reach it by name.
struct Published {
    host: String,
    authority: Authority,
    folder: TempDir,
}

impl Published {
    /// Sends all of the host to the Service `app`, and waits until `path` gets `status` from every Envoy.
    fn new(site: &Site, annotations: &[(&str, &str)], path: &str, status: u16) -> Self {
        let (authority, host, folder) = (Authority::new(), site.host("app"), TempDir::new().unwrap());
        let mut ingress = site.ingress("app", "app", &[("Prefix", "/", "app")]);
        ingress["spec"]["tls"] = json!([{ "hosts": [host], "secretName": "app" }]);
        site.namespace.apply(authority.issue(&[&host]).secret("app"));
        site.namespace.apply(nginx(ingress, annotations));
        let address = site.address("app");
        for node in Cluster::Hub.nodes() {
            answers(&Probe::to(address, 443).via(node).web(&host).tls(&authority), path, status);
        }
        guard::permit(address);
        fs::write(folder.path().join("hosts"), format!("127.0.0.1 localhost\n{address} {host}\n")).unwrap();
        fs::write(folder.path().join("ca.crt"), authority.pem()).unwrap();
        Self { host, authority, folder }
    }

    /// One of the lab's programs, which finds the host in an `/etc/hosts` of its own and trusts its certificate.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "sh", "-c", r#"mount --bind hosts /etc/hosts && exec "$0" "$@""#])
            .arg(Program::path(program));
        command.current_dir(&self.folder).env("HOME", self.folder.path()).env("SSL_CERT_FILE", "ca.crt");
        command.env_remove("KUBECONFIG").env("NO_PROXY", "*");
        command
    }
}

fn address_of(host: &str) -> IpAddr {
    plan::address(host, Family::V4)
}

#[test]
fn an_image_is_pushed_to_a_registry_and_pulled_again() {
    let (site, folder) = (Site::new(Cluster::West, "registry", &[]), TempDir::new().unwrap());
    let (storage, listen) =
        (json!({ "filesystem": { "rootdirectory": folder.path() } }), format!("{}:5000", address_of("west-1")));
    let config =
        json!({ "version": "0.1", "log": { "level": "error" }, "storage": storage, "http": { "addr": listen } });
    fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
    let mut serve = Command::new(Program::path("docker-registry"));
    let _registry = Program::start("west-1", serve.args(["serve", "config.yml"]).current_dir(&folder));
    site.namespace.service_for("app", address_of("west-1"), 5000);
    let published = Published::new(&site, &[], "/v2/", 200);

    let (image, archive) = (format!("{}/team/echo:1", published.host), Path::new(guard::STATE).join("images/echo.tar"));
    let crane = |args: &[&str]| Run::of(published.command("crane").args(args)).success().unwrap();
    let archive = archive.to_str().unwrap();
    crane(&["push", archive, &image]);
    crane(&["pull", &image, "pulled.tar"]);
    crane(&["validate", "--tarball", "pulled.tar"]);
    assert_eq!(crane(&["digest", "--tarball", "pulled.tar"]), crane(&["digest", "--tarball", archive]));
}

/// Lets an account administer the namespace, and returns its token.
fn administrator(site: &Site) -> Result<String> {
    let kubectl = |args: &str| {
        let all: Vec<_> = ["-n", site.namespace.name()].into_iter().chain(args.split(' ')).collect();
        site.namespace.cluster().kubectl(&all)
    };
    kubectl("create serviceaccount admin")?;
    kubectl(&format!(
        "create rolebinding admin --clusterrole=cluster-admin --serviceaccount={}:admin",
        site.namespace.name()
    ))?;
    kubectl("create token admin")
}

#[test]
fn kubectl_executes_forwards_a_port_and_follows_a_log() {
    let site = Site::new(Cluster::East, "kubectl", &[]);
    let slice: Value = Cluster::East.objects("EndpointSlice").within("default").get("kubernetes").unwrap();
    site.namespace.service_for(
        "app",
        address_of("east-api"),
        slice["ports"][0]["port"].as_u64().unwrap().try_into().unwrap(),
    );
    let (token, pod) = (administrator(&site).unwrap(), site.namespace.start(Echo::new("web")).remove(0));
    let published = Published::new(&site, &[("backend-protocol", "HTTPS")], "/version", 200);
    fs::write(published.folder.path().join("input"), "through the Ingress\n").unwrap();

    // kubectl tries WebSocket first, and SPDY if that fails or is turned off.
    for websockets in ["true", "false"] {
        let kubectl = |args: &[&str]| {
            let mut command = published.command("kubectl");
            command.envs(
                ["KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"].map(|name| (name, websockets)),
            );
            command.args(["--server", &format!("https://{}", published.host), "--token", token.trim()]);
            command.args(["-n", site.namespace.name()]).args(args);
            command
        };
        let input = fs::File::open(published.folder.path().join("input")).unwrap();
        let run = Run::of(kubectl(&["exec", "-i", &pod, "--", "fairlead-echo", "cat"]).stdin(input));
        assert_eq!(run.success().unwrap(), "through the Ingress\n");

        let client = address_of("client");
        let forwarding =
            Program::start("client", &mut kubectl(&["port-forward", "--address", &client.to_string(), &pod, ":8080"]));
        let announced = forwarding.line().unwrap();
        let port = announced.split([':', ' ']).find_map(|word| word.parse().ok()).expect(&announced);
        let log = Program::start("client", &mut kubectl(&["logs", "--follow", &pod]));
        for turn in 0..3 {
            let line = format!("turn {turn} with WebSockets {websockets}");
            let web = Probe::to(client, port).timeout(PATIENCE).web("pod").header("x-echo-log", &line);
            assert_eq!(web.echo("/").unwrap()["pod"], *pod);
            while log.line().unwrap() != line {}
        }
    }
}

#[test]
fn a_backend_whose_certificate_may_not_sign_is_reached_also_after_it_gets_another() {
    let (site, folder) = (Site::new(Cluster::West, "rsa-backend", &[]), TempDir::new().unwrap());
    let [certificate, key] = ["crt", "key"].map(|name| folder.path().join(name).display().to_string());
    let serve_with = |kind: &str| {
        let make = format!("openssl req -x509 -nodes -subj /CN=app -out {certificate} -keyout {key} -newkey {kind}");
        lab::exec("west-1", &make.split(' ').collect::<Vec<_>>()).unwrap();
        let tls = format!("ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_protocols TLSv1.2 TLSv1.3;");
        let server = format!("listen {}:5443 ssl; {tls} return 204;", address_of("west-1"));
        Program::nginx("west-1", &format!("http {{ server {{ {server} }} }}"))
    };
    let nginx = serve_with("rsa:2048 -addext keyUsage=keyEncipherment");
    site.namespace.service_for("app", address_of("west-1"), 5443);
    let published = Published::new(&site, &[("backend-protocol", "HTTPS")], "/", 204);
    eventually("the Route says why", PATIENCE, || {
        let routes = Cluster::Hub.objects("Route").within("tenant-west");
        let found = routes.labelled(&format!("fairlead.dev/origin-namespace={}", site.namespace.name()))?;
        ensure!(found.iter().any(|route| route["status"]["rsaKeyExchange"][0].is_string()), "{found:?}");
        Ok(())
    });

    drop(nginx);
    let _nginx = serve_with("ec -pkeyopt ec_paramgen_curve:P-256");
    answers(&Probe::to(site.address("app"), 443).web(&published.host).tls(&published.authority), "/", 204);
}
