//! The no-U-turn sampler: its transition (`kernel`, `jump`), its mass matrix (`metric`), and the
//! `warmup` that tunes them and spreads the chains (`dispersal`).

mod dispersal;
mod jump;
mod kernel;
mod metric;
mod warmup;

pub use kernel::Kernel;
pub use metric::Metric;
pub use warmup::{Settings, warm_up};
