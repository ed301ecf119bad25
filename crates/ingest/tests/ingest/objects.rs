//! Every kind but pods.

use osstream_core::model::{Key, Snapshot, Taint, Workload};

use crate::support::{names, read};

fn object(kind: &str, rest: &str) -> Snapshot {
    let metadata = if rest.contains("metadata") { "" } else { "metadata: {name: a}, " };
    read(&format!("{{kind: {kind}, {metadata}{rest}}}"))
}

fn workload(kind: &str, rest: &str) -> Workload {
    Workload::clone(object(kind, rest).workloads.values().next().unwrap())
}

#[test]
fn a_job_wants_what_its_parallelism_and_completions_allow() {
    for (job, replicas) in [
        ("spec: {}", 1),
        ("spec: {parallelism: 4, completions: 10}, status: {succeeded: 8}", 2),
        ("spec: {parallelism: 4}, status: {succeeded: 1}", 0),
        ("spec: {suspend: true}", 0),
        ("status: {conditions: [{type: Failed, status: 'True'}]}", 0),
    ] {
        assert_eq!(workload("Job", job).replicas, replicas, "{job}");
    }
    assert_eq!(workload("Job", "status: {failed: 2}").job.unwrap().retries_left, 4);
    assert!(workload("Job", "spec: {backoffLimitPerIndex: 0}").job.unwrap().retries_left > 1000);
}

#[test]
fn the_first_failure_rule_that_matches_an_eviction_decides() {
    let on_disruption =
        |action| format!("{{action: {action}, onPodConditions: [{{type: DisruptionTarget}}]}}");
    let on_exit = |action, operator, codes| {
        format!("{{action: {action}, onExitCodes: {{operator: {operator}, values: [{codes}]}}}}")
    };
    let ignore = on_disruption("Ignore");
    for (rules, ignores, fails) in [
        (ignore.clone(), true, false),
        (on_disruption("FailIndex"), false, true),
        (format!("{}, {ignore}", on_disruption("Count")), false, false),
        (format!("{}, {ignore}", on_exit("FailJob", "In", "42")), true, false),
        (format!("{}, {ignore}", on_exit("FailJob", "NotIn", "1")), false, true),
        (on_exit("Ignore", "In", "143"), false, false),
        (on_exit("Ignore", "In", "137, 143"), true, false),
    ] {
        let job = workload("Job", &format!("spec: {{podFailurePolicy: {{rules: [{rules}]}}}}"))
            .job
            .unwrap();
        assert_eq!((job.ignores_disruption, job.fails_on_disruption), (ignores, fails), "{rules}");
    }
}

#[test]
fn controllers_add_their_defaults() {
    let template = "template: {spec: {containers: [{}]}}";
    let daemon = workload("DaemonSet", &format!("spec: {{{template}}}"));
    assert!(daemon.template.unwrap().shape.tolerates(&Taint::cordon()));
    assert_eq!(
        workload("ReplicaSet", &format!("spec: {{replicas: 0, {template}}}")).template,
        None
    );
    assert!(workload("StatefulSet", "spec: {}").ordered);
    assert!(!workload("StatefulSet", "spec: {podManagementPolicy: Parallel}").ordered);
}

#[test]
fn a_deployments_strategy_says_how_many_extra_pods_it_may_have() {
    for (strategy, extra_pods) in [
        ("", 3),
        ("type: Recreate", 0),
        ("rollingUpdate: {maxSurge: 0}", 0),
        ("rollingUpdate: {maxSurge: 0%}", 0),
        ("rollingUpdate: {maxSurge: 1%}", 1),
        ("rollingUpdate: {maxSurge: 4, maxUnavailable: 0}", 4),
    ] {
        let spec = format!("spec: {{replicas: 10, strategy: {{{strategy}}}}}");
        assert_eq!(workload("Deployment", &spec).extra_pods(), extra_pods, "{strategy}");
    }
    let selector = workload("Deployment", "spec: {selector: {matchLabels: {app: web}}}").selector;
    assert_eq!(selector.unwrap().to_string(), "app=web");
    assert_eq!(workload("ReplicationController", "spec: {selector: {app: web}}").selector, None);
}

