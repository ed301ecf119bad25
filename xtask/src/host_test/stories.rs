//! What the host test does to its machine, and what must then hold.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use osstream_lab::manifest::{self, merged};
use osstream_lab::object::{annotation, condition, is_cordoned, is_ready, label, text};
use osstream_lab::vm::{NODE, OSSTREAM, Stream};
use osstream_lab::{Ignition, kind};
use serde_json::{Value, json};

use super::site::{CONFIG_NODE, GROUP, HEALTH_TIMEOUT, NAMESPACE, POOL, Site};

const UPDATER: &str = "systemctl show --value -p ActiveState bootc-fetch-apply-updates.timer";

#[derive(Clone, Copy)]
pub enum Story {
    Move,
    /// A broken stream, and the cause that its rollback must give.
    RollsBack(Stream, &'static str),
    Staged,
    FirstBoot,
    Migrate,
}

/// Each but the last two leaves the node as it found it.
pub const STORIES: [(&str, Story); 7] = [
    ("files-units-and-arguments", Story::Move),
    ("no-kubelet", Story::RollsBack(Stream::NoKubelet, "kubelet.service did not stay up")),
    ("emergency-mode", Story::RollsBack(Stream::Emergency, "did not stay up")),
    ("no-services", Story::RollsBack(Stream::NoServices, "Service addresses did not work")),
    ("migrate-and-rollback", Story::Migrate),
    ("reboot-while-staged", Story::Staged),
    ("first-boot", Story::FirstBoot),
];

impl Story {
    pub fn needs_a_node(self) -> bool {
        !matches!(self, Self::FirstBoot)
    }

