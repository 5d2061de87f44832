//! Each solver is forced, and judged by the optimality conditions or by a textbook method.

use ndarray::{Array1, Array2, Axis, s};
use statrs_py_core::data::Matrix;
use statrs_py_core::linear::LossKind::{self, *};
use statrs_py_core::linear::Solver::{self, *};
use statrs_py_core::linear::{
    Examples, Fit, Labels, Outcome, Partitions, Passes, Penalty, Prepared, Problem, Route,
    Settings, answer, choose, merge,
};
use statrs_py_core::random::{Generator, Seed};
use statrs_py_core::{Context, Result};

use crate::allocator::fail_each_allocation;
use crate::{SparseCopy, dense};

const SETTINGS: Settings = Settings { tol: 1e-4, max_iter: 10_000, start: None };
const RIDGE: Penalty = Penalty { c: 1.0, l1_ratio: 0.0 };
const LASSO: Penalty = Penalty { c: 1.0, l1_ratio: 1.0 };

struct Case {
    x: Array2<f64>,
    labels: Vec<i32>,
    weights: Vec<f64>,
    n_classes: usize,
}

impl Case {
    /// Overlapping classes, with one value in `sparsity` other than 0, and some rows of weight 0.
    fn new(n_rows: usize, n_cols: usize, n_classes: usize, sparsity: u64) -> Self {
        let mut generator = Generator::new(Seed([1; 4]), 0);
        let x = Array2::from_shape_fn((n_rows, n_cols), |(i, j)| {
            let value = generator.below(2001) as f64 / 1000.0 - 0.8;
            let signal = f64::from(i % n_classes == j % n_classes && j < 2 * n_classes);
            (value + 0.5 * signal) * f64::from(generator.below(sparsity) == 0)
        });
        let labels = (0..n_rows).map(|i| (i % n_classes) as i32).collect();
        let weights = (0..n_rows).map(|i| (i % 7) as f64 / 3.0).collect();
        Self { x, labels, weights, n_classes }
    }

    fn problem<'a>(&'a self, x: Matrix<'a>, loss: LossKind) -> Problem<'a> {
        let rows = Passes::Local(Examples {
            x,
            labels: Labels::Classes(&self.labels),
            weights: Some(&self.weights),
        });
        Problem { rows, n_classes: self.n_classes, loss, fit_intercept: true }
    }

    fn sign(&self, row: usize, output: usize) -> f64 {
        let class = if self.n_classes == 2 { 1 } else { output };
        if self.labels[row] as usize == class { 1.0 } else { -1.0 }
    }

    /// The largest entry of the least subgradient of a smooth loss's objective, per unit of weight.
    fn largest_gradient(&self, fit: &Fit, loss: LossKind, Penalty { c, l1_ratio }: Penalty) -> f64 {
        let scores = self.x.dot(&fit.coefficients.t()) + &fit.intercepts;
        let derivatives = Array2::from_shape_fn(scores.raw_dim(), |(i, k)| {
            let (sign, score) = (self.sign(i, k), scores[[i, k]]);
            self.weights[i]
                * match (loss, self.n_classes) {
                    (Logistic, 2) => -sign / (1.0 + (sign * score).exp()),
                    (Logistic, _) => score.exp() / scores.row(i).exp().sum() - sign.max(0.0),
                    _ => -2.0 * sign * (1.0 - sign * score).max(0.0),
                }
        });
        let smooth = derivatives.t().dot(&self.x) + &fit.coefficients * ((1.0 - l1_ratio) / c);
        let lasso = l1_ratio / c;
        let least = smooth.iter().zip(&fit.coefficients).map(|(&g, &beta)| match beta {
            0.0 => g - g.clamp(-lasso, lasso),
            _ => g + lasso.copysign(beta),
        });
        let largest =
            least.chain(derivatives.sum_axis(Axis(0))).fold(0.0, |most, g| g.abs().max(most));
        largest / self.weights.iter().sum::<f64>()
    }
}

