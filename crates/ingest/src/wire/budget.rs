//! PodDisruptionBudgets.

use osstream_core::model::{self, Amount, BudgetLimit, BudgetStatus};
use serde_json::Value;

use super::Metadata;
use super::meta::Condition;
use super::scalar::{Int, Text};
use super::selector::{self, LabelSelector};
use crate::error::FieldError;

wire! {
    struct Budget { metadata: Metadata, spec: Spec, status: Status }
    struct Spec {
        selector: Option<LabelSelector>,
        min_available: Value,
        max_unavailable: Value,
        unhealthy_pod_eviction_policy: Text,
    }
    struct Status {
        observed_generation: Int,
        disruptions_allowed: Int,
        current_healthy: Int,
        desired_healthy: Int,
        expected_pods: Int,
        conditions: Vec<Condition>,
    }
}

pub fn amount(value: &Value, field: &'static str) -> Result<Option<Amount>, FieldError> {
    // Spreadsheets and some JSON writers turn 3 into 3.0.
    let whole = || value.as_f64()?.to_string().parse().ok().map(Amount::Count);
    match Amount::from_json(value).or_else(whole) {
        None if !value.is_null() => Err(FieldError::Amount(field)),
        amount => Ok(amount),
    }
}

impl Budget {
    pub fn model(&self, api_version: &str) -> Result<model::Budget, FieldError> {
        let spec = &self.spec;
        if *spec == Spec::default() && self.status == Status::default() && self.is_from_a_cluster()
        {
            return Err(FieldError::NoSpecOrStatus);
        }
        let least = amount(&spec.min_available, "spec.minAvailable")?;
        let most = amount(&spec.max_unavailable, "spec.maxUnavailable")?;
        Ok(model::Budget {
            key: self.metadata.key(),
            // In the beta API an empty selector covered no pod.
            selector: selector::optional(&spec.selector)?
                .filter(|selector| !selector.0.is_empty() || api_version != "policy/v1beta1"),
            limit: most.map(BudgetLimit::MaxUnavailable).or(least.map(BudgetLimit::MinAvailable)),
            always_allows_unhealthy: spec.unhealthy_pod_eviction_policy.is("AlwaysAllow"),
            status: self.status(),
            made_for: self.metadata.annotations.made_for.given(),
            owner: self.metadata.owner_references.first().map(|it| it.object(&self.metadata)),
        })
    }

    /// The API server gives every budget a status, if only of zeros.
    fn is_from_a_cluster(&self) -> bool {
        !self.metadata.uid.is_empty()
    }

    fn status(&self) -> Option<BudgetStatus> {
        let status = &self.status;
        let count = |number: Int| number.count().unwrap_or(0);
        let reported = BudgetStatus {
            disruptions_allowed: count(status.disruptions_allowed),
            current_healthy: count(status.current_healthy),
            desired_healthy: count(status.desired_healthy),
            expected_pods: count(status.expected_pods),
            sync_failed: Condition::find(&status.conditions, "DisruptionAllowed")
                .is_some_and(|condition| condition.reason.is("SyncFailed")),
        };
        // A failed sync does not update `observedGeneration`, but its status is current all the
        // same.
        let is_current = match (status.observed_generation.0, self.metadata.generation.0) {
            _ if reported.sync_failed => true,
            (None, None) => reported != BudgetStatus::default(),
            (observed, generation) => observed >= generation,
        };
        is_current.then_some(reported)
    }
}
