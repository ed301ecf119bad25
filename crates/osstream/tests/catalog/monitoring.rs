//! The alert rules and the dashboard, with the real promtool and a Prometheus that scrapes the
//! operator.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use osstream_api::v1alpha1::MigrationPhase;
use osstream_lab::manifest::{self, RHEL_9};
use osstream_lab::object::{items, text};
use osstream_lab::registry::{Auth, Image, Registry};
use osstream_lab::{Prometheus, eventually};
use regex_lite::Regex;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::chart::deploy;
use crate::harness::*;
use crate::pool_images::{admit, pool};

/// Each metric's labels, with the values that were seen.
type Exported = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

async fn promtool(args: &[&str]) -> Result<String> {
    let output = Command::new("promtool").args(args).current_dir(deploy()).output().await?;
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    stdout(output).context(said)
}

#[tokio::test]
async fn each_alert_fires_when_it_should() -> Result<()> {
    let rules: Value =
        serde_saphyr::from_str(include_str!("../../../../deploy/chart/monitoring/alerts.yaml"))?;
    let cases = include_str!("../../../../deploy/alerts.test.yaml");
    let manual = include_str!("../../../../docs/monitoring.md");
    for alert in items(&rules["groups"][0]["rules"]).map(|rule| text(&rule["alert"])) {
        assert!(cases.contains(alert) && manual.contains(alert), "{alert} lacks a case or a row");
    }
    if Prometheus::is_installed() {
        promtool(&["check", "rules", "--lint-fatal", "chart/monitoring/alerts.yaml"]).await?;
        promtool(&["test", "rules", "alerts.test.yaml"]).await?;
    }
    Ok(())
}

/// Leaves a BootcStream, a pool and a Migration in the cluster.
pub async fn names_only_what_the_operator_exports(
    cluster: &Cluster,
    rules: &Value,
    dashboard: &Value,
) -> Result<()> {
    let (api, registry) = (&cluster.api, Registry::start(Auth::Basic).await?);
    let access = cluster.access(NAMESPACE, &registry).await?;
    let image = registry.push("os/good:1", &Image::bootc()).await?;
    for (name, image) in [("good", image), ("typo", format!("{}/os/gone:1", registry.host()))] {
        let spec = json!({"osImage": image, "registry": access});
        api.apply(&object(OWN, "BootcStream", name, spec)).await?;
    }
    let catalog = json!({"defaultStream": "good"});
    api.apply(&object(UPSTREAM, "OSImageStream", "cluster", catalog)).await?;
    // The operator may not run Migrations of this namespace.
    let spec = json!({"pools": ["worker"], "to": "good", "serviceAccountName": "mover"});
    api.apply(&object(OWN, "Migration", "default/refused", spec)).await?;
    api.create(&manifest::node("first", "", RHEL_9)).await?;
    let mut operator = cluster.start_operator(&[]).await?;
    admit(cluster, &pool("worker", None)).await?;

    let alerts =
        items(&rules["groups"][0]["rules"]).map(|rule| (&rule["expr"], &rule["annotations"]));
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let panels = Vec::from_iter(targets.map(|target| (&target["expr"], &target["legendFormat"])));
    let queries = Vec::from_iter(alerts.chain(panels.iter().copied()));
    assert!(!panels.is_empty() && queries.len() > panels.len());
    let exported = eventually("every metric and label", async || {
        let exported = exported(&operator.get("/metrics").await?);
        for (query, words) in &queries {
            check(text(query), &words.to_string(), &exported).with_context(|| query.to_string())?;
        }
        Ok(exported)
    })
    .await?;
    for (wrong, words) in [
        ("osstream_node", ""),
        ("osstream_nodes{zone=\"a\"}", ""),
        ("sum by (pool, zone) (osstream_nodes)", ""),
        ("sum by (pool) (osstream_nodes)", "{{ $labels.stream }}"),
        ("osstream_pool_nodes{state=\"done\"}", ""),
        ("osstream_migration_phase{phase=~\"Stopped|Stuck\"}", ""),
    ] {
        assert!(check(wrong, words, &exported).is_err(), "{wrong} passes");
    }
    let manual = include_str!("../../../../docs/monitoring.md");
    for metric in exported.keys().filter(|name| !name.starts_with("osstream_reconcile_seconds_")) {
        assert!(manual.contains(&format!("`{metric}`")), "{metric} is not in the manual");
    }

    if Prometheus::is_installed() {
        let panels = panels.iter().map(|(query, _)| text(query).replace("$__rate_interval", "1m"));
        let alert = r#"ALERTS{alertname="OsstreamMigrationBlocked", namespace="default"}"#;
        all_have_data(&operator, rules, panels.chain([alert.into()])).await?;
    }
    ensure!(operator.terminate().await?.success(), "{}", operator.log());
    Ok(())
}

async fn all_have_data(
    operator: &Operator,
    rules: &Value,
    queries: impl Iterator<Item = String>,
) -> Result<()> {
    let prometheus = Prometheus::start(OPERATOR, &operator.address, rules)?;
    for query in queries {
        eventually(&query, async || {
            let answer = promtool(&["query", "instant", &prometheus.url(), &query]).await?;
            ensure!(answer.contains(" => "), "it has no data");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// The first two groups of each match.
fn matches<'a>(pattern: &str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let group = |found: &regex_lite::Captures<'a>, at| found.get(at).map_or("", |m| m.as_str());
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| (group(&found, 1), group(&found, 2))).collect()
}

/// Each series in a query or a scrape, with its labels and their values.
fn selectors(text: &str) -> Vec<(&str, Vec<(&str, &str)>)> {
    let all = matches(r"\b(osstream_\w+)(\{[^}]*\})?", text).into_iter();
    all.map(|(name, labels)| (name, matches(r#"(\w+)[=!~]+"([^"]*)""#, labels))).collect()
}

fn exported(scrape: &str) -> Exported {
    let mut all = Exported::new();
    let samples = scrape.lines().filter(|line| line.starts_with("osstream_"));
    for (metric, labels) in samples.flat_map(selectors) {
        let known = all.entry(metric.into()).or_default();
        for (label, value) in labels {
            known.entry(label.into()).or_default().insert(value.into());
        }
    }
    all
}

/// Fails if a query, or its description, names a metric or label that is not exported.
fn check(query: &str, words: &str, exported: &Exported) -> Result<()> {
    let lists = matches(r"\b(?:by|on) \(([^)]*)\)", query);
    let grouped = Vec::from_iter(lists.iter().flat_map(|list| list.0.split(',').map(str::trim)));
    for (label, _) in matches(r"\{\{ *(?:\$labels\.)?(\w+) *\}\}", words) {
        ensure!(grouped.contains(&label), "its result has no label {label}");
    }
    let selectors = selectors(query);
    ensure!(!selectors.is_empty(), "it names no metric of osstream");
    for (metric, matchers) in selectors {
        let labels = exported.get(metric).with_context(|| format!("there is no {metric}"))?;
        let values = |label| labels.get(label).with_context(|| format!("{metric} has no {label}"));
        grouped.iter().try_for_each(|label| values(*label).map(drop))?;
        for (label, wanted) in matchers {
            let seen = values(label)?;
            for value in wanted.split('|') {
                // One healthy operator cannot show every phase, and need not have failed.
                let is_possible = match label {
                    "phase" => serde_json::from_value(value.into())
                        .is_ok_and(|phase: MigrationPhase| phase != MigrationPhase::Unknown),
                    _ => seen.contains(value) || (label, value) == ("result", "error"),
                };
                ensure!(is_possible, "{metric} never has {label}={value}");
            }
        }
    }
    Ok(())
}
