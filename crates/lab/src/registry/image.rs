//! Tiny OCI images, with the labels and files of real ones.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Image {
    labels: BTreeMap<String, String>,
    layers: Vec<Layer>,
    architectures: Vec<String>,
    docker_format: bool,
    command: Vec<String>,
    variables: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// Each file's path, content and mode.
    files: Vec<(String, Vec<u8>, u32)>,
    /// A whole archive, in place of the files.
    archive: Option<Arc<[u8]>>,
    compression: Compression,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Compression {
    #[default]
    Gzip,
    Zstd,
    None,
}

/// In the order in which a registry accepts them. The last manifest is the image's own.
pub(super) struct Built {
    pub blobs: Vec<Vec<u8>>,
    pub manifests: Vec<Value>,
}

pub fn digest_of(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    format!("sha256:{}", hex::encode(hash))
}

/// An ImageStream with these tags and images.
pub fn image_stream(name: &str, tags: &[(impl AsRef<str>, impl AsRef<str>)]) -> Value {
    let tags = tags.iter().map(|(tag, image)| {
        json!({"name": tag.as_ref(), "from": {"kind": "DockerImage", "name": image.as_ref()}})
    });
    json!({
        "apiVersion": "image.openshift.io/v1", "kind": "ImageStream",
        "metadata": {"name": name}, "spec": {"tags": tags.collect::<Vec<_>>()},
    })
}

impl Image {
    /// A bootable image that names no stream, as a distribution's does.
    pub fn bootc() -> Self {
        Self::default().label("containers.bootc", "1").layer(Layer::default().file("usr/os", "os"))
    }

    pub fn os(stream: &str) -> Self {
        Self::bootc().label("io.openshift.os.streamclass", stream)
    }

    pub fn extensions(stream: &str) -> Self {
        (Self::default().label("io.openshift.os.extensions", "true"))
            .label("io.openshift.os.streamclass", stream)
            .layer(Layer::default().file("usr/share/rpm-ostree/extensions/rpms", "rpms"))
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Adds a layer on top.
    pub fn layer(mut self, layer: Layer) -> Self {
        self.layers.push(layer);
        self
    }

    /// More than one makes it an index. Each image says which it is in the label `architecture`.
    pub fn architectures(self, names: &[&str]) -> Self {
        Self { architectures: names.iter().map(|name| (*name).to_owned()).collect(), ..self }
    }

    /// What a container of it runs, with its programs in `/bin`.
    pub fn command(self, words: &[&str]) -> Self {
        Self { command: words.iter().map(|word| (*word).to_owned()).collect(), ..self }
    }

    /// Adds `NAME=VALUE` to its environment.
    pub fn variable(mut self, variable: &str) -> Self {
        self.variables.push(variable.into());
        self
    }

    /// Uses Docker's media types in place of OCI's.
    pub fn docker_format(self) -> Self {
        Self { docker_format: true, ..self }
    }

    pub(super) fn build(&self) -> Result<Built> {
        let media_type = |oci: &str, docker: &str| match self.docker_format {
            true => format!("application/vnd.docker.{docker}"),
            false => format!("application/vnd.oci.image.{oci}"),
        };
        let describe = |media_type: &str, bytes: &[u8]| json!({"mediaType": media_type, "digest": digest_of(bytes), "size": bytes.len()});
        let (mut blobs, mut layers, mut diff_ids) = (Vec::new(), Vec::new(), Vec::new());
        for layer in &self.layers {
            let blob = layer.blob()?;
            let oci = match layer.compression {
                Compression::Gzip => "layer.v1.tar+gzip",
                Compression::Zstd => "layer.v1.tar+zstd",
                Compression::None => "layer.v1.tar",
            };
            layers.push(describe(&media_type(oci, "image.rootfs.diff.tar.gzip"), &blob));
            diff_ids.push(match layer.compression {
                Compression::None => json!(layers.last().map(|it| &it["digest"])),
                _ => digest_of(&layer.tar()?).into(),
            });
            blobs.push(blob);
        }
        let (mut manifests, mut entries) = (Vec::new(), Vec::new());
        let manifest_type = media_type("manifest.v1+json", "distribution.manifest.v2+json");
        let default = self.architectures.is_empty().then_some("amd64");
        for architecture in self.architectures.iter().map(String::as_str).chain(default) {
            let labels = self.clone().label("architecture", architecture).labels;
            let mut config = json!({
                "architecture": architecture, "os": "linux", "config": {"Labels": labels},
                "rootfs": {"type": "layers", "diff_ids": diff_ids},
                "history": vec![json!({"created_by": "lab"}); diff_ids.len()],
            });
            if !self.command.is_empty() {
                config["config"]["Cmd"] = json!(self.command);
                config["config"]["Env"] = json!(["PATH=/bin"]);
            } else if !self.variables.is_empty() {
                config["config"]["Env"] = json!(self.variables);
            }
            let config = config.to_string().into_bytes();
            let config_type = media_type("config.v1+json", "container.image.v1+json");
            let manifest = json!({
                "schemaVersion": 2, "mediaType": manifest_type,
                "config": describe(&config_type, &config), "layers": layers,
            });
            let mut entry = describe(&manifest_type, manifest.to_string().as_bytes());
            entry["platform"] = json!({"architecture": architecture, "os": "linux"});
            entries.push(entry);
            blobs.push(config);
            manifests.push(manifest);
        }
        if entries.len() > 1 {
            let index_type = media_type("index.v1+json", "distribution.manifest.list.v2+json");
            manifests
                .push(json!({"schemaVersion": 2, "mediaType": index_type, "manifests": entries}));
        }
        Ok(Built { blobs, manifests })
    }
}

impl Layer {
    pub const IMAGE_REFERENCES: &str = "release-manifests/image-references";
    /// The Kubernetes version that every test release declares.
    pub const KUBERNETES: &str = "1.36.2";

