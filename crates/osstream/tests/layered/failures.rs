//! Builds that do not end well, and restarts.

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::object::{condition, key, name, text, uid};
use osstream_lab::registry::{Fault, Image, PASSWORD};
use serde_json::{Value, json};

use crate::harness::{NAMESPACE, Operator, message};
use crate::site::*;

async fn offered(site: &Site, pool: &str) -> Result<Value> {
    Ok(site.api.get(OS_CONFIG, pool).await?["status"]["currentImagePullSpec"].clone())
}

pub async fn a_containerfile_that_breaks_on_the_new_stream(site: &Site) -> Result<()> {
    let check =
        "RUN . /etc/os-release; [ $STREAM = rhel-9 ] || { echo no driver for $STREAM; exit 3; }";
    site.request("driver", check, json!({})).await?;
    let good = site.image("driver").await?;

    site.move_to("driver", "rhel-10").await?;
    let failed = site.build("driver", "Failed").await?;
    assert!(message(&failed, "Failed").contains("\nno driver for rhel-10\n"), "{failed}");
    let cause = site.degraded("driver", "BuildFailed").await?;
    assert!(cause.contains(name(&failed)) && cause.contains("no driver for rhel-10"), "{cause}");
    assert_eq!(offered(site, "driver").await?, good);
    assert_eq!(site.builders.started("driver"), 3, "one good build, and two tries of the next");
    site.owns("driver", kind::SECRET, 0).await?;
    site.owns("driver", JOB, 1).await?;

    site.request("driver", &format!("FROM {}", site.nine), json!({})).await?;
    assert!(site.degraded("driver", "InvalidInput").await?.contains("FROM configs AS final"));
    site.build("driver", "Failed").await?;

    site.request("driver", check, json!({})).await?;
    site.move_to("driver", "rhel-9").await?;
    assert_eq!(site.image("driver").await?, good);
    site.owns("driver", JOB, 0).await.map(drop)
}

pub async fn bad_secrets(site: &Site) -> Result<()> {
    let put = async |config: String| {
        let metadata = json!({"namespace": NAMESPACE, "name": "push"});
        let data = json!({".dockerconfigjson": config});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        site.api.apply(&secret).await
    };
    let own_secret = json!({"renderedImagePushSecret": {"name": "push"}});
    site.request("locked", &containerfile("locked"), own_secret).await?;
    let cause = site.degraded("locked", "InputMissing").await?;
    assert!(cause.ends_with(&format!("Secret {NAMESPACE}/push does not exist")), "{cause}");
    put(format!("password: {PASSWORD}")).await?;
    assert!(site.degraded("locked", "InvalidInput").await?.contains("not JSON"));
    assert_eq!(site.builders.started("locked"), 0);

    let wrong = json!({"username": "puller", "password": "expired-password"});
    put(json!({"auths": {site.registry.host(): wrong}}).to_string()).await?;
    let cause = site.degraded("locked", "BuildFailed").await?;
    assert!(cause.contains("authentication required"), "{cause}");

    put(site.registry.docker_config()).await?;
    assert_eq!(site.built(&site.image("locked").await?).await?, "locked on rhel-9");
    Ok(())
}

pub async fn a_full_registry(site: &Site) -> Result<()> {
    site.front.inject("/me/full/blobs/uploads", Fault::Status(507));
    let target = format!("{}/me/full:latest", site.registry.host());
    site.request("full", &containerfile("full"), json!({"renderedImagePushSpec": target})).await?;
    let cause = site.degraded("full", "BuildFailed").await?;
    assert!(cause.contains("507 Insufficient Storage"), "{cause}");
    assert!(offered(site, "full").await?.is_null());

    // Whoever may push puts an image of their own at the build's tag.
    site.front.heal();
    let failed = site.build("full", "Failed").await?;
    let (_, tag) = text(&failed["spec"]["renderedImagePushSpec"]).split_once('/').unwrap();
    let planted = site.registry.push(tag, &Image::bootc()).await?;
    site.api.delete(OS_BUILD, name(&failed)).await?;
    assert_ne!(site.image("full").await?, planted);
    assert_eq!(site.built(&site.image("full").await?).await?, "full on rhel-9");
    Ok(())
}

