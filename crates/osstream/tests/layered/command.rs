//! `osstream render --containerfile`, `osstream build`, and `osstream streams` with a key.

use std::fs;
use std::process::Output;

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::object::text;
use osstream_lab::registry::{Auth, Image, PASSWORD, Registry, Signer, login};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{UPSTREAM, object, osstream, stdout};
use crate::site::*;

/// A working directory with a registry's credentials and CA, and container storage of its own.
struct WorkDir(TempDir);

impl WorkDir {
    fn new(registry: &Registry) -> Result<Self> {
        let work_dir = Self(tempfile::tempdir()?);
        let dir = work_dir.0.path().display();
        let storage = format!("[storage]\ndriver='vfs'\ngraphroot='{dir}/g'\nrunroot='{dir}/r'\n");
        work_dir.save("storage.conf", &storage)?;
        work_dir.save("auth.json", &registry.docker_config())?;
        work_dir.save("ca.pem", registry.ca_pem())?;
        fs::create_dir(work_dir.0.path().join("tmp"))?;
        Ok(work_dir)
    }

    fn save(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.0.path().join(name), content)?)
    }

    async fn run(&self, line: &str) -> Result<Output> {
        let (dir, words) = (self.0.path(), Vec::from_iter(line.split(' ')));
        let mut command = osstream(&words);
        command.args(["--authfile=auth.json", "--ca-file=ca.pem"]).current_dir(dir);
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", dir);
        command.env("CONTAINERS_STORAGE_CONF", dir.join("storage.conf"));
        let output = command.env("TMPDIR", dir.join("tmp")).output().await?;
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!said.contains(PASSWORD) && !said.contains(&login()));
        assert_eq!(fs::read_dir(dir.join("tmp"))?.count(), 0, "it left files behind");
        Ok(output)
    }

    async fn fails(&self, line: &str, code: i32, advice: &str) -> Result<()> {
        let output = self.run(line).await?;
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{line}: {said}");
        assert!(said.contains(advice), "{line}: {said}");
        Ok(())
    }
}

