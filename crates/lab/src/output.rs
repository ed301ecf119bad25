//! What `osstream` prints. Its JSON is validated against the schemas in `schemas/`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use boon::{Compiler, Schemas};
use serde_json::Value;

/// The name of the schema that a command line's JSON follows.
pub fn schema_name(args: &[&str]) -> Option<&'static str> {
    let has = |flag| args.contains(&flag);
    args.iter().find_map(|word| match *word {
        "status" if has("--watch") => Some("watch"),
        "status" => Some("status"),
        "plan" if has("--all-contexts") => Some("fleet"),
        "check" => Some("check"),
        "report" => Some("report"),
        "plan" => Some("plan"),
        "migrate" | "drain" if has("--simulate") || has("--dry-run") => Some("plan"),
        "migrate" | "drain" | "pause" | "resume" | "approve" | "rollback" | "finish" => {
            Some("migrate")
        }
        "streams" => Some("streams"),
        "boot-image" => Some("boot-image"),
        "node-image" => Some("node-image"),
        "render" if has("--diff") => Some("render-diff"),
        "render" => Some("render"),
        _ => None,
    })
}

/// Passes if the command was not asked for JSON, or failed before it printed any.
pub fn check(args: &[&str], stdout: &str) -> Result<()> {
    if stdout.is_empty() || !args.windows(2).any(|pair| pair == ["-o", "json"]) {
        return Ok(());
    }
    let checked = || {
        let name = schema_name(args).context("it has no schema")?;
        let mut documents = serde_json::Deserializer::from_str(stdout).into_iter();
        documents.try_for_each(|document| validate(closed(published(name)?), &document?))
    };
    checked().with_context(|| format!("the output of `osstream {}`", args.join(" ")))
}

/// What a command printed on stderr, less the lines that only a slow machine causes.
pub fn without_heartbeats(stderr: &str) -> String {
    let is_heartbeat = |line: &&str| line.starts_with("still ") && line.contains(", after ");
    stderr.split_inclusive('\n').filter(|line| !is_heartbeat(line)).collect()
}

/// A schema as users get it.
pub fn published(name: &str) -> Result<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../schemas/{name}.json"));
    Ok(serde_json::from_slice(&fs::read(&path).with_context(|| path.display().to_string())?)?)
}

pub fn validate(schema: Value, output: &Value) -> Result<()> {
    const ADDRESS: &str = "urn:osstream:output";
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.add_resource(ADDRESS, schema).map_err(|error| anyhow!("{error:#}"))?;
    let root = compiler.compile(ADDRESS, &mut schemas).map_err(|error| anyhow!("{error:#}"))?;
    schemas.validate(output, root).map_err(|error| anyhow!("{error:#}"))
}

/// Makes a schema refuse unknown fields. The published one must allow them for later releases, but
/// a test must notice a field that the schema does not declare.
fn closed(mut schema: Value) -> Value {
    if schema.get("properties").is_some() {
        schema["unevaluatedProperties"] = false.into();
    }
    match schema {
        Value::Object(all) => all.into_iter().map(|(key, value)| (key, closed(value))).collect(),
        Value::Array(all) => all.into_iter().map(closed).collect(),
        scalar => scalar,
    }
}
