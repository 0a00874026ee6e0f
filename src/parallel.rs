//! Independent simulations side by side, which scales better than threads within one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// The results of `work` for each index below `count`, in order. A free thread takes the next index, since
/// simulations differ greatly in length. `work` is also told how many threads it may use itself.
pub(crate) fn map<T: Send>(count: usize, threads: usize, work: impl Fn(usize, usize) -> T + Sync) -> Vec<T> {
    /// As much as the main thread has, which the compiler's limits on nesting assume.
    const STACK_BYTES: usize = 8 << 20;
    let workers = threads.min(count).max(1);
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(count)));
    let worker = || {
        while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count) {
            let result = work(index, (threads / workers).max(1));
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..workers {
            // A thread that the host refuses leaves its share to the others.
            let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The threads to use unless told otherwise.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
