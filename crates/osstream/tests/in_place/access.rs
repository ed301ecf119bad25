//! What an agent may write, as the real API server decides it.

use anyhow::{Result, ensure};
use osstream_lab::manifest::{self, RHEL_9, merged};
use osstream_lab::{Api, eventually, kind};
use serde_json::{Value, json};

use crate::fleet::{AGENT, CONFIG_NODE, STATE};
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
