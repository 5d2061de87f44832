//! Threads, cancellation and progress.

mod context;
mod limit;
mod parallel;
pub mod pipeline;
mod placement;
mod pool;
mod progress;

pub use context::Context;
pub use limit::{lower_thread_ceiling, set_thread_limit, thread_limit};
pub use parallel::blocks;
pub use placement::set_job_cores;
