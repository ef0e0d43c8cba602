//! Starts an API server, and shares it between the tests that run at the same time, in any number of processes.
//!
//! Each user of a server holds a shared lock on a file in its folder. The test that started the server waits for an
//! exclusive lock before it stops the server.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, thread};

use fairlead_runtime::{Key, Revision, Write};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, Client, Config};
use tempfile::TempDir;

use crate::{config_map, eventually};

/// A namespace of one test's own, in a running API server.
pub struct Server {
    pub address: SocketAddr,
    pub client: Client,
    pub namespace: String,
    folder: PathBuf,
    /// Declared before `processes`, so that it is released before they wait for all users.
    _in_use: File,
    processes: Option<Processes>,
}

impl Server {
    /// Uses the server of another running test, or else starts one.
    pub async fn shared() -> Self {
        let pointer = Path::new(env!("CARGO_TARGET_TMPDIR")).join("api-server");
        let turn = File::create(pointer.with_extension("lock")).unwrap();
        turn.lock().unwrap();
        if let Some(server) = fs::read_to_string(&pointer).ok().and_then(|folder| Self::attach(folder.into())) {
            drop(turn);
            return server.with_namespace().await;
        }
        let server = Self::start(&[]).await;
        fs::write(pointer, server.folder.to_str().unwrap()).unwrap();
        server
    }

    /// Starts a server with further flags.
    pub async fn start(flags: &[&str]) -> Self {
        let mut processes = Processes::spawn(flags);
        let folder = processes.folder.path().to_owned();
        let in_use = File::open(folder.join("address")).unwrap();
        in_use.lock_shared().unwrap();
        let mut server = Self::at(folder, in_use);
        let ready = || http::Request::get("/readyz").body(Vec::new()).unwrap();
        eventually("the API server is ready", async || {
            assert!(processes.children.iter_mut().all(|child| child.try_wait().unwrap().is_none()), "it has stopped");
            server.client.request_text(ready()).await.is_ok()
        })
        .await;
        server.processes = Some(processes);
        server.with_namespace().await
    }

    fn attach(folder: PathBuf) -> Option<Self> {
        let in_use = File::open(folder.join("address")).ok()?;
        in_use.try_lock_shared().ok()?;
        // The server may have stopped before the lock was taken, or with a run that was killed.
        TcpStream::connect(fs::read_to_string(folder.join("address")).ok()?).ok()?;
        Some(Self::at(folder, in_use))
    }

    fn at(folder: PathBuf, in_use: File) -> Self {
        let address = fs::read_to_string(folder.join("address")).unwrap().parse().unwrap();
        let namespace = format!("test-{}", rand::random::<u64>());
        Self { address, client: client(&folder, address), namespace, folder, _in_use: in_use, processes: None }
    }

    async fn with_namespace(self) -> Self {
        let write = Write::create::<Namespace>(&Key::cluster(&*self.namespace), Namespace::default());
        write.send(&self.client).await.unwrap();
        self
    }

    /// A client that reaches the server by another port of the same IP address.
    pub fn client_via(&self, address: SocketAddr) -> Client {
        client(&self.folder, address)
    }

    pub fn key(&self, name: &str) -> Key {
        Key::new(&*self.namespace, name)
    }

    pub fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Creates or changes a ConfigMap whose entry `number` is `value`, and returns the new version.
    pub async fn put(&self, name: &str, value: &str) -> Revision {
        let answer = Write::apply::<ConfigMap>(&self.key(name), config_map("number", value)).send(&self.client).await;
        Revision::of(&serde_json::from_str::<ConfigMap>(&answer.unwrap()).unwrap().metadata)
    }

    /// The entry `number` of a ConfigMap.
    pub async fn get(&self, name: &str) -> Option<String> {
        self.config_maps().get_opt(name).await.unwrap()?.data?.remove("number")
    }

    pub async fn delete(&self, name: &str) {
        self.config_maps().delete(name, &Default::default()).await.unwrap();
    }
}

fn client(folder: &Path, address: SocketAddr) -> Client {
    let mut config = Config::new(format!("https://{address}").parse().unwrap());
    config.root_cert = Some(vec![fs::read(folder.join("tls.der")).unwrap()]);
    config.auth_info.token = Some(fs::read_to_string(folder.join("token")).unwrap().into());
    config.try_into().unwrap()
}

struct Processes {
    folder: TempDir,
    children: Vec<Child>,
}

impl Processes {
    fn spawn(flags: &[&str]) -> Self {
        let (etcd, api_server) = (tool("etcd"), tool("kube-apiserver"));
        // On an address of the server's own, nothing else takes a port between its choice and its use.
        let ip = Ipv4Addr::new(127, rand::random_range(100..200), rand::random(), rand::random_range(1..255));
        let sockets = [(); 3].map(|()| TcpListener::bind((ip, 0)).unwrap());
        let [clients, peers, address] = sockets.map(|socket| socket.local_addr().unwrap());
        let tls = rcgen::generate_simple_self_signed([ip.to_string()]).unwrap();
        let (folder, token) = (TempDir::new().unwrap(), rand::random::<u128>().to_string());
        for (name, content) in [
            ("address", address.to_string().into_bytes()),
            ("tls.der", tls.cert.der().to_vec()),
            ("tls.crt", tls.cert.pem().into()),
            ("tls.key", tls.signing_key.serialize_pem().into()),
            ("tokens.csv", format!("{token},admin,admin,system:masters").into()),
            ("token", token.into()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let mut processes = Self { folder, children: Vec::new() };
        processes.run(
            Command::new(etcd).env("ETCD_UNSUPPORTED_ARCH", std::env::consts::ARCH.replace("aarch64", "arm64")),
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=error --listen-peer-urls=http://{peers} \
                 --listen-client-urls=http://{clients} --advertise-client-urls=http://{clients}"
            ),
        );
        processes.run(
            Command::new(api_server).args(flags),
            &format!(
                "--etcd-servers=http://{clients} --bind-address={ip} --advertise-address={ip} --secure-port={} \
                 --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
                 --service-account-issuer=test --service-account-key-file=tls.crt \
                 --service-account-signing-key-file=tls.key --service-cluster-ip-range=192.0.2.0/24 \
                 --endpoint-reconciler-type=none --enable-priority-and-fairness=false",
                address.port()
            ),
        );
        processes
    }

    fn run(&mut self, command: &mut Command, flags: &str) {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        command.args(flags.split(' ')).current_dir(&self.folder).stdout(log.try_clone().unwrap()).stderr(log);
        self.children.push(command.spawn().unwrap());
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        let path = |name| self.folder.path().join(name);
        let _unused = File::open(path("address")).and_then(|file| file.lock().map(|()| file));
        for child in &mut self.children {
            drop(child.kill().and_then(|()| child.wait()));
        }
        if thread::panicking() {
            let log = fs::read_to_string(path("log")).unwrap_or_default();
            log.lines().skip(log.lines().count().saturating_sub(20)).for_each(|line| eprintln!("{line}"));
        }
    }
}

fn tool(name: &str) -> String {
    let output =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/tools")).args(["path", name]).output().unwrap();
    assert!(output.status.success(), "cannot get {name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}
