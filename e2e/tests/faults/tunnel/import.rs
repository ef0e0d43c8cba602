//! An import, and a pod that keeps using it.

use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::sharing::{Pair, await_answers};
use fairlead_e2e::{Cluster, Load, PATIENCE, TunnelEnd, eventually, lab, status};

/// A busy machine makes an answer late, which is not a failure.
const AMPLE: Duration = Duration::from_secs(10);

pub struct Import {
    load: Load,
    pod: String,
    pair: Pair,
}

impl Import {
    /// Waits until the mirror answers, and starts to open connections to it.
    pub fn start(importer: Cluster, label: &str) -> Self {
        let pair = Pair::importing(importer, &format!("{label}-import"));
        let (pod, mirror) = (pair.importer.host(&pair.importer.pods("web").unwrap()[0]), pair.probe.timeout(AMPLE));
        let exporter = pair.exporter.cluster().name();
        let load = lab::on_host(&pod, || {
            await_answers(mirror, exporter);
            Load::start(move || mirror.tcp())
        });
        Self { load, pod, pair }
    }

    /// Waits until the mirror leads only to connectors, or to none, and answers TCP and UDP.
    #[track_caller]
    pub fn await_path(&self, by_tunnel: bool) {
        let Pair { importer, exporter, mirror, probe, .. } = &self.pair;
        let (slices, connector) = (importer.objects("EndpointSlice"), TunnelEnd::connector(importer.cluster()));
        eventually(&format!("{mirror} takes the tunnel: {by_tunnel}"), PATIENCE, || {
            let slices = slices.labelled(&format!("kubernetes.io/service-name={mirror}"))?;
            for endpoint in slices.iter().flat_map(|slice| status::items(&slice["endpoints"])) {
                let address = endpoint["addresses"][0].as_str().unwrap().parse()?;
                ensure!(connector.has_address(address)? == by_tunnel, "it leads to {address}");
            }
            Ok(())
        });
        let (probe, exporter) = (*probe, exporter.cluster().name());
        lab::on_host(&self.pod, || await_answers(probe, exporter));
    }

    /// Stops, and panics if a connection has failed.
    #[track_caller]
    pub fn assert_unharmed(self) {
        self.load.finish().assert_no_failures();
    }
}
