//! Data in emptyDir and hostPath volumes, which does not move with its pod.

use std::sync::Arc;

use super::Loss;
use crate::checks::moving::{Pods, Workloads, by_workload, merged, waiver, with_pods};
use crate::checks::operators::LAST_REPLICA;
use crate::checks::platform::is_platform;
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Data, Name, ObjectRef, Pod, Snapshot};
use crate::placement::{PlacementInput, Turnover};
use crate::spec::{Plan, Work};
use crate::text::some_of;

static EMPTY_DIR: Rule = Rule {
    id: "empty-dir",
    severity: Severity::Blocker,
    title: "emptyDir data is deleted",
    meaning: "emptyDir and generic ephemeral volumes are deleted with their pod. A StatefulSet \
             without claims keeps its state there, so that is a blocker. It is a warning for other \
             workloads, for directories of logs, sockets or temporary files, for a pod marked safe \
             to evict, and for OpenShift's own workloads.",
    remedy: "Give it a volumeClaimTemplate, or copy the data out and accept the loss.",
};

pub(in crate::checks) static HOST_PATH: Rule = Rule {
    id: "host-path",
    severity: Severity::Blocker,
    title: "Data under a hostPath is lost with its machine",
    meaning: "The pods, which may be a DaemonSet's, can write to their node's disk, and their \
             replacements start on another node without that data. It is a warning where no \
             machine is deleted, for logs, sockets, plugins and the system's own directories, for \
             a pod marked safe to evict, and for OpenShift's own workloads.",
    remedy: "Copy or replicate the data, then accept the loss.",
};

/// These directories and everything below them belong to the system or a node agent, and are
/// recreated on a new node.
const SYSTEM_TREES: [&str; 24] = [
    "/boot",
    "/dev",
    "/etc",
    "/home/kubernetes",
    "/lib",
    "/lib64",
    "/opt/aws",
    "/opt/cni",
    "/proc",
    "/run",
    "/sys",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/share/ca-certificates",
    "/usr/src",
    "/var/amazon/efs",
    "/var/cache",
    "/var/lock",
    "/var/opt/cni",
    "/var/run",
];
/// These directories hold no data themselves, but their subdirectories may.
const SCRATCH_ROOTS: [&str; 3] = ["", "/tmp", "/var/tmp"];
/// A DaemonSet mounts these to reach the host.
const HOST_ROOTS: [&str; 6] = ["/home", "/opt", "/usr", "/usr/local", "/var", "/var/lib"];
/// What the kubelet and the runtimes keep in `/var/lib`.
const RUNTIMES: [&str; 6] = ["cni", "containerd", "containers", "crio", "docker", "kubelet"];
/// Prefixes of the directory names of network plugins, drivers and log shippers.
const AGENTS: [&str; 38] = [
    "alloy",
    "ama-",
    "amazon",
    "aws-",
    "azure",
    "eks",
    "gke",
    "google",
    "microsoft",
    "retina",
    "waagent",
    "antrea",
    "calico",
    "cilium",
    "datadog",
    "dbus",
    "elastic-agent",
    "filebeat",
    "fluent",
    "istio",
    "kube-",
    "kubelet",
    "metricbeat",
    "mountpoint-s3",
    "multus",
    "newrelic",
    "nvidia",
    "openvswitch",
    "otel",
    "ovn",
    "promtail",
    "splunk",
    "systemd",
    "tuned",
    "vector",
    "weave",
    "falco",
    "sysdig",
];
/// A directory of such a name holds no data, wherever it is.
const SCRATCH: [&str; 12] = [
    "bin",
    "cni",
    "crash",
    "device-plugins",
    "engine-binaries",
    "log",
    "logs",
    "plugins",
    "plugins_registry",
    "run",
    "socket",
    "sockets",
];
/// Path prefixes that always mean data: disks, their partitions, and Docker's volumes.
const DATA_STARTS: [&str; 7] = [
    "/dev/sd",
    "/dev/vd",
    "/dev/xvd",
    "/dev/nvme",
    "/dev/disk/by",
    "/dev/mapper/",
    "/var/lib/docker/volumes/",
];

pub(super) fn rules() -> [&'static Rule; 2] {
    [&EMPTY_DIR, &HOST_PATH]
}

