//! The one way to call a user's density: scalar, batched or compiled.

mod compiled;
mod interpreted;
mod point;
mod unraisable;

use std::sync::OnceLock;

use ndarray::Ix1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use statrs_py_core::density::{Density, evaluate_all};
use statrs_py_core::{Context, Error};

use self::compiled::Compiled;
use self::interpreted::Interpreted;
pub use self::point::Point;
use crate::arrays::{InputDyn, Output};
use crate::call::run;
use crate::shutdown;

enum Function {
    Interpreted(Interpreted),
    Compiled(Compiled),
}

/// A user's function, as `statrs_py._stats.density.Density` has sorted it.
#[pyclass(frozen, module = "statrs_py._statrs.density")]
pub struct Callback {
    function: Function,
    /// The argument that it came in, for messages.
    name: String,
    has_gradient: bool,
}

#[pymethods]
impl Callback {
    #[staticmethod]
    fn interpreted(
        function: Py<PyAny>,
        args: Py<PyTuple>,
        vectorized: bool,
        name: String,
        has_gradient: bool,
    ) -> Self {
        let function = Interpreted { function, args, vectorized };
        Self { function: Function::Interpreted(function), name, has_gradient }
    }

    /// `owner` keeps alive the code and the data that the capsule points to.
    #[staticmethod]
    fn compiled(
        capsule: &Bound<'_, PyCapsule>,
        owner: Py<PyAny>,
        name: String,
        has_gradient: bool,
    ) -> PyResult<Self> {
        let function = Compiled::new(capsule, owner, &name, has_gradient)?;
        Ok(Self { function: Function::Compiled(function), name, has_gradient })
    }

    /// The value at each of `points`, of shape (n,) or (n, d).
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        points: InputDyn<'py, f64>,
    ) -> PyResult<Output<'py, f64, Ix1>> {
        let (count, point) = match *points.shape() {
            [count] => (count, Point::Number),
            [count, dimension] => (count, Point::Vector(dimension)),
            _ => return Err(PyValueError::new_err("points must have shape (n,) or (n, d)")),
        };
        let mut values = Output::new(py, count)?;
        let (points, out) = (points.slice(), values.slice_mut());
        if count > 0 {
            self.run(py, point, false, |context, density| {
                evaluate_all(context, density, points, out)
            })?;
        }
        Ok(values)
    }
}

impl Callback {
    /// As [`run`], for work that calls this function. An exception in it is raised from here.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        point: Point,
        wants_gradient: bool,
        work: impl FnOnce(&Context, &dyn Density) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let name = &self.name;
        if point.dimension() == 0 || wants_gradient != self.has_gradient {
            return Err(PyValueError::new_err(format!("{name} cannot be called on such points")));
        }
        let session = Session { callback: self, point, raised: OnceLock::new() };
        let outcome = match &self.function {
            // The GIL is held throughout: beside a busy thread, each retaking would wait 5 ms.
            Function::Interpreted(_) => run(py, Some(1), |context| {
                Python::try_attach(|_| work(context, &session)).ok_or(Error::Interrupted)?
            }),
            Function::Compiled(function) => {
                function.check_dimension(name, point.dimension())?;
                let _hook = unraisable::Hook::install(py)?;
                run(py, None, |context| work(context, &session))
            }
        };
        session.raised.into_inner().map_or(outcome, Err)
    }
}

/// A callback during one call into the core.
struct Session<'a> {
    callback: &'a Callback,
    point: Point,
    /// The first exception in the function. The core hears of it only as an interruption.
    raised: OnceLock<PyErr>,
}

impl Density for Session<'_> {
    fn dimension(&self) -> usize {
        self.point.dimension()
    }

    fn is_parallel(&self) -> bool {
        matches!(self.callback.function, Function::Compiled(_))
    }

    fn is_batched(&self) -> bool {
        matches!(&self.callback.function, Function::Interpreted(function) if function.vectorized)
    }

    fn evaluate(
        &self,
        points: &[f64],
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<(), Error> {
        if self.raised.get().is_some() {
            return Err(Error::Interrupted);
        }
        let Callback { function, name, has_gradient } = self.callback;
        assert_eq!(points.len(), values.len() * self.dimension());
        assert_eq!(gradients.len(), if *has_gradient { points.len() } else { 0 });
        let outcome = match function {
            Function::Compiled(function) => {
                function.evaluate(name, self.dimension(), points, values, gradients)
            }
            Function::Interpreted(function) => shutdown::attach(|py| {
                function.evaluate(py, name, self.point, points, values, gradients)
            }),
        };
        outcome.map_err(|error| {
            self.raised.get_or_init(|| error);
            Error::Interrupted
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Callback>()
}
