//! Each route of the solver, judged by the optimality conditions on a Gram matrix from the definition.

use ndarray::{Array1, Array2};
use statrs_py_core::data::Matrix;
use statrs_py_core::kernels::{KernelData, Source, VectorKernel};
use statrs_py_core::random::{Generator, Seed};
use statrs_py_core::svm::{
    self, Calibration, Classifier, Examples, Settings, Sigmoids, Status, Tube,
};
use statrs_py_core::{Context, Result};

use crate::allocator::fail_each_allocation;
use crate::kernels::definition;
use crate::{SparseCopy, dense};

const DEFAULT: Settings =
    Settings { tol: 1e-3, shrinking: true, cache_bytes: 200 << 20, max_steps: None };
const GAUSSIAN: VectorKernel = VectorKernel::Gaussian { gamma: 1.0 };

/// Two classes that overlap along the first column.
fn problem(n_rows: usize) -> (Array2<f64>, Vec<i32>) {
    let mut generator = Generator::new(Seed([5, 6, 7, 8]), 0);
    let x = Array2::from_shape_fn((n_rows, 3), |_| 2.0 * generator.uniform() - 1.0);
    let classes = x.column(0).iter().map(|x| i32::from(x + 0.5 < generator.uniform())).collect();
    (x, classes)
}

fn classify(
    kernel: VectorKernel,
    x: Matrix,
    classes: &[i32],
    c: f64,
    settings: Settings,
) -> Result<Classifier> {
    let (context, bounds) = (Context::new(1), vec![c; classes.len()]);
    let source = Source::new(&context, KernelData::Vectors(kernel, x), true)?;
    svm::classify(
        &context,
        &source,
        settings,
        Examples { n_classes: 2, classes, bounds: &bounds, nu: None },
        None,
    )
}

/// The furthest that any row's margin is from what its multiplier requires.
fn violation(model: &Classifier, classes: &[i32], c: f64, function: impl Fn(usize) -> f64) -> f64 {
    assert_eq!(model.reports[0].status, Status::Optimal);
    let mut sizes = vec![0.0; classes.len()];
    for (&row, beta) in model.support.iter().zip(&model.coefficients) {
        sizes[row as usize] = beta * f64::from(1 - 2 * classes[row as usize]);
    }
    assert!(sizes.iter().all(|size| (0.0..=c).contains(size)));
    assert!(model.coefficients.iter().sum::<f64>().abs() <= 1e-12 * sizes.iter().sum::<f64>());
    let miss = |row: usize| {
        let excess = f64::from(1 - 2 * classes[row]) * (function(row) + model.intercepts[0]) - 1.0;
        let too_far = if sizes[row] > 0.0 { excess } else { 0.0 };
        let too_near = if sizes[row] < c { -excess } else { 0.0 };
        too_far.max(too_near)
    };
    (0..classes.len()).map(miss).fold(0.0, f64::max)
}

fn expansion(
    kernel: VectorKernel,
    x: &Array2<f64>,
    support: &[u32],
    beta: &[f64],
    row: usize,
) -> f64 {
    let terms = support.iter().zip(beta);
    terms.map(|(&j, beta)| beta * definition(kernel, x.row(j as usize), x.row(row))).sum()
}

#[test]
fn every_route_of_the_decomposition_reaches_the_optimum() {
    let (x, classes) = problem(1500);
    for (route, kernel, c, settings) in [
        ("single precision", GAUSSIAN, 1.0, DEFAULT),
        ("double precision", GAUSSIAN, 1.0, Settings { tol: 1e-10, ..DEFAULT }),
        ("no shrinking", GAUSSIAN, 1.0, Settings { shrinking: false, ..DEFAULT }),
        ("a full cache", GAUSSIAN, 100.0, Settings { cache_bytes: 0, ..DEFAULT }),
        ("the active set", VectorKernel::Linear, 1e7, DEFAULT),
    ] {
        let model = classify(kernel, dense(&x), &classes, c, settings).unwrap();
        let function = |row| expansion(kernel, &x, &model.support, &model.coefficients, row);
        assert!(violation(&model, &classes, c, function) <= settings.tol, "{route}");
        assert!(model.solved_weights.is_empty(), "{route}");
    }
}

