use ndarray::{Array2, array};
use statrs_py_core::linalg::vector::{add_scaled, dot};
use statrs_py_core::linalg::{Cholesky, Eigen, matrix_product};

#[test]
fn a_gram_matrix_is_factored_and_solved() {
    let x = array![[2.0, 1.0], [0.0, 2.0]];
    let gram = matrix_product(x.t(), x.view()).unwrap();
    assert_eq!(gram, array![[4.0, 2.0], [2.0, 5.0]]);
    let factor = Cholesky::new(gram).unwrap().unwrap();
    assert_eq!(factor.lower(), x.t());
    let mut b = array![8.0, 12.0];
    factor.solve(b.view_mut());
    assert_eq!(b, array![1.0, 2.0]);
    assert_eq!(factor.inverse().unwrap() * 16.0, array![[5.0, -2.0], [-2.0, 4.0]]);
    assert!((factor.log_determinant() - 16f64.ln()).abs() < 1e-15);
}

#[test]
fn a_singular_matrix_needs_its_diagonal_raised() {
    let singular = Array2::ones((2, 2));
    assert!(Cholesky::new(singular.clone()).unwrap().is_none());
    assert!(Cholesky::new(array![[1.0, 0.0], [f64::NAN, 1.0]]).unwrap().is_none());
    let raised = Cholesky::with_raised_diagonal(singular.view(), [1e-30, 3.0, 8.0]).unwrap();
    assert_eq!(raised.unwrap().lower()[[0, 0]], 2.0);
}

#[test]
fn eigenvectors_diagonalise() {
    let a = array![[2.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 2.0]];
    let Eigen { values, vectors } = Eigen::new(a.view()).unwrap().unwrap();
    let expected = array![2.0 - 2f64.sqrt(), 2.0, 2.0 + 2f64.sqrt()];
    assert!((&values - &expected).iter().all(|error| error.abs() < 1e-14));
    let errors = matrix_product(a.view(), vectors.view()).unwrap() - &vectors * &values;
    assert!(errors.iter().all(|error| error.abs() < 1e-14));
}

#[test]
fn short_and_long_vectors_agree_with_the_formula() {
    for n in 0..40 {
        let mut a: Vec<f64> = (0..n).map(f64::from).collect();
        add_scaled(&mut a, 0.5, &vec![2.0; n as usize]);
        assert_eq!(dot(&a, &a), f64::from(n * (n + 1) * (2 * n + 1) / 6));
    }
}
