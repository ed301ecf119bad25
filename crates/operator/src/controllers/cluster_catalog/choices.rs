//! The two decisions that can move pools: which streams must stay, and which is the default.

use std::collections::BTreeMap;

use kube::ResourceExt;
use osstream_api::machine_configuration::{MachineConfigPool, OSImageStream};
use osstream_core::text::some_of;

use crate::catalog::Contents;
use crate::conditions::Cause;

/// What the OSImageStream says, if there is one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Defaults<'a> {
    chosen: Option<&'a str>,
    in_force: Option<&'a str>,
}

impl<'a> Defaults<'a> {
    pub fn of(published: Option<&'a OSImageStream>) -> Self {
        Self {
            chosen: published.and_then(|published| published.spec.default_stream.as_deref()),
            in_force: published
                .and_then(|published| Some(&*published.status.as_ref()?.default_stream)),
        }
    }
}

/// A stream that lost its source stays for as long as something depends on it.
pub(super) fn keep_streams_in_use(
    contents: &mut Contents<'_>,
    defaults: Defaults<'_>,
    pools: &[MachineConfigPool],
) {
    let mut users: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    if let Some(default) = defaults.chosen.or(defaults.in_force) {
        users.entry(default).or_default().push("the default".into());
    }
    for pool in pools {
        let runs = pool.status.as_ref().and_then(|status| status.os_image_stream.as_ref());
        let mut streams = Vec::from_iter(pool.spec.os_image_stream.iter().chain(runs));
        streams.dedup();
        for stream in streams {
            users.entry(&stream.name).or_default().push(format!("pool {}", pool.name_any()));
        }
    }
    for (name, users) in users {
        if !contents.has(name) && contents.keep(name) {
            let message = format!(
                "{name} no longer has a source, and stays as it was until these move to another \
                 stream: {}",
                some_of(users)
            );
            contents.problems.push(Cause::new("StreamInUse", message));
        }
    }
}

/// Once there is a default, only the administrator changes it.
pub(super) fn default_stream(
    contents: &mut Contents<'_>,
    defaults: Defaults<'_>,
    by_rule: Result<String, Cause>,
    oldest_bootc_stream: Option<String>,
) -> Result<String, Cause> {
    let Some(wanted) = defaults.chosen.or(defaults.in_force) else {
        return by_rule.or_else(|cause| first_default(contents, cause, oldest_bootc_stream));
    };
    if contents.has(wanted) {
        return Ok(wanted.into());
    }
    let message = format!("the OSImageStream's default, {wanted}, is not among the streams");
    let cause = Cause::new(Contents::NO_DEFAULT, message);
    contents.problems.push(cause.clone());
    let in_force = defaults.in_force.filter(|name| contents.has(name) || contents.keep(name));
    in_force.map(str::to_owned).ok_or(cause)
}

/// Chooses the first default where OpenShift's rule names none. It waits for the oldest
/// BootcStream, so that the choice does not depend on which registry answers first.
fn first_default(
    contents: &Contents<'_>,
    cause: Cause,
    oldest: Option<String>,
) -> Result<String, Cause> {
    let fix = match (cause.reason, oldest) {
        (Contents::NO_STREAMS, Some(name)) if contents.has(&name) => return Ok(name),
        (Contents::NO_STREAMS, Some(name)) => {
            let message =
                format!("the oldest BootcStream, {name}, will be the default once it is ready");
            return Err(Cause::new(Contents::NO_DEFAULT, message));
        }
        (Contents::NO_STREAMS, None) => "create a BootcStream, or set spec.releaseImage",
        (Contents::NO_DEFAULT, _) => {
            "create the OSImageStream named cluster with one of them as spec.defaultStream"
        }
        _ => return Err(cause),
    };
    Err(Cause::new(cause.reason, format!("{}; {fix}", cause.message)))
}

#[cfg(test)]
mod tests {
    use osstream_api::machine_configuration::Stream;
    use osstream_api::v1alpha1::CatalogStatus;
    use osstream_registry::Discovery;

    use super::*;

    #[test]
    fn the_default_is_never_guessed_or_replaced() {
        let stream = |name: &str| Stream { name: name.into(), ..Stream::default() };
        let last = CatalogStatus { available_streams: vec![stream("gone")], ..Default::default() };
        for (chosen, in_force, oldest, expected) in [
            (None, None, "a", Some("a")),
            (None, None, "unpinned", None),
            (Some("b"), Some("a"), "a", Some("b")),
            (None, Some("b"), "a", Some("b")),
            (Some("gone"), Some("gone"), "a", Some("gone")),
            (Some("unpinned"), None, "a", None),
            (Some("unpinned"), Some("gone"), "a", Some("gone")),
        ] {
            let mut contents = Contents::after(&last, None, Ok(Discovery::default()));
            let by_rule = contents.default_by_rule(None);
            ["a", "b"].into_iter().for_each(|name| contents.put(stream(name)));
            let defaults = Defaults { chosen, in_force };
            keep_streams_in_use(&mut contents, defaults, &[]);
            let default = default_stream(&mut contents, defaults, by_rule, Some(oldest.into()));
            assert_eq!(default.ok().as_deref(), expected, "{defaults:?}, oldest {oldest}");
            assert!(expected.is_none_or(|name| contents.has(name)));
        }
    }
}
