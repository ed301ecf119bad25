//! `--check-images`, on a real registry.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::text;
use osstream_lab::registry::{Auth, Image, PASSWORD, Registry};
use serde_json::json;

use crate::dump::{Dump, file, findings, running, with_pod_spec};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn live_registries_tell_what_is_gone_too_old_or_for_another_architecture() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    let both = || Image::default().architectures(&["amd64", "arm64"]);
    registry.push("fine:1", &both().variable("JAVA_VERSION=25")).await?;
    registry.push("intel:1", &Image::default()).await?;
    registry
        .push("ledger:1", &both().variable("JAVA_VERSION=8u312").variable("KEY=hunter2"))
        .await?;
    let earlier = registry.push("moved:1", &both().variable("NODE_VERSION=18.20.0")).await?;
    registry.push("moved:1", &both()).await?;
    registry.push("pruned:2", &both()).await?;
    let apps =
        ["fine", "intel", "ledger", "moved", "pruned", "deleted"].into_iter().flat_map(|name| {
            let container = json!({
                "name": "main", "image": format!("{}/{name}:1", registry.host()),
                "resources": {"requests": {"memory": "64Mi"}, "limits": {"memory": "1Gi"}},
            });
            let app = with_pod_spec(deployment(name, 2), json!({"containers": [container]}));
            let mut app = running(app, &["old-1", "old-2"]);
            for pod in app.iter_mut().take(2).filter(|_| name == "moved") {
                pod["status"]["containerStatuses"] = json!([{"name": "main", "imageID": earlier}]);
            }
            app
        });
    let dump = Dump::of_group("Amazon Linux 2", &json!({"pool": "old"}), apps);
    let files = [
        registry.docker_config(),
        registry.ca_pem().into(),
        "spec: {arch: arm64}".into(),
        "{}".into(),
    ];
    let [(_a, auth), (_b, ca), (_c, patch), (_d, nobody)] = files.map(file);
    let plan = |more: &str| {
        let ran = dump.run(&format!("plan -l pool=old --to al2023 -o json --ca-file {ca} {more}"));
        let said = format!("{}{}", ran.stdout, ran.stderr);
        assert!(!said.contains("hunter2") && !said.contains(PASSWORD), "{said}");
        let found = findings(&ran).into_iter();
        let found = found
            .filter(|it| ["image-", "runtime-"].iter().any(|id| text(&it["id"]).starts_with(id)));
        let told = |it: serde_json::Value| {
            let objects = osstream_lab::object::items(&it["objects"]).map(|it| text(&it["name"]));
            format!("{} {}", text(&it["id"]), Vec::from_iter(objects).join(","))
        };
        std::collections::BTreeSet::from_iter(found.map(told))
    };

    front.take_log();
    assert_eq!(plan(&format!("--authfile {auth}")), [].into());
    assert_eq!(front.take_log().len(), 0);
    let expected = [
        "image-architecture intel",
        "image-gone deleted",
        "image-gone pruned",
        "image-moved moved",
        "runtime-ignores-limits ledger",
        "runtime-ignores-limits moved",
    ];
    let found = plan(&format!("--check-images --authfile {auth} --patch {patch}"));
    assert_eq!(found, expected.map(String::from).into());
    let found = plan(&format!("--check-images --authfile {nobody}"));
    assert_eq!(found, ["image-unchecked ".to_owned()].into());
    Ok(())
}
