//! Pins each BootcStream's tags to digests, and follows them.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::v1alpha1::{BootcStream, BootcStreamStatus, Images, UpdatePolicy, condition};
use osstream_registry::{Client, check_catalog_image};

use super::{Entry, cluster_catalog};
use crate::catalog::inputs::Reader;
use crate::catalog::pin::RequestedImage;
use crate::catalog::{LookupCache, LookupResult};
use crate::conditions::{Cause, Conditions};
use crate::context::Context;
use crate::install::Permission;
use crate::kinds;

pub(super) const ENTRY: Entry = Entry {
    name: "bootc-stream",
    standalone: true,
    permissions: &[
        Permission::on(kinds::BOOTC_STREAM, Permission::WATCH),
        Permission::status_of(kinds::BOOTC_STREAM),
        Permission::on(kinds::CLUSTER_CATALOG, &["get"]),
    ],
    may_run: cluster_catalog::ENTRY.may_run,
    run: |context| run(context).boxed(),
};

/// OS images are rebuilt daily at most, and public registries count requests.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(3600);

/// What the registry says of one reference.
#[derive(Clone, Debug)]
struct Lookup {
    requested: RequestedImage,
    /// The pin for the digest that the spec names, if it names one.
    exact: Option<Result<String, Cause>>,
    /// The pin for where the tag points, if there is a tag.
    latest: Option<Result<String, Cause>>,
}

impl Lookup {
    fn problems(&self) -> impl Iterator<Item = Cause> {
        [&self.exact, &self.latest].into_iter().flatten().filter_map(|result| result.clone().err())
    }
}

/// The OS image's lookup, then the extensions image's if there is one.
impl LookupResult for Vec<Lookup> {
    fn is_complete(&self) -> bool {
        self.iter().flat_map(Lookup::problems).next().is_none()
    }
}

async fn run(context: Arc<Context>) {
    let controller = Controller::new(Api::all(context.client.clone()), watcher::Config::default());
    let _gauge = context.export_conditions(controller.store());
    let lookup_cache = Arc::new(LookupCache::default());
    let reconcile = |stream| reconcile(stream, context.clone(), lookup_cache.clone());
    context.run_controller(ENTRY.name, controller, reconcile).await;
}

async fn reconcile(
    stream: Arc<BootcStream>,
    context: Arc<Context>,
    lookup_cache: Arc<LookupCache<Vec<RequestedImage>, Vec<Lookup>>>,
) -> kube::Result<Action> {
    let spec = &stream.spec;
    let query = async {
        let requested =
            references(&spec.images).map(RequestedImage::parse).collect::<Result<_, _>>()?;
        let reader = Reader::new(&context, None);
        let access = reader.stream_access(&stream).await?;
        Ok((reader.registry_settings(Some(&access)).await?, requested))
    };
    let interval = spec.interval_seconds.map(|s| Duration::from_secs(s.unsigned_abs().into()));
    let uid = stream.uid().unwrap_or_default();
    let lookup =
        lookup_cache.get_or_fetch(uid, query.await, interval.unwrap_or(DEFAULT_INTERVAL), look_up);
    let Some((lookups, action)) = context.stop.run_until_cancelled(lookup).await else {
        return Ok(Action::await_change());
    };
    context
        .write_status(&Api::all(context.client.clone()), &*stream, next_status(&stream, lookups))
        .await?;
    Ok(action)
}

async fn look_up(client: Client, requested: Vec<RequestedImage>) -> Vec<Lookup> {
    let client = &client;
    let lookups = requested.into_iter().enumerate().map(|(position, requested)| async move {
        let pin = |reference| pin(client, &requested, reference, position == 0);
        let exact = OptionFuture::from(requested.exact().map(pin));
        let latest = OptionFuture::from(requested.followed().map(pin));
        let (exact, latest) = tokio::join!(exact, latest);
        Lookup { requested, exact, latest }
    });
    join_all(lookups).await
}

async fn pin(
    client: &Client,
    requested: &RequestedImage,
    reference: &str,
    must_boot: bool,
) -> Result<String, Cause> {
    let image = client.inspect(reference).await.map_err(|e| Cause::new(e.cause.reason(), &e))?;
    // Images from before bootc 1.0 carry only ostree's label.
    let boots = image.is_bootable() || image.labels.contains_key("ostree.bootable");
    if must_boot && !boots {
        let message =
            format!("{reference} is not a bootc image: it lacks the label containers.bootc=1");
        return Err(Cause::new("NotBootable", message));
    }
    let rejected = |why| Cause::new("StreamRejected", format!("{reference}: {why}"));
    check_catalog_image(&image.pinned).map_err(rejected)?;
    client.admit(&image.pinned).await.map_err(|e| Cause::new(e.cause.reason(), &e))?;
    Ok(requested.pinned_as(&image.pinned))
}

fn references(images: &Images) -> impl Iterator<Item = &str> {
    [&*images.os_image].into_iter().chain(images.os_extensions_image.as_deref())
}

/// Both images or neither, since extensions fit only the OS that they were built for.
fn images(pins: impl Iterator<Item = Option<String>>) -> Option<Images> {
    let mut pins = pins.collect::<Option<Vec<_>>>()?.into_iter();
    Some(Images { os_image: pins.next()?, os_extensions_image: pins.next() })
}

