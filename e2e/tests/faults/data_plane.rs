//! Failures on the path of the traffic itself, and what they may cost.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller, Load, PATIENCE, eventually, fault, status};

use crate::fleet::{Envoy, Fleet};
use crate::frame::{Frame, Site, at_once};

#[test]
fn a_lost_node_or_envoy_costs_only_the_traffic_that_must_pass_it() {
    let frame = Frame::begin("data-plane");

    frame.step("a tenant's node vanishes", |frame| {
        // What is on its way through that node at the moment is lost. The very next connection must not be.
        let _lost = frame.without_clients(|| fault::cut(&["east-2"]));
        frame.serve_new_services();
        let probes = frame.sites[0].probes();
        let timed = probes.iter().cycle().take(200).map(|probe| {
            let began = Instant::now();
            probe.tcp().unwrap();
            began.elapsed()
        });
        println!("  the slowest of 200 connections took {:.2?}", timed.max().unwrap());
    });

    frame.step("an Envoy of each fleet dies while all hubs are down", |frame| {
        frame.without_clients(|| {
            let stopped = Controller::HUB.stop();
            let through_hub_2 = frame.sites.each_ref().map(|site| {
                let probe = site.probes()[1];
                (probe.hold().unwrap(), Load::start(move || probe.tcp()))
            });
            at_once(frame.sites.each_ref(), lose_envoy_on_hub_1);

            let returned = Instant::now();
            drop(stopped);
            at_once(frame.sites.each_ref(), |site| {
                site.await_traffic("web");
                println!("  {} was whole {:.1?} after the hub was started", site.tenant(), returned.elapsed());
            });
            for (connection, load) in through_hub_2 {
                connection.assert_open();
                load.finish().assert_no_failures();
            }
        });
    });
}

fn lose_envoy_on_hub_1(site: &Site) {
    let (tenant, fleet) = (site.tenant(), Fleet::of(site.tenant()));
    let on_hub_1 = || fleet.envoys().map(|all| all.into_iter().find(|envoy| envoy.0["spec"]["nodeName"] == "hub-1"));
    let victim = on_hub_1().unwrap().unwrap();
    fault::signal(Cluster::Hub, fleet.namespace, victim.name(), "KILL");
    let restarted = eventually("the kubelet has restarted Envoy", PATIENCE, || {
        let pod = fleet.objects("Pod").get(victim.name())?;
        ensure!(pod["status"]["containerStatuses"][0]["lastState"]["terminated"].is_object(), "not yet");
        status::condition(&pod, "Ready", false)?;
        Ok(Envoy(pod))
    });

    // Only the hub writes a Global tenant's slices.
    eventually("the slices of web are as their writer leaves them", PATIENCE, || {
        ensure!(is_listed_as_ready(site, &victim)? == (tenant == Cluster::West), "they are not");
        Ok(())
    });
    let [lost, kept] = [0, 1].map(|node| {
        let probe = site.probes()[node].timeout(Duration::from_millis(250));
        (0..10).filter(|_| probe.tcp().is_err()).count()
    });
    println!("  {tenant} lost {lost} of 10 connections through hub-1, and {kept} of 10 through hub-2");
    restarted.request("GET", "/ready").expect_err("an Envoy with no configuration is not ready");
}

fn is_listed_as_ready(site: &Site, envoy: &Envoy) -> Result<bool> {
    let balancers = site.load_balancers()?;
    let web = balancers.iter().find(|balancer| balancer["spec"]["origin"]["name"] == "web").unwrap();
    let front = format!("kubernetes.io/service-name={}", web["status"]["frontService"].as_str().unwrap());
    let slices = Cluster::Hub.objects("EndpointSlice").within(&format!("tenant-{}", site.tenant())).labelled(&front)?;
    let address = envoy.address()?.to_string();
    let mut endpoints = slices.iter().flat_map(|slice| status::items(&slice["endpoints"]));
    Ok(endpoints.any(|endpoint| endpoint["addresses"][0] == address && endpoint["conditions"]["ready"] == true))
}
