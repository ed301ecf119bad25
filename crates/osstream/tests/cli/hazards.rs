//! What breaks when a workload's host changes its OS, and what a platform's own agents survive.

use osstream_lab::manifest::*;
use osstream_lab::object::text;
use serde_json::{Value, json};

use crate::dump::{Dump, running, with_pod_spec};

const AL2: &str = "Amazon Linux 2";
const JAMMY: &str = "Ubuntu 22.04.5 LTS";
const MARINER: &str = "CBL-Mariner/Linux";
const NODES: [&str; 2] = ["old-1", "old-2"];

fn runs(image: &str, command: &str) -> Value {
    let limits = json!({"limits": {"memory": "1Gi"}});
    let command: Vec<_> = command.split_whitespace().collect();
    json!({"containers": [{"name": "main", "image": image, "command": command, "resources": limits}]})
}

fn mounts(paths: &[(&str, &str)]) -> Value {
    let name = |at| format!("host-{at}");
    let volumes = paths.iter().enumerate();
    let volumes =
        volumes.map(|(at, it)| json!({"name": name(at), "hostPath": {"path": it.0, "type": it.1}}));
    let mounts =
        (0..paths.len()).map(|at| json!({"name": name(at), "mountPath": format!("/{at}")}));
    json!({
        "volumes": Vec::from_iter(volumes),
        "containers": [{"name": "main", "image": "images.invalid/agent:1", "volumeMounts": Vec::from_iter(mounts)}],
    })
}

