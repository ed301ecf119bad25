//! Resolves the `distributionVersion` annotation on Cluster API's objects, and writes their real
//! `version` once the change has passed the checks.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectList, Patch};
use kube::error::DiscoveryError;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::events::EventType;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use osstream_api::v1alpha1::{ClusterStreamCatalog, Release, StreamCatalog};
use osstream_core::distribution::{DISTRIBUTION_VERSION, TABLES};
use osstream_core::merge_patch::{at, merged};
use osstream_core::model::cluster_api::{
    ACCEPTED, Accepted, CLUSTER_NAME, CONTROL_PLANE_REF, REFUSED, Role,
};
use osstream_core::model::{ClusterApi, ClusterApiObject};
use serde_json::{Value, json};

use super::Entry;
use crate::conditions::printable;
use crate::context::Context;
use crate::requests::{error_message, patch_params, post_params, unless_gone};

const NAME: &str = "distribution-version";

/// Its rights are in a role of their own, which `install --distribution-versions` adds.
pub(super) const ENTRY: Entry = Entry {
    name: NAME,
    standalone: false,
    permissions: &[],
    may_run: |_| Ok(()),
    run: |context| run(context).boxed(),
};

const GROUPS: [&str; 2] = ["cluster.x-k8s.io", "controlplane.cluster.x-k8s.io"];
const VERSIONED: [Role; 6] = [
    Role::Cluster,
    Role::ControlPlane,
    Role::Deployment,
    Role::MachineSet,
    Role::Machine,
    Role::MachinePool,
];

/// How often API discovery is repeated. Each provider brings its own control plane kind, so there
/// is no fixed list of kinds.
const DISCOVER_EVERY: Duration = Duration::from_secs(30);
/// A refusal can end without any change to its object, through a new version table or an upgrade of
/// the control plane.
const RECHECK_REFUSAL: Duration = Duration::from_secs(10);

type Kinds = Arc<[(Role, ApiResource)]>;

async fn run(context: Arc<Context>) {
    let mut kinds = Kinds::default();
    loop {
        let controllers = join_all(kinds.iter().map(|(_, kind)| control(&context, kind, &kinds)));
        let stopped = async { tokio::join!(controllers, context.stop.cancelled()) };
        // A reconcile makes one write, so cancelling the controllers when the kinds change loses
        // nothing.
        let next = tokio::select! {
            next = wait_for_changed_kinds(&context.client, &kinds) => next,
            _ = stopped => return,
        };
        kinds = next;
    }
}

async fn wait_for_changed_kinds(client: &Client, known: &Kinds) -> Kinds {
    loop {
        match discover(client).await {
            Ok(kinds) if kinds != *known => return kinds,
            Ok(_) => {}
            Err(error) => tracing::warn!(controller = NAME, "{}", error_message(&error)),
        }
        tokio::time::sleep(DISCOVER_EVERY).await;
    }
}

/// The served kinds that have a version field, and that the operator may watch and patch.
async fn discover(client: &Client) -> kube::Result<Kinds> {
    let mut kinds = Vec::new();
    for group in GROUPS {
        let group = match kube::discovery::group(client, group).await {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => continue,
            group => group?,
        };
        for (kind, _) in group.resources_by_stability() {
            let role = Role::of(&kind.api_version, &kind.kind);
            let Some(role) = role.filter(|role| VERSIONED.contains(role)) else { continue };
            // The role for NodePools can also list some of these kinds, so a successful list would
            // not prove the right to patch.
            if may(client, "watch", &kind).await? && may(client, "patch", &kind).await? {
                kinds.push((role, kind));
            }
        }
    }
    kinds.sort_by(|a, b| (a.0, &a.1.kind).cmp(&(b.0, &b.1.kind)));
    Ok(kinds.into())
}

async fn may(client: &Client, verb: &str, kind: &ApiResource) -> kube::Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(kind.group.clone()),
        resource: Some(kind.plural.clone()),
        ..ResourceAttributes::default()
    });
    let review = Api::all(client.clone()).create(&post_params(), &review).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

async fn control(context: &Arc<Context>, kind: &ApiResource, kinds: &Kinds) {
    let writer = reflector::store::Writer::new(kind.clone());
    let store = writer.as_reader();
    let api = Api::<DynamicObject>::all_with(context.client.clone(), kind);
    // Machines are many and few are annotated, so only the metadata of each is kept.
    let objects = watcher(api, watcher::Config::default()).default_backoff().modify(|object| {
        (object.data, object.metadata.managed_fields) = (json!({}), None);
    });
    let objects = objects.reflect(writer).applied_objects();
    let controller = Controller::for_stream_with(objects, store, kind.clone());
    let reconcile = |object| reconcile(object, kind.clone(), kinds.clone(), context.clone());
    context.run_controller(NAME, controller, reconcile).await;
}

