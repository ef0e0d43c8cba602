//! Reads HTTP/1 messages as they are on the wire, however odd, and a backend that records them.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub type Stream = BufReader<TcpStream>;

/// Each byte is the character with its number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub start: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub trailers: Vec<(String, String)>,
}

pub fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

pub fn text(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

impl Message {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub async fn read_head(stream: &mut Stream) -> io::Result<Self> {
        let mut start = String::new();
        while start.is_empty() {
            start = line(stream).await?;
        }
        Ok(Self { start, headers: fields(stream).await?, ..Self::default() })
    }

    /// Reads the body. One with no framing lasts `until_closed`, or else is empty.
    pub async fn read_body(&mut self, stream: &mut Stream, until_closed: bool) -> io::Result<()> {
        if self.header("transfer-encoding").is_some_and(|codings| codings.to_lowercase().ends_with("chunked")) {
            while let size @ 1.. = number(line(stream).await?.split(';').next().unwrap_or_default(), 16)? {
                self.body += &exactly(stream, size).await?;
                line(stream).await?;
            }
            self.trailers = fields(stream).await?;
        } else if let Some(length) = self.header("content-length") {
            self.body = exactly(stream, number(length, 10)?).await?;
        } else if until_closed {
            let mut rest = Vec::new();
            stream.read_to_end(&mut rest).await?;
            self.body = text(&rest);
        }
        Ok(())
    }
}

fn number(digits: &str, radix: u32) -> io::Result<usize> {
    usize::from_str_radix(digits.trim(), radix).map_err(io::Error::other)
}

pub async fn exactly(stream: &mut Stream, size: usize) -> io::Result<String> {
    let mut buffer = vec![0; size];
    stream.read_exact(&mut buffer).await?;
    Ok(text(&buffer))
}

async fn line(stream: &mut Stream) -> io::Result<String> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line).await?;
    let whole = line.strip_suffix(b"\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(text(whole.strip_suffix(b"\r").unwrap_or(whole)))
}

async fn fields(stream: &mut Stream) -> io::Result<Vec<(String, String)>> {
    let mut fields = Vec::new();
    loop {
        let line = line(stream).await?;
        if line.is_empty() {
            return Ok(fields);
        }
        let (name, value) = line.split_once(':').unwrap_or((&line, ""));
        fields.push((name.into(), value.trim_matches([' ', '\t']).into()));
    }
}

/// What the backend answers to every request, and the whole requests that it has had.
#[derive(Default)]
pub struct Recording {
    pub answer: String,
    pub requests: Vec<Message>,
}

/// Answers one request on each connection. After a 101 it echoes.
pub async fn backend(address: impl Into<SocketAddr>) -> Arc<Mutex<Recording>> {
    let (listener, recording) = (TcpListener::bind(address.into()).await.unwrap(), Arc::<Mutex<Recording>>::default());
    let shared = recording.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(BufReader::new(stream), shared.clone()));
        }
    });
    recording
}

async fn answer(mut stream: Stream, recording: Arc<Mutex<Recording>>) -> io::Result<()> {
    let mut request = Message::read_head(&mut stream).await?;
    if request.header("expect").is_some_and(|value| value.eq_ignore_ascii_case("100-continue")) {
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
    }
    request.read_body(&mut stream, false).await?;
    let answer = recording.lock().answer.clone();
    recording.lock().requests.push(request);
    stream.write_all(&bytes(&answer)).await?;
    if answer.starts_with("HTTP/1.1 101") {
        let (mut reader, mut writer) = io::split(stream);
        io::copy(&mut reader, &mut writer).await?;
    }
    Ok(())
}
