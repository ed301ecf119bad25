//! Pods and templates mean to us what they mean to the scheduler.

use std::sync::Arc;

use osstream_core::model::{HostPort, Object, Pod, PodPhase, Resources, Selector};
use osstream_ingest::Decoder;

use crate::support::{self, names, read};

/// A pod from the YAML of its spec, and of what else it has.
fn pod(spec: &str, rest: &str) -> Arc<Pod> {
    let metadata = if rest.contains("metadata") { "" } else { "metadata: {name: web}\n" };
    let containers = if spec.contains("containers") { "" } else { "containers: [{}], " };
    read(&format!("kind: Pod\n{metadata}spec: {{{containers}{spec}}}\n{rest}"))
        .pods()
        .next()
        .unwrap()
        .clone()
}

fn cpu(amount: &str) -> String {
    format!("resources: {{requests: {{cpu: {amount}}}}}")
}

#[test]
fn requests_are_summed_as_the_scheduler_sums_them() {
    let [small, medium, large] = ["100m", "0.5", "2"].map(cpu);
    let sidecar = format!("{{restartPolicy: Always, {small}}}");
    let main = format!("containers: [{{{medium}}}]");
    for (spec, millicores) in [
        (format!("containers: [{{{small}}}, {{{medium}}}]"), 600),
        (format!("{main}, initContainers: [{{{small}}}, {{{large}}}]"), 2000),
        (format!("{main}, initContainers: [{sidecar}]"), 600),
        (format!("{main}, initContainers: [{sidecar}, {{{large}}}]"), 2100),
        (format!("{main}, initContainers: [{{{large}}}, {sidecar}]"), 2000),
        (format!("{main}, overhead: {{cpu: 250m}}"), 750),
        (format!("{main}, {large}, overhead: {{cpu: 250m}}"), 2250),
        (format!("{main}, resources: {{limits: {{cpu: 4}}}}"), 500),
        ("resources: {limits: {cpu: 4}}".into(), 4000),
        ("containers: [{resources: {limits: {cpu: 3}}}]".into(), 3000),
        ("containers: [{resources: {limits: {cpu: 3}, requests: {cpu: 0}}}]".into(), 0),
    ] {
        assert_eq!(pod(&spec, "").shape.requests.get("cpu"), millicores, "{spec}");
    }
    let others = "containers: [{resources: {requests: {memory: 1500m}, limits: {a.io/gpu: 2}}}]";
    assert_eq!(
        pod(others, "").shape.requests,
        Resources::from_iter([("memory", 2), ("a.io/gpu", 2)])
    );
}

#[test]
fn a_pod_that_is_being_resized_holds_the_larger_amount_unless_that_is_infeasible() {
    let infeasible = "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
    for (wanted, held, more, millicores) in
        [("1", "2", "", 2000), ("3", "2", "", 3000), ("3", "2", infeasible, 2000)]
    {
        let spec = format!("containers: [{{name: a, {}}}]", cpu(wanted));
        let status = format!("status: {{containerStatuses: [{{name: a, {}}}], {more}}}", cpu(held));
        assert_eq!(pod(&spec, &status).shape.requests.get("cpu"), millicores, "{wanted} {more}");
    }
}

#[test]
fn host_ports_include_those_of_the_host_network_and_of_sidecars() {
    let ports = "containers: [{ports: [{containerPort: 80}, {containerPort: 53, hostPort: 53, \
                 protocol: UDP, hostIP: 0.0.0.0}]}], initContainers: [{ports: [{hostPort: 1}]}, \
                 {restartPolicy: Always, ports: [{hostPort: 2, hostIP: 10.0.0.1}]}]";
    let port = |ip: Option<&str>, protocol: &str, port| HostPort {
        ip: ip.map(Into::into),
        protocol: protocol.into(),
        port,
    };
    let (sidecar, dns) = (port(Some("10.0.0.1"), "TCP", 2), port(None, "UDP", 53));
    assert_eq!(pod(ports, "").shape.host_ports, [sidecar.clone(), dns.clone()]);
    let on_host = pod(&format!("{ports}, hostNetwork: true"), "");
    assert_eq!(on_host.shape.host_ports, [sidecar, port(None, "TCP", 80), dns]);
}

