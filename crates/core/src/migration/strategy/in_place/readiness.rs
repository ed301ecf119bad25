//! Waiting for the pool's controller: to render, to build, and to update nodes.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::migration::recheck::TRANSIENT_GRACE;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, InPlace, Outcome, Stop, Wait};
use crate::model::{Build, MachineConfigPool, Name, Node, ObjectRef, Snapshot};
use crate::stream::machine_config_pool::runs;
use crate::text::{shell_word, span};

/// Whether the node is Ready with the pool's config and image, and runs `stream` if one is given.
pub(super) fn is_done(
    seen: &Snapshot,
    node: &Node,
    pool: &MachineConfigPool,
    stream: Option<&str>,
) -> bool {
    let has_config = node.config.as_ref().is_none_or(|config| {
        let image = seen.build_of(pool).and_then(|(_, build)| build.image.as_ref());
        pool.desired_config.as_ref().is_none_or(|wanted| config.current == *wanted)
            && image.is_none_or(|image| config.current_image == *image)
    });
    node.ready && has_config && !node.is_updating() && stream.is_none_or(|s| runs(node, s))
}

impl InPlace {
    /// Continues once the pool is rendered for `stream` and, if it is layered, its image is built.
    pub(super) fn await_image(
        &self,
        tick: &mut Tick,
        pool: &MachineConfigPool,
        is_rendered: bool,
        stream: &str,
    ) -> Flow {
        let layer = tick.seen.layer_of(&pool.name);
        let build = tick.seen.build_of(pool).filter(|_| is_rendered);
        let is_built = layer.is_none_or(|host| {
            host.layer().is_some_and(|layer| layer.is_observed)
                && build.is_some_and(|(_, build)| build.image.is_some())
        });
        if is_rendered && is_built {
            tick.memory.timers.obstructed_since = None;
            return Continue(());
        }
        let unrenderable = pool.holds("RenderDegraded").filter(|_| !is_rendered);
        let failed = build.filter(|(_, build)| build.failure.is_some());
        // The stream and the Containerfile are two writes, and a build between them may fail.
        if unrenderable.is_none() && failed.is_none() {
            tick.memory.timers.obstructed_since = None;
        } else if tick.has_outlasted(TRANSIENT_GRACE) {
            if let Some((name, build)) = failed {
                return self.fail_for_build(tick, pool, name, build, stream);
            }
            return tick.fail(Stop {
                reason: format!("{} cannot be rendered for {stream}", pool.object()),
                details: unrenderable.map(|c| c.message.to_string()).into_iter().collect(),
                objects: vec![pool.object()],
            });
        }
        tick.note(match is_rendered {
            true => Wait::Building {
                pool: pool.name.clone(),
                build: build.map(|(n, _)| n.clone()),
                note: pool.holds("ImageBuildDegraded").map(|c| c.message.clone()),
            },
            false => Wait::Rendering { pool: pool.name.clone(), note: None },
        });
        let limit = tick.record.plan.timeouts.node();
        if tick.is_stalled(usize::MAX, limit) {
            let reason =
                format!("{} had no image of {stream} within {}", pool.object(), span(limit));
            return tick.stop(reason, tick.waits());
        }
        tick.wait_unless(false)
    }

    fn fail_for_build(
        &self,
        tick: &mut Tick,
        pool: &MachineConfigPool,
        name: &Name,
        build: &Build,
        stream: &str,
    ) -> Flow {
        let mut details: Vec<_> =
            build.failure.iter().flat_map(|text| text.lines()).map(str::to_owned).collect();
        // osstream's operator puts the builder's last lines in the condition. The Machine Config
        // Operator does not, so read the Job's log.
        if let Some(job) = build.job.clone().filter(|_| !pool.is_managed_by_osstream) {
            let action = Action::ReadLog { job };
            match tick.memory.attempts.outcome(&action) {
                Some(Outcome::Lines(lines)) => details.extend(lines.iter().cloned()),
                Some(_) => details.push("the builder's log could not be read".into()),
                None => {
                    tick.request(action)?;
                    return tick.wait_unless(false);
                }
            }
        }
        details.push(format!(
            "correct the Containerfile in MachineOSConfig {}; `osstream build {} --to {} --push IMAGE` tries it here",
            tick.seen.layer_of(&pool.name).map_or(&pool.name, |layer| &layer.object.name),
            shell_word(&pool.name),
            shell_word(stream)
        ));
        tick.fail(Stop {
            reason: format!("the image of {} does not build on {stream}", pool.object()),
            details,
            objects: vec![ObjectRef::cluster_scoped(Build::KIND, name.clone())],
        })
    }

    /// Continues once all the given nodes are updated, and there are at least `wanted` of them.
    pub(super) fn await_nodes(
        &self,
        tick: &mut Tick,
        pool: &MachineConfigPool,
        nodes: &[(&Arc<Node>, &MachineConfigPool)],
        wanted: usize,
        stream: Option<&str>,
    ) -> Flow {
        let seen = tick.seen;
        let behind = nodes.iter().filter(|(node, pool)| !is_done(seen, node, pool, stream));
        let behind: Vec<_> = behind.map(|(node, _)| *node).collect();
        let (done, wanted) = (nodes.len() - behind.len(), wanted.max(nodes.len()));
        tick.count(done, wanted, "nodes updated");
        if done == wanted {
            return Continue(());
        }
        self.fail_for_degraded_nodes(tick, &behind)?;
        let note = match behind.iter().find(|node| node.is_updating()) {
            Some(node) => Some(format!("node {} is updating", node.name)),
            None if pool.paused => Some("the pool is paused".into()),
            None => behind.iter().find(|node| !node.ready || node.unschedulable).map(|node| {
                format!("node {} is cordoned or not ready, so it is passed over", node.name)
            }),
        };
        tick.note(Wait::Updating { pool: pool.name.clone(), done, wanted, note });
        tick.await_controller_drain(&behind, done)
    }

    fn fail_for_degraded_nodes(&self, tick: &mut Tick, nodes: &[&Arc<Node>]) -> Flow {
        let failure =
            |node: &&Arc<Node>| Some((node.object(), node.config.as_ref()?.failure.clone()?));
        let failed: Vec<_> = nodes.iter().filter_map(failure).collect();
        let Some((first, _)) = failed.first() else {
            tick.memory.timers.obstructed_since = None;
            return Continue(());
        };
        // The node's daemon retries by itself, and clears the failure once it has a new config.
        if !tick.has_outlasted(TRANSIENT_GRACE) {
            return Continue(());
        }
        tick.fail(Stop {
            reason: format!("node {} could not be updated", first.name),
            details: failed.iter().map(|(node, why)| format!("{node}: {why}")).collect(),
            objects: failed.into_iter().map(|(node, _)| node).collect(),
        })
    }
}
