//! The controllers that own pods. One struct reads all six kinds.

use std::sync::Arc;

use osstream_core::model::{self, JobPolicy, PodShape, PodTemplate, TaintEffect, Toleration};
use serde::Deserialize;
use serde_json::Value;

use super::Metadata;
use super::budget::amount;
use super::meta::Condition;
use super::pod::PodStatus;
use super::scalar::{Flag, Int, Map, Text};
use super::selector::LabelSelector;
use super::shape::PodSpec;
use crate::error::FieldError;

pub const WORKLOADS: [&str; 6] =
    ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"];

const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// How a container ends when it is evicted: by SIGTERM, or by SIGKILL after its grace period.
const EVICTION_EXIT_CODES: [i64; 2] = [143, 137];

wire! {
    struct Workload { metadata: Metadata, spec: Spec, status: Status }
    struct Spec {
        replicas: Int,
        template: Option<Template>,
        pod_management_policy: Text,
        strategy: Strategy,
        update_strategy: Strategy,
        selector: Value,
        parallelism: Int,
        completions: Int,
        suspend: Flag,
        backoff_limit: Int,
        backoff_limit_per_index: Int,
        pod_failure_policy: FailurePolicy,
    }
    struct Strategy { r#type: Text, rolling_update: RollingUpdate }
    struct RollingUpdate { max_surge: Value, partition: Int }
    struct Template { metadata: TemplateMetadata, spec: PodSpec }
    struct TemplateMetadata { labels: Map<Text> }
    struct Status {
        ready_replicas: Int,
        number_ready: Int,
        succeeded: Int,
        failed: Int,
        update_revision: Text,
        conditions: Vec<Condition>,
    }
    struct FailurePolicy { rules: Vec<FailureRule> }
    struct FailureRule {
        action: Text,
        on_pod_conditions: Vec<Condition>,
        on_exit_codes: Option<ExitCodes>,
    }
    struct ExitCodes { operator: Text, values: Vec<Int> }
}

impl Workload {
    pub fn model(&self, kind: &str) -> Result<model::Workload, FieldError> {
        let Self { metadata, spec, .. } = self;
        let replicas = match kind {
            "DaemonSet" => 0,
            "Job" => self.pods_wanted_by_job(),
            _ => spec.replicas.count().unwrap_or(1),
        };
        let template = spec.template.as_ref().filter(|_| kind != "ReplicaSet" || replicas > 0);
        let max_surge = amount(&spec.strategy.rolling_update.max_surge, "maxSurge")?;
        Ok(model::Workload {
            object: metadata.key().of_kind(kind),
            labels: if kind == "ReplicaSet" { <_>::default() } else { metadata.labels.labels() },
            owner: metadata.controller().map(|owner| owner.object(metadata)),
            replicas,
            deleting: metadata.is_deleting(),
            template: template.map(|template| template.model(kind)).transpose()?,
            ordered: kind == "StatefulSet" && !spec.pod_management_policy.is("Parallel"),
            max_surge: match spec.strategy.r#type.is("Recreate") {
                true => Some(model::Amount::Count(0)),
                false => max_surge,
            },
            selector: matches!(kind, "Deployment" | "StatefulSet")
                .then(|| spec.selector())
                .flatten(),
            next_revision: self.status.update_revision.given(),
            partition: spec.update_strategy.rolling_update.partition.count().unwrap_or(0),
            job: (kind == "Job").then(|| self.job_policy()),
        })
    }

    fn pods_wanted_by_job(&self) -> u32 {
        let has_ended = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"]
            .iter()
            .any(|kind| Condition::is_true(&self.status.conditions, kind));
        let parallelism = self.spec.parallelism.count().unwrap_or(1);
        let succeeded = self.status.succeeded.count().unwrap_or(0);
        match self.spec.completions.count() {
            _ if has_ended || self.spec.suspend.0 => 0,
            Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
            // A work queue starts no more pods once one has succeeded.
            None if succeeded > 0 => 0,
            None => parallelism,
        }
    }

    fn job_policy(&self) -> JobPolicy {
        let retries_per_index = self.spec.backoff_limit_per_index.count();
        let default = retries_per_index.map_or(DEFAULT_BACKOFF_LIMIT, |_| i32::MAX as u32);
        let limit = self.spec.backoff_limit.count().unwrap_or(default);
        let rule = self.spec.pod_failure_policy.rules.iter().find(|rule| rule.decides_eviction());
        JobPolicy {
            retries_left: limit.saturating_sub(self.status.failed.count().unwrap_or(0)),
            retries_per_index,
            ignores_disruption: rule.is_some_and(|rule| rule.action.is("Ignore")),
            fails_on_disruption: rule.is_some_and(|rule| rule.action.starts_with("Fail")),
        }
    }
}

impl Spec {
    /// A ReplicationController's has another form, so the field has no type of its own.
    fn selector(&self) -> Option<model::Selector> {
        let selector = LabelSelector::deserialize(&self.selector).ok()?.model().ok();
        selector.filter(|selector| !selector.0.is_empty())
    }
}

impl FailureRule {
    /// The exit code is not known beforehand, so a rule that does harm counts if it may match,
    /// and `Ignore` only if it must.
    fn decides_eviction(&self) -> bool {
        let Some(codes) = &self.on_exit_codes else {
            return Condition::find(&self.on_pod_conditions, "DisruptionTarget")
                .is_some_and(|pattern| pattern.status.is_empty() || pattern.holds());
        };
        let matches = |code| codes.values.contains(&Int(Some(code))) == codes.operator.is("In");
        match self.action.is("Ignore") {
            true => EVICTION_EXIT_CODES.into_iter().all(matches),
            false => EVICTION_EXIT_CODES.into_iter().any(matches),
        }
    }
}

impl Template {
    fn model(&self, kind: &str) -> Result<PodTemplate, FieldError> {
        let labels = self.metadata.labels.labels();
        let mut shape = self.spec.shape(&labels, &PodStatus::default(), "")?;
        if kind == "DaemonSet" {
            add_daemon_tolerations(&mut shape, self.spec.host_network.0);
        }
        let launch = Arc::new(self.spec.launch(&PodStatus::default()));
        Ok(PodTemplate {
            labels,
            shape: Arc::new(shape),
            launch,
            node_name: self.spec.node_name.given(),
        })
    }
}

/// What the DaemonSet controller gives each of its pods.
fn add_daemon_tolerations(shape: &mut PodShape, host_network: bool) {
    use TaintEffect::{NoExecute, NoSchedule};
    let always = [
        ("not-ready", NoExecute),
        ("unreachable", NoExecute),
        ("disk-pressure", NoSchedule),
        ("memory-pressure", NoSchedule),
        ("pid-pressure", NoSchedule),
        ("unschedulable", NoSchedule),
    ];
    let network = host_network.then_some(("network-unavailable", NoSchedule));
    for (state, effect) in always.into_iter().chain(network) {
        let key = format!("node.kubernetes.io/{state}").into();
        let toleration = Toleration { key, value: None, effect: Some(effect) };
        if !shape.tolerations.contains(&toleration) {
            shape.tolerations.push(toleration);
        }
    }
}
