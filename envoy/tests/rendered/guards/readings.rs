//! Random paths, and what common servers read in those that reach the backend. The backend is nginx, which says how it
//! has read each path. The other servers are modelled.

use rand::RngExt;

use super::*;
use crate::arbitrary::pick;
use crate::rig::model::node_ip;
use crate::rig::nginx::Nginx;
use crate::seeded;

const NAMES: [&str; 16] = [
    "admin",
    "admin",
    "ADMIN",
    "%61dmin",
    "admin;v=1",
    "admin.",
    "api",
    "api",
    "x",
    "..",
    "..",
    ".",
    "%2e%2E",
    "..;",
    ";",
    "%252e%252e",
];
const SEPARATORS: [&str; 12] = ["/", "/", "/", "/", "//", "%2F", "%2f", "%5C", "\\", "%252F", "/%2F", "%2F/"];

#[derive(Clone, Copy, Debug)]
enum Step {
    Decode,
    Backslashes,
    DropParameters,
    MergeSlashes,
    /// As RFC 3986 does, where `..` may remove an empty segment.
    ResolveDots,
    /// As Windows does with a file's name.
    FoldNames,
}
use Step::*;

const SERVERS: [(&str, &[Step]); 8] = [
    ("Express", &[FoldNames]),
    ("a WSGI application", &[Decode]),
    ("Go's ServeMux", &[Decode, MergeSlashes, ResolveDots]),
    ("a WHATWG URL", &[Backslashes, ResolveDots, Decode]),
    ("Apache with AllowEncodedSlashes", &[Decode, ResolveDots, MergeSlashes]),
    ("Tomcat", &[DropParameters, Decode, Backslashes, MergeSlashes, ResolveDots]),
    ("IIS", &[Decode, Backslashes, MergeSlashes, ResolveDots, FoldNames]),
    ("two servers in a row", &[Decode, MergeSlashes, ResolveDots, DropParameters, Decode, MergeSlashes, ResolveDots]),
];

fn apply(path: String, step: &Step) -> String {
    let each = |change: fn(&str) -> String| path.split('/').map(change).collect::<Vec<_>>().join("/");
    match step {
        Decode => {
            let mut parts = path.split('%');
            let first = parts.next().unwrap().to_owned();
            parts.fold(first, |text, part| {
                format!("{text}{}{}", char::from(u8::from_str_radix(&part[..2], 16).unwrap()), &part[2..])
            })
        }
        Backslashes => path.replace('\\', "/"),
        DropParameters => each(|name| name.split(';').next().unwrap().into()),
        MergeSlashes => path.split('/').filter(|name| !name.is_empty()).flat_map(|name| ["/", name]).collect(),
        ResolveDots => {
            let mut kept = Vec::new();
            for name in path.split('/').skip(1).filter(|name| *name != ".") {
                if name == ".." {
                    kept.pop();
                } else {
                    kept.push(name);
                }
            }
            format!("/{}", kept.join("/"))
        }
        FoldNames => each(|name| name.trim_end_matches('.').to_lowercase()),
    }
}

/// Starts nginx as the destination `g`.
async fn backend(gateway: &mut Gateway) -> Nginx {
    let address = format!("{}:{}", node_ip(0), gateway.destination('g', ""));
    Nginx::http(&format!(
        "server {{ listen {address}; add_header sent $request_uri; add_header read $uri; return 204; }}"
    ))
    .await
}

#[tokio::test]
async fn no_server_reads_a_path_as_outside_the_rule_that_took_it() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::new(80, "{}"));
    let _nginx = backend(&mut gateway).await;
    gateway.rules(&[&under("/api", "shares: @g")]);
    rig.serve(&gateway).await;
    let (mut reached, mut refused) = (0, 0);
    for mut rng in seeded(8) {
        for _ in 0..250 {
            let part =
                |_| [pick(&mut rng, &["/", "%2F", "%5C"]), pick(&mut rng, &["x", "x", "..", "..;", ";"])].concat();
            let path = format!("/api/x{}", (0..4).map(part).collect::<String>());
            let answer = Client::plain(gateway.port()).await.ask(&format!("t{path}")).await.unwrap();
            if answer.status != 204 {
                refused += 1;
                continue;
            }
            reached += 1;
            // What a second server makes of the first one's reading is beyond any proxy, unless a guard is at stake.
            let single = SERVERS.iter().filter(|(server, _)| *server != "two servers in a row");
            let modelled = single.map(|(server, steps)| (*server, steps.iter().fold(answer.header("sent"), apply)));
            for (server, read) in modelled.chain([("nginx", answer.header("read"))]) {
                assert!(format!("{read}/").starts_with("/api/"), "{server} reads {path} as {read}");
            }
        }
    }
    assert!(std::env::var_os("SEED").is_some() || reached.min(refused) > 200, "{reached} reached, {refused} refused");
}

#[tokio::test]
async fn no_path_that_a_server_reads_as_guarded_reaches_the_backend() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::new(80, "{}"));
    let _nginx = backend(&mut gateway).await;
    let (mut reached, mut refused) = (0, 0);
    for mut rng in seeded(12) {
        let guarded = pick(&mut rng, &["/admin", "/api/admin"]);
        gateway.routes.clear();
        gateway.rules(&[&under(pick(&mut rng, &["/", "/", "/api"]), "shares: @g"), &under(guarded, GUARDED)]);
        rig.serve(&gateway).await;
        for _ in 0..250 {
            let rest =
                (0..rng.random_range(0..5)).map(|_| [pick(&mut rng, &SEPARATORS), pick(&mut rng, &NAMES)].concat());
            let rest: String = rest.collect();
            let path = format!("{}{}{rest}", pick(&mut rng, &["/", "/", "//"]), pick(&mut rng, &NAMES));
            let answer = Client::plain(gateway.port()).await.ask(&format!("t{path}")).await.unwrap();
            refused += usize::from(answer.status == 403);
            if answer.status != 204 {
                continue;
            }
            reached += 1;
            let modelled = SERVERS.map(|(server, steps)| (server, steps.iter().fold(answer.header("sent"), apply)));
            for (server, read) in modelled.into_iter().chain([("nginx", answer.header("read"))]) {
                let is_guarded = read == guarded || read.starts_with(&format!("{guarded}/"));
                assert!(!is_guarded, "{path} arrives as {}, which {server} reads as {read}", answer.header("sent"));
            }
        }
    }
    assert!(
        std::env::var_os("SEED").is_some() || (reached > 500 && refused > 200),
        "{reached} reached, {refused} refused"
    );
}
