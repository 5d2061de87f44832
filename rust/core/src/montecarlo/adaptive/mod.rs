//! The proposal `q` of adaptive importance sampling, `∫ g = E[g(Y) / q(Y)]` for `Y` drawn from `q`.
//!
//! `Y` is the *free form* of a point, which ranges over all of ℝᵈ. The proposal is a mixture of
//! [`Component`]s, each a smooth map from the unit cube, so that Sobol points stay even:
//!
//! ```text
//! uniforms → a law on each axis → reflections, scales, bends → free form → the region's sides
//! ```
//!
//! - `axis`, `frame`, `side`: those three maps.
//! - `component`, `mixture`: the first two joined, and their mixture's draws and density.
//! - `sample`, `fit`, `halves`: choosing a mixture for weighted points.
//! - `columns`: the layout of points in all of these.

mod axis;
mod columns;
mod component;
mod fit;
mod frame;
mod halves;
mod mixture;
mod sample;
mod side;

pub use component::Component;
pub use fit::fit;
pub use mixture::{Draws, Mixture};
pub use side::{Side, to_region};
