//! The CustomResourceDefinitions, as `osstream install` prints them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use crate::machine_configuration::{
    ContainerRuntimeConfig, MachineConfigDefinition, MachineConfigNode, MachineConfigPool,
    MachineOSBuild, MachineOSConfig, OSImageStream, OSImageStreamV1Alpha1,
};
use crate::v1alpha1::{
    BootcStream, ClusterStreamCatalog, Migration, NodePool, PoolImage, StreamCatalog,
};

/// The kinds of `osstream.dev`, which are safe to install on any cluster.
pub fn own() -> Vec<CustomResourceDefinition> {
    [
        BootcStream::crd(),
        ClusterStreamCatalog::crd(),
        Migration::crd(),
        NodePool::crd(),
        PoolImage::crd(),
        StreamCatalog::crd(),
    ]
    .map(finish)
    .into()
}

/// OpenShift's kinds, for clusters without the Machine Config Operator.
pub fn machine_configuration() -> Vec<CustomResourceDefinition> {
    // Both versions have the same fields, so the API server converts without a webhook.
    let mut os_image_stream = OSImageStream::crd();
    os_image_stream.spec.versions.extend(OSImageStreamV1Alpha1::crd().spec.versions);

    let mut machine_config = MachineConfigDefinition::crd();
    schemas(&mut machine_config).for_each(|root| root.required = None);

    [
        os_image_stream,
        MachineConfigPool::crd(),
        machine_config,
        MachineConfigNode::crd(),
        ContainerRuntimeConfig::crd(),
        MachineOSConfig::crd(),
        MachineOSBuild::crd(),
    ]
    .map(finish)
    .into()
}

fn schemas(crd: &mut CustomResourceDefinition) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut())
}

fn finish(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    schemas(&mut crd).for_each(forbid_null);
    // The API server drops empty lists, which GitOps tools would then report as drift.
    let names = &mut crd.spec.names;
    names.categories.take_if(|list| list.is_empty());
    names.short_names.take_if(|list| list.is_empty());
    for version in &mut crd.spec.versions {
        version.additional_printer_columns.take_if(|list| list.is_empty());
        version.subresources.take_if(|s| s.status.is_none() && s.scale.is_none());
    }
    crd
}

/// The optional fields in which OpenShift stores a `null`.
const NULLABLE: [&str; 2] = ["kernelArguments", "lastTransitionTime"];

/// An `Option` derives as nullable, so `osImageStream: null` would be stored and count as set.
/// Without `nullable` the API server drops the field, as it does on OpenShift.
fn forbid_null(schema: &mut JSONSchemaProps) {
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    for (name, field) in schema.properties.iter_mut().flatten() {
        field.nullable.take_if(|_| !NULLABLE.contains(&name.as_str()));
        forbid_null(field);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        forbid_null(item);
    }
}
