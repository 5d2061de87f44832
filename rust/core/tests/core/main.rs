//! Tests of the core alone. The algorithms meet their NumPy twins in the Python tests.

mod allocator;
mod data;
mod distributions;
mod hmm;
mod kernels;
mod linalg;
mod linear;
mod mcmc;
mod memory;
mod montecarlo;
mod naive_bayes;
mod neighbors;
mod pairs;
mod perceptron;
mod preprocessing;
mod random;
mod runtime;
mod sampling;
mod simd;
mod svm;

use ndarray::Array2;
use statrs_py_core::Context;
use statrs_py_core::data::{Csr, Dense, Matrix};
use statrs_py_core::simd::{level_name, limit_level, supported_levels};

/// Runs `test` at each SIMD level of this processor, and requires one and the same result.
fn at_each_level<T: PartialEq + std::fmt::Debug>(test: impl Fn() -> T) -> T {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let results = supported_levels().iter().map(|level| {
        limit_level(level).unwrap();
        assert_eq!(level_name(), *level);
        test()
    });
    results
        .reduce(|lower, higher| {
            assert_eq!(lower, higher);
            higher
        })
        .unwrap()
}

fn dense(x: &Array2<f64>) -> Matrix<'_> {
    Matrix::DenseF64(Dense::new(x.view()).unwrap())
}

/// The non-zero values of a matrix, as compressed sparse rows.
struct SparseCopy {
    offsets: Vec<i64>,
    columns: Vec<i32>,
    values: Vec<f64>,
    n_cols: usize,
}

impl SparseCopy {
    fn new(x: &Array2<f64>) -> Self {
        let (mut offsets, mut columns, mut values) = (vec![0], vec![], vec![]);
        for row in x.rows() {
            for (column, &value) in row.iter().enumerate().filter(|(_, value)| **value != 0.0) {
                columns.push(column as i32);
                values.push(value);
            }
            offsets.push(values.len() as i64);
        }
        Self { offsets, columns, values, n_cols: x.ncols() }
    }

    fn matrix(&self) -> Matrix<'_> {
        let arrays = (&self.offsets[..], &self.columns[..], &self.values[..]);
        Matrix::CsrF64(Csr::new(&Context::new(1), arrays, self.n_cols).unwrap())
    }
}
