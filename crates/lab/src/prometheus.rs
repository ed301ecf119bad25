//! A real Prometheus on loopback.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::assets::on_path;
use crate::process::Server;

const PROGRAM: &str = "prometheus";

pub struct Prometheus {
    pub port: u16,
    _server: Server,
    _dir: TempDir,
}

impl Prometheus {
    /// False after announcing that the test is skipped. Panics instead if `CI` is set.
    pub fn is_installed() -> bool {
        let is_installed = on_path(PROGRAM).is_some();
        if !is_installed {
            osstream_skip::missing(PROGRAM);
        }
        is_installed
    }

    /// Scrapes `address` as `job`, and evaluates `rules`, every second. It may not answer yet.
    pub fn start(job: &str, address: &str, rules: &Value) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": [address]}]}],
        });
        fs::write(dir.path().join("config.yml"), config.to_string())?;
        fs::write(dir.path().join("rules.yml"), rules.to_string())?;
        let own = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let listen = format!("--web.listen-address={own}");
        let args = ["--config.file=config.yml", "--storage.tsdb.path=data", &listen];
        let program = on_path(PROGRAM).context("prometheus is not installed")?;
        let server = Server::spawn(&program, &args, dir.path())?;
        Ok(Self { port: own.port(), _server: server, _dir: dir })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}
