//! Claims, volumes, their classes and what each node can attach.

use osstream_core::model::{self, Key, Name, Operator, Requirement};

use super::Metadata;
use super::meta::NameOnly;
use super::scalar::{Int, Present, Text, names};
use super::selector::{self, NodeSelector};
use super::shape::Path;
use crate::error::FieldError;

wire! {
    struct Claim { metadata: Metadata, spec: ClaimSpec }
    struct ClaimSpec { volume_name: Text, storage_class_name: Text, access_modes: Vec<Text> }

    struct Volume { metadata: Metadata, spec: VolumeSpec, status: VolumeStatus }
    struct VolumeSpec {
        claim_ref: Option<NameOnly>,
        node_affinity: VolumeAffinity,
        local: Option<Path>,
        host_path: Option<Path>,
        csi: Csi,
        aws_elastic_block_store: Option<Present>,
        azure_disk: Option<Present>,
        azure_file: Option<Present>,
        cinder: Option<Present>,
        gce_persistent_disk: Option<Present>,
        portworx_volume: Option<Present>,
        vsphere_volume: Option<Present>,
    }
    struct VolumeAffinity { required: Option<NodeSelector> }
    struct Csi { driver: Text, volume_handle: Text }
    struct VolumeStatus { phase: Text }

    struct StorageClass { metadata: Metadata, provisioner: Text, allowed_topologies: Vec<Topology> }
    struct Topology { match_label_expressions: Vec<TopologyLabel> }
    struct TopologyLabel { key: Text, values: Vec<Text> }

    struct CsiNode { metadata: Metadata, spec: CsiNodeSpec }
    struct CsiNodeSpec { drivers: Vec<Driver> }
    struct Driver { name: Text, topology_keys: Vec<Text>, allocatable: DriverLimit }
    struct DriverLimit { count: Int }
}

impl Claim {
    pub fn model(&self) -> model::Claim {
        let by_annotation = self.metadata.annotations.storage_class.given();
        model::Claim {
            key: self.metadata.key(),
            volume: self.spec.volume_name.given(),
            storage_class: by_annotation.or_else(|| self.spec.storage_class_name.given()),
            single_pod: self.spec.access_modes.iter().any(|mode| mode.is("ReadWriteOncePod")),
            single_node: matches!(&self.spec.access_modes[..], [only] if only.is("ReadWriteOnce")),
        }
    }
}

impl Volume {
    pub fn model(&self) -> Result<model::Volume, FieldError> {
        let spec = &self.spec;
        let is_unbound = matches!(&*self.status.phase, "Available" | "Released" | "Failed");
        let affinity = spec.node_affinity.required.as_ref();
        Ok(model::Volume {
            name: self.metadata.name.name(),
            labels: self.metadata.labels.labels(),
            claim: (spec.claim_ref.as_ref().filter(|_| !is_unbound))
                .map(|claim| Key::new(claim.namespace.name(), claim.name.name())),
            node_affinity: affinity.map(NodeSelector::model).transpose()?,
            driver: spec.csi.driver.given().or_else(|| spec.migrated_driver()),
            handle: spec.csi.volume_handle.given(),
            local_path: spec.local.as_ref().or(spec.host_path.as_ref()).map(|at| at.path.name()),
        })
    }
}

impl VolumeSpec {
    fn migrated_driver(&self) -> Option<Name> {
        [
            (self.aws_elastic_block_store, "ebs.csi.aws.com"),
            (self.azure_disk, "disk.csi.azure.com"),
            (self.azure_file, "file.csi.azure.com"),
            (self.cinder, "cinder.csi.openstack.org"),
            (self.gce_persistent_disk, "pd.csi.storage.gke.io"),
            (self.portworx_volume, "pxd.portworx.com"),
            (self.vsphere_volume, "csi.vsphere.vmware.com"),
        ]
        .into_iter()
        .find_map(|(source, driver)| source.map(|_| driver.into()))
    }
}

impl StorageClass {
    pub fn model(&self) -> model::StorageClass {
        let requirement = |label: &TopologyLabel| Requirement {
            key: label.key.name(),
            operator: Operator::In,
            values: names(&label.values),
        };
        let term = |topology: &Topology| model::NodeSelectorTerm {
            labels: selector::normalized(
                topology.match_label_expressions.iter().map(requirement).collect(),
            ),
            names: Vec::new(),
        };
        model::StorageClass {
            name: self.metadata.name.name(),
            provisioner: self.provisioner.name(),
            allowed_topologies: (!self.allowed_topologies.is_empty())
                .then(|| model::NodeSelector(self.allowed_topologies.iter().map(term).collect())),
        }
    }
}

impl CsiNode {
    pub fn model(&self) -> model::CsiNode {
        let drivers = || self.spec.drivers.iter();
        model::CsiNode {
            name: self.metadata.name.name(),
            attach_limits: drivers()
                .filter_map(|driver| Some((driver.name.name(), driver.allocatable.count.count()?)))
                .collect(),
            topology_keys: drivers().flat_map(|driver| names(&driver.topology_keys)).collect(),
        }
    }
}
