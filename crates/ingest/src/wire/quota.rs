//! ResourceQuotas, and the Events in which controllers report a pod that was refused.

use osstream_core::model::{self, ObjectRef, Operator, Requirement, Selector};

use super::Metadata;
use super::requests::Amounts;
use super::scalar::{Text, names};

wire! {
    struct Quota { metadata: Metadata, spec: Spec, status: Status }
    struct Spec { hard: Amounts, scopes: Vec<Text>, scope_selector: ScopeSelector }
    struct ScopeSelector { match_expressions: Vec<Scope> }
    struct Scope { scope_name: Text, operator: Text, values: Vec<Text> }
    struct Status { used: Amounts }
    struct Event {
        metadata: Metadata,
        involved_object: Involved,
        message: Text,
        first_timestamp: Text,
        last_timestamp: Text,
    }
    struct Involved { kind: Text, namespace: Text, name: Text }
}

impl Quota {
    pub fn model(&self) -> model::Quota {
        let (mut room, used) = (self.spec.hard.model(), self.status.used.model());
        room.0.iter_mut().for_each(|(limit, left)| *left -= used.get(limit));
        let listed = (self.spec.scopes.iter()).map(|scope| Requirement {
            key: scope.name(),
            operator: Operator::Exists,
            values: Vec::new(),
        });
        let selected = self.spec.scope_selector.match_expressions.iter().map(|scope| Requirement {
            key: scope.scope_name.name(),
            operator: match &*scope.operator {
                "In" => Operator::In,
                "NotIn" => Operator::NotIn,
                "DoesNotExist" => Operator::DoesNotExist,
                _ => Operator::Exists,
            },
            values: names(&scope.values),
        });
        let scopes = Selector(listed.chain(selected).collect());
        model::Quota { key: self.metadata.key(), room, scopes }
    }
}

impl Event {
    pub fn model(&self) -> model::FailedCreate {
        let Involved { kind, namespace, name } = &self.involved_object;
        let created = self.metadata.creation_timestamp.parse().unwrap_or_default();
        model::FailedCreate {
            key: self.metadata.key(),
            controller: ObjectRef::new(kind.name(), namespace.name(), name.name()),
            message: self.message.name(),
            first: self.first_timestamp.parse().unwrap_or(created),
            last: self.last_timestamp.parse().unwrap_or(created),
        }
    }
}
