//! Writes a catalog's status.

use kube::Api;
use kube::runtime::events::EventType;
use osstream_api::machine_configuration::Stream;
use osstream_api::v1alpha1::CatalogStatus;

use crate::context::{Context, HasConditions};

/// Also records one Event that lists the streams that came, changed or went.
pub(crate) async fn report<K: HasConditions<Status = CatalogStatus>>(
    context: &Context,
    api: &Api<K>,
    catalog: &K,
    status: CatalogStatus,
) -> kube::Result<()> {
    let before = catalog.status().map_or(&[][..], |status| &status.available_streams);
    let changes = changes(before, &status.available_streams).join("; ");
    context.write_status(api, catalog, status).await?;
    if !changes.is_empty() {
        context.record_event(catalog, EventType::Normal, "StreamsChanged", &changes).await;
    }
    Ok(())
}

fn changes(before: &[Stream], now: &[Stream]) -> Vec<String> {
    let gone = before.iter().filter(|old| now.iter().all(|stream| stream.name != old.name));
    let set = now.iter().filter(|stream| !before.contains(stream));
    let set = set.map(|stream| format!("{} is {}", stream.name, stream.os_image));
    gone.map(|stream| format!("{} is gone", stream.name)).chain(set).collect()
}
