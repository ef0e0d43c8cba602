//! Certificates and the CA change under traffic, and lost credentials cost no load balancer.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Controller, Enrolment, Objects, PATIENCE, ScratchTenant, TunnelEnd, Undo, eventually, lab, status,
};
use serde_json::{Value, json};

use crate::catalogue::{await_envoys, await_tenants, isolate_hubs};
use crate::fleet::Fleet;
use crate::frame::{Frame, at_once};
use crate::secrets::{AGENT_IDENTITY, AUTHORITY, HISTORY};
use crate::{fleet, secrets, tunnel};

/// Long enough for the lab's kubelets to deliver each of Envoy's certificates before the last one ends.
const SHORT_LIFE_SECONDS: u32 = 24;

#[test]
fn certificates_and_the_ca_are_replaced_with_no_restart() {
    let edge = tunnel::Site::create(Cluster::Edge, "renewal");
    let frame = Frame::begin("renewal");
    let clients = edge.clients();
    let (envoys, tunnel_ends) = (fleet::envoy_processes(), tunnel_processes());
    let (original, first, second) = (Authority::present(), Authority::generate(), Authority::intermediate());
    let [absent, waiting] = ["ca-absent", "ca-waiting"].map(|it| ScratchTenant::new(it, json!({"topology": "Global"})));
    let (absent_token, unused_token) = (absent.token(), waiting.token());
    let stale = eventually("an agent joins and goes away", PATIENCE, || Enrolment::join(&absent_token));
    let restore = Undo::by(|| {
        set_lifetime(Value::Null);
        original.take_over_from(&Authority::present());
    });

    frame.step("the CA is overwritten twice while one agent is away, first while every hub is down", |_| {
        let (away, stopped) = (Controller::agent(Cluster::East).stop(), Controller::HUB.stop());
        first.overwrite(&[&first]);
        drop(stopped);
        first.await_agent(Cluster::West, &[&original, &first]);
        await_envoys(true);

        set_lifetime(json!(SHORT_LIFE_SECONDS));
        second.overwrite(&[]);
        second.await_agent(Cluster::West, &[&original, &first, &second]);
        drop(away);
        second.await_all(&[&original, &first, &second]);

        assert!(waiting.token() == unused_token, "the unused token was replaced");
        eventually("a token from before both works", PATIENCE, || Enrolment::join(&unused_token));
        eventually("so do credentials from before both", PATIENCE, || stale.renew());
    });
    let controllers = controller_processes();

    // The relay closes what was opened with a certificate from a CA that is no longer trusted. That can hit any
    // connection, however new, so the tunnel's clients rest during the two steps that end a trust.
    clients.assert_unharmed();
    frame.step("the operator ends the trust in the replaced CAs", |_| {
        hub_secrets().delete(HISTORY).unwrap();
        second.await_all(&[&second]);
        // It trusts the hub, so that what fails is the hub's trust in it.
        let mut stale = stale.clone();
        stale.credentials.authorities.clone_from(&second.certificate);
        eventually("a certificate from the first CA is refused", PATIENCE, || {
            let refusal = stale.renew().err().context("it is renewed")?;
            ensure!(format!("{refusal:#}").contains("not from this hub's CA"), "{refusal:#}");
            Ok(())
        });
    });
    drop((absent, waiting));
    let clients = edge.clients();

    frame.step("the agents, the relay and the connector renew before their certificates end", |_| {
        let [east, west] = Cluster::TENANTS.map(|tenant| (tenant, AGENT_IDENTITY));
        let [relay, connector] = tunnel::ENDS.map(|end| (end.cluster, end.name));
        at_once([east, west, relay, connector], |(cluster, secret)| {
            let certificate =
                || secrets::read(&cluster.objects("Secret").within(Controller::NAMESPACE), secret, "tls.crt");
            let first = certificate().unwrap();
            eventually(&format!("{secret} in {cluster} has another certificate"), PATIENCE, || {
                ensure!(certificate()? != first, "it has the same");
                Ok(())
            });
            assert!(!has_expired(&first), "{secret} in {cluster} was renewed too late");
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

    clients.assert_unharmed();
    frame.step("the first CA returns, with an overlap that the operator runs", |_| drop(restore));
    edge.await_answers();
    assert_eq!((controller_processes(), fleet::envoy_processes()), (controllers, envoys));
    assert_eq!(tunnel_processes(), tunnel_ends);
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

pub fn give_new_token(agent: Controller) {
    let stored = secrets::of_tenant(agent.cluster);
    stored.delete("join-token").unwrap();
    let token = eventually("there is a new token", PATIENCE, || secrets::read(&stored, "join-token", "token"));
    agent.upgrade(&json!({ "hub": { "token": token } }));
}

/// A CA, in PEM.
struct Authority {
    certificate: String,
    key: String,
    /// The certificate of its issuer, if it is an intermediate.
    root: String,
}

impl Authority {
    fn present() -> Self {
        let [certificate, key] =
            ["tls.crt", "tls.key"].map(|key| secrets::read(&hub_secrets(), AUTHORITY, key).unwrap());
        Self { certificate, key, root: String::new() }
    }

    /// A self-signed CA with an RSA key, unlike the hub's own.
    fn generate() -> Self {
        Self::issue("-newkey rsa:2048 -subj /CN=operator")
    }

    /// An intermediate that may sign only leaves.
    fn intermediate() -> Self {
        let curve = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let root = Self::issue(&format!("{curve} -subj /CN=root"));
        let script = format!(
            "openssl req -x509 -nodes -keyout - -days 2 {curve} -subj /CN=intermediate \
             -addext basicConstraints=critical,CA:TRUE,pathlen:0 -CA <(echo \"$0\") -CAkey <(echo \"$1\")"
        );
        let command = ["exec", "client", "--", "bash", "-c", &script, &root.certificate, &root.key];
        let both = lab::run_with_input(&command, "").unwrap();
        Self { root: root.certificate, ..Self::read(&both) }
    }

    fn issue(options: &str) -> Self {
        Self::read(&openssl(&format!("req -x509 -nodes -keyout - -days 2 {options}"), "").unwrap())
    }

    fn read(key_and_certificate: &str) -> Self {
        let (key, certificate) = key_and_certificate.split_at(key_and_certificate.find("-----BEGIN CERT").unwrap());
        Self { certificate: certificate.into(), key: key.into(), root: String::new() }
    }

    /// Announces this CA in `ca.crt`, makes it the signer, and removes the old one.
    fn take_over_from(&self, old: &Self) {
        for (signer, trusted) in [(old, &[old, self][..]), (self, &[old, self]), (self, &[self])] {
            signer.overwrite(trusted);
            signer.await_all(trusted);
        }
    }

    /// Writes the CA Secret as cert-manager does, with `listed` in `ca.crt` too.
    fn overwrite(&self, listed: &[&Self]) {
        let data = json!({ "tls.crt": self.certificate, "tls.key": self.key, "ca.crt": bundle(listed) + &self.root });
        hub_secrets().patch(AUTHORITY, json!({ "stringData": data })).unwrap();
    }

    /// Waits until each agent, Envoy, relay and connector has a certificate from this CA, and trusts exactly `trusted`.
    fn await_all(&self, trusted: &[&Self]) {
        for tenant in Cluster::TENANTS_AND_EDGE {
            self.await_agent(tenant, trusted);
        }
        let [relay, connector] = tunnel::ENDS;
        // As a server, the relay may show a certificate from a replaced CA, which all of its clients still trust.
        self.await_files(relay.name, trusted, |file| relay.secret(&file.replace("tls.crt", "client.crt")));
        self.await_files(connector.name, trusted, |file| connector.secret(file));
        for envoy in fleet::envoys().into_iter().chain(Fleet::of(Cluster::Edge).envoys().unwrap()) {
            let folder = envoy.proc().unwrap().join("root/etc/fairlead");
            self.await_files(envoy.name(), trusted, |file| Ok(fs::read_to_string(folder.join(file))?));
        }
    }

    fn await_agent(&self, tenant: Cluster, trusted: &[&Self]) {
        self.await_files(tenant.name(), trusted, |file| agent_file(tenant, file));
    }

    fn await_files(&self, holder: &str, trusted: &[&Self], file: impl Fn(&str) -> Result<String>) {
        let name = openssl("x509 -noout -subject_hash", &self.certificate).unwrap();
        eventually(&format!("{holder} follows the CA"), PATIENCE, || {
            ensure!(certificates(&file("ca.crt")?) == certificates(&bundle(trusted)), "it trusts others");
            ensure!(openssl("x509 -noout -issuer_hash", &file("tls.crt")?)? == name, "it has another issuer");
            Ok(())
        });
    }
}

fn bundle(authorities: &[&Authority]) -> String {
    authorities.iter().map(|authority| format!("{}\n", authority.certificate.trim_end())).collect()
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

fn controller_processes() -> BTreeSet<String> {
    fleet::processes(&Controller::ALL.map(Controller::replicas).concat())
}

fn tunnel_processes() -> BTreeSet<String> {
    fleet::processes(&tunnel::ENDS.map(TunnelEnd::replicas).concat())
}
