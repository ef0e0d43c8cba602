//! cert-manager supplies and renews the hub's CA, as docs/security.md offers.

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller, Family, Load, PATIENCE, Probe, Undo, eventually, interop, lab, status};
use serde_json::{Value, json};

use crate::addresses::{answering, service, site};
use crate::certificates::renew;

const CA: &str = "fairlead-ca";

#[test]
fn cert_manager_supplies_and_renews_the_ca_while_agents_stay_connected() {
    interop::require();
    let sites = Cluster::TENANTS_AND_EDGE.map(|tenant| site(tenant, "hub-ca"));
    let serve = |name: &str| {
        sites.each_ref().map(|namespace| {
            namespace.apply(service(name, 80));
            eventually("a new Service answers through both nodes", PATIENCE, || {
                let probe = Probe::to(answering(namespace, name, 80, Family::V4)?, 80);
                Cluster::Hub.nodes().into_iter().try_for_each(|node| probe.via(node).tcp().map(drop))?;
                Ok(probe)
            })
        })
    };
    let loads = serve("before").map(|probe| Load::start(move || probe.tcp()));
    let (own, processes) = (present_ca().unwrap(), processes_of_controllers());

    // The Secret outlives the Certificate, so the hub keeps the last CA.
    let _removed = Undo::by(|| Controller::HUB.objects("Certificate").delete(CA).unwrap());
    let certificate = json!({
        "apiVersion": "cert-manager.io/v1", "kind": "Certificate",
        "metadata": { "name": CA, "namespace": Controller::NAMESPACE },
        "spec": {
            "isCA": true,
            "commonName": format!("{CA}-{}", std::process::id()),
            "secretName": CA,
            "issuerRef": { "kind": "ClusterIssuer", "name": "self-signed" },
        },
    });
    Cluster::Hub.apply(certificate).unwrap();
    let supplied = await_agents_under_successor_of(&own);
    serve("supplied");

    renew(Cluster::Hub, Controller::NAMESPACE, CA);
    await_agents_under_successor_of(&supplied);
    serve("renewed");

    assert_eq!(processes_of_controllers(), processes);
    for load in loads {
        load.finish().assert_no_failures();
    }
}

fn present_ca() -> Result<String> {
    status::secret_text(&Controller::HUB.objects("Secret").get(CA)?, "tls.crt")
}

/// Returns the new CA once every agent has a certificate from it.
fn await_agents_under_successor_of(old: &str) -> String {
    eventually("the agents have certificates from a new CA", PATIENCE, || {
        let ca = present_ca()?;
        ensure!(ca != old, "the CA is the same");
        for tenant in Cluster::TENANTS_AND_EDGE {
            let identity = Controller::agent(tenant).objects("Secret").get("fairlead-agent-identity")?;
            let verify = r#"openssl verify -no-CApath -no-CAstore -CAfile <(echo "$0") <(echo "$1")"#;
            lab::exec("client", &["bash", "-c", verify, &ca, &status::secret_text(&identity, "tls.crt")?])?;
            Cluster::Hub.objects("Tenant").condition(tenant.name(), "Connected", true)?;
        }
        Ok(ca)
    })
}

fn processes_of_controllers() -> Vec<Value> {
    let pods = Controller::ALL_AND_EDGE.into_iter().flat_map(|controller| controller.pods().unwrap());
    pods.map(|pod| pod["status"]["containerStatuses"][0]["containerID"].clone()).collect()
}
