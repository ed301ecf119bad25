//! `-o sarif`: findings in SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use osstream_core::checks::rule;
use osstream_core::finding::{Finding, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::terminal::escape_controls;

const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// In a message, brackets would make a link and braces a placeholder.
fn message(raw: &str) -> Value {
    let escaped = escape_controls(raw).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": escaped.replace('{', "{{").replace('}', "}}")})
}

/// Takes each finding with its file and line, where it has those.
pub fn log<'a>(findings: impl Iterator<Item = (&'a Finding, Option<(&'a str, u64)>)>) -> Value {
    let mut ids = BTreeSet::new();
    let results = findings.map(|(finding, place)| {
        ids.insert(finding.id);
        let level = match finding.severity {
            Severity::Blocker => "error",
            Severity::Warning => "warning",
            Severity::Unchecked | Severity::Info => "note",
        };
        let objects = finding.objects.iter().take(1);
        let objects =
            objects.map(|it| json!({"fullyQualifiedName": it.to_string(), "kind": "resource"}));
        let mut location = json!({"logicalLocations": Vec::from_iter(objects)});
        if let Some((file, line)) = place {
            let uri =
                utf8_percent_encode(file.trim_start_matches("./"), ESCAPED_IN_PATHS).to_string();
            location["physicalLocation"] =
                json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line}});
        }
        let mut result = json!({
            "ruleId": finding.id, "level": level, "message": message(&finding.message),
            "locations": [location], "properties": {"fix": finding.fix},
        });
        if finding.accepted {
            let reason = finding.reason.as_deref().unwrap_or("--accept");
            result["suppressions"] = json!([{"kind": "external", "justification": reason}]);
        }
        result
    });
    let results: Vec<_> = results.collect();
    let rules = ids.into_iter().filter_map(rule).map(|rule| {
        json!({
            "id": rule.id, "shortDescription": message(rule.title),
            "fullDescription": message(rule.meaning), "help": message(rule.remedy),
        })
    });
    let driver = json!({"name": "osstream", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)});
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]})
}
