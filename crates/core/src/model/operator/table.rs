//! The operators that osstream knows. Each entry names the file of that operator's source that it
//! was checked against. The first entry that matches a pod applies.

use super::{Advice, AppOperator, Belonging, Data, Eviction, LastReplica, PodRole, Replication};
use crate::model::{Ailment, Excerpt, ExcerptKind, Pod, Snapshot, labels};

pub(super) const LET_IT_FINISH: &str =
    "let it finish: add --wait-for-jobs, with as long as it may take";

const PLAIN: AppOperator = AppOperator {
    name: "",
    runs: |_| false,
    role: PodRole::Server,
    on_eviction: |_, _| Eviction::Plain,
    kinds: &[],
    needs_kinds: false,
    belongs_to: Belonging::Owner,
    frees_budget: None,
    data: Data::AsDeclared,
};

pub(super) static OPERATORS: [AppOperator; 19] = [
    // cloudnative-pg: internal/controller/replicas.go, pkg/specs/poddisruptionbudget.go
    AppOperator {
        name: "CloudNativePG",
        runs: |pod| is_owned_by(pod, "postgresql.cnpg.io", "Cluster"),
        on_eviction: cloudnative_pg,
        kinds: &[ExcerptKind {
            ailment: postgres_ailment,
            ..ExcerptKind::new(
                "postgresql.cnpg.io/v1",
                "Cluster",
                "clusters",
                &["spec.instances", "status.readyInstances", "status.phase"],
            )
        }],
        frees_budget: Some("it opens once every instance is ready"),
        ..PLAIN
    },
    // postgres-operator: pkg/controller/node.go, MigrateMasterPod in pkg/cluster/pod.go
    AppOperator {
        name: "Zalando's Postgres operator",
        runs: |pod| has(pod, "application", "spilo"),
        on_eviction: zalando,
        frees_budget: Some("it moves the master off a cordoned node once a replica is ready"),
        ..PLAIN
    },
    // strimzi/drain-cleaner: ValidatingWebhook.java
    AppOperator {
        name: "Strimzi",
        runs: |pod| is_owned_by(pod, "core.strimzi.io", "StrimziPodSet"),
        on_eviction: strimzi,
        kinds: &[ExcerptKind {
            ailment: |kafka| unless(kafka, READY, &["True"], &[]),
            ..ExcerptKind::new("kafka.strimzi.io/v1", "Kafka", "kafkas", &[READY])
        }],
        belongs_to: Belonging::Label("strimzi.io/cluster"),
        frees_budget: Some(
            "get every broker ready. With maxUnavailable 0 in the Kafka's \
             template.podDisruptionBudget, install the Strimzi Drain Cleaner",
        ),
        ..PLAIN
    },
    // kubevirt: pkg/virt-api/webhooks/validating-webhook/admitters/pod-eviction-admitter.go
    AppOperator {
        name: "KubeVirt",
        runs: |pod| is_owned_by(pod, "kubevirt.io", "VirtualMachineInstance"),
        on_eviction: kubevirt,
        kinds: &[ExcerptKind::new(
            "kubevirt.io/v1",
            "VirtualMachineInstance",
            "virtualmachineinstances",
            &["spec.evictionStrategy", MIGRATABLE, WHY_NOT_MIGRATABLE],
        )],
        needs_kinds: true,
        frees_budget: Some("it opens when the live migration has ended"),
        data: Data::InClaims,
        ..PLAIN
    },
    // It holds a hot-plugged disk, and goes with its virtual machine.
    AppOperator {
        name: "KubeVirt",
        runs: |pod| is_owned_by(pod, "", "Pod") && has(pod, "kubevirt.io", "hotplug-disk"),
        role: PodRole::OfNode,
        ..PLAIN
    },
    // longhorn-manager: syncInstanceManagerPDB in controller/instance_manager_controller.go
    AppOperator {
        runs: |pod| {
            ["InstanceManager", "BackingImageManager"]
                .iter()
                .any(|it| is_owned_by(pod, "longhorn.io", it))
        },
        role: PodRole::OfNode,
        on_eviction: |_, _| Eviction::BudgetOpens,
        frees_budget: Some(
            "it is deleted once no volume is attached to that node, and each volume with a \
             replica there has a sound one on a schedulable node",
        ),
        ..LONGHORN
    },
    AppOperator { runs: |pod| pod.is_daemon() && has(pod, "app", "longhorn-manager"), ..LONGHORN },
    AppOperator {
        name: "Longhorn",
        runs: |pod| is_owned_by(pod, "longhorn.io", "ShareManager"),
        data: Data::InClaims,
        ..PLAIN
    },
    // rook: pkg/operator/ceph/disruption/clusterdisruption/osd.go, cluster/osd/spec.go
    AppOperator {
        runs: |pod| has(pod, "app", "rook-ceph-osd") && is_pinned(pod),
        role: PodRole::OfNode,
        on_eviction: |_, _| Eviction::BudgetOpens,
        data: Data::OnHost(
            "add OSDs on nodes that stay, then mark each of these out, wait for Ceph to \
             rebalance and purge it, one node at a time; or update the nodes in place",
        ),
        ..ROOK
    },
    AppOperator {
        runs: |pod| has(pod, "app", "rook-ceph-mon") && is_pinned(pod),
        role: PodRole::OfNode,
        data: Data::OnHost(
            "have Rook fail the monitors over to nodes that stay, one at a time and each with \
             quorum restored; or update the nodes in place",
        ),
        ..ROOK
    },
    AppOperator {
        runs: |pod| has(pod, "app", "rook-ceph-osd") || has(pod, "app", "rook-ceph-mon"),
        ..ROOK
    },
    // rook: pkg/operator/ceph/cluster/nodedaemon
    AppOperator {
        name: "Rook",
        runs: |pod| {
            has(pod, "app", "rook-ceph-crashcollector") || has(pod, "app", "rook-ceph-exporter")
        },
        role: PodRole::OfNode,
        data: Data::InClaims,
        ..PLAIN
    },
    // cloud-on-k8s: pkg/controller/elasticsearch/pdb
    AppOperator {
        name: "ECK",
        runs: |pod| has(pod, "common.k8s.elastic.co/type", "elasticsearch"),
        kinds: &[ExcerptKind {
            ailment: |it| unless(it, "status.health", &["green"], &["red"]),
            ..ExcerptKind::new(
                "elasticsearch.k8s.elastic.co/v1",
                "Elasticsearch",
                "elasticsearches",
                &["status.health"],
            )
        }],
        belongs_to: Belonging::Label("elasticsearch.k8s.elastic.co/cluster-name"),
        frees_budget: Some(
            "it opens while the cluster is green, and has more than one master, data and ingest \
             node. The Elasticsearch's spec.podDisruptionBudget replaces it",
        ),
        ..PLAIN
    },
    // operator-lifecycle-manager: pkg/controller/registry/reconciler
    AppOperator {
        name: "OLM",
        runs: |pod| is_owned_by(pod, "operators.coreos.com", "CatalogSource"),
        role: PodRole::Redundant,
        ..PLAIN
    },
    // tektoncd/pipeline: pkg/reconciler/taskrun/taskrun.go
    AppOperator {
        name: "Tekton",
        runs: |pod| is_owned_by(pod, "tekton.dev", "TaskRun"),
        role: PodRole::Task,
        on_eviction: tekton,
        kinds: &[ExcerptKind::new(
            "tekton.dev/v1",
            "TaskRun",
            "taskruns",
            &["spec.retries", "status.retriesStatus"],
        )],
        ..PLAIN
    },
    // spark-operator: pkg/common/spark.go. The driver owns its executors, and replaces them.
    AppOperator {
        name: "Spark",
        runs: |pod| has(pod, "spark-role", "executor"),
        role: PodRole::Task,
        on_eviction: |_, _| Eviction::Retried,
        ..PLAIN
    },
    AppOperator {
        name: "Spark",
        runs: |pod| pod.owner.is_some() && has(pod, "spark-role", "driver"),
        role: PodRole::Task,
        on_eviction: |_, _| ends("the application fails with its driver", LET_IT_FINISH),
        ..PLAIN
    },
    // argo-workflows: podReconciliation in workflow/controller/operator.go
    AppOperator {
        name: "Argo Workflows",
        runs: |pod| is_owned_by(pod, "argoproj.io", "Workflow"),
        role: PodRole::Task,
        on_eviction: |_, _| {
            ends("the step ends in Error, unless a retryStrategy covers errors", LET_IT_FINISH)
        },
        ..PLAIN
    },
    // argo-rollouts: pkg/apis/rollouts/v1alpha1/types.go. Its ReplicaSets replace their own pods.
    AppOperator {
        name: "Argo Rollouts",
        runs: |pod| pod.labels.get("rollouts-pod-template-hash").is_some(),
        ..PLAIN
    },
];

