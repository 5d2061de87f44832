//! Vector arithmetic that is written once and compiled for each instruction set.

mod dispatch;
pub mod elementary;
pub mod lanes;
pub(crate) mod lookahead;
pub mod probit;
mod real;
pub mod tile;

pub use dispatch::*;
pub use real::Real;
