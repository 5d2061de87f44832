//! Models and data as they come from `statrs_py.hmm`.

use pyo3::prelude::*;
use statrs_py_core::hmm::Model;
use statrs_py_core::hmm::emission::{self, Observations, Prior, Rules, Tie};

use crate::arrays::{Input1, Input2, InputDyn};
use crate::call::exception;
use crate::table::DataInput;

type Floats<'py> = InputDyn<'py, f64>;

/// The kind of emission, the start, the transitions and the emission's arrays.
#[derive(FromPyObject)]
pub struct ModelInput<'py>(String, pub Input1<'py, f64>, pub Input2<'py, f64>, Vec<Floats<'py>>);

impl ModelInput<'_> {
    /// Whether there is no emission, because the data are the log-likelihoods.
    pub fn is_chain_alone(&self) -> bool {
        self.0 == "given"
    }

    pub fn model(&self) -> PyResult<Model<'_>> {
        let Self(kind, start, transitions, arrays) = self;
        let emission =
            emission::build(kind, arrays.iter().map(|array| array.view().into()).collect());
        emission
            .and_then(|own| Model::new(start.view(), transitions.view(), own))
            .map_err(exception)
    }
}

/// `X`, the lengths of its sequences, and the trials of multinomial rows.
#[derive(FromPyObject)]
pub struct SequencesInput<'py>(DataInput<'py>, Option<Input1<'py, i64>>, Option<Floats<'py>>);

impl SequencesInput<'_> {
    pub fn observations(&self) -> PyResult<Observations<'_>> {
        let Self(x, lengths, trials) = self;
        let (lengths, trials) =
            (lengths.as_ref().map(Input1::slice), trials.as_ref().map_or(&[][..], Floats::slice));
        x.table().and_then(|table| Observations::new(table, lengths, trials)).map_err(exception)
    }
}

#[derive(FromPyObject)]
pub struct RulesInput<'py> {
    letters: String,
    start: Floats<'py>,
    transitions: Floats<'py>,
    probabilities: Floats<'py>,
    mean: Floats<'py>,
    mean_weight: Floats<'py>,
    scatter: Floats<'py>,
    scatter_weight: Floats<'py>,
    floor: Floats<'py>,
    spike_below: f64,
    resolution: Floats<'py>,
    tie: String,
}

impl RulesInput<'_> {
    pub fn rules(&self) -> Rules<'_> {
        Rules {
            letters: &self.letters,
            start: Prior(self.start.slice()),
            transitions: Prior(self.transitions.slice()),
            probabilities: Prior(self.probabilities.slice()),
            mean: Prior(self.mean.slice()),
            mean_weight: Prior(self.mean_weight.slice()),
            scatter: Prior(self.scatter.slice()),
            scatter_weight: Prior(self.scatter_weight.slice()),
            floor: Prior(self.floor.slice()),
            spike_below: self.spike_below,
            resolution: Prior(self.resolution.slice()),
            tie: match self.tie.as_str() {
                "columns" => Tie::Columns,
                "components" => Tie::Components,
                "states" => Tie::States,
                _ => Tie::Nothing,
            },
        }
    }
}

#[pyfunction]
pub fn first_improper_row(probabilities: Floats) -> Option<usize> {
    emission::first_improper_row(probabilities.slice(), *probabilities.shape().last()?)
}
