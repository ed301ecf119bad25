//! What `osstream install` prints.

use anyhow::Result;
use osstream_lab::object::{items, name, text};
use osstream_lab::{ControlPlane, Parts, kind};
use serde_json::{Value, json};

use crate::harness::{Cluster, POOL, manifests, open_crd, osstream};

async fn objects(flags: &[&str]) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&manifests(flags).await?)?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

#[tokio::test]
async fn a_plain_install_cannot_touch_what_openshift_owns() -> Result<()> {
    let objects = objects(&[]).await?;
    let groups =
        of_kind(&objects, "CustomResourceDefinition").map(|crd| text(&crd["spec"]["group"]));
    assert_eq!(groups.collect::<Vec<_>>(), ["osstream.dev"; 6]);
    let policies: Vec<_> = of_kind(&objects, "ValidatingAdmissionPolicy").map(name).collect();
    assert_eq!(policies, ["osstream-migration-author", "osstream-migration-record"]);
    let is_bound = |role: &&Value| objects.iter().any(|o| o["roleRef"]["name"] == name(role));
    for rule in of_kind(&objects, "ClusterRole").filter(is_bound).flat_map(|r| items(&r["rules"])) {
        let only_reads = items(&rule["verbs"]).all(|v| ["get", "list", "watch"].contains(&text(v)));
        let ours = ["osstream.dev", "events.k8s.io"].contains(&text(&rule["apiGroups"][0]));
        assert!(only_reads || ours, "{rule}");
    }
    Ok(())
}

#[tokio::test]
async fn crds_only_leaves_out_everything_else() -> Result<()> {
    let mut objects = objects(&["--standalone", "--crds-only"]).await?;
    assert_eq!(objects.remove(0)["kind"], "ValidatingWebhookConfiguration");
    assert_eq!(of_kind(&objects, "CustomResourceDefinition").count(), objects.len());
    assert!(objects.iter().any(|crd| name(crd).starts_with("osimagestreams.")));
    Ok(())
}

#[tokio::test]
async fn names_that_look_like_other_yaml_stay_text() -> Result<()> {
    for namespace in ["no", "on", "1e3", "0123", "null"] {
        let yaml = manifests(&["--namespace", namespace, "--image", "r.example/o:1"]).await?;
        assert!(!yaml.contains(&format!("namespace: {namespace}\n")), "{namespace} is not quoted");
        assert!(yaml.contains("r.example/o:1"));
    }
    Ok(())
}

#[tokio::test]
async fn wrong_flags_print_nothing_to_apply() -> Result<()> {
    for (flags, advice) in [
        (&["--namespace", "Not_One"][..], "lower-case"),
        (&["--catalog-namespace", ""], "lower-case"),
        (&["--image", "https://r.example/osstream"], "leave out the scheme"),
        (&["--feature-gates", "Streams=false"], "only OSStreams"),
        (&["--uninstall", "--crds-only"], "cannot be used with"),
    ] {
        let output = osstream(&["install"]).args(flags).output().await?;
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{flags:?}");
        let said = String::from_utf8(output.stderr)?;
        assert!(said.contains(advice), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn standalone_fails_beside_the_machine_config_operator_and_replaces_nothing() -> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let cluster = Cluster { api: plane.api().clone(), plane };
    let theirs = cluster.api.apply(&open_crd(POOL, "MachineConfigPool", "Cluster")).await?;
    let group = "machineconfiguration.openshift.io";
    let rules =
        json!([{"apiGroups": [group], "resources": ["controllerconfigs"], "verbs": ["list"]}]);
    let account =
        "system:serviceaccount:openshift-machine-config-operator:machine-config-controller";
    cluster.plane.user_kubeconfig(account, &rules).await?;

    let refusal = cluster.install("apply", &["--standalone"]).await.unwrap_err().to_string();
    assert!(refusal.contains("not-for-clusters-with-the-machine-config-operator"), "{refusal}");
    let mut crds = cluster.api.list(kind::CRD, "").await?;
    crds.retain(|crd| crd["spec"]["group"] == group);
    assert_eq!(Vec::from_iter(crds.iter().map(|crd| &crd["spec"])), [&theirs["spec"]]);
    for kind in [kind::DAEMON_SET, kind::DEPLOYMENT] {
        assert!(cluster.api.list(kind, "").await?.is_empty());
    }
    // Admission policies are exempt from webhooks, so these must stand aside by themselves.
    let pool = json!({"apiVersion": POOL.api_version, "kind": "MachineConfigPool", "metadata": {"name": "a"}});
    for _ in 0..15 {
        cluster.api.create(&pool).await?;
        cluster.api.delete(POOL, "a").await?;
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    Ok(())
}
