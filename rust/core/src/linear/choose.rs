//! Which solver takes a problem, and which one takes over if it does not converge.

use super::passes::{Examples, Shape};
use super::problem::{LossKind, Penalty, Problem, Settings, Solver};
use crate::data::Rows;
use crate::simd::Real;
use crate::with_rows;

/// Narrower data has a cheap Hessian, with which the primal solver needs few steps.
const WIDE: usize = 200;

/// A matrix with so many rows and columns is still quick to factor.
const FEW_ROWS: usize = 1100;

/// The interior-point method is quicker than any first try on so few rows.
const VERY_FEW_ROWS: usize = 150;

/// The most values in the dense copy that a row basis makes, unless the data is dense and wide.
const MOST_DENSE_VALUES: usize = 1 << 24;

/// Beyond this `C` times a row's squared length, the primal solver needs many steps on wide data.
const WEAK_PENALTY: f64 = 60.0;

/// The same for `C` times a typical value, under a lasso term.
const WEAK_LASSO: f64 = 0.2;

/// The same for `C` times the length of a sparse row.
const WEAK_SPARSE_LASSO: f64 = 3.0;

/// Up to this `C` times a column's squared length, the dual of a hinge needs few epochs on tall data
/// too. From so many columns on, those cost less than the primal solver's Hessians.
const STRONG_PENALTY: f64 = 120.0;
const WIDE_FOR_HINGE: usize = 64;

/// A basis of so many rows costs about as much as one class's epochs in the dual.
const ROWS_PER_CLASS: usize = 150;

/// The dual's duality gap has too few digits for a smaller tolerance.
const DUAL_TOL: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub solver: Solver,
    pub fallback: Option<Solver>,
}

impl Route {
    pub fn only(solver: Solver) -> Self {
        Self { solver, fallback: None }
    }
}

pub fn choose(problem: &Problem, penalty: Penalty, settings: &Settings) -> Route {
    let Some(examples) = problem.rows.local().filter(|_| penalty.c.is_finite()) else {
        return Route::only(Solver::Primal);
    };
    let (solver, fallback) = match penalty.l1_ratio {
        0.0 => under_ridge(problem, examples, penalty.c, settings),
        1.0 => under_lasso(problem, examples, penalty.c),
        _ => (Solver::Primal, None),
    };
    Route { solver, fallback }
}

fn under_ridge(
    problem: &Problem,
    examples: Examples,
    c: f64,
    settings: &Settings,
) -> (Solver, Option<Solver>) {
    let Shape { n_rows, n_cols, is_sparse, .. } = examples.shape();
    let has_few_rows = n_rows <= FEW_ROWS && n_cols >= n_rows;
    let has_basis = (has_few_rows && !is_sparse)
        || (n_rows.min(n_cols) <= FEW_ROWS && n_rows * n_cols <= MOST_DENSE_VALUES);
    let is_weak = || c * mean_square_length(examples) >= WEAK_PENALTY;
    let is_strong_hinge = problem.loss == LossKind::Hinge
        && n_cols >= WIDE_FOR_HINGE
        && c * mean_square_length(examples) * n_rows as f64 <= STRONG_PENALTY * n_cols as f64;
    let is_joint = problem.n_classes > 2;
    // The dual has a variable for each row, and is quick where few of them are free to move, or the
    // rows are nearly orthogonal. More columns make both more likely.
    let suits_dual = match problem.loss {
        LossKind::CrammerSinger if is_sparse && is_joint => 3 * n_cols >= n_rows,
        LossKind::Hinge | LossKind::CrammerSinger => is_sparse || n_cols >= n_rows,
        LossKind::SquaredHinge if is_sparse => 3 * n_cols >= n_rows,
        LossKind::SquaredHinge => n_cols >= n_rows || (8 * n_cols >= n_rows && is_weak()),
        LossKind::Logistic if is_sparse => 3 * n_cols >= n_rows && is_weak(),
        LossKind::Logistic => n_cols >= 3 * n_rows && !is_joint,
    };
    let is_precise = problem.loss == LossKind::Logistic && settings.tol < DUAL_TOL;
    let is_cold = settings.start.is_none();
    let is_very_wide = has_few_rows && !is_sparse && n_cols >= WIDE.max(3 * n_rows);
    // Several classes share the cost of a basis.
    let is_shared = is_joint && problem.loss != LossKind::Logistic;
    if is_very_wide && is_shared && n_rows <= ROWS_PER_CLASS * problem.n_classes {
        (Solver::DualInRowBasis, Some(Solver::PrimalInRowBasis))
    } else if is_cold && (is_strong_hinge || (n_cols >= WIDE && suits_dual && !is_precise)) {
        (
            Solver::Dual,
            Some(if has_basis && has_few_rows { Solver::PrimalInRowBasis } else { Solver::Primal }),
        )
    } else if is_cold && is_very_wide {
        (Solver::PrimalInRowBasis, Some(Solver::Primal))
    } else {
        (Solver::Primal, has_basis.then_some(Solver::PrimalInRowBasis))
    }
}

