//! The manifest by which krew installs the kubectl plugin.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::VERSION;
use super::archive::{self, Archive, NOTICES, PLUGIN};

/// krew requires the manifest to be named after the plugin.
const FILE: &str = "osstream.yaml";

pub fn web_address(text: &str) -> Result<String, &'static str> {
    let address = text.trim_end_matches('/');
    let is_plain = !address.contains(|c: char| c.is_whitespace() || "?#".contains(c));
    let is_web = address.starts_with("https://") || address.starts_with("http://");
    (is_web && is_plain).then(|| address.into()).ok_or("write https://HOST/PATH")
}

pub fn write(dir: &Path, base_url: &str, homepage: Option<&str>) -> Result<()> {
    let mut platforms = Vec::new();
    for archive in Archive::all_in(dir)? {
        let file = |name| json!({"from": format!("{}/{name}", archive.top()), "to": "."});
        platforms.push(json!({
            "selector": {"matchLabels": {"os": archive.os, "arch": archive.arch}},
            "uri": format!("{base_url}/{}", archive.file_name()),
            "sha256": archive::sha256(&archive.path())?,
            "files": ([PLUGIN, "LICENSE", NOTICES].map(file)),
            "bin": PLUGIN,
        }));
    }
    let mut manifest = json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "osstream"},
        "spec": {
            "version": format!("v{VERSION}"),
            "shortDescription": "Move node pools to another OS stream",
            "description": "Says whether a node pool's move to another operating system will finish,\n\
                then does it within every PodDisruptionBudget. A move can be resumed and undone.\n",
            "platforms": platforms,
        },
    });
    if let Some(homepage) = homepage {
        manifest["spec"]["homepage"] = homepage.into();
    }
    fs::write(dir.join(FILE), osstream_ingest::to_yaml(&manifest)?)?;
    archive::write_checksums(dir)?;
    println!("{}", dir.join(FILE).display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// FIPS 180's first example.
    const OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn each_platform_gets_its_own_archive_and_checksum() -> Result<()> {
        let temporary = tempfile::tempdir()?;
        let (dir, base) = (temporary.path(), web_address("https://files.example/v1/").unwrap());
        let add = |triple, body| fs::write(Archive::new(dir, triple).unwrap().path(), body);
        assert!(write(dir, &base, None).unwrap_err().to_string().contains("cargo xtask dist"));
        add("aarch64-apple-darwin", "abc")?;
        add("x86_64-unknown-linux-musl", "other")?;
        fs::write(dir.join("osstream-0.0.1-x86_64-apple-darwin.tar.gz"), "older")?;

        write(dir, &base, None)?;
        let manifest: Value = serde_saphyr::from_str(&fs::read_to_string(dir.join(FILE))?)?;
        let [mac, linux] = &manifest["spec"]["platforms"].as_array().unwrap()[..] else {
            panic!("{manifest}")
        };
        let name = format!("osstream-{VERSION}-aarch64-apple-darwin.tar.gz");
        assert_eq!(mac["selector"]["matchLabels"], json!({"os": "darwin", "arch": "arm64"}));
        assert_eq!(mac["uri"], format!("https://files.example/v1/{name}"));
        assert_eq!(mac["sha256"], OF_ABC);
        assert_eq!(linux["selector"]["matchLabels"], json!({"os": "linux", "arch": "amd64"}));
        let checksums = fs::read_to_string(dir.join(archive::CHECKSUMS))?;
        assert!(checksums.starts_with(&format!("{OF_ABC}  {name}\n")), "{checksums}");

        add("x86_64-unknown-linux-gnu", "twin")?;
        assert!(write(dir, &base, None).unwrap_err().to_string().contains("remove one"));
        assert!(
            ["files.example", "https://", "https://a/b c"].iter().all(|u| web_address(u).is_err())
        );
        Ok(())
    }
}