fn forced(problem: Problem, penalty: Penalty, solver: Solver) -> Result<Fit> {
    Prepared::new(problem)?.fit(&Context::new(1), penalty, &SETTINGS, Route::only(solver))
}

#[test]
fn each_solver_meets_the_optimality_conditions_of_a_smooth_loss() {
    let elastic = Penalty { c: 3.0, l1_ratio: 0.5 };
    let (both, wide) = (&[Logistic, SquaredHinge][..], (60, 240));
    for (name, solver, losses, penalty, (n_rows, n_cols), classes) in [
        ("Newton", Primal, both, RIDGE, (200, 5), &[2, 3][..]),
        ("samples", Primal, both, RIDGE, (20_000, 5), &[2, 3]),
        ("diagonal", Primal, both, RIDGE, (40, 2400), &[2, 3]),
        ("shared block and float32", Primal, &[Logistic], RIDGE, (3000, 60), &[20]),
        ("proximal, by a Hessian", Primal, both, LASSO, (200, 9), &[2, 3]),
        ("working set, and terms if sparse", Primal, both, LASSO, (60, 600), &[2, 3]),
        ("elastic net", Primal, &[Logistic], elastic, (60, 600), &[2, 3]),
        ("gradient descent", GradientDescent, &[Logistic], RIDGE, (200, 5), &[2, 3]),
        ("orthant-wise", GradientDescent, &[Logistic], LASSO, (200, 5), &[2, 3]),
        ("dual", Dual, both, Penalty { c: 10.0, ..RIDGE }, wide, &[2, 3, 5]),
        ("row basis", PrimalInRowBasis, both, RIDGE, wide, &[2, 3]),
        ("dual in a row basis", DualInRowBasis, both, RIDGE, wide, &[2, 3]),
        ("repeated row basis", PrimalInRowBasis, both, RIDGE, (60, 10), &[2]),
        ("interior point", InteriorPoint, &[SquaredHinge], LASSO, wide, &[2, 3]),
        ("ADMM", Admm, &[SquaredHinge], Penalty { c: 30.0, ..LASSO }, (200, 240), &[2, 3]),
    ] {
        for (&loss, &n_classes) in
            losses.iter().flat_map(|loss| classes.iter().map(move |k| (loss, k)))
        {
            let case = Case::new(n_rows, n_cols, n_classes, 3);
            for x in [dense(&case.x), SparseCopy::new(&case.x).matrix()] {
                let fit = forced(case.problem(x, loss), penalty, solver).unwrap();
                let label =
                    format!("{name}, {loss:?}, {n_classes} classes, sparse: {}", x.is_sparse());
                assert_eq!(fit.outcome, Outcome::Converged, "{label}");
                assert!(case.largest_gradient(&fit, loss, penalty) < 2e-4, "{label}");
                assert_eq!(fit.curve.len(), fit.n_iter + 1, "{label}");
            }
        }
    }
}

/// Plain cyclic ascent on the dual of a hinge without an intercept. Its value bounds the minimum.
fn hinge_lower_bound(case: &Case) -> f64 {
    let (mut alphas, mut beta) = (vec![0.0; case.labels.len()], Array1::zeros(case.x.ncols()));
    for _ in 0..3000 {
        for (i, row) in case.x.rows().into_iter().enumerate() {
            let step = (1.0 - case.sign(i, 0) * row.dot(&beta)) / row.dot(&row);
            let change = (alphas[i] + step).clamp(0.0, case.weights[i]) - alphas[i];
            beta.scaled_add(change * case.sign(i, 0), &row);
            alphas[i] += change;
        }
    }
    alphas.iter().sum::<f64>() - 0.5 * beta.dot(&beta)
}

