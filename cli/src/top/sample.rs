//! One Envoy's statistics, as figures for each load balancer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

/// A tenant, and an origin as `KIND/NAMESPACE/NAME`. What is refused at the tenant's own limit has none.
pub type Balancer = (String, Option<String>);

#[derive(Clone, Copy)]
pub enum Figure {
    /// Open connections, the only figure that is not a counter.
    Open,
    Connections,
    Requests,
    Errors,
    Received,
    Sent,
}

pub type Figures<T> = [T; 6];

pub struct Sample {
    pub taken: Instant,
    pub balancers: BTreeMap<Balancer, Figures<u64>>,
}

/// The one metric that Envoy keeps for a while after its load balancer has gone.
const OUTLIVING: &str = "tunnel_connect_fail";

/// The figure that a metric adds to. Each connection, request and byte is in exactly one metric, as clients see them.
fn figure(metric: &str) -> Option<Figure> {
    Some(match metric.strip_prefix("envoy_")? {
        "listener_downstream_cx_active" | "udp_downstream_sess_active" => Figure::Open,
        "listener_downstream_cx_total" | "udp_downstream_sess_total" => Figure::Connections,
        "http_downstream_rq_total" => Figure::Requests,
        "http_downstream_rq_5xx"
        | "listener_downstream_cx_overflow"
        | "tcp_downstream_cx_no_route"
        | "cluster_upstream_cx_connect_fail"
        | "cluster_upstream_cx_none_healthy"
        | "cluster_upstream_cx_overflow"
        | "cluster_upstream_rq_active_overflow"
        | "cluster_gate_upstream_cx_overflow"
        | OUTLIVING => Figure::Errors,
        "http_downstream_cx_rx_bytes_total" | "tcp_downstream_cx_rx_bytes_total" | "udp_downstream_sess_rx_bytes" => {
            Figure::Received
        }
        "http_downstream_cx_tx_bytes_total" | "tcp_downstream_cx_tx_bytes_total" | "udp_downstream_sess_tx_bytes" => {
            Figure::Sent
        }
        _ => return None,
    })
}

impl Sample {
    /// Reads Prometheus' text format. The labels that matter hold names, which have no quote and no comma.
    pub fn parse(text: &str, taken: Instant) -> Self {
        let series = text.lines().filter_map(|line| {
            let (metric, rest) = line.split_once('{')?;
            let (figure, (labels, value)) = (figure(metric)?, rest.rsplit_once('}')?);
            let label = |name: &str| {
                labels.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
            };
            let origin = label("origin");
            // A route's backend may serve many load balancers, each of which counts its own traffic.
            if origin.is_some_and(|origin| origin.starts_with("Backend/")) {
                return None;
            }
            let balancer = (label("tenant")?.to_owned(), origin.map(str::to_owned));
            Some((balancer, figure, value.trim().parse::<u64>().ok()?, metric.ends_with(OUTLIVING)))
        });
        let (mut balancers, mut present) = (BTreeMap::<Balancer, Figures<u64>>::new(), BTreeSet::new());
        for (balancer, figure, value, outlives) in series {
            present.extend((!outlives).then(|| balancer.clone()));
            let sum = &mut balancers.entry(balancer).or_default()[figure as usize];
            *sum = sum.saturating_add(value);
        }
        balancers.retain(|balancer, _| present.contains(balancer));
        Self { taken, balancers }
    }

    /// How much each figure grew in a second. One that fell has lost a port or been reset, and counts as still.
    pub fn rates(&self, balancer: &Balancer, earlier: &Self) -> Figures<f64> {
        let seconds = self.taken.duration_since(earlier.taken).as_secs_f64().max(1e-3);
        let [now, then] = [self, earlier].map(|sample| sample.balancers.get(balancer).copied().unwrap_or_default());
        std::array::from_fn(|figure| now[figure].saturating_sub(then[figure]) as f64 / seconds)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn sample(requests: [u64; 2], taken: Instant) -> Sample {
        let line = |metric, origin, port, value| {
            format!("envoy_{metric}{{origin=\"{origin}\",port=\"{port}/TCP\",tenant=\"east\"}} {value}\n")
        };
        let text = [
            "# TYPE envoy_http_downstream_rq_total counter\nenvoy_server_live{} 1\n".into(),
            line("http_downstream_rq_total", "Gateway/shop/a.b", 80, requests[0]),
            line("http_downstream_rq_total", "Gateway/shop/a.b", 443, requests[1]),
            line("cluster_upstream_cx_connect_fail", "Backend/shop/web", 80, 9),
            line("tunnel_connect_fail", "Gateway/shop/a.b", 22, 4),
            line("tunnel_connect_fail", "Service/shop/deleted", 80, 9),
        ];
        Sample::parse(&text.concat(), taken)
    }

    #[test]
    fn ports_add_up_and_a_restart_makes_no_negative_rate() {
        let (start, key) = (Instant::now(), ("east".into(), Some("Gateway/shop/a.b".into())));
        let [first, second, restarted] = [([1, 2], 0), ([5, 8], 2), ([1, 0], 4)]
            .map(|(requests, at)| sample(requests, start + Duration::from_secs(at)));
        assert_eq!(second.balancers, [(key.clone(), [0, 0, 13, 4, 0, 0])].into());
        assert_eq!(second.rates(&key, &first), [0.0, 0.0, 5.0, 0.0, 0.0, 0.0]);
        assert_eq!(restarted.rates(&key, &second), [0.0; 6]);
    }
}