#[test]
fn each_sign_counts_only_where_the_change_of_os_makes_it_matter() {
    let on_host = merged(runs("tool:1", "ip link show eth0"), json!({"hostNetwork": true}));
    let armored = json!({"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}});
    let of_v1 = || mounts(&[("/sys/fs/cgroup/memory", "Directory")]);
    #[rustfmt::skip]
    let cases = [
        (AL2, "al2023", of_v1(), "blocker cgroup-v1-files"),
        (JAMMY, "ubuntu-24.04", of_v1(), ""),
        (AL2, "al2023", mounts(&[("/sys/fs/cgroup", "Directory")]), ""),
        (AL2, "al2023", runs("openjdk:8u312-jre", "java -jar a.jar"), "blocker runtime-ignores-limits"),
        (AL2, "al2023", runs("openjdk:8u312-jre", "java -Xmx512m"), ""),
        (AL2, "al2023", runs("eclipse-temurin:25.0.1_8-jre", "java"), ""),
        (AL2, "al2023", runs("node:18.20", ""), "warning runtime-ignores-limits"),
        (AL2, "al2023", runs("node:22", ""), ""),
        (AL2, "al2023", runs("amazon-k8s-cni:v1.15.1", ""), "blocker host-network"),
        (AL2, "al2023", runs("amazon-k8s-cni:v1.19.0", ""), ""),
        (AL2, "al2023", on_host, "warning host-network"),
        (AL2, "al2023", runs("tool:1", "ip link show eth0"), ""),
        (AL2, "al2023", mounts(&[("/var/run/docker.sock", "Socket")]), "blocker host-files"),
        (AL2, "bottlerocket", runs("tool:1", "nsenter -t 1 -m bash"), "blocker host-files"),
        (AL2, "bottlerocket", json!({"hostUsers": false}), "blocker host-sandboxing"),
        (JAMMY, "bottlerocket", armored, "blocker host-sandboxing"),
        (JAMMY, "cos", mounts(&[("/usr/local/bin", "DirectoryOrCreate")]), "blocker host-files"),
        (JAMMY, "ubuntu-24.04", runs("moby/buildkit:rootless", ""), "warning host-sandboxing"),
        (JAMMY, "ubuntu-24.04", runs("moby/buildkit:v0.20", ""), ""),
        (MARINER, "azurelinux-3", mounts(&[("/run/containerd/containerd.sock", "")]), "warning containerd-2"),
        (JAMMY, "plan9-4", json!({}), "unchecked stream-hazards-unknown"),
    ];
    let ids = "cgroup-v1-files runtime-ignores-limits host-network host-files host-sandboxing containerd-2 stream-hazards-unknown";
    for (from, to, spec, expected) in cases {
        let app = running(with_pod_spec(deployment("app", 2), spec.clone()), &NODES);
        let found = Dump::of_group(from, &json!({"pool": "old"}), app)
            .findings(&format!("plan -l pool=old --to {to}"));
        let found = found.iter().filter(|it| ids.split(' ').any(|id| it["id"] == id));
        let found = found.map(|it| format!("{} {}", text(&it["severity"]), text(&it["id"])));
        assert_eq!(Vec::from_iter(found).join(", "), expected, "{from} to {to}: {spec}");
    }
}

#[test]
fn a_drain_onto_another_os_has_its_hazards() {
    let java = with_pod_spec(deployment("app", 2), runs("openjdk:8u312-jre", "java"));
    for (os, code) in [("Amazon Linux 2023.9.20251110", 1), (AL2, 0)] {
        let others = ["new-1", "new-2"].map(|name| node(name, "new", os));
        let objects = running(java.clone(), &NODES).into_iter().chain(others);
        let dump = Dump::of_group(AL2, &json!({"pool": "old"}), objects);
        let said = dump.run("drain -l pool=old --dry-run").exits(code).stdout;
        assert_eq!(said.contains("Java 8 update 312"), code == 1, "{said}");
    }
}

/// The agents are imitations, with the host paths that each provider's are known for.
#[test]
fn a_platforms_own_agents_block_nothing() {
    const CREATED: &str = "DirectoryOrCreate";
    let proxy = [("/var/log", ""), ("/run/xtables.lock", "FileOrCreate"), ("/lib/modules", "")];
    let csi = [
        ("/var/lib/kubelet", "Directory"),
        ("/var/lib/kubelet/plugins/csi", CREATED),
        ("/dev", "Directory"),
    ];
    #[rustfmt::skip]
    let platforms = [
        ("eks.amazonaws.com/nodegroup", AL2, ["al2023", "bottlerocket"], vec![
            ("/opt/cni/bin", ""), ("/etc/cni/net.d", ""), ("/var/log/aws-routed-eni", CREATED),
            ("/var/run/aws-node", CREATED), ("/sys/fs/bpf", ""),
        ]),
        ("cloud.google.com/gke-nodepool", JAMMY, ["cos", "ubuntu-24.04"], vec![
            ("/home/kubernetes/bin", CREATED), ("/var/lib/docker/containers", ""), ("/etc/ssl/certs", "Directory"),
            ("/var/run/google-fluentbit/pos-files", ""), ("/etc/udev", "Directory"), ("/lib/udev", "Directory"),
            ("/run/udev", "Directory"), ("/sys", "Directory"),
        ]),
        ("kubernetes.azure.com/agentpool", JAMMY, ["ubuntu-24.04", "azurelinux-3"], vec![
            ("/etc/kubernetes/", CREATED), ("/var/lib/azure-network", CREATED), ("/opt/cni/bin", "Directory"),
            ("/var/run/azure-vnet", CREATED), ("/var/lib/blobfuse", CREATED), ("/mnt", ""), ("/usr", ""), ("/opt", ""),
            ("/sys/bus/scsi/devices", "Directory"), ("/sys/class/", "Directory"),
        ]),
    ];
    let in_system = |workload: Value| {
        let is_aks = workload.to_string().contains("azure");
        let labels = json!({"kubernetes.azure.com/managedby": is_aks.then_some("aks")});
        let metadata = json!({"metadata": {"namespace": "kube-system", "labels": labels}});
        running(workload, &NODES).into_iter().map(move |it| merged(it, metadata.clone()))
    };
    for (label, os, targets, own) in platforms {
        let agents = [("kube-proxy", &proxy[..]), ("csi-node", &csi), ("network", &own)];
        let agents = agents.map(|(name, paths)| with_pod_spec(daemon_set(name), mounts(paths)));
        let system = agents.into_iter().chain([deployment("coredns", 2)]).flat_map(in_system);
        let dump = Dump::of_group(os, &json!({label: "old"}), system);
        for to in targets {
            dump.run(&format!("plan old --to {to}")).exits(0);
        }
    }
}
