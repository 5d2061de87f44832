//! Proximal Newton steps: each minimises the lasso term plus a [quadratic](super::quadratic) model
//! of the rest.
//!
//! Its Hessian is a dense matrix; or, for one output on sparse rows, a [`SparseHessian`] in the
//! columns of a working set, which is read from the rows for each step.

use ndarray::Array2;

use super::line_search::Direction;
use super::objective::{Objective, Point};
use super::quadratic::{Effort, Hessian, Variable, minimise};
use super::quasi_newton::Secant;
use super::sparse_hessian::SparseHessian;
use crate::linalg::vector::{add_scaled, dot};
use crate::linear::columns::Columns;
use crate::linear::passes::{Loss, Sampling};
use crate::memory::{collect, push, reserve, zeros};
use crate::{Result, with_rows};

/// The columns of the first working set.
pub const FIRST_WORKING_SET: usize = 64;

/// Of the rows with curvature, the values that are always cheap to copy, and the most to be copied.
const FEW_VALUES: f64 = 1e5;
const MOST_VALUES: f64 = 1e6;

/// Terms below this share of the mean curvature of a row are sampled. Under a weak lasso term even
/// faint rows are all the curvature that some directions have.
const FAINT: f64 = 0.003;

/// The share of a column's even curvature that keeps its step finite where its rows have none.
const LEAST_CURVATURE: f64 = 1e-3;

/// The model says nothing of a longer change of a row's score by one column.
const LONGEST_STEP: f64 = 1.0;

/// The effort on a sparse Hessian. A squared hinge's rows come and go with each step, so exact
/// solves are wasted on it, and a short step is no sign that damping is needed.
const FOR_LOGISTIC: Effort = Effort { reduction: 5e-3, extrapolations: 4, exact_solves: 6 };
const FOR_SQUARED_HINGE: Effort = Effort { reduction: 5e-3, extrapolations: 8, exact_solves: 0 };

/// `damping` is added to the Hessian's diagonal.
pub fn direction_by_hessian(
    objective: &Objective,
    point: &Point,
    hessian: &Array2<f64>,
    damping: f64,
) -> Result<Direction> {
    let variables = collect(hessian.diag().iter().enumerate().map(|(j, entry)| Variable {
        start: point.theta[j],
        gradient: point.gradient[j],
        own: damping,
        diagonal: damping + entry,
        lasso: objective.lasso_at(j % objective.width()),
    }))?;
    // Beside a large matrix's solves, another step of the descent is cheap.
    let exact_solves = (1000 / variables.len()).clamp(2, 10);
    let effort = Effort { reduction: 1e-6, extrapolations: 0, exact_solves };
    let mut step = minimise(objective.context, Hessian::Dense(hessian), &variables, effort)?;
    let penalty = penalty_change(&variables, &step);
    add_scaled(&mut step, -1.0, &point.theta);
    Ok(Direction { slope: dot(&step, &point.gradient) + penalty, step, keeps_signs: false })
}

/// The BFGS update.
pub fn update(hessian: &mut Array2<f64>, secant: &Secant) -> Result<()> {
    let (order, values) = (hessian.nrows(), hessian.as_slice_mut().expect("it is in C order"));
    let image = collect(values.chunks(order).map(|row| dot(row, &secant.step)))?;
    let expected = dot(&image, &secant.step);
    // A far smaller curvature would leave a matrix that rounding has made indefinite.
    if expected > 0.0 && secant.product > 1e-3 * expected {
        for (j, row) in values.chunks_mut(order).enumerate() {
            add_scaled(row, secant.change[j] / secant.product, &secant.change);
            add_scaled(row, -image[j] / expected, &image);
        }
    }
    Ok(())
}

pub fn suits_terms(objective: &Objective, point: &Point) -> bool {
    let (shape, participation) =
        (objective.rows.shape(), point.curvature() / objective.peak_curvature());
    shape.is_sparse
        && objective.rows.local().is_some()
        && objective.n_outputs() == 1
        && !matches!(objective.loss, Loss::Hinge(_))
        && participation * (shape.n_stored as f64)
            < if participation < 0.3 { MOST_VALUES } else { FEW_VALUES }
}

