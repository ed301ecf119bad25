//! The layouts of dump tools, and what each can be trusted to hold.

use osstream_core::model::{Coverage, Kind, Snapshot};
use serde_json::{Value, json};

use crate::support::*;

fn partial(namespaces: &[&str]) -> Coverage {
    Coverage::Partial(names(namespaces))
}

fn pods_and_budgets(cluster: &Snapshot) -> [Coverage; 2] {
    [Kind::Pod, Kind::Budget].map(|kind| cluster.coverage(kind).clone())
}

fn pods(items: &[Value]) -> Value {
    typed_list("v1", "Pod", items)
}

fn budgets(items: &[Value]) -> Value {
    typed_list("policy/v1", "PodDisruptionBudget", items)
}

fn web() -> Value {
    pod("apps", "web", "a")
}

#[test]
fn a_plain_file_holds_all_of_a_kind_or_none() {
    use Coverage::{Absent, Complete};
    let mut elsewhere = budget("db", "db");
    elsewhere["status"] = json!({"currentHealthy": 3});
    let mut first_page = pods(&[web()]);
    first_page["metadata"]["continue"] = "token".into();
    for (documents, expected) in [
        (vec![web()], [Complete, Absent]),
        (vec![web(), list(&[])], [Complete, Absent]),
        (vec![web(), budgets(&[])], [Complete, Complete]),
        (vec![web(), budget("db", "db")], [Complete, Complete]),
        (vec![web(), elsewhere], [partial(&["apps"]), Complete]),
        (vec![first_page], [partial(&["apps"]), Absent]),
    ] {
        let text: String = documents.iter().map(pretty).collect();
        assert_eq!(pods_and_budgets(&read(&text)), expected, "{text}");
    }
}

#[test]
fn a_must_gather_holds_some_namespaces() {
    let openshifts_own_node =
        "apiVersion: config.openshift.io/v1\nkind: Node\nmetadata: {name: cluster, uid: u}\n";
    let mut files = vec![
        ("image/cluster-scoped-resources/core/nodes/a.yaml", yaml(&node("a", None))),
        (
            "image/cluster-scoped-resources/config.openshift.io/nodes.yaml",
            openshifts_own_node.into(),
        ),
        ("image/namespaces/apps/apps.yaml", yaml(&namespace("apps"))),
        ("image/namespaces/apps/core/pods.yaml", yaml(&pods(&[web()]))),
        ("image/namespaces/apps/core/secrets.yaml", "kind: {{{".into()),
        ("image/namespaces/apps/pods/web/web.yaml", yaml(&web())),
        ("image/namespaces/apps/pods/web/main/main/logs/current.log", "kind: Pod".into()),
        (
            "image/namespaces/apps/policy/poddisruptionbudgets/web.yaml",
            yaml(&budget("apps", "web")),
        ),
        ("image/etcd_info/member_list.json", "Error: context deadline exceeded".into()),
        ("image/insights-data/insights-2026.tar.gz", "not read".into()),
        ("timestamp", "2026-10-05".into()),
    ];
    for source in [load_folder(&files), load_file("must-gather.tar.gz", gzip(tar(&files)))] {
        assert_eq!(source.as_ref().unwrap().notes, [""; 0]);
        let cluster = only_cluster(source);
        assert_eq!(summary(&cluster), "a | web | web");
        assert_eq!(cluster.coverage(Kind::Node), &Coverage::Complete);
        assert_eq!(pods_and_budgets(&cluster), [partial(&["apps"]), partial(&["apps"])]);
    }

    files.push(("image/namespaces/kube-public/core/pods.yaml", yaml(&pods(&[]))));
    files.push(("image/namespaces/kube-node-lease/core/pods.yaml", yaml(&pods(&[]))));
    assert_eq!(
        pods_and_budgets(&only_cluster(load_folder(&files))),
        [Coverage::Complete, Coverage::Complete]
    );

    files.push(("image/namespaces/refused/refused.yaml", yaml(&namespace("refused"))));
    let cluster = only_cluster(load_folder(&files));
    assert_eq!(cluster.coverage(Kind::Pod), &partial(&["apps", "kube-node-lease", "kube-public"]));
}

