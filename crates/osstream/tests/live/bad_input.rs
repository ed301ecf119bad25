//! A command that cannot work exits 2, names the cause, and changes nothing.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::Result;
use osstream_lab::Options;
use osstream_lab::manifest::*;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::cluster::*;

fn rule(resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs})
}

#[tokio::test]
async fn wrong_names_clusters_permissions_and_files_change_nothing() -> Result<()> {
    let options = Options { two_api_servers: true, ..Options::default() };
    let cluster = Cluster::start(options, &[node_pool("old", 2)], &shop()).await?;
    let (management, hosted) = (cluster.management_plane(), cluster.hosted_plane());
    let specs = cluster.pool_specs().await?;

    // The port is bound, so that no other process takes it, but not listening, so that connections
    // are refused.
    let closed = TcpSocket::new_v4()?;
    closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let dead_end = closed.local_addr()?.to_string();
    let kubeconfig = fs::read_to_string(management.kubeconfig())?;
    let kubeconfig = kubeconfig.replace(management.url(), &format!("https://{dead_end}"));
    fs::write(management.dir().join("dead.kubeconfig"), kubeconfig)?;

    let read = rule(&["*"], &["get", "list", "watch"]);
    let only = |resources| json!([read, rule(resources, &["*"])]);
    management.user_kubeconfig("reader", &json!([read])).await?;
    management
        .user_kubeconfig(
            "no-secrets",
            &json!([rule(
                &["nodepools", "hostedclusters", "configmaps", "leases", "namespaces"],
                &["*"]
            )]),
        )
        .await?;
    for (file, kubeconfig) in [
        ("hosted", hosted.kubeconfig()),
        ("no-evictions", hosted.user_kubeconfig("no-evictions", &only(&["nodes"])).await?),
        ("no-cordons", hosted.user_kubeconfig("no-cordons", &only(&["pods/eviction"])).await?),
    ] {
        fs::copy(kubeconfig, management.dir().join(format!("{file}.kubeconfig")))?;
    }

    let with = |options: &str| format!("{MIGRATE} {options}");
    for (command, cause) in [
        ("migrate odl --to rhel-10 --yes".into(), "odl"),
        ("migrate elsewhere/old --to rhel-10 --yes".into(), "elsewhere"),
        ("migrate old --to rhel-11 --yes".into(), "rhel-11"),
        ("migrate old --to rhel-10".into(), "--yes"),
        ("pause odl".into(), "odl"),
        (with("--into nothing"), "nothing"),
        (with("--patch absent.yaml"), "absent.yaml"),
        (with("--context absent"), "absent"),
        (with("--kubeconfig absent.kubeconfig"), "absent.kubeconfig"),
        (with("--kubeconfig dead.kubeconfig"), &dead_end),
        (with("--hosted-kubeconfig dead.kubeconfig"), &dead_end),
        (with("--kubeconfig hosted.kubeconfig"), "management"),
        (with("--hosted-kubeconfig admin.kubeconfig"), "hosted"),
        (with("--kubeconfig reader.kubeconfig"), "nodepools"),
        (with("--kubeconfig no-secrets.kubeconfig"), "--hosted-kubeconfig"),
        (with("--hosted-kubeconfig no-evictions.kubeconfig"), "eviction"),
        (with("--hosted-kubeconfig no-cordons.kubeconfig"), "nodes"),
    ] {
        cluster.run(&command).await?.exits(2).says(cause);
        assert_eq!(cluster.pool_specs().await?, specs, "after {command}");
        cluster.assert_no_trace().await?;
    }
    cluster.assert_undisturbed().await
}
