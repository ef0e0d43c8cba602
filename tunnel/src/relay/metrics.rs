//! The relay's metrics.

use std::sync::atomic::Ordering::Relaxed;

use fairlead_runtime::metrics::Exposition;

use super::Relay;
use super::tunnels::TenantTunnels;

impl Relay {
    /// Adds the relay's figures to `out`, and forgets those of deleted Tenants.
    pub fn record(&self, out: &mut Exposition) {
        let (access, mut tenants) = (self.access.borrow(), self.tunnels.tenants.lock());
        tenants.retain(|name, tenant| access.has_tenant(name) || !tenant.sessions.is_empty());
        let tenants = &*tenants;
        let each = |value: fn(&TenantTunnels) -> usize| {
            tenants.iter().map(move |(name, tenant)| ([name], value(tenant) as f64))
        };
        let live = each(|tenant| tenant.sessions.iter().filter(|session| session.is_alive()).count());
        out.gauges("tunnels", "Live tunnels from the tenant's connectors", ["tenant"], live);
        out.gauges("streams", "Open connections and UDP sessions", ["tenant"], each(|tenant| tenant.budget.streams()));
        let buffered = each(|tenant| tenant.budget.buffered());
        out.gauges("buffered_bytes", "Bytes that wait for a slow client or pod", ["tenant"], buffered);
        let opens = tenants.iter().flat_map(|(name, tenant)| {
            tenant.outcomes.iter().map(move |(outcome, count)| ([name, outcome.as_str_name()], *count as f64))
        });
        out.counters("opens", "Attempts to open a stream, by how they ended", ["tenant", "outcome"], opens);
        let imports = tenants.iter().flat_map(|(name, tenant)| {
            tenant.import_outcomes.iter().map(move |(outcome, count)| ([name, outcome.as_str_name()], *count as f64))
        });
        let help = "Attempts to open a stream to one of the tenant's imports, by how they ended";
        out.counters("import_opens", help, ["tenant", "outcome"], imports);
        let bytes = tenants.iter().flat_map(|(name, tenant)| {
            let directions = [("sent", &tenant.budget.sent), ("received", &tenant.budget.received)];
            directions.map(|(direction, count)| ([name, direction], count.load(Relaxed) as f64))
        });
        out.counters(
            "bytes",
            "Bytes sent to the tenant's tunnels and received from them",
            ["tenant", "direction"],
            bytes,
        );
        let overflows = tenants.iter().map(|(name, tenant)| ([name], tenant.budget.overflows.load(Relaxed) as f64));
        out.counters("buffer_overflows", "Streams that were reset at the limit on buffers", ["tenant"], overflows);
        let refused = [([""; 0], self.refused_connections.load(Relaxed) as f64)];
        out.counters(
            "refused_connections",
            "Connections that failed their handshake or were not admitted",
            [],
            refused,
        );
    }
}
