//! Shows that a long step is still at work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use osstream_core::text::span;

use crate::terminal;

const FIRST_LINE: Duration = Duration::from_secs(2);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Prints a line on stderr now and then, until it is dropped.
pub struct Heartbeat {
    alive: Option<Sender<()>>,
}

/// Steps may be nested or parallel, and only the first one speaks.
static IS_BEATING: AtomicBool = AtomicBool::new(false);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        IS_BEATING.fetch_and(self.alive.is_none(), Ordering::Relaxed);
    }
}

impl Heartbeat {
    /// `step` completes "still ...".
    pub fn start(step: &'static str) -> Self {
        if IS_BEATING.swap(true, Ordering::Relaxed) {
            return Self { alive: None };
        }
        let ((alive, ended), start) = (mpsc::channel(), Instant::now());
        // The step may keep its own thread busy, and needs no heartbeat to succeed.
        let _ = std::thread::Builder::new().spawn(move || {
            let mut pause = FIRST_LINE;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                terminal::tell(&format!("still {step}, after {}", span(start.elapsed())));
                pause = LINE_INTERVAL;
            }
        });
        Self { alive: Some(alive) }
    }
}
