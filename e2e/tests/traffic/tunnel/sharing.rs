//! Exports between a tenant that is reached by tunnel and one that is reached by NodePort.

use fairlead_e2e::sharing::{Pair, await_answers, cluster_ip, export};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, lab};

#[test]
fn east_and_edge_import_from_each_other_and_fail_over_to_each_other() {
    let [east, edge] = [Cluster::East, Cluster::Edge].map(|cluster| Namespace::new(cluster, "tunnelled-export"));
    let echo = |namespace: &Namespace| Echo::new("web").answering(namespace.cluster().name());
    let both_ways = [(&east, &edge), (&edge, &east)];
    let _exports = both_ways.map(|(own, other)| {
        own.apply(echo(own));
        own.apply(Pair::ports(Service::cluster_ip("app").selecting("web")));
        let balancer = Pair::ports(Service::load_balancer("web"));
        own.apply(balancer.annotation("fairlead.dev/failover-to", &format!("app-{}", other.cluster())));
        export(own, "app", other.cluster())
    });

    for (own, other) in both_ways {
        let name = format!("app-{}", other.cluster());
        let mirror = eventually("there is a mirror", PATIENCE, || cluster_ip(&own.objects("Service").get(&name)?));
        let (node, exporter) = (own.cluster().nodes()[0], other.cluster().name());
        lab::on_host(node, || await_answers(Probe::to(mirror, 7000), exporter));

        let probe = Probe::to(own.address("web", Family::V4), 7000);
        await_answers(probe, own.cluster().name());
        own.start(echo(own).replicas(0));
        await_answers(probe, other.cluster().name());
        own.start(echo(own));
        await_answers(probe, own.cluster().name());
    }
}
