//! Label and node selectors.

use osstream_core::model::{self, Operator, Requirement, Selector};

use super::scalar::{Map, Text, names};
use crate::error::FieldError;

wire! {
    struct LabelSelector { match_labels: Map<Text>, match_expressions: Vec<Expression> }
    struct Expression { key: Text, operator: Text, values: Vec<Text> }
    struct NodeSelector { node_selector_terms: Vec<NodeSelectorTerm> }
    struct NodeSelectorTerm { match_expressions: Vec<Expression>, match_fields: Vec<Expression> }
}

/// Sorted, so that selectors that say the same are equal.
pub fn normalized(mut requirements: Vec<Requirement>) -> Selector {
    requirements.sort();
    requirements.dedup();
    Selector(requirements)
}

impl LabelSelector {
    pub fn model(&self) -> Result<Selector, FieldError> {
        let mut all = requirements(&self.match_expressions)?;
        let labels = self.match_labels.0.iter();
        all.extend(labels.map(|(key, value)| Requirement::equals(key.clone(), value.name())));
        Ok(normalized(all))
    }
}

pub fn optional(selector: &Option<LabelSelector>) -> Result<Option<Selector>, FieldError> {
    selector.as_ref().map(LabelSelector::model).transpose()
}

impl NodeSelector {
    pub fn model(&self) -> Result<model::NodeSelector, FieldError> {
        let terms = self.node_selector_terms.iter().map(NodeSelectorTerm::model);
        terms.collect::<Result<_, _>>().map(model::NodeSelector)
    }
}

impl NodeSelectorTerm {
    pub fn model(&self) -> Result<model::NodeSelectorTerm, FieldError> {
        Ok(model::NodeSelectorTerm {
            labels: normalized(requirements(&self.match_expressions)?),
            names: requirements(&self.match_fields)?,
        })
    }
}

fn requirements(expressions: &[Expression]) -> Result<Vec<Requirement>, FieldError> {
    let requirement = |expression: &Expression| {
        let operator = match &*expression.operator {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::Gt,
            "Lt" => Operator::Lt,
            _ => return Err(FieldError::Operator { key: expression.key.to_string() }),
        };
        Ok(Requirement { key: expression.key.name(), operator, values: names(&expression.values) })
    };
    expressions.iter().map(requirement).collect()
}
