//! What policies cost a route that has none, and what each costs a route that has it.
//!
//! Two Gateways of one Envoy have the same number of routes. On one of them, each has a policy. Their rounds alternate.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fairlead_e2e::{Family, PATIENCE, Probe, eventually, lab};
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use serde_json::{Value, json};

use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::samples::Samples;
use crate::rig::{envoy, h2load, machine};
use crate::site::{BACKEND, Site};
use crate::stage::Stage;

const GATEWAYS: [&str; 2] = ["without", "with"];
/// The routes of each Gateway before any is timed.
const ROUTES: usize = 100;
const TIMED_ROUTES: usize = 40;
const ROUNDS: usize = 9;
const POLL: Duration = Duration::from_millis(2);
/// The user `a` with the password `abc`.
const USERS: &str = "a:{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=";
const PASSWORD: &str = "authorization: Basic YTphYmM=";

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let (routes, timed, rounds) = (stage.scaled(ROUTES), stage.scaled(TIMED_ROUTES), stage.scaled(ROUNDS));
    let site = stage.west();
    let token = format!("authorization: Bearer {}", put_credentials(site)?);
    let kinds = kinds(site, &token);
    for gateway in GATEWAYS {
        site.named_gateway(gateway);
        site.routes.create(&Site::route(&format!("{gateway}-plain"), gateway))?;
        for number in 0..routes.max(kinds.len()) {
            let name = format!("{gateway}-{number}");
            if gateway == "with" {
                put_policy(site, &name, kinds[number % kinds.len()].1.clone());
            }
            site.routes.create(&Site::route(&name, gateway))?;
        }
    }
    let envoy = Envoy::all(site.proxy()).remove(0).address()?;
    let [without, with] = GATEWAYS.map(|gateway| site.listener_port(gateway).map(|port| SocketAddr::new(envoy, port)));
    let (without, with) = (without?, with?);

    let mut loads = vec![(without, "without-plain".to_owned(), None), (with, "with-plain".to_owned(), None)];
    loads.extend(kinds.iter().enumerate().map(|(number, (.., header))| (with, format!("with-{number}"), *header)));
    let rates = request_rates(&loads, rounds)?;
    note("requests a second, on a Gateway with no policy", format!("{:.0}", rates[0]));
    report.at_least("throughput with no policy, beside routes with policies", rates[1] / rates[0], 0.95, "×");
    for ((kind, ..), rate) in kinds.iter().zip(&rates[2..]) {
        note(&format!("throughput with {kind}"), format!("{:.2}×", rate / rates[0]));
    }

    let mut times: [Samples; 2] = Default::default();
    for number in 0..timed {
        for (gateway, times) in GATEWAYS.into_iter().zip(&mut times) {
            times.add(time_new_route(site, gateway, &format!("{gateway}-timed-{number}"))?);
        }
    }
    let [without, with] = times.map(|times| times.median());
    note("a new route", format!("{without:.1} ms, and beside routes with policies {with:.1} ms"));
    report.at_most("a new route with no policy, beside routes with policies", with / without, 1.25, "×");

    site.routes.clear()?;
    site.routes.beside("apis/fairlead.dev/v1alpha1", "routepolicies").clear()?;
    GATEWAYS.into_iter().try_for_each(|gateway| site.namespace.objects("Gateway").delete(gateway))
}

/// Each kind of policy, its fields, and the header that a request needs to pass it.
fn kinds<'a>(site: &Site, token: &'a str) -> [(&'static str, Value, Option<&'a str>); 5] {
    let issuer =
        json!({ "issuer": "bench", "audiences": ["*"], "keySetRef": { "kind": "Secret", "name": "credentials" } });
    let url = format!("http://{BACKEND}.{}.svc/-/ready", site.namespace.name());
    [
        ("a body size and compression", json!({ "maxBodySize": "1Mi", "compression": {} }), None),
        ("a rate limit", json!({ "rateLimits": [{ "requests": 1_000_000 }] }), None),
        ("a token", json!({ "jwt": { "issuers": [issuer] } }), Some(token)),
        ("a password", json!({ "basicAuth": { "secretName": "credentials" } }), Some(PASSWORD)),
        ("an auth server", json!({ "externalAuth": { "url": url } }), None),
    ]
}

/// Stores a password file and a key set, and returns a token that the key set verifies.
fn put_credentials(site: &Site) -> Result<String> {
    let (key, encode) = (KeyPair::generate_for(&PKCS_ED25519)?, |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes));
    let keys = json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": encode(key.public_key_raw()) }] });
    let data = json!({ "auth": USERS, "jwks.json": keys.to_string() });
    let metadata = json!({ "name": "credentials" });
    site.namespace.apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }));
    let signed = format!("{}.{}", encode(br#"{"alg":"EdDSA"}"#), encode(br#"{"iss":"bench"}"#));
    Ok(format!("{signed}.{}", encode(&key.sign(signed.as_bytes())?)))
}

fn put_policy(site: &Site, route: &str, mut spec: Value) {
    spec["targetRefs"] = json!([{ "kind": "HTTPRoute", "name": route }]);
    let metadata = json!({ "name": route });
    let policy =
        json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "RoutePolicy", "metadata": metadata, "spec": spec });
    site.namespace.apply(policy);
}

/// The median rate of each load, which is a listener, a route and perhaps a header.
fn request_rates(loads: &[(SocketAddr, String, Option<&str>)], rounds: usize) -> Result<Vec<f64>> {
    for (target, route, header) in loads {
        let web = Probe::to(target.ip(), target.port()).web(&format!("{route}.test"));
        let pair = header.and_then(|header| header.split_once(": "));
        let web = pair.into_iter().fold(web, |web, (name, value)| web.header(name, value));
        lab::on_host(envoy::NODE, || eventually(&format!("{route} answers"), PATIENCE, || web.echo("/")));
    }
    machine::settle()?;
    let mut rates = vec![Samples::default(); loads.len()];
    for _ in 0..rounds {
        for ((target, route, header), rates) in loads.iter().zip(&mut rates) {
            rates.0.push(h2load::with_headers(*target, &format!("{route}.test"), header.as_slice(), 1)?[0]);
        }
    }
    Ok(rates.iter().map(Samples::median).collect())
}

/// The time from the create of a route until its first 200.
fn time_new_route(site: &Site, gateway: &str, name: &str) -> Result<Duration> {
    let probe = Probe::to(site.namespace.gateway_address(gateway, Family::V4), 80).via(envoy::NODE);
    let (mut connection, began) = (probe.web(&format!("{name}.test")).connect()?, Instant::now());
    site.routes.create(&Site::route(name, gateway))?;
    while connection.send("/")?.status != 200 {
        ensure!(began.elapsed() < PATIENCE, "{name} is not served");
        thread::sleep(POLL);
    }
    Ok(began.elapsed())
}
