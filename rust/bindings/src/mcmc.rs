//! Markov chain Monte Carlo. `tune` runs warm-up and returns a kernel and the chains' state, as
//! plain data; `sample` makes draws from those.

mod kernels;
mod moves;
mod sampling;

use std::mem::take;

use ndarray::{Ix2, Ix3};
use pyo3::prelude::*;
use statrs_py_core::mcmc::diagnostics::{self, Statistic};
use statrs_py_core::mcmc::gibbs::{self, Walks};
use statrs_py_core::mcmc::{Tuned, metropolis, nuts};

use self::kernels::{MetropolisKernel, NutsKernel};
use self::moves::UserMoves;
use self::sampling::{Sampled, State, StateInput, Target, collect, state};
use crate::arrays::{Input, Input2, Output};
use crate::call::{exception, run};
use crate::seed::SeedInput;

/// How the chains move, with the settings of that way which warm-up does not change.
#[derive(FromPyObject)]
enum Method {
    #[pyo3(from_item_all)]
    Nuts { target_accept: Option<f64>, max_depth: usize },
    /// `walks` are those before warm-up.
    #[pyo3(from_item_all)]
    Gibbs { moves: UserMoves, walks: Walks },
}

#[derive(FromPyObject, IntoPyObject)]
enum Kernel {
    Metropolis(MetropolisKernel),
    Nuts(NutsKernel),
    Gibbs(Walks),
}

/// The kernel, the chains' state, and the number of transitions that each has made. Without a
/// `method`, the sampler is the adaptive Metropolis one.
#[pyfunction]
fn tune<'py>(
    py: Python<'py>,
    target: Target<'py>,
    initial: Input2<'py, f64>,
    rng: SeedInput,
    warmup: Option<usize>,
    mut method: Option<Method>,
) -> PyResult<(Kernel, State<'py>, usize)> {
    let (chains, initial) = (initial.shape()[0], initial.slice());
    let has_gradient = matches!(method, Some(Method::Nuts { .. }));
    let outcome = target.run(py, chains, has_gradient, |driver, space| match &mut method {
        None => {
            let Tuned { kernel, walkers, steps } =
                metropolis::warm_up(driver, space, initial, rng.0, warmup)?;
            Ok((Kernel::Metropolis(MetropolisKernel::new(kernel)?), walkers, steps))
        }
        &mut Some(Method::Nuts { target_accept, max_depth }) => {
            let settings = nuts::Settings { target_accept, max_depth };
            let Tuned { kernel, walkers, steps } =
                nuts::warm_up(driver, space, initial, rng.0, warmup, settings)?;
            Ok((Kernel::Nuts(NutsKernel::new(kernel)?), walkers, steps))
        }
        Some(Method::Gibbs { moves, walks }) => {
            let (mut kernel, steps) =
                (moves.kernel(space, take(walks)), warmup.unwrap_or(gibbs::USUAL_WARMUP));
            let walkers = kernel.warm_up(driver, initial, rng.0, steps)?;
            Ok((Kernel::Gibbs(kernel.walks), walkers, steps))
        }
    });
    let (kernel, walkers, steps) = outcome.map_err(|error| match &mut method {
        Some(Method::Gibbs { moves, .. }) => moves.explain(error),
        _ => error,
    })?;
    Ok((kernel, state(py, &walkers)?, steps))
}

/// Only a Gibbs kernel uses `moves`.
#[pyfunction]
fn sample<'py>(
    py: Python<'py>,
    target: Target<'py>,
    kernel: Kernel,
    state: StateInput<'py>,
    draws: usize,
    thin: usize,
    mut moves: UserMoves,
) -> PyResult<Sampled<'py>> {
    let (dimension, has_gradient) = (target.dimension(), matches!(kernel, Kernel::Nuts(_)));
    let sampled =
        collect(py, &target, state, draws, has_gradient, |driver, space, walkers, draws| {
            match kernel {
                Kernel::Metropolis(kernel) => driver.sample(
                    &mut kernel.into_core(dimension)?.chains(space, walkers)?,
                    thin,
                    draws,
                ),
                Kernel::Nuts(kernel) => driver.sample(
                    &mut kernel.into_core(dimension)?.chains(space, walkers)?,
                    thin,
                    draws,
                ),
                Kernel::Gibbs(walks) => {
                    driver.sample(&mut moves.kernel(space, walks).chains(walkers)?, thin, draws)
                }
            }
        })?;
    Ok(Sampled { error: sampled.error.map(|error| moves.explain(error)), ..sampled })
}

/// The log-density at one point per chain.
#[pyfunction]
fn evaluate<'py>(
    py: Python<'py>,
    target: Target<'py>,
    points: Input2<'py, f64>,
    has_gradient: bool,
) -> PyResult<Vec<f64>> {
    let (chains, points) = (points.shape()[0], points.slice());
    target.run(py, chains, has_gradient, |driver, _| Ok(driver.evaluate(points)?.0))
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
    module.add_function(wrap_pyfunction!(tune, module)?)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)
}
