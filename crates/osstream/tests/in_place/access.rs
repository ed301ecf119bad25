//! What root on a node may read and write, as the real API server decides it.

use anyhow::{Result, ensure};
use osstream_lab::manifest::{self, RHEL_9, merged};
use osstream_lab::object::{label, text};
use osstream_lab::{Api, eventually, kind};
use serde_json::{Value, json};

use crate::fleet::{AGENT, CONFIG_NODE, Fleet, STATE, role};
use crate::installed::*;

fn refused<T>(answer: Result<T>, words: &str) -> Result<()> {
    let said = answer.err().map(|error| format!("{error:#}")).unwrap_or_default();
    ensure!(said.contains(words), "not refused with {words:?}: {said:?}");
    Ok(())
}

async fn write_progress(agent: &Api, node: &str) -> Result<Value> {
    let status = json!({"status": {"configVersion": {"desired": "any"}}});
    let object = merged(agent.get(CONFIG_NODE, node).await?, status);
    let request = http::Request::put(format!("{}/status", CONFIG_NODE.path(node)))
        .header("content-type", "application/json");
    Ok(agent.client().request(request.body(object.to_string().into_bytes())?).await?)
}

#[tokio::test]
async fn an_agent_writes_only_its_own_annotations_and_progress() -> Result<()> {
    let Cluster { plane, api } = Cluster::installed(&["--standalone"]).await?;
    for node in ["own", "other"] {
        api.create(&manifest::node(node, "", RHEL_9)).await?;
        let spec = json!({
            "node": {"name": node}, "pool": {"name": "worker"}, "configVersion": {"desired": "any"},
        });
        api.create(&object(UPSTREAM, "MachineConfigNode", node, spec)).await?;
    }
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let desired = "machineconfiguration.openshift.io/desiredConfig";
    api.patch(kind::NODE, "own", &annotate(desired, json!("any"))).await?;
    // The DaemonSet's pod, which its namespace must admit.
    let template = api.get(kind::DAEMON_SET, AGENT).await?["spec"]["template"].clone();
    let identity = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "own"},
        "metadata": {"namespace": "osstream-agent", "name": "agent"},
    });
    eventually("the pod", async || api.create(&merged(template.clone(), identity.clone())).await)
        .await?;

    let working = annotate(STATE, json!("Working"));
    let unbound = plane.service_account_kubeconfig("osstream-agent", "osstream-agent").await?;
    let unbound = Api::connect(&unbound).await?;
    eventually("the policy to hold", async || {
        refused(unbound.patch(kind::NODE, "own", &working).await, "bound to its pod or its Node")
    })
    .await?;

    for (kind, name) in [("Pod", "agent"), ("Node", "own")] {
        let agent = Api::connect(&plane.bound_kubeconfig(AGENT, kind, name).await?).await?;
        agent.patch(kind::NODE, "own", &annotate(STATE, json!(kind))).await?;
        eventually("its own progress", async || write_progress(&agent, "own").await).await?;
        refused(agent.patch(kind::NODE, "other", &working).await, "only its own Node")?;
        refused(write_progress(&agent, "other").await, "only its own Node")?;
        for patch in [
            annotate(desired, json!("another")),
            annotate(desired, json!(null)),
            annotate("machineconfiguration.openshift.io/lastAppliedDrain", json!("drain-any")),
            json!({"metadata": {"labels": {"node-role.kubernetes.io/master": ""}}}),
            json!({"metadata": {"finalizers": ["example.com/stay"]}}),
            json!({"spec": {"unschedulable": true}}),
        ] {
            refused(agent.patch(kind::NODE, "own", &patch).await, "only its own annotations")?;
        }
        refused(agent.patch_status(kind::NODE, "own", &json!({})).await, "cannot patch")?;
        refused(agent.patch(CONFIG_NODE, "own", &json!({})).await, "cannot patch")?;
        refused(agent.list(MACHINE_CONFIG, "").await, "cannot list")?;
    }
    Ok(())
}

#[tokio::test]
async fn root_on_a_node_reads_no_other_pools_config_and_joins_no_other_pool() -> Result<()> {
    const GROUP: &str = "machineconfiguration.openshift.io";
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    let mut configs = Vec::new();
    for (pool, node) in [("worker", "own"), ("master", "other"), ("infra", "third")] {
        fleet.add_pool(pool, "rhel-9", &[node]).await?;
        configs.push(api.get(POOL, pool).await?["spec"]["configuration"]["name"].take());
    }
    let [own, masters, infras] = [0, 1, 2].map(|at| text(&configs[at]));
    let plane = &fleet.cluster.plane;
    let agent = Api::connect(&plane.bound_kubeconfig(AGENT, "Node", "own").await?).await?;
    refused(agent.get(MACHINE_CONFIG, own).await, "cannot get")?;
    let token = async |account: &str| {
        let path = kind::SERVICE_ACCOUNT.path(&format!("osstream-agent/{account}"));
        agent.post(&format!("{path}/token"), &json!({"spec": {}})).await
    };
    token("node.own").await?;
    for account in ["node.other", "osstream-agent", "default"] {
        refused(token(account).await, "its own node's ServiceAccount")?;
    }

    // The kubelet may write any annotation of its Node.
    let kubelet = Api::connect(&plane.kubelet_kubeconfig("own", plane.url())?).await?;
    let forged = json!({"metadata": {"annotations": {
        format!("{GROUP}/desiredConfig"): masters, format!("{GROUP}/firstPivotConfig"): infras,
        "osstream.dev/pool-proof": "0".repeat(64),
    }}});
    kubelet.patch(kind::NODE, "own", &forged).await?;
    let is_corrected =
        |node: &Value| node["metadata"]["annotations"][format!("{GROUP}/desiredConfig")] == own;
    assert_eq!(label(&api.wait_for(kind::NODE, "own", is_corrected).await?, &role("infra")), None);
    let reader = plane.service_account_kubeconfig("osstream-agent", "node.own").await?;
    let reader = Api::connect(&reader).await?;
    reader.get(MACHINE_CONFIG, own).await?;
    for name in [masters, infras, "00-master", "00-worker"] {
        refused(reader.get(MACHINE_CONFIG, name).await, "cannot get")?;
    }
    refused(reader.list(MACHINE_CONFIG, "").await, "cannot list")
}
