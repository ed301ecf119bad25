//! Where layered images are built.

use serde_json::{Value, json};

use super::Installation;

/// The buildah project's own, by digest, since builders are privileged. It keeps the images of its
/// `-immutable` tags.
pub const BUILDER_IMAGE: &str = "quay.io/buildah/stable:v1.43.5-immutable@sha256:7c2b605262748ace2c5c57c5550942d0adad57aec82ede3070927722306c0ffb";

/// Builders are privileged, so they stay out of the operator's namespace.
pub(crate) fn build_namespace(own: &str) -> String {
    // A namespace's name has at most 63 characters.
    format!("{own:.56}-builds")
}

pub(super) fn namespace(installation: &Installation) -> Value {
    let metadata = json!({
        "name": build_namespace(&installation.namespace),
        "labels": { "pod-security.kubernetes.io/enforce": "privileged" },
    });
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })
}
