//! Densities, tails and quantiles of the laws of one variable, eight points at a time.
//!
//! A law gives its `Formulas` for the inside of its support, and `job` deals with the ends. A
//! value depends on its own point and parameters alone.

mod closed_form;
mod counts;
mod extreme_value;
mod formulas;
mod function;
mod gamma_family;
mod hypergeometric;
mod incomplete;
mod inverse;
mod job;
mod normal;
mod shapes;
mod tables;
mod truncated_normal;
pub(super) mod vector;
mod von_mises;

pub(super) use self::extreme_value::standard_extreme_value;
pub use self::function::Function;
pub(super) use self::hypergeometric::Urn;
use self::job::Job;
pub use self::tables::search_steps;
use super::{Law, Parameter};
use crate::{Context, Result, ensure};

/// Sets `out` to a function of the law at `points`.
pub fn evaluate(
    context: &Context,
    law: Law,
    function: Function,
    parameters: &[Parameter<f64>],
    points: &[f64],
    out: &mut [f64],
) -> Result<()> {
    ensure!((1..=4).contains(&parameters.len()), "a law has from one to four parameters");
    ensure!(
        points.len() == out.len(),
        "there are {} points for {} values",
        points.len(),
        out.len()
    );
    let job = Job { law, function, parameters };
    if job.is_discrete() && job.is_one_law() && tables::try_table(context, job, points, out)? {
        return Ok(());
    }
    job.run(context, points, out)
}
