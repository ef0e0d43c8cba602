//! Fits a report onto one screen. Problems get their room first, and each table shows its worst rows.

use std::collections::HashMap;

use fairlead_api::Usage;

use super::hub::{Fleet, TenantRow};
use super::tenant::Served;
use super::{Problem, READY, Report, Tally};
use crate::output::{Screen, Table, Text, Tone, age, count};

/// How many objects a line names, of those with the same problem.
const NAMED: usize = 3;
const MESSAGE_LINES: usize = 3;
const INDENT: &str = "    ";

/// The lines of a report. With no `screen`, nothing is left out.
pub fn lines(report: &Report, screen: Option<Screen>) -> Vec<Text> {
    let mut lines = vec![headline(report), Text::default()];
    let mut room = screen.map_or(usize::MAX, |screen| screen.rows).saturating_sub(lines.len());
    let findings = findings(report, screen, room - room / 3);
    room = room.saturating_sub(findings.len());
    lines.extend(findings);

    let tables = report.fleet.iter().flat_map(fleet).chain(report.served.iter().map(served));
    for table in Table::fitted(tables.collect(), room) {
        lines.push(Text::default());
        lines.extend(table);
    }
    lines.into_iter().map(|line| line.clipped(screen.map_or(usize::MAX, |screen| screen.columns))).collect()
}

fn headline(report: &Report) -> Text {
    let mut parts = Vec::new();
    let programs = report.hub.iter().map(|hub| ("Hub", hub)).chain(report.agent.iter().map(|agent| ("Agent", agent)));
    for (name, program) in programs {
        let version = program.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let replicas = program.replicas.map(|it| format!(" ({}/{})", it.ready_replicas, it.replicas));
        parts.push(format!("{name}{version}{}", replicas.unwrap_or_default()));
        parts.extend(program.tenant.iter().map(|tenant| format!("connected as {tenant}")));
    }
    if let Some(Fleet { tenants, .. }) = &report.fleet {
        let ready = tenants.iter().filter(|tenant| tenant.state == READY).count();
        let sum = |part: fn(&Tally) -> usize| tenants.iter().map(|tenant| part(&tenant.load_balancers)).sum::<usize>();
        parts.push(format!("{ready}/{} ready", count(tenants.len(), "tenant")));
        parts.push(format!("{}/{} ready", sum(|it| it.ready), count(sum(|it| it.total), "load balancer")));
    }
    if let Some(Served { objects }) = &report.served {
        let ready = objects.iter().filter(|object| object.state == READY).count();
        parts.push(format!("{ready}/{} ready", count(objects.len(), "object")));
    }
    Tone::Strong.of(parts.join(", "))
}

fn findings(report: &Report, screen: Option<Screen>, room: usize) -> Vec<Text> {
    let mut lines = vec![match report.problems.len() {
        0 if report.unchecked.is_empty() => Tone::Good.of("No problems."),
        0 => Tone::Warning.of("No problems in what could be checked."),
        found => Tone::Bad.of(format!("{}:", count(found, "problem"))),
    }];
    let problems = groups(&report.problems, screen.is_some()).into_iter().map(|group| (group, Tone::Bad));
    let notices = groups(&report.notices, screen.is_some()).into_iter().map(|group| (group, Tone::Warning));
    let mut entries: Vec<Vec<Text>> =
        problems.chain(notices).map(|(group, tone)| entry(&group, tone, screen)).collect();
    entries.extend(
        report.unchecked.iter().map(|what| vec![Text::from("  ") + Tone::Warning.of("Not checked") + ": " + what]),
    );

    let room = room.saturating_sub(lines.len()).max(2);
    // Messages go, from the last, before any problem does.
    for index in (1..entries.len()).rev() {
        if entries.iter().map(Vec::len).sum::<usize>() > room {
            entries[index].truncate(1);
        }
    }
    let all: Vec<Text> = entries.concat();
    let shown = if all.len() > room { room - 1 } else { all.len() };
    let more =
        (shown < all.len()).then(|| Tone::Faint.of(format!("  and {} more; -o wide shows all", all.len() - shown)));
    lines.extend(all.into_iter().take(shown).chain(more));
    lines
}