#[test]
fn a_budgets_selector_and_status_count_only_when_they_should() {
    let budget = |rest: &str| object("PodDisruptionBudget", rest).budgets().next().unwrap().clone();
    assert_eq!(budget("spec: {minAvailable: 1}").selector, None);
    assert!(budget("apiVersion: policy/v1, spec: {selector: {}}").selector.is_some());
    assert_eq!(budget("apiVersion: policy/v1beta1, spec: {selector: {}}").selector, None);
    assert_eq!(
        budget("spec: {maxUnavailable: 25%}").limit.unwrap().to_string(),
        "maxUnavailable 25%"
    );

    assert_eq!(budget("spec: {minAvailable: 3.0}").limit.unwrap().to_string(), "minAvailable 3");

    let status = |status: &str| {
        budget(&format!("metadata: {{name: a, generation: 2}}, status: {{{status}}}")).status
    };
    assert_eq!(status("observedGeneration: 1, disruptionsAllowed: 1"), None);
    assert_eq!(
        status("observedGeneration: 2, disruptionsAllowed: 1").unwrap().disruptions_allowed,
        1
    );
    assert!(
        status("conditions: [{type: DisruptionAllowed, reason: SyncFailed}]").unwrap().sync_failed
    );
}

#[test]
fn a_node_knows_who_set_its_labels_and_who_cordoned_it() {
    let cluster = object(
        "Node",
        "metadata: {name: a, labels: {disk: ssd, fast: true}, annotations: {osstream.dev/cordoned-by: m}, \
         managedFields: [{manager: kubectl-label, fieldsV1: {'f:metadata': {'f:labels': {.: {}, 'f:disk': {}}}}}]}, \
         status: {allocatable: {cpu: 3.5, memory: 1Ki}}",
    );
    let node = &cluster.nodes["a"];
    assert_eq!(node.label_managers, [("disk", "kubectl-label")].into_iter().collect());
    assert_eq!(node.labels, [("disk", "ssd"), ("fast", "true")].into_iter().collect());
    assert_eq!(node.cordoned_by.as_deref(), Some("m"));
    assert_eq!((node.allocatable.get("cpu"), node.allocatable.get("memory")), (3500, 1024));
}

#[test]
fn a_volume_has_a_claim_only_while_it_is_bound() {
    for (phase, claim) in [("Bound", Some(Key::new("apps", "data"))), ("Released", None)] {
        let spec =
            "spec: {claimRef: {namespace: apps, name: data}, awsElasticBlockStore: {volumeID: v}}";
        let cluster = object("PersistentVolume", &format!("{spec}, status: {{phase: {phase}}}"));
        assert_eq!(cluster.volumes["a"].claim, claim);
        assert_eq!(cluster.volumes["a"].driver.as_deref(), Some("ebs.csi.aws.com"));
    }
}

#[test]
fn the_install_version_is_the_earliest_that_completed() {
    let history = "status: {history: [{state: Completed, version: 5.0.0}, \
                   {state: Completed, version: 4.22.1}, {state: Partial, version: 4.22.0}]}";
    let version = object("ClusterVersion", history).cluster_version.unwrap();
    assert_eq!(version.install_version.as_deref(), Some("4.22.1"));
}

#[test]
fn the_node_pool_schema_says_which_streams_it_admits() {
    let gated = "osImageStream: {properties: {name: {enum: [rhel-9, rhel-10]}}}";
    for (fields, streams) in [(gated, names(&["rhel-9", "rhel-10"])), ("replicas: {}", vec![])] {
        let crd = format!(
            "metadata: {{name: nodepools.hypershift.openshift.io}}, spec: {{versions: [{{storage: true, \
             schema: {{openAPIV3Schema: {{properties: {{spec: {{properties: {{{fields}}}}}}}}}}}}}]}}"
        );
        assert_eq!(
            object("CustomResourceDefinition", &crd).node_pool_streams.unwrap()[..],
            streams
        );
    }
}
