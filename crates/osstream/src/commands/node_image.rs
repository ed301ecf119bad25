//! `osstream node-image`.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use osstream_core::node_image::{lookup, parse_version, published};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::Format;
use crate::failure::{Exit, Failure, Result};
use crate::terminal;

#[derive(Args)]
pub struct Options {
    /// A Kubernetes version, such as 1.34.0 or v1.34.0
    #[arg(value_name = "VERSION")]
    kubernetes: String,
    /// Use this image, and look up only the mode
    #[arg(long, value_name = "CUSTOM", value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// The kind image and mode for a Kubernetes version.
#[derive(Serialize, JsonSchema)]
pub struct Chosen<'a> {
    /// The image that a node's container runs.
    image: &'a str,
    /// How that container is started: `kind 0.19` or `kind 0.20`.
    mode: &'a str,
    /// The Kubernetes version, without a `v`.
    version: &'a str,
}

pub fn run(options: &Options) -> Result {
    let version = parse_version(&options.kubernetes)
        .map_err(|error| Failure::usage(error.to_string(), "give the major, minor and patch"))?;
    let found = lookup(&version, options.image.as_deref());
    if options.image.is_none() && !published().any(|row| row == found) {
        terminal::tell(&format!("warning: no image is listed for {version}, so this is a guess"));
    }
    let (version, mode) = (found.version.to_string(), found.mode.to_string());
    let result = Chosen { image: &found.image, mode: &mode, version: &version };
    match options.output {
        Format::Table => {
            let image = terminal::plain(&found.image);
            terminal::print(&format!("Version  {version}\nMode     {mode}\nImage    {image}\n"))?;
        }
        Format::Json => terminal::print_json(&result)?,
        Format::Yaml => terminal::print_yaml(&result)?,
    }
    Ok(Exit::Done)
}
