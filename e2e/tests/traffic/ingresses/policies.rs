//! The annotations of ingress-nginx that guard, limit or steer requests. Each step has hosts of its own.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fairlead_e2e::{Authority, Cluster, Echo, Family, PATIENCE, Program, Question, Run, Web, eventually, plan, status};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::site::{Site, answers, nginx, reaches};

#[test]
fn each_policy_of_an_ingress_acts_on_its_requests() {
    let stage = Stage::new();
    let steps: [fn(&Stage); 7] = [
        basic_auth_follows_its_secret_which_stays_in_the_tenant,
        a_rate_limit_admits_its_burst_and_outlasts_another_ingress,
        a_body_over_the_limit_gets_413,
        a_header_chooses_the_canary,
        a_cookie_keeps_a_client_on_one_pod,
        a_host_is_passed_through_beside_a_terminated_one,
        a_client_needs_a_certificate_of_the_named_authority,
    ];
    thread::scope(|scope| {
        for step in steps {
            let stage = &stage;
            scope.spawn(move || step(stage));
        }
    });
}

/// The echoes `web`, which has two pods, and `next`. Both answer before a step begins.
struct Stage {
    site: Site,
    address: IpAddr,
    authority: Authority,
}

impl Stage {
    fn new() -> Self {
        let (site, authority) = (Site::new(Cluster::West, "ingress-policies", &["web", "next"]), Authority::new());
        site.namespace.apply(authority.issue(&[&site.host("*")]).secret("tls"));
        site.namespace.apply(site.ingress("plain", "plain", &[("Prefix", "/", "web"), ("Prefix", "/next", "next")]));
        site.namespace.start(Echo::new("web").replicas(2));
        let stage = Self { address: site.address("plain"), site, authority };
        reaches(&stage.http("plain"), "/", "web");
        reaches(&stage.http("plain"), "/next", "next");
        stage
    }

    /// An Ingress that sends all of the host `name` to a Service.
    fn ingress(&self, name: &str, service: &str, annotations: &[(&str, &str)]) -> Value {
        nginx(self.site.ingress(name, name, &[("Prefix", "/", service)]), annotations)
    }

    fn serve(&self, name: &str, annotations: &[(&str, &str)]) -> Web {
        self.site.namespace.apply(self.ingress(name, "web", annotations));
        self.http(name)
    }

    fn serve_with_tls(&self, name: &str, annotations: &[(&str, &str)]) -> Web {
        let mut ingress = self.ingress(name, "web", annotations);
        ingress["spec"]["tls"] = json!([{ "hosts": [self.site.host(name)], "secretName": "tls" }]);
        self.site.namespace.apply(ingress);
        self.site.web(self.address, 443, name).tls(&self.authority)
    }

    fn http(&self, host: &str) -> Web {
        self.site.web(self.address, 80, host)
    }

    fn put_secret(&self, name: &str, key: &str, text: &str) {
        let data = json!({ key: BASE64_STANDARD.encode(text) });
        self.site
            .namespace
            .apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "data": data }));
    }
}

fn explain(stage: &Stage, object: &str) -> Question {
    Question::to(Cluster::West, &[object, "-n", stage.site.namespace.name()])
}

/// The Secret and the annotations are those of Longhorn's recipe for its UI.
fn basic_auth_follows_its_secret_which_stays_in_the_tenant(stage: &Stage) {
    let set_password = |password: &str| {
        let hash = Run::of(Command::new("openssl").args(["passwd", "-apr1", password])).success().unwrap();
        stage.put_secret("basic-auth", "auth", &format!("ada:{hash}"));
        hash.trim().to_owned()
    };
    let old_hash = set_password("first");
    let realm = ("auth-realm", "Authentication Required ");
    let web = stage.serve("basic", &[("auth-type", "basic"), ("auth-secret", "basic-auth"), realm]);
    let with = |password| {
        web.clone().header("authorization", &format!("Basic {}", BASE64_STANDARD.encode(format!("ada:{password}"))))
    };

    let challenge =
        &eventually("a password is asked for", PATIENCE, || web.expect("/", 401)).headers["www-authenticate"];
    assert!(challenge.starts_with("Basic realm=\"Authentication Required"), "{challenge}");
    reaches(&with("first"), "/", "web");
    with("second").expect("/", 401).unwrap();

    let new_hash = set_password("second");
    reaches(&with("second"), "/", "web");
    answers(&with("first"), "/", 401);

    let stored = eventually("the management cluster is read", PATIENCE, all_of_the_management_cluster);
    assert!(stored.contains(&stage.site.host("basic")), "the Ingress's own Route was not read");
    for hash in [old_hash, new_hash] {
        let digest = hash.rsplit('$').next().unwrap();
        assert!(!stored.contains(digest), "the management cluster has the hash {hash}");
    }
}

/// Every object of every kind as text, followed by the decoded data of the Secrets.
fn all_of_the_management_cluster() -> Result<String> {
    let kinds = Cluster::Hub.kubectl(&["api-resources", "--verbs=list,watch", "--output=name"])?;
    let kinds = kinds.lines().collect::<Vec<_>>().join(",");
    let mut text = Cluster::Hub.kubectl(&["get", &kinds, "--all-namespaces", "--output=json"])?;
    for secret in Cluster::Hub.objects("Secret").list()? {
        let keys = secret["data"].as_object().into_iter().flat_map(|data| data.keys());
        text.extend(keys.filter_map(|key| status::secret_text(&secret, key).ok()));
    }
    Ok(text)
}

