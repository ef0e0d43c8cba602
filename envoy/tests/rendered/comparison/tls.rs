//! Unusual TLS: from `openssl s_client` to both proxies, and from both proxies to a backend that nginx plays.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use fairlead_proto::Secret;
use tempfile::TempDir;

use super::disagreement;
use crate::rig::Rig;
use crate::rig::client::ask;
use crate::rig::gateway::Gateway;
use crate::rig::model::node_ip;
use crate::rig::nginx::Nginx;
use crate::rig::peers::{self, V4};

/// The options of `openssl s_client`, whether Envoy serves that client, and the row of the manual.
const CLIENTS: [(&str, bool, Option<&str>); 14] = [
    ("-servername a.test -tls1_3", true, None),
    ("-servername a.test -tls1_2", true, None),
    ("-servername A.Test", true, None),
    ("-servername a.test.", true, None),
    ("-servername a.test -alpn http/1.1", true, None),
    ("-servername a.test -groups P-384", true, None),
    ("-servername a.test -groups P-521", true, None),
    ("-servername a.test -tls1_2 -cipher ECDHE-RSA-CHACHA20-POLY1305", true, None),
    ("-servername a.test -ciphersuites TLS_AES_256_GCM_SHA384", true, None),
    ("-servername a.test -tls1_1 -cipher ALL:@SECLEVEL=0", false, None),
    ("-servername a.test -tls1_2 -cipher ECDHE-RSA-AES128-SHA", false, Some("Old TLS from clients")),
    ("-servername a.test -tls1_2 -cipher AES128-GCM-SHA256", false, Some("Old TLS from clients")),
    ("-servername other.test", false, Some("No known name in SNI")),
    ("-noservername", false, Some("No known name in SNI")),
];

const RSA: &str = "-newkey rsa:2048";
const ONLY_DECRYPTS: &str = "-newkey rsa:2048 -addext keyUsage=keyEncipherment";

/// The options that make the backend's certificate, its settings, whether Envoy reaches it, and the row of the manual.
const BACKENDS: [(&str, &str, bool, Option<&str>); 13] = [
    (RSA, "ssl_protocols TLSv1.3;", true, None),
    (RSA, "ssl_protocols TLSv1.2; ssl_ciphers ECDHE-RSA-AES256-SHA;", true, None),
    (RSA, "ssl_protocols TLSv1.2; ssl_ciphers ECDHE-RSA-AES128-SHA256;", true, None),
    (RSA, "ssl_protocols TLSv1.2; ssl_ciphers AES256-SHA;", true, None),
    (RSA, "ssl_protocols TLSv1.2; ssl_ciphers AES128-GCM-SHA256;", true, None),
    (RSA, "ssl_protocols TLSv1.3; ssl_ecdh_curve secp384r1;", true, None),
    ("-newkey ec -pkeyopt ec_paramgen_curve:P-384", "ssl_protocols TLSv1.2;", true, None),
    ("-newkey ec -pkeyopt ec_paramgen_curve:P-521", "ssl_protocols TLSv1.3;", true, None),
    ("-newkey ed25519", "ssl_protocols TLSv1.3;", true, None),
    (ONLY_DECRYPTS, "ssl_protocols TLSv1.2 TLSv1.3;", true, None),
    (ONLY_DECRYPTS, "ssl_protocols TLSv1.3;", false, Some("A backend certificate that may not sign")),
    (RSA, "ssl_protocols TLSv1.2; ssl_ciphers ECDHE-RSA-AES256-SHA384;", false, Some("Rare TLS to backends")),
    (RSA, "ssl_protocols TLSv1.2; ssl_ciphers AES256-SHA256;", false, Some("Rare TLS to backends")),
];

pub fn rows() -> impl Iterator<Item = &'static str> {
    CLIENTS.iter().map(|case| case.2).chain(BACKENDS.iter().map(|case| case.3)).flatten()
}

/// Makes a certificate for a.test with these `options`, unless `dir` has it. Returns nginx's settings for it.
fn certificate(dir: &Path, options: &str) -> (Secret, String) {
    let [certificate, key] = ["crt", "key"].map(|kind| dir.join(format!("{}.{kind}", options.replace([' ', ':'], ""))));
    if !key.exists() {
        let mut command = Command::new("openssl");
        command.args(
            "req -x509 -nodes -subj /CN=a.test -addext subjectAltName=DNS:a.test".split(' ').chain(options.split(' ')),
        );
        let output = command.arg("-out").arg(&certificate).arg("-keyout").arg(&key).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let settings = format!("ssl_certificate {}; ssl_certificate_key {};", certificate.display(), key.display());
    let [certificates, key] = [certificate, key].map(|path| fs::read_to_string(path).unwrap());
    (Secret { certificates, key, origin: None, ..Default::default() }, settings)
}

fn serves(port: u16, options: &str) -> bool {
    let mut command = Command::new("openssl");
    command.args(["s_client", "-quiet", "-connect", &format!("{V4}:{port}")]).args(options.split(' '));
    let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // A refused handshake may have ended the client by now.
    drop(client.stdin.take().unwrap().write_all(b"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"));
    client.wait_with_output().unwrap().stdout.starts_with(b"HTTP/1.1 204")
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_clients_are_served_as_by_nginx_or_as_the_manual_says() {
    let (rig, dir, port) = (Rig::start().await, TempDir::new().unwrap(), peers::port());
    let (secret, settings) = certificate(dir.path(), RSA);
    let mut gateway = Gateway::new(443, "{hostname: a.test, mode: HTTPS, certificates: [tls]}");
    gateway.secrets = [("tls".into(), secret)].into();
    gateway.route("a.test", "", "rules: [{status: 204}]");
    rig.serve(&gateway).await;
    let _nginx = Nginx::http(&format!(
        "server {{ listen {V4}:{port} ssl; {settings} ssl_protocols TLSv1.2 TLSv1.3; return 204; }}"
    ))
    .await;
    let fault = |(options, is_served, row): (&str, bool, Option<&str>)| {
        assert_eq!(serves(gateway.port(), options), is_served, "{options}");
        disagreement(options, row, &is_served, &serves(port, options))
    };
    assert_eq!(CLIENTS.into_iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn tls_backends_are_reached_as_by_nginx_or_as_the_manual_says() {
    let (rig, dir, mut gateway) = (Rig::start().await, TempDir::new().unwrap(), Gateway::new(80, "{}"));
    for (options, settings, is_reached, row) in BACKENDS {
        let (backend, port) =
            (format!("{}:{}", node_ip(0), gateway.destination('a', "tls: {unverified: true}")), peers::port());
        let server =
            format!("server {{ listen {backend} ssl; {} {settings} return 204; }}", certificate(dir.path(), options).1);
        let location = format!("location / {{ proxy_pass https://{backend}; proxy_ssl_protocols TLSv1.2 TLSv1.3; }}");
        let _nginx = Nginx::http(&format!("{server} server {{ listen {V4}:{port}; {location} }}")).await;
        gateway.routes.clear();
        gateway.rules(&["shares: @a, retry: {attempts: 0}"]);
        // The hub finds this out by a handshake of its own.
        gateway.needs_rsa_key_exchange = options == ONLY_DECRYPTS;
        rig.serve(&gateway).await;
        let case = format!("{options} {settings}");
        assert_eq!(ask(gateway.port(), "a.test/").await.status == 204, is_reached, "{case}");
        assert_eq!(disagreement(&case, row, &is_reached, &(ask(port, "a.test/").await.status == 204)), None);
    }
}
