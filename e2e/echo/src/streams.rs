//! Answers that stay open, and send back whatever arrives.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_TYPE, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;

/// Agrees to any protocol, and then echoes bytes.
pub fn upgrade(request: Request, protocol: HeaderValue) -> Response {
    tokio::spawn(async {
        let upgraded = hyper::upgrade::on(request).await.ok()?;
        let (mut reader, mut writer) = tokio::io::split(TokioIo::new(upgraded));
        tokio::io::copy(&mut reader, &mut writer).await.ok()
    });
    let headers = [(CONNECTION, HeaderValue::from_static("upgrade")), (UPGRADE, protocol)];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

/// Requests and responses frame their messages alike, so the bytes need no decoding.
pub fn grpc(request: Request) -> Response {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from(0));
    let body = request.into_body().with_trailers(async { Some(Ok(trailers)) });
    ([(CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}
