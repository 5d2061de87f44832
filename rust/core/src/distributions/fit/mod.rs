//! Maximum-likelihood fits of the laws to weighted, censored and truncated data.
//!
//! With density `f`, weights `w` and a window `[low, high]` of mass `Z`, a fit maximises
//!
//! ```text
//! Σ_exact w ln f(x) + Σ_censored w ln P(x ≤ X ≤ high) − (Σ w) ln Z.
//! ```
//!
//! - `families`: each law's starting points, and the first sum with its exact derivatives, in `jet`s.
//! - `likelihood`: the whole sum. Its tails are differentiated on a `stencil`.
//! - `newton`: the one solver, which steps in the unit-free coordinates of a `chart`.
//! - `profile`: a search over the one parameter that has no derivative, if there is one.
//! - `smooth`, `searched` and `ends`: the three ways in which a parameter is found.
//! - `single`, `mixture` and `vectors`: the fits. `moments` is shared with the HMMs' emissions.

mod chart;
mod ends;
mod families;
mod jet;
mod likelihood;
mod mixture;
mod model;
pub mod moments;
mod newton;
mod points;
mod profile;
mod sample;
mod searched;
mod single;
mod smooth;
mod stencil;
mod vectors;

pub use mixture::{MixtureFit, fit_mixture};
pub use model::{Fit, Model};
pub use sample::Data;
pub use single::fit;
pub use vectors::{column_means, covariance, fit_dirichlet};
