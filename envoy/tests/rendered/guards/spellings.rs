//! Random spellings of random guarded paths, each made by steps that some common server undoes.

use rand::RngExt;
use rand::rngs::StdRng;

use super::*;
use crate::arbitrary::pick;
use crate::seeded;

const NAMES: [&str; 8] = ["admin", "Keys", "@me", "v1.0", ".git", "a%20b", "caf%C3%A9", "x:y+z"];

fn character(rng: &mut StdRng, written: char) -> String {
    let cased = if rng.random_bool(0.2) { written.to_ascii_uppercase() } else { written };
    match (rng.random_range(0..24), written) {
        (0 | 1, _) => format!("%{:02x}", cased as u8),
        (2, _) => format!("%25{:02X}", cased as u8),
        (3, _) => format!("%25u00{:02x}", cased as u8),
        (4, 'i') => "%C4%B1".into(),
        (4, 's') => "%C5%BF".into(),
        _ => cased.into(),
    }
}

fn spelling(rng: &mut StdRng, names: &[&str]) -> String {
    let mut path = String::from("/");
    for (at, name) in names.iter().enumerate() {
        let has_detour = rng.random_bool(0.2);
        if at > 0 && has_detour {
            path += "/";
        } else if at > 0 {
            path += pick(rng, &["/", "/", "/", "//", "/./", "\\", "%255C", "%252f", "%c0%af"]);
        }
        if has_detour {
            path += pick(
                rng,
                &[";x/", ".;/", "x/../", "x/..;/", "x/%2e%2E/", "x/%252e%252e/", "x/..%20/", ";a%252fb/", "%20"],
            );
        }
        let escape = name.find('%').map_or(0..0, |first| first..name.rfind('%').unwrap() + 3);
        for (at, written) in name.char_indices() {
            path += &if escape.contains(&at) { written.to_ascii_lowercase().into() } else { character(rng, written) };
        }
        if rng.random_bool(0.3) {
            path +=
                pick(rng, &[";", ";jsessionid=1", "%3Bx", ".", "...", "%20", "%09", ".%20.", "::$INDEX_ALLOCATION"]);
        }
    }
    path + pick(rng, &["", "", "/", "?a=/b", "%3Fx", "%23", "%2500.png"])
}

#[tokio::test]
async fn no_spelling_of_a_guarded_path_reaches_a_wider_rule() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abg").await;
    for mut rng in seeded(24) {
        let names: Vec<_> = (0..rng.random_range(1..4)).map(|_| pick(&mut rng, &NAMES)).collect();
        let path = format!("/{}", names.join("/"));
        let guard = match rng.random_range(0..4) {
            0 => format!("matches: [{{path: {{value: '{path}'}}}}], {GUARDED}"),
            1 => matching(&format!("{}(/.*)?", regex_syntax::escape(&path)), GUARDED),
            2 => under(&path, &format!("guardStringPrefix: true, {GUARDED}")),
            _ => under(&path, GUARDED),
        };
        let wider = [under("/", "shares: @a"), matching(".*", "shares: @a"), "fallback: true, shares: @a".into()];
        gateway.routes.clear();
        gateway.rules(&[&wider[rng.random_range(0..wider.len())]]);
        gateway.rules(&["hostname: t, matches: [{path: {value: /open}}], shares: @b"]);
        gateway.route("", pick(&mut rng, &["", "t"]), &format!("rules: [{{{guard}}}]"));
        rig.serve(&gateway).await;

        let plain = format!("t{path}");
        expect(&gateway, &[(&plain, "403", "g"), ("t/open", "b", "b"), ("t/else;x/%40.", "a", "a")]).await;
        let mut outsider = Client::plain(gateway.port()).await;
        let mut insider = Client::from(INSIDER.into(), gateway.port()).await;
        for _ in 0..40 {
            let request = format!("t{}", spelling(&mut rng, &names));
            assert_eq!(outsider.ask(&request).await.unwrap().status, 403, "{request} for {guard}");
            assert_eq!(insider.ask(&request).await.unwrap().status, 200, "{request} for {guard}");
        }
    }
}
