//! A new machine, with the files that the Ignition endpoint serves.

use std::time::Duration;

use anyhow::{Result, ensure};
use osstream_agent::{RenderedConfig, standalone};
use osstream_api::machine_configuration::MachineConfig;
use osstream_lab::eventually;
use osstream_lab::host::Tooling;
use osstream_lab::manifest::merged;
use osstream_machine_config::first_boot::Extras;
use osstream_machine_config::{first_boot, ignition};
use serde_json::json;

use crate::bench::*;

/// Its private half was thrown away.
const PUBLIC_KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEnigtIkCFe+yeJZaRR39iDj8dur0Z
krV8IcbvqOWvlOnIk/Jg2Lg91EjXJAW0zuaNKwItLp5UHQeXrbIAy7IMqQ==
-----END PUBLIC KEY-----
";

fn ignite(tooling: Tooling, target: RenderedConfig, extras: Extras) -> Result<Bench> {
    let mut rendered = MachineConfig { spec: target.spec, ..MachineConfig::default() };
    rendered.metadata.name = Some(target.version.config);
    let served = first_boot::config(&rendered, extras)?;
    let bench = Bench::blank(tooling)?;
    for file in ignition::read(&served)?.files {
        bench.machine.write(&file.path, &String::from_utf8(file.body?)?)?;
    }
    Ok(bench)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_boots_once_more_onto_the_os_of_its_pool() -> Result<()> {
    let os = json!({"osImageURL": TEN, "kernelArguments": ["nosmt"]});
    let target = config("rendered-worker-0a", merged(files(&[("/etc/site", "x")]), os));
    let layered = "images.invalid/built:1";
    for (tooling, image) in [(Tooling::RpmOstree, None), (Tooling::Bootc, Some(layered))] {
        let bench =
            ignite(tooling, target.clone(), Extras { layered_image: image, ..Extras::default() })?;
        // It does not return before the reboot, or the kubelet would start.
        let first = tokio::spawn(standalone::first_boot(bench.start()?));
        eventually("the reboot", async || {
            ensure!(bench.machine.wants_reboot());
            Ok(())
        })
        .await?;
        first.abort();
        assert!(first.await.is_err_and(|ended| ended.is_cancelled()));
        bench.machine.reboot()?;

        standalone::first_boot(bench.start()?).await?;
        let (booted, current) = (bench.machine.booted(), bench.start()?.current()?.unwrap());
        assert_eq!(booted.image, image.unwrap_or(TEN));
        assert_eq!(booted.arguments.last().unwrap(), "nosmt");
        assert_eq!((&*current.config, current.image.as_deref()), ("rendered-worker-0a", image));
        assert_eq!(bench.machine.read("/etc/ignition-machine-config-encapsulated.json"), None);
        assert_eq!(bench.machine.reboots(), 1);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn it_does_not_reboot_if_the_boot_image_is_the_pools() -> Result<()> {
    let bench =
        ignite(Tooling::Bootc, config("first", files(&[("/etc/site", "x")])), Extras::default())?;
    tokio::time::timeout(Duration::from_secs(60), standalone::first_boot(bench.start()?)).await??;
    assert_eq!(
        (&*bench.start()?.current()?.unwrap().config, bench.machine.reboots()),
        ("first", 0)
    );
    Ok(())
}

#[test]
fn without_the_first_boot_unit_the_agent_still_knows_what_ignition_wrote() -> Result<()> {
    let bench =
        ignite(Tooling::Bootc, config("first", files(&[("/etc/site", "x")])), Extras::default())?;
    bench.apply(&config("later", json!({})))?;
    assert_eq!(bench.machine.read("/etc/site"), None);
    Ok(())
}

#[test]
fn it_passes_over_a_layered_image_of_another_architecture() -> Result<()> {
    let own = osstream_layering::Architecture::own()?.name();
    for (built_for, is_taken) in [("other".to_owned(), false), (format!("other,{own}"), true)] {
        let (layered_image, architectures) = (Some(TEN), Some(&*built_for));
        let extras = Extras { layered_image, architectures, ..Extras::default() };
        let agent = ignite(Tooling::Bootc, config("first", json!({})), extras)?.start()?;
        let target = osstream_agent::first_boot::pending(agent.host())?.unwrap();
        assert_eq!(target.version.image.is_some(), is_taken);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_held_to_the_catalogs_signing_keys() -> Result<()> {
    let target = config("first", json!({"osImageURL": "images.invalid/unpinned:1"}));
    let extras = Extras { signing_keys: Some(PUBLIC_KEY), ..Extras::default() };
    let bench = ignite(Tooling::Bootc, target, extras)?;
    let ended =
        tokio::time::timeout(Duration::from_secs(60), standalone::first_boot(bench.start()?));
    assert!(ended.await?.unwrap_err().to_string().contains("check of its signature"));
    assert_eq!(bench.machine.staged(), None);
    Ok(())
}
