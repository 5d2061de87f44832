//! Tuned kernels as dictionaries of plain numbers, which a result keeps and pickles.

use pyo3::prelude::*;
use statrs_py_core::Result;
use statrs_py_core::mcmc::metropolis::{self, Bend, Flow, FlowParts, Warp};
use statrs_py_core::mcmc::nuts::{self, Metric};

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct MetropolisKernel {
    degrees: f64,
    centre: Vec<f64>,
    factor: Vec<f64>,
    warps: Vec<(usize, f64, f64, [f64; 2])>,
    bends: Vec<(usize, usize, f64, f64, [f64; 3], f64)>,
    mix: [f64; 3],
    crank_step: f64,
    walk_steps: Vec<f64>,
}

impl From<metropolis::Kernel> for MetropolisKernel {
    fn from(metropolis::Kernel { flow, mix, crank_step, walk_steps }: metropolis::Kernel) -> Self {
        let FlowParts { degrees, centre, factor, warps, bends } = flow.parts().clone();
        let warp = |w: Warp| (w.index, w.location, w.scale, w.growth);
        let bend =
            |b: Bend| (b.child, b.parent, b.parent_location, b.parent_scale, b.path, b.growth);
        let warps = warps.into_iter().map(warp).collect();
        let bends = bends.into_iter().map(bend).collect();
        Self { degrees, centre, factor, warps, bends, mix, crank_step, walk_steps }
    }
}

impl MetropolisKernel {
    pub fn into_core(self, dimension: usize) -> Result<metropolis::Kernel> {
        let Self { degrees, centre, factor, warps, bends, mix, crank_step, walk_steps } = self;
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
        let flow = Flow::new(FlowParts { degrees, centre, factor, warps, bends }, dimension)?;
        Ok(metropolis::Kernel { flow, mix, crank_step, walk_steps })
    }
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct NutsKernel {
    factor: Vec<f64>,
    step_sizes: Vec<f64>,
    max_depth: usize,
}

impl From<nuts::Kernel> for NutsKernel {
    fn from(nuts::Kernel { metric, step_sizes, max_depth }: nuts::Kernel) -> Self {
        Self { factor: metric.factor().to_vec(), step_sizes, max_depth }
    }
}

impl NutsKernel {
    pub fn into_core(self, dimension: usize) -> Result<nuts::Kernel> {
        let Self { factor, step_sizes, max_depth } = self;
        Ok(nuts::Kernel { metric: Metric::new(factor, dimension)?, step_sizes, max_depth })
    }
}