const LONGHORN: AppOperator = AppOperator {
    name: "Longhorn",
    kinds: &[
        ExcerptKind {
            ailment: |volume| unless(volume, "status.robustness", &["healthy", "unknown"], &[]),
            ..ExcerptKind::new("longhorn.io/v1beta2", "Volume", "volumes", &["status.robustness"])
        },
        ExcerptKind::new(
            "longhorn.io/v1beta2",
            "Replica",
            "replicas",
            &["spec.volumeName", "spec.nodeID", "spec.healthyAt", "spec.failedAt"],
        ),
        ExcerptKind {
            only: Some("node-drain-policy"),
            ..ExcerptKind::new("longhorn.io/v1beta2", "Setting", "settings", &["value"])
        },
    ],
    belongs_to: Belonging::Namespace,
    data: Data::Replicated(longhorn),
    ..PLAIN
};

const ROOK: AppOperator = AppOperator {
    name: "Rook",
    role: PodRole::Redundant,
    kinds: &[ExcerptKind {
        ailment: |it| unless(it, "status.ceph.health", &["HEALTH_OK"], &["HEALTH_ERR"]),
        ..ExcerptKind::new(
            "ceph.rook.io/v1",
            "CephCluster",
            "cephclusters",
            &["status.ceph.health"],
        )
    }],
    belongs_to: Belonging::Namespace,
    frees_budget: Some(
        "it opens once every monitor and OSD is up, and the placement groups are clean",
    ),
    data: Data::InClaims,
    ..PLAIN
};

