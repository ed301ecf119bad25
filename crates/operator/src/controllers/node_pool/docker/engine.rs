//! The Docker engine that the operator was given.

use std::collections::HashMap;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::{ContainerSummary, VolumeCreateRequest};
use bollard::query_parameters::{
    CreateContainerOptions, CreateImageOptions, ListContainersOptions, ListVolumesOptions,
    LogsOptions, RemoveContainerOptions, RemoveVolumeOptions, StopContainerOptions,
    UploadToContainerOptions,
};
use futures::{StreamExt, TryStreamExt};
use osstream_core::text::root_cause;
use serde_json::Value;

use super::container::Host;
use crate::conditions::Cause;
use crate::controllers::node_pool::provider::INVALID;

/// A busy engine takes seconds to start a container, and copies the image's `/var` to make one.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// For a node image of a gigabyte on a slow line. The pool waits meanwhile.
const PULL_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// The node is drained by then, so only its own services have to end.
const STOP_SECONDS: i32 = 10;

const UNREACHABLE: &str = "DockerUnreachable";

pub(super) struct Engine {
    docker: bollard::Docker,
    host: String,
}

fn is_absent(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

fn words(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } => message.clone(),
        Error::DockerStreamError { error } => error.clone(),
        _ => root_cause(error),
    }
}

fn failure(host: &str, action: &str, error: &Error) -> Cause {
    let cause = words(error);
    match error {
        Error::DockerResponseServerError { .. } | Error::JsonDataError { .. } => {
            Cause::new("DockerRefused", format!("Docker cannot {action}: {cause}"))
        }
        _ => Cause::new(UNREACHABLE, format!("cannot reach the Docker engine at {host}: {cause}")),
    }
}

fn labelled(label: &str) -> Option<HashMap<String, Vec<String>>> {
    Some([("label".into(), vec![label.into()])].into())
}

impl Engine {
    pub fn connect(host: &str) -> Result<Self, Cause> {
        let docker = bollard::Docker::connect_with_host(host).map_err(|e| failure(host, "", &e))?;
        Ok(Self { docker: docker.with_timeout(REQUEST_TIMEOUT), host: host.into() })
    }

    /// `action` completes "cannot ...".
    fn answer<T>(&self, action: &str, result: Result<T, Error>) -> Result<T, Cause> {
        result.map_err(|error| failure(&self.host, action, &error))
    }

    fn unless_absent(&self, action: &str, result: Result<(), Error>) -> Result<(), Cause> {
        self.answer(action, result.or_else(|e| if is_absent(&e) { Ok(()) } else { Err(e) }))
    }

    pub async fn containers(&self, label: &str) -> Result<Vec<ContainerSummary>, Cause> {
        let options =
            ListContainersOptions { all: true, filters: labelled(label), ..Default::default() };
        self.answer("list containers", self.docker.list_containers(Some(options)).await)
    }

    pub async fn volumes(&self, label: &str) -> Result<Vec<String>, Cause> {
        let options = ListVolumesOptions { filters: labelled(label) };
        let list = self.answer("list volumes", self.docker.list_volumes(Some(options)).await)?;
        Ok(list.volumes.into_iter().flatten().map(|volume| volume.name).collect())
    }

    pub async fn host(&self, network: &str) -> Result<Host, Cause> {
        let info = self.answer("describe itself", self.docker.info().await)?;
        let action = format!("use the network that --docker-network names, {network}");
        let network = self.answer(&action, self.docker.inspect_network(network, None).await)?;
        Ok(Host::new(&info, &network))
    }

    /// Pulls the image unless the engine has it, and returns its architecture.
    pub async fn fetch(&self, image: &str) -> Result<String, Cause> {
        let unusable = |cause: String| {
            Cause::new(
                INVALID,
                format!("Docker lacks the image {image} and cannot pull it: {cause}"),
            )
        };
        // The name becomes part of a URL.
        if !image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
            || image.contains("..")
        {
            return Err(Cause::new(INVALID, format!("{image:?} is not the name of an image")));
        }
        let mut found = self.docker.inspect_image(image).await;
        if found.as_ref().is_err_and(is_absent) {
            // Without a tag the engine would pull every one.
            let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains(':'));
            let tag = (!has_tag).then(|| "latest".into());
            let options =
                CreateImageOptions { from_image: Some(image.into()), tag, ..Default::default() };
            let pull = self.docker.create_image(Some(options), None, None);
            let pulled =
                tokio::time::timeout(PULL_TIMEOUT, pull.try_for_each(async |_| Ok(()))).await;
            let pulled =
                pulled.map_err(|_| unusable(format!("timed out after {PULL_TIMEOUT:?}")))?;
            pulled.map_err(|error| unusable(words(&error)))?;
            found = self.docker.inspect_image(image).await;
        }
        Ok(self.answer(&format!("use the image {image}"), found)?.architecture.unwrap_or_default())
    }

    pub async fn create_volume(&self, name: &str, label: (&str, &str)) -> Result<(), Cause> {
        let labels = Some([(label.0.into(), label.1.into())].into());
        let request = VolumeCreateRequest { name: Some(name.into()), labels, ..Default::default() };
        self.answer("create a volume", self.docker.create_volume(request).await).map(drop)
    }

    /// `body` is in the form of the engine's API.
    pub async fn create(&self, name: &str, body: Value) -> Result<(), Cause> {
        let body = serde_json::from_value(body).map_err(|error| Cause::new(INVALID, error))?;
        let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
        let created = self.docker.create_container(Some(options), body).await;
        self.answer("create a node's container", created).map(drop)
    }

    pub async fn unpack(&self, name: &str, archive: Vec<u8>) -> Result<(), Cause> {
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let body = bollard::body_full(archive.into());
        let sent = self.docker.upload_to_container(name, Some(options), body).await;
        self.answer("write a node's files", sent)
    }

    pub async fn start(&self, name: &str) -> Result<(), Cause> {
        self.answer("start a node's container", self.docker.start_container(name, None).await)
    }

    pub async fn stop(&self, name: &str) -> Result<(), Cause> {
        let options = StopContainerOptions { t: Some(STOP_SECONDS), ..Default::default() };
        let stopped = self.docker.stop_container(name, Some(options)).await;
        self.unless_absent(&format!("stop {name}"), stopped)
    }

    /// Its anonymous volumes go with it.
    pub async fn remove(&self, name: &str) -> Result<(), Cause> {
        let options = RemoveContainerOptions { v: true, force: true, link: false };
        let removed = self.docker.remove_container(name, Some(options)).await;
        self.unless_absent(&format!("remove {name}"), removed)
    }

    pub async fn remove_volume(&self, name: &str) -> Result<(), Cause> {
        let removed = self.docker.remove_volume(name, None::<RemoveVolumeOptions>).await;
        self.unless_absent(&format!("remove volume {name}"), removed)
    }

    pub async fn last_log_line(&self, name: &str) -> Option<String> {
        let options =
            LogsOptions { stdout: true, stderr: true, tail: "1".into(), ..Default::default() };
        let line = std::pin::pin!(self.docker.logs(name, Some(options))).next().await?.ok()?;
        Some(line.to_string().trim().to_owned()).filter(|line| !line.is_empty())
    }
}
