//! OpenShift's MachineConfigPool, and its MachineOSConfig. It creates no machines, so it is written
//! through [`Configure`] and has no `PoolWriter`.

use http::Method;
use osstream_core::migration::{Configure, InPlace, Outcome, Record};
use osstream_core::model::{Key, Name, Snapshot, labels};
use serde_json::{Value, json};

use crate::actions::{Executor, STRICT_WRITE, outcome};
use crate::catalog;
use crate::connection::Connection;
use crate::error::Error;
use crate::query::{BUILDS, CATALOGS, LAYERS, MACHINE_CONFIG_POOLS, PODS, Query, Resource};
use crate::view::{Depth, Live, Part, config_pool_records};

/// Enough for the failing command and its error.
const LOG_LINES: usize = 20;
/// The container in which the Machine Config Operator runs buildah.
const BUILDER: &str = "image-build";
/// The architectures for which the osstream operator builds a MachineOSConfig. It is copied, since
/// a new canary pool has no nodes to take them from.
const ARCHITECTURES: &str = "osstream.dev/architectures";

/// The lists that describe the MachineConfigPools of a cluster.
pub(crate) fn parts(connection: &Connection, depth: Depth) -> Vec<Part> {
    let pools = [Query::all(MACHINE_CONFIG_POOLS), Query::all(CATALOGS), config_pool_records()];
    let pools = pools.map(|query| Part::followed(connection, query, None));
    match depth {
        Depth::Nodes => pools.into(),
        Depth::Services => Vec::new(),
        Depth::Everything => {
            pools.into_iter().chain([Part::once(connection, catalog::boot_images())]).collect()
        }
    }
}

/// The verbs that a move in place needs, each on a cluster-scoped resource.
pub(super) fn needs(seen: &Snapshot, work: &InPlace) -> Vec<(&'static str, Resource)> {
    let copies: &[_] = if work.canary_pool.is_some() { &["create", "delete"] } else { &[] };
    let on = |resource| ["get", "patch"].iter().chain(copies).map(move |verb| (*verb, resource));
    let mut needs: Vec<_> = on(MACHINE_CONFIG_POOLS).collect();
    if seen.layer_of(&work.pool.name).is_some() {
        needs.extend(on(LAYERS).chain([("list", BUILDS)]));
    }
    needs
}

impl Executor {
    pub async fn configure(&self, pool: &Name, change: &Configure) -> Result<Outcome, Error> {
        match change {
            Configure::Stream(stream) => {
                let stream = json!(stream.as_ref().map(|name| json!({"name": name})));
                self.edit_spec(pool, |_| json!({"osImageStream": stream})).await
            }
            Configure::Pause(paused) => self.edit_spec(pool, |_| json!({"paused": paused})).await,
            Configure::MaxUnavailable(most) => {
                self.edit_spec(pool, |_| json!({"maxUnavailable": most})).await
            }
            Configure::ExcludeCanaries(exclude) => {
                self.edit_spec(pool, |spec| excluding(spec, *exclude)).await
            }
            Configure::CreateCanary { source, stream, max_unavailable, mark } => {
                let spec = |source: &Value| {
                    json!({
                        "machineConfigSelector": source["machineConfigSelector"],
                        "pinnedImageSets": source["pinnedImageSets"],
                        "nodeSelector": {"matchLabels": {labels::CANARY: pool}},
                        "osImageStream": {"name": stream},
                        "maxUnavailable": max_unavailable,
                    })
                };
                self.copy(MACHINE_CONFIG_POOLS, source, pool, mark, spec).await
            }
            Configure::CopyLayer { source, containerfile, mark } => {
                let spec = |source: &Value| {
                    let mut spec = source.clone();
                    spec["machineConfigPool"] = json!({"name": pool});
                    spec["containerFile"] =
                        containerfile.as_ref().unwrap_or(&source["containerFile"]).clone();
                    spec
                };
                self.copy(LAYERS, source, pool, mark, spec).await
            }
            Configure::SwitchContainerfile { layer, canary, containerfile, mark } => {
                let proved = match canary {
                    Some(canary) => self.fetch(LAYERS, canary).await?,
                    None => None,
                };
                let proved = proved.as_ref().map(|canary| &canary["spec"]["containerFile"]);
                let containerfile = proved.or(containerfile.as_ref());
                self.edit_layer(layer, |layer| switched(layer, containerfile, mark)).await
            }
            Configure::ReleaseContainerfile { layer, restore, mark } => {
                self.edit_layer(layer, |layer| released(layer, *restore, mark)).await
            }
            Configure::DeleteLayer { mark } => self.delete_marked(LAYERS, pool, mark).await,
            Configure::DeleteCanary { mark } => {
                self.delete_marked(MACHINE_CONFIG_POOLS, pool, mark).await
            }
        }
    }

    async fn edit_spec(
        &self,
        pool: &Name,
        fields: impl Fn(&Value) -> Value,
    ) -> Result<Outcome, Error> {
        let patch = |pool: &Value| Some(json!({"spec": fields(&pool["spec"])}));
        Ok(match self.send_edit(MACHINE_CONFIG_POOLS, &Key::new("", pool.clone()), patch).await? {
            Ok(reply) if reply.status.is_success() => Outcome::Stored {
                generation: reply.json()["metadata"]["generation"].as_i64().unwrap_or(0),
            },
            Ok(reply) => outcome(&reply),
            Err(settled) => settled,
        })
    }

    async fn edit_layer(
        &self,
        name: &Name,
        edit: impl Fn(&Value) -> Option<Value>,
    ) -> Result<Outcome, Error> {
        self.edit(LAYERS, &Key::new("", name.clone()), edit).await
    }

