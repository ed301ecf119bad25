//! Waiting for the pool's controller: to render, to build, and to update nodes.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::migration::controller::node_note;
use crate::migration::recheck::TRANSIENT_GRACE;
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::migration::{Action, Goal, InPlace, Outcome, Stop, Wait};
use crate::model::{Build, MachineConfigPool, Name, Node, NodeConfig, ObjectRef, Snapshot};
use crate::stream::machine_config_pool::runs;
use crate::text::{shell_word, span};

/// `RenderDegraded` clears two passes of the render controller after its cause, so a rollback gives
/// it this long.
const STALE_RENDER: Duration = Duration::from_secs(60);
/// A controller that takes longer to notice a change is down, and reads the pool anew when it starts.
const SLOWEST_SYNC: Duration = Duration::from_secs(60);

/// Whether the node is Ready with the pool's config and image, and runs `stream` if one is given.
pub(super) fn is_done(
    seen: &Snapshot,
    node: &Node,
    pool: &MachineConfigPool,
    stream: Option<&str>,
) -> bool {
    node.ready
        && has_config(seen, node, pool)
        && !node.is_updating()
        && stream.is_none_or(|s| runs(node, s))
}

pub(super) fn has_config(seen: &Snapshot, node: &Node, pool: &MachineConfigPool) -> bool {
    node.config.as_ref().is_none_or(|config| {
        let image = seen.build_of(pool).and_then(|(_, build)| build.image.as_ref());
        pool.desired_config.as_ref().is_none_or(|wanted| config.current == *wanted)
            && image.is_none_or(|image| config.current_image == *image)
    })
}

impl InPlace {
    /// Continues once the controller has observed that the pool or its canary pool is paused. Until
    /// then it may start a node on what it read before, so the temporary budgets must stay.
    pub(super) fn await_pause(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        let mut pools = self.live_canary_pool(tick).into_iter().chain([pool]);
        let Some(pool) = pools.find(|pool| pool.paused && pool.is_unobserved) else {
            tick.clear(Obstacle::UnobservedPool);
            return Continue(());
        };
        if tick.has_outlasted(Obstacle::UnobservedPool, SLOWEST_SYNC) {
            return Continue(());
        }
        tick.wait_for(Wait::Pausing { pool: pool.name.clone() })
    }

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
        // A rollback can go on with a config that was rendered before.
        let is_back = is_rendered && tick.progress().goal == Goal::Rollback;
        let unrenderable =
            if is_back { None } else { self.require_renderable(tick, pool, stream)? };
        let is_rendered = is_rendered && unrenderable.is_none();
        // The stream and the Containerfile are two writes, and a build between them may fail.
        match build.filter(|(_, build)| build.failure.is_some()) {
            Some((name, build)) if tick.has_outlasted(Obstacle::FailedBuild, TRANSIENT_GRACE) => {
                return self.fail_for_build(tick, pool, name, build, stream);
            }
            Some(_) => {}
            None => tick.clear(Obstacle::FailedBuild),
        }
        if is_rendered && is_built {
            return Continue(());
        }
        tick.note(match is_rendered {
            true => Wait::Building {
                pool: pool.name.clone(),
                build: build.map(|(n, _)| n.clone()),
                note: (["ImageBuildDegraded", "NodeDegraded"].into_iter())
                    .find_map(|kind| Some(pool.holds(kind)?.to_string().into())),
            },
            false => Wait::Rendering { pool: pool.name.clone(), note: unrenderable },
        });
        let limit = tick.record.plan.timeouts.node();
        if tick.is_stalled(usize::MAX, limit) {
            let reason =
                format!("{} had no image of {stream} within {}", pool.object(), span(limit));
            return tick.stop(reason, tick.waits());
        }
        tick.wait_unless(false)
    }

    /// Fails once the pool has been `RenderDegraded` for a while, and until then returns why it is.
    fn require_renderable(
        &self,
        tick: &mut Tick,
        pool: &MachineConfigPool,
        stream: &str,
    ) -> Flow<Option<String>> {
        let Some(condition) = pool.holds("RenderDegraded") else {
            tick.clear(Obstacle::FailedRender);
            return Continue(None);
        };
        let grace =
            if tick.progress().goal == Goal::Rollback { STALE_RENDER } else { TRANSIENT_GRACE };
        if !tick.has_outlasted(Obstacle::FailedRender, grace) {
            return Continue(Some(condition.to_string()));
        }
        tick.fail(Stop {
            reason: format!("{} cannot be rendered for {stream}", pool.object()),
            details: vec![condition.message.to_string()],
            objects: vec![pool.object()],
        })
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
        // The controller goes on with the last config that it could render.
        let is_forward = tick.progress().goal != Goal::Rollback;
        let unrenderable =
            if is_forward { self.require_renderable(tick, pool, &self.to)? } else { None };
        if done == wanted && unrenderable.is_none() {
            return Continue(());
        }
        // A daemon goes on reporting its failure until the node is back on the config that it had.
        let is_returning =
            |node: &Node| !is_forward && node.config.as_ref().is_some_and(NodeConfig::has_desired);
        let watched: Vec<_> = behind.iter().copied().filter(|node| !is_returning(node)).collect();
        tick.fail_for_failed_nodes(&watched, None)?;
        let passed_over = behind.iter().find_map(|node| {
            Some(format!("node {} is passed over: {}", node.name, node.why_passed_over()?))
        });
        let paused = pool.paused.then(|| "the pool is paused".into());
        let note = node_note(&behind).or(unrenderable).or(paused).or(passed_over);
        tick.note(Wait::Updating { pool: pool.name.clone(), done, wanted, note });
        tick.await_controller_drain(&behind, done)
    }
}
