//! The agent's metrics. Every replica reports its own requests. Only the leader has a catalog and a link to report.

use fairlead_proto::{Kind, Reason};
use fairlead_runtime::metrics::{Exposition, ScrapeRequests, Tally, Work};
use fairlead_runtime::{Action, Write};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use fairlead_translation::cache::Expiry;
use fairlead_translation::catalog::{Figures, SYNCS};
use fairlead_translation::engine::Planner;

/// The scrapes that the leader's loop answers.
pub(crate) static SCRAPES: ScrapeRequests<Snapshot> = ScrapeRequests::new();
static LINK: Mutex<Link> = Mutex::new(Link { tenant: None, certificate: None, streams: 0, failures: Tally::new() });
static WARNINGS: Mutex<Tally<String>> = Mutex::new(Tally::new());

const KINDS: [Kind; 6] = [Kind::LoadBalancer, Kind::Route, Kind::Export, Kind::Secret, Kind::NodeSet, Kind::PodSet];

/// What the leader's loop knows at one scrape. The size grows only with the certificates in use.
#[derive(Default)]
pub(crate) struct Snapshot {
    work: Work,
    connected: bool,
    catalog: Figures,
    failing: Tally<(String, Reason)>,
    expiries: Vec<Expiry>,
}

impl Snapshot {
    pub fn of(planner: &mut Planner, work: Work, connected: bool) -> Self {
        let (failing, expiries) = (planner.problems().failing(), planner.expiries());
        Self { work, connected, failing, expiries, catalog: planner.catalog().figures() }
    }
}

#[derive(Clone)]
struct Link {
    tenant: Option<String>,
    /// The start and the end of the certificate, in seconds since 1970.
    certificate: Option<(i64, i64)>,
    streams: u64,
    failures: Tally<Reason>,
}

/// Counts a stream that the hub has accepted.
pub(crate) fn connected(tenant: &str) {
    let mut link = LINK.lock();
    link.tenant = Some(tenant.to_owned());
    link.streams += 1;
}

/// Counts a stream that has broken, or an attempt at one that has failed.
pub(crate) fn link_failed(reason: Reason) {
    LINK.lock().failures.add(reason);
}

/// Notes the start and the end of the agent's certificate.
pub(crate) fn holds_certificate(validity: Option<(i64, i64)>) {
    LINK.lock().certificate = validity;
}

/// Counts an Event, if it is a warning.
pub(crate) fn count_event(event: &Write) {
    if let Action::Create(body) | Action::Apply(body) = &event.action
        && body["type"] == "Warning"
        && let Some(reason) = body["reason"].as_str()
    {
        WARNINGS.lock().add(reason.to_owned());
    }
}

pub(crate) async fn serve(listener: TcpListener) -> std::io::Result<()> {
    let fill = |mut exposition: Exposition| async move {
        let snapshot = SCRAPES.ask().await.unwrap_or_default();
        snapshot.work.record(&mut exposition);
        record_catalog(&mut exposition, &snapshot);
        record_problems(&mut exposition, &snapshot);
        record_link(&mut exposition, &snapshot);
        exposition
    };
    fairlead_runtime::metrics::serve(listener, "fairlead_agent", fill).await
}

fn record_catalog(exposition: &mut Exposition, snapshot: &Snapshot) {
    let if_leading = |figure: f64| snapshot.work.leading.then_some(figure);
    let lag = if_leading(snapshot.catalog.lag.as_secs_f64());
    exposition.gauge("sync_lag_seconds", "The age of the oldest change that the hub has not confirmed", lag);
    exposition.gauge("unsynced_objects", "Objects with such a change", if_leading(snapshot.catalog.unsynced as f64));
    exposition.histogram("sync_duration_seconds", "How long the hub took to confirm a change", &SYNCS);

    let objects =
        KINDS.iter().filter_map(|kind| Some(([kind.label()], if_leading(snapshot.catalog.objects.get(kind))?)));
    exposition.gauges("objects", "Objects that the hub should hold", ["kind"], objects);
    for (name, help, tally) in [
        ("refused_objects", "Objects whose latest version the hub does not store", &snapshot.catalog.refused),
        ("unserved_objects", "Objects that the hub stores and that do not serve", &snapshot.catalog.unserved),
    ] {
        let rows = tally.iter().map(|((kind, reason), count)| ([kind.label(), reason], count));
        exposition.gauges(name, help, ["kind", "reason"], rows);
    }
    let warnings = WARNINGS.lock().clone();
    let warnings = warnings.iter().map(|(reason, count)| ([reason], count));
    exposition.counters("warnings", "Warning Events about the cluster's objects", ["reason"], warnings);
}

fn record_problems(exposition: &mut Exposition, Snapshot { failing, expiries, .. }: &Snapshot) {
    let rows = failing.iter().map(|((kind, reason), count)| ([kind.as_str(), reason.as_str()], count));
    exposition.gauges("failing_objects", "Objects whose requests fail for a known cause", ["kind", "reason"], rows);
    let mut each = |name, help, seconds: fn(&Expiry) -> i64| {
        let rows = expiries.iter().map(|it| ([it.origin.as_str(), it.key], seconds(it) as f64));
        exposition.gauges(name, help, ["origin", "key"], rows);
    };
    each("tls_expiry_timestamp_seconds", "When a certificate in use expires", |it| it.end.as_second());
    each("tls_lifetime_seconds", "How long a certificate in use is valid in all", |it| {
        it.end.as_second() - it.start.as_second()
    });
}

fn record_link(exposition: &mut Exposition, Snapshot { work, connected, .. }: &Snapshot) {
    let Link { tenant, certificate, streams, failures } = LINK.lock().clone();
    let (tenant, certificate) = (tenant.filter(|_| work.leading), certificate.filter(|_| work.leading));
    exposition.gauge(
        "connected",
        "Whether there is a stream to the hub",
        work.leading.then_some(f64::from(*connected)),
    );
    exposition.gauges("tenant_info", "The Tenant that this cluster is", ["tenant"], tenant.map(|name| ([name], 1.0)));
    exposition.counters("connections", "Streams that the hub has accepted", [], [([""; 0], streams as f64)]);
    let failures = failures.iter().map(|(reason, count)| ([reason.as_str()], count));
    exposition.counters("connection_failures", "Streams that broke or could not be opened", ["reason"], failures);
    let (expiry, lifetime) = certificate.map(|(start, end)| (end as f64, (end - start) as f64)).unzip();
    exposition.gauge("certificate_expiry_timestamp_seconds", "When the agent's certificate expires", expiry);
    exposition.gauge("certificate_lifetime_seconds", "How long the agent's certificate is valid in all", lifetime);
}
