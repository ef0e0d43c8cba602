//! An Envoy with a small heap, and readers that stall.

use std::net::SocketAddr;
use std::time::Duration;

use fairlead_envoy::Capacity;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::{Streams, serve};
use crate::rig::gateway::Gateway;
use crate::rig::model::{Model, node_ip};
use crate::rig::peers::{V4, connect};
use crate::rig::{Rig, eventually, peers};

const HEAP_MIB: u32 = 96;
const PRESSURE: &str = "overload_envoy_resource_monitors_fixed_heap_pressure";

/// A socket for which the kernel buffers little, so that Envoy has to.
fn small_socket() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4_096).unwrap();
    socket
}

/// Sends `head` and then up to 16 MiB, and reads nothing.
async fn pour(mut stream: TcpStream, head: &[u8]) -> std::io::Result<()> {
    stream.write_all(head).await?;
    for _ in 0..256 {
        stream.write_all(&[b'x'; 1 << 16]).await?;
    }
    std::future::pending().await
}

/// Answers each connection with [`pour`]: at once, or with a `head` after its first byte.
fn source(address: impl Into<SocketAddr>, head: &'static [u8]) {
    let socket = small_socket();
    socket.bind(address.into()).unwrap();
    let listener = socket.listen(1_024).unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                if !head.is_empty() {
                    stream.read_u8().await?;
                }
                pour(stream, head).await
            });
        }
    });
}

#[tokio::test]
async fn a_heap_that_the_hub_sets_takes_effect_without_a_restart() {
    let rig = Rig::start().await;
    let model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    rig.limit(Capacity { descriptors: 20_000, heap_mib: 1, workers: 1, max_connections: 1_000 }, false).await;
    eventually("Envoy refuses", async || connect(V4, model.port()).await.is_none()).await;
    eventually("it counts", async || {
        connect(V4, model.port()).await;
        rig.stat("listener_downstream_cx_overload_reject", "").await > 0
    })
    .await;
}

#[tokio::test]
async fn a_tenant_whose_connections_all_stall_leaves_its_neighbour_memory() {
    let rig = Rig::start().await;
    rig.limit(Capacity { descriptors: 20_000, heap_mib: HEAP_MIB, workers: 1, max_connections: 1_000 }, true).await;
    let [mut a, mut b, mut logged, mut web] = ["a", "b", "logged", "web"].map(|name| Model::new(name, "TCP", 1));
    logged.listener().access_log = true;
    web.tenant = "west".into();
    peers::nodes(&web, [0]).await;
    for model in [&a, &logged] {
        source((node_ip(0), model.node_port()), b"");
    }
    serve(&rig, &mut [&mut a, &mut b, &mut logged, &mut web]).await;

    for port in [a.port(), logged.port()].repeat(200) {
        let stream = small_socket().connect((V4, port).into()).await.unwrap();
        tokio::spawn(pour(stream, b""));
    }
    let (mut earlier, mut same) = (0, 0);
    eventually("nothing moves any more", async || {
        let moved = rig.stat("tcp_downstream_cx_rx_bytes_total", "").await
            + rig.stat("cluster_upstream_cx_rx_bytes_total", "").await;
        (same, earlier) = (if moved == earlier && moved > 0 { same + 1 } else { 0 }, moved);
        same > 30
    })
    .await;
    let pressure = rig.stat(PRESSURE, "").await;
    assert!(pressure < 90, "{pressure}%");
    assert!(connect(V4, web.port()).await.unwrap().echoes().await);
}

#[tokio::test]
async fn streams_that_fill_the_heap_are_reset_and_other_requests_go_on() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("a").await;
    source((node_ip(0), gateway.destination('b', "")), b"HTTP/1.1 200 -\r\ncontent-length: 99999999\r\n\r\n");
    gateway.route("", "large", "rules: [{shares: @b}]");
    gateway.rules(&["shares: @a"]);
    rig.limit(Capacity { descriptors: 20_000, heap_mib: HEAP_MIB, workers: 1, max_connections: 100 }, false).await;
    serve(&rig, &mut [&mut gateway]).await;

    // Nothing reads these answers, and the buffers of their streams would come to more than the heap.
    let mut streams = Vec::new();
    for _ in 0..20 {
        streams.push(Streams::open(gateway.port(), (0..20).map(|_| "http://large/".into())).await);
        // Envoy measures its heap four times a second.
        tokio::time::sleep(Duration::from_millis(300)).await;
        eventually("the heap has room", async || rig.stat(PRESSURE, "").await < 90).await;
    }
    eventually("streams have been reset", async || rig.stat("http_downstream_rq_active", "").await < 400).await;
    gateway.expect(&[("t/", "a")]).await;
}
