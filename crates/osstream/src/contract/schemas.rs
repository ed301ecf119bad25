//! The files in `schemas/`, derived from the types that the commands print.

use std::fs;

use clap::CommandFactory;
use osstream_api::machine_configuration::{MachineConfigSpec, OSImageStreamStatus};
use osstream_core::boot_image::BootImage;
use osstream_core::plan::{Checked, Fleet};
use osstream_core::status::Status;
use osstream_lab::output;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::in_checkout;
use crate::args::Cli;
use crate::commands::{migrate, node_image, plan, render, report, watch};

pub fn all() -> [(&'static str, Value); 12] {
    let catalog =
        "The OS streams that pools can run. One that a cluster holds is printed as it is.";
    let choices = json!({
        "description": "The administrator's choices.",
        "type": "object",
        "properties": {"defaultStream": {
            "description": "The stream of every pool that names none.", "type": "string",
        }},
    });
    let mut streams = resource::<OSImageStreamStatus>("OSImageStream", "status", catalog);
    streams["properties"]["spec"] = choices;
    let config = "A pool's rendered config, with its secrets.";
    [
        ("status", derived::<Status>()),
        ("plan", derived::<plan::Plans>()),
        ("fleet", derived::<Fleet>()),
        ("check", derived::<Checked>()),
        ("report", derived::<report::Reports>()),
        ("watch", derived::<watch::Frame>()),
        ("migrate", derived::<migrate::Log>()),
        ("streams", streams),
        ("boot-image", derived::<BootImage>()),
        ("node-image", derived::<node_image::Chosen>()),
        ("render", resource::<MachineConfigSpec>("MachineConfig", "spec", config)),
        ("render-diff", derived::<render::Diff>()),
    ]
    .map(|(name, mut schema)| {
        schema["title"] = format!("osstream {}", command_of(name)).into();
        (name, schema)
    })
}

fn command_of(schema: &str) -> &str {
    match schema {
        "render-diff" => "render --diff",
        "fleet" => "plan --all-contexts",
        "watch" => "status --watch",
        command => command,
    }
}

fn derived<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let generator = settings.with_transform(RecursiveTransform(plain)).into_generator();
    generator.into_root_schema_for::<T>().into()
}

/// Drops Rust's and Kubernetes' own words, which strict validators refuse, and the line ends of
/// doc comments.
fn plain(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| {
        !keyword.starts_with("x-kubernetes") && !["format", "default"].contains(&&**keyword)
    });
    if let Some(Value::String(text)) = keywords.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

/// A Kubernetes object whose field `body` is a `T`.
fn resource<T: JsonSchema>(kind: &str, body: &str, description: &str) -> Value {
    let mut inner = derived::<T>();
    let mut schema = json!({
        "description": description,
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", body],
        "properties": {
            "apiVersion": {"description": "Its API group and version.", "type": "string"},
            "kind": {"description": "Its kind.", "type": "string", "const": kind},
            "metadata": {"description": "Kubernetes' object metadata.", "type": "object"},
        },
    });
    let keywords = inner.as_object_mut().unwrap();
    keywords.remove("title");
    for of_root in ["$schema", "$defs"] {
        keywords.remove(of_root).into_iter().for_each(|value| schema[of_root] = value);
    }
    schema["properties"][body] = inner;
    schema
}

#[test]
#[ignore = "`cargo xtask schemas` runs it"]
fn write_schemas() {
    for (name, schema) in all() {
        fs::write(in_checkout(&format!("schemas/{name}.json")), format!("{schema:#}\n")).unwrap();
    }
}

#[test]
fn the_files_are_those_of_the_types() {
    for (name, schema) in all() {
        let is_current = output::published(name).is_ok_and(|file| file == schema);
        assert!(is_current, "schemas/{name}.json is out of date; run `cargo xtask schemas`");
    }
    assert_eq!(fs::read_dir(in_checkout("schemas")).unwrap().count(), all().len());
}

#[test]
fn every_command_that_prints_json_has_one() {
    let prints_json = |command: &&clap::Command| {
        let mut values = command.get_arguments().flat_map(clap::Arg::get_possible_values);
        values.any(|value| value.get_name() == "json")
    };
    for command in Cli::command().get_subcommands().filter(prints_json) {
        let name = output::schema_name(&[command.get_name()]);
        assert!(all().iter().any(|(known, _)| Some(*known) == name), "{command} has no schema");
    }
}

#[test]
fn every_field_is_described() {
    for (name, schema) in all() {
        let types = schema["$defs"].as_object().into_iter().flat_map(|all| all.values());
        let inline = schema["properties"].as_object().unwrap().values();
        for object in types.chain(inline).chain([&schema]) {
            for (field, about) in object["properties"].as_object().into_iter().flatten() {
                assert!(about["description"].is_string(), "{field} of {name} has no doc comment");
            }
        }
    }
}

#[test]
fn an_undeclared_field_fails_our_tests_and_passes_for_users() {
    let check = |printed: &Value| output::check(&["status", "-o", "json"], &printed.to_string());
    let object = json!({"kind": "Node", "namespace": "", "name": "a"});
    let warning = json!({"id": "a", "object": object, "message": "b", "fix": null});
    let mut printed = json!({"pools": [], "nodes": [], "warnings": [warning]});
    check(&printed).unwrap();

    printed["warnings"][0]["object"]["uid"] = "c".into();
    assert!(format!("{:#}", check(&printed).unwrap_err()).contains("uid"));
    output::validate(output::published("status").unwrap(), &printed).unwrap();

    printed["warnings"][0]["message"] = 1.into();
    output::validate(output::published("status").unwrap(), &printed).unwrap_err();
}
