use ndarray::{Array2, Axis, array, s};
use statrs_py_core::data::{
    ColumnStatistics, Csr, Dense, Matrix, Moments, RobustStatistics, Rows, Standardiser,
    UsedColumns,
};
use statrs_py_core::{Context, invalid, with_rows};

use crate::{SparseCopy, dense};

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-12 * expected.abs(), "{found} is not {expected}");
}

/// 0, 1, 1 and 4 have mean 1.5 and standard deviation 1.5.
fn pattern(n_rows: usize, offsets_and_units: &[(f64, f64)]) -> Array2<f64> {
    Array2::from_shape_fn((n_rows, offsets_and_units.len()), |(row, column)| {
        let (offset, unit) = offsets_and_units[column];
        offset + unit * [1.0, 0.0, 1.0, 4.0][row % 4]
    })
}

#[test]
fn moments_hold_at_any_offset_in_any_units_and_any_storage() {
    let columns = [(0.0, 1.0), (1e15, 1.0), (0.0, 1e-290), (0.0, 1e290), (0.1, 0.0), (0.0, 0.0)];
    let x = pattern(40_000, &columns);
    let sparse = SparseCopy::new(&x);
    for matrix in [dense(&x), sparse.matrix()] {
        let found = ColumnStatistics::new(&Context::new(2), matrix, None).unwrap();
        assert_eq!(found.densities, array![0.75, 1.0, 0.75, 0.75, 1.0, 0.0]);
        for (j, (offset, unit)) in columns.into_iter().enumerate() {
            for moments in [found.moments(j), Moments::of(&x.column(j).to_vec())] {
                assert_close(moments.mean, offset + 1.5 * unit);
                assert_close(moments.sd, 1.5 * unit);
            }
        }
    }
}

#[test]
fn weights_are_repeats_and_parts_merge() {
    let context = Context::new(1);
    let x = array![[1e9, 7.0], [0.0, 2.0], [1.0, 2.0], [4.0, 2.0]];
    let weights = [0.0, 1.0, 2.0, 1.0];
    let whole = ColumnStatistics::new(&context, dense(&x), Some(&weights)).unwrap();
    let part = |rows: std::ops::Range<usize>| {
        let part = x.slice(s![rows.clone(), ..]).to_owned();
        ColumnStatistics::new(&context, dense(&part), Some(&weights[rows])).unwrap()
    };
    let mut merged = part(0..1);
    merged.merge(&part(1..3));
    merged.merge(&part(3..4));
    for found in [whole, merged] {
        assert_close(found.means[0], 1.5);
        assert_close(found.sds[0], 1.5);
        assert_close(found.densities[0], 0.75);
        assert_eq!(found.moments(1), Moments { weight: 4.0, mean: 2.0, sd: 0.0 });
    }
}

#[test]
fn an_outlier_does_not_move_the_robust_statistics() {
    let x = array![
        [1.0, 0.0, 5.0],
        [2.0, 0.0, 5.0],
        [1e12, 3.0, 5.0],
        [3.0, 0.0, 5.0],
        [4.0, 0.0, 5.0]
    ];
    let sparse = SparseCopy::new(&x);
    for matrix in [dense(&x), sparse.matrix()] {
        let found = RobustStatistics::new(matrix, None, 31).unwrap();
        assert_eq!(found.medians, array![3.0, 0.0, 5.0]);
        assert_eq!(found.deviations, array![2.0, 3.0, 0.0]);
    }
}

#[test]
fn the_median_of_each_column_is_found_among_any_number_of_rows() {
    for n_rows in 1..40 {
        let x = Array2::from_shape_fn((n_rows, 11), |(i, j)| ((i + j) * 41 % n_rows + j) as f64);
        let found = RobustStatistics::new(dense(&x), None, n_rows).unwrap();
        assert!(found.medians.iter().zip(n_rows / 2..).all(|(&found, own)| found == own as f64));
    }
}

#[test]
fn a_linear_function_is_the_same_in_both_units() {
    let units = Standardiser { centres: array![8.0, -1.0], factors: array![0.5, 4.0] };
    let (mut coefficients, mut intercept) = (array![3.0, 1.0], 2.0);
    let expected = 3.0 * units.apply(0, 10.0) + units.apply(1, 1.0) + 2.0;
    units.to_original(coefficients.view_mut(), &mut intercept);
    assert_eq!(coefficients.dot(&array![10.0, 1.0]) + intercept, expected);
    units.to_standard(coefficients.view_mut(), &mut intercept);
    assert_eq!((coefficients, intercept), (array![3.0, 1.0], 2.0));
}

#[test]
fn empty_columns_are_dropped() {
    let mut x = Array2::zeros((2, 1000));
    (x[[0, 63]], x[[0, 999]], x[[1, 0]], x[[1, 63]], x[[1, 64]]) = (1.0, 2.0, 3.0, 4.0, 5.0);
    let sparse = SparseCopy::new(&x);
    let used = UsedColumns::new(sparse.matrix()).unwrap().unwrap();
    assert_eq!(used.columns(), [0, 63, 64, 999]);
    for (index, row) in x.select(Axis(1), &[0, 63, 64, 999]).rows().into_iter().enumerate() {
        let mut found = [0.0; 4];
        with_rows!(used.compact(sparse.matrix()), x => x.row(index).add_scaled_to(1.0, &mut found));
        assert_eq!(row.to_vec(), found);
    }
    assert!(UsedColumns::new(Matrix::DenseF64(Dense::from_slice(&[0.0], 1))).unwrap().is_none());
}

#[test]
fn sparse_matrices_are_checked() {
    let (context, values) = (Context::new(1), [1.0, f64::NAN]);
    let csr = |offsets, columns| Csr::new(&context, (offsets, columns, &values), 3);
    assert!(csr(&[0, 3], &[0, 1]).is_err());
    assert!(csr(&[0, 2, 1], &[0, 1]).is_err());
    assert!(csr(&[0, 2], &[0, 3]).is_err());
    assert!(csr(&[0, 2], &[-1, 0]).is_err());
    assert!(!csr(&[0, 2], &[1, 1]).unwrap().is_canonical());
    assert_eq!(
        csr(&[0, 1, 1, 2], &[0, 2]).unwrap().check_finite(&context, "X"),
        Err(invalid!("X contains NaN at row 2, column 2"))
    );
}