/// The problems of one kind with the same cause go together. Every reason has its first cause ahead of any second one,
/// so that many causes of one reason do not push another reason off the screen.
fn groups(problems: &[Problem], merged: bool) -> Vec<Vec<&Problem>> {
    if !merged {
        return problems.iter().map(|problem| vec![problem]).collect();
    }
    let (mut groups, mut places, mut causes) = (Vec::<(usize, Vec<_>)>::new(), HashMap::new(), HashMap::new());
    for problem in problems {
        let reason = (&problem.subject.kind, &problem.reason);
        let place = *places.entry((reason, &problem.message)).or_insert_with(|| {
            groups.push((*causes.entry(reason).and_modify(|rank| *rank += 1).or_insert(0), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(problem);
    }
    groups.sort_by_key(|(rank, _)| *rank);
    groups.into_iter().map(|(_, group)| group).collect()
}

fn entry(group: &[&Problem], tone: Tone, screen: Option<Screen>) -> Vec<Text> {
    let first = group[0];
    let columns = screen.map_or(usize::MAX, |screen| screen.columns);
    let since = first.since.as_ref().filter(|_| group.len() == 1).map(|since| format!(", for {}", age(since.0)));
    let head = |named: usize| {
        let names: Vec<_> = group.iter().take(named).map(|problem| problem.subject.label()).collect();
        let more = (group.len() > named).then(|| format!(" and {} more", group.len() - named));
        let objects = format!(": {} {}{}", first.subject.kind, names.join(", "), more.unwrap_or_default());
        Text::from("  ")
            + tone.of(first.reason.as_str())
            + objects
            + Tone::Faint.of(since.as_deref().unwrap_or_default())
    };
    let head = (2..=NAMED).rev().map(head).find(|line| line.width() <= columns).unwrap_or_else(|| head(1));
    let message = wrapped(&first.message, columns.saturating_sub(INDENT.len()));
    [head].into_iter().chain(message.into_iter().map(|line| Text::from(INDENT) + line)).collect()
}

/// Breaks a message into lines. What is left for the last line stays on it, to be clipped.
fn wrapped(message: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in message.split_whitespace() {
        let full = lines.len() == MESSAGE_LINES;
        match lines.last_mut() {
            Some(line) if full || line.len() + word.len() < columns => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}

fn fleet(fleet: &Fleet) -> [Table; 3] {
    let mut tenants = Table::new(&["TENANT", "STATE", "TOPOLOGY", "NODES", "BALANCERS", "ROUTES", "AGENT"]);
    let whole = |row: &TenantRow| [row.load_balancers, row.routes, row.exports].iter().all(|it| it.ready == it.total);
    for row in worst_first(&fleet.tenants, |row| (row.state == READY, whole(row))) {
        let agent = row.agent_version.as_deref().filter(|_| row.connected).unwrap_or_default();
        tenants.row([
            (&row.name).into(),
            state(&row.state),
            format!("{:?}", row.topology).into(),
            if row.needs_nodes { row.nodes.to_string().into() } else { Text::default() },
            tally(row.load_balancers),
            tally(row.routes),
            Text::from(agent).clipped(20),
        ]);
    }
    let mut proxies = Table::new(&["PROXY", "STATE", "ENVOYS", "TENANTS", "PORTS USED"]);
    for row in worst_first(&fleet.proxies, |row| (row.state == READY, std::cmp::Reverse(row.tenants))) {
        let [envoys, users] = [row.connected_envoys.to_string(), row.tenants.to_string()].map(Text::from);
        let name = format!("{}/{}", row.namespace, row.name);
        proxies.row([name.into(), state(&row.state), envoys, users, usage(row.listener_ports)]);
    }
    let mut pools = Table::new(&["ADDRESS POOL", "STATE", "IPV4 USED", "IPV6 USED"]);
    for row in worst_first(&fleet.address_pools, |row| row.state == READY) {
        pools.row([(&row.name).into(), state(&row.state), usage(row.ipv4), usage(row.ipv6)]);
    }
    [tenants, proxies, pools]
}

fn served(served: &Served) -> Table {
    let mut table = Table::new(&["KIND", "NAME", "STATE", "ADDRESS"]);
    for row in worst_first(&served.objects, |row| row.state == READY) {
        table.row([
            (&row.subject.kind).into(),
            row.subject.label().into(),
            state(&row.state),
            row.addresses.join(",").into(),
        ]);
    }
    table
}

fn worst_first<T, K: Ord>(rows: &[T], health: impl Fn(&T) -> K) -> Vec<&T> {
    let mut rows: Vec<&T> = rows.iter().collect();
    rows.sort_by_key(|row| health(row));
    rows
}

fn state(state: &str) -> Text {
    if state == READY { Tone::Good } else { Tone::Bad }.of(state)
}

fn tally(Tally { ready, total }: Tally) -> Text {
    if ready == total { Tone::Plain } else { Tone::Bad }.of(format!("{ready}/{total}"))
}

fn usage(usage: Option<Usage>) -> Text {
    match usage {
        None => Text::default(),
        Some(Usage { used, free: u32::MAX }) => used.to_string().into(),
        Some(Usage { used, free }) => format!("{used}/{}", u64::from(used) + u64::from(free)).into(),
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Reason;

    use super::super::hub::ProxyRow;
    use super::super::{Program, Subject};
    use super::*;

    /// 100 tenants with 100 load balancers each. Those of every tenth tenant fail, for so many different reasons.
    fn large(reasons: usize) -> Report {
        let (mut report, mut fleet) = (Report { hub: Some(Program::default()), ..Report::default() }, Fleet::default());
        report.add(Subject::new("Tenant", "", "t99").has(Reason::Disconnected, "look at the agent's log"));
        for tenant in 0..100 {
            let (name, ready) = (format!("t{tenant}"), if tenant % 10 == 5 { 0 } else { 100 });
            for index in ready..100 {
                let subject =
                    Subject { tenant: name.clone(), ..Subject::new("Service", "shop", &format!("web-{index}")) };
                report.add(
                    subject
                        .has(Reason::parse(&format!("Reason{}", index % reasons)), "a cause and a remedy. ".repeat(20)),
                );
            }
            let (namespace, state) = (format!("tenant-{name}"), if tenant == 99 { "Disconnected" } else { READY });
            let (proxy, listener_ports) = ("default".into(), None);
            let proxy = ProxyRow {
                namespace,
                name: proxy,
                state: READY.into(),
                connected_envoys: 2,
                tenants: 1,
                listener_ports,
            };
            fleet.proxies.push(proxy);
            let load_balancers = Tally { ready, total: 100 };
            fleet.tenants.push(TenantRow { name, state: state.into(), load_balancers, ..TenantRow::default() });
        }
        Report { fleet: Some(fleet), ..report }
    }

    #[test]
    fn a_large_fleet_fits_any_screen_with_its_problems_first() {
        for (reasons, rows, columns) in [(1, 23, 80), (100, 23, 80), (3, 50, 200), (100, 10, 60)] {
            let lines = lines(&large(reasons), Some(Screen { rows, columns }));
            let text = lines.iter().map(|line| line.render(false)).collect::<Vec<_>>().join("\n");
            assert!(lines.len() <= rows && lines.iter().all(|line| line.width() <= columns), "{text}");
            assert!(text.contains("1001 problems:\n  Disconnected: Tenant t99\n    look at the agent's log"), "{text}");
            assert!(rows < 23 || text.contains("AGENT\nt99 "), "{text}");
            assert!(reasons > 1 || text.contains("shop/web-1 in t5 and 998 more"), "{text}");
        }
    }

    #[test]
    fn each_cause_of_one_reason_is_shown_and_hides_no_other_reason() {
        let screen = |routes: usize| {
            let mut report = Report::default();
            for route in 0..routes {
                let subject = Subject::new("HTTPRoute", "shop", &format!("r{route}"));
                report.add(subject.has(Reason::BackendNotFound, format!("no Service s{route}")));
            }
            report.add(Subject::new("Ingress", "shop", "web").has(Reason::CertificateExpired, "renew it"));
            let lines = lines(&report, Some(Screen { rows: 23, columns: 80 }));
            lines.iter().map(|line| line.render(false)).collect::<Vec<_>>().join("\n")
        };
        let two = screen(2);
        assert!(two.contains("shop/r0\n    no Service s0") && two.contains("shop/r1\n    no Service s1"), "{two}");
        assert!(screen(100).contains("CertificateExpired"));
    }

    #[test]
    fn wide_output_leaves_nothing_out() {
        let lines: Vec<_> = lines(&large(3), None).iter().map(|line| line.render(false)).collect();
        let count = |words: &str| lines.iter().filter(|line| line.contains(words)).count();
        assert_eq!([": Service shop/", "PerTenant", "/default", "more"].map(count), [1_000, 100, 100, 0]);
    }
}
