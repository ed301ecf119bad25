//! Signs images in a lab registry with the real cosign 3, which asks no other host.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use super::Registry;
use crate::assets::conda_program;

/// Without these, cosign downloads Sigstore's configuration and writes to its transparency log.
const OFFLINE: [&str; 2] = ["--use-signing-config=false", "--tlog-upload=false"];

/// A key pair.
pub struct Signer {
    program: PathBuf,
    dir: TempDir,
}

impl Signer {
    /// With a key from `cosign generate-key-pair`.
    pub async fn new() -> Result<Self> {
        let signer = Self::without_key()?;
        signer.run(&["generate-key-pair"]).await.map(|()| signer)
    }

    /// With a private key in PEM.
    pub async fn importing(key: &[u8]) -> Result<Self> {
        let signer = Self::without_key()?;
        fs::write(signer.dir.path().join("own.pem"), key)?;
        let import = ["import-key-pair", "--key=own.pem", "--output-key-prefix=cosign"];
        signer.run(&import).await.map(|()| signer)
    }

    fn without_key() -> Result<Self> {
        Ok(Self { program: conda_program("cosign", "cosign=3")?, dir: tempfile::tempdir()? })
    }

    pub fn public_key_file(&self) -> PathBuf {
        self.dir.path().join("cosign.pub")
    }

    pub fn public_key(&self) -> Result<String> {
        Ok(fs::read_to_string(self.public_key_file())?)
    }

    /// Signs as cosign 3 does by default, with a bundle.
    pub async fn sign(&self, registry: &Registry, pinned: &str) -> Result<()> {
        self.run_on(registry, pinned, &["sign"]).await
    }

    /// Signs as cosign 2 did, under the tag `sha256-DIGEST.sig`.
    pub async fn sign_classic(&self, registry: &Registry, pinned: &str) -> Result<()> {
        self.run_on(registry, pinned, &["sign", "--new-bundle-format=false"]).await
    }

    /// Attaches an attestation: a signed statement about the image, which is not a signature of it.
    pub async fn attest(&self, registry: &Registry, pinned: &str) -> Result<()> {
        fs::write(self.dir.path().join("scan.json"), r#"{"verdict": "unsafe"}"#)?;
        let attest = ["attest", "--predicate=scan.json", "--type=https://example.com/scan"];
        self.run_on(registry, pinned, &attest).await
    }

    async fn run_on(&self, registry: &Registry, pinned: &str, verb: &[&str]) -> Result<()> {
        ensure!(pinned.starts_with(&format!("{}/", registry.host())), "{pinned} is elsewhere");
        fs::write(self.dir.path().join("ca.pem"), registry.ca_pem())?;
        fs::write(self.dir.path().join("config.json"), registry.docker_config())?;
        let rest = ["--key=cosign.key", "--registry-cacert=ca.pem", "--yes", pinned];
        self.run(&[verb, &OFFLINE, &rest].concat()).await
    }

    async fn run(&self, args: &[&str]) -> Result<()> {
        let dir = self.dir.path();
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(dir).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().env("HOME", dir).env("DOCKER_CONFIG", dir).env("COSIGN_PASSWORD", "");
        let output = command.output().await?;
        ensure!(output.status.success(), "cosign: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}
