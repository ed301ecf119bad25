//! The objects of the generated cluster, with as much in them as an API server returns.

use serde_json::{Map, Value, json};

const RELEASE: &str = "quay.io/openshift-release-dev/ocp-release:5.0.0-x86_64";
const CREATED: &str = "2026-03-02T09:00:00Z";
const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";

/// Hex digits that look random and are the same in every run.
fn hex(seed: &str, digits: usize) -> String {
    let mut state =
        seed.bytes().fold(1u64, |state, byte| state.wrapping_mul(131) ^ u64::from(byte));
    let digit = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        char::from(b"0123456789abcdef"[(state >> 60) as usize])
    };
    (0..digits).map(digit).collect()
}

fn uid(seed: &str) -> String {
    let mut uid = hex(seed, 32);
    [20, 16, 12, 8].into_iter().for_each(|at| uid.insert(at, '-'));
    uid
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, rest: Value) -> Value {
    let mut object = rest;
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    let metadata = &mut object["metadata"];
    metadata["name"] = name.into();
    metadata["uid"] = uid(&format!("{kind}/{name}")).into();
    metadata["creationTimestamp"] = CREATED.into();
    metadata["resourceVersion"] =
        u32::from_str_radix(&hex(name, 7), 16).unwrap_or(1).to_string().into();
    if !namespace.is_empty() {
        metadata["namespace"] = namespace.into();
    }
    object
}

/// The fields of a value, as `managedFields` lists them.
fn fields(value: &Value) -> Value {
    let keyed = |item: &Value| {
        let key = ["name", "type", "ip", "uid"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), fields(item)))
    };
    let mut set: Map<String, Value> = match value {
        Value::Object(map) => map.iter().map(|(key, v)| (format!("f:{key}"), fields(v))).collect(),
        Value::Array(items) => items.iter().filter_map(keyed).collect(),
        _ => Map::new(),
    };
    if !set.is_empty() {
        set.insert(".".into(), json!({}));
    }
    set.into()
}

fn manager(name: &str, owned: &Value) -> Value {
    json!({"apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields(owned),
           "manager": name, "operation": "Update", "time": CREATED})
}

pub fn hosted_cluster() -> Value {
    let rest = json!({
        "spec": {"release": {"image": RELEASE}, "platform": {"type": "KubeVirt"}},
        "status": {"version": {"desired": {"image": RELEASE, "version": "5.0.0"}}},
    });
    object("hypershift.openshift.io/v1beta1", "HostedCluster", "clusters", "large", rest)
}

pub fn node_pool(name: &str, nodes: usize) -> Value {
    let rest = json!({
        "spec": {
            "clusterName": "large", "replicas": nodes, "arch": "amd64",
            "release": {"image": RELEASE}, "osImageStream": {"name": "rhel-9"},
            "management": {"upgradeType": "Replace"}, "platform": {"type": "KubeVirt"},
        },
        "status": {"replicas": nodes, "version": "5.0.0", "osImageStream": {"name": "rhel-9"}},
    });
    object("hypershift.openshift.io/v1beta1", "NodePool", "clusters", name, rest)
}

pub fn streams() -> Value {
    let available = ["rhel-9", "rhel-10"].map(|name| json!({"name": name}));
    let rest = json!({"status": {"defaultStream": "rhel-9", "availableStreams": available}});
    object("machineconfiguration.openshift.io/v1", "OSImageStream", "", "cluster", rest)
}

pub fn config_pool(name: &str, nodes: usize) -> Value {
    let rest = json!({
        "spec": {
            "nodeSelector": {"matchLabels": {"node-role.kubernetes.io/worker": ""}},
            "machineConfigSelector": {"matchLabels": {"machineconfiguration.openshift.io/role": "worker"}},
            "osImageStream": {"name": "rhel-9"},
        },
        "status": {"machineCount": nodes, "osImageStream": {"name": "rhel-9"}},
    });
    object("machineconfiguration.openshift.io/v1", "MachineConfigPool", "", name, rest)
}

fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

pub fn node(pool: Option<&str>, index: usize) -> Value {
    let name = node_name(index);
    let mut labels = json!({
        HOSTNAME: name, ZONE: format!("zone-{}", index % 3), "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux", "node-role.kubernetes.io/worker": "",
    });
    pool.inspect(|pool| labels["hypershift.openshift.io/nodePool"] = json!(pool));
    let amounts =
        json!({"cpu": "31500m", "memory": "126Gi", "ephemeral-storage": "200Gi", "pods": "250"});
    let image = |number| {
        let digest = hex(&format!("image {number}"), 64);
        json!({"names": [format!("registry.example.com/app@sha256:{digest}")], "sizeBytes": 412_000_000})
    };
    let status = json!({
        "allocatable": amounts, "capacity": amounts,
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        "images": (0..25).map(image).collect::<Vec<_>>(),
        "nodeInfo": {
            "architecture": "amd64", "kernelVersion": "5.14.0-650.el9.x86_64",
            "osImage": "Red Hat Enterprise Linux CoreOS 9.8.20260101-0 (Plow)",
        },
    });
    let managers = [manager("kubelet", &json!({"metadata": {"labels": labels}, "status": status}))];
    let rest = json!({"metadata": {"labels": labels, "managedFields": managers}, "status": status});
    object("v1", "Node", "", &name, rest)
}

/// A Deployment or DaemonSet. No two have the same scheduling shape.
pub struct Workload {
    namespace: String,
    name: String,
    is_daemon: bool,
    replicas: usize,
    labels: Value,
    spec: Value,
    start_seconds: usize,
}

