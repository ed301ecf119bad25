//! What a workload's image is made for, in as few requests as will tell.

use crate::manifest::{self, Config};
use crate::{Cause, Client, Error};

/// What to learn beyond what the first request shows.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// An image without an index tells its architecture only in its configuration.
    pub architectures: bool,
    pub versions: bool,
}

#[derive(Debug, Default)]
pub struct Survey {
    /// The digest of its manifest, and those in its index. A runtime may report any of them.
    pub digests: Vec<String>,
    pub is_schema_1: bool,
    pub architectures: Vec<String>,
    /// The variables of its configuration whose names end in `_VERSION`. Others may hold secrets.
    pub versions: Vec<(String, String)>,
}

impl Client {
    /// It asks every time, and reads no layer.
    pub async fn survey(&self, reference: &str, needs: Needs) -> Result<Survey, Error> {
        self.try_each_endpoint(reference, &needs, |repository, image, needs| {
            Box::pin(async {
                let (digest, mut top) = repository.manifest(image).await?;
                let mut found = Survey { is_schema_1: top.is_schema_1(), ..Survey::default() };
                found.digests.push(digest.to_string());
                if let Some(index) = top.manifests.take() {
                    found.digests.extend(index.iter().map(|entry| entry.digest.to_string()));
                    found.architectures = manifest::architectures(&index);
                    if let Some(entry) =
                        manifest::choose(&index, None).ok().filter(|_| needs.versions)
                    {
                        top = repository.manifest(&image.pinned_to(entry.digest.clone())).await?.1;
                    }
                }
                let is_needed =
                    needs.versions || (needs.architectures && found.architectures.is_empty());
                let Some(config) = top.config.filter(|_| is_needed) else {
                    return Ok::<_, Cause>(found);
                };
                let body = repository.document(&config).await?;
                let config: Config = manifest::parse("the image's configuration", &body)?;
                if found.architectures.is_empty() {
                    found.architectures.extend(config.architecture);
                }
                let variables = config.config.and_then(|it| it.environment).unwrap_or_default();
                let variables = variables.iter().filter_map(|it| it.split_once('='));
                let versions = variables.filter(|(name, _)| name.ends_with("_VERSION"));
                found.versions =
                    versions.map(|(name, value)| (name.into(), value.into())).collect();
                Ok(found)
            })
        })
        .await
    }
}
