//! The user's conditionals and proposals, called as `function(point, generator)`.

use std::sync::OnceLock;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};
use statrs_py_core::Error;
use statrs_py_core::mcmc::sweep::{Block, Moves, Rule};

use crate::arrays::InputDyn;

pub struct UserMoves {
    pub blocks: Vec<Block>,
    /// For each block; `None` for a walk.
    functions: Vec<Py<PyAny>>,
    /// A NumPy generator for each chain.
    generators: Py<PyAny>,
    raised: OnceLock<PyErr>,
}

/// From `([(indices, rule, function), …], generators)`.
impl<'py> FromPyObject<'_, 'py> for UserMoves {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        type Entry = (Vec<usize>, String, Py<PyAny>);
        let (entries, generators): (Vec<Entry>, _) = object.extract()?;
        let (mut blocks, mut functions) = (Vec::new(), Vec::new());
        for (indices, rule, function) in entries {
            let rule = match rule.as_str() {
                "conditional" => Rule::Conditional,
                "proposal" => Rule::Proposal,
                "fixed walk" => Rule::FixedWalk,
                "tuned walk" => Rule::TunedWalk,
                _ => return Err(PyValueError::new_err(format!("there is no rule {rule:?}"))),
            };
            blocks.push(Block { indices, rule });
            functions.push(function);
        }
        Ok(Self { blocks, functions, generators, raised: OnceLock::new() })
    }
}

impl UserMoves {
    /// The exception that a function raised, which the core reports as an interruption; or `error`.
    pub fn explain(self, error: PyErr) -> PyErr {
        self.raised.into_inner().unwrap_or(error)
    }

    /// Stores a function's result, and returns its log Hastings ratio.
    fn read(&self, block: usize, mut result: Bound<PyAny>, values: &mut [f64]) -> PyResult<f64> {
        let Block { indices, rule } = &self.blocks[block];
        let mut log_hastings = 0.0;
        if *rule == Rule::Proposal && result.is_instance_of::<PyTuple>() && result.len()? == 2 {
            // With two parameters, a pair of numbers is the point itself.
            let first = result.get_item(0)?;
            if values.len() != 2 || first.len().is_ok() {
                log_hastings = read_ratio(&result.get_item(1)?)?;
                result = first;
            }
        }
        if let (Ok(number), [only]) = (result.cast::<PyFloat>(), &mut *values) {
            *only = number.value();
            return Ok(log_hastings);
        }
        let array: InputDyn<f64> = result.extract()?;
        if result.is_none() || array.slice().len() != values.len() {
            let function = match rule {
                Rule::Proposal => "proposal".into(),
                _ => format!("the conditional for parameters {indices:?}"),
            };
            let count = values.len();
            return Err(PyValueError::new_err(format!(
                "{function} must return one value for each of its {count} parameters, got {result:?}"
            )));
        }
        values.copy_from_slice(array.slice());
        Ok(log_hastings)
    }
}

fn read_ratio(ratio: &Bound<PyAny>) -> PyResult<f64> {
    if let Ok(number) = ratio.cast::<PyFloat>() {
        return Ok(number.value());
    }
    match *ratio.extract::<InputDyn<f64>>()?.slice() {
        [only] => Ok(only),
        _ => Err(PyValueError::new_err(format!(
            "the log Hastings ratio of proposal must be one number, got {ratio:?}"
        ))),
    }
}

impl Moves for UserMoves {
    fn draw(
        &self,
        block: usize,
        chain: usize,
        point: &[f64],
        values: &mut [f64],
    ) -> Result<f64, Error> {
        let outcome = Python::attach(|py| {
            let arguments =
                (PyArray1::from_slice(py, point), self.generators.bind(py).get_item(chain)?);
            self.read(block, self.functions[block].bind(py).call1(arguments)?, values)
        });
        outcome.map_err(|error| {
            self.raised.get_or_init(|| error);
            Error::Interrupted
        })
    }
}