pub async fn builds_from_the_live_cluster(site: &Site) -> Result<()> {
    site.builders.hold("db");
    site.request("db", &containerfile("live"), json!({})).await?;
    site.build("db", "Building").await?;
    let inputs = site.owns("db", kind::SECRET, 1).await?.remove(0);
    let inputs: k8s_openapi::api::core::v1::Secret = serde_json::from_value(inputs)?;
    let of_job = String::from_utf8(inputs.data.unwrap()["build.Containerfile"].0.clone())?;
    assert_eq!(site.cluster.run(&["render", "db", "--containerfile"]).await?, of_job);
    site.builders.release("db");

    let (work_dir, kubeconfig) = (WorkDir::new(&site.registry)?, site.cluster.plane.kubeconfig());
    let push = format!("{}/ci/os:try", site.registry.host());
    let line = format!("build db --push {push} --kubeconfig {}", kubeconfig.display());
    let here = stdout(work_dir.run(&line).await?)?;
    let here = site.registry.contents(here.trim(), "amd64").await?;
    let there = site.registry.contents(&site.image("db").await?, "amd64").await?;
    assert_eq!(here.file("built"), Some("live on rhel-10\n"));
    assert_eq!(here.config["config"], there.config["config"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_build_runs_from_files_on_any_stream() -> Result<()> {
    if !osstream_lab::Builders::can_run() {
        return Ok(());
    }
    let (registry, signer) = tokio::try_join!(Registry::start(Auth::Basic), Signer::new())?;
    let (work_dir, host) = (WorkDir::new(&registry)?, registry.host());
    let mut streams = Vec::new();
    for (name, architectures) in [("rhel-9", &["amd64"][..]), ("rhel-10", &["amd64", "arm64"])] {
        let image = Image::buildable(name)?.architectures(architectures);
        let image = registry.push(&format!("os/base:{name}"), &image).await?;
        // The catalog names a place that has nothing, and a mirror rule leads to the image.
        let image = image.replace("/os/", "/vendor/");
        streams.push(json!({"name": name, "osImage": image, "osExtensionsImage": image}));
    }
    let mut catalog =
        object(UPSTREAM, "OSImageStream", "cluster", json!({"defaultStream": "rhel-9"}));
    catalog["status"] = json!({"defaultStream": "rhel-9", "availableStreams": streams});
    let rule = json!({"source": format!("{host}/vendor"), "mirrors": [format!("{host}/os")]});
    let rules = json!({"imageDigestMirrors": [rule]});
    let objects = [
        catalog,
        pool("web", None),
        machine_config("worker", json!({})),
        object("config.openshift.io/v1", "ImageDigestMirrorSet", "vendor", rules),
    ];
    work_dir.save("pool.yaml", &objects.map(|object| object.to_string()).join("\n---\n"))?;
    work_dir.save(
        "os.json",
        &os_config("web", &registry, &containerfile("app"), json!({})).to_string(),
    )?;
    work_dir.save("broken", "\u{feff}RUN echo no such package; exit 1\r\n")?;
    work_dir.save("empty", "")?;
    work_dir.save("cosign.pub", &signer.public_key()?)?;

    let build = format!("build web -f pool.yaml -f os.json --push {host}/ci/os:try");
    for (more, code, advice) in [
        ("--arch amd64 --target-containerfile broken", 1, "\nno such package\n"),
        ("--target-containerfile empty", 2, "empty: it holds no Containerfile"),
        ("--to rhel-11", 2, "no stream \"rhel-11\""),
        ("--arch arm64", 2, "no linux/arm64 image"),
        ("--arch amd64 --signing-key cosign.pub", 1, "no cosign signature"),
        ("--signing-key ca.pem", 2, "ca.pem: it holds no"),
    ] {
        work_dir.fails(&format!("{build} {more}"), code, advice).await?;
    }
    work_dir.fails("build web -f pool.yaml --push r.example/os:1", 2, "not layered").await?;
    work_dir.fails("build web -f pool.yaml --push dir:/etc", 2, "invalid value").await?;
    work_dir.fails("render web -f pool.yaml --arch arm64", 2, "--containerfile").await?;

    let ten = text(&streams[1]["osImage"]);
    signer.sign(&registry, &ten.replace("/vendor/", "/os/")).await?;
    let on_ten = "--to rhel-10 --arch amd64 --arch aarch64";
    let printed = format!("render web -f pool.yaml -f os.json --containerfile {on_ten}");
    let printed = stdout(work_dir.run(&printed).await?)?;
    assert_eq!(printed.matches(&format!("\nFROM {ten} AS configs\n")).count(), 2, "{printed}");
    let image = stdout(work_dir.run(&format!("{build} {on_ten} --signing-key cosign.pub")).await?)?;
    for architecture in ["amd64", "arm64"] {
        let built = registry.contents(image.trim(), architecture).await?;
        assert_eq!(built.label("architecture"), architecture);
        assert_eq!(built.file("built"), Some("app on rhel-10\n"));
        assert!(printed.contains(built.label("osstream.dev/build")) && !built.mentions(&login()));
    }
    Ok(())
}

#[tokio::test]
async fn streams_leaves_out_what_is_not_signed() -> Result<()> {
    let (registry, signer) = tokio::try_join!(Registry::start(Auth::Basic), Signer::new())?;
    let release = registry.push_release("5.0.0", &["rhel-9", "rhel-10"], &[]).await?;
    let work_dir = WorkDir::new(&registry)?;
    work_dir.save("cosign.pub", &signer.public_key()?)?;
    let line = format!("streams --release {} --signing-key cosign.pub", release.tagged);
    work_dir.fails(&line, 1, "no cosign signature").await?;

    let (os, extensions) = &release.streams["rhel-10"];
    tokio::try_join!(signer.sign(&registry, os), signer.sign(&registry, extensions))?;
    let output = work_dir.run(&line).await?;
    let table = String::from_utf8(output.stdout)?;
    assert!(table.contains(os) && !table.contains("rhel-9"), "{table}");
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}