    /// The top layer of a release, with these tags and images.
    pub fn payload(version: &str, tags: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let metadata = json!({"kind": "cincinnati-metadata-v0", "version": version});
        let mut references = image_stream(version, tags);
        let versions =
            json!({"io.openshift.build.versions": format!("kubernetes={}", Self::KUBERNETES)});
        let hyperkube = json!({"name": "hyperkube", "annotations": versions});
        references["spec"]["tags"]
            .as_array_mut()
            .into_iter()
            .for_each(|tags| tags.push(hyperkube.clone()));
        (Self::default().file(Self::IMAGE_REFERENCES, &references.to_string()))
            .file("release-manifests/release-metadata", &metadata.to_string())
    }

    /// Adds the text of a `coreos-bootimages` ConfigMap where a release keeps it.
    pub fn boot_images(self, config_map: &str) -> Self {
        self.file("release-manifests/0000_50_installer_coreos-bootimages.yaml", config_map)
    }

    /// A tar archive, left uncompressed.
    pub fn archive(tar: Vec<u8>) -> Self {
        Self { archive: Some(tar.into()), compression: Compression::None, ..Self::default() }
    }

    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.files.push((path.to_owned(), content.into(), 0o644));
        self
    }

    pub fn program(mut self, path: &str, content: Vec<u8>) -> Self {
        self.files.push((path.to_owned(), content, 0o755));
        self
    }

    pub fn compressed(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    fn tar(&self) -> Result<Vec<u8>> {
        if let Some(archive) = &self.archive {
            return Ok(archive.to_vec());
        }
        let mut builder = tar::Builder::new(Vec::new());
        for (path, content, mode) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(*mode);
            header.set_uid(0);
            header.set_gid(0);
            builder.append_data(&mut header, path, &content[..])?;
        }
        Ok(builder.into_inner()?)
    }

    fn blob(&self) -> Result<Vec<u8>> {
        let tar = self.tar()?;
        Ok(match self.compression {
            Compression::Gzip => {
                let mut gzip =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                gzip.write_all(&tar)?;
                gzip.finish()?
            }
            Compression::Zstd => zstd::encode_all(&tar[..], 0)?,
            Compression::None => tar,
        })
    }
}