#[test]
fn a_hypershift_dump_is_two_clusters() {
    let mut files = vec![
        (
            "namespaces/clusters/hypershift.openshift.io/hostedclusters/shop.yaml",
            yaml(&hosted_cluster("shop")),
        ),
        (
            "namespaces/clusters/hypershift.openshift.io/nodepools/workers.yaml",
            yaml(&node_pool("shop", "workers")),
        ),
        (
            "namespaces/clusters-shop/core/pods/etcd-0.yaml",
            yaml(&pod("clusters-shop", "etcd-0", "other")),
        ),
        (
            "namespaces/clusters-shop/policy/poddisruptionbudgets/etcd.yaml",
            yaml(&budget("clusters-shop", "etcd")),
        ),
        ("cluster-scoped-resources/core/nodes/host.yaml", yaml(&node("host", Some("workers")))),
    ];
    let clusters = load_folder(&files).unwrap().clusters;
    assert_eq!(
        clusters.iter().map(summary).collect::<Vec<_>>(),
        [" |  | ", "host | etcd-0 | etcd"]
    );

    files.push((
        "hostedcluster-shop/cluster-scoped-resources/core/nodes/a.yaml",
        yaml(&node("a", Some("workers"))),
    ));
    files.push(("hostedcluster-shop/namespaces/apps/core/pods.yaml", yaml(&pods(&[web()]))));
    let archive = gzip(tar(&files));
    files.push(("hypershift-dump.tar.gz", "a copy, which is not read".into()));
    for source in [load_folder(&files), load_file("hypershift-dump.tar.gz", archive)] {
        let clusters = source.unwrap().clusters;
        assert_eq!(
            clusters.iter().map(summary).collect::<Vec<_>>(),
            ["a | web | ", "host | etcd-0 | etcd"]
        );
        assert_eq!(pods_and_budgets(&clusters[0]), [Coverage::Complete, Coverage::Absent]);
    }
}

#[test]
fn a_cluster_info_dump_has_no_budgets() {
    let nodes = typed_list("v1", "Node", &[node("a", None)]);
    let logs = "==== START logs for container main of pod apps/web ====\n{\"kind\": \"Pod\"\n---\n\
                no newline==== END logs for container main of pod apps/web ====\n";
    for print in [pretty, yaml] {
        let of_namespace = |items| print(&typed_list("v1", "Event", &[])) + &print(&pods(items));
        let some = format!("{}{}{logs}", print(&nodes), of_namespace(&[web()]));
        let all = format!("{some}{0}{0}", print(&pods(&[])));
        assert_eq!(summary(&read(&some)), "a | web | ");
        assert_eq!(pods_and_budgets(&read(&some)), [partial(&["apps"]), Coverage::Absent]);
        assert_eq!(pods_and_budgets(&read(&all)), [Coverage::Complete, Coverage::Absent]);
    }

    let mut files =
        vec![("nodes.json", pretty(&nodes)), ("apps/pods.json", pretty(&pods(&[web()])))];
    assert_eq!(pods_and_budgets(&only_cluster(load_folder(&files)))[0], partial(&["apps"]));
    files.extend(
        ["kube-public/pods.json", "kube-node-lease/pods.json"]
            .map(|name| (name, pretty(&pods(&[])))),
    );
    assert_eq!(pods_and_budgets(&only_cluster(load_folder(&files)))[0], Coverage::Complete);

    let users_own = [("saved/pods.json", pretty(&pods(&[web()])))];
    assert_eq!(pods_and_budgets(&only_cluster(load_folder(&users_own)))[0], Coverage::Complete);
}