/// With about as many columns as rows, a hinge under a weak lasso is nearly a linear programme.
fn under_lasso(problem: &Problem, examples: Examples, c: f64) -> (Solver, Option<Solver>) {
    let Shape { n_rows, n_cols, is_sparse, .. } = examples.shape();
    let is_weak = || c * (mean_square_length(examples) / n_cols as f64).sqrt() >= WEAK_LASSO;
    let most_rows = match (problem.loss, problem.n_classes) {
        (LossKind::SquaredHinge, _) if is_sparse || !is_weak() => VERY_FEW_ROWS,
        (LossKind::SquaredHinge | LossKind::Hinge, _) | (LossKind::CrammerSinger, 2) => FEW_ROWS,
        _ => return (Solver::Primal, None),
    };
    let suits_admm =
        || 3 * n_cols >= n_rows && c * mean_square_length(examples).sqrt() >= WEAK_SPARSE_LASSO;
    if n_rows <= most_rows && n_cols >= (n_rows / 2).max(WIDE / 2) {
        (Solver::InteriorPoint, Some(Solver::Primal))
    } else if problem.loss == LossKind::SquaredHinge && is_sparse && suits_admm() {
        (Solver::Admm, Some(Solver::Primal))
    } else {
        (Solver::Primal, (n_rows <= FEW_ROWS).then_some(Solver::InteriorPoint))
    }
}

/// The epochs of the dual that a `fallback` is worth.
pub(super) fn dual_patience(shape: Shape, loss: LossKind, fallback: Option<Solver>) -> f64 {
    let (n_rows, n_stored) = (shape.n_rows as f64, shape.n_stored as f64);
    match (fallback, loss) {
        (None, _) => f64::INFINITY,
        // The rows' products, and a few Hessians.
        (Some(Solver::PrimalInRowBasis), LossKind::Logistic) => {
            10.0 + n_rows * n_rows * (shape.n_cols as f64 / 16.0 + n_rows / 4.0) / n_stored
        }
        // Hundreds of primal steps, or on small data a few hundredths of a second.
        _ => 300.0 + 2e7 / (n_stored + 50.0 * n_rows),
    }
}

/// `wᵢ ‖xᵢ‖²`, over a sample of the rows.
fn mean_square_length(examples: Examples) -> f64 {
    let Shape { n_rows, n_stored, .. } = examples.shape();
    let rows = (0..n_rows).step_by(1 + (n_rows / 8).min(n_stored >> 14));
    let (count, mut total) = (rows.len(), 0.0);
    with_rows!(examples.x, x => for row in rows {
        x.row(row).for_each(|_, value| total += examples.weight(row) * value.as_f64().powi(2));
    });
    total / count as f64
}
