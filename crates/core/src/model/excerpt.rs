//! Objects of which only a few fields matter, such as other operators' custom resources.

use std::sync::Arc;

use serde_json::Value;

use super::{Labels, Name, ObjectRef, Snapshot};

/// A kind that is read as an [`Excerpt`].
#[derive(Clone, Copy, Debug)]
pub struct ExcerptKind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The paths that are kept; see [`field_at`].
    pub fields: &'static [&'static str],
    /// The name of the one object that is read, where others may hold secrets.
    pub only: Option<&'static str>,
    pub(super) ailment: fn(&Excerpt) -> Option<Ailment>,
}

/// What an object's own status says is wrong with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ailment {
    /// It completes a sentence that starts with the object's name.
    pub predicate: String,
    /// It has lost data or service already, and not only redundancy.
    pub is_grave: bool,
}

impl ExcerptKind {
    pub const SERVICE_ACCOUNT: Self = Self::new("v1", "ServiceAccount", "serviceaccounts", &[]);
    pub const PRIORITY_CLASS: Self =
        Self::new("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", &[]);

    pub(super) const fn new(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        fields: &'static [&'static str],
    ) -> Self {
        Self { api_version, kind, plural, fields, only: None, ailment: |_| None }
    }

    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn find(group: &str, kind: &str) -> Option<&'static Self> {
        let built_in: &'static [Self] = &[Self::SERVICE_ACCOUNT, Self::PRIORITY_CLASS];
        let of_operators = super::AppOperator::all().iter().flat_map(|it| it.kinds);
        built_in.iter().chain(of_operators).find(|it| it.kind == kind && it.group() == group)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Excerpt {
    pub object: ObjectRef,
    /// The value at each of its kind's paths that it has.
    pub fields: Labels,
    pub ailment: Option<Ailment>,
}

impl Excerpt {
    /// `None` for an object other than its kind's [`ExcerptKind::only`].
    pub fn of(kind: &ExcerptKind, manifest: &Value) -> Option<Self> {
        let text = |field: &str| manifest["metadata"][field].as_str().unwrap_or_default();
        if kind.only.is_some_and(|only| only != text("name")) {
            return None;
        }
        let fields = kind.fields.iter().filter_map(|path| Some((*path, field_at(manifest, path)?)));
        let object = ObjectRef::new(kind.kind, text("namespace"), text("name"));
        let excerpt = Self { object, fields: fields.collect(), ailment: None };
        Some(Self { ailment: (kind.ailment)(&excerpt), ..excerpt })
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.fields.get(path).map(|value| &**value)
    }

    pub(super) fn number(&self, path: &str) -> Option<u32> {
        self.get(path)?.parse().ok()
    }
}

/// The value at a dotted path, as text. In a list, a step picks the item of that `type`, as in
/// `status.conditions.Ready.status`. A path that ends at a list gives its length.
pub fn field_at(object: &Value, path: &str) -> Option<String> {
    let value = path.split('.').try_fold(object, |value, step| match value {
        Value::Array(items) => items.iter().find(|item| item["type"] == step),
        _ => value.get(step),
    })?;
    match value {
        Value::Null | Value::Object(_) => None,
        Value::Array(items) => Some(items.len().to_string()),
        scalar => Some(crate::text::unquoted(scalar)),
    }
}

impl Snapshot {
    /// The objects of a kind in one namespace, or with `None` in all.
    pub fn excerpts_of<'a>(
        &'a self,
        kind: &'a str,
        namespace: Option<&'a Name>,
    ) -> impl Iterator<Item = &'a Arc<Excerpt>> {
        let first = ObjectRef::new(kind, namespace.cloned().unwrap_or_default(), "");
        let is_wanted = move |it: &&Arc<Excerpt>| {
            &*it.object.kind == kind && namespace.is_none_or(|only| it.object.namespace == *only)
        };
        self.excerpts.range(first..).map(|(_, excerpt)| excerpt).take_while(is_wanted)
    }
}
