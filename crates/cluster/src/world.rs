//! The engine's `World` for a live cluster: watch events become observations, and actions requests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osstream_core::migration::{Action, Outcome, Record};
use osstream_core::model::{Key, Object, Snapshot};
use osstream_engine::{Commit, Observation, World};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;

use crate::actions::Executor;
use crate::calls::Caller;
use crate::error::Error;
use crate::lease::Lease;
use crate::view::View;

/// Enough to hide the round trips of a large drain, and well within the API server's default
/// share for one user.
const CONCURRENT_REQUESTS: usize = 32;
/// Hooks run for minutes, so they have slots of their own. A stage of hundreds of nodes should not
/// start hundreds of Jobs at once.
const CONCURRENT_HOOKS: usize = 32;
/// Observations come at least this often, so that progress and the Lease are looked at.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Enough tries for a commit to outlast an API server's restart. After them the driver exits.
const COMMIT_TRIES: u32 = 60;

pub(crate) enum Message {
    Put(Object),
    Deleted(Object),
    /// A watch is out of sync for the reason in `trouble`, or with `None` in sync again.
    WatchState {
        feed: usize,
        trouble: Option<String>,
    },
    Answered(Action, Outcome),
    Failed(Error),
}

pub struct LiveWorld {
    snapshot: Snapshot,
    executor: Executor,
    /// `None` for a drain, which stores nothing.
    lease: Option<Lease>,
    sender: UnboundedSender<Message>,
    messages: UnboundedReceiver<Message>,
    /// The reason for each watch that is out of sync. It is empty during a routine relist.
    out_of_sync: BTreeMap<usize, String>,
    /// Watches and requests, all cancelled when the world is dropped.
    tasks: JoinSet<()>,
    requests: Arc<Semaphore>,
    hooks: Arc<Semaphore>,
    /// The record has changed and must be read again, since a watch event does not show its
    /// [`Seal`](crate::Seal).
    must_read_record: bool,
    budget_locks: HashMap<Key, Arc<Mutex<()>>>,
    /// The holder identity under which this driver has asked for the eviction Lease.
    eviction_lease_holder: Option<String>,
}

impl LiveWorld {
    pub fn follow(view: View, lease: Option<Lease>) -> Self {
        let (sender, messages) = unbounded_channel();
        let (executor, mut tasks, mut out_of_sync) =
            (view.executor(), JoinSet::new(), BTreeMap::new());
        for (index, feed) in view.feeds.into_iter().enumerate() {
            let is_stale = feed.is_stale();
            out_of_sync.extend(is_stale.then(|| (index, String::new())));
            tasks.spawn(feed.follow(index, is_stale, sender.clone()));
        }
        Self {
            snapshot: view.snapshot,
            executor,
            lease,
            sender,
            messages,
            out_of_sync,
            tasks,
            requests: Arc::new(Semaphore::new(CONCURRENT_REQUESTS)),
            hooks: Arc::new(Semaphore::new(CONCURRENT_HOOKS)),
            must_read_record: false,
            budget_locks: HashMap::new(),
            eviction_lease_holder: None,
        }
    }

    /// Cancels all requests before it releases the Leases, so that no write overlaps the next
    /// driver.
    pub async fn close(mut self) {
        self.tasks.shutdown().await;
        if let Some(holder) = &self.eviction_lease_holder {
            let _ =
                tokio::time::timeout(2 * HEARTBEAT, self.executor.release_eviction_lease(holder))
                    .await;
        }
        if let Some(lease) = self.lease {
            lease.release().await;
        }
    }

