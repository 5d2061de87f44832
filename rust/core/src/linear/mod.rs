//! Logistic regression and linear support vector machines.
//!
//! ```text
//! min  C Σ wᵢ loss(xᵢ · β + b, yᵢ)  +  l1_ratio ‖β‖₁  +  (1 − l1_ratio) ‖β‖² / 2
//! ```
//!
//! In reading order, each using only what is above it:
//!
//! | File | Job |
//! |---|---|
//! | `columns` | Centres and scales the columns, without rewriting them |
//! | `passes/` | Sums the loss, its gradient and its Hessian over rows that are local or partitioned |
//! | `certificate` | Says when a point is close enough to the minimum, for every solver |
//! | `problem` | What is asked and returned, and the one [`Task`](problem::Task) that a solver sees |
//! | `solvers/` | The methods, which its `mod.rs` lists |
//! | `choose` | Picks a [`Solver`] from the problem's shape, and at most one fallback |
//! | `fit` | Prepares a problem, runs those on each task, and joins the results |
//! | `regression` | Puts targets that are numbers into standard units, for the same solvers |
//! | `path` | Fits every penalty of a grid on every fold, each from the last one |
//! | `inference` | Gives the standard errors of a finished, unpenalised logistic fit |

mod certificate;
mod choose;
mod columns;
mod fit;
mod inference;
mod passes;
mod path;
mod problem;
mod regression;
mod solvers;

pub use choose::{Route, choose};
pub use fit::Prepared;
pub use inference::{Covariance, Inference, infer};
pub use passes::{Examples, Labels, Partitions, Passes, Tube, answer, merge};
pub use path::{Ending, Fold, Grid, Path, fit_paths};
pub use problem::{Fit, LossKind, Outcome, Penalty, Problem, Separation, Settings, Solver};
pub use regression::Regression;