    async fn fetch(&self, resource: Resource, name: &Name) -> Result<Option<Value>, Error> {
        let path = resource.object_path(&Key::new("", name.clone()));
        self.guest.get(&path, &format!("get {} {name}", resource.kind)).await
    }

    /// The copy has none of the source's labels: a KubeletConfig that selected it too would
    /// generate a second config, and GitOps would prune it.
    async fn copy(
        &self,
        resource: Resource,
        source: &Name,
        name: &Name,
        mark: &Name,
        spec: impl Fn(&Value) -> Value,
    ) -> Result<Outcome, Error> {
        let Some(original) = self.fetch(resource, source).await? else {
            return Ok(Outcome::Rejected(format!("{} {source} does not exist", resource.kind)));
        };
        let mut spec = spec(&original["spec"]);
        spec.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let mut annotations = json!({labels::MIGRATION: mark});
        if let Some(architectures) = original["metadata"]["annotations"].get(ARCHITECTURES) {
            annotations[ARCHITECTURES] = architectures.clone();
        }
        let manifest = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": name, "annotations": annotations},
            "spec": spec,
        });
        let path = format!("{}?{STRICT_WRITE}", resource.path(""));
        Ok(match outcome(&self.guest.send(Method::POST, &path, Some(&manifest)).await?) {
            Outcome::Conflict => Outcome::Done,
            other => other,
        })
    }

    async fn delete_marked(
        &self,
        resource: Resource,
        name: &Name,
        mark: &Name,
    ) -> Result<Outcome, Error> {
        let Some(object) =
            self.fetch(resource, name).await?.filter(|o| has(o, labels::MIGRATION, mark))
        else {
            return Ok(Outcome::Gone);
        };
        let options = json!({"preconditions": {"uid": object["metadata"]["uid"]}});
        let path = resource.object_path(&Key::new("", name.clone()));
        Ok(outcome(&self.guest.send(Method::DELETE, &path, Some(&options)).await?))
    }

    pub async fn read_build_log(&self, job: &Key) -> Result<Outcome, Error> {
        let mut pods = Vec::new();
        let query = Query::within(PODS, &job.namespace).labelled(&format!("job-name={}", job.name));
        let note = |json: &[u8]| {
            let metadata =
                serde_json::from_slice::<Value>(json).unwrap_or_default()["metadata"].take();
            let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
            pods.push((text("creationTimestamp"), text("name")));
            Ok(())
        };
        query.list(&self.guest, note).await?;
        let Some((_, pod)) = pods.into_iter().max() else { return Ok(Outcome::Gone) };
        let pod = PODS.object_path(&job.sibling(pod));
        let path = format!("{pod}/log?container={BUILDER}&tailLines={LOG_LINES}");
        let reply = self.guest.send(Method::GET, &path, None).await?;
        Ok(match outcome(&reply) {
            Outcome::Done => Outcome::Lines(
                String::from_utf8_lossy(&reply.body).lines().map(str::to_owned).collect(),
            ),
            other => other,
        })
    }
}

impl Live {
    /// Stops the roll-out for a paused record, whether or not a driver is running.
    pub(crate) async fn pause_config_pools(
        &self,
        record: &Record,
        work: &InPlace,
    ) -> Result<(), Error> {
        let own = record.progress.pool_paused.then_some(&work.pool.name);
        for pool in own.into_iter().chain(&work.canary_pool) {
            let path = MACHINE_CONFIG_POOLS.object_path(&Key::new("", pool.clone()));
            let request = format!("pause MachineConfigPool {pool}");
            let Some(live) = self.connection.get(&path, &request).await? else { continue };
            if live["metadata"]["uid"] == *work.uid || has(&live, labels::MIGRATION, &record.id) {
                let (path, patch) =
                    (format!("{path}?{STRICT_WRITE}"), json!({"spec": {"paused": true}}));
                let reply = self.connection.send(Method::PATCH, &path, Some(&patch)).await?;
                if !reply.status.is_success() {
                    return Err(self.connection.refusal(&reply, &request));
                }
            }
        }
        Ok(())
    }
}

fn has(object: &Value, annotation: &str, value: &str) -> bool {
    object["metadata"]["annotations"][annotation] == value
}

fn excluding(spec: &Value, exclude: bool) -> Value {
    let rule = json!({"key": labels::CANARY, "operator": "DoesNotExist"});
    let mut rules =
        spec["nodeSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
    rules.retain(|other| *other != rule);
    rules.extend(exclude.then_some(rule));
    json!({"nodeSelector": {"matchExpressions": Some(rules).filter(|rules| !rules.is_empty())}})
}

fn switched(layer: &Value, containerfile: Option<&Value>, mark: &str) -> Option<Value> {
    let earlier = &layer["spec"]["containerFile"];
    let annotations =
        json!({labels::SWITCHED_BY: mark, labels::EARLIER_CONTAINERFILE: earlier.to_string()});
    let spec = json!({"containerFile": containerfile.unwrap_or(earlier)});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": spec});
    (!has(layer, labels::SWITCHED_BY, mark)).then_some(patch)
}

fn released(layer: &Value, restore: bool, mark: &str) -> Option<Value> {
    let annotations = json!({labels::SWITCHED_BY: null, labels::EARLIER_CONTAINERFILE: null});
    let mut patch = json!({"metadata": {"annotations": annotations}});
    let earlier = layer["metadata"]["annotations"][labels::EARLIER_CONTAINERFILE].as_str();
    if let Some(earlier) =
        earlier.filter(|_| restore).and_then(|text| serde_json::from_str::<Value>(text).ok())
    {
        patch["spec"] = json!({"containerFile": earlier});
    }
    has(layer, labels::SWITCHED_BY, mark).then_some(patch)
}
