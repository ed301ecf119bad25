//! Caps how many labs run at once, across test processes.

use std::fs::{self, File, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::assets::cache_dir;

/// A lab mostly waits, but more than this many starting at once starve each other of CPU.
const LABS_PER_CORE: usize = 3;
/// Longer than any test holds a slot, so running out means that the holders wait for each other.
const LONGEST_QUEUE: Duration = Duration::from_secs(20 * 60);
const RETRY: Duration = Duration::from_millis(200);

/// A locked file, so the kernel frees the slot however its holder ends.
pub(crate) struct Slot {
    _lock: File,
}

impl Slot {
    pub async fn take() -> Result<Self> {
        let dir = cache_dir()?.join("slots");
        fs::create_dir_all(&dir)?;
        let slots = std::thread::available_parallelism()?.get() * LABS_PER_CORE;
        let start = Instant::now();
        while start.elapsed() < LONGEST_QUEUE {
            for slot in 0..slots {
                let file = File::create(dir.join(slot.to_string()))?;
                match file.try_lock() {
                    Ok(()) => return Ok(Self { _lock: file }),
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(error)) => return Err(error.into()),
                }
            }
            tokio::time::sleep(RETRY).await;
        }
        bail!("all {slots} labs stay taken; start a test's second control plane with start_beside")
    }
}
