//! Logistic regression and linear support vector machines, on one primal solver. Wide data first
//! tries methods whose size is that of the rows.
//!
//! ```text
//! fit ─ hinge ─ smooth ─ descent ─┬ quasi_newton, lasso ─ hessian ─ grams ─ outer
//!     ├ separation                ├ coordinates
//!     ├ dual, row_gram, row_space └ line_search ─ objective ─ loss, columns, data
//!     └ interior
//! ```

mod columns;
mod coordinates;
mod data;
mod descent;
mod dual;
mod fit;
mod grams;
mod hessian;
mod hinge;
mod interior;
mod lasso;
mod line_search;
mod loss;
mod objective;
mod outer;
mod quasi_newton;
mod remote;
mod row_gram;
mod row_space;
mod separation;
mod smooth;
mod vector;

pub use fit::fit;
pub use remote::{Merge, Remote, answer};

use crate::data::Matrix;

/// The problem `min C Σ wᵢ loss + l1_ratio ‖β‖₁ + (1 − l1_ratio) ‖β‖² / 2`. No intercept is
/// penalised.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// If sparse, no row holds a column twice.
    pub x: Matrix<'a>,
    /// In `0..n_classes`. Every class has some weight.
    pub labels: &'a [i32],
    pub n_classes: usize,
    pub weights: Option<&'a [f64]>,
    /// The rows, if they lie elsewhere. Those above are then a few from among them.
    pub remote: Option<&'a Remote<'a>>,
    pub loss: LossKind,
    /// Infinite for no penalty.
    pub c: f64,
    pub l1_ratio: f64,
    pub fit_intercept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Multinomial for more than two classes.
    Logistic,
    /// One class against the rest.
    SquaredHinge,
    /// One class against the rest.
    Hinge,
    CrammerSinger,
}

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub method: Method,
    pub tol: f64,
    pub max_iter: usize,
    /// Coefficients, output after output, and intercepts to start from.
    pub start: Option<(&'a [f64], &'a [f64])>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    QuasiNewton,
    GradientDescent,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Converged,
    /// Rounding errors stopped the descent short of the tolerance.
    Stalled,
    OutOfSteps,
    /// There is no finite minimum.
    Separated,
}

/// For one class against the rest, the figures are those of the worst class.
pub struct Fit {
    /// Output after output. Two classes have one output.
    pub coefficients: Vec<f64>,
    pub intercepts: Vec<f64>,
    pub outcome: Outcome,
    pub n_iter: usize,
    /// The `tol` that the result meets.
    pub violation: f64,
    /// The objective over `C Σ wᵢ`, at the start and after each iteration; from the dual, at the
    /// start and the end. Only the logistic loss is sure to have one.
    pub curve: Vec<f64>,
}