#[test]
fn label_keys_narrow_selectors_once() {
    let keys = "topologyKey: zone, matchLabelKeys: [hash, missing]";
    let merged =
        "{matchLabels: {app: web}, matchExpressions: [{key: hash, operator: In, values: [h]}]}";
    let spec = format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [\
           {{labelSelector: {{}}, mismatchLabelKeys: [app], {keys}}}, {{{keys}}}]}}}}, \
         topologySpreadConstraints: [{{labelSelector: {merged}, maxSkew: 2, {keys}}}, \
           {{whenUnsatisfiable: ScheduleAnyway}}]"
    );
    let shape = &pod(&spec, "metadata: {name: web, labels: {app: web, hash: h}}").shape;
    let shown = |selector: &Option<Selector>| selector.as_ref().map(ToString::to_string);
    assert_eq!(shown(&shape.anti_affinity[0].selector).unwrap(), "app!=web,hash=h");
    assert_eq!(shape.anti_affinity[1].selector, None);
    let [spread] = &shape.spread[..] else { panic!("only one constraint is required") };
    assert_eq!(shown(&spread.selector).unwrap(), "app=web,hash=h");
    assert_eq!(
        (spread.max_skew, spread.honors_node_affinity, spread.honors_taints),
        (2, true, false)
    );
}

#[test]
fn volumes_are_sorted_by_what_an_eviction_does_to_them() {
    let pod = pod(
        "containers: [{volumeMounts: [{name: logs}, {name: certs, readOnly: true}]}], volumes: [\
         {name: cache, emptyDir: {}}, {name: scratch, ephemeral: {}}, \
         {name: logs, hostPath: {path: /var/log}}, {name: certs, hostPath: {path: /etc/pki}}, \
         {name: data, persistentVolumeClaim: {claimName: data-0}}]",
        "",
    );
    assert_eq!(pod.shape.empty_dirs, names(&["cache"]));
    assert_eq!(pod.shape.ephemeral_volumes, names(&["scratch"]));
    assert_eq!(pod.shape.host_paths, names(&["/var/log"]));
    assert_eq!(pod.claims[..], names(&["data-0"]));
}

#[test]
fn volumes_that_hold_nothing_to_keep_are_left_out() {
    let pod = pod(
        "containers: [{volumeMounts: [{name: state, mountPath: /state}, {name: data}, {name: cache}, \
         {name: socket}, {name: device}]}], volumes: [\
         {name: state, emptyDir: {}}, {name: tmp, emptyDir: {}}, \
         {name: data, hostPath: {path: /data, type: Directory}}, {name: cache, hostPath: {path: /cache}}, \
         {name: socket, hostPath: {path: /srv/agent, type: Socket}}, \
         {name: device, hostPath: {path: /dev/kvm, type: CharDevice}}]",
        &annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "tmp, cache"),
    );
    assert_eq!(pod.shape.empty_dirs, names(&["/state"]));
    assert_eq!(pod.shape.host_paths, names(&["/data"]));
}

fn annotated(key: &str, value: &str) -> String {
    format!("metadata: {{name: p, annotations: {{{key}: '{value}'}}}}")
}