fn holds_data(path: &str, is_daemon: bool) -> bool {
    let path = path.trim_end_matches('/');
    let is_below = |tree: &&str| {
        path.strip_prefix(*tree).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let state = path.strip_prefix("/var/lib/").and_then(|rest| rest.split('/').next());
    let is_scratch = |part: &str| {
        SCRATCH.contains(&part)
            || [".sock", ".socket", ".log", ".lock", "-logs"].iter().any(|it| part.ends_with(it))
    };
    let is_agents = |part: &str| AGENTS.iter().any(|agent| part.starts_with(agent));
    let is_system = SCRATCH_ROOTS.contains(&path)
        || SYSTEM_TREES.iter().any(is_below)
        || state.is_some_and(|name| RUNTIMES.contains(&name))
        // Kafka calls its data logs.
        || (path.split('/').any(is_scratch) && !path.contains("kafka"))
        || (is_daemon && (HOST_ROOTS.contains(&path) || path.split('/').any(is_agents)));
    !is_system || DATA_STARTS.iter().any(|start| path.starts_with(start))
}

fn may_lose_data(pod: &Pod) -> bool {
    let is_of_aks =
        || pod.labels.get("kubernetes.azure.com/managedby").is_some_and(|it| &**it == "aks");
    let is_safe = pod.safe_to_evict == Some(true)
        || is_platform(&pod.key.namespace)
        || (pod.is_daemon() && &*pod.key.namespace == "kube-system" && is_of_aks());
    !(is_safe || pod.terminating || pod.mirror || pod.is_finished())
}

/// The host paths that hold the pod's data. An operator that replicates it is judged by its replicas.
pub(in crate::checks) fn host_data(pod: &Pod) -> impl Iterator<Item = &Name> {
    let may_lose = match pod.operator.map_or(Data::AsDeclared, |operator| operator.data) {
        Data::AsDeclared => may_lose_data(pod),
        Data::OnHost(_) => !pod.terminating,
        Data::InClaims | Data::Replicated(_) => false,
    };
    pod.shape.host_paths.iter().filter(move |path| may_lose && holds_data(path, pod.is_daemon()))
}

/// Whether the node of this storage agent has a volume's last replica, or may have.
fn has_last_replica(seen: &Snapshot, plan: &Plan, pod: &Pod) -> bool {
    let Some((Data::Replicated(read), node)) =
        pod.operator.map(|it| it.data).zip(pod.node.as_ref())
    else {
        return false;
    };
    let is_accepted = |volume: &Name| {
        let claim = seen.volumes.get(volume).and_then(|it| it.claim.as_ref());
        let claim = claim.map(|claim| claim.of_kind("PersistentVolumeClaim"));
        let objects =
            [pod.subject(), ObjectRef::cluster_scoped("PersistentVolume", volume.clone())];
        plan.accepts(LAST_REPLICA.id, &Vec::from_iter(objects.into_iter().chain(claim)))
    };
    let is_safe = |node: &Name| seen.nodes.get(node).is_some_and(|it| !it.unschedulable);
    let replication = read(seen);
    let last =
        replication.nodes.iter().filter(|(_, all)| all.contains(node) && !all.iter().any(is_safe));
    last.map(|(volume, _)| volume).chain(&replication.unread).any(|volume| !is_accepted(volume))
}

pub(in crate::checks) fn deletes_machines(input: &PlacementInput, plan: &Plan) -> bool {
    !matches!(input.turnover, Turnover::InPlace { .. }) && !matches!(plan.work, Work::Drain(_))
}

fn pod_data(pod: &Pod) -> impl Iterator<Item = &Name> {
    let is_stateful =
        pod.workload().is_some_and(|it| &*it.kind == "StatefulSet") && pod.claims.is_empty();
    pod.shape
        .empty_dirs
        .iter()
        .filter(move |path| is_stateful && may_lose_data(pod) && holds_data(path, pod.is_daemon()))
}

/// The pod's data that a side-by-side move or a drain would lose, unless a waiver accepts that.
pub(crate) fn unaccepted_data(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<Loss> {
    let is_accepted =
        |rule: &Rule| !plan.watched || plan.accepts(rule.id, &[pod.subject(), pod.object()]);
    let deletes_machines = matches!(plan.work, Work::SideBySide(_))
        || plan.node_change() == Some(crate::spec::NodeChange::Deletion);
    if deletes_machines && host_data(pod).next().is_some() && !is_accepted(&HOST_PATH) {
        return Some((HOST_PATH.id, "its data under a hostPath would be deleted with the machine"));
    }
    if deletes_machines && plan.watched && pod.is_daemon() && has_last_replica(seen, plan, pod) {
        return Some((
            LAST_REPLICA.id,
            "a volume's last replica would be deleted with the machine",
        ));
    }
    (pod_data(pod).next().is_some() && !is_accepted(&EMPTY_DIR))
        .then_some((EMPTY_DIR.id, "its state is in an emptyDir"))
}

pub(crate) fn check(input: &PlacementInput, plan: &Plan, evicted: &Workloads) -> Vec<Finding> {
    let is_in_place = matches!(input.turnover, Turnover::InPlace { .. });
    let deletes_machines = deletes_machines(input, plan);
    let mut findings = Vec::new();
    let (mut scratch, mut left_behind) = (Vec::new(), Vec::new());
    let on_leaving = input.leaving.iter().flat_map(|node| input.snapshot.pods_on(node));
    let daemons =
        by_workload(on_leaving.filter(|pod| pod.is_daemon() && host_data(pod).next().is_some()));
    for (subject, pods) in evicted.iter().chain(&daemons) {
        let has = |holds: fn(&Pod) -> bool| {
            pods.iter().any(|pod| !pod.terminating && !pod.is_daemon() && holds(pod))
        };
        let lost = plan
            .watched
            .then(|| loss(&EMPTY_DIR, subject, pods, |pod| pod_data(pod).collect()))
            .flatten();
        let has_scratch =
            has(|pod| !(pod.shape.empty_dirs.is_empty() && pod.shape.ephemeral_volumes.is_empty()));
        scratch.extend((lost.is_none() && has_scratch).then_some(subject));
        findings.extend(lost);
        let lost = (plan.watched && deletes_machines)
            .then(|| loss(&HOST_PATH, subject, pods, |pod| host_data(pod).collect()))
            .flatten();
        let writes =
            !is_in_place && has(|pod| !pod.shape.host_paths.is_empty() && !pod.is_of_node());
        left_behind.extend((lost.is_none() && writes).then_some(subject));
        findings.extend(lost);
    }
    let warnings = [
        merged(
            &EMPTY_DIR,
            scratch,
            "emptyDir data will be deleted: ",
            "Copy out what is more than a cache.",
        ),
        merged(
            &HOST_PATH,
            left_behind,
            "hostPath data stays on the old nodes: ",
            "Copy out what must be kept.",
        ),
    ];
    findings.extend(warnings.into_iter().flatten().map(|it| it.with_severity(Severity::Warning)));
    findings
}

fn loss(
    rule: &'static Rule,
    subject: &ObjectRef,
    pods: &Pods,
    data: fn(&Pod) -> Vec<&Name>,
) -> Option<Finding> {
    let holders: Pods =
        pods.iter().copied().filter(|pod: &&Arc<Pod>| !data(pod).is_empty()).collect();
    let paths = some_of(data(holders.first()?));
    let message = match rule.id == HOST_PATH.id {
        true => format!(
            "{subject} keeps data under hostPath {paths}, which is deleted with the machines"
        ),
        false => {
            format!("{subject} has no claim, and its emptyDir {paths} is deleted with each pod")
        }
    };
    let fix = format!("copy or replicate the data, then add --accept {}", waiver(rule, subject));
    Some(rule.finding(message, fix).about(with_pods(subject, &holders)))
}

#[cfg(test)]
mod tests {
    use super::holds_data;

    #[test]
    fn data_is_told_from_what_the_system_and_its_agents_make_again() {
        let data = "/data /srv/vault /mnt/disk1/buckets /var/lib/rook /var/lib/longhorn/ /var/lib/mysql \
            /opt/minio /tmp/hostpath-provisioner /dev/sdb /data/kafka-logs /library /var/openebs journal \
            /var/lib/docker-registry /var/lib/kubecost /var/lib/docker/volumes/pg/_data /var/lib/kafka/logs";
        let none = "/ /tmp /dev /var/log/pods /run/xtables.lock /opt/cni/bin /etc/cni/net.d /lib/modules \
            /var/run/aws-node /var/lib/kubelet/plugins/ebs.csi.aws.com/ /var/lib/docker/containers \
            /var/amazon/efs /opt/app/logs /mnt/app-logs /srv/agent.sock /opt/mountpoint-s3-csi/bin";
        let of_agents = "/home /var/lib /var/fluent-bit/state /var/lib/vector /var/addon/splunk/otel_pos /usr/local/nvidia";
        for (paths, expected) in
            [(data, [true, true]), (none, [false, false]), (of_agents, [true, false])]
        {
            for path in paths.split_whitespace() {
                assert_eq!(
                    [false, true].map(|is_daemon| holds_data(path, is_daemon)),
                    expected,
                    "{path}"
                );
            }
        }
    }
}