fn next_status(stream: &BootcStream, lookups: Result<Vec<Lookup>, Cause>) -> BootcStreamStatus {
    let last = stream.status.clone().unwrap_or_default();
    let (lookups, problems) = match lookups {
        Ok(lookups) => (lookups.clone(), lookups.iter().flat_map(Lookup::problems).collect()),
        Err(cause) => (Vec::new(), vec![cause]),
    };
    let held: Vec<&str> = last.current.iter().flat_map(references).collect();
    let chosen = lookups.iter().enumerate().map(|(position, lookup)| {
        let held = held.get(position).filter(|pin| lookup.requested.matches_pin(pin));
        match (held, &lookup.exact, stream.spec.update_policy) {
            (Some(pin), Some(_), _) | (Some(pin), _, UpdatePolicy::Manual) => {
                Some((*pin).to_owned())
            }
            _ => lookup.exact.clone().or_else(|| lookup.latest.clone())?.ok(),
        }
    });
    let current = images(chosen).or_else(|| last.current.clone());

    let newest = lookups.iter().map(|l| l.latest.clone().or_else(|| l.exact.clone())?.ok());
    let matches_spec =
        current.as_ref().is_some_and(|current| pins_match(current, &stream.spec.images));
    let still_offered = last.offered.filter(|_| current == last.current);
    let offered =
        images(newest).or(still_offered).filter(|o| matches_spec && Some(o) != current.as_ref());

    let ready = match &current {
        Some(current) if matches_spec => Cause::new("Pinned", describe(current)),
        Some(current) => {
            Cause::new("Outdated", format!("still {}; see Degraded", describe(current)))
        }
        None => Cause::new("NotPinned", "no digest yet; see Degraded"),
    };
    let update = match &offered {
        Some(offered) => {
            let message =
                format!("to accept it, copy status.offered into the spec: {}", describe(offered));
            Cause::new("TagMoved", message)
        }
        None => Cause::new("NoneSeen", ""),
    };
    let generation = stream.metadata.generation;
    let conditions = Conditions::after(&last.conditions, generation)
        .with(condition::READY, matches_spec, ready)
        .degraded_by(&problems)
        .with(condition::UPDATE_AVAILABLE, offered.is_some(), update);
    BootcStreamStatus {
        observed_generation: generation,
        current,
        offered,
        conditions: conditions.build(),
    }
}

fn pins_match(pins: &Images, spec: &Images) -> bool {
    references(pins).count() == references(spec).count()
        && references(pins).zip(references(spec)).all(|(pin, requested)| {
            RequestedImage::parse(requested).is_ok_and(|requested| requested.matches_pin(pin))
        })
}

fn describe(images: &Images) -> String {
    references(images).collect::<Vec<_>>().join(" with ")
}

#[cfg(test)]
mod tests {
    use UpdatePolicy::{Automatic, Manual};

    use super::*;

    /// `:9@a` stands for a reference with tag 9 and a digest of all `a`.
    fn full(short: &str) -> String {
        let (tag, digest) = short.split_once('@').unwrap_or((short, ""));
        let digest = digest.chars().map(|c| format!("@sha256:{}", c.to_string().repeat(64)));
        format!("r.example/os{tag}{}", digest.collect::<String>())
    }

    fn of(shorts: &[&str]) -> Option<Images> {
        images(shorts.iter().map(|short| Some(full(short))))
    }

    /// Each tag points at the digest given, or its registry is down.
    fn after(
        spec: &[&str],
        policy: UpdatePolicy,
        held: &[&str],
        tags: &[Option<&str>],
    ) -> BootcStreamStatus {
        let mut stream = BootcStream::default();
        (stream.spec.images, stream.spec.update_policy) = (of(spec).unwrap(), policy);
        stream.status = Some(BootcStreamStatus { current: of(held), ..Default::default() });
        let lookups = spec.iter().zip(tags).map(|(short, tag)| {
            let requested = RequestedImage::parse(&full(short)).unwrap();
            let down = || Cause::new("RegistryUnreachable", "down");
            Lookup {
                exact: requested
                    .exact()
                    .map(|exact| tag.map(|_| exact.to_owned()).ok_or_else(down)),
                latest: (requested.followed())
                    .map(|_| tag.map(|digest| requested.pinned_as(&full(digest))).ok_or_else(down)),
                requested,
            }
        });
        next_status(&stream, Ok(lookups.collect()))
    }

    #[test]
    fn a_digest_changes_only_where_that_was_asked_for() {
        for (spec, policy, held, tag, current, offered, ready) in [
            (":9", Manual, &[][..], Some("@a"), &[":9@a"][..], &[][..], true),
            (":9", Manual, &[":9@a"], Some("@b"), &[":9@a"], &[":9@b"], true),
            (":9", Automatic, &[":9@a"], Some("@b"), &[":9@b"], &[], true),
            (":9@b", Manual, &[":9@a"], Some("@b"), &[":9@b"], &[], true),
            (":9@a", Automatic, &[":9@b"], Some("@b"), &[":9@a"], &[":9@b"], true),
            ("@a", Automatic, &[], Some("@b"), &["@a"], &[], true),
            ("", Manual, &["@a"], Some("@b"), &["@a"], &["@b"], true),
            (":10", Manual, &[":9@a"], Some("@c"), &[":10@c"], &[], true),
            (":9", Automatic, &[":9@a"], None, &[":9@a"], &[], true),
            (":10", Manual, &[":9@a"], None, &[":9@a"], &[], false),
            (":9", Manual, &[], None, &[], &[], false),
        ] {
            let status = after(&[spec], policy, held, &[tag]);
            let case = format!("{spec} {policy:?}, held {held:?}, tag at {tag:?}");
            assert_eq!((status.current, status.offered), (of(current), of(offered)), "{case}");
            assert_eq!(status.conditions[0].status == "True", ready, "{case}");
            assert_eq!(status.conditions[1].status == "True", tag.is_none(), "{case}");
        }
    }

    #[test]
    fn the_os_does_not_move_without_its_extensions() {
        let held = [":9@a", ":x@b"];
        let status = after(&[":9", ":x"], Automatic, &held, &[Some("@c"), None]);
        assert_eq!(status.current, of(&held));
    }
}
