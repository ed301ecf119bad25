//! `osstream install`.

use clap::Args;
use osstream_operator::FeatureGates;
use osstream_operator::ignition::PublicUrl;
use osstream_operator::install::{DEFAULT_NAMESPACE, Installation};

use crate::args::SourceArgs;
use crate::args::values::{image, namespace_name};
use crate::failure::{Exit, Failure, Result};
use crate::terminal;

/// The project publishes no image. Under `localhost`, nobody else can publish one by this name
/// either.
const LOCAL_IMAGE: &str = concat!("localhost/osstream:", env!("CARGO_PKG_VERSION"));

#[derive(Args)]
#[command(after_help = "With -n, the operator runs in that namespace instead of osstream-system.")]
pub struct Options {
    /// Add OpenShift's kinds and the admission policies; never on a cluster with the Machine Config Operator
    #[arg(long)]
    standalone: bool,
    /// Let the operator set the version of Cluster API's objects from their distribution-version annotation
    #[arg(long)]
    distribution_versions: bool,
    /// Add the rights that NodePools need: to drain and delete Nodes, and to write bootstrap tokens and Cluster API's objects
    #[arg(long)]
    node_pools: bool,
    /// Only the CustomResourceDefinitions
    #[arg(long)]
    crds_only: bool,
    /// Print what to `kubectl delete`: all but the CRDs, their objects and the namespace
    #[arg(long, conflicts_with = "crds_only")]
    uninstall: bool,
    /// The operator's image
    #[arg(long, default_value = LOCAL_IMAGE, value_parser = image)]
    image: String,
    /// The image in which buildah builds layered OS images [default: the buildah project's]
    #[arg(long, value_name = "IMAGE", value_parser = image, requires = "standalone")]
    builder_image: Option<String>,
    /// Let catalogs in this namespace read its pull secrets, which hosted clusters need; repeatable
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    catalog_namespace: Vec<String>,
    /// Let the operator run the Migrations of this namespace, as its ServiceAccounts; repeatable
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    migration_namespace: Vec<String>,
    /// Let Migrations call URLs under this prefix, for hooks, queries, webhooks and hosted
    /// clusters; repeatable [default: none]
    #[arg(long, value_name = "URL")]
    allow_url: Vec<osstream_cluster::AllowedUrl>,
    /// With OSStreams=false, no catalog is published and every pool gets the legacy image
    #[arg(long, value_name = "GATE=BOOL", default_value_t)]
    feature_gates: FeatureGates,
    /// Where new machines reach the Ignition endpoint [default: its Service, inside the cluster]
    #[arg(long, value_name = "URL", requires = "standalone")]
    ignition_url: Option<PublicUrl>,
    /// A TLS Secret for the Ignition endpoint [default: a certificate that the operator makes]
    #[arg(long, value_name = "NAME", requires = "standalone")]
    ignition_tls_secret: Option<String>,
}

pub fn run(source: &SourceArgs, options: Options) -> Result {
    let installation = Installation {
        namespace: operator_namespace(source)?,
        image: options.image,
        builder_image: options.builder_image,
        standalone: options.standalone,
        distribution_versions: options.distribution_versions,
        node_pools: options.node_pools,
        catalog_namespaces: options.catalog_namespace,
        migration_namespaces: options.migration_namespace,
        allowed_urls: options.allow_url,
        gates: options.feature_gates,
        ignition_url: options.ignition_url,
        ignition_tls_secret: options.ignition_tls_secret,
    };
    let objects = if options.crds_only {
        installation.crds()
    } else if options.uninstall {
        installation.removable()
    } else {
        if installation.image == LOCAL_IMAGE {
            terminal::tell(&format!(
                "The pods will start only on nodes that have {LOCAL_IMAGE}; name your own with --image."
            ));
        }
        installation.all()
    };
    let mut text = String::new();
    for object in &objects {
        text.push_str("---\n");
        text.push_str(&osstream_ingest::to_yaml(object)?);
    }
    terminal::print(&text).map(|()| Exit::Done)
}

pub fn operator_namespace(source: &SourceArgs) -> Result<String> {
    let name = source.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    namespace_name(name)
        .map_err(|fix| Failure::usage(format!("{name:?} cannot name a namespace"), fix.to_string()))
}
