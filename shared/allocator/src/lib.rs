//! The memory allocator of the Weir binary.
//!
//! Every allocation passes through code of the crate that declares it. So that is not the binary's
//! own crate, which is built without optimisation.

use std::{ffi::c_long, io, thread, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The most that a process grows by in a millisecond.
const GROWTH_BYTES: usize = 2 << 20;
const SHORTEST_WAIT_MILLIS: usize = 10;
/// Near is within a quarter of the limit, or this much.
const MOST_MARGIN_BYTES: usize = 96 << 20;

/// The allocator keeps freed memory for four times this long, as using it again is quicker.
const PURGE_DELAY_MILLIS: c_long = 25;

/// Has freed memory go back to the system soon, and at once while the process is near `limit_bytes`.
pub fn return_memory_near(limit_bytes: usize) -> io::Result<()> {
    let near_bytes = limit_bytes - (limit_bytes / 4).min(MOST_MARGIN_BYTES);
    let watch = move || {
        while let Some(used) = memory_stats::memory_stats() {
            let spare_bytes = near_bytes.saturating_sub(used.physical_mem);
            // To collect is not enough. Memory that is used again in between stays resident in
            // full, however little of it a thread needs.
            let delay = if spare_bytes == 0 { 0 } else { PURGE_DELAY_MILLIS };
            mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, delay);
            if spare_bytes == 0 {
                mimalloc::collect(true);
            }
            let millis = (spare_bytes / GROWTH_BYTES).max(SHORTEST_WAIT_MILLIS);
            thread::sleep(Duration::from_millis(millis as u64));
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}
