//! A change to a large route table joins only a part of it again.

use fairlead_envoy::{EncodedRoute, Resource, TableCache};
use fairlead_proto::Route;
use rand::RngExt;

use super::arbitrary::pick;
use super::rig::gateway::{Gateway, under};
use super::seeded;

fn encode(gateway: &Gateway, route: &Route) -> EncodedRoute {
    EncodedRoute::new(&gateway.tenant, &fairlead_hub::resolve::route(route))
}

fn add(gateway: &mut Gateway, hostnames: &str, path: usize, padding: usize) -> EncodedRoute {
    let fields = format!("status: 200, responseHeaders: {{set: {{pad: {}}}}}", "x".repeat(padding));
    let route = gateway.route("", hostnames, &format!("rules: [{{{}}}]", under(&format!("/{path}"), &fields))).clone();
    encode(gateway, &route)
}

/// Renders with `cache`, and returns how many matches that joined anew.
fn render(gateway: &Gateway, routes: &[EncodedRoute], cache: &mut TableCache) -> (Vec<Resource>, usize) {
    let rendered = (gateway.render_listeners(&Vec::from_iter(routes), cache), cache.joined());
    *cache = std::mem::take(cache).next().unwrap_or_default();
    rendered
}

#[test]
fn a_new_route_joins_as_much_among_thousands_as_among_hundreds() {
    for count in [700, 5_000] {
        let (mut gateway, mut cache) = (Gateway::new(80, "{}"), TableCache::default());
        let mut routes = vec![add(&mut gateway, "", 0, 1)];
        routes.extend((0..count).map(|number| add(&mut gateway, &format!("h{number}.test"), number, 50)));
        assert!(render(&gateway, &routes, &mut cache).1 > count);
        assert_eq!(render(&gateway, &routes, &mut cache).1, 0);
        routes.push(add(&mut gateway, "new.test", 0, 50));
        let joined = render(&gateway, &routes, &mut cache).1;
        assert!((1..400).contains(&joined), "{joined} among {count}");
    }
}

/// Replicas of the hub have different histories, and an Envoy that moves between them must find the same version.
#[test]
fn a_table_is_the_same_whatever_is_cached() {
    for mut rng in seeded(4) {
        let (mut gateway, mut cache) = (Gateway::new(80, "{}"), TableCache::default());
        // More than have statistics, so that a deletion gives them to another.
        let mut routes = Vec::from_iter((0..110).map(|at| add(&mut gateway, &format!("h{at}.a.test"), at, 1_200)));
        let mut reused = 0;
        for step in 0..50 {
            let at = rng.random_range(0..routes.len());
            match rng.random_range(0..8) {
                0 | 1 => drop((routes.remove(at), gateway.routes.remove(at))),
                2 => {
                    gateway.routes[at].rules[0].status += 1;
                    routes[at] = encode(&gateway, &gateway.routes[at]);
                }
                3 => gateway.allowed_domains = pick(&mut rng, &[None, Some(vec!["*.a.test".to_owned()])]),
                4 => gateway.provider_hides_clients ^= true,
                _ => {
                    let hostnames = pick(&mut rng, &["", "*.a.test", "h1.a.test h2.a.test", "b.test *.b.test", "c"]);
                    routes.push(add(&mut gateway, hostnames, step, 1));
                }
            }
            let afresh = Vec::from_iter(gateway.routes.iter().map(|route| encode(&gateway, route)));
            let (expected, all) = render(&gateway, &afresh, &mut TableCache::default());
            let (rendered, joined) = render(&gateway, &routes, &mut cache);
            assert_eq!(rendered, expected, "step {step}");
            reused += all - joined;
        }
        assert!(reused > 0);
    }
}
