//! A client that acts on an Ingress's address as soon as it shows.

use anyhow::Context;
use fairlead_e2e::{Authority, Cluster, Family, PATIENCE, Service, eventually, port, status};
use serde_json::json;

use super::site::{Site, reaches};

in_both_topologies! { a_new_ingress_on_a_new_backend_is_served_as_soon_as_it_shows_its_address }

fn a_new_ingress_on_a_new_backend_is_served_as_soon_as_it_shows_its_address(cluster: Cluster) {
    let (site, authority) = (Site::new(cluster, "ingress-first", &["web"]), Authority::new());
    site.namespace.apply(site.ingress("web", "web", &[("Prefix", "/", "web")]));
    reaches(&site.web(site.address("web"), 80, "web"), "/", "web");
    for (name, secure) in [("a", false), ("b", true), ("c", false), ("d", true)] {
        site.namespace.apply(Service::cluster_ip(name).selecting("web").tcp(80, port::HTTP));
        let mut ingress = site.ingress(name, name, &[("Prefix", "/", name)]);
        if secure {
            site.namespace.apply(authority.issue(&[&site.host(name)]).secret(name));
            ingress["spec"]["tls"] = json!([{ "secretName": name }]);
        }
        site.namespace.apply(ingress);
        // The pauses between the tries of a plain wait would hide a short gap.
        let shown = |_| status::address(&site.namespace.objects("Ingress").get(name).ok()?, Family::V4).ok();
        let address = eventually("it shows an address", PATIENCE, || (0..100).find_map(shown).context("it shows none"));
        let web = if secure { site.web(address, 443, name).tls(&authority) } else { site.web(address, 80, name) };
        web.expect("/", 200).unwrap();
    }
}
