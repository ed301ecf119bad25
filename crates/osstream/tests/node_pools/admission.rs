//! What the API server refuses by the CRD alone.

use anyhow::Result;
use osstream_lab::manifest::merged;
use serde_json::{Value, json};

use crate::harness::{Cluster, OWN, object};
use crate::pool::NODE_POOL;

#[tokio::test(flavor = "multi_thread")]
async fn the_crd_refuses_contradictions_and_downgrades() -> Result<()> {
    let cluster = Cluster::installed(&[]).await?;
    let pool = |name: &str, change: Value| {
        let spec =
            json!({"clusterName": "a", "version": "v1.34.0", "platform": {"type": "Docker"}});
        object(OWN, "NodePool", &format!("default/{name}"), merged(spec, change))
    };
    let surge =
        |value: Value| json!({"management": {"replace": {"rollingUpdate": {"maxSurge": value}}}});
    for (change, advice) in [
        (json!({"distributionVersion": "v4.17.0"}), "never both"),
        (json!({"version": null}), "never both"),
        (json!({"version": "1.34"}), "spec.version"),
        (json!({"distribution": "k3s"}), "goes with distributionVersion"),
        (json!({"replicas": 1, "autoScaling": {"min": 1, "max": 2}}), "not both"),
        (json!({"autoScaling": {"min": 3, "max": 2}}), "at least min"),
        (json!({"platform": {"type": "ClusterAPI"}}), "needs clusterAPI"),
        (json!({"pausedUntil": "tomorrow"}), "write true, false or a time"),
        (json!({"nodeLabels": {"a b": "c"}}), "a label's key"),
        (json!({"taints": [{"key": "a", "effect": "Never"}]}), "NoSchedule"),
        (surge(json!("many")), "maxSurge"),
        (surge(json!(-1)), "maxSurge"),
    ] {
        let error = cluster.api.apply(&pool("bad", change)).await.expect_err(advice);
        assert!(format!("{error:#}").contains(advice), "{error:#}");
    }
    assert!(cluster.api.apply(&pool(&"a".repeat(64), json!({}))).await.is_err());

    cluster.api.apply(&pool("a", surge(json!("50%")))).await?;
    let stream = |name: &str| json!({"osImageStream": {"name": name}});
    for (change, refusal) in [
        (stream("rhel-9"), None),
        (stream("rhel-10"), None),
        (stream("rhel-9"), Some("downgrade from rhel-10 to rhel-9 is not allowed")),
        (stream("centos-9"), None),
        (stream("stable"), None),
        (stream("my-os-13"), None),
        (stream("my-os-12"), Some("downgrade from my-os-13 to my-os-12")),
        (json!({"osImageStream": null}), Some("cannot be removed once set")),
        (json!({"clusterName": "b"}), Some("cannot be changed")),
        (json!({"arch": "arm64"}), Some("cannot be changed")),
        (json!({"management": {"upgradeType": "InPlace"}}), Some("cannot be changed")),
        (json!({"pausedUntil": "2030-01-31T06:00:00+01:00"}), None),
    ] {
        let answer = cluster.api.patch(NODE_POOL, "default/a", &json!({"spec": change})).await;
        match (answer, refusal) {
            (Err(error), Some(words)) => assert!(format!("{error:#}").contains(words), "{error:#}"),
            (answer, _) => assert_eq!(answer?.is_object(), refusal.is_none(), "{change}"),
        }
    }

    cluster.kubectl(&["scale", "osnp", "a", "--replicas=3"]).await?;
    let table = cluster.kubectl(&["get", "osnp", "--no-headers"]).await?;
    assert_eq!(table.split_whitespace().take(4).collect::<Vec<_>>(), ["a", "a", "Docker", "3"]);
    Ok(())
}
