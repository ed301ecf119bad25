//! Snapshot files.

use std::io::Read;
use std::path::Path;

use osstream_core::model::{Coverage, Key, Kind};
use osstream_ingest::{SnapshotWriter, load};
use serde_json::{Value, json};

use crate::support::*;
use crate::{quotas, services};

fn add(writer: &mut SnapshotWriter, objects: &[Value]) {
    for object in objects {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap());
        writer.add(api_version, kind, without_type(object).to_string().as_bytes()).unwrap();
    }
}

fn unpacked(writer: SnapshotWriter) -> String {
    let top = tempfile::tempdir().unwrap();
    let path = top.path().join("cluster.snapshot");
    std::fs::write(&path, "an earlier one").unwrap();
    writer.write(&path).unwrap();
    assert_eq!(std::fs::read_dir(&top).unwrap().count(), 1);
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

/// Writes and reads again the objects of a source, which must be one cluster.
pub fn assert_survives(path: &Path) {
    let original = only_cluster(load(&[path.into()]));
    let mut writer = SnapshotWriter::new();
    writer.begin_cluster(original.hosted_cluster.as_ref().map(|hosted| hosted.key.clone()));
    add(&mut writer, &osstream_ingest::load_raw(&[path.into()], &|_| true).unwrap());
    original.coverage.iter().for_each(|(kind, coverage)| writer.coverage(*kind, coverage.clone()));
    assert_eq!(contents(&read(&unpacked(writer))), contents(&original), "{path:?}");
}

#[test]
fn a_snapshot_reads_like_its_cluster() {
    assert_survives(&example("blocked"));
}

#[test]
fn a_snapshot_keeps_what_decides_a_surge_and_the_order_of_evictions() {
    let marked = "{kind: Pod, metadata: {namespace: apps, name: old, annotations: {osstream.dev/surged: 5d4f, \
        karpenter.sh/do-not-disrupt: 'true', cluster-autoscaler.kubernetes.io/safe-to-evict: 'false', \
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp}, \
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d4f}]}, \
        spec: {restartPolicy: Never, containers: [{resources: {limits: {cpu: 1}}, \
        volumeMounts: [{name: state, mountPath: /state}, {name: socket}]}], volumes: [\
        {name: state, emptyDir: {}}, {name: tmp, emptyDir: {}}, {name: socket, hostPath: {path: /s, type: Socket}}]}}";
    let client = "service: {namespace: other, name: policy}";
    let objects = [
        services::SERVICES,
        &services::webhooks("Validating", &format!("clientConfig: {{{client}}}")),
        &services::webhooks("Mutating", &format!("failurePolicy: Ignore, clientConfig: {{{client}}}")),
        &services::api_service(client),
        &quotas::quota("hard: {limits.cpu: 2}, scopes: [NotBestEffort]", "limits.cpu: 1500m"),
        marked,
        "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: apps, name: web}, \
         spec: {selector: {matchLabels: {app: web}}, strategy: {rollingUpdate: {maxSurge: 0}}}}",
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1}, \
         metadata: {namespace: apps, name: osstream-web, annotations: {osstream.dev/made-for: worker}}}",
    ]
    .join("\n---\n")
    .replace("{kind: Pod,", "{apiVersion: v1, kind: Pod,");
    let cluster = read(&objects);
    let counts = [cluster.services.len(), cluster.api_extensions.len(), cluster.quotas.len()];
    assert_eq!((counts, cluster.surged_pods().count()), ([5, 3, 1], 1));
    assert_eq!(cluster.budgets().next().unwrap().made_for.as_deref(), Some("worker"));

    let top = tempfile::tempdir().unwrap();
    save(top.path(), &[("all.yaml", objects)]);
    assert_survives(top.path());
}

#[test]
fn a_snapshot_says_whose_objects_are_whose_and_what_is_truly_empty() {
    let mut writer = SnapshotWriter::new();
    add(&mut writer, &[node("host", Some("workers"))]);
    writer.coverage(Kind::Pod, Coverage::Forbidden);
    writer.begin_cluster(Some(Key::new("clusters", "shop")));
    add(&mut writer, &[node_pool("shop", "workers"), node("a", None), pod("apps", "web", "a")]);
    writer.coverage(Kind::Budget, Coverage::Complete);
    let clusters = load_file("saved", unpacked(writer)).unwrap().clusters;
    assert_eq!(clusters.iter().map(summary).collect::<Vec<_>>(), ["a | web | ", "host |  | "]);
    assert_eq!(clusters[0].coverage, [(Kind::Budget, Coverage::Complete)].into());
    assert_eq!(clusters[1].coverage, [(Kind::Pod, Coverage::Forbidden)].into());
}

