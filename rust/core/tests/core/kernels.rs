//! Kernel values against their definitions.

use ndarray::{Array2, ArrayView1, array};
use statrs_py_core::Context;
use statrs_py_core::data::Matrix;
use statrs_py_core::kernels::strings::{self, StringKernel, Strings};
use statrs_py_core::kernels::{
    Expansion, Group, KernelData, Queries, Source, Support, VectorKernel, add_product,
    combine_rows, total_variance,
};
use statrs_py_core::random::{Generator, Seed};

use crate::{SparseCopy, dense};

const KERNELS: [VectorKernel; 4] = [
    VectorKernel::Linear,
    VectorKernel::Polynomial { gamma: 0.1, coef0: 1.0, degree: 5 },
    VectorKernel::Gaussian { gamma: 0.3 },
    VectorKernel::Sigmoid { gamma: 0.2, coef0: -0.5 },
];

pub fn definition(kernel: VectorKernel, x: ArrayView1<f64>, y: ArrayView1<f64>) -> f64 {
    match kernel {
        VectorKernel::Linear => x.dot(&y),
        VectorKernel::Polynomial { gamma, coef0, degree } => {
            (gamma * x.dot(&y) + coef0).powi(degree as i32)
        }
        VectorKernel::Gaussian { gamma } => (-gamma * (&x - &y).mapv(|d| d * d).sum()).exp(),
        VectorKernel::Sigmoid { gamma, coef0 } => (gamma * x.dot(&y) + coef0).tanh(),
    }
}

/// Columns from full to empty, so that there are heads, tails, lines and columns to leave out.
fn thinning_rows(n_rows: usize, n_cols: usize) -> Array2<f64> {
    let mut generator = Generator::new(Seed([1, 2, 3, 4]), 0);
    Array2::from_shape_fn((n_rows, n_cols), |(_, column)| {
        let is_stored = generator.uniform() < 0.85f64.powi(column as i32);
        f64::from(u8::from(is_stored)) * (2.0 * generator.uniform() - 0.5)
    })
}

fn outputs(model: &Expansion, x: Matrix) -> Vec<f64> {
    let mut out = vec![0.0; x.n_rows() * model.n_outputs()];
    let copy = |values: &[f64], out: &mut [f64]| {
        out.copy_from_slice(values);
        Ok(())
    };
    let intercepts = vec![0.0; model.n_outputs()];
    model.evaluate(&Context::new(2), Queries::Rows(x), &intercepts, &copy, &mut out).unwrap();
    out
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
    }
}

#[test]
fn products_and_expansions_follow_the_definitions() {
    let (context, x) = (Context::new(2), thinning_rows(90, 150));
    let (sparse, all) = (SparseCopy::new(&x), (0..90).collect::<Vec<u32>>());
    let coefficients: Vec<f64> = (0..90).map(|i| f64::from(i).sin()).collect();
    for kernel in KERNELS {
        let sum =
            |i| (0..90).map(|j| coefficients[j] * definition(kernel, x.row(i), x.row(j))).sum();
        let expected: Vec<f64> = (0..90).map(sum).collect();
        for matrix in [dense(&x), sparse.matrix()] {
            let data = || KernelData::Vectors(kernel, matrix);
            let source = Source::new(&context, data(), false).unwrap();
            let (terms, mut single, mut double) =
                ((&all[..], &coefficients[..]), [0.0; 90], [0.0; 90]);
            let gram = source.single(&context).unwrap().unwrap();
            add_product(&context, gram, &all, terms, &mut single).unwrap();
            add_product(&context, source.double(&context).unwrap(), &all, terms, &mut double)
                .unwrap();
            assert_close(&single, &expected, 1e-3);
            assert_close(&double, &expected, 1e-11);

            let line = Array2::from_shape_vec((1, 90), coefficients.clone()).unwrap();
            let groups = vec![Group { len: 90, outputs: vec![0] }];
            let model = Expansion::new(&context, Support::Data(data()), line.view(), groups, false);
            assert_close(&outputs(&model.unwrap(), matrix), &expected, 1e-11);
        }
    }
}

#[test]
fn weights_in_either_storage_apply_to_rows_in_either() {
    let x = thinning_rows(50, 150);
    for weights in [thinning_rows(1, 150), thinning_rows(11, 150)] {
        let rows = x.rows().into_iter();
        let products = rows.flat_map(|row| weights.rows().into_iter().map(move |w| w.dot(&row)));
        let expected: Vec<f64> = products.collect();
        for weights in [dense(&weights), SparseCopy::new(&weights).matrix()] {
            let model = Expansion::from_weights(&Context::new(1), weights).unwrap();
            assert_close(&outputs(&model, dense(&x)), &expected, 1e-12);
            assert_close(&outputs(&model, SparseCopy::new(&x).matrix()), &expected, 1e-12);
        }
    }
}

#[test]
fn terms_that_cancel_lose_no_digits() {
    let x = array![[1e17], [1.0], [1e17]];
    let sum = combine_rows(&Context::new(1), dense(&x), (&[0, 1, 2], &[0.1, 0.3, -0.1]), false);
    // Twice the digits of a float64 leave 16 of them beside terms of 1e16.
    assert_close(&sum.unwrap(), &[0.3], 1e-15);
}

#[test]
fn empty_columns_add_no_variance() {
    let x = thinning_rows(60, 150);
    let expected = x.var_axis(ndarray::Axis(0), 0.0).sum();
    let found = total_variance(&Context::new(1), SparseCopy::new(&x).matrix(), None).unwrap();
    assert_close(&[found], &[expected], 1e-12);
}

#[test]
fn string_kernels_count_what_two_words_share() {
    let gram = |decay: Option<f64>| {
        let mut words = Strings::default();
        for word in [b"cat", b"car"] {
            words.push(3).unwrap().copy_from_slice(&word.map(u32::from));
        }
        let (kernel, mut out) = (StringKernel::new(2, decay, false).unwrap(), [0.0; 4]);
        strings::gram(&Context::new(1), kernel, words, None, &mut out).unwrap();
        out
    };
    assert_eq!(gram(None), [2.0, 1.0, 1.0, 2.0]);
    let (shared, own) = (0.5f64.powi(4), 2.0 * 0.5f64.powi(4) + 0.5f64.powi(6));
    assert_close(&gram(Some(0.5)), &[own, shared, shared, own], 1e-15);
}
