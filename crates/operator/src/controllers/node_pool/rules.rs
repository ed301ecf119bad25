//! From a pool's spec to its size, version, stream and image. Nothing here reads or writes.

use jiff::Timestamp;
use osstream_api::v1alpha1::{BootImageEntry, CatalogStatus, NodePool};
use osstream_core::boot_image::{BootImages, Query};
use osstream_core::distribution::{self, Resolver, check_change, parse_version};
use osstream_core::stream::{self, NODE_POOL_STREAMS, RHEL_9, RHEL_10, StreamError};
use semver::Version;
use serde_json::json;

use super::provider::INVALID;
use crate::conditions::Cause;

/// Distributions whose release decides the default stream.
const WITH_RELEASE_DEFAULTS: [&str; 2] = ["openshift", "okd"];

/// Why the pool is paused. An unparsable time also pauses it, since its author meant to pause.
pub(super) fn pause(pool: &NodePool, now: Timestamp) -> Option<String> {
    match pool.spec.paused_until.as_deref()? {
        "false" => None,
        "true" => Some("paused until spec.pausedUntil is removed".into()),
        time => match time.parse::<Timestamp>() {
            Ok(until) => (now < until).then(|| format!("paused until {time}")),
            Err(_) => Some(format!("paused, since spec.pausedUntil {time} is no valid time")),
        },
    }
}

/// An autoscaled pool keeps its present size, within its bounds.
pub(super) fn size(pool: &NodePool, present: Option<i32>) -> i32 {
    match pool.spec.auto_scaling {
        Some(bounds) => present.unwrap_or(0).min(bounds.max).max(bounds.min),
        None => pool.spec.replicas.unwrap_or(0),
    }
}

#[derive(Debug)]
pub(super) struct PoolVersion {
    pub kubernetes: Version,
    /// As Cluster API takes it, with any suffix that its provider needs.
    pub field: String,
    /// The OpenShift or OKD release.
    pub release: Option<String>,
    /// No machine has run it yet.
    pub is_change: bool,
}

/// Changes are checked against the last version that reached every machine. So a roll-out can be
/// reverted, but a second upgrade cannot skip past it.
pub(super) fn version(pool: &NodePool, known: &Resolver) -> Result<PoolVersion, Cause> {
    let refused = |error: distribution::Error| Cause::new(error.reason(), error);
    let bare = |text: &str| text.trim().trim_start_matches('v').to_owned();
    let (kubernetes, field, release) = match &pool.spec.distribution_version {
        Some(value) => {
            let found = known.resolve(pool.spec.distribution.as_deref(), value).map_err(refused)?;
            let release =
                WITH_RELEASE_DEFAULTS.contains(&&*found.distribution).then(|| bare(value));
            (found.kubernetes.clone(), found.version_field(value), release)
        }
        None => {
            let given = pool.spec.version.as_deref().unwrap_or_default();
            (parse_version(given).map_err(refused)?, format!("v{}", bare(given)), None)
        }
    };
    let present = pool.status.as_ref().and_then(|s| parse_version(s.version.as_ref()?).ok());
    check_change(present.as_ref(), &kubernetes, None).map_err(refused)?;
    Ok(PoolVersion { is_change: present.as_ref() != Some(&kubernetes), kubernetes, field, release })
}

/// The inputs for choosing a pool's stream and image.
pub(super) struct Choices<'a> {
    pub pool: &'a NodePool,
    pub version: &'a PoolVersion,
    pub platform: Option<String>,
    pub catalog: Result<CatalogStatus, Cause>,
}