#[test]
fn each_solver_closes_the_duality_gap_of_a_hinge() {
    for (n_rows, n_cols) in [(150, 6), (60, 240)] {
        let case = Case::new(n_rows, n_cols, 2, 1);
        let least = hinge_lower_bound(&case);
        for solver in [Primal, Dual, PrimalInRowBasis, DualInRowBasis] {
            let problem = Problem { fit_intercept: false, ..case.problem(dense(&case.x), Hinge) };
            let beta = forced(problem, RIDGE, solver).unwrap().coefficients.row(0).to_owned();
            let loss = |(i, score): (usize, f64)| {
                case.weights[i] * (1.0 - case.sign(i, 0) * score).max(0.0)
            };
            let value = case.x.dot(&beta).into_iter().enumerate().map(loss).sum::<f64>()
                + 0.5 * beta.dot(&beta);
            assert!(value <= least * (1.0 + 1.1e-5), "{solver:?}: {value} against {least}");
        }
    }
}

#[test]
fn the_primal_and_the_dual_of_crammer_and_singer_agree() {
    let case = Case::new(80, 240, 5, 8);
    let primal = forced(case.problem(dense(&case.x), CrammerSinger), RIDGE, Primal).unwrap();
    for x in [dense(&case.x), SparseCopy::new(&case.x).matrix()] {
        for solver in [Dual, DualInRowBasis] {
            let dual = forced(case.problem(x, CrammerSinger), RIDGE, solver).unwrap();
            assert_eq!((primal.outcome, dual.outcome), (Outcome::Converged, Outcome::Converged));
            assert!(
                (dual.coefficients - &primal.coefficients).iter().all(|error| error.abs() < 2e-3)
            );
        }
    }
}

#[test]
fn the_route_follows_the_shape() {
    let (weak, none) = (Penalty { c: 100.0, ..RIDGE }, Penalty { c: f64::INFINITY, ..RIDGE });
    for (shape, is_sparse, loss, penalty, solver, fallback) in [
        ((2000, 10, 2), false, Logistic, RIDGE, Primal, Some(PrimalInRowBasis)),
        ((200, 10, 2), false, Hinge, RIDGE, Primal, Some(PrimalInRowBasis)),
        ((1200, 80, 2), false, Hinge, RIDGE, Dual, Some(Primal)),
        ((1200, 80, 2), false, Hinge, weak, Primal, Some(PrimalInRowBasis)),
        ((60, 240, 2), false, Logistic, RIDGE, Dual, Some(PrimalInRowBasis)),
        ((60, 240, 3), false, Logistic, RIDGE, PrimalInRowBasis, Some(Primal)),
        ((60, 240, 3), false, SquaredHinge, RIDGE, DualInRowBasis, Some(PrimalInRowBasis)),
        ((60, 240, 3), false, CrammerSinger, RIDGE, DualInRowBasis, Some(PrimalInRowBasis)),
        ((1200, 300, 3), true, CrammerSinger, RIDGE, Primal, Some(PrimalInRowBasis)),
        ((60, 240, 2), false, Logistic, none, Primal, None),
        ((1200, 1200, 3), true, Logistic, RIDGE, Primal, None),
        ((1200, 600, 3), true, Logistic, weak, Dual, Some(Primal)),
        ((1200, 600, 3), true, CrammerSinger, RIDGE, Dual, Some(Primal)),
        ((60, 240, 2), false, Hinge, LASSO, InteriorPoint, Some(Primal)),
        (
            (400, 240, 2),
            false,
            SquaredHinge,
            Penalty { c: 10.0, ..LASSO },
            InteriorPoint,
            Some(Primal),
        ),
        ((400, 240, 2), true, SquaredHinge, LASSO, Primal, Some(InteriorPoint)),
        ((400, 240, 2), true, SquaredHinge, Penalty { c: 10.0, ..LASSO }, Admm, Some(Primal)),
        (
            (900, 240, 2),
            true,
            SquaredHinge,
            Penalty { c: 10.0, ..LASSO },
            Primal,
            Some(InteriorPoint),
        ),
    ] {
        let case = Case::new(shape.0, shape.1, shape.2, 20);
        let sparse = SparseCopy::new(&case.x);
        let x = if is_sparse { sparse.matrix() } else { dense(&case.x) };
        assert_eq!(
            choose(&case.problem(x, loss), penalty, &SETTINGS),
            Route { solver, fallback },
            "{shape:?}"
        );
    }
}

