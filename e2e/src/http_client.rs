//! One HTTP/1.1 exchange, written by hand so that a test's path and headers reach the wire unchanged.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use anyhow::{Context, Result};

/// An HTTP response.
#[derive(Clone, Debug)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, by lower-case name. The last of a name wins.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
}

pub(crate) fn request(mut stream: TcpStream, method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Response> {
    let mut head = format!("{method} {path} HTTP/1.1\r\nConnection: close\r\n");
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host")) {
        head += &format!("Host: {}\r\n", stream.peer_addr()?);
    }
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    stream.write_all(format!("{head}\r\n").as_bytes())?;
    read_response(BufReader::new(stream))
}

fn read_response(mut reader: impl BufRead) -> Result<Response> {
    let status = read_line(&mut reader)?.split(' ').nth(1).context("no status line")?.parse()?;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = read_line(&mut reader)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = Vec::new();
    if headers.contains_key("transfer-encoding") {
        while let length @ 1.. = u64::from_str_radix(&read_line(&mut reader)?, 16)? {
            reader.by_ref().take(length).read_to_end(&mut body)?;
            read_line(&mut reader)?;
        }
    } else {
        let length = headers.get("content-length").map_or(Ok(u64::MAX), |length| length.parse())?;
        reader.take(length).read_to_end(&mut body)?;
    }
    Ok(Response { status, headers, body: String::from_utf8_lossy(&body).into_owned() })
}

fn read_line(reader: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.strip_suffix("\r\n").context("the connection was closed")?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_joined() {
        let wire = "HTTP/1.1 404 Not Found\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n3\r\nne.\r\n0\r\n\r\n";
        let response = read_response(wire.as_bytes()).unwrap();
        assert_eq!((response.status, response.body.as_str()), (404, "none."));
    }
}
