//! Markov chain Monte Carlo. A `tune_` function runs warm-up and returns a kernel and the chains'
//! state, as plain data; the matching `sample_` function makes draws from those.

mod kernels;
mod moves;
mod sampling;

use ndarray::{Ix2, Ix3};
use pyo3::prelude::*;
use statrs_py_core::mcmc::diagnostics::{self, Statistic};
use statrs_py_core::mcmc::sweep::{self, Walks};
use statrs_py_core::mcmc::{Driver, Space, metropolis, nuts};

use self::kernels::{MetropolisKernel, NutsKernel};
use self::moves::UserMoves;
use self::sampling::{Sampled, State, StateInput, Target, sample, state};
use crate::arrays::{Input, Input2, Output};
use crate::call::{exception, run};
use crate::seed::SeedInput;

/// The kernel, the chains' state, and the number of transitions that each has made.
type Tuned<'py, Kernel> = PyResult<(Kernel, State<'py>, usize)>;

#[pyfunction]
fn tune_metropolis<'py>(
    py: Python<'py>,
    target: Target<'py>,
    initial: Input2<'py, f64>,
    rng: SeedInput,
    warmup: Option<usize>,
) -> Tuned<'py, MetropolisKernel> {
    let (chains, initial) = (initial.shape()[0], initial.slice());
    let (kernel, walkers, steps) = target.run(py, chains, false, |driver, space| {
        metropolis::warm_up(driver, space, initial, rng.0, warmup)
    })?;
    Ok((kernel.into(), state(py, &walkers)?, steps))
}

#[pyfunction]
fn sample_metropolis<'py>(
    py: Python<'py>,
    target: Target<'py>,
    kernel: MetropolisKernel,
    state: StateInput<'py>,
    draws: usize,
    thin: usize,
) -> PyResult<Sampled<'py>> {
    let kernel = kernel.into_core(target.dimension()).map_err(exception)?;
    sample(py, &target, state, draws, false, |driver, space, walkers, draws| {
        driver.sample(&mut kernel.chains(space, walkers)?, thin, draws)
    })
}

#[pyfunction]
fn tune_nuts<'py>(
    py: Python<'py>,
    target: Target<'py>,
    initial: Input2<'py, f64>,
    rng: SeedInput,
    warmup: Option<usize>,
    target_accept: Option<f64>,
    max_depth: usize,
) -> Tuned<'py, NutsKernel> {
    let (chains, initial) = (initial.shape()[0], initial.slice());
    let (kernel, walkers, steps) = target.run(py, chains, true, |driver, space| {
        nuts::warm_up(driver, space, initial, rng.0, warmup, target_accept, max_depth)
    })?;
    Ok((kernel.into(), state(py, &walkers)?, steps))
}

#[pyfunction]
fn sample_nuts<'py>(
    py: Python<'py>,
    target: Target<'py>,
    kernel: NutsKernel,
    state: StateInput<'py>,
    draws: usize,
    thin: usize,
) -> PyResult<Sampled<'py>> {
    let kernel = kernel.into_core(target.dimension()).map_err(exception)?;
    sample(py, &target, state, draws, true, |driver, space, walkers, draws| {
        driver.sample(&mut kernel.chains(space, walkers)?, thin, draws)
    })
}

#[pyfunction]
fn tune_sweep<'py>(
    py: Python<'py>,
    target: Target<'py>,
    initial: Input2<'py, f64>,
    rng: SeedInput,
    warmup: usize,
    moves: UserMoves,
    walks: Walks,
) -> Tuned<'py, Walks> {
    let (chains, initial) = (initial.shape()[0], initial.slice());
    let outcome = target.run(py, chains, false, |driver: &Driver, space: &Space| {
        let mut kernel = sweep::Kernel { space, blocks: &moves.blocks, moves: &moves, walks };
        Ok((kernel.warm_up(driver, initial, rng.0, warmup)?, kernel.walks))
    });
    let (walkers, walks) = outcome.map_err(|error| moves.explain(error))?;
    Ok((walks, state(py, &walkers)?, warmup))
}

#[pyfunction]
fn sample_sweep<'py>(
    py: Python<'py>,
    target: Target<'py>,
    walks: Walks,
    state: StateInput<'py>,
    draws: usize,
    thin: usize,
    moves: UserMoves,
) -> PyResult<Sampled<'py>> {
    let sampled = sample(py, &target, state, draws, false, |driver, space, walkers, draws| {
        let kernel = sweep::Kernel { space, blocks: &moves.blocks, moves: &moves, walks };
        driver.sample(&mut kernel.chains(walkers)?, thin, draws)
    })?;
    Ok(Sampled { error: sampled.error.map(|error| moves.explain(error)), ..sampled })
}

/// The named statistics of each parameter, as parameters × statistics.
#[pyfunction]
fn describe<'py>(
    py: Python<'py>,
    draws: Input<'py, f64, Ix3>,
    names: Vec<String>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let statistics: Result<Vec<_>, _> = names.iter().map(|name| Statistic::named(name)).collect();
    let statistics = statistics.map_err(exception)?;
    let mut table = Output::new(py, (draws.shape()[2], statistics.len()))?;
    let (draws, out) = (draws.view(), table.slice_mut());
    run(py, None, |context| diagnostics::describe(context, draws, &statistics, out))?;
    Ok(table)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(tune_metropolis, module)?)?;
    module.add_function(wrap_pyfunction!(sample_metropolis, module)?)?;
    module.add_function(wrap_pyfunction!(tune_nuts, module)?)?;
    module.add_function(wrap_pyfunction!(sample_nuts, module)?)?;
    module.add_function(wrap_pyfunction!(tune_sweep, module)?)?;
    module.add_function(wrap_pyfunction!(sample_sweep, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)
}
