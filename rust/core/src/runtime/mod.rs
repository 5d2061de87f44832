//! Threads, cancellation and progress.

mod context;
mod parallel;
mod placement;
mod pool;
mod progress;

pub use context::Context;
pub use parallel::blocks;
pub use pool::{set_thread_limit, thread_limit};
