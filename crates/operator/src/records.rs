//! Finds the migration that moves a pool, so that the pool's controller keeps to its windows and
//! waivers even while no driver runs.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use osstream_core::migration::{Phase, Record};
use osstream_core::model::{Key, StoredRecord, labels};

/// `None` once the pool has moved, and for a record that cannot be read.
pub(crate) async fn moving(client: &Client, pool: &Key) -> kube::Result<Option<Record>> {
    let home = Record::home_of(pool);
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), &home.namespace);
    let stored = config_maps.list(&ListParams::default().labels(labels::MIGRATION)).await?;
    let mut records = stored.into_iter().filter_map(|map| {
        let key = home.sibling(map.name_any());
        let document = map.data?.remove(StoredRecord::DATA_KEY)?;
        Record::parse(&StoredRecord { key, document }).ok()
    });
    Ok(records.find(|record| {
        let phase = record.progress.phase;
        record.plan.involves(pool) && phase != Phase::Migrated && !phase.is_final()
    }))
}