impl Workload {
    pub fn new(
        index: usize,
        namespace: String,
        replicas: usize,
        is_daemon: bool,
        is_constrained: bool,
    ) -> Self {
        let name = format!("{}-{index:04}", if is_daemon { "agent" } else { "app" });
        let requests = json!({
            "cpu": format!("{}m", 50 + index % 100 * 5),
            "memory": format!("{}Mi", 128 + index / 100 * 8),
        });
        let mut spec = json!({
            "containers": [{
                "name": "main", "image": format!("registry.example.com/{name}:1.4.2"),
                "imagePullPolicy": "IfNotPresent", "resources": {"requests": requests},
                "env": [{"name": "LOG_LEVEL", "value": "info"}],
                "ports": [{"containerPort": 8080, "protocol": "TCP"}],
                "terminationMessagePath": "/dev/termination-log",
                "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": true}],
            }],
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "serviceAccountName": "default",
            "schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30,
            "volumes": [{"name": "config", "configMap": {"name": name, "defaultMode": 420}}],
        });
        // Unless all are constrained, one workload in ten has each constraint.
        let selector = json!({"matchLabels": {"app": name}});
        if !is_daemon && (is_constrained || index % 10 == 3) {
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"labelSelector": selector, "topologyKey": HOSTNAME}]);
        }
        if !is_daemon && (is_constrained || index % 10 == 7) {
            spec["topologySpreadConstraints"] = json!([{
                "labelSelector": selector, "topologyKey": ZONE, "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
            }]);
        }
        let mut labels = json!({"app": name, "app.kubernetes.io/version": "1.4.2"});
        if !is_daemon {
            labels["pod-template-hash"] = hex(&name, 10).into();
        }
        Self { namespace, name, is_daemon, replicas, labels, spec, start_seconds: 3 + index % 50 }
    }

    fn controller(&self) -> (&str, String) {
        match self.labels["pod-template-hash"].as_str() {
            Some(hash) => ("ReplicaSet", format!("{}-{hash}", self.name)),
            None => ("DaemonSet", self.name.clone()),
        }
    }

    pub fn controllers(&self) -> Vec<Value> {
        let Self { namespace, name, replicas, .. } = self;
        let selector = json!({"matchLabels": {"app": name}});
        let template = json!({"metadata": {"labels": self.labels}, "spec": self.spec});
        let mut rest = json!({"spec": {"selector": selector, "template": template}});
        if self.is_daemon {
            return vec![object("apps/v1", "DaemonSet", namespace, name, rest)];
        }
        rest["spec"]["replicas"] = json!(replicas);
        let deployment = object("apps/v1", "Deployment", namespace, name, rest.clone());
        rest["metadata"]["ownerReferences"] = owner("Deployment", name);
        let replica_set = object("apps/v1", "ReplicaSet", namespace, &self.controller().1, rest);
        vec![deployment, replica_set]
    }

    pub fn budget(&self) -> Value {
        let Self { namespace, name, replicas, .. } = self;
        let budget = json!({
            "metadata": {"generation": 1},
            "spec": {"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 2},
            "status": {
                "observedGeneration": 1, "expectedPods": replicas, "currentHealthy": replicas,
                "desiredHealthy": replicas - 2, "disruptionsAllowed": 2,
            },
        });
        object("policy/v1", "PodDisruptionBudget", namespace, name, budget)
    }

    pub fn pod(&self, replica: usize, node: usize) -> Value {
        let (kind, controller) = self.controller();
        let name = format!("{controller}-{replica:05x}");
        let ready_at = format!("2026-03-02T09:00:{:02}Z", self.start_seconds);
        let condition = |(kind, time): (&str, &str)| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": time});
        let conditions =
            [("Initialized", CREATED), ("Ready", &*ready_at), ("PodScheduled", CREATED)];
        let address = format!("10.{}.{}.{}", 128 + node / 250, node % 250, replica % 250);
        let status = json!({
            "phase": "Running", "qosClass": "Burstable", "startTime": CREATED,
            "podIP": address, "podIPs": [{"ip": address}], "conditions": conditions.map(condition),
        });
        let metadata = json!({"labels": self.labels, "ownerReferences": owner(kind, &controller)});
        let managers = [
            manager("kube-controller-manager", &json!({"metadata": metadata, "spec": self.spec})),
            manager("kubelet", &json!({"status": status})),
        ];
        let mut pod = json!({"metadata": metadata, "spec": self.spec, "status": status});
        pod["metadata"]["managedFields"] = json!(managers);
        pod["spec"]["nodeName"] = node_name(node).into();
        pod["spec"]["tolerations"] = json!(["not-ready", "unreachable"].map(|state| json!({
            "key": format!("node.kubernetes.io/{state}"), "operator": "Exists",
            "effect": "NoExecute", "tolerationSeconds": 300,
        })));
        pod["status"]["containerStatuses"] = json!([{
            "name": "main", "ready": true, "restartCount": 0, "started": true,
            "containerID": format!("cri-o://{}", hex(&name, 64)),
            "image": self.spec["containers"][0]["image"],
            "state": {"running": {"startedAt": CREATED}},
        }]);
        object("v1", "Pod", &self.namespace, &name, pod)
    }
}

fn owner(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true,
            "blockOwnerDeletion": true, "uid": uid(&format!("{kind}/{name}"))}])
}