#[test]
fn the_proximal_method_solves_for_the_weight_of_a_wide_column() {
    let (mut x, overlapping) = problem(400);
    let separable: Vec<i32> = x.column(1).iter().map(|&x| i32::from(x > 0.0)).collect();
    x.column_mut(0).mapv_inplace(|x| 1.7e12 + 3e10 * x);
    let sparse = SparseCopy::new(&x);
    for (classes, c) in [(&overlapping, 1.0), (&separable, f64::INFINITY)] {
        for matrix in [dense(&x), sparse.matrix()] {
            let model = classify(VectorKernel::Linear, matrix, classes, c, DEFAULT).unwrap();
            let (mut weights, mut sizes) = (Array1::<f64>::zeros(3), Array1::<f64>::zeros(3));
            for (&row, &beta) in model.support.iter().zip(&model.coefficients) {
                weights.scaled_add(beta, &x.row(row as usize));
                sizes.scaled_add(beta.abs(), &x.row(row as usize).mapv(f64::abs));
            }
            assert_eq!(model.solved_weights[0].column, 0);
            let length = weights[1].hypot(weights[2]);
            for solved in &model.solved_weights {
                let column = solved.column as usize;
                let slack = 1e-14 * sizes[column] + 1e-5 * length;
                assert!((weights[column] - solved.value).abs() <= slack);
                weights[column] = solved.value;
            }
            assert!(violation(&model, classes, c, |row| x.row(row).dot(&weights)) <= 1e-3);
        }
    }
    assert!(
        classify(VectorKernel::Linear, dense(&x), &overlapping, f64::INFINITY, DEFAULT).is_err()
    );
}

#[test]
fn regression_keeps_within_its_tube_in_any_unit() {
    let (context, (x, _)) = (Context::new(1), problem(200));
    let source = Source::new(&context, KernelData::Vectors(GAUSSIAN, dense(&x)), true).unwrap();
    for unit in [1e-30, 1.0, 1e30] {
        let targets: Vec<f64> = x.column(0).iter().map(|x| unit * (3.0 * x).sin()).collect();
        let bounds = [1e3 * unit; 200];
        let model =
            svm::regress(&context, &source, DEFAULT, &targets, &bounds, Tube::Epsilon(0.05 * unit))
                .unwrap();
        let error = |row: usize| {
            let sum = expansion(GAUSSIAN, &x, &model.support, &model.coefficients, row);
            (sum + model.intercept - targets[row]).abs() / unit
        };
        assert!((0..200).all(|row| error(row) < 0.052));
        assert!(model.support.iter().all(|&row| error(row as usize) > 0.048));
    }
}

#[test]
fn one_class_with_a_tiny_nu_has_its_support_on_the_boundary() {
    let (context, (x, _)) = (Context::new(1), problem(200));
    let source = Source::new(&context, KernelData::Vectors(GAUSSIAN, dense(&x)), false).unwrap();
    let model = svm::enclose(&context, &source, DEFAULT, &[1.0; 200], 1e-9).unwrap();
    let level =
        |row| -expansion(GAUSSIAN, &x, &model.support, &model.coefficients, row) / model.intercept;
    assert!((0..200).all(|row| level(row) >= 1.0 - 1e-5));
    assert!(model.support.iter().all(|&row| level(row as usize) < 1.01));
}

#[test]
fn coupling_recovers_consistent_probabilities_of_the_classes_with_weight() {
    let truth: [f64; 4] = [0.5, 0.0, 0.2, 0.3];
    let pairs = (0..4).flat_map(|a| (a + 1..4).map(move |b| (a, b)));
    let log_odds: Vec<f64> =
        pairs.map(|(a, b)| (truth[a] / truth[b]).ln().clamp(-1.0, 1.0)).collect();
    let sigmoids = Sigmoids::new(&truth.map(|p| p > 0.0), &[-1.0; 6], &[0.0; 6]).unwrap();
    let mut found = [1.0; 4];
    sigmoids.probabilities(&log_odds, &mut found).unwrap();
    assert_eq!(found[1], 0.0);
    assert!(found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 1e-12));
}

#[test]
fn a_refused_allocation_is_an_error() {
    let (mut x, classes) = problem(2100);
    x.column_mut(2).mapv_inplace(|x| 1e8 * x);
    let (context, ones) = (Context::new(1), vec![1.0; 2100]);
    // A few steps reach every stage, and each refusal runs the fit again.
    let settings = Settings { max_steps: Some(30), ..DEFAULT };
    let examples = Examples { n_classes: 2, classes: &classes, bounds: &ones, nu: None };
    let calibration = Calibration { weights: &ones, seed: Seed([0; 4]) };
    for (kernel, calibration) in
        [(VectorKernel::Gaussian { gamma: 1e-16 }, Some(calibration)), (VectorKernel::Linear, None)]
    {
        fail_each_allocation(|| {
            let source = Source::new(&context, KernelData::Vectors(kernel, dense(&x)), true)?;
            svm::classify(&context, &source, settings, examples, calibration)
        });
    }
}