    pub async fn tell(self, site: &Site<'_>) -> Result<()> {
        if self.needs_a_node() && site.api.find(kind::NODE, NODE).await?.is_none() {
            site.wait_for_boot(1).await?;
            require(site, UPDATER, "active").await?;
            site.join().await?;
            require(site, UPDATER, "inactive").await?;
        }
        match self {
            Self::Move => moves(site).await,
            Self::RollsBack(stream, cause) => rolls_back(site, stream, cause).await,
            Self::Staged => reboots_while_staged(site).await,
            Self::FirstBoot => first_boot(site).await,
            Self::Migrate => migrates(site).await,
        }
    }
}

/// A file, and a unit that copies it to `/run` at each boot.
fn file_and_unit() -> Value {
    let unit =
        "[Service]\nExecStart=cp /etc/site /run/site\n[Install]\nWantedBy=multi-user.target\n";
    json!({"config": {
        "storage": {"files": [{"path": "/etc/site", "contents": {"source": "data:,new"}}]},
        "systemd": {"units": [{"name": "site.service", "enabled": true, "contents": unit}]},
    }})
}

async fn require(site: &Site<'_>, script: &str, expected: &str) -> Result<()> {
    let printed = site.machine.sh(script).await?;
    ensure!(printed == expected, "`{script}` printed {printed:?}, not {expected:?}");
    Ok(())
}

fn require_boots(site: &Site<'_>, expected: u32) -> Result<()> {
    let boots = site.machine.boots();
    ensure!(boots == expected, "the machine has booted {boots} times, not {expected}");
    Ok(())
}

async fn moves(site: &Site<'_>) -> Result<()> {
    const ARGUMENTS: &str = "grep -o 'site[.a-z=0-9]*' /proc/cmdline | xargs";
    let boots = site.machine.boots();
    let arguments = json!({"kernelArguments": ["site.a=1", "site.b=2"]});
    site.move_to(Stream::Second, merged(file_and_unit(), arguments)).await?;
    site.wait_for_update("worker", Stream::Second).await?;
    require(site, "cat /run/site", "new").await?;
    require(site, ARGUMENTS, "site.a=1 site.b=2").await?;
    require(site, UPDATER, "inactive").await?;
    require_boots(site, boots + 1)?;

    site.move_to(Stream::First, json!({})).await?;
    site.wait_for_update("worker", Stream::First).await?;
    site.machine.sh("test ! -e /etc/site -a ! -e /run/site").await?;
    require(site, ARGUMENTS, "").await?;
    require_boots(site, boots + 2)
}

async fn rolls_back(site: &Site<'_>, broken: Stream, cause: &str) -> Result<()> {
    let boots = site.machine.boots();
    site.machine.write("/etc/site", b"old").await?;
    site.move_to(broken, file_and_unit()).await?;
    let reason = site.wait("the host to roll itself back", async || {
        let node = site.api.get(kind::NODE, NODE).await?;
        let reason = annotation(&node, &format!("{GROUP}/reason")).context("it has not failed")?;
        ensure!(!is_cordoned(&node) && !reason.starts_with("rolling back"), "{reason}");
        Ok(reason.to_owned())
    });
    let reason = reason.await?;
    ensure!(reason.starts_with("rolled back") && reason.contains(cause), "{reason}");
    site.require_booted(Stream::First).await?;
    require(
        site,
        "cat /etc/site; ls /etc/systemd/system/*.wants /run | grep -c ^site || :",
        "old0",
    )
    .await?;
    // The last boot is for the services to start with the old files.
    require_boots(site, boots + 3)?;

    site.move_to(Stream::First, json!({})).await?;
    site.wait("the failure to be cleared", async || {
        let node = site.api.get(kind::NODE, NODE).await?;
        ensure!(annotation(&node, &format!("{GROUP}/reason")).is_none());
        Ok(())
    })
    .await?;
    site.wait_for_update("worker", Stream::First).await?;
    site.machine.sh("rm /etc/site").await?;
    require_boots(site, boots + 3)
}

/// A pod of busybox, on the host's network.
fn pod_spec(site: &Site<'_>) -> Value {
    let containers = json!([{"name": "main", "image": site.images.pause}]);
    json!({"spec": {"hostNetwork": true, "terminationGracePeriodSeconds": 1, "containers": containers}})
}

async fn reboots_while_staged(site: &Site<'_>) -> Result<()> {
    let boots = site.machine.boots();
    // A cluster's only node is not drained. A pod without a controller holds the drain.
    let no_pool = json!({"metadata": {"labels": null}});
    site.api.create(&merged(manifest::node("other", "", ""), no_pool)).await?;
    let tolerations = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    let pod = merged(manifest::bare_pod("bare", NODE), merged(pod_spec(site), tolerations));
    site.api.create(&pod).await?;
    site.move_to(Stream::Second, file_and_unit()).await?;
    for boot in [boots + 1, boots + 2] {
        site.wait("the second stream to be staged", async || {
            let progress = site.api.get(CONFIG_NODE, NODE).await?;
            ensure!(text(&condition(&progress, "Drained")["message"]).contains("apps/bare"));
            ensure!(site.machine.sh("ostree admin status").await?.contains("finalization locked"));
            Ok(())
        })
        .await?;
        site.machine.sh("test ! -e /run/reboot-required").await?;
        match boot - boots {
            1 => drop(site.machine.sh("systemctl reboot").await),
            _ => site.machine.cut_power(),
        }
        site.wait_for_boot(boot).await?;
        site.require_booted(Stream::First).await?;
        site.machine.sh("test ! -e /etc/site").await?;
    }
    let accept =
        json!({"metadata": {"annotations": {"osstream.dev/accept": "bare-pod:apps/bare"}}});
    site.api.patch(POOL, "worker", &accept).await?;
    site.wait_for_update("worker", Stream::Second).await?;
    ensure!(site.api.find(kind::POD, "apps/bare").await?.is_none(), "the node was not drained");
    require_boots(site, boots + 3)
}

/// The real Ignition fetches the config outside the machine, and its files are then copied in.
async fn first_boot(site: &Site<'_>) -> Result<()> {
    site.add_pool("infra", Stream::Second).await?;
    let key = format!("{NAMESPACE}/infra-user-data-managed");
    let secret = site.api.wait_for(kind::SECRET, &key, |_| true).await?;
    let user_data = BASE64_STANDARD.decode(text(&secret["data"]["userData"]))?;
    let ignition = Ignition::find().context("Ignition is not installed")?;
    let config = ignition.fetch(&serde_json::from_slice(&user_data)?)?;
    site.wait_for_boot(1).await?;
    site.configure().await?;
    for file in osstream_machine_config::ignition::read(&config)?.files {
        site.machine.write(&file.path, &file.body?).await?;
    }
    let install = format!(
        "cp {OSSTREAM} /usr/local/bin; cd /etc/systemd/system; \
         osstream agent {HEALTH_TIMEOUT} unit first-boot >osstream-first-boot.service; \
         systemctl enable osstream-first-boot; systemctl start --no-block osstream-first-boot kubelet"
    );
    site.machine.sh(&install).await?;
    site.wait_for_boot(2).await?;
    site.wait("the node to join its pool", async || {
        let node = site.api.get(kind::NODE, NODE).await?;
        label(&node, "node-role.kubernetes.io/infra").map(drop).context("it has no label")
    })
    .await?;
    site.wait_for_update("infra", Stream::Second).await?;
    let events = site.api.list(osstream_lab::Kind::new("v1", "events"), "").await?;
    ensure!(events.iter().all(|event| event["reason"] != "Rebooted"), "it joined on the old OS");
    require_boots(site, 2)
}

async fn migrates(site: &Site<'_>) -> Result<()> {
    let boots = site.machine.boots();
    let template = json!({"spec": {"template": pod_spec(site)}});
    site.api.apply(&merged(manifest::deployment("batch", 1), template)).await?;
    let runs = async || {
        ensure!(site.api.list(kind::POD, "app=batch").await?.iter().any(is_ready));
        Ok(())
    };
    site.wait("a pod", runs).await?;
    for (line, stream) in [
        ("migrate worker --to lab-2 --yes --accept control-plane-outage", Stream::Second),
        ("rollback worker --accept unsupported-downgrade", Stream::First),
    ] {
        println!("         waiting for `osstream {line}`");
        site.osstream.start(line)?.end().await?.require(0, "")?;
        site.require_booted(stream).await?;
        runs().await?;
    }
    site.api.delete(kind::DEPLOYMENT, "apps/batch").await?;
    require_boots(site, boots + 2)
}
