//! The product's verdict, from the real binary.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use osstream_lab::object::{items, text};
use serde_json::Value;

#[derive(Debug)]
pub struct Plan {
    pub is_ready: bool,
    pub blockers: Vec<Value>,
    /// The workloads that it says to move before the others.
    pub first: Vec<String>,
}

impl Plan {
    pub fn of(pool: &str, dump: &Path, options: &[&str]) -> Result<Self> {
        let output = Command::new(env!("CARGO_BIN_EXE_osstream"))
            .args(["plan", pool, "--to", "rhel-10", "-o", "json", "-f"])
            .arg(dump)
            .args(options)
            .output()?;
        let complaint = || format!("plan: {}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout).with_context(complaint)?;
        let plan = &report["plans"][0];
        let is_ready = plan["verdict"] == "ready";
        ensure!(output.status.code() == Some(i32::from(!is_ready)), "{}: {plan:#}", output.status);
        let blockers = items(&plan["findings"]).filter(|finding| finding["severity"] == "blocker");
        let first = items(&plan["findings"]).filter(|finding| finding["id"] == "moves-first");
        let first = first.flat_map(|finding| items(&finding["objects"]));
        let first = first.map(|object| text(&object["name"]).to_owned()).collect();
        Ok(Self { is_ready, blockers: blockers.cloned().collect(), first })
    }

    /// Whether the plan is blocked only because some order of scheduling could stall the move.
    pub fn is_blocked_only_by_scheduling_order(&self) -> bool {
        let is_luck = |finding: &Value| {
            finding["id"] == "fit-depends-on-order" || finding["id"] == "pod-tolerates-cordon"
        };
        !self.is_ready && self.blockers.iter().all(is_luck)
    }
}
