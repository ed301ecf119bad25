//! The objects that say which streams and boot images a cluster has.

use futures::future::try_join_all;
use osstream_core::boot_image::{CONFIG_MAP, CONFIG_MAP_NAMESPACE};
use osstream_core::model::Coverage;
use serde_json::Value;

use crate::query::{
    CATALOGS, CLUSTER_VERSIONS, CONFIG_MAPS, MACHINE_CONFIG_POOLS, NODE_POOLS, Query, Resource,
    resource,
};
use crate::{Error, Live};

const OSSTREAM: &str = "osstream.dev/v1alpha1";
const CONFIG: &str = "config.openshift.io/v1";
const HOSTED_CATALOGS: Resource = resource(OSSTREAM, "StreamCatalog", "streamcatalogs");
const CLUSTER_CATALOGS: Resource =
    resource(OSSTREAM, "ClusterStreamCatalog", "clusterstreamcatalogs");

pub(crate) fn boot_images() -> Query {
    Query::within(CONFIG_MAPS, CONFIG_MAP_NAMESPACE).named(CONFIG_MAP)
}

/// Where a management cluster may list the boot images of a hosted cluster's release.
pub(crate) fn boot_image_lists(namespace: &str) -> [Query; 2] {
    [Query::within(HOSTED_CATALOGS, namespace), boot_images()]
}

/// The operator's catalogs, from which pools that are not HyperShift's take their images.
pub(crate) fn own_catalogs(namespace: &str) -> [Query; 2] {
    [Query::within(HOSTED_CATALOGS, namespace), Query::all(CLUSTER_CATALOGS)]
}

/// Few users may read these, and the check that needs them says when they were not seen.
pub(crate) fn lists_boot_images(query: &Query) -> bool {
    [HOSTED_CATALOGS, CLUSTER_CATALOGS].contains(&query.resource)
        || &*query.namespace == CONFIG_MAP_NAMESPACE
}

impl Live {
    /// Catalogs, boot images and what discovery starts from, whole. Kinds that the cluster does
    /// not serve are left out; so are forbidden ones, unless nothing else is there.
    pub async fn catalog_objects(&self, namespace: Option<&str>) -> Result<Vec<Value>, Error> {
        let all = |api_version, kind, plural| Query::all(resource(api_version, kind, plural));
        let queries = [
            Query::all(CATALOGS),
            Query::all(CLUSTER_CATALOGS),
            Query::within(HOSTED_CATALOGS, namespace.unwrap_or("")),
            boot_images(),
            Query::within(CONFIG_MAPS, CONFIG_MAP_NAMESPACE).named("machine-config-osimageurl"),
            Query::all(CLUSTER_VERSIONS),
            all(CONFIG, "ImageDigestMirrorSet", "imagedigestmirrorsets"),
            all(CONFIG, "ImageTagMirrorSet", "imagetagmirrorsets"),
            all(
                "operator.openshift.io/v1alpha1",
                "ImageContentSourcePolicy",
                "imagecontentsourcepolicies",
            ),
        ];
        let lists = try_join_all(queries.iter().map(|query| self.whole_objects(query))).await?;
        let denied = queries.iter().zip(&lists).filter(|(_, list)| list.is_none());
        let mut denied: Vec<_> = denied.map(|(query, _)| query.describe("list")).collect();
        denied.dedup();
        let objects: Vec<_> = lists.into_iter().flatten().flatten().collect();
        if objects.is_empty() && !denied.is_empty() {
            return Err(Error::Forbidden { cluster: self.connection.label.clone(), denied });
        }
        Ok(objects)
    }

    /// The whole objects of MachineConfigPools and of what they are rendered and built from.
    /// NodePools are included, so that a NodePool's name is not reported as a typo.
    pub async fn machine_config_objects(&self) -> Result<Vec<Value>, Error> {
        let api_version = MACHINE_CONFIG_POOLS.api_version;
        let queries = [
            MACHINE_CONFIG_POOLS,
            resource(api_version, "MachineConfig", "machineconfigs"),
            resource(api_version, "ContainerRuntimeConfig", "containerruntimeconfigs"),
            resource(api_version, "MachineOSConfig", "machineosconfigs"),
            NODE_POOLS,
        ]
        .map(Query::all);
        let lists = try_join_all(queries.iter().map(|query| self.whole_objects(query))).await?;
        let denied = queries.iter().zip(&lists).filter(|(_, list)| list.is_none());
        let denied = denied.filter(|(query, _)| query.resource != NODE_POOLS);
        let denied: Vec<_> = denied.map(|(query, _)| query.describe("list")).collect();
        if !denied.is_empty() {
            return Err(Error::Forbidden { cluster: self.connection.label.clone(), denied });
        }
        Ok(lists.into_iter().flatten().flatten().collect())
    }

    /// `None` where the list is forbidden.
    async fn whole_objects(&self, query: &Query) -> Result<Option<Vec<Value>>, Error> {
        let mut objects = Vec::new();
        let add = |json: &[u8]| {
            if let Ok(Value::Object(mut object)) = serde_json::from_slice(json) {
                // The items of a built-in list do not repeat their kind.
                object.insert("apiVersion".into(), query.resource.api_version.into());
                object.insert("kind".into(), query.resource.kind.into());
                objects.push(object.into());
            }
            Ok(())
        };
        let listing = query.list(&self.connection, add).await?;
        Ok((listing.coverage != Coverage::Forbidden).then_some(objects))
    }
}
