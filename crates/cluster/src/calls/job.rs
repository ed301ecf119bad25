//! A hook that is a Job.

use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use osstream_core::migration::{Call, Outcome, Record};
use osstream_core::model::{Key, labels};
use osstream_core::policy::{Hook, HookJob};
use osstream_core::text::unquoted;
use serde_json::{Value, json};

use super::Caller;
use super::hook::{context, run_key};
use crate::actions::STRICT_WRITE;
use crate::error::Error;
use crate::query::{PODS, Query, Resource, resource};

const JOBS: Resource = resource("batch/v1", "Job", "jobs");
const ACCOUNTS: Resource = resource("v1", "ServiceAccount", "serviceaccounts");

/// How long a finished Job is kept: over a weekend, for its log and for a driver that was down.
const KEPT_SECONDS: u32 = 3 * 24 * 3600;
/// How long past the Job's own deadline to wait, in case the Job controller never reports it.
const CONTROLLER_LAG: Duration = Duration::from_secs(60);
const FIRST_POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(5);
const LAST_LINES: usize = 5;

impl Caller {
    pub(super) async fn run_job(&self, call: &Call, job: &HookJob) -> Result<Outcome, Error> {
        let key = Key::new(self.namespace.clone(), run_key(call));
        self.create_job(&manifest(call, job), "").await?;
        let (started, mut delay) = (Instant::now(), FIRST_POLL);
        let limit = call.hook.timeout;
        loop {
            let Some(stored) = self.get_job(&key).await? else {
                return Ok(Outcome::Rejected(format!("Job {key} was deleted")));
            };
            let holds = |kind: &str| {
                let mut conditions = stored["status"]["conditions"].as_array()?.iter();
                conditions.find(|c| c["type"] == kind && c["status"] == "True")
            };
            let is_overdue = started.elapsed() > limit.duration().saturating_add(CONTROLLER_LAG);
            let how = match holds("Failed") {
                _ if holds("Complete").is_some() => return Ok(Outcome::Done),
                Some(failed) if failed["reason"] != "DeadlineExceeded" => "failed".into(),
                None if !is_overdue => {
                    tokio::time::sleep(delay).await;
                    delay = (2 * delay).min(SLOWEST_POLL);
                    continue;
                }
                _ => format!("did not end within {limit}"),
            };
            let words = self.failure_output(&key).await.unwrap_or_else(|| {
                format!("; see `kubectl -n {} describe job {}`", key.namespace, key.name)
            });
            return Ok(Outcome::Rejected(format!("Job {key} {how}{words}")));
        }
    }

    /// Creates the Job as a dry run. It also checks the ServiceAccount, without which the API
    /// server would accept the Job but no pod would start.
    pub(super) async fn try_job(&self, record: &Record, hook: &Hook) -> Result<(), Error> {
        let Some(job) = &hook.job else { return Ok(()) };
        let account = Key::new(self.namespace.clone(), job.service_account_name.clone());
        match self.connection.get(&ACCOUNTS.object_path(&account), "get its account").await {
            Ok(None) => return Err(Error::NoAccount { hook: hook.name.clone(), account }),
            Ok(Some(_)) | Err(Error::Forbidden { .. }) => {}
            Err(error) => return Err(error),
        }
        let call = Call {
            hook: hook.clone(),
            migration: record.id.clone(),
            pools: Vec::new(),
            to: "".into(),
            stage: 0,
            tries: 0,
            nodes: Vec::new(),
        };
        self.create_job(&manifest(&call, job), "&dryRun=All").await?;
        self.get_job(&account.sibling(run_key(&call))).await.map(drop)
    }

    async fn get_job(&self, key: &Key) -> Result<Option<Value>, Error> {
        let request = Query::within(JOBS, &key.namespace).describe("get");
        self.connection.get(&JOBS.object_path(key), &request).await
    }

    /// A Job of this name that exists already is the same run, started before a crash.
    async fn create_job(&self, manifest: &Value, options: &str) -> Result<(), Error> {
        let path = format!("{}?{STRICT_WRITE}{options}", JOBS.path(&self.namespace));
        let reply = self.connection.send(Method::POST, &path, Some(manifest)).await?;
        if reply.status.is_success() || reply.status == StatusCode::CONFLICT {
            return Ok(());
        }
        let request = Query::within(JOBS, &self.namespace).describe("create");
        Err(self.connection.refusal(&reply, &request))
    }

    /// The kubelet puts the end of a failed container's log in its status.
    async fn failure_output(&self, job: &Key) -> Option<String> {
        let pods = Query::within(PODS, &job.namespace).labelled(&format!("job-name={}", job.name));
        let pods = self.connection.get(&pods.url("limit=20"), "list pods").await.ok()??;
        let mut ends = (pods["items"].as_array()?.iter())
            .map(|pod| &pod["status"]["containerStatuses"][0]["state"]["terminated"]);
        let end = ends.rfind(|end| end["exitCode"].as_i64().is_some_and(|code| code != 0))?;
        let lines: Vec<_> = end["message"].as_str().unwrap_or_default().trim().lines().collect();
        let words = lines[lines.len().saturating_sub(LAST_LINES)..].join(" | ");
        let colon = if words.is_empty() { "" } else { ": " };
        Some(format!(" with exit code {}{colon}{words}", end["exitCode"]))
    }
}

fn manifest(call: &Call, job: &HookJob) -> Value {
    let context = context(call);
    let variables = context.as_object().into_iter().flatten().map(|(name, value)| {
        let value = match value {
            Value::Array(items) => items.iter().map(unquoted).collect::<Vec<_>>().join(" "),
            value => unquoted(value),
        };
        json!({"name": format!("OSSTREAM_{}", name.to_ascii_uppercase()), "value": value})
    });
    let container = json!({
        "name": "hook",
        "image": job.image,
        "command": job.command,
        "env": variables.collect::<Vec<_>>(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let labels = json!({labels::MIGRATION: call.migration, "osstream.dev/hook": call.hook.name});
    json!({
        "apiVersion": JOBS.api_version,
        "kind": JOBS.kind,
        "metadata": {"name": run_key(call), "labels": labels},
        "spec": {
            "activeDeadlineSeconds": call.hook.timeout.0,
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "backoffLimit": 0,
            // An evicted pod is run again, and does not fail the hook.
            "podFailurePolicy": {"rules": [
                {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            ]},
            "template": {"metadata": {"labels": labels}, "spec": {
                "serviceAccountName": job.service_account_name,
                "restartPolicy": "Never",
                "securityContext": {
                    "seccompProfile": {"type": "RuntimeDefault"},
                    "runAsUser": job.run_as_user,
                    "runAsNonRoot": job.run_as_user.map(|user| user != 0),
                },
                "containers": [container],
            }},
        },
    })
}