#[test]
fn a_fallback_takes_over_within_the_same_iterations() {
    let mut case = Case::new(60, 240, 2, 1);
    case.x.column_mut(0).mapv_inplace(|value| 1000.0 * value);
    let prepared = Prepared::new(case.problem(dense(&case.x), Logistic)).unwrap();
    let route = Route { solver: Dual, fallback: Some(PrimalInRowBasis) };
    let within = |max_iter| {
        prepared.fit(&Context::new(1), RIDGE, &Settings { max_iter, ..SETTINGS }, route).unwrap()
    };
    let whole = within(10_000);
    assert!(whole.used_fallback && whole.outcome == Outcome::Converged);
    assert!(case.largest_gradient(&whole, Logistic, RIDGE) < 1e-4);
    let cut = within(whole.n_iter - 3);
    assert_eq!(cut.n_iter, whole.n_iter - 3);
    assert_eq!(cut.outcome == Outcome::Converged, cut.violation <= SETTINGS.tol);
}

#[test]
fn partitions_meet_the_optimality_conditions() {
    // The last has too many parameters for a Hessian.
    for (n_cols, penalty) in [(8, RIDGE), (8, LASSO), (400, LASSO)] {
        let (case, context) = (Case::new(300, n_cols, 3, 2), Context::new(1));
        let parts =
            [0..100, 100..300].map(|rows| (case.x.slice(s![rows.clone(), ..]).to_owned(), rows));
        let ask = |question: &[&[f64]]| {
            let [first, second] = parts.each_ref().map(|(x, rows)| {
                let (labels, weights) = (
                    Labels::Classes(&case.labels[rows.clone()]),
                    Some(&case.weights[rows.clone()]),
                );
                answer(&context, Examples { x: dense(x), labels, weights }, question).unwrap()
            });
            merge(question[0][0], &first, &second)
        };
        let class_weights = [0, 1, 2].map(|class| case.weights[class..].iter().step_by(3).sum());
        let partitions = Partitions {
            sample: dense(&parts[0].0),
            n_rows: 300,
            n_stored: case.x.len(),
            class_weights: &class_weights,
            least_weight: 1.0 / 3.0,
            ask: &ask,
        };
        let problem = Problem {
            rows: Passes::Partitioned(&partitions),
            ..case.problem(dense(&case.x), Logistic)
        };
        let fit = forced(problem, penalty, Primal).unwrap();
        assert_eq!(fit.outcome, Outcome::Converged);
        assert!(case.largest_gradient(&fit, Logistic, penalty) < 2e-4);
    }
}

#[test]
fn running_out_of_memory_is_an_error() {
    let settings = Settings { max_iter: 2, ..SETTINGS };
    for (shape, runs) in [
        (
            (12_000, 4),
            &[(Primal, Logistic, RIDGE), (Primal, Hinge, RIDGE), (Dual, Logistic, RIDGE)][..],
        ),
        (
            (20, 9000),
            &[(Primal, Logistic, LASSO), (Primal, Logistic, RIDGE), (Dual, SquaredHinge, RIDGE)],
        ),
        ((20, 9000), &[(PrimalInRowBasis, Logistic, RIDGE), (InteriorPoint, Hinge, LASSO)]),
        ((20, 9000), &[(Admm, SquaredHinge, LASSO)]),
    ] {
        let case = Case::new(shape.0, shape.1, 3, if shape.1 > 4 { 30 } else { 1 });
        let sparse = SparseCopy::new(&case.x);
        for &(solver, loss, penalty) in runs {
            let fit = || {
                let prepared = Prepared::new(case.problem(sparse.matrix(), loss))?;
                prepared.fit(&Context::new(1), penalty, &settings, Route::only(solver))
            };
            // faer's workspace is probed once and then taken, which rationing would come between.
            fit().unwrap();
            fail_each_allocation(fit);
        }
    }
}
