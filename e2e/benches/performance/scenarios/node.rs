//! What Envoy is sent when one node leaves a large tenant.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::large_tenant;
use crate::report::{Report, note};
use crate::rig::observer::{ENDPOINTS, Held, Observer};
use crate::rig::{machine, observer};
use crate::site::Site;
use crate::stage::Stage;

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let size = large_tenant(stage);
    let site = stage.east();
    site.fill(size)?;
    machine::settle()?;
    let mut observer = Observer::connect(site.proxy(), Held::new())?;
    observer.listen()?;

    let (node, address) = Site::node(0);
    // With its length before it, as protobuf has it, no address is the start of another.
    let address = address.to_string();
    let encoded = [&[address.len() as u8], address.as_bytes()].concat();
    let all = observer.held.iter().filter(|(id, _)| id.0 == ENDPOINTS);
    let lists = all.clone().count();
    let users = all.filter(|(_, list)| observer::body(list).windows(encoded.len()).any(|bytes| bytes == encoded));
    let users: BTreeSet<_> = users.map(|(id, _)| id.clone()).collect();
    ensure!(!users.is_empty(), "none of {lists} lists of endpoints has {node}");

    site.namespace.cluster().objects("Node").delete(&node)?;
    let sent = observer.listen()?;
    note("lists of endpoints", format!("{lists}, {} with the node, {} resources sent", users.len(), sent.len()));
    let sent: BTreeSet<_> = sent.into_iter().collect();
    let describe = |ids: BTreeSet<_>| ids.iter().map(observer::describe).collect::<Vec<_>>();
    report.none("resources sent that are not endpoints with the node", &describe(&sent - &users));
    report.none("endpoints that keep the node", &describe(&users - &sent));
    Ok(())
}
