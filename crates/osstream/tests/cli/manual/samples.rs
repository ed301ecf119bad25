//! The commands and manifests that the docs show.

use anyhow::{Context, Result, ensure};
use osstream_lab::manifest::namespace;
use osstream_lab::manual::{osstream_calls, pages};
use osstream_lab::object::text;
use osstream_lab::{ControlPlane, Parts};
use serde_json::Value;

use super::installed;
use crate::osstream;

/// Whether the command needs nothing but the checkout, and writes nothing.
fn works_on_files(call: &[&str]) -> bool {
    let others = ["--release", "--discover", "--inspect", "--push", "--write-manifests"];
    let files: Vec<_> =
        call.windows(2).filter(|pair| pair[0] == "-f").map(|pair| pair[1]).collect();
    let reads_examples =
        !files.is_empty() && files.iter().all(|file| file.starts_with("examples/"));
    match call {
        ["demo" | "explain" | "completions" | "node-image" | "install" | "--version", ..] => true,
        ["agent", .., "unit", _] => true,
        _ => reads_examples && !call.iter().any(|word| others.contains(word)),
    }
}

#[test]
fn commands_that_work_on_files_succeed_and_print_what_is_shown() -> Result<()> {
    let mut compared = 0;
    for page in pages()? {
        let place = || page.path.display().to_string();
        let run = |call: &Vec<String>| {
            let call: Vec<_> = call.iter().map(String::as_str).collect();
            let code = i32::from(call.contains(&"examples/blocked"));
            works_on_files(&call)
                .then(|| osstream(&call).exits(code))
                .map(|ran| ran.stderr + &ran.stdout)
        };
        for shown in page.commands() {
            for call in osstream_calls(&shown.script) {
                match run(&call) {
                    // After a pipe, what is shown is another program's.
                    Some(printed) if shown.output.is_some() && !shown.script.contains(" | ") => {
                        shown.require_output(&printed).with_context(place)?;
                        compared += 1;
                    }
                    None if shown.output.is_some() => ensure!(
                        page.path.starts_with("docs/guides"),
                        "{}: no test sees the output of `{}`; use -f examples/…",
                        place(),
                        shown.script
                    ),
                    _ => {}
                }
            }
        }
        for span in page.spans.iter().filter(|span| span.contains("-f examples/")) {
            osstream_calls(span).iter().for_each(|call| drop(run(call)));
        }
    }
    ensure!(compared > 0);
    Ok(())
}

#[tokio::test]
async fn live_a_real_api_server_takes_every_manifest() -> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let api = plane.api();
    let crds = installed(&["--standalone", "--crds-only"])?;
    for crd in &crds {
        api.apply(crd).await?;
    }
    let is_served = |api_version: &str| match api_version.split_once('/') {
        Some((group, _)) if group.contains('.') && !group.ends_with(".k8s.io") => {
            crds.iter().any(|crd| crd["spec"]["group"] == group)
        }
        _ => !api_version.is_empty(),
    };
    let mut applied = 0;
    for page in pages()? {
        for block in page.blocks.iter().filter(|block| block.language == "yaml") {
            let place = || format!("{}, under {:?}", page.path.display(), block.section);
            let objects: Vec<Value> =
                serde_saphyr::from_multiple(&block.text).with_context(place)?;
            for object in objects.iter().filter(|object| is_served(text(&object["apiVersion"]))) {
                if let Some(name) = object["metadata"]["namespace"].as_str() {
                    api.apply(&namespace(name)).await?;
                }
                // A server-side apply refuses unknown fields too.
                api.apply(object).await.with_context(place)?;
                applied += 1;
            }
        }
    }
    ensure!(applied > 0);
    Ok(())
}
