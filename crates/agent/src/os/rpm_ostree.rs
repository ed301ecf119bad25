//! rpm-ostree's commands. Each builds on the deployment that the one before it staged.

use super::{OsChange, Status, extensions};
use crate::{Error, Host};

pub(super) fn stage(host: &Host, change: &OsChange) -> Result<(), Error> {
    let staged = (change.extensions_image.iter())
        .try_for_each(|image| extensions::offer(host, image))
        .and_then(|()| commands(change).iter().try_for_each(|words| host.run(words).map(drop)));
    let withdrawn = extensions::withdraw(host);
    staged.and(withdrawn)
}

/// Packages leave before the image changes and arrive after it, so that each is resolved against
/// the image that it was built for.
fn commands(change: &OsChange) -> Vec<Vec<String>> {
    fn each<'a>(flag: &str, values: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        values.into_iter().map(|value| format!("{flag}{value}")).collect()
    }
    let mut commands = Vec::new();
    let mut add = |verb: &[&str], operands: &[Vec<String>]| {
        let fixed = ["rpm-ostree"].iter().chain(verb).chain(&["--lock-finalization"]);
        commands.push(fixed.map(|word| (*word).to_owned()).chain(operands.concat()).collect());
    };
    if let Some(swap) = &change.kernel_reset {
        add(&["override", "reset"], &[swap.base.clone(), each("--uninstall=", &swap.added)]);
    }
    if !change.uninstall.is_empty() {
        add(&["uninstall"], &[each("", &change.uninstall)]);
    }
    if let Some(image) = &change.image {
        add(&["rebase", "--experimental"], &[each("ostree-unverified-registry:", [image])]);
    }
    if let Some(arguments) = &change.arguments {
        let old = each("--delete-if-present=", &arguments.old);
        add(&["kargs"], &[old, each("--append=", &arguments.new)]);
    }
    if let Some(swap) = &change.kernel_swap {
        add(&["override", "remove"], &[swap.base.clone(), each("--install=", &swap.added)]);
    }
    if !change.install.is_empty() {
        add(&["install", "--allow-inactive"], &[each("", &change.install)]);
    }
    commands
}

pub(super) fn discard_pending(host: &Host, status: &Status) -> Result<(), Error> {
    if status.staged.is_some() || status.is_other_queued {
        host.run(&["rpm-ostree", "cleanup", "--pending"])?;
    }
    extensions::withdraw(host)
}
