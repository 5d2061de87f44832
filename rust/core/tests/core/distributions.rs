use std::f64::consts::PI;

use ndarray::{Array2, Axis, array};
use statrs_py_core::Context;
use statrs_py_core::distributions::{
    Continuous, Discrete, Law, Parameter, evaluate, sample_continuous, sample_dirichlet,
    sample_discrete, sample_multinomial, sample_normal_vectors,
};
use statrs_py_core::linalg::PivotedCholesky;
use statrs_py_core::random::Seed;

const SEED: Seed = Seed([1, 2, 3, 4]);
const DRAWS: usize = 100_000;

fn constants(values: &[f64]) -> Vec<Parameter<'_, f64>> {
    values.iter().map(Parameter::constant).collect()
}

fn values_of(law: Law, function: &str, parameters: &[f64], points: &[f64]) -> Vec<f64> {
    let (function, mut out) = (function.parse().unwrap(), points.to_vec());
    evaluate(&Context::new(2), law, function, &constants(parameters), points, &mut out).unwrap();
    out
}

/// Kolmogorov's test at a level of about 1e-5, which is cautious for a discrete law.
fn assert_follows(mut draws: Vec<f64>, cdf: impl Fn(f64) -> f64) {
    draws.sort_by(f64::total_cmp);
    for &x in draws.iter().step_by(101) {
        let share = draws.partition_point(|&draw| draw <= x) as f64 / draws.len() as f64;
        assert!((share - cdf(x)).abs() < 2.5 / (draws.len() as f64).sqrt(), "at {x}");
    }
}

#[test]
fn draws_tails_and_quantiles_match_closed_forms() {
    let check = |law, parameters: &[f64], cdf: fn(f64) -> f64| {
        let mut draws = vec![0.0; DRAWS];
        sample_continuous(&Context::new(2), law, &constants(parameters), SEED, &mut draws).unwrap();
        assert_follows(draws, cdf);
        let levels = [1e-6, 0.1, 0.5, 0.99];
        let points = values_of(Law::Continuous(law), "ppf", parameters, &levels);
        let tails = values_of(Law::Continuous(law), "cdf", parameters, &points);
        for i in 0..levels.len() {
            assert!((cdf(points[i]) - levels[i]).abs() < 1e-12, "{law:?}");
            assert!((tails[i] - levels[i]).abs() < 1e-12, "{law:?}");
        }
    };
    check(Continuous::Normal, &[1.0, 2.0], |x| libm::erfc((1.0 - x) / 8f64.sqrt()) / 2.0);
    check(Continuous::Gamma, &[0.5, 1.0], |x| libm::erf(x.sqrt()));
    check(Continuous::Gamma, &[2.0, 1.0], |x| 1.0 - (1.0 + x) * (-x).exp());
    check(Continuous::Beta, &[0.5, 0.5], |x| 2.0 / PI * x.sqrt().asin());
    check(Continuous::StudentT, &[2.0, 0.0, 1.0], |x| 0.5 + x / (2.0 * (2.0 + x * x).sqrt()));
    check(Continuous::InverseGamma, &[1.0, 2.0], |x| (-2.0 / x).exp());
    check(Continuous::F, &[2.0, 2.0], |x| x / (1.0 + x));
    check(Continuous::Pareto, &[2.0, 3.0], |x| 1.0 - 9.0 / (x * x));
    check(Continuous::GeneralizedExtremeValue, &[-1.0, 2.0, 2.0], |x| (-2.0 / x).exp());
    check(Continuous::VonMises, &[1.0, 0.0], |x| 0.5 + (x - 1.0) / (2.0 * PI));
    check(Continuous::TruncatedNormal, &[0.0, 1.0, 5.0, f64::INFINITY], |x| {
        1.0 - libm::erfc(x / 2f64.sqrt()) / libm::erfc(5.0 / 2f64.sqrt())
    });
}

fn poisson_cdf(mean: f64, count: f64) -> f64 {
    let mass = |k: f64| (k * mean.ln() - mean - libm::lgamma(k + 1.0)).exp();
    (0..=count as u32).map(|k| mass(k.into())).sum()
}

/// One mean is drawn from a table. An array of them is searched, or else expanded.
#[test]
fn each_way_to_a_poisson_count_follows_the_law() {
    for mean in [3.0, 40.0, 900.0] {
        let means = [mean; 2];
        for parameter in
            [Parameter::constant(&mean), Parameter::new(&means, 1, (0.0, 1e3)).unwrap()]
        {
            let mut draws = vec![0; DRAWS];
            sample_discrete(&Context::new(2), Discrete::Poisson, &[parameter], SEED, &mut draws)
                .unwrap();
            assert_follows(draws.iter().map(|&k| k as f64).collect(), |k| poisson_cdf(mean, k));
        }
    }
}

#[test]
fn a_table_of_tails_has_the_bits_of_single_values() {
    let law = Law::Discrete(Discrete::Poisson);
    let counts: Vec<f64> = (0..1000).map(|i| f64::from(i % 60)).collect();
    for (&count, tail) in counts.iter().zip(values_of(law, "cdf", &[25.0], &counts)) {
        assert_eq!([tail], *values_of(law, "cdf", &[25.0], &[count]));
        assert!((tail / poisson_cdf(25.0, count) - 1.0).abs() < 1e-12);
    }
}

#[test]
fn shares_and_counts_have_their_means() {
    let (context, shares) = (Context::new(2), array![0.3, 0.0, 0.7]);
    let assert_mean = |draws: Array2<f64>| {
        assert!(draws.column(1).iter().all(|&x| x == 0.0));
        assert!((draws.mean_axis(Axis(0)).unwrap() - &shares).abs().sum() < 0.01);
    };
    let (p, mut draws) = (shares.as_slice().unwrap(), Array2::zeros((DRAWS, 3)));
    let alpha = Parameter::new(p, 1, (0.0, 1.0)).unwrap();
    sample_dirichlet(&context, alpha, 3, SEED, draws.as_slice_mut().unwrap()).unwrap();
    assert_mean(draws);
    // Few trials are drawn one by one, and many as binomials.
    for trials in [4, 400] {
        let (n, law, mut counts) =
            (Parameter::constant(&trials), Parameter::constant(&0), Array2::zeros((DRAWS, 3)));
        sample_multinomial(&context, n, p, 3, law, SEED, counts.as_slice_mut().unwrap()).unwrap();
        assert_mean(counts.mapv(|count| count as f64 / trials as f64));
    }
}

#[test]
fn normal_vectors_have_a_singular_covariance() {
    let context = Context::new(2);
    let loadings =
        Array2::from_shape_fn((14, 11), |(i, j)| ((i * i * (j + 1) + j) as f64).sin() / 3.0);
    let covariance = loadings.dot(&loadings.t());
    let PivotedCholesky { factor, order, rank } =
        PivotedCholesky::new(&context, covariance.view(), 1e-12).unwrap();
    assert_eq!(rank, 11);
    assert!((factor.dot(&factor.t()) - &covariance).iter().all(|error| error.abs() < 1e-11));

    let order: Vec<i64> = order.iter().map(|&row| row as i64).collect();
    let mut draws = Array2::zeros((DRAWS, 14));
    let (factor, out) = (factor.as_slice().unwrap(), draws.as_slice_mut().unwrap());
    sample_normal_vectors(&context, &[0.0; 14], factor, &order, SEED, out).unwrap();
    let found = draws.t().dot(&draws) / DRAWS as f64;
    assert!((found - covariance).iter().all(|error| error.abs() < 0.02));
}
