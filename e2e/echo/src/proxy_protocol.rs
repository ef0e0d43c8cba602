//! Reports the PROXY protocol header that a connection begins with.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const V1_SIGNATURE: &[u8] = b"PROXY ";
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

/// Answers with one line: `v1 <source>`, `v2 <source>` or `none`. The source is `-` if the header has none.
pub async fn report(mut stream: TcpStream) -> io::Result<()> {
    let mut received = Vec::new();
    while stream.read_buf(&mut received).await? > 0 {
        if let Some(answer) = describe(&received) {
            stream.write_all(format!("{answer}\n").as_bytes()).await?;
            // Closing with unread input would reset the connection, and could lose the answer.
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            break;
        }
    }
    Ok(())
}

/// `None` while more bytes are needed to tell.
fn describe(received: &[u8]) -> Option<String> {
    let (version, source) = if let Some(rest) = received.strip_prefix(V1_SIGNATURE) {
        let end = rest.windows(2).position(|pair| pair == b"\r\n")?;
        ("v1", v1_source(&String::from_utf8_lossy(&rest[..end])))
    } else if let Some(rest) = received.strip_prefix(V2_SIGNATURE) {
        let (&[_, family, high, low], rest) = rest.split_first_chunk()?;
        ("v2", v2_source(family, rest.get(..usize::from(u16::from_be_bytes([high, low])))?))
    } else if V1_SIGNATURE.starts_with(received) || V2_SIGNATURE.starts_with(received) {
        return None;
    } else {
        return Some("none".into());
    };
    Some(format!("{version} {}", source.map_or("-".into(), |source| source.to_string())))
}

fn v1_source(line: &str) -> Option<SocketAddr> {
    let [_, address, _, port, _] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    Some(SocketAddr::new(address.parse().ok()?, port.parse().ok()?))
}

fn v2_source(family: u8, body: &[u8]) -> Option<SocketAddr> {
    let (address, width) = match family >> 4 {
        1 => (IpAddr::from(*body.first_chunk::<4>()?), 4),
        2 => (IpAddr::from(*body.first_chunk::<16>()?), 16),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*body.get(2 * width..)?.first_chunk()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_reported_only_once_it_is_complete() {
        let v2 = [V2_SIGNATURE, &[0x21, 0x11, 0, 12, 192, 0, 2, 1, 192, 0, 2, 2, 0x30, 0x39, 0, 80]].concat();
        for (header, expected) in [
            (&b"PROXY TCP6 2001:db8::1 2001:db8::2 12345 80\r\n"[..], "v1 [2001:db8::1]:12345"),
            (b"PROXY UNKNOWN\r\n", "v1 -"),
            (&v2, "v2 192.0.2.1:12345"),
        ] {
            assert!((0..header.len()).all(|length| describe(&header[..length]).is_none()));
            assert_eq!(describe(header).unwrap(), expected);
        }
    }

    #[test]
    fn other_input_has_no_header() {
        assert_eq!(describe(b"hello\n").unwrap(), "none");
    }
}