#[test]
fn a_snapshot_holds_no_secrets() {
    let mut objects = shop_objects();
    for object in &mut objects {
        object["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "token": "hunter2"});
        for spec in ["/spec/containers/0", "/spec/template/spec/containers/0"] {
            if let Some(container) = object.pointer_mut(spec) {
                container["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
                container["args"] = json!(["--password=hunter2"]);
            }
        }
    }
    for kind in ["Secret", "ConfigMap"] {
        objects.push(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "data": {"key": "hunter2"}}));
    }
    let mut writer = SnapshotWriter::new();
    add(&mut writer, &objects);
    let text = unpacked(writer);
    assert!(text.contains("db-0") && !text.contains("hunter2"));
}

#[test]
fn a_snapshot_keeps_how_a_container_ended_but_nothing_that_it_wrote() {
    let ended = json!({"terminated": {"exitCode": 3, "reason": "Error", "message": "hunter2"}});
    let waiting = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "hunter2"}});
    let mut crashing = pod("apps", "web", "a");
    crashing["status"] = json!({
        "initContainerStatuses": [{"name": "main", "state": ended}],
        "containerStatuses": [{"name": "main", "state": waiting, "lastState": ended}],
    });
    assert!(read(&yaml(&crashing)).pods().all(|pod| pod.why_unready().contains("hunter2")));
    let mut writer = SnapshotWriter::new();
    add(&mut writer, &[crashing]);
    let text = unpacked(writer);
    assert!(!text.contains("hunter2"), "{text}");
    assert_eq!(
        read(&text).pods().next().unwrap().why_unready(),
        " (CrashLoopBackOff: container main exited with 3: Error)"
    );
}

const VERSION_1: &str = include_str!("../fixtures/snapshot-version-1.jsonl");

/// Every later release must pass this with the fixture as it is.
#[test]
fn version_1_is_read() {
    let cluster = only_cluster(load_file("saved", gzip(VERSION_1)));
    assert_eq!(summary(&cluster), "a | db-0 | db");
    assert_eq!(
        cluster.node_pools[&Key::new("clusters", "workers")].spec_stream.as_deref(),
        Some("rhel-9")
    );
    assert_eq!(cluster.coverage(Kind::Job), &Coverage::Complete);
    assert_eq!(cluster.coverage(Kind::Claim), &Coverage::Partial(names(&["shop"])));
    assert_eq!(cluster.coverage(Kind::CsiNode), &Coverage::Forbidden);
    let database = cluster.pod(&Key::new("shop", "db-0")).unwrap();
    assert_eq!((database.shape.requests.get("cpu"), database.ready), (1500, true));
    assert_eq!(cluster.budgets_of(database).len(), 1);
    assert!(cluster.volumes_of(database).next().unwrap().is_reachable_from(&cluster.nodes["a"]));
}

/// As the first release wrote it, with a kind that is no longer read, and without Services.
#[test]
fn version_1_with_an_autoscaler_is_read() {
    let saved = include_str!("../fixtures/snapshot-version-1-autoscaler.jsonl");
    assert!(saved.contains(r#""HorizontalPodAutoscaler""#));
    let source = load_file("saved", gzip(saved));
    assert_eq!(source.as_ref().unwrap().notes, [""; 0]);
    let cluster = only_cluster(source);
    let [web] = &Vec::from_iter(cluster.pods())[..] else { panic!("it has one pod") };
    assert_eq!(cluster.workload_of(web).unwrap().object.to_string(), "Deployment apps/web");
    assert_eq!(cluster.coverage(Kind::Service), &Coverage::Absent);
    assert!(cluster.is_called(web));
}

#[test]
fn a_newer_or_a_cut_snapshot_is_refused() {
    let newer =
        VERSION_1.replace(r#""version":1"#, r#""version":2"#).replace(r#""Cluster""#, r#""New""#);
    let error = load_file("saved", gzip(newer)).unwrap_err().to_string();
    assert!(error.contains("version 2") && error.ends_with("upgrade osstream"), "{error}");

    let cut: String = VERSION_1.split_inclusive('\n').take(4).collect();
    assert!(
        load_file("saved", cut)
            .unwrap_err()
            .to_string()
            .contains("line 4: the snapshot is cut short")
    );
}
