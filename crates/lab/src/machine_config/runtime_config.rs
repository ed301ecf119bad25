//! Turns a ContainerRuntimeConfig's `defaultRuntime` into a MachineConfig for each pool it selects.

use anyhow::Result;
use serde_json::json;

use super::render::GENERATED_BY;
use super::{CONFIG, IsBusy, POOL, RUNTIME_CONFIG, config, matches, owned_by};
use crate::Api;
use crate::object::{controller_of, name, uid};

pub(super) const RUNTIME_FILE: &str = "/etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime";
const KIND: &str = "ContainerRuntimeConfig";

pub(super) async fn pass(api: Api) -> Result<IsBusy> {
    let (sources, pools) = (api.list(RUNTIME_CONFIG, "").await?, api.list(POOL, "").await?);
    for source in &sources {
        let spec = &source["spec"];
        let Some(runtime) = spec["containerRuntimeConfig"]["defaultRuntime"].as_str() else {
            continue;
        };
        let toml = format!("%5Bcrio.runtime%5D%0Adefault_runtime%20%3D%20%22{runtime}%22%0A");
        for pool in pools.iter().filter(|pool| matches(&spec["machineConfigPoolSelector"], pool)) {
            let title = format!("99-{}-generated-containerruntime", name(pool));
            let mut generated = config(&title, name(pool), RUNTIME_FILE, &toml);
            generated["metadata"]["ownerReferences"] = owned_by(KIND, source);
            generated["metadata"]["annotations"] = json!({GENERATED_BY: "lab"});
            api.apply_only("runtime-config", &generated).await?;
        }
        let status = json!({
            "observedGeneration": source["metadata"]["generation"],
            "conditions": [{"type": "Success", "status": "True"}],
        });
        api.patch_status(RUNTIME_CONFIG, name(source), &status).await?;
    }
    // The garbage collector would do this too, but it learns of a new kind only every 30 seconds.
    for config in api.list(CONFIG, "").await? {
        let owner = controller_of(&config).filter(|owner| owner["kind"] == KIND);
        if owner.is_some_and(|owner| sources.iter().all(|source| owner["uid"] != uid(source))) {
            api.delete(CONFIG, name(&config)).await?;
        }
    }
    Ok(false)
}
