//! What has become of a Job, from its status and that of its pods.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerState, Pod, Secret};
use kube::ResourceExt;
use kube::api::ListParams;
use osstream_layering::ImageName;
use osstream_registry::Credentials;

use super::Pass;
use super::progress::RUNNING;
use crate::conditions::Cause;

/// Enough for a package manager's error and buildah's own line after it.
const LINES_SHOWN: usize = 15;
/// How buildah's progress lines start, which would crowd out the cause.
const PROGRESS_LINES: [&str; 4] =
    ["Copying ", "Getting image source signatures", "Writing manifest", "Storing signatures"];
/// A kubelet's reasons for a container that will not start unless someone acts.
const STUCK: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"];

pub(super) enum Outcome {
    Pushed(ImageName),
    Unfinished(Cause),
    Failed(Cause),
    Deleted(Cause),
}

impl Pass<'_> {
    pub(super) async fn outcome(&self, name: &str, target: &ImageName) -> kube::Result<Outcome> {
        let title = format!("Job {}/{name}", self.shared.namespace());
        let job = self.shared.builders::<Job>().get_opt(name).await?;
        let Some(job) = job.filter(|job| job.metadata.deletion_timestamp.is_none()) else {
            return Ok(Outcome::Deleted(Cause::new("JobDeleted", format!("{title} was deleted"))));
        };
        let own = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        let pods = self.shared.builders::<Pod>();
        let mut pods = pods.list(&ListParams::default().labels(&own)).await?.items;
        pods.sort_by_key(|pod| std::cmp::Reverse(pod.creation_timestamp()));

        if condition(&job, "Complete").is_some() {
            return Ok(outcome_of_complete(&title, &pods, target));
        }
        let Some(failure) = condition(&job, "Failed") else {
            return Ok(Outcome::Unfinished(waiting_cause(&title, pods.first())));
        };
        let overdue = failure.reason.as_deref() == Some("DeadlineExceeded");
        let message = match pods.iter().find_map(failure_output).filter(|_| !overdue) {
            Some(log) => last_lines(&self.redact(name, log).await?),
            None => format!("{title}: {}", failure.message.as_deref().unwrap_or("it failed")),
        };
        Ok(Outcome::Failed(Cause::new("BuildFailed", message)))
    }

    /// Removes the Job's credentials from its log. They are read from the Job's own Secret, since
    /// the user's Secrets may have changed.
    async fn redact(&self, job: &str, mut log: String) -> kube::Result<String> {
        let secret = self.shared.builders::<Secret>().get_opt(job).await?;
        let mut credentials = Credentials::default();
        for (key, value) in secret.and_then(|secret| secret.data).unwrap_or_default() {
            if key.ends_with("auth.json") {
                credentials.add_docker_config(&value.0).ok();
            } else if key.ends_with("_PROXY") && value.0.contains(&b'@') {
                log = log.replace(&*String::from_utf8_lossy(&value.0), "[proxy]");
            }
        }
        Ok(credentials.redact(&log))
    }
}

fn outcome_of_complete(title: &str, pods: &[Pod], target: &ImageName) -> Outcome {
    let has_succeeded =
        |pod: &&Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Succeeded"));
    let Some(pod) = pods.iter().find(has_succeeded) else {
        let message = format!("the pod of {title} was deleted with the image's digest");
        return Outcome::Deleted(Cause::new("JobDeleted", message));
    };
    let mut digests = states(pod).filter_map(|state| state.terminated.as_ref()?.message.as_ref());
    match digests.find_map(|digest| target.pinned_to(digest)) {
        Some(image) => Outcome::Pushed(image),
        // buildah 1.28 exits with 0 when the push of an index fails.
        None => Outcome::Failed(Cause::new(
            "BuildFailed",
            format!(
                "{title} could not push {target}, and buildah gave no cause: see the registry's log"
            ),
        )),
    }
}

fn condition<'a>(job: &'a Job, type_: &str) -> Option<&'a JobCondition> {
    job.status
        .as_ref()?
        .conditions
        .iter()
        .flatten()
        .find(|c| c.type_ == type_ && c.status == "True")
}

