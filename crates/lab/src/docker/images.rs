//! Node images, made of this machine's own containerd, runc and busybox and the lab's kubelet.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::sandbox::program;
use crate::Assets;
use crate::assets::cache_dir;

/// Two working streams, whose images differ only in `/etc/os-release`.
pub const STREAMS: [&str; 2] = ["lab-1", "lab-2"];
/// A stream whose nodes join and turn Ready, but lack [`HOST_FILE`].
pub const FAULTY: &str = "lab-2-beta";
/// What the service needs from its node, under `/etc`.
pub const HOST_FILE: &str = "hello.conf";
/// A stream whose machines print [`BROKEN_MESSAGE`] and exit.
pub const BROKEN: &str = "broken";
pub const BROKEN_MESSAGE: &str = "this image has no kubelet";

/// On every node, as the pause image and for workloads.
pub(super) const BUSYBOX_IMAGE: &str = "images.invalid/pause:1";
pub(super) const PROGRAMS: [&str; 5] =
    ["busybox", "containerd", "containerd-shim-runc-v2", "ctr", "runc"];

const FILES: [(&str, &str); 5] = [
    ("init", include_str!("init.sh")),
    ("etc/containerd/config.toml", include_str!("containerd.toml")),
    // The kubelet wants a pod network, though every pod here uses its node's.
    (
        "etc/cni/net.d/10-none.conflist",
        r#"{"cniVersion": "1.0.0", "name": "none", "plugins": [{"type": "loopback"}]}"#,
    ),
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
    ("etc/group", "root:x:0:\n"),
];

pub fn image_of(stream: &str) -> String {
    format!("images.invalid/node:{stream}")
}

/// What the stream's Nodes report as their OS.
pub fn os_of(stream: &str) -> String {
    stream.replace("lab-", "Lab OS ")
}

pub(super) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub(super) fn kubelet() -> Result<PathBuf> {
    Assets::find()?.program("kubelet")
}

/// All images, for `docker load`. They are built again only when what they are made of changes.
pub(super) fn archive() -> Result<PathBuf> {
    let mut programs = PROGRAMS.iter().map(|name| program(name)).collect::<Result<Vec<_>>>()?;
    programs.push(kubelet()?);
    let mut recipe = format!("{}{FILES:?}", include_str!("images.rs"));
    for path in &programs {
        let file = fs::metadata(path)?;
        recipe += &format!("{path:?} {} {:?}", file.len(), file.modified()?);
    }
    let (cache, key) = (cache_dir()?, sha256(recipe.as_bytes()));
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("node-images.lock"))?;
    lock.lock()?;
    let dir = cache.join("node-images");
    let path = dir.join(key).with_extension("tar");
    if !path.exists() {
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir)?;
        fs::write(dir.join("unfinished"), build(&programs)?)?;
        fs::rename(dir.join("unfinished"), &path)?;
    }
    Ok(path)
}

fn build(programs: &[PathBuf]) -> Result<Vec<u8>> {
    let shell = root_with(&[program("busybox")?])?.into_inner()?;
    let mut preloaded = Images::default();
    preloaded.add(BUSYBOX_IMAGE, &[&shell], json!(["/bin/sleep", "2147483647"]));

    let mut node = root_with(programs)?;
    for (path, text) in FILES {
        add(&mut node, path, text.as_bytes())?;
    }
    add(&mut node, "images.tar", &preloaded.finish()?)?;
    let node = node.into_inner()?;

    let mut images = Images::default();
    for stream in STREAMS.into_iter().chain([FAULTY]) {
        let mut release = Builder::new(Vec::new());
        add(
            &mut release,
            "etc/os-release",
            format!("PRETTY_NAME=\"{}\"\n", os_of(stream)).as_bytes(),
        )?;
        if stream != FAULTY {
            add(&mut release, &format!("etc/{HOST_FILE}"), b"A:*\n")?;
        }
        images.add(&image_of(stream), &[&node, &release.into_inner()?], json!(["/init"]));
    }
    images.add(&image_of(BROKEN), &[&shell], json!(["/bin/echo", BROKEN_MESSAGE]));
    images.finish()
}

/// These programs in `/bin` with their libraries, and busybox under each of its names.
pub(crate) fn root_with(programs: &[PathBuf]) -> Result<Builder<Vec<u8>>> {
    let printed = |command: &mut Command| anyhow::Ok(String::from_utf8(command.output()?.stdout)?);
    let mut files = BTreeMap::new();
    for path in programs {
        let name = path.file_name().context("a program needs a name")?;
        files.insert(format!("bin/{}", name.display()), path.clone());
        let libraries = printed(Command::new(program("ldd")?).arg(path))?;
        for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
            files.insert(library.into(), format!("/{library}").into());
        }
    }
    let mut root = Builder::new(Vec::new());
    for (path, source) in &files {
        add(&mut root, path, &fs::read(source)?)?;
    }
    let applets = printed(Command::new(program("busybox")?).arg("--list"))?;
    for path in
        applets.lines().map(|name| format!("bin/{name}")).filter(|path| !files.contains_key(path))
    {
        root.append_link(&mut header(EntryType::Symlink, 0), path, "busybox")?;
    }
    Ok(root)
}

pub(crate) fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(size as u64);
    header
}

fn add(archive: &mut Builder<Vec<u8>>, path: &str, body: &[u8]) -> Result<()> {
    Ok(archive.append_data(&mut header(EntryType::Regular, body.len()), path, body)?)
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// An archive in the form that `docker save` writes.
#[derive(Default)]
struct Images {
    blobs: BTreeMap<String, Vec<u8>>,
    manifest: Vec<Value>,
}

impl Images {
    fn store(&mut self, blob: &[u8]) -> String {
        let name = sha256(blob);
        self.blobs.entry(name.clone()).or_insert_with(|| blob.into());
        name
    }

    fn add(&mut self, name: &str, layers: &[&[u8]], command: Value) {
        let layers: Vec<_> = layers.iter().map(|layer| self.store(layer)).collect();
        let digests: Vec<_> = layers.iter().map(|layer| format!("sha256:{layer}")).collect();
        let config = json!({
            "architecture": architecture(), "os": "linux",
            "config": {"Cmd": command, "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": digests},
        });
        let config = self.store(config.to_string().as_bytes());
        self.manifest.push(json!({"Config": config, "RepoTags": [name], "Layers": layers}));
    }

    fn finish(self) -> Result<Vec<u8>> {
        let mut archive = Builder::new(Vec::new());
        for (name, blob) in &self.blobs {
            add(&mut archive, name, blob)?;
        }
        add(&mut archive, "manifest.json", json!(self.manifest).to_string().as_bytes())?;
        Ok(archive.into_inner()?)
    }
}
