//! Splits the sources into pieces on one thread, in order, and decodes the pieces on several.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use super::{Collected, Collector, Raw};
use crate::error::{Error, Fault};
use crate::read::{Piece, Sources};

/// One splitting thread keeps about this many decoding threads busy.
const MOST_THREADS: usize = 6;
/// Pieces change threads in batches of this size, which keeps the threads from waking each other.
const BATCH_BYTES: usize = 256 << 10;

/// Reads on this thread and decodes on others.
pub fn in_parallel<T: Send>(
    sources: Sources,
    decode: &(dyn Fn(&Raw) -> Result<Option<T>, Fault> + Sync),
) -> Result<Collected<T>, Error> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let (sender, receiver) = mpsc::sync_channel::<Vec<Piece>>(4 * threads);
    let (receiver, has_failed) = (Mutex::new(receiver), AtomicBool::new(false));
    let work = || {
        let mut collector = Collector::default();
        let next = || receiver.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        for piece in std::iter::from_fn(next).flatten() {
            if !collector.take(piece, decode) {
                has_failed.store(true, Ordering::Relaxed);
            }
        }
        collector
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let files = sources.read(&mut |piece| {
            bytes += piece.text.len() + size_of::<Piece>();
            batch.push(piece);
            if bytes >= BATCH_BYTES {
                bytes = 0;
                let _ = sender.send(std::mem::take(&mut batch));
            }
            !has_failed.load(Ordering::Relaxed)
        });
        let _ = sender.send(batch);
        drop(sender);
        let mut all = Collector::default();
        for worker in workers {
            all.absorb(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        all.finish(files, decode)
    })
}
