//! A clone that does not come up stops the move before any cordon.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::{Crds, Fault, Options, eventually};
use serde_json::json;

use crate::cluster::*;

const DROP_STREAMS: &str = "
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: drop-streams}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [hypershift.openshift.io]
        apiVersions: ['*']
        operations: [CREATE]
        resources: [nodepools]
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: '[JSONPatch{op: \"remove\", path: \"/spec/osImageStream\"}]'}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: drop-streams}
spec: {policyName: drop-streams}
";

#[tokio::test]
async fn an_invalid_clone_or_one_without_nodes_or_stream_disturbs_nothing() -> Result<()> {
    let cluster = Cluster::usual().await?;
    let roll_back = async || {
        assert_eq!(cluster.cordoned().await?, NOTHING);
        cluster.run("rollback old").await?.exits(0);
        cluster.assert_only("old", RHEL_9).await
    };

    for (fault, condition) in [
        (Fault::InvalidMachineConfig, "ValidMachineConfig"),
        (Fault::InvalidPlatformImage, "ValidPlatformImage"),
    ] {
        cluster.hypershift.fail(CLONE, fault).await;
        cluster.run(MIGRATE).await?.exits(1).says(condition).says(fault.message());
        roll_back().await?;
    }

    cluster.hypershift.fail(CLONE, Fault::NodesNeverCome).await;
    cluster.run(&format!("{MIGRATE} --provision-timeout 3s")).await?.exits(1).says("0 of 2 nodes");
    roll_back().await?;
    cluster.assert_undisturbed().await?;

    // The schema has the field, so only reading the clone back can tell.
    cluster.hypershift.clear_fault(CLONE).await;
    cluster.management().apply_yaml(DROP_STREAMS).await?;
    eventually("the policy to take effect", async || {
        let path = "/apis/hypershift.openshift.io/v1beta1/namespaces/clusters/nodepools?dryRun=All";
        let stored = cluster.management().post(path, &node_pool("probe", 0)).await?;
        ensure!(stored["spec"]["osImageStream"].is_null());
        Ok(())
    })
    .await?;
    cluster.run(MIGRATE).await?.fails().says("osImageStream");
    cluster.assert_undisturbed().await
}

#[tokio::test]
async fn without_the_feature_gate_nothing_is_made() -> Result<()> {
    let options = Options { crds: Crds::WithoutStreams, ..Options::default() };
    let pool = merged(node_pool("old", 2), json!({"spec": {"osImageStream": null}}));
    let cluster = Cluster::start(options, &[pool], &shop()).await?;

    cluster.run("plan old --to rhel-10").await?.exits(1).says("OSStreams");
    cluster.run(MIGRATE).await?.exits(1).says("OSStreams");
    cluster.assert_only("old", RHEL_9).await?;
    cluster.assert_undisturbed().await
}
