//! Certificates and the CA change under traffic, and lost credentials cost no load balancer.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Controller, Objects, PATIENCE, Undo, eventually, lab, status};
use serde_json::{Value, json};

use crate::{
    catalogue::{await_envoys, await_tenants, isolate_hubs},
    fleet,
    frame::{Frame, at_once},
    secrets::{self, AGENT_IDENTITY, AUTHORITY},
};

/// Long enough for the lab's kubelets to deliver each of Envoy's certificates before the last one ends.
const SHORT_LIFE_SECONDS: u32 = 24;

#[test]
fn certificates_and_the_ca_are_replaced_with_no_restart() {
    let frame = Frame::begin("renewal");
    let before = processes();
    let (original, supplied) = (Authority::present(), Authority::generate());
    let restore = Undo::by(|| {
        set_lifetime(Value::Null);
        original.take_over_from(&Authority::present());
    });

    frame.step("the operator's CA takes over, and issues short certificates", |_| {
        set_lifetime(json!(SHORT_LIFE_SECONDS));
        supplied.take_over_from(&original);
    });

    frame.step("the agents renew before their certificates end", |_| {
        at_once(Cluster::TENANTS, |tenant| {
            let first = agent_file(tenant, "tls.crt").unwrap();
            eventually("the agent has another certificate", PATIENCE, || {
                ensure!(agent_file(tenant, "tls.crt")? != first, "it has the same");
                Ok(())
            });
            assert!(!has_expired(&first), "{tenant} renewed too late");
        });
    });

    // By its end, the first certificates that the hubs and Envoys had from this CA have expired too.
    frame.step("agents and Envoys are cut off until the agents' certificates have expired", |_| {
        let _dropped = isolate_hubs();
        await_envoys(false);
        for tenant in Cluster::TENANTS {
            eventually("the agent's certificate has expired", PATIENCE, || {
                ensure!(has_expired(&agent_file(tenant, "tls.crt")?), "it is valid");
                Ok(())
            });
        }
    });
    secrets::assert_no_leak();

    frame.step("the first CA returns", |_| drop(restore));
    assert_eq!(processes(), before);
}

#[test]
fn an_agent_that_loses_its_secret_joins_again_and_keeps_its_addresses() {
    let frame = Frame::begin("lost-secret");
    let lose_secret = |agent: Controller| agent.objects("Secret").delete(AGENT_IDENTITY).unwrap();

    frame.step("the Secret goes while the agent runs", |_| {
        at_once(Controller::AGENTS, |agent| {
            lose_secret(agent);
            eventually("the agent has stored it again", PATIENCE, || agent_file(agent.cluster, "tls.key"));
        });
    });

    frame.step("the Secret goes while the agent is down, and the operator issues a new token", |_| {
        let _rejoin = Undo::by(|| Controller::AGENTS.into_iter().for_each(give_new_token));
        at_once(Controller::AGENTS, |agent| {
            let stopped = agent.stop();
            lose_secret(agent);
            drop(stopped);
            eventually("the agent says that its old token is spent", PATIENCE, || {
                let mut events = Vec::new();
                for pod in agent.pods()? {
                    events.extend(agent.objects("Pod").events(status::name(&pod))?);
                }
                let refusal = events.into_iter().find(|event| event["reason"] == "JoinFailed").context("no Event")?;
                ensure!(refusal["message"].to_string().contains("already been used"), "{refusal}");
                Ok(())
            });
            agent.replicas();
        });
        await_tenants(false);
        secrets::assert_no_leak();
    });
    secrets::assert_no_leak();
}

fn give_new_token(agent: Controller) {
    let stored = secrets::of_tenant(agent.cluster);
    stored.delete("join-token").unwrap();
    let token = eventually("there is a new token", PATIENCE, || secrets::read(&stored, "join-token", "token"));
    agent.upgrade(&json!({ "hub": { "token": token } }));
}

/// A CA, in PEM.
struct Authority {
    certificate: String,
    key: String,
}

impl Authority {
    fn present() -> Self {
        let [certificate, key] =
            ["tls.crt", "tls.key"].map(|key| secrets::read(&hub_secrets(), AUTHORITY, key).unwrap());
        Self { certificate, key }
    }

    /// An RSA one, unlike the hub's own.
    fn generate() -> Self {
        let both = openssl("req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=operator -days 2", "").unwrap();
        let (key, certificate) = both.split_at(both.find("-----BEGIN CERTIFICATE").unwrap());
        Self { certificate: certificate.into(), key: key.into() }
    }

    /// The three steps of docs/security.md.
    fn take_over_from(&self, old: &Self) {
        old.install(&[old, self]);
        self.install(&[old, self]);
        self.install(&[self]);
    }

    /// Makes this the signer, and waits until each agent and Envoy has its certificate and trusts exactly `trusted`.
    fn install(&self, trusted: &[&Self]) {
        let bundle: String = trusted.iter().map(|authority| authority.certificate.as_str()).collect();
        let data = json!({ "tls.crt": self.certificate, "tls.key": self.key, "ca.crt": bundle });
        hub_secrets().patch(AUTHORITY, json!({ "stringData": data })).unwrap();

        let name = openssl("x509 -noout -subject_hash", &self.certificate).unwrap();
        let await_files = |holder: &str, file: &dyn Fn(&str) -> Result<String>| {
            eventually(&format!("{holder} follows the CA"), PATIENCE, || {
                ensure!(certificates(&file("ca.crt")?) == certificates(&bundle), "it trusts others");
                ensure!(openssl("x509 -noout -issuer_hash", &file("tls.crt")?)? == name, "it has another issuer");
                Ok(())
            });
        };
        for tenant in Cluster::TENANTS {
            await_files(tenant.name(), &|file| agent_file(tenant, file));
        }
        for envoy in fleet::envoys() {
            let folder = envoy.proc().unwrap().join("root/etc/fairlead");
            await_files(envoy.name(), &|file| Ok(fs::read_to_string(folder.join(file))?));
        }
    }
}

fn certificates(bundle: &str) -> BTreeSet<String> {
    let bodies = bundle.split("-----").map(|part| part.split_whitespace().collect::<String>());
    bodies.filter(|body| !body.is_empty() && !body.ends_with("CERTIFICATE")).collect()
}

fn has_expired(certificate: &str) -> bool {
    let end = openssl("x509 -noout -enddate -dateopt iso_8601", certificate).unwrap();
    end.trim().trim_start_matches("notAfter=").parse::<jiff::Timestamp>().unwrap() < jiff::Timestamp::now()
}

fn openssl(arguments: &str, input: &str) -> Result<String> {
    let command = ["exec", "client", "--", "openssl"].into_iter().chain(arguments.split(' '));
    lab::run_with_input(&command.collect::<Vec<_>>(), input)
}

fn set_lifetime(seconds: Value) {
    let lifetimes = if seconds.is_null() { seconds } else { json!({ "certificateSeconds": seconds }) };
    Cluster::Hub.objects("HubConfig").patch("default", json!({ "spec": { "lifetimes": lifetimes } })).unwrap();
}

fn agent_file(tenant: Cluster, file: &str) -> Result<String> {
    secrets::read(&Controller::agent(tenant).objects("Secret"), AGENT_IDENTITY, file)
}

fn hub_secrets() -> Objects {
    Controller::HUB.objects("Secret")
}

fn processes() -> BTreeSet<String> {
    &fleet::processes(&Controller::ALL.map(Controller::replicas).concat()) | &fleet::envoy_processes()
}