const READY: &str = "status.conditions.Ready.status";
const MIGRATABLE: &str = "status.conditions.LiveMigratable.status";
const WHY_NOT_MIGRATABLE: &str = "status.conditions.LiveMigratable.reason";

fn has(pod: &Pod, key: &str, value: &str) -> bool {
    pod.labels.get(key).is_some_and(|it| &**it == value)
}

fn is_owned_by(pod: &Pod, group: &str, kind: &str) -> bool {
    pod.owner.as_ref().is_some_and(|it| &*it.controller.kind == kind && &*it.group == group)
}

fn is_pinned(pod: &Pod) -> bool {
    pod.shape.node_selector.get(labels::HOSTNAME).is_some()
}

fn ends(why: impl Into<String>, fix: impl Into<String>) -> Eviction {
    Eviction::EndsWork(Advice { why: why.into(), fix: fix.into() })
}

fn refused(why: impl Into<String>, fix: impl Into<String>) -> Eviction {
    Eviction::Refused(Advice { why: why.into(), fix: fix.into() })
}

/// An ailment, unless the field is unset or has one of the `healthy` values.
fn unless(object: &Excerpt, path: &str, healthy: &[&str], grave: &[&str]) -> Option<Ailment> {
    let value = object.get(path).filter(|value| !value.is_empty() && !healthy.contains(value))?;
    Some(Ailment { predicate: format!("has {path} {value}"), is_grave: grave.contains(&value) })
}

fn postgres_ailment(cluster: &Excerpt) -> Option<Ailment> {
    let counts = cluster.number("status.readyInstances").zip(cluster.number("spec.instances"));
    match counts.filter(|(ready, wanted)| ready < wanted) {
        Some((ready, wanted)) => Some(Ailment {
            predicate: format!("has {ready} of {wanted} instances ready"),
            is_grave: false,
        }),
        None => unless(cluster, "status.phase", &["Cluster in healthy state"], &[]),
    }
}

fn cloudnative_pg(seen: &Snapshot, pod: &Pod) -> Eviction {
    // The second is the label of releases before 1.21.
    let label = ["cnpg.io/instanceRole", "role"].into_iter().find(|key| has(pod, key, "primary"));
    let Some(label) = label.filter(|_| !seen.budgets_of(pod).is_empty()) else {
        return Eviction::Plain;
    };
    let instances = seen.workload_members(&pod.subject());
    let wanted = seen.applications_of(pod).first().and_then(|it| it.number("spec.instances"));
    match wanted.unwrap_or(instances.len() as u32) {
        ..=1 => refused(
            "its only instance has no standby to switch over to",
            "set the Cluster's spec.instances to 2, or its spec.enablePDB to false, which lets it go down",
        ),
        _ => Eviction::AfterSwitchover { label },
    }
}

