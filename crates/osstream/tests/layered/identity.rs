//! What goes into an image, and what causes a build.

use anyhow::Result;
use osstream_lab::object::{annotation, condition, name};
use osstream_lab::registry::Image;
use osstream_lab::{kind, manifest};
use serde_json::json;

use crate::harness::POOL;
use crate::site::*;

pub async fn only_what_goes_into_the_image_builds_one(site: &Site) -> Result<()> {
    let (api, content) = (&site.api, containerfile("app"));
    site.move_to("db", "rhel-10").await?;
    site.request("web", &content, json!({})).await?;
    site.request("db", &content, json!({})).await?;
    let (nine, ten) = (site.image("web").await?, site.image("db").await?);
    for (image, stream, base) in [(&nine, "rhel-9", &site.nine), (&ten, "rhel-10", &site.ten)] {
        assert_eq!(site.built(image).await?, format!("app on {stream}"));
        let built = site.registry.contents(image, "amd64").await?;
        assert_eq!(built.label("baseOSContainerImage"), base);
        assert_eq!(built.label("io.openshift.os.streamclass"), stream);
        assert!(built.layers.starts_with(&site.registry.contents(base, "amd64").await?.layers));
    }
    for kind in [JOB, kind::SECRET] {
        site.owns("web", kind, 0).await?;
    }

    // None of these causes a build: the legacy ConfigMap, a file, an SSH key and a kernel argument.
    let first = site.build("web", "Succeeded").await?;
    // Its Job may have needed a second pod.
    let pods = site.builders.started("web");
    let legacy = "openshift-machine-config-operator";
    api.apply(&manifest::namespace(legacy)).await?;
    let pair = json!({"baseOSContainerImage": site.ten});
    site.cluster.put_config_map(legacy, "machine-config-osimageurl", pair).await?;
    let config = json!({
        "storage": {"files": [{"path": "/etc/motd", "contents": {"source": "data:,hello"}}]},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]},
    });
    let settings = machine_config("web", json!({"config": config, "kernelArguments": ["nosmt"]}));
    site.rerender("web", api.apply(&settings)).await?;
    assert_eq!(site.build("web", "Succeeded").await?, first);
    api.delete(kind::CONFIG_MAP, &format!("{legacy}/machine-config-osimageurl")).await?;

    // An image is reused when another pool has built the same inputs, and again on the way back.
    site.move_to("web", "rhel-10").await?;
    assert_eq!(site.image("web").await?, ten);
    site.move_to("web", "rhel-9").await?;
    assert_eq!(site.image("web").await?, nine);
    assert_eq!(site.builders.started("web"), pods);

    // A canary without nodes asks for an image while its source is building the same.
    site.builders.hold("web");
    site.request("web", &containerfile("newer"), json!({})).await?;
    site.started("web", pods + 1).await?;
    api.apply(&pool("canary", Some("rhel-9"))).await?;
    site.request("canary", &containerfile("newer"), json!({})).await?;
    let config =
        api.wait_for(OS_CONFIG, "canary", |c| annotation(c, CURRENT_BUILD).is_some()).await?;
    let waits = |build: &_| condition(build, "Prepared")["reason"] == "AwaitingOtherBuild";
    api.wait_for(OS_BUILD, annotation(&config, CURRENT_BUILD).unwrap(), waits).await?;
    site.builders.release("web");
    let newer = site.image("web").await?;
    assert_eq!(site.built(&newer).await?, "newer on rhel-9");
    assert_eq!((site.image("canary").await?, site.builders.started("canary")), (newer.clone(), 0));

    // A rebuild is of one pool alone.
    let before = site.build("web", "Succeeded").await?;
    site.rebuild("web").await?;
    assert_ne!(site.image("web").await?, newer);
    assert_eq!(name(&site.build("web", "Succeeded").await?), name(&before));
    assert_eq!((site.image("canary").await?, site.builders.started("web")), (newer, pods + 2));

    api.delete(OS_CONFIG, "canary").await?;
    api.wait_for(POOL, "canary", |pool| condition(pool, "ImageBuildDegraded").is_null()).await?;
    Ok(())
}

pub async fn an_override_beats_an_inherited_stream(site: &Site) -> Result<()> {
    let base = site.registry.push("os/own:1", &Image::buildable("home-made")?).await?;
    let config = machine_config("own", json!({"osImageURL": base}));
    site.rerender("own", site.api.apply(&config)).await?;
    // The Containerfile also tries to copy the builder's files, and to read its secrets.
    let content =
        format!("{}\nCOPY . /context\nRUN cat /run/osstream/*/* >/seen || :", containerfile("app"));
    site.request("own", &content, json!({})).await?;
    assert_eq!(site.built(&site.image("own").await?).await?, "app on home-made");
    Ok(())
}

pub async fn extensions_come_from_the_streams_extensions_image(site: &Site) -> Result<()> {
    let installed = async || -> Result<String> {
        let built = site.registry.contents(&site.image("rpms").await?, "amd64").await?;
        assert_eq!(built.file("etc/yum.repos.d/osstream-extensions.repo"), None);
        assert_eq!(built.file("run/osstream-extensions/rpms"), None);
        Ok(built.file("usr/share/rpm-ostree.log").unwrap_or_default().into())
    };
    let mut spec = json!({"extensions": ["usbguard"], "kernelType": "realtime"});
    site.rerender("rpms", site.api.apply(&machine_config("rpms", spec.clone()))).await?;
    site.request("rpms", "", json!({"containerFile": null})).await?;
    let log = installed().await?;
    assert!(log.starts_with("override remove kernel ") && log.contains("--install kernel-rt-core"));
    assert!(log.ends_with("install usbguard\nrpms of rhel-9\n"), "{log}");

    let newer = extensions_image("rhel-9", "newer rpms\n");
    spec["baseOSExtensionsContainerImage"] = site.registry.push("os/rpms:2", &newer).await?.into();
    site.rerender("rpms", site.api.apply(&machine_config("rpms", spec))).await?;
    assert!(installed().await?.ends_with("install usbguard\nnewer rpms\n"));
    Ok(())
}

pub async fn each_architecture_gets_its_own_containerfile(site: &Site) -> Result<()> {
    let entries = json!([
        {"content": containerfile("any")},
        {"containerfileArch": "ARM64", "content": containerfile("arm")},
    ]);
    site.builders.hold("mixed");
    site.request("mixed", "", json!({"containerFile": entries})).await?;
    for job in site.owns("mixed", JOB, 2).await? {
        let nodes = &job["spec"]["template"]["spec"]["nodeSelector"];
        assert_eq!(nodes["kubernetes.io/arch"].as_str(), name(&job).rsplit('-').next());
    }
    site.builders.release("mixed");
    let index = site.image("mixed").await?;
    for (architecture, expected) in [("amd64", "any on rhel-9\n"), ("arm64", "arm on rhel-9\n")] {
        let built = site.registry.contents(&index, architecture).await?;
        assert_eq!(
            (built.label("architecture"), built.file("built")),
            (architecture, Some(expected))
        );
    }
    Ok(())
}
