//! CRI-O's configuration files.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not valid TOML")]
pub struct NotToml;

/// The runtime that a drop-in makes the default, if it names one.
pub fn default_runtime(drop_in: &str) -> Result<Option<String>, NotToml> {
    let table: toml::Table = drop_in.parse().map_err(|_| NotToml)?;
    let name = || table.get("crio")?.get("runtime")?.get("default_runtime")?.as_str();
    Ok(name().filter(|name| !name.is_empty()).map(str::to_owned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_runtime_counts() {
        for (text, runtime) in [
            ("[crio.runtime]\ndefault_runtime = \"runc\"", Some("runc")),
            ("[crio]\r\n  [crio.runtime]\r\n    default_runtime='crun' # runc\r\n", Some("crun")),
            ("crio.runtime.default_runtime = \"runc\"", Some("runc")),
            ("[crio.runtime]\ndefault_runtime = \"\"", None),
            ("[crio.runtime]\n# default_runtime = \"runc\"", None),
            ("[crio.runtime.runtimes.runc]\nruntime_root = \"/run/runc\"", None),
            ("[crio.image]\ndefault_runtime = \"runc\"", None),
        ] {
            assert_eq!(default_runtime(text), Ok(runtime.map(String::from)), "{text}");
        }
        assert_eq!(default_runtime("[crio.runtime"), Err(NotToml));
    }
}
