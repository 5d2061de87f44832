//! The user's conditionals and proposals, called as `function(point, generator)`.

use std::sync::OnceLock;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};
use statrs_py_core::Error;
use statrs_py_core::mcmc::Space;
use statrs_py_core::mcmc::gibbs::{Block, Kernel, Moves, Rule, Walks};

use crate::arrays::InputDyn;

pub struct UserMoves {
    blocks: Vec<Block>,
    /// For each block; `None` for a walk.
    functions: Vec<Py<PyAny>>,
    /// A NumPy generator for each chain.
    generators: Py<PyAny>,
    /// Takes each chain's generator's state at its latest mark.
    marks: Py<PyAny>,
    raised: OnceLock<PyErr>,
}

/// From `([(indices, rule, function), …], generators, marks)`.
impl<'py> FromPyObject<'_, 'py> for UserMoves {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        type Entry = (Vec<usize>, String, Py<PyAny>);
        let (entries, generators, marks): (Vec<Entry>, _, _) = object.extract()?;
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
        Ok(Self { blocks, functions, generators, marks, raised: OnceLock::new() })
    }
}

impl UserMoves {
    pub fn kernel<'a>(&'a self, space: &'a Space, walks: Walks) -> Kernel<'a> {
        Kernel { space, blocks: &self.blocks, moves: self, walks }
    }

    /// The exception that a function raised, which the core reports as an interruption; or `error`.
    pub fn explain(&mut self, error: PyErr) -> PyErr {
        self.raised.take().unwrap_or(error)
    }

    fn in_python<T>(&self, work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
        crate::shutdown::attach(work).map_err(|error| {
            self.raised.get_or_init(|| error);
            Error::Interrupted
        })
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
        self.in_python(|py| {
            let arguments =
                (PyArray1::from_slice(py, point), self.generators.bind(py).get_item(chain)?);
            self.read(block, self.functions[block].bind(py).call1(arguments)?, values)
        })
    }

    fn mark(&self, chain: usize) -> Result<(), Error> {
        self.in_python(|py| {
            let source = self.generators.bind(py).get_item(chain)?.getattr("bit_generator")?;
            self.marks.bind(py).set_item(chain, source.getattr("state")?)
        })
    }
}
