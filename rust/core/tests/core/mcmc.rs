use ndarray::{Array3, Axis, s};
use statrs_py_core::density::Density;
use statrs_py_core::mcmc::diagnostics::{Statistic, describe};
use statrs_py_core::mcmc::gibbs::{self, Block, Moves, Rule};
use statrs_py_core::mcmc::{Chain, Draws, Driver, Space, metropolis, nuts};
use statrs_py_core::random::{Generator, Seed};
use statrs_py_core::{Context, Result};

use crate::allocator::fail_each_allocation;

const SEED: Seed = Seed([1, 2, 3, 4]);
const CHAINS: usize = 4;

/// A log-density that also fills in its gradient.
struct Function<F>(usize, F);

impl<F: Fn(&[f64], &mut [f64]) -> f64 + Sync> Density for Function<F> {
    fn dimension(&self) -> usize {
        self.0
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn is_batched(&self) -> bool {
        false
    }

    fn evaluate(&self, points: &[f64], values: &mut [f64], gradients: &mut [f64]) -> Result<()> {
        let (mut gradients, mut unused) = (gradients.chunks_mut(self.0), vec![0.0; self.0]);
        for (point, value) in points.chunks(self.0).zip(values) {
            *value = self.1(point, gradients.next().unwrap_or(&mut unused));
        }
        Ok(())
    }
}

/// Unit variances, and a correlation of `rho` between neighbours.
fn autoregressive(d: usize, rho: f64) -> impl Density {
    Function(d, move |x: &[f64], gradient: &mut [f64]| {
        let mut total = -x[0] * x[0] / 2.0;
        gradient[0] = -x[0];
        for i in 1..d {
            let innovation = x[i] - rho * x[i - 1];
            gradient[i] = -innovation / (1.0 - rho * rho);
            gradient[i - 1] -= rho * gradient[i];
            total += innovation * gradient[i] / 2.0;
        }
        total
    })
}

fn draws_of(driver: &Driver, chains: &mut [impl Chain], d: usize) -> Result<Array3<f64>> {
    let (mut points, mut logs) = (Array3::zeros((CHAINS, 4000, d)), vec![0.0; CHAINS * 4000]);
    let (points_out, log_densities) = (points.as_slice_mut().unwrap(), &mut logs[..]);
    let mut draws = Draws { points: points_out, log_densities, diverging: &mut [], made: 0 };
    driver.sample(chains, 1, &mut draws)?;
    Ok(points)
}

fn by_metropolis(density: &dyn Density) -> (metropolis::Kernel, Array3<f64>) {
    let (context, d) = (Context::new(1), density.dimension());
    let (driver, space) = (Driver::new(&context, density, CHAINS, false), Space::unbounded(d));
    let initial = vec![0.0; CHAINS * d];
    let mut tuned = metropolis::warm_up(&driver, &space, &initial, SEED, None).unwrap();
    let mut chains = tuned.kernel.chains(&space, &mut tuned.walkers).unwrap();
    let draws = draws_of(&driver, &mut chains, d).unwrap();
    drop(chains);
    (tuned.kernel, draws)
}

fn warm_up_nuts(driver: &Driver, d: usize) -> Result<statrs_py_core::mcmc::Tuned<nuts::Kernel>> {
    let settings = nuts::Settings { target_accept: None, max_depth: 10 };
    nuts::warm_up(driver, &Space::unbounded(d), &vec![1.0; CHAINS * d], SEED, None, settings)
}

#[track_caller]
fn assert_mean_product(draws: &Array3<f64>, [i, j]: [usize; 2], expected: f64) {
    let mean = (&draws.slice(s![.., .., i]) * &draws.slice(s![.., .., j])).mean().unwrap();
    assert!((mean - expected).abs() < 0.08 * expected, "{mean} for {expected}");
}

#[test]
fn a_normal_gets_one_plain_flow() {
    let (kernel, draws) = by_metropolis(&autoregressive(5, 0.9));
    let [flow] = kernel.mixture.flows() else { panic!("there are several flows") };
    assert!(flow.parts().bends.is_empty());
    assert_mean_product(&draws, [1, 3], 0.81);
}

#[test]
fn a_skewed_parameter_gets_a_warp_and_a_banana_a_bend() {
    let (kernel, draws) = by_metropolis(&Function(1, |x: &[f64], _: &mut [f64]| x[0] - x[0].exp()));
    assert!(!kernel.mixture.flows()[0].parts().warps.is_empty());
    // That of the logarithm of an exponential variable is γ² + π²/6.
    assert_mean_product(&draws, [0, 0], 1.978);

    let banana = |x: &[f64], _: &mut [f64]| -(x[0].powi(2) + (x[1] - x[0].powi(2)).powi(2)) / 2.0;
    let (kernel, draws) = by_metropolis(&Function(2, banana));
    assert!(!kernel.mixture.flows()[0].parts().bends.is_empty());
    assert_mean_product(&draws, [1, 1], 4.0);
}

#[test]
fn a_wide_region_around_a_narrow_one_is_found_and_weighed() {
    let nested = |x: &[f64], _: &mut [f64]| {
        let half_square = x.iter().map(|x| x * x).sum::<f64>() / 2.0;
        let (wide, narrow) = (-half_square, -1e4 * half_square + 6.0 * 100f64.ln());
        wide.max(narrow) + (-(wide - narrow).abs()).exp().ln_1p()
    };
    let (kernel, draws) = by_metropolis(&Function(6, nested));
    assert!(kernel.is_complete && kernel.mixture.flows().len() > 1);
    assert_mean_product(&draws, [2, 2], 0.5);
}

#[test]
fn the_metric_of_nuts_is_dense_only_for_correlated_parameters() {
    for (d, rho, columns) in [(4, 0.9, 4), (30, 0.9, 30), (30, 0.0, 1)] {
        let (context, density) = (Context::new(1), autoregressive(d, rho));
        let (driver, space) = (Driver::new(&context, &density, CHAINS, true), Space::unbounded(d));
        let mut tuned = warm_up_nuts(&driver, d).unwrap();
        let factor = tuned.kernel.metric.factor();
        assert_eq!(factor.ncols(), columns);
        let covariance = factor.dot(&factor.t());
        assert!(rho == 0.0 || (covariance[(1, 3)] - rho * rho).abs() < 1e-6);
        let mut chains = tuned.kernel.chains(&space, &mut tuned.walkers).unwrap();
        assert_mean_product(&draws_of(&driver, &mut chains, d).unwrap(), [3, 3], 1.0);
    }
}

struct NoMoves;

impl Moves for NoMoves {
    fn draw(&self, _: usize, _: usize, _: &[f64], _: &mut [f64]) -> Result<f64> {
        unreachable!("every block is a walk")
    }

