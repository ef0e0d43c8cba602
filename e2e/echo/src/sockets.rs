//! The plain TCP and UDP servers.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

pub async fn serve_tcp<F>(port: u16, handle: impl Fn(TcpStream, SocketAddr) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await?;
    loop {
        let (stream, peer) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(handle(stream, peer));
    }
}

pub async fn serve_udp(port: u16, answer: impl Fn(&[u8], SocketAddr) -> Vec<u8>) -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, port)).await?;
    let mut buffer = vec![0; usize::from(u16::MAX)];
    loop {
        let (length, peer) = socket.recv_from(&mut buffer).await?;
        if let Err(error) = socket.send_to(&answer(&buffer[..length], peer), peer).await {
            eprintln!("cannot answer {peer}: {error}");
        }
    }
}

pub async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    tokio::io::copy(&mut reader, &mut writer).await.map(drop)
}

pub async fn answer_lines(stream: TcpStream, answer: String) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while stream.read_until(b'\n', &mut Vec::new()).await? > 0 {
        stream.write_all(answer.as_bytes()).await?;
    }
    Ok(())
}

pub async fn greet_and_count(mut stream: TcpStream, greeting: String) -> io::Result<()> {
    stream.write_all(greeting.as_bytes()).await?;
    let received = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    stream.write_all(format!("{received}\n").as_bytes()).await
}