pub async fn deleted_and_superseded_builds(site: &Site) -> Result<()> {
    let api = &site.api;
    site.request("doomed", &containerfile("first"), json!({})).await?;
    let good = site.image("doomed").await?;
    // A finished MachineOSBuild that is deleted comes back with the same image.
    api.delete(OS_BUILD, name(&site.build("doomed", "Succeeded").await?)).await?;
    assert_eq!((site.image("doomed").await?, site.builders.started("doomed")), (good.clone(), 1));

    site.builders.hold("doomed");
    site.request("doomed", &containerfile("second"), json!({})).await?;
    site.build("doomed", "Building").await?;
    let job = &site.owns("doomed", JOB, 1).await?[0];
    site.cluster
        .kubectl(&["-n", &format!("{NAMESPACE}-builds"), "delete", "job", name(job)])
        .await?;
    assert!(site.degraded("doomed", "JobDeleted").await?.contains(&key(job)));
    site.build("doomed", "Interrupted").await?;

    site.rebuild("doomed").await?;
    let running = site.build("doomed", "Building").await?;
    site.degraded("doomed", "AsExpected").await?;
    api.wait_for(OS_CONFIG, "doomed", |c| condition(c, "Ready")["reason"] == "Building").await?;
    api.delete(OS_BUILD, name(&running)).await?;
    site.degraded("doomed", "BuildDeleted").await?;
    site.owns("doomed", JOB, 0).await?;

    let mut tries = Vec::new();
    for n in 0..6 {
        site.request("doomed", &containerfile(&format!("try {n}")), json!({})).await?;
        tries.push(site.build("doomed", "Building").await?);
        // Later ones may leave the history at once, if they were made in the same second.
        if let [first, _] = &tries[..] {
            let ended = api.get(OS_BUILD, name(first)).await?;
            assert_eq!(condition(&ended, "Interrupted")["reason"], "Superseded");
        }
    }
    site.owns("doomed", JOB, 1).await?;
    assert_eq!(offered(site, "doomed").await?, good);
    site.request("doomed", &containerfile("first"), json!({})).await?;
    assert_eq!(site.image("doomed").await?, good);
    site.owns("doomed", kind::POD, 0).await?;
    let builds = api.list(OS_BUILD, "").await?;
    assert_eq!(builds.iter().filter(|build| name(build).starts_with("doomed")).count(), 1 + 5);
    Ok(())
}

pub async fn an_evicted_builder_has_not_failed(site: &Site) -> Result<()> {
    site.builders.hold("moved");
    site.request("moved", &containerfile("moved"), json!({})).await?;
    site.started("moved", 1).await?;
    assert!(site.api.evict(&key(&site.owns("moved", kind::POD, 1).await?[0])).await?);
    site.started("moved", 2).await?;
    assert!(site.owns("moved", JOB, 1).await?[0]["status"]["failed"].is_null());
    site.builders.release("moved");
    site.image("moved").await.map(drop)
}

pub async fn a_restart_builds_only_what_is_missing(
    site: &Site,
    before: Operator,
) -> Result<Operator> {
    site.builders.hold("steady");
    site.request("steady", &containerfile("steady"), json!({})).await?;
    let running = site.build("steady", "Building").await?;
    let job = site.owns("steady", JOB, 1).await?.remove(0);
    site.started("steady", 1).await?;
    let (lost, started) = (site.image("own").await?, site.builders.started(""));

    site.finish(before).await?;
    site.registry.delete(&lost).await?;
    let operator = site.cluster.start_operator(&[]).await?;
    // A new image would reboot the pool, so it takes a request.
    assert!(site.degraded("own", "ImageNotFound").await?.contains(&lost));
    assert_eq!(site.builders.started(""), started);
    let digest = lost.rsplit('@').next().unwrap();
    let asked = site.front.take_log().into_iter().rfind(|it| it.path.ends_with(digest));
    assert_eq!(asked.unwrap().method, http::Method::HEAD);
    site.rebuild("own").await?;
    let replaced = |config: &Value| text(&config["status"]["currentImagePullSpec"]) != lost;
    site.api.wait_for(OS_CONFIG, "own", replaced).await?;
    assert_eq!(site.built(&site.image("own").await?).await?, "app on home-made");

    assert_eq!(uid(&site.owns("steady", JOB, 1).await?[0]), uid(&job));
    site.builders.release("steady");
    assert_eq!(uid(&site.build("steady", "Succeeded").await?), uid(&running));
    assert_eq!(site.builders.started(""), started + 1);
    Ok(operator)
}
