//! Random bits and the standard variates.
//!
//! [`Generator`] draws one `uniform`, `normal`, `exponential`, `gamma`, `poisson` or `binomial` at
//! a time, and [`LaneGenerator`] eight uniforms or normals. A finite discrete law is drawn from
//! an [`AliasTable`], or inverted with a [`GuideTable`].

mod alias;
pub mod counts;
mod gamma;
mod generator;
mod guide;
pub mod saddle_point;
mod ziggurat;

pub use alias::AliasTable;
pub use generator::{Generator, LaneGenerator, Seed};
pub use guide::GuideTable;
