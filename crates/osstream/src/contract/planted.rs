//! Changes the real commands, schemas and CRDs on purpose, to test that each incompatible change is
//! reported and each addition passes.

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgGroup, Command, CommandFactory, value_parser};
use osstream_api::crds;
use serde_json::{Value, json};

use super::surface::Surface;
use super::{baseline, command_line, fields, read, record, schemas};
use crate::args::Cli;

/// Marks a change for which no break is expected.
const GROWTH: &str = "";

#[track_caller]
fn assert_judged(old: &Surface, new: &Surface, words: &str) {
    let breaks = new.breaks(old);
    match words {
        GROWTH => assert!(breaks.is_empty() && new != old, "{breaks:#?}"),
        _ => assert!(breaks.iter().any(|b| b.contains(words)), "no {words:?} in {breaks:#?}"),
    }
}

/// Changes one subcommand, and looks at that alone.
#[track_caller]
fn in_command(name: &str, change: impl FnOnce(Command) -> Command, words: &str) {
    let surface = |command| {
        let mut surface = Surface::default();
        command_line::add(&mut surface, Command::new("osstream").subcommand(command));
        surface
    };
    let command = Cli::command().find_subcommand(name).unwrap().clone();
    assert_judged(&surface(command.clone()), &surface(change(command)), words);
}

#[track_caller]
fn in_flag(name: &str, id: &str, change: impl FnOnce(Arg) -> Arg, words: &str) {
    in_command(name, |command| command.mut_arg(id, change), words);
}

#[test]
fn in_commands() {
    let new = || Arg::new("new").long("new");
    let one_of = || ArgGroup::new("one").args(["yes", "dry_run"]);
    in_command("drain", |c| c.name("empty"), "osstream drain: is gone");
    in_command("drain", |c| c.arg(new().required(true)), "osstream drain: needs more");
    in_command("drain", |c| c.group(one_of()), "--yes: conflicts with osstream drain --dry-run");
    in_command("drain", |c| c.arg(new()), GROWTH);
    in_command("drain", |c| c.arg(new().conflicts_with("yes").requires("dry_run")), GROWTH);
    in_command("drain", |c| c.alias("empty"), GROWTH);
    in_command("agent", |c| c.subcommand_required(true), "gained a subcommand");
    in_command("agent", |c| c.subcommand(Command::new("new")), GROWTH);
}

#[test]
fn in_flags() {
    let formats =
        |names: &'static [&str]| move |a: Arg| a.value_parser(PossibleValuesParser::new(names));
    in_flag("drain", "dry_run", |a| a.long("dry"), "--dry-run: is gone");
    in_flag("drain", "yes", |a| a.short(None), "lost short y");
    in_flag("streams", "mirrors", |a| a.visible_alias(None), "lost alias registries-conf");
    in_flag("agent", "node", |a| a.env("NODE"), "lost env NODE_NAME");
    in_flag("drain", "selector", |a| a.num_args(2), "lost arity 1");
    in_flag("drain", "accept", |a| a.action(ArgAction::Set), "lost being repeatable");
    in_flag("drain", "accept", |a| a.value_delimiter(None), "lost delimiter ,");
    in_flag("drain", "output", formats(&["table", "json"]), "lost value yaml");
    in_flag("drain", "stall_timeout", |a| a.value_parser(value_parser!(u64)), "lost value 90s");
    in_flag("agent", "node", |a| a.value_parser(value_parser!(u8)), "gained a list of values");
    in_flag("drain", "output", |a| a.default_value("json"), "lost default table");
    in_flag("drain", "stall_timeout", |a| a.help("[default: 1h]"), "lost default 30m");
    in_flag("boot-image", "region", |a| a.required(true), "boot-image: needs more");
    in_flag("drain", "yes", |a| a.requires("dry_run"), "--yes: needs more");
    in_flag("drain", "dry_run", |a| a.conflicts_with("yes"), "--yes: conflicts");

    in_flag("drain", "dry_run", |a| a.short('d').alias("dry"), GROWTH);
    in_flag("drain", "output", formats(&["table", "json", "yaml", "wide"]), GROWTH);
    in_flag("drain", "stall_timeout", |a| a.value_parser(value_parser!(String)), GROWTH);
    in_flag("boot-image", "arch", |a| a.required(false).default_value("amd64"), GROWTH);
}

/// Sets the value at a pointer, or removes it for `null`.
fn with(document: &Value, pointer: &str, value: Value) -> Value {
    let mut document = document.clone();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let parent = document.pointer_mut(parent).unwrap_or_else(|| panic!("no {parent}"));
    match (parent, value) {
        (Value::Array(items), value) if key == "-" => items.push(value),
        (Value::Array(items), _) => drop(items.remove(key.parse().unwrap())),
        (Value::Object(fields), Value::Null) => drop(fields.remove(key).unwrap()),
        (parent, value) => parent[key] = value,
    }
    document
}