async fn reconcile(
    object: Arc<DynamicObject>,
    kind: ApiResource,
    kinds: Kinds,
    context: Arc<Context>,
) -> kube::Result<Action> {
    let is_annotated =
        [DISTRIBUTION_VERSION, ACCEPTED, REFUSED].map(|key| object.annotations().contains_key(key));
    let (true, None, Some(namespace)) =
        (is_annotated.contains(&true), &object.metadata.deletion_timestamp, object.namespace())
    else {
        return Ok(Action::await_change());
    };
    let api = Api::<DynamicObject>::namespaced_with(context.client.clone(), &namespace, &kind);
    let Some(object) = api.get_opt(&object.name_any()).await? else {
        return Ok(Action::await_change());
    };
    let Some(read) = model(&kind, &object) else { return Ok(Action::await_change()) };
    let verdict = match (read.distribution_version(), read.settled()) {
        (Some(_), _) if read.inherits_version() => return Ok(Action::await_change()),
        (_, Some(accepted)) => Some(Ok(accepted)),
        (Some(_), None) => read_cluster(&context.client, &kinds, &read).await?.judge(&read),
        (None, None) => None,
    };
    let subject = Subject { context: &context, api, object, kind };
    let (reason, note) = match verdict {
        None => {
            subject.write(annotation_patch(json!({ACCEPTED: null, REFUSED: null}))).await?;
            return Ok(Action::await_change());
        }
        Some(Ok(accepted)) => match subject.accept(&accepted, read.version_field()).await {
            // Cluster API's webhooks have rules of their own.
            Err(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => {
                ("NotAdmitted", format!("the API server refused the version: {}", status.message))
            }
            written => return written.map(|()| Action::await_change()),
        },
        Some(Err(error)) => (error.reason(), error.to_string()),
    };
    if subject.write(annotation_patch(json!({REFUSED: printable(&note)}))).await? {
        subject.record_event(EventType::Warning, reason, &note).await;
    }
    Ok(Action::requeue(RECHECK_REFUSAL))
}

fn annotation_patch(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

/// An annotated object, as it was read.
struct Subject<'a> {
    context: &'a Context,
    api: Api<DynamicObject>,
    object: DynamicObject,
    kind: ApiResource,
}

impl Subject<'_> {
    async fn accept(&self, accepted: &Accepted, version_field: Option<&str>) -> kube::Result<()> {
        let notes = annotation_patch(json!({ACCEPTED: json!(accepted).to_string(), REFUSED: null}));
        let version = version_field.map_or(json!({}), |field| at(field, json!(accepted.version)));
        if self.write(merged(&notes, &version)).await? {
            let Accepted { distribution, distribution_version, version } = accepted;
            let note = format!("{distribution} {distribution_version} is Kubernetes {version}");
            self.record_event(EventType::Normal, "VersionAccepted", &note).await;
        }
        Ok(())
    }

    /// Returns false if the patch would change nothing. It carries the resource version, since the
    /// checks hold only for the object as it was read.
    async fn write(&self, mut patch: Value) -> kube::Result<bool> {
        let stored = json!(self.object);
        if merged(&stored, &patch) == stored {
            return Ok(false);
        }
        patch["metadata"]["resourceVersion"] = json!(self.object.resource_version());
        self.api
            .patch(&self.object.name_any(), &patch_params(), &Patch::Merge(patch))
            .await
            .map(|_| true)
    }

    async fn record_event(&self, type_: EventType, reason: &str, note: &str) {
        self.context
            .record_event_on(&self.object.object_ref(&self.kind), type_, reason, note)
            .await;
    }
}

/// `None` also for an object that a NodePool generated, since that pool sets its version.
fn model(kind: &ApiResource, object: &DynamicObject) -> Option<ClusterApiObject> {
    let typed = json!({"apiVersion": kind.api_version, "kind": kind.kind});
    ClusterApiObject::from_manifest(merged(&json!(object), &typed)).ok().flatten()
}

/// The object's Cluster with its control plane and machines, and its namespace's tables and releases.
async fn read_cluster(
    client: &Client,
    kinds: &Kinds,
    of: &ClusterApiObject,
) -> kube::Result<ClusterApi> {
    let namespace = &*of.object.namespace;
    let (mut all, mut cluster) = (ClusterApi::default(), of.cluster.clone());
    // Clusters come first, since only a Cluster says which control plane belongs to it.
    for (role, kind) in kinds.iter() {
        let mut parameters = ListParams::default();
        if let (Role::Machine, Some(name)) = (role, &cluster) {
            parameters = parameters.labels(&format!("{CLUSTER_NAME}={name}"));
        }
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, kind);
        for object in api.list(&parameters).await? {
            let Some(part) = model(kind, &object) else { continue };
            if part.referent(CONTROL_PLANE_REF).as_ref() == Some(&of.object) {
                cluster.clone_from(&part.cluster);
            }
            if part.cluster.is_none() || part.cluster == cluster {
                all.store(&Arc::new(part), true);
            }
        }
    }
    for release in releases(client, namespace).await? {
        all.add_release(release.version.as_deref(), release.kubernetes_version.as_deref());
    }
    let tables = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(TABLES).await?;
    let tables =
        tables.map(|map| ConfigMap { data: Some(crate::requests::text_values(map.data)), ..map });
    if let Ok(Some(tables)) = ClusterApiObject::from_manifest(json!(tables)) {
        all.store(&Arc::new(tables), true);
    }
    Ok(all)
}

/// The releases that the catalogs of a namespace, and of the cluster, were read from.
pub(super) async fn releases(client: &Client, namespace: &str) -> kube::Result<Vec<Release>> {
    let all = ListParams::default();
    let near =
        or_none(Api::<StreamCatalog>::namespaced(client.clone(), namespace).list(&all).await)?;
    let wide = or_none(Api::<ClusterStreamCatalog>::all(client.clone()).list(&all).await)?;
    let statuses = near.into_iter().map(|c| c.status).chain(wide.into_iter().map(|c| c.status));
    Ok(statuses.filter_map(|status| status?.release).collect())
}

/// A kind that is not installed has no objects.
fn or_none<K: Clone>(listed: kube::Result<ObjectList<K>>) -> kube::Result<Vec<K>> {
    Ok(unless_gone(listed)?.map_or(Vec::new(), |list| list.items))
}