    fn take(&mut self, message: Message, observation: &mut Observation) -> Result<(), Error> {
        let own_key = self.lease.as_ref().map(|lease| &lease.store.key);
        match message {
            Message::Put(Object::Record(stored)) if own_key == Some(&stored.key) => {
                observation.record = Some(Record::parse(&stored)?);
            }
            Message::Deleted(Object::Record(stored)) if own_key == Some(&stored.key) => {
                return Err(Error::RecordLost(stored.key.clone()));
            }
            Message::Failed(error) => return Err(error),
            Message::Put(object) => observation.changes.push(self.snapshot.insert(object)),
            Message::Deleted(object) => observation.changes.push(self.snapshot.remove(&object)),
            Message::WatchState { feed, trouble: Some(trouble) } => {
                drop(self.out_of_sync.insert(feed, trouble))
            }
            Message::WatchState { feed, trouble: None } => drop(self.out_of_sync.remove(&feed)),
            Message::Answered(action, outcome) => observation.outcomes.push((action, outcome)),
        }
        Ok(())
    }
}

impl World for LiveWorld {
    type Error = Error;

    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    async fn observe(&mut self, until: Option<Timestamp>) -> Result<Observation, Error> {
        let remaining =
            |until| Timestamp::now().duration_until(until).try_into().unwrap_or_default();
        let patience = until.map_or(HEARTBEAT, remaining).min(HEARTBEAT);
        let mut observation = Observation::default();
        let mut next = tokio::time::timeout(patience, self.messages.recv()).await.ok().flatten();
        while let Some(message) = next {
            self.take(message, &mut observation)?;
            next = self.messages.try_recv().ok();
        }
        while self.tasks.try_join_next().is_some() {}
        observation.now = Timestamp::now();
        observation.out_of_sync =
            self.out_of_sync.values().max_by_key(|trouble| !trouble.is_empty()).cloned();
        if let Some(lease) = self.lease.as_ref().filter(|lease| lease.store.seal.is_some()) {
            self.must_read_record |= observation.record.take().is_some();
            if self.must_read_record {
                match lease.store.read().await {
                    Ok(record) => {
                        (observation.record, self.must_read_record) = (Some(record), false)
                    }
                    Err(error) if error.is_transient() => {
                        observation.out_of_sync = Some(error.to_string())
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if let Some(lease) = &self.lease
            && !lease.is_held()?
        {
            observation
                .out_of_sync
                .get_or_insert_with(|| format!("Lease {} cannot be renewed", lease.store.key));
        }
        Ok(observation)
    }

    async fn commit(&mut self, record: &Record) -> Result<Commit, Error> {
        // A driver that was killed may have left the Lease for evictions in this move's name.
        self.eviction_lease_holder = record.plan.eviction_lease_holder();
        let Some(lease) = &self.lease else { return Ok(Commit::Stored) };
        for _ in 1..COMMIT_TRIES {
            match lease.store.commit(record).await {
                Err(error) if error.is_transient() => tokio::time::sleep(2 * HEARTBEAT).await,
                result => return result,
            }
        }
        lease.store.commit(record).await
    }

    fn start(&mut self, actions: Vec<Action>) {
        for action in actions {
            let lock = match &action {
                Action::Evict { budget: Some(budget), .. } => {
                    Some(self.budget_locks.entry(budget.clone()).or_default().clone())
                }
                _ => None,
            };
            let is_renewal = matches!(action, Action::TakeEvictionLease { .. });
            if let Action::TakeEvictionLease { holder, .. } = &action {
                self.eviction_lease_holder = Some(holder.clone());
            }
            let is_hook = matches!(action, Action::Call(_));
            let caller = (self.lease.as_ref())
                .filter(|_| is_hook || matches!(action, Action::Query { .. }))
                .map(|lease| Caller::new(&lease.store.connection, &lease.store.key.namespace));
            let slots = if is_hook { &self.hooks } else { &self.requests };
            let (executor, slots, sender) =
                (self.executor.clone(), slots.clone(), self.sender.clone());
            self.tasks.spawn(async move {
                let _lock = match &lock {
                    Some(lock) => Some(lock.lock().await),
                    None => None,
                };
                // A Lease must not run out behind a thousand evictions.
                let _slot = if is_renewal { None } else { Some(slots.acquire().await) };
                let outcome = match caller {
                    Some(caller) => caller.apply(&action).await,
                    None => executor.apply(&action).await,
                };
                let _ = sender.send(Message::Answered(action, outcome));
            });
        }
    }
}
