//! The status that real hosts have printed.

use std::fs;

use anyhow::Result;
use osstream_agent::os::{Deployment, Status};
use serde_json::Value;

/// The start of its commit, its serial, and the start of its digest.
fn short(deployment: &Option<Deployment>) -> String {
    let Some(Deployment { id, digest, .. }) = deployment else { return "-".into() };
    let digest = digest.as_deref().map_or("", |digest| &digest["sha256".len()..][..5]);
    format!("{}{}{digest}", &id[..4], &id[id.rfind('.').unwrap()..])
}

#[test]
fn every_sample_is_understood() -> Result<()> {
    let Some(hosts) = osstream_lab::shared("data/hosts") else { return Ok(()) };
    let mut read = std::collections::BTreeMap::new();
    for tool in ["bootc", "rpm-ostree"] {
        for file in fs::read_dir(hosts.join(tool))? {
            let (name, text) =
                file.and_then(|f| Ok((f.file_name(), fs::read_to_string(f.path())?)))?;
            // bootc prints one document as JSON or as YAML.
            let document: Value = serde_saphyr::from_str(&text)?;
            let (status, booted) = match tool {
                "bootc" => {
                    let commit = &document["status"]["booted"]["ostree"]["checksum"];
                    (Status::of_bootc(&document.to_string()), commit)
                }
                _ => {
                    let mut all = document["deployments"].as_array().unwrap().iter();
                    (
                        Status::of_rpm_ostree(&text),
                        &all.find(|d| d["booted"] == true).unwrap()["checksum"],
                    )
                }
            };
            let status = status.map_err(|error| anyhow::anyhow!("{name:?}: {error}"))?;
            let commit = status.booted.as_ref().and_then(|booted| booted.id.split('.').next());
            assert_eq!(commit, booted.as_str(), "{name:?}");
            read.insert(name.into_string().unwrap(), status);
        }
    }
    assert!(read.len() >= 20);

    for (name, expected) in [
        ("bootc_status.json", ["389c.0:6adc", "f627.4:9cb8", "f627.3:9cb8"]),
        ("spec-staged-download-only.yaml", ["2683.0:736b", "3c6d.0:16dc", "-"]),
        ("spec-rfe-ostree-deployment.yaml", ["f9fa.0", "1c24.0", "-"]),
        ("spec-v1-null.json", ["-", "-", "-"]),
        ("fcos-container-status.json", ["a465.0", "7239.0:25d3", "-"]),
        ("rpm-ostree-staged.json", ["01f0.0", "967b.0", "-"]),
    ] {
        let status = &read[name];
        assert_eq!(
            [&status.booted, &status.staged, &status.rollback].map(short),
            expected,
            "{name}"
        );
        assert!(!status.is_other_queued, "{name}");
    }
    let staged = read["fcos-container-status.json"].staged.as_ref().unwrap();
    assert!(staged.runs("quay.io/fedora/fedora-coreos:testing-devel"));
    Ok(())
}

#[test]
fn anything_else_is_an_error() {
    for text in ["", "{}", "error: no sysroot", r#"{"status": 1, "deployments": [{}]}"#] {
        assert!(Status::of_bootc(text).is_err() && Status::of_rpm_ostree(text).is_err(), "{text}");
    }
}
