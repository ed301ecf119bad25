//! Reads users' version tables, and release metadata, from a ConfigMap.

use semver::Version;
use serde_json::Value;

use super::built_in::{OKD, OPENSHIFT};
use super::{Error, Resolver, parse_version};

/// The name of the ConfigMap. Its tables apply to the objects in the same namespace.
pub const TABLES: &str = "osstream-distributions";

/// Why one key of ConfigMap [`TABLES`] cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    #[error("{0}")]
    NotJson(String),
    #[error(
        "it is neither a map of versions to Kubernetes versions nor the metadata of a release that \
         has a hyperkube image"
    )]
    NotATable,
    #[error("line {0} is not like `2025.3: v1.34.1`")]
    BadLine(usize),
    #[error("line {line} gives {value} a second Kubernetes version")]
    Conflict { line: usize, value: String },
}

impl Resolver {
    /// Adds the `data` of ConfigMap [`TABLES`]. A key is a distribution's name, and holds lines of
    /// `VERSION: KUBERNETES`. Any key may instead hold a release's metadata, as JSON.
    pub fn with_config_map<K: AsRef<str>, T: AsRef<str>>(
        mut self,
        data: impl IntoIterator<Item = (K, T)>,
    ) -> Result<Self, Error> {
        for (key, text) in data {
            let (key, text) = (key.as_ref(), text.as_ref().trim());
            let bad = |cause| Error::BadTable { key: key.into(), cause };
            if !text.starts_with('{') {
                self = self.with_table(key, rows(text).map_err(bad)?);
                continue;
            }
            let document: Value =
                serde_json::from_str(text).map_err(|e| bad(TableError::NotJson(e.to_string())))?;
            self = match release(&document) {
                Some((release, kubernetes)) => self.with_release(release, kubernetes),
                None => self.with_table(key, fields(&document).map_err(bad)?),
            };
        }
        Ok(self)
    }

    /// Adds what the metadata of an OpenShift or OKD release says.
    pub fn with_release(self, release: &str, kubernetes: Version) -> Self {
        let distribution = if release.contains(OKD) { OKD } else { OPENSHIFT };
        self.with_table(distribution, [(release, kubernetes)])
    }
}

/// Reads a release's version and its Kubernetes version from its `image-references`, or from the
/// output of `oc adm release info -o json`, which contains them.
fn release(document: &Value) -> Option<(&str, Version)> {
    let references = document.get("references").unwrap_or(document);
    let tags = references["spec"]["tags"].as_array()?;
    let hyperkube = tags.iter().find(|tag| tag["name"] == "hyperkube")?;
    let mut versions = hyperkube["annotations"]["io.openshift.build.versions"].as_str()?.split(',');
    let kubernetes = versions.find_map(|pair| pair.trim().strip_prefix("kubernetes="))?;
    Some((references["metadata"]["name"].as_str()?, parse_version(kubernetes).ok()?))
}

fn fields(document: &Value) -> Result<Vec<(&str, Version)>, TableError> {
    let fields = document.as_object().into_iter().flatten();
    let rows = fields.map(|(value, k)| Some((value.as_str(), parse_version(k.as_str()?).ok()?)));
    rows.collect::<Option<_>>().ok_or(TableError::NotATable)
}

fn rows(text: &str) -> Result<Vec<(&str, Version)>, TableError> {
    fn unquoted(text: &str) -> &str {
        text.trim().trim_matches(['"', '\''])
    }
    let mut rows: Vec<(&str, Version)> = Vec::new();
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let line = [" #", "\t#"]
            .iter()
            .fold(line, |line, comment| line.split(comment).next().unwrap_or_default())
            .trim();
        if line.is_empty() || line.starts_with('#') || line.starts_with("```") || line == "---" {
            continue;
        }
        let (value, kubernetes) = (line.rsplit_once(':'))
            .and_then(|(value, k)| Some((unquoted(value), parse_version(unquoted(k)).ok()?)))
            .filter(|(value, _)| !value.is_empty() && !value.contains(": "))
            .ok_or(TableError::BadLine(number))?;
        if rows.iter().any(|(earlier, other)| *earlier == value && *other != kubernetes) {
            return Err(TableError::Conflict { line: number, value: value.into() });
        }
        rows.push((value, kubernetes));
    }
    Ok(rows)
}
