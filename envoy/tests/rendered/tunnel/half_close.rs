//! A client's half-close after an upload that the pod is slow to read. Inside TLS, Envoy would lose many of them.

use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::requests::destination;
use super::{import, with_own_tenant};
use crate::rig::client::Client;
use crate::rig::gateway::Gateway;
use crate::rig::model::node_ip;
use crate::rig::pki::Authority;
use crate::rig::tunnel::{Relays, Service};
use crate::rig::{DEADLINE, Rig};

/// More than all buffers on the way hold.
const LENGTH: usize = 12 << 20;

/// Runs a pod that reads slowly, and answers a half-close with the number of bytes before it.
pub async fn run_counter(service: &Service) {
    let listener = TcpListener::bind((node_ip(0), service.pod_port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut count, mut piece) = (0, vec![0; 64 << 10]);
                while let Ok(length @ 1..) = socket.read(&mut piece).await {
                    count += length;
                    sleep(Duration::from_millis(3)).await;
                }
                socket.write_all(count.to_string().as_bytes()).await.ok();
            });
        }
    });
}

pub async fn every_upload_is_answered<Stream: AsyncRead + AsyncWrite + Unpin>(connect: impl AsyncFn() -> Stream) {
    let upload = async |number: usize| {
        // The loss depends on where in a buffer the last byte falls.
        let (mut stream, length, mut answer) = (connect().await, LENGTH + number * 9_001, String::new());
        stream.write_all(&vec![0; length]).await.and(stream.shutdown().await).unwrap();
        timeout(DEADLINE, stream.read_to_string(&mut answer)).await.expect("the half-close was lost").unwrap();
        assert_eq!(answer, length.to_string());
    };
    join_all((0..8).map(upload)).await;
}

#[tokio::test]
async fn it_passes_a_port_with_weights_or_a_failover() {
    let (rig, service) = (Rig::start().await, Service::new("web", [0]));
    let (mut relays, mut model) = (Relays::start(&rig, 1).await, with_own_tenant(&service, "TCP"));
    let (connector, twin) = (relays.connector(&model.tenant).await, Service { name: "twin".into(), ..service.clone() });
    [&service, &twin].into_iter().for_each(|service| service.publish(&connector));
    run_counter(&service).await;
    for second in [twin.backend(), import("standby", 1)] {
        model.listener().backends = vec![service.backend(), second];
        rig.serve(&model).await;
        every_upload_is_answered(async || Client::plain(model.port()).await.stream).await;
    }
}

#[tokio::test]
async fn it_passes_a_tls_route() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut relays = Relays::start(&rig, 1).await;
    let connector = relays.connector("east").await;
    let mut gateway = Gateway::new(443, "{mode: TLSTerminate, certificates: [tls]}");
    gateway.secrets.insert("tls".into(), authority.issue("a.test"));
    run_counter(&destination(&mut gateway, &connector, 'a', 1, "")).await;
    gateway.route("", "a.test", "stream: @a");
    rig.serve(&gateway).await;
    every_upload_is_answered(async || {
        Client::tls(gateway.port(), "a.test", authority.client(None)).await.unwrap().stream
    })
    .await;
}