fn zalando(seen: &Snapshot, pod: &Pod) -> Eviction {
    match seen.workload_members(&pod.subject()).len() {
        _ if !has(pod, "spilo-role", "master") && !has(pod, "spilo-role", "primary") => {
            Eviction::Plain
        }
        // The operator deletes a lone master itself, once its node is cordoned.
        ..=1 => Eviction::BudgetOpens,
        _ => Eviction::AfterSwitchover { label: "spilo-role" },
    }
}

fn strimzi(seen: &Snapshot, pod: &Pod) -> Eviction {
    let mut hooks = seen.api_extensions.values().flat_map(|it| &it.hooks);
    let has_cleaner = hooks.any(|hook| {
        let names = hook.service.iter().map(|service| &service.name).chain([&hook.name]);
        hook.sees_evictions
            && names
                .into_iter()
                .any(|name| name.contains("drain-cleaner") || name.contains("strimzi"))
    });
    match has_cleaner && has(pod, "strimzi.io/kind", "Kafka") {
        true => Eviction::StartsRestart,
        false => Eviction::Plain,
    }
}

fn kubevirt(seen: &Snapshot, pod: &Pod) -> Eviction {
    let Some(instance) = seen.applications_of(pod).pop() else { return Eviction::StartsMigration };
    let is_migratable = instance.get(MIGRATABLE) == Some("True");
    let reason = instance.get(WHY_NOT_MIGRATABLE).unwrap_or("no reason is given");
    let why = format!("the virtual machine cannot be live-migrated ({reason})");
    let fix =
        "remove that cause, as with ReadWriteMany disks, or stop the virtual machine for the move";
    match instance.get("spec.evictionStrategy") {
        Some("LiveMigrate" | "LiveMigrateIfPossible") if is_migratable => Eviction::StartsMigration,
        Some("LiveMigrate") => refused(why, fix),
        Some("LiveMigrateIfPossible") => ends(why + ", so it is shut down", fix),
        Some("External") => refused(
            "its evictionStrategy is External, so only another controller can move it",
            "check that such a controller runs, and accept this",
        ),
        _ => ends(
            "the virtual machine has no evictionStrategy that migrates, so it is shut down",
            "restart it with evictionStrategy LiveMigrate, or stop it for the move",
        ),
    }
}

fn tekton(seen: &Snapshot, pod: &Pod) -> Eviction {
    let has_retry = seen.applications_of(pod).first().is_some_and(|run| {
        run.number("spec.retries") > Some(run.number("status.retriesStatus").unwrap_or(0))
    });
    match has_retry {
        true => Eviction::Retried,
        false => ends("the TaskRun shows no retry left, so it fails", LET_IT_FINISH),
    }
}

fn longhorn(seen: &Snapshot) -> Replication {
    let policy = seen.excerpts_of("Setting", None).find_map(|setting| setting.get("value"));
    let mut found = Replication {
        last_replica: match policy.unwrap_or_default() {
            "always-allow" | "allow-if-replica-is-stopped" => LastReplica::AllowsDrain,
            policy if policy.starts_with("block-for-eviction") => LastReplica::IsCopied,
            _ => LastReplica::HoldsDrain,
        },
        fix: "set Longhorn's node-drain-policy to block-for-eviction-if-contains-last-replica, so \
              that it copies such replicas off a cordoned node, or add a replica on a node that stays",
        ..Replication::default()
    };
    for replica in seen.excerpts_of("Replica", None) {
        let Some(volume) = replica.fields.get("spec.volumeName") else { continue };
        // `healthyAt` is empty until the replica has been built.
        let is_sound = replica.get("spec.healthyAt") != Some("")
            && replica.get("spec.failedAt").is_none_or(str::is_empty);
        let node = replica.fields.get("spec.nodeID").filter(|_| is_sound);
        found.nodes.entry(volume.clone()).or_default().extend(node.cloned());
    }
    let volumes =
        seen.volumes.values().filter(|it| it.driver.as_deref() == Some("driver.longhorn.io"));
    let names = volumes.map(|volume| {
        volume
            .handle
            .clone()
            .filter(|it| found.nodes.contains_key(it))
            .unwrap_or(volume.name.clone())
    });
    found.unread = names.filter(|name| !found.nodes.contains_key(name)).collect();
    found.unread.sort();
    found
}
