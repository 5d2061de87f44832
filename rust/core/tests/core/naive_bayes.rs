//! Naive Bayes against sums written out cell by cell.

use std::f64::consts::TAU;

use ndarray::{Array2, Axis};
use statrs_py_core::Context;
use statrs_py_core::data::sparse_table::Indices;
use statrs_py_core::data::{Cells, SparseTable, Table};
use statrs_py_core::naive_bayes::{
    Features, Labels, Levels, MOST_LEVELS, NumberSummary, Reading, Slots, Term, count_slots,
    predict, sum_features,
};
use statrs_py_core::prediction::answer::Answer;

use crate::SparseCopy;
use crate::allocator::fail_each_allocation;

const N_CLASSES: usize = 3;

/// Column `j` holds whole numbers below `2ʲ`, in a scrambled order.
fn counts(n_rows: usize) -> Array2<f64> {
    Array2::from_shape_fn((n_rows, 9), |(i, j)| ((i * 7919 + j) % 1009 % (1 << j)) as f64)
}

fn classes_and_weights(n_rows: usize) -> (Vec<i32>, Vec<f64>) {
    (0..n_rows).map(|i| ((i % N_CLASSES) as i32, (i % 5) as f64)).unzip()
}

fn table(x: &Array2<f64>) -> Table<'_> {
    Table::from_rows(Cells::F64(x.as_slice().unwrap()), x.nrows(), x.ncols()).unwrap()
}

/// The same cells as a dense and as a sparse table.
fn storages<'a>(x: &'a Array2<f64>, copy: &'a SparseCopy) -> [Features<'a>; 2] {
    let (offsets, columns) = (Indices::Wide(&copy.offsets), Indices::Narrow(&copy.columns));
    let sparse = SparseTable::new(offsets, columns, Cells::F64(&copy.values), x.dim().into());
    [Features::Dense(table(x)), Features::Sparse(sparse.unwrap())]
}

/// `Σ w term(x)` for each class and column, on the rows of [`classes_and_weights`].
fn class_sums(x: &Array2<f64>, term: impl Fn(f64) -> f64) -> Array2<f64> {
    let (codes, weights) = classes_and_weights(x.nrows());
    let mut sums = Array2::zeros((N_CLASSES, x.ncols()));
    for ((i, j), &value) in x.indexed_iter().filter(|(_, value)| !value.is_nan()) {
        sums[[codes[i] as usize, j]] += weights[i] * term(value);
    }
    sums
}

fn assert_scores(term: Term, x: &Array2<f64>, of_cell: impl Fn(usize, usize, f64) -> f64) {
    let mut scores = Array2::zeros((x.nrows(), N_CLASSES));
    let answer = Answer::Scores(scores.as_slice_mut().unwrap());
    assert!(predict(&Context::new(2), &[0.5; N_CLASSES], &[term], answer).unwrap());
    for ((i, class), found) in scores.indexed_iter() {
        let cells = x.row(i).into_iter().enumerate().map(|(j, &x)| of_cell(class, j, x));
        let expected = 0.5 + cells.sum::<f64>();
        assert!((found - expected).abs() <= 1e-12 * expected.abs().max(1.0), "row {i}");
    }
}

fn parameters(n_cols: usize) -> Array2<f64> {
    Array2::from_shape_fn((N_CLASSES, n_cols), |(class, j)| 0.3 + (class * 5 + j) as f64 / 7.0)
}

#[test]
fn moments_and_steps_with_and_without_missing_cells() {
    for (n_rows, reading) in [(9000, Reading::Number), (30_001, Reading::NumberOrMissing)] {
        let mut x = counts(n_rows) * 0.25;
        if reading == Reading::NumberOrMissing {
            x.iter_mut().step_by(11).for_each(|cell| *cell = f64::NAN);
        }
        // A row without weight adds no level.
        x.row_mut(5).fill(0.01);
        let (codes, weights) = classes_and_weights(n_rows);
        let labels = Labels::new(&codes, Some(&weights), N_CLASSES).unwrap();
        let found = NumberSummary::new(&Context::new(2), &table(&x), reading, labels).unwrap();
        let [totals, firsts, seconds] = [0, 1, 2].map(|power| class_sums(&x, |x| x.powi(power)));
        for (at, moments) in found.moments.indexed_iter() {
            let mean = firsts[at] / totals[at];
            assert_eq!(moments.weight, totals[at]);
            assert!((moments.mean - mean).abs() < 1e-11);
            assert!((moments.sd.powi(2) - (seconds[at] / totals[at] - mean * mean)).abs() < 1e-9);
        }
        let steps = found.levels.steps(&[0.0; 9]).unwrap();
        assert_eq!(steps, [0.0, 0.25, 0.25, 0.25, 0.25, 0.25, 0.25, 0.0, 0.0]);
    }
}

