//! What remains of an object once it is scanned. Snapshot files store exactly this.

use std::collections::BTreeMap;

use osstream_core::checks::hazards::SCAN_REVISION;
use osstream_core::model::host::{HostObject, Medium, Scope, Setting};
use osstream_core::model::{
    Name, NodeSelector, NodeSelectorTerm, ObjectRef, Requirement, Selector,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::FieldError;
use crate::wire::selector;

/// See [`HostObject`] for the fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Facts {
    pub reach: Reach,
    pub labels: BTreeMap<String, String>,
    pub selects_runc: bool,
    pub stock: bool,
    pub stripped: bool,
    pub fips: bool,
    pub settings: Vec<Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digests: Option<Vec<Name>>,
}

/// A [`Scope`], with its selector as the object wrote it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Reach {
    #[default]
    Chosen,
    Cluster,
    Pool(String),
    /// A label selector. An empty one matches no pool.
    Pools(Value),
    Node(String),
    /// A map of labels. An empty one matches every node.
    NodeLabels(Value),
    /// A node selector. An empty one matches every node.
    NodeTerms(Value),
}

impl Facts {
    /// `None` if the setting has neither a sign of a hazard nor a value to compare.
    pub fn of_one(reach: Reach, setting: Setting) -> Option<Self> {
        let matters = !setting.marks.is_empty() || !setting.values.is_empty();
        matters.then(|| Self { reach, settings: vec![setting], ..Self::default() })
    }

    pub fn stored(&self) -> Value {
        let mut stored = json!(self);
        stored["revision"] = SCAN_REVISION.into();
        stored
    }

    pub fn from_stored(stored: &Value) -> Result<Self, FieldError> {
        let mut facts = Self::deserialize(stored).map_err(|_| FieldError::StoredFacts)?;
        if stored["revision"].as_u64() < Some(SCAN_REVISION.into()) {
            facts.settings.push(unread("the snapshot", "an older osstream scanned for less"));
        }
        Ok(facts)
    }

    pub fn model(self, object: ObjectRef) -> Result<HostObject, FieldError> {
        Ok(HostObject {
            object,
            selects_runc: self.selects_runc,
            labels: self.labels.into_iter().collect(),
            scope: self.reach.model()?,
            stock: self.stock,
            stripped: self.stripped,
            fips: self.fips,
            settings: self.settings,
            digests: self.digests,
            boot_images: None,
            layering: None,
        })
    }
}

/// A part of an object that could not be scanned.
pub(super) fn unread(name: &str, why: impl ToString) -> Setting {
    Setting { unread: Some(why.to_string()), ..Setting::new(Medium::Document, name) }
}

impl Reach {
    fn model(self) -> Result<Scope, FieldError> {
        let one_term = |term| Scope::Nodes(NodeSelector(vec![term]));
        Ok(match self {
            Self::Chosen => Scope::Chosen,
            Self::Cluster => Scope::Cluster,
            Self::Pool(name) => Scope::Pool(name.into()),
            Self::Pools(selector) => match label_selector(selector)? {
                selector if selector.0.is_empty() => Scope::Chosen,
                selector => Scope::Pools(selector),
            },
            Self::Node(name) => one_term(NodeSelectorTerm {
                names: vec![Requirement::equals("metadata.name", name)],
                ..Default::default()
            }),
            Self::NodeLabels(labels) => match label_selector(json!({"matchLabels": labels}))? {
                labels if labels.0.is_empty() => Scope::Cluster,
                labels => one_term(NodeSelectorTerm { labels, ..Default::default() }),
            },
            Self::NodeTerms(terms) => match parse::<selector::NodeSelector>(terms)?.model()? {
                terms if terms.0.is_empty() => Scope::Cluster,
                terms => Scope::Nodes(terms),
            },
        })
    }
}

fn label_selector(value: Value) -> Result<Selector, FieldError> {
    parse::<selector::LabelSelector>(value)?.model()
}

fn parse<T: Default + serde::de::DeserializeOwned>(selector: Value) -> Result<T, FieldError> {
    let parsed = crate::wire::parse::<Option<T>>(selector.to_string().as_bytes());
    parsed.map(Option::unwrap_or_default).map_err(|fault| FieldError::InSelector(fault.cause))
}
