//! The metrics that Prometheus expects of every process, from Linux's `/proc`.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Exposition;

/// The unit of processor time in `/proc`, whatever the kernel's own clock.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn record(exposition: &mut Exposition, started: SystemTime) {
    let read = |file: &str| fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default();
    let resident = number_after(&read("status"), "VmRSS:").map(|kibibytes| kibibytes * 1024.0);
    let open = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    let most = number_after(&read("limits"), "Max open files");
    let started = started.duration_since(UNIX_EPOCH).ok().map(|since| since.as_secs_f64());

    exposition.standard("process_cpu_seconds", "User and system processor time", true, cpu_seconds(&read("stat")));
    exposition.standard("process_resident_memory_bytes", "Resident memory", false, resident);
    exposition.standard("process_open_fds", "Open file descriptors", false, open);
    exposition.standard("process_max_fds", "The limit on open file descriptors", false, most);
    exposition.standard("process_start_time_seconds", "When the process started, since 1970", false, started);
}

fn number_after(text: &str, heading: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(heading))?.split_whitespace().next()?.parse().ok()
}

/// Adds the 14th and 15th fields. The second is the program's name in brackets, which may hold anything.
fn cpu_seconds(stat: &str) -> Option<f64> {
    let mut ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(|field| field.parse::<f64>().ok());
    Some((ticks.next()?? + ticks.next()??) / TICKS_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processor_time_is_found_behind_any_name() {
        assert_eq!(cpu_seconds("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 250 50 9 9 20 0"), Some(3.0));
        assert_eq!(cpu_seconds(""), None);
    }
}