impl Choices<'_> {
    /// The stream in the spec, or else the one that the pool already has, or else a default.
    pub fn stream(&self, runc: bool) -> Result<Option<String>, Cause> {
        let status = self.pool.status.clone().unwrap_or_default();
        let running = status.os_image_stream.map(|stream| stream.name);
        let stream = match (&self.pool.spec.os_image_stream, status.target) {
            (Some(pin), _) => Some(pin.name.clone()),
            (None, Some(target)) => target.stream,
            (None, None) if running.is_some() => running.clone(),
            (None, None) => match self.default_stream()? {
                Some(stream) if runc && stream == RHEL_10 => Some(RHEL_9.into()),
                stream => stream,
            },
        };
        let Some(name) = stream.as_deref() else { return Ok(None) };
        if let Some(release) = &self.version.release
            && NODE_POOL_STREAMS.contains(&name)
        {
            stream::table(release, Some(name), runc).map_err(|error| Cause::new(INVALID, error))?;
        }
        if runc && name == RHEL_10 {
            return Err(Cause::new(INVALID, StreamError::RuncConflict));
        }
        // Admission compares only specs, so it misses a downgrade when the field is first set.
        if let Some(running) = running.filter(|running| stream::is_downgrade(running, name)) {
            let fix = "create a new NodePool instead";
            let message =
                format!("OS stream downgrade from {running} to {name} is not allowed; {fix}");
            return Err(Cause::new(INVALID, message));
        }
        Ok(stream)
    }

    fn default_stream(&self) -> Result<Option<String>, Cause> {
        let of_release = self.version.release.as_ref();
        if let Some(default) =
            of_release.and_then(|release| stream::table(release, None, false).ok())
        {
            return Ok(Some(default.stream.into()));
        }
        if let Some(entry) = self.pool.spec.boot_images.iter().find(|entry| self.fits(entry)) {
            return Ok(Some(entry.stream.clone()));
        }
        // The cluster's catalog may be for other machines than this pool's.
        let is_named = self.pool.spec.catalog.is_some();
        let is_pinned = self.pool.spec.platform.pinned_image().is_some();
        let default = self.catalog.as_ref().map_err(Cause::clone)?.default_stream.clone();
        Ok(default.filter(|stream| is_named || (!is_pinned && self.published(stream).is_ok())))
    }

    /// The image in the spec, or else the stream's. `None` leaves the choice to the provider.
    pub fn image(&self, stream: Option<&str>) -> Result<Option<String>, Cause> {
        if let Some(pin) = self.pool.spec.platform.pinned_image() {
            return Ok(Some(pin.trim().into()));
        }
        let Some(stream) = stream else { return Ok(None) };
        let mut listed = self.pool.spec.boot_images.iter();
        if let Some(entry) = listed.find(|entry| entry.stream == stream && self.fits(entry)) {
            return Ok(Some(entry.image.trim().into()));
        }
        self.published(stream).map(Some).map_err(|Cause { reason, message }| {
            let (version, arch) = (&self.version.kubernetes, self.pool.spec.arch.name());
            let missing =
                format!("spec.bootImages has no image of {stream} for v{version} on {arch}");
            Cause::new(reason, format!("{missing}, and {message}"))
        })
    }

    fn fits(&self, entry: &BootImageEntry) -> bool {
        let Version { major, minor, patch, .. } = self.version.kubernetes;
        let spellings = [format!("{major}.{minor}"), format!("{major}.{minor}.{patch}")];
        let is_match =
            |version: &String| spellings.contains(&version.trim_start_matches('v').into());
        entry.version.as_ref().is_none_or(is_match)
            && entry.arch.is_none_or(|arch| arch == self.pool.spec.arch)
    }

    fn published(&self, stream: &str) -> Result<String, Cause> {
        let absent = |message: String| Cause::new(INVALID, message);
        let platform = self.platform.as_deref();
        let platform =
            platform.ok_or_else(|| absent("catalogs have none for this provider".into()))?;
        let catalog = json!({"status": self.catalog.as_ref().map_err(Cause::clone)?});
        let images = BootImages::from_object("StreamCatalog", &catalog)
            .ok_or_else(|| absent("the catalog has no boot images".into()))?
            .map_err(|error| absent(format!("the catalog is damaged: {error}")))?;
        if let Some(other) = images.stands_in_for(stream) {
            return Err(absent(format!("the catalog's images under that name are of {other}")));
        }
        let settings = self.pool.spec.platform.cluster_api.as_ref();
        let query = Query {
            stream: Some(stream),
            architecture: self.pool.spec.arch.name(),
            platform,
            region: settings.and_then(|settings| settings.region.as_deref()),
            variant: settings.and_then(|settings| settings.variant.as_deref()),
        };
        let image =
            images.find(query).map_err(|error| absent(format!("in the catalog {error}")))?;
        Ok(image.id.clone())
    }
}

#[cfg(test)]
mod tests;
