//! Reads `bootc status --json` and `rpm-ostree status --json`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// `None` on a host that was not booted from a deployment.
    pub booted: Option<Deployment>,
    pub staged: Option<Deployment>,
    /// bootc says that the booted deployment has changes that only rpm-ostree can keep.
    pub is_layered: bool,
    pub rollback: Option<Deployment>,
    /// The boot loader has another deployment first, as after `rollback`.
    pub is_other_queued: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// Its commit and serial. Two deployments of one image differ in this alone.
    pub id: String,
    /// Without a transport. `None` where it does not come from a container image.
    pub image: Option<String>,
    /// For a multi-architecture image, the digest of this host's architecture.
    pub digest: Option<String>,
    pub packages: Vec<String>,
    pub removed_packages: Vec<String>,
}

impl Deployment {
    pub fn runs(&self, image: &str) -> bool {
        let Some((_, wanted)) = image.split_once('@') else {
            return self.image.as_deref() == Some(image);
        };
        let named = self.image.as_deref().and_then(|own| Some(own.split_once('@')?.1));
        [named, self.digest.as_deref()].contains(&Some(wanted))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.digest == other.digest
    }
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.image, &self.digest) {
            (Some(image), Some(digest)) if !image.ends_with(digest) => {
                write!(f, "{image} ({digest})")
            }
            (Some(image), _) => f.write_str(image),
            (None, _) => write!(f, "deployment {}", self.id),
        }
    }
}

#[derive(Deserialize)]
struct BootcHost {
    status: BootcStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BootcStatus {
    booted: Option<BootEntry>,
    staged: Option<BootEntry>,
    rollback: Option<BootEntry>,
    #[serde(default)]
    rollback_queued: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BootEntry {
    image: Option<ImageStatus>,
    #[serde(default)]
    incompatible: bool,
    ostree: Commit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ImageStatus {
    image: ImageName,
    image_digest: String,
}

#[derive(Deserialize)]
struct ImageName {
    image: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    checksum: String,
    deploy_serial: u32,
}

impl From<BootEntry> for Deployment {
    fn from(BootEntry { image, ostree, .. }: BootEntry) -> Self {
        let (image, digest) = image.map(|found| (found.image.image, found.image_digest)).unzip();
        let id = format!("{}.{}", ostree.checksum, ostree.deploy_serial);
        Self { id, image, digest, ..Self::default() }
    }
}

#[derive(Deserialize)]
struct RpmOstreeStatus {
    /// In the order of booting.
    deployments: Vec<RpmOstreeEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct RpmOstreeEntry {
    checksum: String,
    serial: u32,
    booted: bool,
    #[serde(default)]
    staged: bool,
    container_image_reference: Option<String>,
    container_image_reference_digest: Option<String>,
    #[serde(default)]
    requested_packages: Vec<String>,
    #[serde(default)]
    requested_base_removals: Vec<String>,
}

impl From<&RpmOstreeEntry> for Deployment {
    fn from(entry: &RpmOstreeEntry) -> Self {
        Self {
            id: format!("{}.{}", entry.checksum, entry.serial),
            image: entry.container_image_reference.as_deref().map(|r| without_transport(r).into()),
            digest: entry.container_image_reference_digest.clone(),
            packages: entry.requested_packages.clone(),
            removed_packages: entry.requested_base_removals.clone(),
        }
    }
}

/// An ostree reference says how the image is verified and how it is reached, then names it.
fn without_transport(reference: &str) -> &str {
    fn after_colon(text: &str) -> &str {
        text.split_once(':').map_or(text, |(_, rest)| rest)
    }
    let name = match reference.split_once(':') {
        Some(("ostree-unverified-registry", name)) => name,
        Some(("ostree-unverified-image" | "ostree-image-signed", rest)) => after_colon(rest),
        Some(("ostree-remote-registry", rest)) => after_colon(rest),
        Some(("ostree-remote-image", rest)) => after_colon(after_colon(rest)),
        _ => reference,
    };
    name.trim_start_matches("//")
}

impl Status {
    pub fn of_bootc(json: &str) -> Result<Self, Error> {
        let BootcHost { status } = parse(json, "the output of `bootc status --json`")?;
        Ok(Self {
            is_layered: status.booted.as_ref().is_some_and(|booted| booted.incompatible),
            booted: status.booted.map(Into::into),
            staged: status.staged.map(Into::into),
            rollback: status.rollback.map(Into::into),
            is_other_queued: status.rollback_queued,
        })
    }

    pub fn of_rpm_ostree(json: &str) -> Result<Self, Error> {
        let RpmOstreeStatus { deployments } =
            parse(json, "the output of `rpm-ostree status --json`")?;
        let staged = deployments.iter().find(|entry| entry.staged);
        let mut bootable = deployments.iter().filter(|entry| !entry.staged);
        Ok(Self {
            booted: deployments.iter().find(|entry| entry.booted).map(Into::into),
            staged: staged.map(Into::into),
            rollback: bootable.clone().find(|entry| !entry.booted).map(Into::into),
            is_other_queued: bootable.next().is_some_and(|first| !first.booted),
            ..Self::default()
        })
    }

    pub(crate) fn require_booted(&self) -> Result<&Deployment, Error> {
        self.booted.as_ref().ok_or_else(|| {
            let message =
                "the host was not booted from an ostree deployment; take it out of the pool";
            Error::Unreconcilable(message.into())
        })
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &str, what: &str) -> Result<T, Error> {
    serde_json::from_str(json)
        .map_err(|error| Error::Unreadable { what: what.into(), cause: error.to_string() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_transport_is_taken_off() {
        for prefix in [
            "ostree-unverified-registry:",
            "ostree-unverified-image:registry:",
            "ostree-unverified-image:docker://",
            "ostree-unverified-image:containers-storage:",
            "ostree-image-signed:docker://",
            "ostree-remote-registry:fedora:",
            "ostree-remote-image:fedora:docker://",
        ] {
            assert_eq!(
                without_transport(&format!("{prefix}r.example:5000/os:1")),
                "r.example:5000/os:1"
            );
        }
    }

    #[test]
    fn an_image_is_known_by_its_digest_under_any_name() {
        let deployment = Deployment {
            image: Some("r.example/os@sha256:index".into()),
            digest: Some("sha256:amd64".into()),
            ..Deployment::default()
        };
        assert!(deployment.runs("mirror.example/os@sha256:index"));
        assert!(deployment.runs("r.example/os@sha256:amd64"));
        assert!(!deployment.runs("r.example/os@sha256:other") && !deployment.runs("r.example/os"));
    }
}
