//! Caches each object's registry lookup, and decides when to repeat it.
//!
//! An object is reconciled for many reasons, including its own status updates. The registry is
//! queried again only when the query or the credentials changed, or the result has expired.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kube::runtime::controller::Action;
use osstream_registry::{Client, Settings};

use crate::conditions::Cause;

/// Secrets and ConfigMaps are read, not watched, which would need the right to list them all.
/// This is how long an edit to one can go unnoticed.
const REREAD_INPUTS: Duration = Duration::from_secs(60);
/// The interval after a failure, when someone is likely to be fixing the input.
const REREAD_BAD_INPUTS: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// A long outage is noticed to be over within this time.
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A whole lookup may take this many request timeouts. The limit ends a lookup that a registry
/// keeps alive by sending data very slowly.
const TIMEOUTS_PER_LOOKUP: u32 = 20;
/// Existing objects are reconciled every [`REREAD_INPUTS`], so an entry that is unused for this
/// long belongs to a deleted object.
const FORGET_AFTER: Duration = Duration::from_secs(3600);

pub(crate) trait LookupResult: Clone {
    /// Whether the result has no part that needs a retry.
    fn is_complete(&self) -> bool;
}

/// The latest lookup of each object, by UID. Each has its own client, because a shared client's
/// cache would give one tenant what another's credentials had fetched.
pub(crate) struct LookupCache<Q, A>(Mutex<HashMap<String, CachedLookup<Q, A>>>);

struct CachedLookup<Q, A> {
    client: Client,
    requested: (Settings, Q),
    answer: Result<A, Cause>,
    failures: u32,
    ended: Instant,
    used: Instant,
}

impl<Q, A> Default for LookupCache<Q, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Q: Clone + PartialEq, A: LookupResult> LookupCache<Q, A> {
    /// The result of a query, and when to reconcile next. A complete result is cached for
    /// `valid_for`; any other is retried with backoff.
    pub async fn get_or_fetch<F: Future<Output = A>>(
        &self,
        uid: String,
        requested: Result<(Settings, Q), Cause>,
        valid_for: Duration,
        read: impl FnOnce(Client, Q) -> F,
    ) -> (Result<A, Cause>, Action) {
        let refuse = |cause| (Err(cause), Action::requeue(REREAD_BAD_INPUTS));
        let requested = match requested {
            Ok(requested) => requested,
            Err(cause) => return refuse(cause),
        };
        let last = self.lookup_cache().remove(&uid);
        let mut lookup = match last {
            Some(last) if last.requested == requested && !last.due_in(valid_for).is_zero() => last,
            last => {
                let (settings, query) = requested.clone();
                let limit = settings.timeout.saturating_mul(TIMEOUTS_PER_LOOKUP);
                let client = match &last {
                    Some(last) => last.client.reconfigured(settings),
                    None => Client::new(settings),
                };
                let client = match client {
                    Ok(client) => client,
                    Err(error) => return refuse(Cause::new("InvalidInput", error)),
                };
                let answer = tokio::time::timeout(limit, read(client.clone(), query)).await;
                let too_slow = format!("the registry had not sent everything after {limit:?}");
                let answer = answer.map_err(|_| Cause::new("RegistryTimeout", too_slow));
                let earlier =
                    last.filter(|last| last.requested == requested).map_or(0, |last| last.failures);
                let complete = answer.as_ref().is_ok_and(A::is_complete);
                let failures = if complete { 0 } else { earlier.saturating_add(1) };
                let now = Instant::now();
                CachedLookup { client, requested, answer, failures, ended: now, used: now }
            }
        };
        lookup.used = Instant::now();
        let reread = if lookup.failures == 0 { REREAD_INPUTS } else { REREAD_BAD_INPUTS };
        let result = (lookup.answer.clone(), Action::requeue(lookup.due_in(valid_for).min(reread)));
        let mut lookup_cache = self.lookup_cache();
        lookup_cache.retain(|_, lookup| lookup.used.elapsed() < FORGET_AFTER);
        lookup_cache.insert(uid, lookup);
        result
    }

    fn lookup_cache(&self) -> MutexGuard<'_, HashMap<String, CachedLookup<Q, A>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Q, A> CachedLookup<Q, A> {
    fn due_in(&self, valid_for: Duration) -> Duration {
        wait_after(self.failures).min(valid_for).saturating_sub(self.ended.elapsed())
    }
}

fn wait_after(failures: u32) -> Duration {
    match failures.checked_sub(1) {
        None => Duration::MAX,
        Some(n) => FIRST_RETRY.saturating_mul(2u32.saturating_pow(n)).min(LONGEST_RETRY),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    impl LookupResult for bool {
        fn is_complete(&self) -> bool {
            *self
        }
    }

    #[tokio::test]
    async fn only_a_new_question_object_or_due_date_causes_a_visit() {
        let (lookup_cache, count) = (LookupCache::default(), Cell::new(0));
        for (uid, query, valid_for, expected) in [
            ("a", 1, Duration::MAX, 1),
            ("a", 1, Duration::MAX, 1),
            ("a", 2, Duration::MAX, 2),
            ("b", 2, Duration::MAX, 3),
            ("b", 2, Duration::ZERO, 4),
        ] {
            let requested = Ok((Settings::default(), query));
            let read = async |_, _| {
                count.set(count.get() + 1);
                true
            };
            assert_eq!(
                lookup_cache.get_or_fetch(uid.into(), requested, valid_for, read).await.0,
                Ok(true)
            );
            assert_eq!(count.get(), expected);
        }
    }

    #[test]
    fn retries_slow_down_but_never_stop() {
        let seconds = [1, 2, 3, 9, 10, u32::MAX].map(|failures| wait_after(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 256, 300, 300]);
    }
}
