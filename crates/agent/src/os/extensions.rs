//! Makes the packages of an extensions image available to rpm-ostree, while it stages.

use super::KUBELET_AUTH;
use crate::host::Entry;
use crate::{Error, Host};

const CONTAINER: &str = "osstream-extensions";
const IN_IMAGE: &str = "/usr/share/rpm-ostree/extensions";
const PACKAGES: &str = "/var/lib/osstream/extensions";
const REPOSITORY: &str = "/etc/yum.repos.d/osstream-extensions.repo";

pub(super) fn offer(host: &Host, image: &str) -> Result<(), Error> {
    withdraw(host)?;
    let name = format!("--name={CONTAINER}");
    let auth = format!("--authfile={KUBELET_AUTH}");
    let mut create = vec!["podman", "create", "--replace", "--network=none", &name];
    create.extend(host.exists(KUBELET_AUTH).then_some(&*auth));
    // The container never runs, but podman needs a command if the image has none.
    create.extend([image, "none"]);
    host.run(&create)?;
    let copied = host.run(&["podman", "cp", &format!("{CONTAINER}:{IN_IMAGE}"), PACKAGES]);
    host.run(&["podman", "rm", CONTAINER])?;
    copied?;
    // No GPG check is needed: the image's digest already pins the packages.
    let repository = format!(
        "[osstream-extensions]\nname=OS extensions\nbaseurl=file://{PACKAGES}\ngpgcheck=0\n\
         metadata_expire=0\nskip_if_unavailable=False\n"
    );
    host.put(REPOSITORY, &Entry::file(repository, 0o644))
}

pub(super) fn withdraw(host: &Host) -> Result<(), Error> {
    host.remove(REPOSITORY)?;
    host.remove_temporary(REPOSITORY)?;
    host.remove_tree(PACKAGES)
}
