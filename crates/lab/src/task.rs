//! A stand-in's background work, which ends with its owner.

use std::time::{Duration, Instant};

use futures::stream::{BoxStream, SelectAll, select_all};
use futures::{FutureExt, StreamExt};
use kube::runtime::watcher::Event;
use serde_json::Value;

const LONGEST_REST: Duration = Duration::from_millis(250);

pub(crate) struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The watches that start the passes of a stand-in which lists everything each time.
pub(crate) struct Changes {
    events: SelectAll<BoxStream<'static, Event<Value>>>,
    pass_began: Instant,
}

impl Changes {
    pub fn of(watches: impl IntoIterator<Item = BoxStream<'static, Event<Value>>>) -> Self {
        Self { events: select_all(watches), pass_began: Instant::now() }
    }

    /// Returns after the next change, or after `resync`. It first rests for as long as the last pass
    /// took, so that on a busy machine one pass answers many changes.
    pub async fn wait(&mut self, resync: Duration) {
        tokio::time::sleep(self.pass_began.elapsed().min(LONGEST_REST)).await;
        let _ = tokio::time::timeout(resync, self.events.next()).await;
        while self.events.next().now_or_never().flatten().is_some() {}
        self.pass_began = Instant::now();
    }
}

/// Stand-ins retry like real controllers. What they print shows when a test fails.
pub(crate) fn report(stand_in: &str, error: &anyhow::Error) {
    let lost_a_race = matches!(crate::api::status_code(error), Some(404 | 409));
    if !lost_a_race {
        eprintln!("{stand_in} stand-in: {error:#}");
    }
}
