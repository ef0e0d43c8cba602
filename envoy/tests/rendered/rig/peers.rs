//! What stands on either side of Envoy: clients, and servers in place of nodes. All of it is on loopback.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net as unix;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};
use tokio::time::timeout;

use super::DEADLINE;
use super::model::{Model, node_ip};

pub const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub const V6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

/// One of many client addresses.
pub fn client(index: u8) -> IpAddr {
    Ipv4Addr::new(127, 88, 0, index + 1).into()
}

/// A port that is ours until the process ends, though nothing is bound to it.
///
/// It lies below the ephemeral range, so the kernel gives it to nobody. An abstract socket named after it keeps other
/// runs of these tests away.
pub fn port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(24_000);
    static CLAIMS: Mutex<Vec<unix::UnixListener>> = Mutex::new(Vec::new());
    // Each read of the kernel's tables is slow, so the last one rules out the many ports that earlier tests left waiting.
    static SOCKETS: Mutex<String> = Mutex::new(String::new());
    loop {
        let port = NEXT.fetch_add(1, Ordering::Relaxed);
        assert!(port < 30_000, "out of ports");
        let (mut sockets, entry) = (SOCKETS.lock(), format!(":{port:04X} "));
        if sockets.contains(&entry) {
            continue;
        }
        let name = unix::SocketAddr::from_abstract_name(format!("fairlead-test-port-{port}")).unwrap();
        let Ok(claim) = unix::UnixListener::bind_addr(&name) else { continue };
        // Binding would show more, but a child that is being spawned would hold on to the socket for a moment.
        let tables = ["tcp", "tcp6", "udp", "udp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")));
        *sockets = tables.into_iter().flatten().collect();
        if !sockets.contains(&entry) {
            CLAIMS.lock().push(claim);
            return port;
        }
    }
}

/// Serves TCP: says `name` on a line of its own, then echoes.
pub async fn greeter(name: &str, address: impl Into<SocketAddr>) {
    let listener = TcpListener::bind(address.into()).await.unwrap();
    let greeting = format!("{name}\n");
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let greeting = greeting.clone();
            tokio::spawn(async move {
                stream.write_all(greeting.as_bytes()).await?;
                let (mut reader, mut writer) = stream.split();
                tokio::io::copy(&mut reader, &mut writer).await
            });
        }
    });
}

/// Serves the NodePort of `model` on the nodes numbered `nodes`, over TCP and UDP. Each gives its number as its name.
pub async fn nodes(model: &Model, nodes: impl IntoIterator<Item = u8>) {
    servers(model.node_port(), nodes).await;
}

/// Like [`nodes`], on any port.
pub async fn servers(port: u16, nodes: impl IntoIterator<Item = u8>) {
    for index in nodes {
        let address = (node_ip(index), port);
        greeter(&index.to_string(), address).await;
        let socket = UdpSocket::bind(address).await.unwrap();
        tokio::spawn(async move {
            let mut buffer = vec![0; 65_536];
            while let Ok((size, peer)) = socket.recv_from(&mut buffer).await {
                let _ = socket.send_to(&[format!("{index}").as_bytes(), &buffer[..size]].concat(), peer).await;
            }
        });
    }
}

/// Drops every new connection's packets while it is held, because its queue is full.
pub async fn black_hole(address: impl Into<SocketAddr>) -> (TcpListener, TcpStream) {
    let address = address.into();
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    (socket.listen(0).unwrap(), TcpStream::connect(address).await.unwrap())
}

/// Answers HTTP with a status that the test can change.
pub struct Healthz {
    pub status: AtomicU16,
    /// Each request's head.
    pub requests: Mutex<Vec<String>>,
}

pub async fn healthz(address: impl Into<SocketAddr>, status: u16) -> Arc<Healthz> {
    let listener = TcpListener::bind(address.into()).await.unwrap();
    let server = Arc::new(Healthz { status: status.into(), requests: Mutex::default() });
    let shared = server.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (server, mut stream, mut head) = (shared.clone(), BufReader::new(stream), String::new());
            tokio::spawn(async move {
                while stream.read_line(&mut head).await? > 0 {
                    if head.ends_with("\r\n\r\n") {
                        server.requests.lock().push(std::mem::take(&mut head));
                        let status = server.status.load(Ordering::SeqCst);
                        stream
                            .write_all(format!("HTTP/1.1 {status} -\r\ncontent-length: 0\r\n\r\n").as_bytes())
                            .await?;
                    }
                }
                io::Result::Ok(())
            });
        }
    });
    server
}

/// A TCP connection that a [`greeter`] has answered.
pub struct Connection {
    pub name: String,
    pub stream: BufReader<TcpStream>,
}

impl Connection {
    pub async fn echoes(&mut self) -> bool {
        self.stream.write_all(b"ping\n").await.is_ok() && self.line().await.is_some_and(|line| line == "ping")
    }

    /// None if the connection has closed.
    pub async fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        let size = timeout(DEADLINE, self.stream.read_line(&mut line)).await.unwrap().ok()?;
        (size > 0).then(|| line.trim_end().to_owned())
    }
}

/// Connects to Envoy. None if that is refused or closed.
pub async fn connect(from: IpAddr, port: u16) -> Option<Connection> {
    let socket = if from.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.unwrap();
    socket.bind((from, 0).into()).unwrap();
    let stream = socket.connect(envoy(from, port)).await.ok()?;
    let mut connection = Connection { name: String::new(), stream: BufReader::new(stream) };
    connection.name = connection.line().await?;
    Some(connection)
}

/// The names that answer `count` new connections, none of which may fail.
pub async fn answers(port: u16, count: usize) -> Vec<String> {
    let mut names = Vec::new();
    for _ in 0..count {
        names.push(connect(V4, port).await.expect("a connection failed").name);
    }
    names
}

/// Sends a datagram from a new socket, and returns that.
pub async fn send(from: IpAddr, port: u16, payload: &[u8]) -> UdpSocket {
    let socket = UdpSocket::bind((from, 0)).await.unwrap();
    socket.connect(envoy(from, port)).await.unwrap();
    socket.send(payload).await.unwrap();
    socket
}

/// The reply to one datagram: the node's name, then the payload.
pub async fn exchange(from: IpAddr, port: u16, payload: &[u8]) -> String {
    let mut buffer = vec![0; 65_536];
    let size = timeout(DEADLINE, send(from, port, payload).await.recv(&mut buffer)).await.unwrap().unwrap();
    String::from_utf8_lossy(&buffer[..size]).into_owned()
}

/// Sends a request such as `GET /ready` on a new connection, and returns the status line and the body.
pub async fn http(port: u16, request: &str) -> io::Result<String> {
    let (method, path) = request.split_once(' ').unwrap();
    let request = fairlead_http1::request(method, "test", path, [("connection", "close")], "");
    let mut stream = TcpStream::connect((V4, port)).await?;
    let response = fairlead_http1::send(&mut stream, request, Duration::from_secs(20)).await?;
    Ok(format!("HTTP/1.1 {}\r\n\r\n{}", response.status(), response.body()))
}

fn envoy(from: IpAddr, port: u16) -> SocketAddr {
    (if from.is_ipv4() { V4 } else { V6 }, port).into()
}
