//! Kernel support vector machines.
//!
//! Classification, regression and the one-class machine are one problem in signed multipliers `β`:
//!
//! ```text
//! maximise  tᵀβ − ε Σ|βᵢ| − ½ βᵀKβ   subject to  lowerᵢ ≤ βᵢ ≤ upperᵢ,  Σβᵢ fixed
//! ```
//!
//! With the residuals `t − Kβ`, each multiplier has a slope for rising and one for falling. `β` is
//! optimal when no slope for rising exceeds a slope for falling; the largest excess is the *gap*,
//! and the level between the two kinds of slope is the intercept.
//!
//! `solver` chooses the precision, `descent` sets points aside and picks blocks of the rest, and a
//! `block` is optimised by `smo`, or by `pivot` where that crawls.

mod block;
mod calibration;
mod classify;
mod descent;
mod models;
mod pivot;
mod selection;
mod smo;
mod solver;
mod variables;
mod vote;

pub use classify::{Classifier, classify};
pub use models::{Machine, enclose, regress};
pub use solver::{Report, Settings, Status};
pub use vote::{Ballot, pair_groups};
