//! Clients that speak HTTP/2, to a backend that speaks HTTP/1.1.

use bytes::Bytes;
use tokio::net::TcpStream;

use super::wire::{self, Message};
use super::{Arrived, Site, disagreement, expand};
use crate::rig::peers::V4;

/// The method and URL, the headers, the body, the backend's answer, and the row of the manual.
type Case =
    (&'static str, &'static [(&'static str, &'static str)], &'static str, Option<&'static str>, Option<&'static str>);

const CASES: [Case; 9] = [
    ("GET http://a.test/a%2Fb//c?d=%2F", &[], "", None, None),
    ("LIST http://a.test/v1/secret", &[], "", None, None),
    ("GET http://a.test/", &[("cookie", "a=1"), ("cookie", "b=2")], "", None, None),
    ("GET http://a.test/", &[("x-one", "1"), ("x-one", "2"), ("x-empty", "")], "", None, None),
    ("POST http://a.test/", &[("content-length", "4")], "body", None, None),
    ("POST http://a.test/", &[], "no length", None, None),
    ("DELETE http://a.test:8080/", &[], "a body", None, None),
    (
        "GET http://a.test/",
        &[],
        "",
        Some("HTTP/1.1 200 OK|@Set-Cookie: a=1|Set-Cookie: b=2|Keep-Alive: 5||until closed"),
        None,
    ),
    ("GET http://a.test/", &[("x_under", "1")], "", None, Some("More passes")),
];

pub fn rows() -> impl Iterator<Item = &'static str> {
    CASES.iter().filter_map(|case| case.4)
}

async fn exchange(site: &Site, port: u16, (target, headers, body, answer, _): Case) -> Arrived {
    site.prepare(answer);
    let (mut sender, connection) = h2::client::handshake(TcpStream::connect((V4, port)).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    let (method, url) = target.split_once(' ').unwrap();
    let request = http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, expand(value)));
    let (response, mut out) = sender.send_request(request.body(()).unwrap(), body.is_empty()).unwrap();
    if !body.is_empty() {
        out.send_data(Bytes::from(body), true).unwrap();
    }
    let (head, mut content) = response.await.unwrap().into_parts();
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), wire::text(value.as_bytes())));
    let mut answer = Message { start: head.status.to_string(), headers: headers.collect(), ..Message::default() };
    while let Some(frame) = content.data().await {
        answer.body += &wire::text(&frame.unwrap());
    }
    site.arrived(Some(vec![answer]))
}

#[tokio::test]
async fn http2_arrives_as_through_nginx_or_as_the_manual_says() {
    let (site, mut faults) = (Site::start().await, Vec::new());
    for case in CASES {
        let (envoy, nginx) = (exchange(&site, site.envoy, case).await, exchange(&site, site.nginx_http2, case).await);
        assert!(envoy.is_some(), "{case:?}");
        faults.extend(disagreement(&format!("{case:?}"), case.4, &envoy, &nginx));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
