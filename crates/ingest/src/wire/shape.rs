//! A pod's spec, as far as it decides where the pod can run.

use osstream_core::model::{
    self, HostPort, Labels, Name, Operator, PodShape, Requirement, Resources, Selector, TaintEffect,
};

use super::launch::{Lifecycle, Security, Words};
use super::meta::NameOnly;
use super::pod::PodStatus;
use super::requests::{self, Amounts, Requirements};
use super::scalar::{Flag, Int, Map, Present, Text, names};
use super::selector::{self, LabelSelector, NodeSelector, NodeSelectorTerm};
use crate::error::FieldError;

const DEFAULT_GRACE_SECONDS: u32 = 30;

wire! {
    struct PodSpec {
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Requirements,
        overhead: Amounts,
        node_name: Text,
        node_selector: Map<Text>,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        host_network: Flag,
        volumes: Vec<Volume>,
        scheduler_name: Text,
        runtime_class_name: Text,
        priority: Int,
        priority_class_name: Text,
        resource_claims: Vec<Present>,
        termination_grace_period_seconds: Int,
        restart_policy: Text,
        preemption_policy: Text,
        service_account_name: Text,
        security_context: Security,
        #[serde(rename = "hostPID")]
        host_pid: Flag,
        #[serde(rename = "hostIPC")]
        host_ipc: Flag,
        os: NameOnly,
        host_users: Option<Flag>,
        image_pull_secrets: Vec<NameOnly>,
    }
    struct Container {
        name: Text,
        image: Text,
        command: Words,
        args: Words,
        env: Words,
        security_context: Security,
        lifecycle: Lifecycle,
        resources: Requirements,
        restart_policy: Text,
        ports: Vec<Port>,
        volume_mounts: Vec<Mount>,
    }
    struct Port {
        container_port: Int,
        host_port: Int,
        #[serde(rename = "hostIP")]
        host_ip: Text,
        protocol: Text,
    }
    struct Mount { name: Text, mount_path: Text, sub_path: Text, read_only: Flag }
    struct Volume {
        name: Text,
        empty_dir: Option<Present>,
        ephemeral: Option<Present>,
        nfs: Option<Present>,
        host_path: Option<Path>,
        persistent_volume_claim: Option<ClaimSource>,
    }
    struct Path { path: Text, r#type: Text }
    struct ClaimSource { claim_name: Text }
    struct Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }
    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<Preference>,
    }
    struct Preference { weight: Int, preference: NodeSelectorTerm }
    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<AffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<Present>,
    }
    struct AffinityTerm {
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<Text>,
        mismatch_label_keys: Vec<Text>,
        namespaces: Vec<Text>,
        namespace_selector: Option<LabelSelector>,
        topology_key: Text,
    }
    struct Spread {
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<Text>,
        topology_key: Text,
        max_skew: Int,
        min_domains: Int,
        when_unsatisfiable: Text,
        node_affinity_policy: Text,
        node_taints_policy: Text,
    }
    struct Toleration { key: Text, operator: Text, value: Text, effect: Text }
}

impl Container {
    /// Of an init container: whether it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.is("Always")
    }
}

impl PodSpec {
    /// `safe_volumes` names, with commas, those that the owner says hold nothing to keep.
    pub fn shape(
        &self,
        labels: &Labels,
        status: &PodStatus,
        safe_volumes: &str,
    ) -> Result<PodShape, FieldError> {
        let terms = |affinity: &PodAffinity| -> Result<Vec<_>, FieldError> {
            affinity.required.iter().map(|term| term.model(labels)).collect()
        };
        let is_safe =
            |volume: &Volume| safe_volumes.split(',').any(|name| name.trim() == &*volume.name);
        let volumes = || self.volumes.iter().filter(|volume| !is_safe(volume));
        let limits = requests::limits_of_pod(self);
        let node_affinity = self.affinity.node_affinity.required.as_ref();
        Ok(PodShape {
            requests: requests::of_pod(self, status),
            node_selector: self.node_selector.labels(),
            node_affinity: node_affinity.map(NodeSelector::model).transpose()?,
            preferred_nodes: (self.affinity.node_affinity.preferred.iter())
                .map(Preference::model)
                .collect::<Result<_, _>>()?,
            prefers_company: !self.affinity.pod_affinity.preferred.is_empty(),
            tolerations: self
                .tolerations
                .iter()
                .map(Toleration::model)
                .collect::<Result<_, _>>()?,
            affinity: terms(&self.affinity.pod_affinity)?,
            anti_affinity: terms(&self.affinity.pod_anti_affinity)?,
            spread: (self.topology_spread_constraints.iter())
                .filter(|spread| !spread.when_unsatisfiable.is("ScheduleAnyway"))
                .map(|spread| spread.model(labels))
                .collect::<Result<_, _>>()?,
            host_ports: self.host_ports(),
            empty_dirs: volumes().filter_map(|volume| self.empty_dir(volume)).collect(),
            host_paths: volumes().filter_map(|volume| self.writable_host_path(volume)).collect(),
            ephemeral_volumes: (self.volumes.iter())
                .filter(|volume| volume.ephemeral.is_some())
                .map(|volume| volume.name.name())
                .collect(),
            scheduler: self.scheduler_name.given().filter(|name| &**name != "default-scheduler"),
            runtime_class: self.runtime_class_name.given(),
            priority: self.priority(),
            priority_class: self.priority_class_name.given(),
            never_preempts: self.preemption_policy.is("Never"),
            cpu_limit: limits.get(Resources::CPU),
            memory_limit: limits.get(Resources::MEMORY),
            ends: self.restart_policy.is("Never") || self.restart_policy.is("OnFailure"),
            claims_devices: !self.resource_claims.is_empty(),
            grace_seconds: (self.termination_grace_period_seconds.count())
                .unwrap_or(DEFAULT_GRACE_SECONDS),
        })
    }

