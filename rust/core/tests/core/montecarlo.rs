use ndarray::Array2;
use statrs_py_core::Context;
use statrs_py_core::montecarlo::{
    Moments, describe_columns, extreme_indices, pareto_shape, sobol_points,
};
use statrs_py_core::random::{Generator, Seed};

const SEED: Seed = Seed([1, 2, 3, 4]);

/// Skewed whole numbers, to which an offset adds exactly.
fn counts(rows: usize, width: usize) -> Array2<f64> {
    let mut generator = Generator::new(SEED, 0);
    Array2::from_shape_simple_fn((rows, width), || (9.0 * generator.exponential()).floor())
}

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-10 * expected.abs(), "{found} is not {expected}");
}

#[test]
fn columns_have_their_two_pass_moments_at_any_offset() {
    for (rows, width) in [(10_001, 1), (1100, 70)] {
        let table = counts(rows, width);
        let columns = describe_columns(&Context::new(3), (&table + 1e14).view()).unwrap();
        for (column, values) in columns.iter().zip(table.columns()) {
            let deviations = (&values - values.mean().unwrap()) / column.scale();
            assert_close(column.pivot - 1e14 + column.offset, values.mean().unwrap());
            assert_close(column.squares, deviations.powi(2).sum());
            assert_close(column.cubes, deviations.powi(3).sum());
            assert_eq!(column.most - 1e14, values.fold(0.0, |most, x| x.max(most)));
        }
    }
}

#[test]
fn merged_moments_have_the_covariances_of_the_whole() {
    let mut series = counts(3, 9000);
    series.row_mut(1).indexed_iter_mut().for_each(|(i, x)| *x += i as f64);
    let part = |range: std::ops::Range<usize>| {
        let rows = series.as_slice().unwrap().chunks(9000).map(|row| &row[range.clone()]);
        let mut moments = Moments::default();
        moments.add(&Context::new(2), &rows.collect::<Vec<_>>()).unwrap();
        moments
    };
    let whole = part(0..7).merged(&part(7..9000)).unwrap();
    let deviations =
        |i: usize| (&series.row(i) - series.row(i).mean().unwrap()) / whole.columns[i].scale();
    for ((i, j), &product) in whole.products.indexed_iter() {
        assert_close(product, deviations(i).dot(&deviations(j)));
    }
    assert!(whole.merged(&Moments::default()).is_err());
}

#[test]
fn the_extremes_are_the_ends_of_the_sorted_values() {
    let values: Vec<f64> = (0..1009).map(|i| f64::from(i * 37 % 1009)).collect();
    let at_ends = |i: &usize| !(20.0..989.0).contains(&values[*i]);
    let expected: Vec<usize> = (0..1009).filter(at_ends).collect();
    assert_eq!(extreme_indices(&values, 20).unwrap(), expected);
    assert_eq!(extreme_indices(&values[..3], 20).unwrap(), [0, 1, 2]);
}

#[test]
fn the_shape_of_exact_pareto_quantiles_is_recovered() {
    for shape in [0.2, 0.9] {
        let quantile = |i| ((f64::from(i) + 0.5) / 1e5).powf(-shape);
        let values: Vec<f64> = (0..100_000).map(quantile).collect();
        assert!((pareto_shape(&values, 1000, false).unwrap() - shape).abs() < 0.02);
    }
}

#[test]
fn scrambled_points_fill_each_cell_once() {
    let directions: Vec<f64> = (1..=8).map(|k| 0.5f64.powi(k)).collect();
    let mut points = [0.0; 256];
    let (early, late) = points.split_at_mut(100);
    sobol_points(&directions, 1, SEED, 0, early).unwrap();
    sobol_points(&directions, 1, SEED, 100, late).unwrap();
    points.sort_by(f64::total_cmp);
    assert!(points.iter().map(|x| (x * 256.0) as usize).eq(0..256));
    assert!(sobol_points(&directions, 1, SEED, 1, &mut points).is_err());
}
