//! How the cost of a render grows with the number of MachineConfigs.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool};
use osstream_machine_config::keys::ROLE;
use osstream_machine_config::pool_images::{LegacyImages, Supply};
use osstream_machine_config::{Inputs, render};
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

const SIZES: [usize; 3] = [10, 100, 1000];
/// Linear would be 10.
const RATIO_LIMIT: f64 = 15.0;
/// The sizes take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 15;

pub fn run() -> Result<()> {
    let spec = json!({"machineConfigSelector": {"matchLabels": {ROLE: "worker"}}});
    let pools = [MachineConfigPool::new("worker", serde_json::from_value(spec)?)];
    let images = LegacyImages { os_image: "r.example/os:1".into(), extensions_image: None };
    let supply = Supply::Legacy(Some(images));
    let most = SIZES[SIZES.len() - 1];
    let configs = (0..most).map(config).collect::<Result<Vec<_>>>()?;

    let mut times = SIZES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (size, times) in SIZES.into_iter().zip(&mut times) {
            // Each round renders every config, so that small sizes gain nothing from warm CPU
            // caches.
            let start = cpu_time()?;
            for configs in configs.chunks(size) {
                let inputs =
                    Inputs { pools: &pools, configs, runtime_configs: &[], supply: &supply };
                let rendered = black_box(render(&pools[0], inputs, None)?);
                let files = rendered.config.spec.config.as_ref().map(|c| &c["storage"]["files"]);
                let count = files.and_then(|files| files.as_array()).map(Vec::len);
                ensure!(count == Some(2 * size + 1), "files were lost");
            }
            times.push((cpu_time()? - start).as_secs_f64() / (most / size) as f64);
        }
    }
    let medians = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("| MachineConfigs | CPU time |\n|---|---|");
    for (size, seconds) in SIZES.iter().zip(medians) {
        println!("| {size} | {:.2} ms |", seconds * 1000.0);
    }
    let ratio = medians[2] / medians[1];
    println!("\n1,000 configs cost {ratio:.1} times 100; the limit is {RATIO_LIMIT}.");
    ensure!(ratio <= RATIO_LIMIT, "a render grows faster than its input");
    Ok(())
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}

/// Two files, a unit, a key and an argument of its own, and a file and a unit that all share. A
/// thousand of them come close to the size limit.
fn config(n: usize) -> Result<MachineConfig> {
    let file = |path: String| {
        let source = format!("data:,{}", format!("setting{n:04}%3Don%0A").repeat(16));
        json!({"path": path, "mode": 420, "contents": {"source": source}})
    };
    let unit = format!(
        "[Service]\nExecStart=/usr/bin/task {n:04}\n[Install]\nWantedBy=multi-user.target\n"
    );
    let drop_in = json!({"name": format!("{n:04}.conf"), "contents": "[Service]\nNice=1\n"});
    let paths = [format!("/etc/a/{n:04}"), format!("/etc/b/{n:04}"), "/etc/shared".into()];
    let ignition = json!({
        "ignition": {"version": format!("3.{}.0", n % 5)},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": [format!("ssh-ed25519 {n:068}")]}]},
        "storage": {"files": paths.map(file)},
        "systemd": {"units": [
            {"name": format!("task-{n:04}.service"), "enabled": true, "contents": unit},
            {"name": "kubelet.service", "dropins": [drop_in]},
        ]},
    });
    Ok(serde_json::from_value(json!({
        "metadata": {"name": format!("50-{n:04}"), "labels": {ROLE: "worker"}},
        "spec": {"config": ignition, "kernelArguments": [format!("option{n:04}=1")]},
    }))?)
}
