//! Layered builds: the real operator, Job controller, buildah, registry and cosign. Only the
//! kubelet and the base images' rpm-ostree are stand-ins.

mod command;
mod failures;
#[allow(dead_code, reason = "the catalog's tests use the rest")]
#[path = "../catalog/harness.rs"]
mod harness;
mod identity;
mod signatures;
mod site;

use anyhow::Result;

use self::site::Site;

/// The scenarios share a control plane, each with pools of its own.
#[tokio::test(flavor = "multi_thread")]
async fn the_operator_builds_each_pools_image() -> Result<()> {
    if !osstream_lab::Builders::can_run() {
        return Ok(());
    }
    let site = Site::start().await?;
    let operator = site.cluster.start_operator(&[]).await?;
    let scenarios = async {
        site.add_pools().await?;
        tokio::try_join!(
            identity::only_what_goes_into_the_image_builds_one(&site),
            identity::an_override_beats_an_inherited_stream(&site),
            identity::extensions_come_from_the_streams_extensions_image(&site),
            identity::each_architecture_gets_its_own_containerfile(&site),
            failures::a_containerfile_that_breaks_on_the_new_stream(&site),
            failures::an_evicted_builder_has_not_failed(&site),
            failures::bad_secrets(&site),
            failures::a_full_registry(&site),
            failures::deleted_and_superseded_builds(&site),
        )
    };
    scenarios.await.inspect_err(|_| eprintln!("{}", operator.log()))?;
    let operator = failures::a_restart_builds_only_what_is_missing(&site, operator).await?;
    command::builds_from_the_live_cluster(&site).await?;
    let signed = signatures::only_signed_images_are_streams_or_bases(&site).await;
    signed.inspect_err(|_| eprintln!("{}", operator.log()))?;
    site.finish(operator).await
}
