//! Lets a tool ask what a job would see.

use fairlead_runtime::Failures;
use jiff::Timestamp;
use tokio::time::Instant;

use super::planner::Knowledge;
use super::{Pass, Setting, Subject};
use crate::cache::Cluster;
use crate::options::Options;

/// Calls `look` with a pass that has heard nothing from a hub, and whose effects are dropped.
pub(crate) fn inspect<T>(cluster: &Cluster, options: &Options, look: impl FnOnce(&Pass) -> T) -> T {
    let (failures, knowledge) = (Failures::default(), Knowledge::default());
    let (now, instant) = (Timestamp::now(), Instant::now());
    let setting = Setting { cluster, cluster_uid: "", options, failures: &failures, is_open: None, now, instant };
    look(&Pass { subject: &Subject::Nodes, setting, knowledge: &knowledge, waits: &[], record: Default::default() })
}
