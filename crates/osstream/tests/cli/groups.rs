//! Groups of nodes and Karpenter's NodePools, from files.

use osstream_lab::manifest::*;
use osstream_lab::object::text;
use serde_json::{Value, json};

use crate::dump::{Dump, file, running, with_pod_spec};

const NODES: [&str; 2] = ["old-1", "old-2"];
const JAMMY: &str = "Ubuntu 22.04.5 LTS";

fn web(spec: Value) -> Vec<Value> {
    running(with_pod_spec(deployment("web", 2), spec), &NODES)
}

#[test]
fn status_finds_each_platforms_groups_and_says_when_support_ends() {
    for label in [
        "eks.amazonaws.com/nodegroup",
        "alpha.eksctl.io/nodegroup-name",
        "cloud.google.com/gke-nodepool",
        "kubernetes.azure.com/agentpool",
        "kops.k8s.io/instancegroup",
        "worker.gardener.cloud/pool",
    ] {
        let dump = Dump::of_group(JAMMY, &json!({label: "general"}), web(json!({})));
        let pool = dump.run("status -o json").json()["pools"][0].take();
        assert_eq!((text(&pool["name"]), &pool["nodeCount"]), ("general", &json!(2)), "{pool}");
        let table = dump.run("status").exits(0).stdout;
        assert!(table.contains("SUPPORT ENDS") && table.contains("2027-0"), "{table}");
        dump.run("plan general --to ubuntu-24.04").exits(0);
    }
}

#[test]
fn a_patch_tries_another_size_architecture_labels_and_taints() {
    let needs = json!({"cpu": "3"});
    let spec = json!({
        "nodeSelector": {"tier": "front", "kubernetes.io/arch": "amd64"},
        "containers": [{"name": "main", "resources": {"requests": needs}}],
    });
    let dump = Dump::of_group(JAMMY, &json!({"pool": "old", "tier": "front"}), web(spec));
    let plan = "plan -l pool=old --to ubuntu-24.04";
    let said = dump.run(plan).exits(0).stdout;
    assert!(
        said.contains("2 m6i.xlarge nodes in us-east-1a") && said.contains("tier=front"),
        "{said}"
    );
    for (spec, code, words) in [
        (json!({"replicas": 3}), 0, "3 m6i.xlarge nodes"),
        (json!({"replicas": 1}), 1, "apps/web"),
        (json!({"instanceType": "m6i.large"}), 1, "apps/web"),
        (json!({"arch": "arm64"}), 1, "kubernetes.io/arch"),
        (json!({"nodeLabels": {"tier": null}}), 1, "tier"),
        (json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}), 1, "gpu"),
        (json!({"size": 3}), 2, "replicas, instanceType"),
    ] {
        let (_kept, patch) = file(json!({"spec": spec}));
        let ran = dump.run(&format!("{plan} --patch {patch}")).exits(code);
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains(words), "{spec}: {said}");
    }
}

/// The NodePool `general`, whose class has this kind and spec.
fn karpenter(os: &str, (api_version, kind): (&str, &str), spec: Value) -> Dump {
    let group = api_version.split('/').next().unwrap();
    let labels = json!({
        "karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true",
        format!("{group}/{}", kind.to_lowercase()): "machines",
    });
    let own = json!({"nodeClassRef": {"group": group, "kind": kind, "name": "machines"}});
    let of = |kind, name, rest| {
        let metadata = json!({"name": name, "labels": labels});
        merged(json!({"apiVersion": "karpenter.sh/v1", "kind": kind, "metadata": metadata}), rest)
    };
    let claims =
        NODES.map(|it| of("NodeClaim", it, json!({"spec": own, "status": {"nodeName": it}})));
    let pool = of("NodePool", "general", json!({"spec": {"template": {"spec": own}}}));
    let class = of(kind, "machines", json!({"apiVersion": api_version, "spec": spec}));
    Dump::of_group(os, &labels, [web(json!({})), claims.into(), vec![pool, class]].concat())
}

fn ec2(spec: Value) -> Dump {
    let alias = json!({"amiSelectorTerms": [{"alias": "al2@v20250915"}]});
    karpenter("Amazon Linux 2", ("karpenter.k8s.aws/v1", "EC2NodeClass"), merged(alias, spec))
}

#[test]
fn a_node_class_is_copied_only_for_what_it_can_launch() {
    let aks = ("karpenter.azure.com/v1beta1", "AKSNodeClass");
    let aks = karpenter(JAMMY, aks, json!({"imageFamily": "Ubuntu2204"}));
    let (by_alias, by_id) = (ec2(json!({})), ec2(json!({"amiSelectorTerms": [{"id": "ami-1"}]})));
    for (dump, options, code, words) in [
        (&aks, "--to azurelinux-3", 0, "general-azurelinux-3"),
        (&aks, "--to al2023", 2, "ubuntu-24.04"),
        (&aks, "--image 202612", 2, "no field for an image"),
        (&by_alias, "--to al2023", 0, "image-unpinned"),
        (&by_alias, "--image al2023@v20261201", 0, "al2023"),
        (&by_alias, "--image al2@v20251120", 0, "al2@v20251120"),
        (&by_alias, "--to bottlerocket --image al2023@v20261201", 2, "not one of bottlerocket"),
        (&by_id, "--to al2023", 2, "add --image"),
        (&by_id, "--to al2023 --image ami-2", 0, "al2023"),
    ] {
        let ran = dump.run(&format!("plan general {options}")).exits(code);
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains(words), "{options}: {said}");
    }
}

#[test]
fn user_data_that_would_fail_blocks_until_a_patch_replaces_it() {
    let dump =
        ec2(json!({"userData": "#!/bin/bash\nexport TOKEN=hunter2\n/etc/eks/bootstrap.sh demo"}));
    let (_kept, patch) = file(json!({"spec": {"userData": null}}));
    dump.run(&format!("plan general --to al2023 --patch {patch}")).exits(0);
    let said = dump.run("plan general --to al2023").exits(1).stdout;
    assert!(said.contains("/etc/eks/bootstrap.sh") && !said.contains("hunter2"), "{said}");
}
