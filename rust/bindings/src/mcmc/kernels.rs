//! Tuned kernels as dictionaries of plain numbers, which a result keeps and pickles.

use ndarray::Array2;
use pyo3::prelude::*;
use statrs_py_core::linalg::Cholesky;
use statrs_py_core::mcmc::metropolis::{self, Flow, FlowParts, Mixture};
use statrs_py_core::mcmc::nuts::{self, Metric};
use statrs_py_core::memory::{collect, try_collect};
use statrs_py_core::transport::{Bend, Warp};
use statrs_py_core::{Result, invalid};

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct SavedFlow {
    degrees: f64,
    centre: Vec<f64>,
    factor: Vec<f64>,
    warps: Vec<(usize, f64, f64, [f64; 2])>,
    bends: Vec<(usize, usize, f64, f64, [f64; 3], f64)>,
}

impl SavedFlow {
    fn new(flow: &Flow) -> Result<Self> {
        let FlowParts { degrees, centre, factor, warps, bends } = flow.parts().try_clone()?;
        let warp = |w: Warp| (w.index, w.location, w.scale, w.growth);
        let bend =
            |b: Bend| (b.child, b.parent, b.parent_location, b.parent_scale, b.path, b.growth);
        let warps = warps.into_iter().map(warp).collect();
        let bends = bends.into_iter().map(bend).collect();
        Ok(Self {
            degrees,
            centre: centre.to_vec(),
            factor: collect(factor.into_lower())?,
            warps,
            bends,
        })
    }

    fn into_core(self, dimension: usize) -> Result<Flow> {
        let Self { degrees, centre, factor, warps, bends } = self;
        let warp = |(index, location, scale, growth)| Warp { index, location, scale, growth };
        let bend = |(child, parent, parent_location, parent_scale, path, growth)| Bend {
            child,
            parent,
            parent_location,
            parent_scale,
            path,
            growth,
        };
        let warps = warps.into_iter().map(warp).collect();
        let bends = bends.into_iter().map(bend).collect();
        let factor = Cholesky::from_lower(as_rows(factor, dimension)?);
        Flow::new(FlowParts { degrees, centre: centre.into(), factor, warps, bends }, dimension)
    }
}

fn save_mixture(mixture: &Mixture) -> Result<(Vec<SavedFlow>, Vec<f64>)> {
    Ok((try_collect(mixture.flows().iter().map(SavedFlow::new))?, mixture.weights().to_vec()))
}

fn restore_mixture(flows: Vec<SavedFlow>, weights: Vec<f64>, dimension: usize) -> Result<Mixture> {
    Mixture::new(try_collect(flows.into_iter().map(|flow| flow.into_core(dimension)))?, weights)
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct MetropolisKernel {
    flows: Vec<SavedFlow>,
    weights: Vec<f64>,
    mix: [f64; 3],
    crank_step: f64,
    walk_steps: Vec<f64>,
    is_complete: bool,
}

impl MetropolisKernel {
    pub fn new(kernel: metropolis::Kernel) -> Result<Self> {
        let metropolis::Kernel { mixture, mix, crank_step, walk_steps, is_complete } = kernel;
        let (flows, weights) = save_mixture(&mixture)?;
        Ok(Self { flows, weights, mix, crank_step, walk_steps, is_complete })
    }

    pub fn into_core(self, dimension: usize) -> Result<metropolis::Kernel> {
        let Self { flows, weights, mix, crank_step, walk_steps, is_complete } = self;
        let mixture = restore_mixture(flows, weights, dimension)?;
        Ok(metropolis::Kernel { mixture, mix, crank_step, walk_steps, is_complete })
    }
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct NutsKernel {
    factor: Vec<f64>,
    step_sizes: Vec<f64>,
    max_depth: usize,
    /// Empty without jumps.
    flows: Vec<SavedFlow>,
    weights: Vec<f64>,
}

impl NutsKernel {
    pub fn new(kernel: nuts::Kernel) -> Result<Self> {
        let nuts::Kernel { metric, step_sizes, max_depth, mixture } = kernel;
        let factor = collect(metric.factor().iter().copied())?;
        let (flows, weights) = mixture.as_ref().map(save_mixture).transpose()?.unwrap_or_default();
        Ok(Self { factor, step_sizes, max_depth, flows, weights })
    }

    pub fn into_core(self, dimension: usize) -> Result<nuts::Kernel> {
        let Self { factor, step_sizes, max_depth, flows, weights } = self;
        let metric = Metric::new(as_rows(factor, dimension)?)?;
        let mixture = (!flows.is_empty()).then(|| restore_mixture(flows, weights, dimension));
        Ok(nuts::Kernel { metric, step_sizes, max_depth, mixture: mixture.transpose()? })
    }
}

fn as_rows(values: Vec<f64>, rows: usize) -> Result<Array2<f64>> {
    let shape = (rows, values.len() / rows);
    Array2::from_shape_vec(shape, values).map_err(|_| invalid!("the saved kernel is damaged"))
}