#[test]
fn a_support_bundle_is_whole_where_it_lists_all_namespaces() {
    let namespaces = [namespace("apps"), namespace("db")];
    let bundle = |namespaces: Value| {
        let files = [
            ("cluster-resources/namespaces.json", namespaces),
            ("cluster-resources/nodes.json", json!([without_type(&node("a", None))])),
            ("cluster-resources/pods/apps.json", pods(&[web()])),
            ("cluster-resources/pods/db.json", pods(&[pod("db", "db-0", "a")])),
            ("cluster-resources/pod-disruption-budgets/apps.json", budgets(&[])),
            ("cluster-resources/pod-disruption-budgets-errors.json", json!({"db": "forbidden"})),
            (
                "cluster-resources/resources.json",
                json!([{"kind": "APIResourceList", "resources": []}]),
            ),
        ];
        only_cluster(load_folder(&files.map(|(name, value)| (name, pretty(&value)))))
    };
    let of_all = bundle(typed_list("v1", "Namespace", &namespaces));
    assert_eq!(summary(&of_all), "a | db-0 web | ");
    assert_eq!(pods_and_budgets(&of_all), [Coverage::Complete, partial(&["apps"])]);
    assert_eq!(pods_and_budgets(&bundle(json!(namespaces)))[0], partial(&["apps", "db"]));
}

#[test]
fn an_insights_archive_is_a_sample() {
    let version =
        json!({"metadata": {"name": "version"}, "status": {"desired": {"version": "4.22.1"}}});
    let files = [
        ("config/node/a.json", node("a", None)),
        ("config/pod/apps/web.json", web()),
        ("config/pdbs/apps/web.json", budget("apps", "web")),
        ("config/machineconfigpools/worker.json", json!({"metadata": {"name": "worker"}})),
        ("config/version.json", version),
        ("config/clusteroperator/dns.json", json!({"metadata": {"name": "dns"}})),
    ];
    let files = files.map(|(name, object)| (name, without_type(&object).to_string()));
    let cluster = only_cluster(load_file("insights.tar.gz", gzip(tar(&files))));
    assert_eq!(summary(&cluster), "a | web | web");
    assert_eq!(pods_and_budgets(&cluster), [partial(&["apps"]), partial(&["apps"])]);
    assert!(cluster.machine_config_pools.contains_key("worker"));
    assert_eq!(cluster.cluster_version.unwrap().version.as_deref(), Some("4.22.1"));
}

#[test]
fn a_gitops_folder_is_read_without_its_templates() {
    let pool = yaml(&node_pool("shop", "workers"));
    let source = load_folder(&[
        ("pool.yaml", pool.clone()),
        (".git/old.yaml", yaml(&node_pool("shop", "hidden"))),
        ("README.md", "kind: {".into()),
        ("chart/Chart.yaml", "apiVersion: v2\nname: pools\n".into()),
        ("chart/values.yaml", "replicas: [".into()),
        ("chart/templates/a.yaml", format!("{{{{- if .Values.on }}}}\n{pool}{{{{- end }}}}\n")),
        ("chart/templates/b.yaml", pool.replace("workers", "{{ .Values.name }}")),
        ("chart/templates/c.yaml", pool.replace("workers", "\"{{ name }}\"")),
        ("chart/templates/d.yaml", pool.replace("replicas: 1", "replicas: ${COUNT}")),
        (
            "jobs/once.yaml",
            "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: once-}\n".into(),
        ),
        (
            "other.yaml",
            "apiVersion: example.com/v1\nkind: NodePool\nmetadata: {name: spot}\n".into(),
        ),
    ]);
    let notes = source.as_ref().unwrap().notes.clone();
    assert_eq!(notes.len(), 4, "{notes:?}");
    assert!(
        notes.iter().all(|note| note.contains("/templates/") && note.contains("not been rendered"))
    );
    assert_eq!(only_cluster(source).node_pools.len(), 1);
}

#[cfg(unix)]
#[test]
fn a_link_back_to_its_folder_is_read_once() {
    let top = tempfile::tempdir().unwrap();
    save(top.path(), &[("a.yaml", yaml(&node("a", None)))]);
    std::os::unix::fs::symlink(top.path(), top.path().join("again")).unwrap();
    assert_eq!(
        osstream_ingest::load_raw(&[top.path().into()], &|kind| kind == "Node").unwrap().len(),
        1
    );
}
