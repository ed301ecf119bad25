//! The writes of a surge: to a pod, and to a temporary PodDisruptionBudget.

use http::Method;
use osstream_core::migration::Outcome;
use osstream_core::model::{Key, Name, Selector, labels};
use serde_json::{Value, json};

use crate::actions::{Executor, STRICT_WRITE, outcome};
use crate::error::Error;
use crate::query::{BUDGETS, PODS};

const HASH: &str = "pod-template-hash";

impl Executor {
    pub async fn surge(&self, pod: &Key, uid: &Name, start: bool) -> Result<Outcome, Error> {
        let edit = |pod: &Value| {
            (pod["metadata"]["uid"] == **uid).then(|| surge(&pod["metadata"], start))?
        };
        self.edit(PODS, pod, edit).await
    }

    pub async fn temporary_budget(
        &self,
        budget: &Key,
        pool: &Name,
        selector: Option<&Selector>,
    ) -> Result<Outcome, Error> {
        let Some(selector) = selector else {
            return self.delete_temporary_budget(budget, pool).await;
        };
        let expressions = (selector.0.iter())
            .map(|it| json!({"key": it.key, "operator": format!("{:?}", it.operator), "values": it.values}));
        let manifest = json!({
            "apiVersion": BUDGETS.api_version,
            "kind": BUDGETS.kind,
            "metadata": {"name": budget.name, "annotations": {labels::MADE_FOR: pool}},
            "spec": {
                "minAvailable": 1,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
                "selector": {"matchExpressions": expressions.collect::<Vec<_>>()},
            },
        });
        let path = format!("{}?{STRICT_WRITE}", BUDGETS.path(&budget.namespace));
        Ok(outcome(&self.guest.send(Method::POST, &path, Some(&manifest)).await?))
    }

    async fn delete_temporary_budget(&self, budget: &Key, pool: &Name) -> Result<Outcome, Error> {
        let path = BUDGETS.object_path(budget);
        let found = self.guest.get(&path, &format!("get PodDisruptionBudget {budget}")).await?;
        let is_temporary =
            |found: &Value| found["metadata"]["annotations"][labels::MADE_FOR] == **pool;
        let Some(found) = found.filter(is_temporary) else { return Ok(Outcome::Gone) };
        let options = json!({"preconditions": {"uid": found["metadata"]["uid"]}});
        Ok(outcome(&self.guest.send(Method::DELETE, &path, Some(&options)).await?))
    }
}

/// The patch that takes a pod out of its ReplicaSet, or puts it back. The ReplicaSet stays an
/// owner, so the pod is still deleted with its Deployment, and Argo CD does not prune it.
fn surge(metadata: &Value, start: bool) -> Option<Value> {
    let (label, annotation) = (&metadata["labels"][HASH], &metadata["annotations"][labels::SURGED]);
    let hash = if start { label } else { annotation }.as_str()?;
    let mut owners = metadata["ownerReferences"].as_array().cloned().unwrap_or_default();
    let owner = owners.iter_mut().find(|owner| owner["kind"] == "ReplicaSet")?;
    owner["controller"] = (!start).into();
    Some(json!({"metadata": {
        "labels": {HASH: (!start).then_some(hash)},
        "annotations": {labels::SURGED: start.then_some(hash)},
        "ownerReferences": owners,
    }}))
}
