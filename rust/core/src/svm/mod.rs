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
//! and the level between the two kinds of slope is the intercept. The ν-machines find `ε` for
//! themselves, from a `budget` on `Σ|β|`.
//!
//! From the top down:
//!
//! - `search` cross-validates a grid: it scores the `held_out` rows, and drops the settings that
//!   have lost the `race`.
//! - `classify`, through each `pair` of classes, and `models` state the problems, and `machine`
//!   solves one, or `nu` if it is a ν-classifier. `tolerance` says how small the gap must be.
//!   Where 0 is not feasible, there is a `start`.
//! - `solver` chooses the precision. On columns too wide for either, `proximal` gives it a sequence
//!   of linear problems that are not.
//! - `decomposition` shrinks the problem and picks one `working_set` after another. That
//!   `subproblem` is optimised by `smo`, or by the `active_set` method where that crawls.
//!   A problem of `few_points` needs no working set.
//! - `calibration` fits sigmoids. `vote` and `coupling` turn the pairs' outputs into a class or
//!   its probabilities.

mod active_set;
mod budget;
mod calibration;
mod classify;
mod coupling;
mod decomposition;
mod extremes;
mod few_points;
mod held_out;
mod machine;
mod models;
mod nu;
mod pair;
mod preconditioner;
mod proximal;
mod race;
mod search;
mod selection;
mod settings;
mod smo;
mod solver;
mod split_rows;
mod start;
mod subproblem;
mod tolerance;
mod variables;
mod vote;
mod working_set;

pub use classify::{Classifier, classify};
pub use coupling::Sigmoids;
pub use held_out::Response;
pub use machine::Machine;
pub use models::{Tube, enclose, regress};
pub use pair::{Calibration, Examples};
pub use search::{Findings, Fold, Search};
pub use settings::{Report, Settings, Status};
pub use vote::{Ballot, pair_groups};
