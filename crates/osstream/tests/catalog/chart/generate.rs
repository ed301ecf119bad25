//! Writes the chart's templates from what `osstream install` prints, so that there is one source.
//!
//! `install` is run with every option, each set to a marker, and then once without each. What a
//! run lacks goes behind that option's `if`, and each marker becomes its value.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use osstream_lab::object::{name, text};
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{KEEP, id};
use crate::harness::manifests;

const HEADER: &str = "Generated from `osstream install`; see docs/install.md.";
const EVERY_OPTION: [&str; 11] = [
    "--namespace=zz-namespace",
    "--image=zz-image",
    "--standalone",
    "--distribution-versions",
    "--node-pools",
    "--builder-image=zz-builder",
    "--catalog-namespace=zz-catalog",
    "--migration-namespace=zz-migration",
    "--allow-url=https://zz-allowed/",
    "--ignition-url=https://zz-ignition",
    "--ignition-tls-secret=zz-secret",
];

/// Each template condition that is true with every option, with the flags to remove and to add to
/// make it false.
const SWITCHES: [(&str, &[&str], &[&str]); 9] = [
    ("not $.Values.crdsOnly", &[], &["--crds-only"]),
    ("$.Values.standalone", &["--standalone", "--builder-image", "--ignition"], &[]),
    ("$.Values.distributionVersions", &["--distribution-versions"], &[]),
    ("$.Values.nodePools", &["--node-pools"], &[]),
    ("$.Values.builderImage", &["--builder-image"], &[]),
    ("$.Values.ignitionUrl", &["--ignition-url"], &[]),
    ("$.Values.ignitionTlsSecret", &["--ignition-tls-secret"], &[]),
    ("$.Values.featureGates.OSStreams", &[], &["--feature-gates=OSStreams=false"]),
    (r#"ne $namespace "osstream-system""#, &["--namespace"], &[]),
];

/// Each marker, the expression that replaces it and, for a repeatable option, the list to range
/// over.
const MARKERS: [(&str, &str, Option<&str>); 9] = [
    ("zz-namespace-builds", r#"printf "%.56s-builds" $namespace"#, None),
    ("zz-namespace", "$namespace", None),
    ("zz-image", r#"include "osstream.image" $"#, None),
    ("zz-builder", "$.Values.builderImage", None),
    ("zz-secret", "$.Values.ignitionTlsSecret", None),
    ("https://zz-ignition", r#"trimSuffix "/" $.Values.ignitionUrl"#, None),
    // The operator always has rights in its own namespace.
    ("zz-catalog", ".", Some("without (uniq $.Values.catalogNamespaces) $namespace")),
    ("zz-migration", ".", Some("uniq $.Values.migrationNamespaces")),
    (
        "https://zz-allowed/",
        r#"regexReplaceAll "^(https?://[^/]+)$" . "${1}/""#,
        Some("$.Values.allowUrls"),
    ),
];

/// The files, by their path in the chart.
pub async fn files() -> Result<BTreeMap<String, String>> {
    let removable = Vec::from_iter(objects(&[], &["--uninstall"]).await?.iter().map(id));
    let all = objects(&[], &[]).await?;
    let mut variants = Vec::new();
    for (condition, without, with) in SWITCHES {
        let variant = objects(without, with).await?;
        let is_known = |object| all.iter().any(|known| id(known) == id(object));
        ensure!(variant.iter().all(is_known), "an object exists only unless {condition}");
        variants.push((condition, variant));
    }

    let version = env!("CARGO_PKG_VERSION");
    let chart = format!(
        "# {HEADER}\napiVersion: v2\nname: osstream\ndescription: {}\n\
         version: {version}\nappVersion: \"{version}\"\n",
        env!("CARGO_PKG_DESCRIPTION")
    );
    let mut files = BTreeMap::from([("Chart.yaml".to_owned(), chart)]);
    let start = format!(
        "{{{{- /* {HEADER} */}}}}\n{{{{- $namespace := include \"osstream.namespace\" . }}}}\n"
    );
    for object in &all {
        let file = format!("templates/generated/{}.yaml", text(&object["kind"]).to_lowercase());
        let template = template(object, &variants, !removable.contains(&id(object)))?;
        files.entry(file).or_insert_with(|| start.clone()).push_str(&template);
    }
    Ok(files)
}

async fn objects(without: &[&str], with: &[&str]) -> Result<Vec<Value>> {
    let stays = |flag: &&str| !without.iter().any(|gone| flag.starts_with(gone));
    let flags = Vec::from_iter(EVERY_OPTION.into_iter().filter(stays).chain(with.iter().copied()));
    let yaml = manifests(&flags).await?.replace("osstream-system", "zz-namespace");
    ensure!(!yaml.contains("{{"), "Helm would read {{{{ in a manifest as its own");
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

/// A line of YAML, and the conditions under which it is there.
type Line = (Vec<String>, String);

fn template(object: &Value, variants: &[(&str, Vec<Value>)], is_kept: bool) -> Result<String> {
    let lines = |object: &Value| -> Result<Vec<String>> {
        let mut object = object.clone();
        if is_kept {
            object["metadata"]["annotations"][KEEP] = "keep".into();
        }
        Ok(osstream_ingest::to_yaml(&object)?.lines().map(Into::into).collect())
    };
    let base = lines(object)?;
    let mut conditions = Vec::new();
    // Each line of the base, last in a group of the lines that variants put before it.
    let mut groups =
        Vec::from_iter(base.iter().map(|line| (Vec::new(), (Vec::new(), line.clone()))));
    let mut at_the_end: Vec<Line> = Vec::new();
    for (condition, variant) in variants {
        let Some(other) = variant.iter().find(|other| id(other) == id(object)) else {
            conditions.push(condition.to_string());
            continue;
        };
        if other == object {
            continue;
        }
        let other = lines(other)?;
        for change in capture_diff_slices(Algorithm::Myers, &base, &other) {
            let (tag, gone, come) = change.as_tag_tuple();
            if tag != DiffTag::Equal {
                groups[gone.clone()]
                    .iter_mut()
                    .for_each(|(_, line)| line.0.push(condition.to_string()));
                let unless = vec![format!("not {}", operand(condition))];
                let before = groups.get_mut(gone.end).map_or(&mut at_the_end, |group| &mut group.0);
                before.extend(other[come].iter().map(|line| (unless.clone(), line.clone())));
            }
        }
    }
    if object["kind"] == "Namespace" {
        // Helm stores the release in its own namespace, so that one exists already and the chart
        // must not create it.
        let name = marker_in(name(object)).map_or(format!("{:?}", name(object)), |m| operand(m.1));
        conditions.push(format!("ne $.Release.Namespace {name}"));
    }

    let range = marker_in(&id(object)).and_then(|marker| marker.2);
    let all = groups.into_iter().flat_map(|(before, line)| before.into_iter().chain([line]));
    let all: Vec<Line> = all.chain(at_the_end).collect();
    let mut body = String::from("---\n");
    for run in all.chunk_by(|one, next| one.0 == next.0) {
        let text: String = run.iter().map(|(_, line)| with_values(line, range)).collect();
        body += &block("if", all_of(&run[0].0).as_deref(), text);
    }
    Ok(block("if", all_of(&conditions).as_deref(), block("range", range, body)))
}

fn marker_in(text: &str) -> Option<(&'static str, &'static str, Option<&'static str>)> {
    MARKERS.into_iter().find(|marker| text.contains(marker.0))
}

/// A marker always ends its line, as a whole scalar or after `--flag=`.
fn with_values(line: &str, enclosing_range: Option<&str>) -> String {
    let Some((marker, value, range)) = marker_in(line) else { return format!("{line}\n") };
    let (place, scalar) = line.rsplit_once(' ').unwrap();
    let value = match scalar.trim_matches(['"', '\'']).strip_suffix(marker).expect(line) {
        "" => value.to_owned(),
        flag => format!("print {flag:?} {}", operand(value)),
    };
    let line = format!("{place} {{{{ {value} | quote }}}}\n");
    block("range", range.filter(|_| range != enclosing_range), line)
}

fn block(action: &str, argument: Option<&str>, body: String) -> String {
    match argument {
        Some(argument) => format!("{{{{- {action} {argument} }}}}\n{body}{{{{- end }}}}\n"),
        None => body,
    }
}

fn all_of(conditions: &[String]) -> Option<String> {
    match conditions {
        [] => None,
        [one] => Some(one.clone()),
        many => Some(format!("and {}", Vec::from_iter(many.iter().map(|c| operand(c))).join(" "))),
    }
}

fn operand(expression: &str) -> String {
    if expression.contains(' ') { format!("({expression})") } else { expression.into() }
}
