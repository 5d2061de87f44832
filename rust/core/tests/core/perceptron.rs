//! The primal rule against a textbook loop, and each way to finish against a planted answer.

use ndarray::{Array1, Array2};
use statrs_py_core::data::Matrix;
use statrs_py_core::memory::zeros_array;
use statrs_py_core::perceptron::separation::{
    Example, Hyperplane, Problem, Verdict, hulls, relaxation,
};
use statrs_py_core::perceptron::{
    Estimate, Examples, Limits, Model, Outcome, Report, Rule, Settings, Targets, primal,
};
use statrs_py_core::random::{Generator, Seed};
use statrs_py_core::{Context, Result};

use crate::allocator::fail_each_allocation;
use crate::{SparseCopy, dense};

/// Whole numbers from −9 to 9, so that sums are exact and many scores are 0.
fn table(n_rows: usize, n_cols: usize) -> Array2<f64> {
    let mut generator = Generator::new(Seed([5, 6, 7, 8]), 0);
    Array2::from_shape_simple_fn((n_rows, n_cols), || generator.below(19) as f64 - 9.0)
}

fn random_labels(n_rows: usize, n_classes: u64) -> Vec<i32> {
    let mut generator = Generator::new(Seed([9, 8, 7, 6]), 0);
    (0..n_rows).map(|_| generator.below(n_classes) as i32).collect()
}

/// The side of the hyperplane `Σ x = 1/2`.
fn planted_labels(x: &Array2<f64>) -> Vec<i32> {
    x.rows().into_iter().map(|row| i32::from(row.sum() > 0.5)).collect()
}

struct Fit {
    coef: Array2<f64>,
    intercept: Array1<f64>,
    reports: Vec<Report>,
}

/// Takes the rows as they lie.
fn fit(x: Matrix, labels: &[i32], n_outputs: usize, max_epochs: Option<usize>) -> Fit {
    try_fit(&Context::new(2), x, labels, n_outputs, max_epochs).unwrap()
}

fn try_fit(
    context: &Context,
    x: Matrix,
    labels: &[i32],
    n_outputs: usize,
    max_epochs: Option<usize>,
) -> Result<Fit> {
    let targets = Targets { labels, weights: None, class_weights: &vec![[1.0; 2]; n_outputs] };
    let rule = Rule { rate: 1.0, l1: 0.0, l2: 0.0, fit_intercept: true, descent: None };
    let settings = Settings { rule, limits: Limits { max_epochs, plateau: None }, seed: None };
    let (mut coef, mut intercept) =
        (zeros_array((n_outputs, x.n_cols()))?, Array1::zeros(n_outputs));
    let model = Model { coef: coef.view_mut(), intercept: intercept.view_mut() };
    let examples = Examples { x, targets, split: None };
    let reports = primal::fit(context, examples, settings, Estimate { start: None, model }, None)?;
    Ok(Fit { coef, intercept, reports })
}

/// The last and the averaged weights, each followed by its intercept.
fn textbook(x: &Array2<f64>, labels: &[i32], positive: i32, epochs: usize) -> [Vec<f64>; 2] {
    let (mut last, mut mean) = (vec![0.0; x.ncols() + 1], vec![0.0; x.ncols() + 1]);
    for index in (0..x.nrows()).cycle().take(epochs * x.nrows()) {
        let y = if labels[index] == positive { 1.0 } else { -1.0 };
        let row = || x.row(index).into_iter().chain([&1.0]);
        if y * row().zip(&last).map(|(x, w)| x * w).sum::<f64>() <= 0.0 {
            last.iter_mut().zip(row()).for_each(|(w, x)| *w += y * x);
        }
        mean.iter_mut().zip(&last).for_each(|(mean, w)| *mean += w / (epochs * x.nrows()) as f64);
    }
    [last, mean]
}

fn with_intercept(fit: &Fit, output: usize) -> Vec<f64> {
    fit.coef.row(output).iter().copied().chain([fit.intercept[output]]).collect()
}

/// Many batches, so that threads take turns; and a lone output that errs enough to go in blocks.
#[test]
fn the_rule_has_the_bits_of_the_textbook_loop() {
    let x = table(9001, 7);
    for (n_classes, n_outputs) in [(2, 1), (9, 9)] {
        let labels = random_labels(x.nrows(), n_classes);
        for matrix in [dense(&x), SparseCopy::new(&x).matrix()] {
            let fit = fit(matrix, &labels, n_outputs, Some(2));
            for output in 0..n_outputs {
                let positive = if n_outputs == 1 { 1 } else { output as i32 };
                assert_eq!(with_intercept(&fit, output), textbook(&x, &labels, positive, 2)[0]);
            }
        }
    }
}

