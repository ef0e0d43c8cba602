//! Holds back each packet from a pod to one address, since not every kernel has netem.
//!
//! The pod routes those packets to a TUN device. This process reads them there, and later writes them to another TUN
//! device on the pod's node, which forwards them as if they had just left the pod.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fairlead_e2e::{Cluster, guard, lab, status};
use rustix::ioctl::{Updater, ioctl, opcode};
use serde_json::Value;

const MTU: usize = 1500;
/// Packets that the kernel keeps while this process waits for a core.
const QUEUE: &str = "20000";

/// The delay ends when this is dropped.
pub struct Delay {
    hosts: [String; 2],
    device: String,
}

impl Delay {
    /// Two delays on one node need different numbers.
    pub fn start(number: usize, cluster: Cluster, pod: &Value, to: Ipv4Addr, delay: Duration) -> Result<Self> {
        guard::permit(to.into());
        let field = |path: &str| pod.pointer(path).and_then(Value::as_str).with_context(|| format!("no {path}"));
        let hosts = [
            format!("{cluster}/{}/{}", field("/metadata/namespace")?, status::name(pod)),
            field("/spec/nodeName")?.into(),
        ];
        let this = Self { hosts, device: format!("delay{number}") };
        let (mut leaving, mut arriving) = (this.open(&this.hosts[0])?, this.open(&this.hosts[1])?);
        let (queue, held) = mpsc::channel();
        thread::spawn(move || {
            let mut packet = [0; MTU];
            while let Ok(length) = leaving.read(&mut packet) {
                queue.send((Instant::now() + delay, packet[..length].to_vec())).ok();
            }
        });
        thread::spawn(move || {
            for (due, packet) in held {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                arriving.write_all(&packet).ok();
            }
        });
        let route = ["ip", "route", "add", &to.to_string(), "dev", &this.device, "src", field("/status/podIP")?];
        lab::exec(&this.hosts[0], &route)?;
        Ok(this)
    }

    /// Makes the device in a host's network.
    fn open(&self, host: &str) -> Result<File> {
        let device = lab::on_host(host, || create_tun(&self.device))?;
        lab::exec(host, &["ip", "link", "set", &self.device, "up", "txqueuelen", QUEUE])?;
        // Packets now arrive by another device than their answers leave by.
        let own = format!("net.ipv4.conf.{}.rp_filter=0", self.device);
        lab::exec(host, &["sysctl", "-qw", "net.ipv4.conf.all.rp_filter=0", &own])?;
        Ok(device)
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        // The threads then end, and the node's device goes with its file.
        if let Err(error) = lab::exec(&self.hosts[0], &["ip", "link", "delete", &self.device]) {
            eprintln!("the delay stays in {}: {error:#}", self.hosts[0]);
        }
    }
}

#[allow(unsafe_code, reason = "only an ioctl attaches to a TUN device")]
fn create_tun(name: &str) -> Result<File> {
    const TUNSETIFF: rustix::ioctl::Opcode = opcode::write::<i32>(b'T', 202);
    /// IFF_TUN and IFF_NO_PI: plain IP packets.
    const FLAGS: u16 = 0x1001;
    let (device, mut request) = (File::options().read(true).write(true).open("/dev/net/tun")?, [0_u8; 40]);
    request[..name.len()].copy_from_slice(name.as_bytes());
    request[16..18].copy_from_slice(&FLAGS.to_ne_bytes());
    // SAFETY: TUNSETIFF reads and writes a `struct ifreq`, which has 40 bytes: a name of 16, and then the flags.
    unsafe { ioctl(&device, Updater::<TUNSETIFF, _>::new(&mut request)) }?;
    Ok(device)
}