#[test]
fn in_outputs() {
    let (_, plan) = schemas::all().into_iter().find(|(name, _)| *name == "plan").unwrap();
    let surface = |schema: &Value| {
        let mut surface = Surface::default();
        fields::add_output(&mut surface, "plan", schema);
        surface
    };
    for (pointer, value, words) in [
        ("Finding/properties/fix", json!(null), "findings[].fix: is gone"),
        ("Finding/properties/fix/type", json!("array"), "gained type array"),
        ("Finding/properties/fix/type", json!(["string", "null"]), "gained type null"),
        ("Finding/properties/fix/type", json!(null), "gained type any"),
        ("Finding/required/0", json!(null), "lost always id"),
        ("Verdict/oneOf/0", json!(null), "verdict: lost value ready"),
        ("Finding/properties/url", json!({"type": "string"}), GROWTH),
        ("Verdict/oneOf/-", json!({"type": "string", "const": "late"}), GROWTH),
        ("PlanReport/properties/pool/type", json!("string"), GROWTH),
    ] {
        let changed = with(&plan, &format!("/$defs/{pointer}"), value);
        assert_judged(&surface(&plan), &surface(&changed), words);
    }
}

fn crd(kind: &str) -> Value {
    let mut all = crds::own().into_iter().chain(crds::machine_configuration());
    json!(all.find(|crd| crd.spec.names.kind == kind).unwrap())
}

#[track_caller]
fn in_crd(crd: &Value, pointer: &str, value: Value, words: &str) {
    let surface = |crd: &Value| {
        let mut surface = Surface::default();
        fields::add_crd(&mut surface, crd);
        surface
    };
    assert_judged(&surface(crd), &surface(&with(crd, pointer, value)), words);
}

#[test]
fn in_crds() {
    let (catalog, config) = (crd("OSImageStream"), crd("MachineConfig"));
    in_crd(&catalog, "/spec/versions/1", json!(null), "v1alpha1: is gone");
    in_crd(&catalog, "/spec/versions/1/served", json!(false), "v1alpha1: is gone");
    in_crd(&catalog, "/spec/versions/0/subresources", json!(null), "lost status");
    in_crd(&catalog, "/spec/scope", json!("Namespaced"), "lost scope Cluster");
    in_crd(&config, "/spec/names/shortNames", json!(null), "lost shortNames mc");
    let next = with(&config["spec"]["versions"][0], "/name", json!("v2"));
    in_crd(&config, "/spec/versions/-", next, GROWTH);
}

#[test]
fn in_the_fields_of_crds() {
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    let at = |end: &str| format!("{status}/{}", end.replace('@', "properties/defaultStream"));
    let catalog = with(&crd("OSImageStream"), &at("@/enum"), json!(["a", "b"]));
    let rule = json!({"rule": "self != 'a'"});
    let part = json!({"type": "object", "required": ["a"], "x-kubernetes-validations": [rule]});
    let list = |end: &str| format!("properties/availableStreams/{end}");
    for (end, value, words) in [
        ("@", json!(null), "status.defaultStream: is gone"),
        ("@/type", json!("integer"), "lost type string"),
        ("@/enum/0", json!(null), "lost value a"),
        (&list("items/properties/name/enum"), json!(["a"]), "gained a list of values"),
        ("required/-", json!("new"), "gained required new"),
        ("@/maxLength", json!(252), "tightened maxLength"),
        ("@/minLength", json!(2), "tightened minLength"),
        ("maxProperties", json!(9), "tightened maxProperties"),
        ("@/pattern", json!("^a"), "gained pattern"),
        ("@/x-kubernetes-validations/-", rule.clone(), "gained rule self != 'a'"),
        ("@/default", json!("a"), "gained default a"),
        (&list("x-kubernetes-list-type"), json!("atomic"), "lost x-kubernetes-list-type map"),
        (&list("uniqueItems"), json!(true), "gained uniqueItems"),
        ("properties/new", part, GROWTH),
        ("@/enum/-", json!("c"), GROWTH),
        ("@/enum", json!(null), GROWTH),
        ("required/0", json!(null), GROWTH),
        ("@/maxLength", json!(254), GROWTH),
        ("@/minLength", json!(null), GROWTH),
        ("@/x-kubernetes-validations/0", json!(null), GROWTH),
    ] {
        in_crd(&catalog, &at(end), value, words);
    }
}

#[test]
fn a_lost_finding_or_exit_code_is_not_recorded_and_growth_is() {
    let (released, file) = (read(&baseline()), tempfile::NamedTempFile::new().unwrap());
    std::fs::copy(baseline(), &file).unwrap();

    let mut changed = released.clone();
    changed.0.remove("finding one-way").unwrap();
    changed.0.remove("exit Incomplete").unwrap();
    changed.item("exit Incomplete".into()).offer("code", 4);
    let breaks = ["exit Incomplete: lost code 3", "finding one-way: is gone"];
    assert_eq!(record(file.path(), &changed), breaks);
    assert!(read(file.path()) == released);

    let mut grown = released;
    grown.item("finding new".into());
    assert_eq!(record(file.path(), &grown), [""; 0]);
    assert!(read(file.path()) == grown);
}
