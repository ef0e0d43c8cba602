//! Random tables and Services, from so few words that rules often meet each other and the names.

use rand::RngExt;
use rand::rngs::StdRng;

use super::*;

/// Services, namespaces and ports, and some that look like them to a careless prefix or regular expression.
pub const WORDS: [&str; 12] = ["a", "b", "c", "ab", "a.c", "abc", "shop", "bank", "http", "80", "grpc", "v2"];

pub fn pick<'a>(random: &mut StdRng, among: &[&'a str]) -> &'a str {
    among[random.random_range(..among.len())]
}

pub fn services(random: &mut StdRng) -> Fixed {
    let mut ports = Vec::new();
    for (namespace, name) in
        ["shop", "bank"].into_iter().flat_map(|space| ["a", "b", "c", "ab"].map(|name| (space, name)))
    {
        let own: &[_] = match random.random_range(0..6) {
            0 => &[],
            1 => &[("", 80)],
            2 => &[("http", 81), ("grpc", 80)],
            _ => &[("http", 80)],
        };
        let target = |port| Target { service: Key::new(namespace, name), port };
        ports.extend(own.iter().map(|(name, port)| Port { target: target(*port), name: (*name).into() }));
    }
    Fixed(ports)
}

pub fn table_text(random: &mut StdRng) -> String {
    let rule = |random: &mut StdRng| {
        let root =
            pick(random, &["/svc", "/svc", "/svc", "/svc", "/svc", "/p", "/p", "/q", "/q", "/*", "/#/k8s/shop/*/c"]);
        let segment = |random: &mut StdRng| if random.random_bool(0.3) { "*" } else { pick(random, &WORDS[..7]) };
        let length = [0, 0, 0, 1, 1, 2, 3][random.random_range(..7_usize)].max(usize::from(root == "/*"));
        let rest: String = (0..length).map(|_| format!("/{}", segment(random))).collect();
        // Mostly from /svc through /q to /p, since a loop hides all else that a table does.
        let onward: &[_] = match root {
            _ if random.random_bool(0.1) => &["/svc", "/svc/a", "/q", "/p", "/", "/#/k8s/shop/http/a"],
            "/svc" => &["/p", "/q", "/p/a", "/q/b/c"],
            "/q" => &["/p", "/p/b"],
            _ => &["/#/k8s/bank/80/b"],
        };
        format!("{root}{rest} => {}", tree(random, onward, 2))
    };
    let base = pick(random, &["", "/svc => /#/k8s/shop/http;", "/p => /#/k8s/bank/80; /q => /p | /p/a; /svc => /q;"]);
    base.to_owned() + &(0..random.random_range(1..7)).map(|_| rule(random)).collect::<Vec<_>>().join(";\n")
}

fn tree(random: &mut StdRng, onward: &[&str], depth: u32) -> String {
    let count = random.random_range(2..4);
    match random.random_range(if depth == 0 { 14..40 } else { 0..40 }) {
        0..=4 => (0..count).map(|_| format!("({})", tree(random, onward, depth - 1))).collect::<Vec<_>>().join(" | "),
        5..=13 => {
            let branch =
                |_| format!("{}({})", pick(random, &["", "", "3*", "0.25 * ", "0*"]), tree(random, onward, depth - 1));
            (0..count).map(branch).collect::<Vec<_>>().join(" & ")
        }
        14..=16 => pick(random, &["~", "~", "!", "$", "/$/nil", "/$/fail", "/#/other"]).into(),
        17..=21 => pick(random, onward).into(),
        22..=24 => pick(random, &["/#/k8s", "/#/k8s/shop", "/#/io.l5d.k8s/bank", "/#"]).into(),
        choice => {
            let start = pick(random, &["/#/k8s/shop/http", "/#/k8s/shop/80", "/#/io.l5d.k8s/bank/http"]);
            if choice < 33 { start.into() } else { format!("{start}/{}", pick(random, &WORDS[..5])) }
        }
    }
}
