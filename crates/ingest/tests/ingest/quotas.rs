//! ResourceQuotas, and the Events that report a pod which was refused.

use osstream_core::model::{Object, ObjectRef};
use osstream_ingest::Decoder;
use serde_json::json;

use crate::support::read;

const POD: &str = "{kind: Pod, metadata: {namespace: apps, name: web}, spec: {priorityClassName: high, \
    containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 1, memory: 2Gi}}}]}}";

pub fn quota(spec: &str, used: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ResourceQuota, metadata: {{namespace: apps, name: team}}, \
         spec: {{{spec}}}, status: {{used: {{{used}}}}}}}"
    )
}

/// The limit that one more pod would exceed.
fn exceeded(spec: &str, used: &str) -> Option<String> {
    let cluster = read(&format!("{POD}\n---\n{}", quota(spec, used)));
    let quota = cluster.quotas.values().next().unwrap();
    quota.exceeded_by(cluster.pods().map(|pod| &*pod.shape)).map(ToString::to_string)
}

#[test]
fn a_quota_has_room_for_what_is_not_used() {
    for (limit, hard, just_fits, too_much) in [
        ("pods", "3", "2", "3"),
        ("count/pods", "3", "2", "4"),
        ("cpu", "2", "1500m", "1501m"),
        ("requests.cpu", "2", "1500m", "1501m"),
        ("limits.cpu", "2500m", "1500m", "1501m"),
        ("requests.memory", "4Gi", "3Gi", "3073Mi"),
        ("limits.memory", "4Gi", "2Gi", "2049Mi"),
    ] {
        let with =
            |used| exceeded(&format!("hard: {{{limit}: {hard}}}"), &format!("{limit}: {used}"));
        assert_eq!((with(just_fits), with(too_much)), (None, Some(limit.into())), "{limit}");
    }
    assert_eq!(exceeded("hard: {services: 1}", "services: 2"), None);
}

#[test]
fn a_quota_counts_only_the_pods_in_its_scopes() {
    let class = |operator: &str, values: &str| {
        format!(
            "scopeSelector: {{matchExpressions: \
             [{{scopeName: PriorityClass, operator: {operator}, values: [{values}]}}]}}"
        )
    };
    for (scopes, applies) in [
        ("scopes: [NotTerminating, NotBestEffort]".into(), true),
        ("scopes: [Terminating]".into(), false),
        ("scopes: [BestEffort]".into(), false),
        (class("In", "high"), true),
        (class("In", "low"), false),
        (class("NotIn", "high"), false),
        (class("Exists", ""), true),
    ] {
        let limit = exceeded(&format!("hard: {{pods: 0}}, {scopes}"), "");
        assert_eq!(limit.is_some(), applies, "{scopes}");
    }
}

#[test]
fn an_event_is_read_from_a_live_cluster_and_from_no_file() {
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "apps", "name": "web.1"},
        "involvedObject": {"kind": "ReplicaSet", "namespace": "apps", "name": "web-5d4f"},
        "reason": "FailedCreate", "message": "exceeded quota: team",
        "firstTimestamp": "2026-10-05T08:00:00Z", "lastTimestamp": "2026-10-05T08:01:00Z",
    })
    .to_string();
    let decoded = Decoder::default().decode("v1", "Event", event.as_bytes());
    let Ok(Some(Object::FailedCreate(live))) = decoded else { panic!("{decoded:?}") };
    assert_eq!(live.controller, ObjectRef::new("ReplicaSet", "apps", "web-5d4f"));
    assert_eq!(&*live.message, "exceeded quota: team");
    assert_eq!(live.last.duration_since(live.first).as_secs(), 60);
    assert!(read(&format!("{POD}\n---\n{event}")).failed_creates.is_empty());
}