/// For an objective that [`suits_terms`].
pub fn direction_by_terms(objective: &Objective, point: &Point, damping: f64) -> Result<Direction> {
    let examples = objective.rows.local().expect("only local rows have terms");
    let (columns, n) = (objective.columns, objective.columns.len());
    let (kept, _) = working_set(objective, point, 2 * FIRST_WORKING_SET)?;
    let threshold = FAINT * point.curvature() * point.weight / objective.n_rows() as f64;
    let sampling = Sampling { is_shared: false, threshold, drops_small: false };
    let (terms, weight) =
        examples.terms(objective.context, objective.query(&point.theta), sampling)?;
    let roots = collect(terms.iter().map(|term| (term.size / weight).sqrt()))?;
    let taken = collect(terms.iter().map(|term| term.row))?;
    let mut hessian =
        with_rows!(examples.x, x => SparseHessian::new(x, columns, &kept, &taken, &roots))?;
    let least_curvature =
        LEAST_CURVATURE * point.curvature().max(1e-9 * objective.peak_curvature());
    let of_intercept = dot(&roots, &roots).max(least_curvature);
    let means = match objective.fit_intercept {
        true => hessian.centre(&roots, of_intercept)?,
        false => zeros(kept.len())?,
    };
    let Columns { centres, scales, variances, densities, .. } = columns;
    let (effort, damping) = match objective.loss {
        Loss::Logistic => (FOR_LOGISTIC, damping),
        _ => (FOR_SQUARED_HINGE, 0.0),
    };
    // From a column's centre in `θ` to its mean over the terms.
    let offset = |slot: usize| means[slot] - centres[kept[slot]] * scales[kept[slot]];
    let variables = collect(kept.iter().enumerate().map(|(slot, &j)| {
        let (of_terms, lasso) = (hessian.diagonal(slot), objective.lasso_at(j));
        let typical_value = (variances[j] / densities[j]).sqrt();
        let for_length = (point.gradient[j].abs() - lasso) * typical_value / LONGEST_STEP;
        let least = for_length.max(least_curvature * variances[j]).max(1e-300);
        let own = (objective.ridge_at(j) + damping * variances[j]).max(least - of_terms);
        let gradient = point.gradient[j] - offset(slot) * point.gradient[n];
        Variable { start: point.theta[j], gradient, own, diagonal: of_terms + own, lasso }
    }))?;
    let theta = minimise(objective.context, Hessian::Sparse(&hessian), &variables, effort)?;
    let mut step = zeros(n + 1)?;
    step[n] = -point.gradient[n] / of_intercept;
    for (slot, &j) in kept.iter().enumerate() {
        step[j] = theta[slot] - point.theta[j];
        step[n] -= offset(slot) * step[j];
    }
    let slope = dot(&step, &point.gradient) + penalty_change(&variables, &theta);
    Ok(Direction { slope, step, keeps_signs: false })
}

fn penalty_change(variables: &[Variable], theta: &[f64]) -> f64 {
    variables.iter().zip(theta).map(|(v, theta)| v.lasso * (theta.abs() - v.start.abs())).sum()
}

/// The columns in use and those most eager to enter, and whether that is all that want to.
pub fn working_set(
    objective: &Objective,
    point: &Point,
    least_size: usize,
) -> Result<(Vec<usize>, bool)> {
    let (mut kept, mut waiting, mut n_eager, width) =
        (Vec::new(), Vec::new(), 0, objective.width());
    // The strongest pull on each column; infinite if it is in use.
    let mut pulls = zeros::<f64>(width)?;
    for (gradient, theta) in point.gradient.chunks(width).zip(point.theta.chunks(width)) {
        for ((pull, g), theta) in pulls.iter_mut().zip(gradient).zip(theta) {
            *pull = pull.max(if *theta == 0.0 { g.abs() } else { f64::INFINITY });
        }
    }
    for (j, (pull, scale)) in pulls.into_iter().zip(&objective.columns.scales).enumerate() {
        let lasso = objective.lasso * scale;
        if pull.is_infinite() {
            push(&mut kept, j)?;
        } else if pull > 0.9 * lasso {
            // A column that is nearly eager may well become so.
            n_eager += usize::from(pull > lasso);
            push(&mut waiting, (pull - lasso, j))?;
        }
    }
    // Without a ridge term, no more columns than rows are in use at a minimum.
    let most = if objective.ridge > 0.0 { usize::MAX } else { objective.n_rows() / 3 };
    let room = kept.len().min(most).max(least_size.saturating_sub(kept.len()));
    if waiting.len() > room {
        waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        waiting.truncate(room);
    }
    reserve(&mut kept, waiting.len())?;
    kept.extend(waiting.iter().map(|&(_, j)| j));
    kept.sort_unstable();
    Ok((kept, 4 * n_eager <= room))
}
