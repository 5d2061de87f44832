//! Threads and cancellation.

mod context;
mod parallel;
mod pool;

pub use context::Context;
pub use parallel::blocks;
pub use pool::{set_thread_limit, thread_limit};