/// As in nginx, one request passes and a burst of five times the rate.
fn a_rate_limit_admits_its_burst_and_outlasts_another_ingress(stage: &Stage) {
    let web = stage.serve("limited", &[("limit-rpm", "1")]);
    reaches(&web, "/", "web");
    let statuses = [(); 6].map(|()| web.send("/").unwrap().status);
    assert_eq!(statuses, [200, 200, 200, 200, 200, 429]);
    let wait: u32 = web.expect("/", 429).unwrap().headers["retry-after"].parse().unwrap();
    assert!((1..=60).contains(&wait), "Retry-After is {wait}");

    stage.site.namespace.apply(stage.site.ingress("unlimited", "limited", &[("Prefix", "/free", "next")]));
    reaches(&web, "/free", "next");
    web.expect("/", 429).unwrap();
}

fn a_body_over_the_limit_gets_413(stage: &Stage) {
    let web = stage.serve("small", &[("proxy-body-size", "1k")]).method("POST");
    let with = |bytes| web.clone().body(&"x".repeat(bytes));
    assert_eq!(reaches(&with(1024), "/", "web")["bodyBytes"], 1024);
    with(1025).expect("/", 413).unwrap();
}

fn a_header_chooses_the_canary(stage: &Stage) {
    let web = stage.serve("shop", &[]);
    let canary = stage.site.ingress("canary", "shop", &[("Prefix", "/", "next")]);
    stage.site.namespace.apply(nginx(canary, &[("canary", "true"), ("canary-by-header", "x-canary")]));
    reaches(&web.clone().header("x-canary", "always"), "/", "next");
    for web in [web.clone().header("x-canary", "never"), web.clone().header("x-canary", "other"), web] {
        assert_eq!(web.echo("/").unwrap()["name"], "web");
    }
    let answer = explain(stage, "ingress/canary").reaches("Route");
    assert!(answer["notes"].to_string().contains("explain its main Ingress"), "{answer}");
}

fn a_cookie_keeps_a_client_on_one_pod(stage: &Stage) {
    let web = stage.serve("sticky", &[("affinity", "cookie"), ("session-cookie-name", "route")]);
    // Until Envoy has the list of pods, all clients get one cookie, which names no pod.
    let mut cookies = BTreeSet::new();
    eventually("Envoy has the list of pods", PATIENCE, || {
        cookies.extend(web.expect("/", 200)?.cookies);
        ensure!(cookies.len() > 1, "all clients get {cookies:?}");
        Ok(())
    });
    let (mut pods, mut sessions) = (BTreeSet::new(), Vec::new());
    eventually("new clients get cookies for both pods", PATIENCE, || {
        let response = web.send("/")?;
        let pod = response.echo()?["pod"].to_string();
        let cookie = response.cookies.iter().find(|cookie| cookie.starts_with("route="));
        if let Some(pair) = cookie.and_then(|cookie| cookie.split(';').next())
            && pods.insert(pod.clone())
        {
            sessions.push((web.clone().header("cookie", pair), pod));
        }
        ensure!(pods.len() == 2, "they have cookies for {pods:?}, and the last got {response:?}");
        Ok(())
    });
    for (client, pod) in sessions {
        for _ in 0..10 {
            assert_eq!(client.echo("/").unwrap()["pod"].to_string(), pod);
        }
    }
}

fn a_host_is_passed_through_beside_a_terminated_one(stage: &Stage) {
    const PORT: u16 = 5444;
    let (authority, folder, node) = (Authority::new(), TempDir::new().unwrap(), plan::address("west-1", Family::V4));
    let (own, file) = (authority.issue(&[&stage.site.host("vault")]), folder.path().join("pem"));
    fs::write(&file, [own.pem(), own.key_pem()].concat()).unwrap();
    let tls = format!("ssl_certificate {0}; ssl_certificate_key {0};", file.display());
    let _nginx =
        Program::nginx("west-1", &format!("http {{ server {{ listen {node}:{PORT} ssl; {tls} return 204; }} }}"));
    stage.site.namespace.service_for("vault", node, PORT);
    let mut vault = stage.ingress("vault", "vault", &[("ssl-passthrough", "true")]);
    vault["spec"]["tls"] = json!([{ "hosts": [stage.site.host("vault")] }]);
    stage.site.namespace.apply(vault);
    let terminated = stage.serve_with_tls("terminated", &[]);

    let passed = stage.site.web(stage.address, 443, "vault").tls(&authority);
    answers(&passed, "/", 204);
    assert_eq!(passed.peer_certificate().unwrap(), own.der());
    assert_eq!(reaches(&terminated, "/", "web")["headers"]["x-forwarded-proto"], "https");
    explain(stage, "ingress/vault").reaches("Route");
}

fn a_client_needs_a_certificate_of_the_named_authority(stage: &Stage) {
    let clients = Authority::new();
    stage.put_secret("clients", "ca.crt", &clients.pem());
    let secret = format!("{}/clients", stage.site.namespace.name());
    let web = stage.serve_with_tls("mutual", &[("auth-tls-secret", &secret)]);

    reaches(&web.clone().client_certificate(&clients.issue(&["ada.test"])), "/", "web");
    web.expect("/", 400).unwrap();
    web.client_certificate(&Authority::new().issue(&["ada.test"])).expect("/", 400).unwrap();
}
