//! The memory of one relay that holds all tunnels and streams.
//!
//! Real connectors run in this process. The streams are opened as Envoy opens them, with the shared Proxy's
//! credentials, since one Envoy on this machine may not have descriptors for so many clients.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use fairlead_api::tenant_cluster::{PublishedPort, PublishedServiceSpec, RELAY_ADDRESS};
use fairlead_e2e::{
    Cluster, Controller, Enrolment, PATIENCE, ScratchTenant, TunnelEnd, eventually, guard, lab, status,
};
use fairlead_pki::dial;
use fairlead_pki::dial::Key;
use fairlead_proto::tunnel::{Mode, RELAY_PORT, RELAY_SERVER_NAME, headers};
use fairlead_runtime::{Event, Revision};
use fairlead_tunnel::connector::{Connector, Credentials, Settings};
use h2::{RecvStream, SendStream};
use http::Request;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio_rustls::TlsConnector;

use crate::report::Report;
use crate::rig;
use crate::rig::machine::Process;
use crate::rig::{envoy, machine};
use crate::stage::Stage;

const TENANTS: usize = 100;
const STREAMS_EACH: usize = 100;

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let pod = TunnelEnd::RELAY.replicas().remove(0);
    let relay =
        SocketAddr::new(pod["status"]["podIP"].as_str().context("the pod has no address")?.parse()?, RELAY_PORT);
    guard::permit(relay.ip());
    let numbers = Vec::from_iter(0..stage.scaled(TENANTS));
    let tenants = rig::at_once(&numbers, |number| join(*number, relay))?;
    let (tls, process) = (as_envoy()?, Process::of(Cluster::Hub, &pod)?);
    let memory = lab::on_host(envoy::NODE, || {
        let (runtime, mut held) = (Builder::new_multi_thread().worker_threads(1).enable_all().build()?, Vec::new());
        for (tenant, credentials) in &tenants {
            // The kernel holds connections that are never accepted, which spares this process their descriptors.
            let backend = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let connector = connector(credentials.clone(), backend.local_addr()?.port());
            runtime.spawn(connector.clone().serve(Default::default()));
            eventually("the connector has a tunnel", PATIENCE, || connector.tunnel_state().map_err(anyhow::Error::msg));
            let open = || runtime.block_on(open_streams(&tls, relay, tenant.name()));
            held.push((backend, eventually("the streams open", PATIENCE, open)));
        }
        machine::settle()?;
        process.memory()
    })?;
    let what = format!("relay with {} tenants and {} idle streams", tenants.len(), tenants.len() * STREAMS_EACH);
    report.at_most(&what, memory, 200.0, " MiB");
    Ok(())
}

/// A new Tenant, and what its connector needs to dial `relay`.
fn join(number: usize, relay: SocketAddr) -> Result<(ScratchTenant, Credentials)> {
    let tenant = ScratchTenant::new(&format!("tunnel-{number}"), json!({ "topology": "Global" }));
    let (token, key) = (tenant.token(), Key::generate()?);
    let agent = eventually("the token works", PATIENCE, || Enrolment::join_as(&token, key.clone(), tenant.name()));
    let issued = eventually("the connector gets a certificate", PATIENCE, || agent.connector_credentials());
    let fields = [
        ("tls.key", key.pem()),
        ("tls.crt", issued.certificate),
        ("ca.crt", issued.authorities),
        (RELAY_ADDRESS, relay.to_string()),
    ];
    Ok((tenant, Credentials::read(&fields.into_iter().map(|(key, text)| (key.into(), text.into_bytes())).collect())?))
}

/// A connector for which port 80 of the Service `shop/web` is `port` on loopback.
fn connector(credentials: Credentials, port: u16) -> Arc<Connector> {
    let host = Ipv4Addr::LOCALHOST.to_string();
    let connector = Connector::new(Settings {
        limits: Default::default(),
        external_names: vec![host.clone()],
        may_dial: |ip| ip.is_loopback(),
        import_addresses: Vec::new(),
        handover: Duration::ZERO,
        drain: Duration::ZERO,
    });
    let published = PublishedServiceSpec {
        namespace: "shop".into(),
        service: "web".into(),
        uid: "web".into(),
        family: "IPv4".into(),
        external_name: Some(host),
        ports: vec![PublishedPort { port: "80/TCP".into(), target_port: Some(port), ..Default::default() }],
    };
    let (key, revision) =
        (fairlead_runtime::Key::new(Controller::NAMESPACE, "web"), Revision { uid: "web".into(), version: "1".into() });
    connector.directory.send_modify(|directory| {
        directory.apply_published(Event::Put(key, revision, published));
        directory.apply_published(Event::Listed(Controller::NAMESPACE.into()));
        directory.apply_slice(Event::Listed("".into()));
    });
    connector.credentials.send_replace(Some(credentials));
    connector
}

fn as_envoy() -> Result<TlsConnector> {
    let secret = Controller::HUB.objects("Secret").get("envoy-shared")?;
    let file = |name: &str| status::secret_text(&secret, name);
    let mut tls = dial::client_config(&file("ca.crt")?, Some((&Key::from_pem(&file("tls.key")?)?, &file("tls.crt")?)))?;
    tls.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(tls).into())
}

/// Opens a tenant's streams, on a connection of their own. Each has carried a little, as an idle client's has.
async fn open_streams(
    tls: &TlsConnector,
    relay: SocketAddr,
    tenant: &str,
) -> Result<Vec<(SendStream<Bytes>, RecvStream)>> {
    let socket = TcpStream::connect(relay).await?;
    socket.set_nodelay(true)?;
    let (mut client, connection) =
        h2::client::handshake(tls.connect(RELAY_SERVER_NAME.try_into()?, socket).await?).await?;
    tokio::spawn(connection);
    let mut streams = Vec::new();
    for _ in 0..STREAMS_EACH {
        let request = Request::connect(format!("any.web.shop.{tenant}:80"))
            .header(headers::TENANT, tenant)
            .header(headers::MODE, Mode::Unconfirmed.as_str());
        client = client.ready().await?;
        let (answer, mut sending) = client.send_request(request.body(())?, false)?;
        let answer = answer.await?;
        ensure!(answer.status().is_success(), "the relay answers {}", answer.status());
        sending.send_data(Bytes::from_static(&[0; 512]), false)?;
        streams.push((sending, answer.into_body()));
    }
    Ok(streams)
}
