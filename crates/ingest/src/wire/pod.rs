//! Pods.

use std::sync::Arc;

use jiff::Timestamp;
use osstream_core::model::{
    self, AppOperator, Name, NodeSelector, NodeSelectorTerm, ObjectRef, Owner, PodPhase, PodShape,
    Requirement, Toleration,
};

use osstream_core::text::excerpt;

use super::Metadata;
use super::meta::{Condition, OwnerReference};
use super::requests::Amounts;
use super::scalar::{Int, Text, names};
use super::shape::PodSpec;
use crate::error::FieldError;
use crate::kinds;

/// A pod that turned ready later than this after it was scheduled has lost its readiness at some
/// time since, and its conditions no longer show its start.
const LONGEST_START_SECONDS: u32 = 30 * 60;

/// The made-up kind of the controller of OpenShift's guard pods.
const GUARD: &str = "Guard";

wire! {
    struct Pod { metadata: Metadata, spec: PodSpec, status: PodStatus }
    struct PodStatus {
        phase: Text,
        reason: Text,
        resize: Text,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
    struct ContainerStatus {
        name: Text,
        #[serde(rename = "imageID")]
        image_id: Text,
        restart_count: Int,
        state: ContainerState,
        last_state: ContainerState,
        resources: Option<Granted>,
        allocated_resources: Amounts,
    }
    struct Granted { requests: Amounts }
    struct ContainerState { waiting: Waiting, terminated: Option<Terminated> }
    // A container can write anything to these messages, so no snapshot keeps them.
    struct Waiting { reason: Text, #[serde(skip_serializing)] message: Text }
    struct Terminated { exit_code: Int, reason: Text, #[serde(skip_serializing)] message: Text }
}

impl Pod {
    pub fn model(&self) -> Result<model::Pod, FieldError> {
        let Self { metadata, spec, status } = self;
        if spec.containers.is_empty() && spec.node_name.is_empty() {
            return Err(FieldError::NoContainers);
        }
        let annotations = &metadata.annotations;
        let labels = metadata.labels.labels();
        let owner = self.owner();
        let is_owned_by = |kind| owner.as_ref().is_some_and(|o| &*o.controller.kind == kind);
        let mut shape = spec.shape(&labels, status, &annotations.safe_volumes)?;
        if is_owned_by("DaemonSet") {
            untie_from_node(&mut shape);
        } else if is_owned_by(GUARD) {
            tie_to_node(&mut shape, spec.node_name.name());
        }
        let pod = model::Pod {
            key: metadata.key(),
            uid: metadata.uid.name(),
            labels,
            node: spec.node_name.given(),
            mirror: annotations.mirror.is_some() || is_owned_by("Node") || self.is_updater(),
            owner: owner.map(Arc::new),
            shape: Arc::new(shape),
            launch: Arc::new(spec.launch(status)),
            operator: None,
            claims: spec.claims(),
            finalizers: names(&metadata.finalizers).into(),
            phase: self.phase()?,
            ready: Condition::is_true(&status.conditions, "Ready"),
            terminating: metadata.is_deleting(),
            restarts: status.restarts(),
            trouble: status.trouble(),
            start_seconds: status.start_seconds(),
            created: metadata.creation_timestamp.parse().ok(),
            ready_since: status.since("Ready").and_then(|at| at.try_into().ok()).unwrap_or(0),
            failure: status.failure(),
            surged: self.surged_from().is_some(),
            // Karpenter also takes a duration here.
            do_not_disrupt: annotations
                .do_not_disrupt
                .given()
                .is_some_and(|value| !value.eq_ignore_ascii_case("false")),
            safe_to_evict: annotations.safe_to_evict.to_ascii_lowercase().parse().ok(),
        };
        Ok(model::Pod { operator: AppOperator::of(&pod), ..pod })
    }

    fn phase(&self) -> Result<PodPhase, FieldError> {
        Ok(match &*self.status.phase {
            "" if self.spec.node_name.is_empty() => PodPhase::Pending,
            "" | "Running" => PodPhase::Running,
            "Pending" => PodPhase::Pending,
            "Succeeded" => PodPhase::Succeeded,
            "Failed" => PodPhase::Failed,
            "Unknown" => PodPhase::Unknown,
            _ => return Err(FieldError::Phase),
        })
    }

    /// For a surged pod: its ReplicaSet, which still owns it but no longer controls it.
    fn surged_from(&self) -> Option<&OwnerReference> {
        let Metadata { annotations, owner_references, .. } = &self.metadata;
        let is_surged = !annotations.surged.is_empty() && self.metadata.controller().is_none();
        owner_references.iter().find(|owner| is_surged && owner.kind.is("ReplicaSet"))
    }

    fn owner(&self) -> Option<Owner> {
        // Older releases of OLM do not mark a catalog as its pod's controller.
        let catalog =
            || self.metadata.owner_references.iter().find(|it| it.kind.is("CatalogSource"));
        let Some(reference) = self.metadata.controller().or(self.surged_from()).or_else(catalog)
        else {
            return self.guard();
        };
        let controller = reference.object(&self.metadata);
        let deployment = (self.metadata.labels.get("pod-template-hash"))
            .or(self.surged_from().map(|_| &self.metadata.annotations.surged))
            .filter(|_| reference.kind.is("ReplicaSet"))
            .and_then(|hash| reference.name.strip_suffix(&**hash)?.strip_suffix('-'))
            .map(|name| ObjectRef::new("Deployment", controller.namespace.clone(), name));
        Some(Owner {
            group: kinds::group(&reference.api_version).into(),
            workload: deployment.unwrap_or_else(|| controller.clone()),
            controller,
        })
    }

    /// HyperShift puts such a pod on each node that it updates in place. It has no owner, but like
    /// a static pod it belongs to its node, and the drain skips it.
    fn is_updater(&self) -> bool {
        let Metadata { namespace, name, owner_references, .. } = &self.metadata;
        owner_references.is_empty()
            && namespace.ends_with("-upgrade")
            && name.strip_prefix("machine-config-daemon-") == Some(&*self.spec.node_name)
    }

    /// OpenShift keeps a guard pod beside each static control-plane pod, so that a budget protects
    /// the quorum. They name no owner, but their operator makes them again.
    fn guard(&self) -> Option<Owner> {
        let Metadata { namespace, name, labels, .. } = &self.metadata;
        let is_guard = namespace.starts_with("openshift-")
            && labels.get("app").is_some_and(|app| app.is("guard"));
        let (guarded, _) = name.split_once("-guard-").filter(|_| is_guard)?;
        let workload = ObjectRef::new(GUARD, namespace.name(), guarded);
        Some(Owner {
            group: "operator.openshift.io".into(),
            controller: workload.clone(),
            workload,
        })
    }
}

/// A guard comes back on its own node, once that is uncordoned.
fn tie_to_node(shape: &mut PodShape, node: Name) {
    let names = vec![Requirement::equals("metadata.name", node)];
    shape.node_affinity =
        Some(NodeSelector(vec![NodeSelectorTerm { names, ..Default::default() }]));
    let roles = ["master", "control-plane", "arbiter"]
        .map(|role| format!("node-role.kubernetes.io/{role}"));
    shape.tolerations =
        roles.map(|key| Toleration { key: key.into(), ..Default::default() }).into();
}

/// The DaemonSet controller adds the node's name to every term, or makes a term for it.
fn untie_from_node(shape: &mut PodShape) {
    let Some(affinity) = &mut shape.node_affinity else { return };
    affinity.0.iter_mut().for_each(|term| term.names.clear());
    if affinity.0.iter().any(|term| term.labels.0.is_empty()) {
        shape.node_affinity = None;
    }
}

impl PodStatus {
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn trouble(&self) -> Option<Name> {
        let unscheduled = Condition::find(&self.conditions, "PodScheduled").filter(|c| !c.holds());
        let waiting = || self.containers().filter_map(|c| c.state.waiting.reason.given());
        (unscheduled.and_then(|condition| condition.message.given().or(condition.reason.given())))
            .or_else(|| waiting().find(|reason| &**reason != "PodInitializing"))
            .or_else(|| waiting().next())
            .or_else(|| self.reason.given())
    }

    fn restarts(&self) -> u16 {
        let most = self.containers().filter_map(|container| container.restart_count.count()).max();
        most.map_or(0, |most| u16::try_from(most).unwrap_or(u16::MAX))
    }

    /// When a condition last became true.
    fn since(&self, kind: &str) -> Option<i64> {
        let condition = Condition::find(&self.conditions, kind).filter(|c| c.holds())?;
        condition.last_transition_time.parse().ok().map(Timestamp::as_second)
    }

    fn failure(&self) -> Option<Name> {
        if Condition::is_true(&self.conditions, "Ready") {
            return None;
        }
        let ended = |container: &ContainerStatus| {
            let end =
                container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
            let code = end.exit_code.0.filter(|code| *code != 0)?;
            let words = [&end.reason, &end.message].map(|text| excerpt(text));
            let words: Vec<_> = words.into_iter().filter(|text| !text.is_empty()).collect();
            let exit = format!("container {} exited with {code}", &*container.name);
            Some([vec![exit], words].concat().join(": "))
        };
        let waiting = |container: &ContainerStatus| {
            Some(excerpt(&container.state.waiting.message)).filter(|text| !text.is_empty())
        };
        self.containers()
            .find_map(ended)
            .or_else(|| self.containers().find_map(waiting))
            .map(Name::from)
    }

    fn start_seconds(&self) -> Option<u32> {
        if self.restarts() > 0 {
            return None;
        }
        let seconds = u32::try_from(self.since("Ready")? - self.since("PodScheduled")?).ok()?;
        (seconds <= LONGEST_START_SECONDS).then_some(seconds)
    }
}
