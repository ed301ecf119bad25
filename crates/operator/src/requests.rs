//! How controllers write to the API server, and how they read its answers.

use std::collections::BTreeMap;
use std::fmt::Debug;

use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use osstream_core::text::root_cause;
use osstream_encoding::text::without_bom;
use serde::de::DeserializeOwned;
use serde_json::json;

pub(crate) const MANAGER: &str = "osstream-operator";

pub(crate) fn post_params() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

/// Adds or removes a finalizer. It fails with a conflict if the object has changed since it was read.
pub(crate) async fn set_finalizer<K: ResourceExt + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    object: &K,
    finalizer: &str,
    is_set: bool,
) -> kube::Result<K> {
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != finalizer);
    let finalizers: Vec<_> = others.chain(is_set.then_some(finalizer)).collect();
    let metadata = json!({"finalizers": finalizers, "resourceVersion": object.resource_version()});
    api.patch(&object.name_any(), &patch_params(), &Patch::Merge(json!({"metadata": metadata})))
        .await
}

/// A ConfigMap's `data`, without the byte order marks of the files that it was made from.
pub(crate) fn text_values(data: Option<BTreeMap<String, String>>) -> BTreeMap<String, String> {
    data.into_iter().flatten().map(|(key, value)| (key, without_bom(&value).into())).collect()
}

/// `None` where the object, or its whole kind, is absent.
pub(crate) fn unless_gone<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some),
    }
}

/// The API server's message, or else the innermost cause.
pub(crate) fn error_message(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        error => root_cause(error),
    }
}
