//! Which stream a catalog offers to pools that name none.

use serde_json::Value;

/// The inputs of [`default_stream`], in order of precedence.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultHints<'a> {
    /// `spec.defaultStream` and `status.defaultStream` of the existing catalog.
    pub spec: Option<&'a str>,
    pub status: Option<&'a str>,
    /// The version that the cluster was installed with, else the one it runs.
    pub install_version: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DefaultError {
    #[error("no OS stream was found")]
    NoStreams,
    #[error("the default stream would be {wanted}, but the streams are {}", .available.join(", "))]
    Unavailable { wanted: String, available: Vec<String> },
}

/// Chooses the default stream as the Machine Config Operator does. That operator is compiled for
/// either OKD or OpenShift; here the version tells which it is.
pub fn default_stream<'a>(
    available: impl IntoIterator<Item = &'a str>,
    hints: DefaultHints<'_>,
) -> Result<&'a str, DefaultError> {
    let available: Vec<&str> = available.into_iter().collect();
    let existing = [hints.spec, hints.status].into_iter().flatten().find(|name| !name.is_empty());
    let version = hints.install_version.unwrap_or_default();
    let wanted = match (existing, &available[..]) {
        (_, []) => return Err(DefaultError::NoStreams),
        (Some(name), _) | (None, &[name]) => name,
        _ if version.contains("okd") || version.contains("scos") => "centos-10",
        _ if version.trim_start_matches('v').starts_with("4.") => "rhel-9",
        _ => "rhel-10",
    };
    available.iter().copied().find(|name| *name == wanted).ok_or_else(|| {
        let available = available.iter().map(|name| (*name).to_owned()).collect();
        DefaultError::Unavailable { wanted: wanted.to_owned(), available }
    })
}

/// From a ClusterVersion's status: the version that was completed first, else the one that the
/// cluster is heading for.
pub fn install_version(status: &Value) -> Option<&str> {
    let history = status["history"].as_array().into_iter().flatten();
    let completed = history.rev().filter(|entry| entry["state"] == "Completed");
    let first = completed.min_by_key(|entry| entry["completionTime"].as_str());
    first.unwrap_or(&status["desired"])["version"].as_str()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_install_version_is_the_first_that_completed() {
        let mut status = json!({"desired": {"version": "5.1.0"}});
        assert_eq!(install_version(&status), Some("5.1.0"));
        status["history"] = json!([
            {"state": "Completed", "version": "5.0.0", "completionTime": "2026-09-01T00:00:00Z"},
            {"state": "Completed", "version": "4.22.1", "completionTime": "2026-06-01T00:00:00Z"},
            {"state": "Partial", "version": "4.22.0", "completionTime": "2026-05-01T00:00:00Z"},
        ]);
        assert_eq!(install_version(&status), Some("4.22.1"));
        assert_eq!(install_version(&Value::Null), None);
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        let both = &["rhel-10", "rhel-9"][..];
        for (available, spec, status, version, expected) in [
            (both, Some("rhel-9"), Some("rhel-10"), "5.0.0", Some("rhel-9")),
            (both, Some(""), Some("rhel-10"), "4.22.0", Some("rhel-10")),
            (both, None, None, "4.23.1", Some("rhel-9")),
            (both, None, None, "5.0.0-ec.2", Some("rhel-10")),
            (&["rhel-9"], None, None, "5.0.0", Some("rhel-9")),
            (&["centos-10", "centos-9"], None, None, "4.22.0-okd-scos.1", Some("centos-10")),
            (&["rhel-9"], Some("rhel-10"), None, "5.0.0", None),
            (&["a", "b"], None, None, "5.0.0", None),
            (&[], None, None, "5.0.0", None),
        ] {
            let hints = DefaultHints { spec, status, install_version: Some(version) };
            assert_eq!(default_stream(available.iter().copied(), hints).ok(), expected);
        }
    }
}
