//! Base images in which `RUN` works, and a look inside the images that are built on them.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Compression, Image, Layer, Registry};
use crate::object::{items, text};

const PROGRAMS: [&str; 3] = ["/bin/sh", "/bin/cat", "/bin/rm"];
/// Stands in for rpm-ostree: notes its arguments and the file `rpms` of each repository.
const RPM_OSTREE: &str = r#"#!/bin/sh -e
echo "$*" >>/usr/share/rpm-ostree.log
for word in $(cat /etc/yum.repos.d/*.repo); do
  case $word in baseurl=file://*) cat "${word#*://}/rpms" >>/usr/share/rpm-ostree.log ;; esac
done
"#;

/// An image as a node would get it.
pub struct Contents {
    /// Its configuration, with its labels and history.
    pub config: Value,
    /// The files of each layer, from the bottom up, by paths without a leading slash.
    pub layers: Vec<BTreeMap<String, String>>,
}

impl Image {
    /// A bootc image of this stream with this machine's `sh`, `cat` and `rm`. `/etc/os-release`
    /// sets `STREAM`, and `rpm-ostree` only writes to `/usr/share/rpm-ostree.log`.
    pub fn buildable(stream: &str) -> Result<Self> {
        let libraries = String::from_utf8(Command::new("ldd").args(PROGRAMS).output()?.stdout)?;
        let paths = libraries.split_whitespace().filter(|word| word.starts_with('/'));
        let paths = std::collections::BTreeSet::from_iter(paths.map(|p| p.trim_end_matches(':')));
        let mut tools = Layer::default().compressed(Compression::None);
        for path in paths {
            tools = tools.program(path.trim_start_matches('/'), std::fs::read(path)?);
        }
        let os = (Layer::default().file("etc/os-release", &format!("STREAM={stream}\n")))
            .file("etc/yum.repos.d/README", "")
            .file("usr/share/README", "")
            .program("usr/bin/rpm-ostree", RPM_OSTREE.into())
            .program("usr/bin/ostree", "#!/bin/sh\n".into());
        Ok(Self::os(stream).layer(tools).layer(os))
    }
}

impl Contents {
    pub fn label(&self, key: &str) -> &str {
        text(&self.config["config"]["Labels"][key])
    }

    /// A file of the topmost layer that has it.
    pub fn file(&self, path: &str) -> Option<&str> {
        self.layers.iter().rev().find_map(|layer| layer.get(path)).map(String::as_str)
    }

    /// Whether the text is anywhere in it, even in a file that a later layer removes.
    pub fn mentions(&self, secret: &str) -> bool {
        let mut files = self.layers.iter().flat_map(BTreeMap::values);
        self.config.to_string().contains(secret) || files.any(|file| file.contains(secret))
    }
}

impl Registry {
    /// Downloads `host/repository@digest`. The architecture chooses from an index.
    pub async fn contents(&self, pinned: &str, architecture: &str) -> Result<Contents> {
        let (repository, digest) = self.parts(pinned)?;
        let get = async |kind: &str, digest: &str| -> Result<Vec<u8>> {
            let path = format!("{kind}/{digest}");
            let found = self.send(http::Method::GET, repository, &path, "", vec![]).await?;
            Ok(found.bytes().await?.to_vec())
        };
        let mut manifest: Value = serde_json::from_slice(&get("manifests", digest).await?)?;
        if let Some(index) = manifest["manifests"].as_array() {
            let entry = index.iter().find(|e| e["platform"]["architecture"] == architecture);
            let digest = text(&entry.context("no such architecture")?["digest"]).to_owned();
            manifest = serde_json::from_slice(&get("manifests", &digest).await?)?;
        }
        let config = get("blobs", text(&manifest["config"]["digest"])).await?;
        let mut layers = Vec::new();
        for layer in Vec::from_iter(items(&manifest["layers"])) {
            layers.push(files_of(&get("blobs", text(&layer["digest"])).await?)?);
        }
        Ok(Contents { config: serde_json::from_slice(&config)?, layers })
    }
}

fn files_of(blob: &[u8]) -> Result<BTreeMap<String, String>> {
    let tar: Box<dyn Read> = match blob {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::GzDecoder::new(blob)),
        _ => Box::new(blob),
    };
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        entry.read_to_end(&mut content)?;
        let path = entry.path()?.to_string_lossy().into_owned();
        files.insert(path, String::from_utf8(content).unwrap_or_else(|_| "(binary)".into()));
    }
    Ok(files)
}
