//! A chain of states with an emission.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, CowArray, Ix1, Ix2};

use super::emission::{Boxed, Observations, as_slice};
use super::recursions::chain::Chain;
use super::recursions::likelihoods::Likelihoods;
use crate::memory::copied_array;
use crate::{Context, Result, ensure};

pub const MOST_STATES: usize = 4096;

/// The arrays are borrowed for inference, and owned while they are being fitted.
pub struct Model<'a> {
    pub start: CowArray<'a, f64, Ix1>,
    pub transitions: CowArray<'a, f64, Ix2>,
    pub emission: Boxed<'a>,
}

impl<'a> Model<'a> {
    pub fn new(
        start: ArrayView1<'a, f64>,
        transitions: ArrayView2<'a, f64>,
        emission: Boxed<'a>,
    ) -> Result<Self> {
        check_chain(start, transitions)?;
        let fits = emission.arrays().iter().all(|array| array.shape()[0] == start.len());
        ensure!(fits, "the emission and the chain have different numbers of states");
        Ok(Self { start: start.into(), transitions: transitions.into(), emission })
    }

    pub fn states(&self) -> usize {
        self.start.len()
    }

    pub(super) fn copy(&self) -> Result<Model<'static>> {
        let (start, transitions) = (self.start.view(), self.transitions.view());
        self.with_parameters(
            copied_array(start)?,
            copied_array(transitions)?,
            self.copy_emission()?,
        )
    }

    pub(super) fn copy_emission(&self) -> Result<Vec<ArrayD<f64>>> {
        self.emission.arrays().into_iter().map(copied_array).collect()
    }

    /// A model with the same kind of emission.
    pub(super) fn with_parameters(
        &self,
        start: Array1<f64>,
        transitions: Array2<f64>,
        emission: Vec<ArrayD<f64>>,
    ) -> Result<Model<'static>> {
        let emission =
            (self.emission.kind().build)(emission.into_iter().map(Into::into).collect())?;
        Ok(Model { start: start.into(), transitions: transitions.into(), emission })
    }

    /// What the recursions take: the chain, and the likelihoods of these data.
    pub(super) fn bind<'d>(
        &'d self,
        context: &Context,
        data: &'d Observations,
    ) -> Result<(Chain, Box<dyn Likelihoods + 'd>)> {
        data.require_columns(self.emission.columns())?;
        let chain = chain_of(self.start.view(), self.transitions.view())?;
        Ok((chain, self.emission.likelihoods(context, data)?))
    }
}

fn check_chain(start: ArrayView1<f64>, transitions: ArrayView2<f64>) -> Result<()> {
    let states = start.len();
    ensure!(
        (1..=MOST_STATES).contains(&states),
        "a model has 1 to {MOST_STATES} states, got {states}"
    );
    ensure!(transitions.dim() == (states, states), "the transitions do not fit the start");
    ensure!(
        start.is_standard_layout() && transitions.is_standard_layout(),
        "the chain must be in C order"
    );
    Ok(())
}

pub(super) fn chain_of(start: ArrayView1<f64>, transitions: ArrayView2<f64>) -> Result<Chain> {
    check_chain(start, transitions)?;
    let (states, matrix) = (start.len(), as_slice(&transitions));
    Chain::new(as_slice(&start), |i, j| matrix[i * states + j])
}