    fn mark(&self, _: usize) -> Result<()> {
        unreachable!("every block is a walk")
    }
}

#[test]
fn gibbs_brings_a_chain_in_from_far_out() {
    // Each block jumps to its own peak, which is the joint one only if they are independent.
    let (context, density, space) = (Context::new(1), autoregressive(3, 0.0), Space::unbounded(3));
    let driver = Driver::new(&context, &density, CHAINS, false);
    let blocks = [vec![0, 1], vec![2]].map(|indices| Block { indices, rule: Rule::TunedWalk });
    let walks = vec![vec![vec![1.0; 2], vec![1.0]]; CHAINS];
    let mut kernel = gibbs::Kernel { space: &space, blocks: &blocks, moves: &NoMoves, walks };
    let mut walkers = kernel.warm_up(&driver, &[1e6; 3 * CHAINS], SEED, 1000).unwrap();
    let draws = draws_of(&driver, &mut kernel.chains(&mut walkers).unwrap(), 3).unwrap();
    assert_mean_product(&draws, [0, 0], 1.0);
}

/// Chains with unit innovations, and this correlation from one draw to the next.
fn correlated_chains(length: usize, rho: f64) -> Array3<f64> {
    let mut generator = Generator::new(SEED, 0);
    let mut draws = Array3::from_shape_simple_fn((CHAINS, length, 1), || generator.normal());
    draws.accumulate_axis_inplace(Axis(1), |before, draw| *draw += rho * before);
    draws
}

#[test]
fn the_effective_size_is_that_of_an_autoregression() {
    // The second needs more lags than are computed at first.
    for rho in [0.5, 0.99] {
        let (draws, mut out) = (correlated_chains(100_000, rho), [0.0; 3]);
        let statistics = [Statistic::BulkSize, Statistic::Sd, Statistic::Rhat];
        describe(&Context::new(1), draws.view(), &statistics, &mut out).unwrap();
        let size = draws.len() as f64 * (1.0 - rho) / (1.0 + rho);
        for (found, exact) in out.into_iter().zip([size, (1.0 - rho * rho).powf(-0.5), 1.0]) {
            assert!((found / exact - 1.0).abs() < 0.15, "{found} for {exact}");
        }
    }
}

#[test]
fn running_out_of_memory_is_an_error() {
    let (context, draws) = (Context::new(1), correlated_chains(4000, 0.9));
    let statistics = [Statistic::Rhat, Statistic::BulkSize, Statistic::TailSize];
    fail_each_allocation(|| describe(&context, draws.view(), &statistics, &mut [0.0; 3]));

    let (density, space) = (autoregressive(8, 0.5), Space::unbounded(8));
    let driver = Driver::new(&context, &density, CHAINS, false);
    fail_each_allocation(|| metropolis::warm_up(&driver, &space, &[0.0; 8 * CHAINS], SEED, None));
}
