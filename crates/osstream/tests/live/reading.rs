//! `status`, `plan` and `snapshot` on a live cluster, by a user who may only read.

use std::fs::File;
use std::io::read_to_string;

use anyhow::Result;
use flate2::read::MultiGzDecoder;
use osstream_lab::manifest::*;
use osstream_lab::object::{items, text};
use osstream_lab::{Options, kind};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn a_reader_sees_the_pools_and_gets_the_same_plan_live_and_from_a_snapshot() -> Result<()> {
    let options = Options { two_api_servers: true, ..Options::default() };
    let cluster = Cluster::start(options, &[node_pool("old", 2)], &shop()).await?;
    let read = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    cluster.management_plane().user_kubeconfig("reader", &read).await?;
    let run =
        async |line: &str| cluster.run(&format!("{line} --kubeconfig reader.kubeconfig")).await;
    // Not to be taken for a node of the hosted cluster's pool of the same name.
    cluster.management().create(&node("management-0", "old", RHEL_10)).await?;

    let status = run("status -o json").await?.exits(0).json()?;
    let pool = &status["pools"][0];
    let expected = json!({
        "kind": "NodePool", "namespace": "clusters", "name": "old",
        "desired": {"stream": "rhel-9", "source": "explicit"},
    });
    assert_eq!(&merged(pool.clone(), expected), pool);
    assert_eq!(pool["observed"], json!({"rhel-9": 2}));
    let in_pool = items(&status["nodes"]).filter(|node| node["pool"] == "old");
    let in_pool: Vec<_> = in_pool.map(|node| text(&node["name"])).collect();
    assert_eq!(in_pool, cluster.node_names("old").await?);

    let plan = "plan old --to rhel-10 -o json";
    for (max_unavailable, code, verdict) in [(1, 0, "ready"), (0, 1, "blocked")] {
        cluster.deploy(&[budget("db", max_unavailable)]).await?;
        let live = run(plan).await?.exits(code).json()?;
        assert_eq!(live["plans"][0]["verdict"], verdict);
        assert_eq!(blockers(&live).contains(&"budget-no-headroom"), verdict == "blocked");

        let file = format!("{verdict}.gz");
        run(&format!("snapshot {file}")).await?.exits(0);
        let saved = cluster.run(&format!("{plan} -f {file}")).await?.exits(code).json()?;
        assert_eq!(saved["plans"][0]["verdict"], verdict);
        assert_eq!(blockers(&saved), blockers(&live));
    }

    let secret = cluster.management().get(kind::SECRET, "clusters/demo-admin-kubeconfig").await?;
    let saved = File::open(cluster.management_plane().dir().join("ready.gz"))?;
    let saved = read_to_string(MultiGzDecoder::new(saved))?;
    assert!(saved.contains("NodePool"));
    assert!(!saved.contains(text(&secret["data"]["kubeconfig"])) && !saved.contains("client-key"));
    cluster.assert_only("old", RHEL_9).await?;
    cluster.assert_undisturbed().await
}

fn blockers(output: &Value) -> Vec<&str> {
    let findings = items(&output["plans"][0]["findings"]);
    findings.filter(|f| f["severity"] == "blocker").map(|f| text(&f["id"])).collect()
}
