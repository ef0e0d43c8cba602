use fairlead_pki::dial::egress::is_routable;
use fairlead_runtime::Revision;
use serde_json::{Value, json};

use super::*;

fn put<T>(namespace: &str, name: &str, value: T) -> Event<T> {
    Event::Put(
        Key::new(namespace, name),
        Revision { uid: "u".into(), version: rand::random::<u64>().to_string().into() },
        value,
    )
}

fn slice(directory: &mut Directory, (namespace, service): (&str, &str), name: &str, port: u16, endpoints: Value) {
    let metadata = json!({"labels": {SLICE_SERVICE: service}});
    let ports = json!([{"name": "web", "port": port}, {"name": "admin", "port": 9}]);
    let slice = json!({"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints});
    directory.apply_slice(put(namespace, name, serde_json::from_value::<EndpointSlice>(slice).unwrap().into()));
}

fn ready(address: &str) -> Value {
    json!({"addresses": [address]})
}

fn stopping(address: &str) -> Value {
    json!({"addresses": [address], "conditions": {"ready": false, "serving": true, "terminating": true}})
}

/// A directory in which the port 80 of `shop/web` is published, and exported to all but `north`.
fn published() -> Directory {
    let ports = json!([{"port": "80/TCP", "name": "web", "exportedTo": {"default": true, "north": false}}]);
    let spec = json!({"namespace": "shop", "service": "web", "uid": "1", "family": "IPv4", "ports": ports});
    let mut directory = Directory::default();
    directory.apply_published(put("fairlead-system", "web", serde_json::from_value(spec).unwrap()));
    directory
}

fn open() -> Open {
    Open { namespace: "shop".into(), service: "web".into(), port: 80, ..Open::default() }
}

fn candidates(directory: &Directory, named: &str, falls_back: bool) -> Vec<String> {
    let Ok(Destination::Pods(pods)) = directory.find(&open()) else { panic!("there is no pod") };
    pods.candidates(Some(PodId::new("1", named.parse().unwrap())), falls_back).map(|it| it.to_string()).collect()
}

#[test]
fn only_a_published_port_leads_anywhere_and_only_for_those_it_is_exported_to() {
    let mut directory = published();
    assert_eq!(directory.find(&open()), Err(Outcome::NoPod));
    slice(&mut directory, ("shop", "web"), "a", 8080, json!([ready("10.0.0.1")]));
    slice(&mut directory, ("shop", "db"), "b", 8080, json!([ready("10.0.0.2")]));
    assert!(directory.find(&Open { importer: "west".into(), ..open() }).is_ok());
    for refused in [
        Open { port: 9, ..open() },
        Open { port: 80 + 65_536, ..open() },
        Open { udp: true, ..open() },
        Open { service: "db".into(), ..open() },
        Open { namespace: "other".into(), ..open() },
        Open { importer: "north".into(), ..open() },
    ] {
        assert_eq!(directory.find(&refused), Err(Outcome::NotPublished), "{refused:?}");
    }
    assert_eq!(candidates(&directory, "10.0.0.2", true), ["10.0.0.1:8080"], "another Service's pod cannot be named");
    directory.apply_published(Event::Gone(Key::new("fairlead-system", "web")));
    assert_eq!(directory.find(&open()), Err(Outcome::NotPublished));
}

#[test]
fn a_pod_that_stops_gets_new_streams_only_while_no_other_is_ready() {
    let mut directory = published();
    slice(&mut directory, ("shop", "web"), "a", 8080, json!([ready("10.0.0.1"), ready("10.0.0.2")]));
    assert_eq!(candidates(&directory, "10.0.0.1", false), ["10.0.0.1:8080"]);
    assert_eq!(candidates(&directory, "10.0.0.1", true), ["10.0.0.1:8080", "10.0.0.2:8080"]);
    let unready = json!({"addresses": ["10.0.0.2"], "conditions": {"ready": false}});
    slice(&mut directory, ("shop", "web"), "a", 8080, json!([stopping("10.0.0.1"), unready]));
    assert_eq!(candidates(&directory, "10.0.0.2", false), ["10.0.0.1:8080"]);
    slice(&mut directory, ("shop", "web"), "b", 9090, json!([ready("10.0.0.3")]));
    assert_eq!(candidates(&directory, "10.0.0.1", false), ["10.0.0.3:9090"]);
}

#[test]
fn a_second_family_is_used_only_if_it_is_named_or_the_first_has_no_pod() {
    let mut directory = published();
    slice(&mut directory, ("shop", "web"), "six", 8080, json!([ready("fd00::1")]));
    assert_eq!(candidates(&directory, "10.9.9.9", false), ["[fd00::1]:8080"]);
    slice(&mut directory, ("shop", "web"), "four", 8080, json!([ready("10.0.0.1")]));
    assert_eq!(candidates(&directory, "10.9.9.9", false), ["10.0.0.1:8080"]);
    assert_eq!(candidates(&directory, "fd00::1", false), ["[fd00::1]:8080"]);
}

#[test]
fn the_api_server_and_special_addresses_are_never_dialled() {
    let mut directory = Directory { api_service: "10.96.0.1".parse().ok(), ..Directory::default() };
    slice(&mut directory, ("default", "kubernetes"), "kubernetes", 6443, json!([ready("192.0.2.1")]));
    let is_api_server = |address: &str| directory.is_api_server(address.parse().unwrap());
    assert!(["10.96.0.1:443", "192.0.2.1:6443", "[::ffff:192.0.2.1]:6443"].into_iter().all(is_api_server));
    assert!(!is_api_server("192.0.2.1:8080"), "a pod in the network of a control-plane node");
    let special = "127.0.0.1 ::1 0.0.0.0 0.1.2.3 :: 169.254.169.254 ::ffff:169.254.169.254 fe80::1 224.0.0.1 ff02::1 \
                   255.255.255.255 fd00:ec2::254 100.100.100.200";
    for address in special.split(' ') {
        assert!(!is_routable(address.parse().unwrap()), "{address}");
    }
    assert!(["10.0.0.1", "192.0.2.1", "fd00::1"].into_iter().all(|address| is_routable(address.parse().unwrap())));
}
