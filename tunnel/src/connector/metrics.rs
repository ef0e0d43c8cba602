//! The connector's metrics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fairlead_runtime::metrics::Exposition;

use super::Connector;

impl Connector {
    /// Adds the connector's figures to `out`.
    pub fn record(&self, out: &mut Exposition) {
        let (budget, published) = (&self.budget, self.directory.borrow().published());
        let import_ports = self.import_ports.borrow().count();
        out.gauge("tunnels", "Live tunnels to relays", self.tunnels.live() as f64);
        out.gauge("published_services", "Services that the connector may dial", published as f64);
        out.gauge("streams", "Open connections and UDP sessions", budget.streams() as f64);
        out.gauge("buffered_bytes", "Bytes that wait for a slow pod", budget.buffered() as f64);
        let outcomes = self.outcomes.lock().clone();
        let opens = outcomes.into_iter().map(|(outcome, count)| ([outcome.as_str_name()], count as f64));
        out.counters("opens", "Attempts to open a stream, by how they ended", ["outcome"], opens);
        out.gauge("import_ports", "Ports that the connector should listen on for imports", import_ports as f64);
        out.gauge("unbound_import_ports", "Ports for imports that cannot be bound", self.imports.unbound() as f64);
        let outcomes = self.imports.outcomes.lock().clone();
        let opens = outcomes.into_iter().map(|(outcome, count)| ([outcome.as_str_name()], count as f64));
        out.counters("import_opens", "Attempts to open a stream to an import, by how they ended", ["outcome"], opens);
        let password_files = self.password_files.borrow().count();
        out.gauge("password_files", "Password files that the connector has", password_files as f64);
        let checks = self.checker.outcomes().map(|(outcome, count)| ([outcome.as_str()], count as f64));
        out.counters("password_checks", "Requests to check a password, by how they ended", ["outcome"], checks);
        let hashes = [([""; 0], self.checker.hashes() as f64)];
        out.counters("password_hashes", "Passwords that were hashed, since no verdict was remembered", [], hashes);
        let bytes = [("sent", &budget.sent), ("received", &budget.received)];
        let bytes = bytes.map(|(direction, count)| ([direction], count.load(Relaxed) as f64));
        out.counters("bytes", "Bytes sent to the relays and received from them", ["direction"], bytes);
        let total = |count: &AtomicU64| [([""; 0], count.load(Relaxed) as f64)];
        out.counters(
            "buffer_overflows",
            "Streams that were reset at the limit on buffers",
            [],
            total(&budget.overflows),
        );
        out.counters("failed_dials", "Attempts to open a tunnel that failed", [], total(&self.tunnels.failed_dials));
    }
}
