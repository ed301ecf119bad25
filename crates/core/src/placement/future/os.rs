//! What a node reports differently on another stream.

use crate::model::{Name, Node};
use crate::profile::{CloudOs, Os, Runtime, satisfies};

const OS_ID: &str = "node.openshift.io/os_id";
const RELEASE: &str = "feature.node.kubernetes.io/system-os_release.";
const KERNEL: &str = "feature.node.kubernetes.io/kernel-version.";

pub(crate) fn is_os_label(key: &str) -> bool {
    [OS_ID, "cloud.google.com/gke-os-distribution"].contains(&key)
        || [RELEASE, KERNEL, "kubernetes.azure.com/os-sku"].iter().any(|it| key.starts_with(it))
}

fn on_cloud_os(node: &Node, named: &CloudOs) -> Node {
    let os = named.os.as_ref().unwrap_or(&Os::UNKNOWN);
    let ([id, version], kernel) = (named.release, os.kernel.map(|part| part.to_string()));
    let (major, minor) = version.split_once('.').unwrap_or((version, ""));
    let relabelled = |key: &str, value: &Name| -> Name {
        match (key.strip_prefix(RELEASE), key.strip_prefix(KERNEL)) {
            (Some("ID"), _) => id.into(),
            (Some("VERSION_ID"), _) => version.into(),
            (Some("VERSION_ID.major"), _) => major.into(),
            (Some("VERSION_ID.minor"), _) => minor.into(),
            (_, Some("full")) => kernel.join(".").into(),
            (_, Some("major")) => kernel[0].as_str().into(),
            (_, Some("minor")) => kernel[1].as_str().into(),
            _ => value.clone(),
        }
    };
    Node {
        labels: node.labels.iter().map(|(key, v)| (key.clone(), relabelled(key, v))).collect(),
        os_image: named.os_image.into(),
        kernel_version: kernel.join(".").into(),
        // A runtime that is newer than the OS's own does not go back.
        runtime_version: match os.runtime {
            Some(Runtime::Containerd { major: 2 }) => "containerd://2".into(),
            _ => node.runtime_version.clone(),
        },
        current_stream: node.current_stream.as_ref().map(|_| named.stream.into()),
        ..node.clone()
    }
}

/// The node after it has booted `stream`: its OS name, its kernel and the labels that tell them.
pub fn on_stream(node: &Node, stream: &str) -> Node {
    if satisfies(&node.os_image, stream) {
        return node.clone();
    } else if let Some(named) = CloudOs::of_stream(stream) {
        return on_cloud_os(node, named);
    }
    let (family, major) = stream.rsplit_once('-').unwrap_or(("rhel", stream));
    let centos = family == "centos" || node.os_image.contains("CentOS");
    let os = Os::listed(&format!("rhel-{major}")).unwrap_or(&Os::UNKNOWN);
    let (minor, kernel) = (os.minor.to_string(), os.kernel.map(|part| part.to_string()));
    let version = format!("{major}.{minor}");
    let kernel_version = format!("{}-0.el{major}", kernel.join("."));
    let relabelled = |key: &str, value: &Name| -> Name {
        match (key.strip_prefix(RELEASE), key.strip_prefix(KERNEL)) {
            _ if key == OS_ID => if centos { "centos" } else { "rhel" }.into(),
            (Some("ID"), _) => if centos { "centos" } else { "rhel" }.into(),
            (Some("VERSION_ID" | "RHEL_VERSION" | "OSTREE_VERSION"), _) => version.as_str().into(),
            (Some("VERSION_ID.major"), _) => major.into(),
            (Some("VERSION_ID.minor"), _) => minor.as_str().into(),
            (_, Some("full")) => kernel_version.as_str().into(),
            (_, Some("major")) => kernel[0].as_str().into(),
            (_, Some("minor")) => kernel[1].as_str().into(),
            (_, Some("revision")) => kernel[2].as_str().into(),
            _ => value.clone(),
        }
    };
    Node {
        labels: node.labels.iter().map(|(key, v)| (key.clone(), relabelled(key, v))).collect(),
        os_image: match centos {
            true => format!("CentOS Stream CoreOS {major}.0").into(),
            false => format!("Red Hat Enterprise Linux CoreOS {version}").into(),
        },
        kernel_version: kernel_version.into(),
        current_stream: node.current_stream.as_ref().map(|_| stream.into()),
        ..node.clone()
    }
}