fn states(pod: &Pod) -> impl Iterator<Item = &ContainerState> {
    let lists = pod.status.iter().flat_map(|s| [&s.init_container_statuses, &s.container_statuses]);
    lists.flatten().flatten().filter_map(|container| container.state.as_ref())
}

/// What a step that failed printed last, or else why it ended.
fn failure_output(pod: &Pod) -> Option<String> {
    let end = states(pod).filter_map(|s| s.terminated.as_ref()).find(|end| end.exit_code != 0)?;
    let log = end.message.as_deref().unwrap_or_default().trim_end();
    Some(match end.reason.as_deref() {
        None | Some("Error") if !log.is_empty() => log.into(),
        reason => format!("{log}\n{}, exit code {}", reason.unwrap_or("Error"), end.exit_code),
    })
}

fn last_lines(log: &str) -> String {
    let is_informative =
        |line: &&str| !line.is_empty() && !PROGRESS_LINES.iter().any(|c| line.starts_with(c));
    let lines = Vec::from_iter(log.lines().map(str::trim_end).filter(is_informative));
    lines.rchunks(LINES_SHOWN).next().unwrap_or_default().join("\n")
}

fn waiting_cause(title: &str, pod: Option<&Pod>) -> Cause {
    let mut waiting = pod.into_iter().flat_map(states).filter_map(|state| state.waiting.as_ref());
    if let Some(stuck) = waiting.find(|w| STUCK.contains(&w.reason.as_deref().unwrap_or_default()))
    {
        let why = stuck.message.as_ref().or(stuck.reason.as_ref()).map_or("", String::as_str);
        return Cause::new("BuilderNotStarted", format!("{title} cannot start: {why}"));
    }
    // An autoscaler may still add a node, so an unschedulable pod is reported but is not an error.
    let mut conditions =
        pod.and_then(|pod| pod.status.as_ref()?.conditions.as_ref()).into_iter().flatten();
    let unplaced = conditions.find(|c| c.type_ == "PodScheduled" && c.status == "False");
    let why = unplaced.and_then(|condition| condition.message.as_ref());
    Cause::new(
        RUNNING,
        why.map(|why| format!("{title} waits for a node: {why}")).unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(state: Value) -> Pod {
        let step = json!({
            "name": "build", "image": "", "imageID": "", "ready": false, "restartCount": 0,
            "state": state,
        });
        serde_json::from_value(json!({"status": {"initContainerStatuses": [step]}})).unwrap()
    }

    #[test]
    fn a_complete_job_without_a_digest_has_failed_unless_its_pod_is_gone() {
        let target = ImageName::parse("target", "images.invalid/os:latest").unwrap();
        let outcome = |message: &str| {
            let mut pod = pod(json!({"terminated": {"exitCode": 0, "message": message}}));
            pod.status.as_mut().unwrap().phase = Some("Succeeded".into());
            outcome_of_complete("Job j", &[pod], &target)
        };
        assert!(matches!(outcome(&format!("sha256:{:064}", 0)), Outcome::Pushed(_)));
        assert!(matches!(outcome(""), Outcome::Failed(_)));
        assert!(matches!(outcome_of_complete("Job j", &[], &target), Outcome::Deleted(_)));
    }

    #[test]
    fn a_builder_that_is_killed_or_cannot_start_says_so() {
        let log = Vec::from_iter((1..=40).map(|n| format!("line {n}"))).join("\r\nCopying blob\n");
        let end = json!({"exitCode": 137, "reason": "OOMKilled", "message": log});
        let shown = last_lines(&failure_output(&pod(json!({"terminated": end}))).unwrap());
        assert!(shown.starts_with("line 27\n"), "{shown}");
        assert!(shown.ends_with("line 40\nOOMKilled, exit code 137"), "{shown}");

        let cause =
            |reason| waiting_cause("Job j", Some(&pod(json!({"waiting": {"reason": reason}}))));
        assert_eq!(cause("PodInitializing").reason, RUNNING);
        assert_eq!(cause("ImagePullBackOff").message, "Job j cannot start: ImagePullBackOff");
    }
}
