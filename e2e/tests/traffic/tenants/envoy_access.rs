//! An Envoy gets its own Proxy's resources, and nothing else opens them.

use anyhow::ensure;
use fairlead_e2e::{Enrolment, PATIENCE, ScratchTenant, eventually};
use fairlead_proto::Credentials;
use serde_json::json;
use tonic::Code;

use super::stage::{Stage, refuses, unwired};
use super::xds_client::{CLUSTERS, ENDPOINTS, XdsClient};

#[test]
fn an_envoy_gets_only_the_resources_of_the_proxy_in_its_certificate() {
    let stages = ["xds-own", "xds-other"].map(|label| Stage::dry(ScratchTenant::new(label, json!({}))));
    let [(envoy, own), (other_envoy, other)] = stages.each_ref().map(|stage| {
        let resource = format!("{}/{}/80/TCP", stage.tenant.name(), stage.agent.put(unwired("web", &[80])));
        let envoy = XdsClient::of(&stage.tenant);
        eventually("its clusters are served, and no others", PATIENCE, || {
            let names: Vec<_> = envoy.fetch(CLUSTERS, &[])?.into_iter().map(|cluster| cluster.name).collect();
            let prefix = format!("{}/", stage.tenant.name());
            ensure!(names.contains(&resource) && names.iter().all(|name| name.starts_with(&prefix)), "{names:?}");
            Ok(())
        });
        (envoy, resource)
    });

    let by_name = envoy.fetch(ENDPOINTS, &[own.clone(), other]).unwrap();
    let sent: Vec<_> = by_name.iter().filter(|found| !found.body.is_empty()).map(|found| &found.name).collect();
    assert_eq!(sent, [&own]);

    let mixed_up = XdsClient { proxy: other_envoy.proxy.clone(), ..envoy.clone() };
    let words = format!("asks for the Proxy {}, but its certificate is for the Proxy {}", mixed_up.proxy, envoy.proxy);
    refuses(|| mixed_up.fetch(CLUSTERS, &[]), Code::PermissionDenied, &words);

    let from_outside = XdsClient { port: 8443, ..envoy.clone() };
    refuses(|| from_outside.fetch(CLUSTERS, &[]), Code::PermissionDenied, "only external Proxies");

    let anonymous = XdsClient { identity: None, ..envoy.clone() };
    refuses(|| anonymous.fetch(CLUSTERS, &[]), Code::Unauthenticated, "a client certificate is required");

    let agent = stages[0].agent.enrolment();
    let as_agent = XdsClient { identity: Some((agent.key.clone(), agent.credentials.certificate.clone())), ..envoy };
    refuses(|| as_agent.fetch(CLUSTERS, &[]), Code::PermissionDenied, "is not an Envoy's");

    let (key, certificate) = other_envoy.identity.unwrap();
    let credentials = Credentials { certificate, authorities: other_envoy.authorities };
    let as_envoy = Enrolment { key, credentials, cluster: agent.cluster.clone() };
    refuses(|| as_envoy.connect(as_envoy.hello()), Code::PermissionDenied, "an Envoy's certificate");
}
