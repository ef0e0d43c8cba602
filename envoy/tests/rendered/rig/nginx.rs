//! The system's nginx on loopback: a second proxy to compare with, a balancer in front, or a backend.

use std::fs;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{eventually, tool};

pub struct Nginx {
    process: Child,
    dir: TempDir,
}

impl Nginx {
    /// Starts with these contents of its `http` block.
    pub async fn http(block: &str) -> Self {
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
        Self::start(&format!("events {{}} http {{ access_log off; {} {block} }}", temporary.concat())).await
    }

    /// Passes each connection to `port` on to `to`, from the address `from` and after a PROXY header.
    pub async fn balancer(port: u16, to: u16, from: &str) -> Self {
        let server =
            format!("listen 127.0.0.1:{port}; proxy_pass 127.0.0.1:{to}; proxy_bind {from}; proxy_protocol on;");
        let module = tool("nginx-stream");
        Self::start(&format!("load_module {}; events {{}} stream {{ server {{ {server} }} }}", module.display())).await
    }

    async fn start(config: &str) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("nginx.conf"), format!("daemon off; master_process off; pid pid; {config}")).unwrap();
        let mut command = Command::new(tool("nginx"));
        command.arg("-p").arg(dir.path()).args(["-c", "nginx.conf", "-e", "errors"]);
        let mut nginx = Self { process: command.spawn().unwrap(), dir };
        // It writes this file once its ports are open.
        eventually("nginx listens", async || {
            assert_eq!(nginx.process.try_wait().unwrap(), None, "nginx has ended");
            nginx.dir.path().join("pid").exists()
        })
        .await;
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("errors")).unwrap_or_default();
            eprintln!("The end of nginx's log:\n{}", log.lines().rev().take(3).collect::<Vec<_>>().join("\n"));
        }
    }
}
