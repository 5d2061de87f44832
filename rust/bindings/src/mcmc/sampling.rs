//! What the three samplers share: the target, the chains' state, and the arrays of draws.

use ndarray::{Ix2, Ix3};
use pyo3::prelude::*;
use statrs_py_core::Result;
use statrs_py_core::mcmc::{Draws, Driver, Space, Walker};

use crate::arrays::{Input2, Output};
use crate::call::exception;
use crate::density::{Callback, Point};

/// The density, and one (low, high) pair per parameter.
#[derive(FromPyObject)]
pub struct Target<'py>(Bound<'py, Callback>, Input2<'py, f64>);

impl Target<'_> {
    pub fn dimension(&self) -> usize {
        self.1.slice().len() / 2
    }

    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        chains: usize,
        has_gradient: bool,
        work: impl FnOnce(&Driver, &Space) -> Result<T> + Send,
    ) -> PyResult<T> {
        let space = Space::new(self.1.slice()).map_err(exception)?;
        self.0.get().run(py, Point::Vector(self.dimension()), has_gradient, |context, density| {
            work(&Driver::new(context, density, chains, has_gradient), &space)
        })
    }
}

/// Each chain's position and generator.
pub type State<'py> = (Output<'py, f64, Ix2>, Output<'py, u64, Ix2>);
pub type StateInput<'py> = (Input2<'py, f64>, Input2<'py, u64>);

pub fn state<'py>(py: Python<'py>, walkers: &[Walker]) -> PyResult<State<'py>> {
    let row_len = walkers[0].position.row().len();
    let mut rows = Output::new(py, (walkers.len(), row_len))?;
    let mut words = Output::new(py, (walkers.len(), 4))?;
    let outputs = rows.slice_mut().chunks_mut(row_len).zip(words.slice_mut().chunks_mut(4));
    for (walker, (row, words)) in walkers.iter().zip(outputs) {
        row.copy_from_slice(walker.position.row());
        words.copy_from_slice(&walker.generator.state);
    }
    Ok((rows, words))
}

/// Only the first `made` draws of each chain are written, and `state` follows the last of them.
#[derive(IntoPyObject)]
pub struct Sampled<'py> {
    pub draws: Output<'py, f64, Ix3>,
    pub log_density: Output<'py, f64, Ix2>,
    pub diverging: Output<'py, bool, Ix2>,
    pub made: usize,
    pub accepted: Vec<f64>,
    pub state: State<'py>,
    /// What stopped the sampling early. It is returned, not raised, so that the draws survive it.
    pub error: Option<PyErr>,
}

/// Runs `work` on the chains, with room for `count` draws of each.
pub fn collect<'py>(
    py: Python<'py>,
    target: &Target,
    (rows, words): StateInput,
    count: usize,
    has_gradient: bool,
    work: impl FnOnce(&Driver, &Space, &mut [Walker], &mut Draws) -> Result<()> + Send,
) -> PyResult<Sampled<'py>> {
    let dimension = target.dimension();
    let mut walkers = Walker::restore(dimension, rows.slice(), words.slice()).map_err(exception)?;
    let chains = walkers.len();
    let mut draws = Output::new(py, (chains, count, dimension))?;
    let mut log_density = Output::new(py, (chains, count))?;
    let mut diverging = Output::new(py, (chains, if has_gradient { count } else { 0 }))?;
    let mut kept = Draws {
        points: draws.slice_mut(),
        log_densities: log_density.slice_mut(),
        diverging: diverging.slice_mut(),
        made: 0,
    };
    let outcome = target.run(py, chains, has_gradient, |driver, space| {
        work(driver, space, &mut walkers, &mut kept)
    });
    // A Ctrl-C too late for the core to see must not be raised over the draws either.
    let outcome = outcome.and_then(|()| py.check_signals());
    let (made, error, state) = (kept.made, outcome.err(), state(py, &walkers)?);
    let accepted = walkers.iter().map(|walker| walker.accepted).collect();
    Ok(Sampled { draws, log_density, diverging, made, accepted, state, error })
}