#[test]
fn merged_levels_have_the_least_gap_until_they_are_too_many() {
    let spaced = |first: f64, count: usize| {
        let values: Vec<f64> = (0..count).map(|i| first + 10.0 * i as f64).collect();
        Levels::new(values.leak(), &[count as u8]).unwrap()
    };
    let step =
        |other| spaced(0.0, MOST_LEVELS - 1).merge(&other).unwrap().steps(&[0.0]).unwrap()[0];
    assert_eq!(step(spaced(-0.0, 5)), 10.0);
    assert_eq!(step(spaced(13.0, 1)), 3.0);
    assert_eq!(step(spaced(13.0, 2)), 0.0);
    assert!(Levels::new(&[1.0], &[2]).is_err());
}

#[test]
fn a_short_table_has_its_exact_step_where_that_matters() {
    let x = ndarray::array![[0.0], [7.0], [0.0], [f64::NAN], [0.0], [2.0], [0.0], [6.0], [6.5]];
    let weights = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0];
    let labels = Labels::new(&[0, 1, 0, 1, 0, 1, 0, 1, 1], Some(&weights), 2).unwrap();
    let found = NumberSummary::new(&Context::new(1), &table(&x), Reading::NumberOrMissing, labels);
    assert_eq!(found.unwrap().steps().unwrap(), [1.0]);
}

#[test]
fn a_summary_reports_each_allocation_that_fails() {
    for n_rows in [9, 130] {
        let x = Array2::from_shape_fn((n_rows, 3000), |(i, j)| (i % 3 + j) as f64);
        let (codes, _) = classes_and_weights(n_rows);
        let labels = Labels::new(&codes, None, N_CLASSES).unwrap();
        fail_each_allocation(|| {
            NumberSummary::new(&Context::new(1), &table(&x), Reading::Number, labels)?.steps()
        });
    }
}

#[test]
fn column_sums_of_dense_and_sparse_rows() {
    let (x, (codes, weights)) = (counts(20_000), classes_and_weights(20_000));
    let (copy, labels) = (SparseCopy::new(&x), Labels::new(&codes, Some(&weights), 3).unwrap());
    let present = class_sums(&x, |x| f64::from(x > 2.0));
    for (reading, sums) in [(Reading::Count, class_sums(&x, |x| x)), (Reading::Above(2.0), present)]
    {
        for features in storages(&x, &copy) {
            let mut found = vec![f64::NAN; sums.len()];
            sum_features(&Context::new(2), &features, reading, labels, &mut found).unwrap();
            assert_eq!(found, sums.as_slice().unwrap());
        }
    }
}

#[test]
fn linear_scores_from_packed_and_picked_weights() {
    // One sparse row has too few entries to repay packing all the weights.
    for x in [counts(1), counts(700)] {
        let (copy, weights) = (SparseCopy::new(&x), parameters(x.ncols()));
        for features in storages(&x, &copy) {
            let term = Term::Linear { features, reading: Reading::Number, weights: weights.view() };
            assert_scores(term, &x, |class, j, x| x * weights[[class, j]]);
        }
    }
}

#[test]
fn gaussian_scores_leave_out_missing_cells() {
    let (mut x, means, variances) = (counts(77), parameters(9), parameters(9) * 3.0);
    for reading in [Reading::Number, Reading::NumberOrMissing] {
        let term = Term::Gaussian {
            table: table(&x),
            reading,
            means: means.view(),
            variances: variances.view(),
        };
        assert_scores(term, &x, |class, j, x| {
            let (gap, variance) = (x - means[[class, j]], variances[[class, j]]);
            if x.is_nan() { 0.0 } else { -0.5 * (gap * gap / variance + (TAU * variance).ln()) }
        });
        x.iter_mut().step_by(4).for_each(|cell| *cell = f64::NAN);
    }
}

#[test]
fn categories_outside_their_range_share_a_slot_without_weight() {
    let x = counts(500).select(Axis(1), &[3, 3]).as_standard_layout().into_owned();
    let (codes, weights) = classes_and_weights(500);
    let slots = Slots::new(&[[2, 3], [0, 8]]).unwrap();
    let mut found = Array2::zeros((N_CLASSES, slots.n_slots()));
    let labels = Labels::new(&codes, Some(&weights), N_CLASSES).unwrap();
    count_slots(&Context::new(1), &table(&x), &slots, labels, found.as_slice_mut().unwrap())
        .unwrap();
    assert_eq!(found.column(1), class_sums(&x, |x| f64::from(x == 3.0)).column(0));
    assert_eq!(found.column(3), class_sums(&x, |x| f64::from(!(2.0..5.0).contains(&x))).column(0));

    let (columns, logs) = ([0, 1, 2, -1, 3, 4, 5, 6, 7, 8, 9, 10, -1], parameters(11));
    let term =
        Term::Categorical { table: table(&x), slots, columns: &columns, weights: logs.view() };
    assert_scores(term, &x, |class, j, x| match (j, x as usize) {
        (0, value @ 2..5) => logs[[class, value - 2]],
        (0, _) => 0.0,
        (_, value) => logs[[class, value + 3]],
    });
}