#[test]
fn overlapping_classes_get_the_averaged_weights() {
    let (x, labels) = (table(3000, 5), random_labels(3000, 5));
    for matrix in [dense(&x), SparseCopy::new(&x).matrix()] {
        let fit = fit(matrix, &labels, 5, None);
        for (output, report) in fit.reports.iter().enumerate() {
            assert_eq!(report.outcome, Outcome::Overlapping);
            let [_, mean] = textbook(&x, &labels, output as i32, report.epochs);
            let found = with_intercept(&fit, output);
            assert!(found.iter().zip(mean).all(|(a, b)| (a - b).abs() < 1e-8));
        }
    }
}

#[test]
fn empty_columns_change_nothing() {
    let (x, labels) = (table(200, 6), random_labels(200, 3));
    let mut hashed = SparseCopy::new(&x);
    hashed.columns.iter_mut().for_each(|column| *column *= 20_011);
    hashed.n_cols = 6 * 20_011;
    let (narrow, wide) =
        (fit(dense(&x), &labels, 3, Some(3)), fit(hashed.matrix(), &labels, 3, Some(3)));
    assert_eq!(wide.coef.slice(ndarray::s![.., ..;20_011]), narrow.coef);
    assert_eq!(wide.coef.mapv(f64::abs).sum(), narrow.coef.mapv(f64::abs).sum());
}

#[test]
fn an_offset_does_not_stop_a_separation() {
    let (x, labels) = (table(300, 4) + 1e9, planted_labels(&table(300, 4)));
    let fit = fit(dense(&x), &labels, 1, None);
    assert_eq!(fit.reports[0].outcome, Outcome::Separated);
    let plane = Hyperplane { weights: fit.coef.row(0).to_vec(), intercept: fit.intercept[0] };
    assert_separates(Verdict::Separable(plane), &x, &labels);
}

#[test]
fn a_refused_allocation_is_an_error() {
    let (tall, wide) = (table(5000, 3) + 1e3, table(40, 2100));
    let mut hashed = SparseCopy::new(&wide);
    hashed.n_cols = 1 << 18;
    for x in [dense(&tall), hashed.matrix()] {
        let labels = random_labels(x.n_rows(), 2);
        fail_each_allocation(|| try_fit(&Context::new(1), x, &labels, 1, None));
    }
}

fn assert_separates(verdict: Verdict, x: &Array2<f64>, labels: &[i32]) {
    let Verdict::Separable(plane) = verdict else { panic!("{verdict:?}") };
    let scores = x.dot(&Array1::from(plane.weights)) + plane.intercept;
    assert_eq!(scores.mapv(|score| i32::from(score > 0.0)).to_vec(), labels);
}

/// The verdicts of the hulls and of relaxation, and whether a row is in both classes.
fn verdicts(x: Matrix, labels: &[i32]) -> (Verdict, Verdict, bool) {
    let examples: Vec<_> =
        (0..).zip(labels).map(|(row, &y)| Example { row, sign: 2.0 * y as f32 - 1.0 }).collect();
    let problem = Problem { x, standardiser: None, examples: &examples, fit_intercept: true };
    let weights = (0..x.n_cols()).map(|column| 1.0 + (column as f64).sin()).collect();
    let (context, start) = (Context::new(2), Hyperplane { weights, intercept: 0.0 });
    let margins = problem.margins(&context, &start, &examples).unwrap();
    let has_duplicate = problem.has_duplicate(&margins).unwrap();
    let relaxed = relaxation::seek(&context, problem, start, margins).unwrap().verdict;
    (hulls::decide(&context, problem, 1.0).unwrap(), relaxed, has_duplicate)
}

#[test]
fn both_methods_find_a_planted_hyperplane() {
    let x = table(600, 43);
    let labels = planted_labels(&x);
    let found = verdicts(dense(&x), &labels);
    assert_eq!(found, verdicts(SparseCopy::new(&x).matrix(), &labels));
    assert_separates(found.0, &x, &labels);
    assert_separates(found.1, &x, &labels);
}

#[test]
fn a_planted_overlap_is_proven_by_the_hulls() {
    let mut x = table(600, 43);
    let mut labels = planted_labels(&x);
    // Between two rows of one class lies a row of the other; and then on one of them.
    let other = (2..600).find(|&row| labels[row] == labels[1]).unwrap();
    labels[0] = 1 - labels[1];
    for (share, is_duplicate) in [(0.5, false), (1.0, true)] {
        let between = share * &x.row(1) + (1.0 - share) * &x.row(other);
        x.row_mut(0).assign(&between);
        let expected = (Verdict::Overlapping, Verdict::Unknown, is_duplicate);
        assert_eq!(verdicts(dense(&x), &labels), expected);
    }
}