#[test]
fn an_owner_can_say_whether_a_pod_may_be_disrupted() {
    let plain = pod("", "");
    assert_eq!((plain.do_not_disrupt, plain.safe_to_evict), (false, None));
    for (value, expected) in [("true", true), ("30m", true), ("false", false)] {
        let pod = pod("", &annotated("karpenter.sh/do-not-disrupt", value));
        assert_eq!(pod.do_not_disrupt, expected, "{value}");
    }
    for (value, expected) in [("true", Some(true)), ("false", Some(false)), ("maybe", None)] {
        let pod = pod("", &annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", value));
        assert_eq!(pod.safe_to_evict, expected, "{value}");
    }
    for (policy, ends) in [("Always", false), ("OnFailure", true), ("Never", true)] {
        assert_eq!(pod(&format!("restartPolicy: {policy}"), "").runs_to_completion(), ends);
    }
}

#[test]
fn a_surged_pod_still_belongs_to_its_deployment() {
    let (mark, set) = ("osstream.dev/surged: 5d4f", "kind: ReplicaSet, name: web-5d4f");
    for (annotation, owner, surged, subject) in [
        (mark, set, true, "Deployment apps/web"),
        ("", set, false, "Pod apps/p"),
        (mark, "kind: ConfigMap, name: web-5d4f", false, "Pod apps/p"),
        (mark, "kind: ReplicaSet, name: other, controller: true", false, "ReplicaSet apps/other"),
    ] {
        let metadata = format!(
            "metadata: {{name: p, namespace: apps, annotations: {{{annotation}}}, \
             ownerReferences: [{{apiVersion: apps/v1, {owner}}}]}}"
        );
        let pod = pod("", &metadata);
        assert_eq!((pod.surged, &*pod.subject().to_string()), (surged, subject), "{metadata}");
    }
}

fn owned_by(kind: &str, name: &str) -> String {
    format!(
        "metadata: {{name: p, namespace: apps, labels: {{pod-template-hash: 5d4f}}, ownerReferences: [\
         {{kind: Other, name: o}}, {{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]}}"
    )
}

#[test]
fn a_deployment_is_known_by_the_hash_in_its_replica_sets_name() {
    for (kind, name, workload) in [
        ("ReplicaSet", "web-5d4f", "Deployment apps/web"),
        ("ReplicaSet", "web", "ReplicaSet apps/web"),
        ("StatefulSet", "db-5d4f", "StatefulSet apps/db-5d4f"),
    ] {
        assert_eq!(pod("", &owned_by(kind, name)).subject().to_string(), workload);
    }
    assert!(pod("", &owned_by("Node", "a")).mirror);
    assert!(pod("", "metadata: {name: p, annotations: {kubernetes.io/config.mirror: ''}}").mirror);
}

#[test]
fn only_a_daemon_pod_loses_its_tie_to_its_node() {
    let tied = |more| {
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: \
             [{{matchFields: [{{key: metadata.name, operator: In, values: [a]}}], {more}}}]}}}}}}"
        )
    };
    let affinity = |more, kind| pod(&tied(more), &owned_by(kind, "x")).shape.node_affinity.clone();
    assert_eq!(affinity("", "DaemonSet"), None);
    assert_eq!(affinity("", "Job").unwrap().0[0].names.len(), 1);
    let kept = affinity("matchExpressions: [{key: gpu, operator: Exists}]", "DaemonSet").unwrap();
    assert_eq!((kept.0[0].labels.to_string(), kept.0[0].names.len()), ("gpu".into(), 0));
}

#[test]
fn a_status_gives_the_start_time_or_the_trouble() {
    let started = |ready_at: &str, restarts: u32| {
        let status = format!(
            "status: {{containerStatuses: [{{restartCount: {restarts}}}], conditions: [\
             {{type: PodScheduled, status: 'True', lastTransitionTime: 2026-10-05T08:00:00Z}}, \
             {{type: Ready, status: 'True', lastTransitionTime: 2026-10-05T{ready_at}Z}}]}}"
        );
        pod("", &status).start_seconds
    };
    assert_eq!(
        [started("08:01:05", 0), started("08:01:05", 1), started("20:00:00", 0)],
        [Some(65), None, None]
    );

    let pending =
        pod("", "status: {conditions: [{type: PodScheduled, status: 'False', message: no room}]}");
    assert_eq!((pending.phase, pending.trouble.as_deref()), (PodPhase::Pending, Some("no room")));
    let crashing =
        pod("", "status: {containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}");
    assert_eq!(crashing.trouble.as_deref(), Some("CrashLoopBackOff"));
}

#[test]
fn an_unready_pod_says_how_its_container_ended_without_its_credentials() {
    let failure = |container: &str, ready: &str| {
        let status = format!(
            "status: {{containerStatuses: [{{name: main, {container}}}], \
             conditions: [{{type: Ready, status: '{ready}'}}]}}"
        );
        pod("", &status).failure.as_deref().map(str::to_owned)
    };
    let crashed = r#"state: {waiting: {message: back-off}}, lastState: {terminated:
        {exitCode: 3, reason: Error, message: "starting\nno login with password=hunter2\n"}}"#;
    assert_eq!(
        failure(crashed, "False").unwrap(),
        "container main exited with 3: Error: no login with password=***"
    );
    assert_eq!(failure(crashed, "True"), None);
    assert_eq!(failure("state: {waiting: {message: no image}}", "False").unwrap(), "no image");
    assert_eq!(failure("state: {terminated: {exitCode: 0}}", "False"), None);
}

#[test]
fn siblings_share_one_shape() {
    let mut decoder = Decoder::default();
    let [first, second] = ["a", "b"].map(|name| {
        let json = support::without_type(&support::pod("apps", name, name)).to_string();
        match decoder.decode("v1", "Pod", json.as_bytes()) {
            Ok(Some(Object::Pod(pod))) => pod,
            other => panic!("{other:?}"),
        }
    });
    assert!(Arc::ptr_eq(&first.shape, &second.shape));
    assert!(Arc::ptr_eq(&first.key.namespace, &second.key.namespace));
}