    pub fn claims(&self) -> Box<[Name]> {
        let mut claims: Vec<Name> = (self.volumes.iter())
            .filter_map(|volume| volume.persistent_volume_claim.as_ref()?.claim_name.given())
            .collect();
        claims.sort();
        claims.dedup();
        claims.into()
    }

    /// Templates name a class and no number; the two built-in classes are the same everywhere.
    fn priority(&self) -> i32 {
        match (self.priority.0, &*self.priority_class_name) {
            (Some(priority), _) => i32::try_from(priority).unwrap_or(0),
            (None, "system-node-critical") => 2_000_001_000,
            (None, "system-cluster-critical") => 2_000_000_000,
            (None, _) => 0,
        }
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        let host_port = |port: &Port| {
            let declared = port.host_port.0.filter(|number| *number > 0);
            let number = declared.or(port.container_port.0.filter(|_| self.host_network.0))?;
            Some(HostPort {
                ip: port.host_ip.given().filter(|ip| &**ip != "0.0.0.0"),
                protocol: port.protocol.given().unwrap_or_else(|| "TCP".into()),
                port: u16::try_from(number).ok()?,
            })
        };
        sidecars.chain(&self.containers).flat_map(|c| &c.ports).filter_map(host_port).collect()
    }

    fn mounts_of<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = &'a Mount> {
        let containers = self.containers.iter().chain(&self.init_containers);
        let mounts = containers.flat_map(|container| &container.volume_mounts);
        mounts.filter(|mount| mount.name == volume.name)
    }

    fn empty_dir(&self, volume: &Volume) -> Option<Name> {
        volume.empty_dir.as_ref()?;
        self.mounts_of(volume)
            .find_map(|mount| mount.mount_path.given())
            .or(Some(volume.name.name()))
    }

    fn writable_host_path(&self, volume: &Volume) -> Option<Name> {
        let source = volume.host_path.as_ref()?;
        let holds_nothing = source.r#type.is("Socket") || source.r#type.is("CharDevice");
        let mount = self.mounts_of(volume).find(|mount| !mount.read_only.0 && !holds_nothing)?;
        Some(match mount.sub_path.given() {
            Some(below) => format!("{}/{below}", source.path.trim_end_matches('/')).into(),
            None => source.path.name(),
        })
    }
}

/// A selector narrowed by the pod's own values for some keys. Newer API servers have done so
/// already; keys that the pod lacks are ignored.
fn narrowed(
    selector: &Option<LabelSelector>,
    labels: &Labels,
    keys: &[(&[Text], Operator)],
) -> Result<Option<Selector>, FieldError> {
    let Some(Selector(mut requirements)) = selector::optional(selector)? else { return Ok(None) };
    for (keys, operator) in keys {
        requirements.extend(keys.iter().filter_map(|key| {
            let values = vec![labels.get(key)?.clone()];
            Some(Requirement { key: key.name(), operator: *operator, values })
        }));
    }
    Ok(Some(selector::normalized(requirements)))
}

impl Preference {
    fn model(&self) -> Result<(u32, model::NodeSelector), FieldError> {
        Ok((self.weight.count().unwrap_or(1), model::NodeSelector(vec![self.preference.model()?])))
    }
}

impl AffinityTerm {
    fn model(&self, labels: &Labels) -> Result<model::PodAffinityTerm, FieldError> {
        let keys = [
            (&*self.match_label_keys, Operator::In),
            (&*self.mismatch_label_keys, Operator::NotIn),
        ];
        Ok(model::PodAffinityTerm {
            selector: narrowed(&self.label_selector, labels, &keys)?,
            namespaces: names(&self.namespaces),
            namespace_selector: selector::optional(&self.namespace_selector)?,
            topology_key: self.topology_key.name(),
        })
    }
}

impl Spread {
    fn model(&self, labels: &Labels) -> Result<model::Spread, FieldError> {
        let keys = [(&*self.match_label_keys, Operator::In)];
        Ok(model::Spread {
            selector: narrowed(&self.label_selector, labels, &keys)?,
            topology_key: self.topology_key.name(),
            max_skew: self.max_skew.count().unwrap_or(1),
            min_domains: self.min_domains.count(),
            honors_node_affinity: !self.node_affinity_policy.is("Ignore"),
            honors_taints: self.node_taints_policy.is("Honor"),
        })
    }
}

impl Toleration {
    fn model(&self) -> Result<model::Toleration, FieldError> {
        Ok(model::Toleration {
            key: self.key.name(),
            value: (!self.operator.is("Exists")).then(|| self.value.name()),
            effect: (!self.effect.is_empty()).then(|| effect(&self.effect)).transpose()?,
        })
    }
}

pub fn effect(text: &str) -> Result<TaintEffect, FieldError> {
    TaintEffect::parse(text).ok_or(FieldError::Effect)
}
