//! Scales back what a record of format 2 says was scaled up.

use osstream_core::migration::Outcome;
use osstream_core::model::{Autoscaling, ObjectRef};
use serde_json::{Value, json};

use crate::actions::Executor;
use crate::error::Error;
use crate::query::{AUTOSCALERS, DEPLOYMENTS};

impl Executor {
    /// Changes the size only while it is `from`, so that someone else's later change stays.
    pub async fn scale(
        &self,
        object: &ObjectRef,
        from: Autoscaling,
        to: Autoscaling,
    ) -> Result<Outcome, Error> {
        let is_autoscaler = &*object.kind == AUTOSCALERS.kind;
        let fields = |range: Autoscaling| match is_autoscaler {
            true => json!({"minReplicas": range.min, "maxReplicas": range.max}),
            false => json!({"replicas": range.min}),
        };
        let swap = |live: &Value| {
            let expected = fields(from);
            let mut expected = expected.as_object().into_iter().flatten();
            expected
                .all(|(field, value)| live["spec"][field] == *value)
                .then(|| json!({"spec": fields(to)}))
        };
        let resource = if is_autoscaler { AUTOSCALERS } else { DEPLOYMENTS };
        self.edit(resource, &object.key(), swap).await
    }
}
