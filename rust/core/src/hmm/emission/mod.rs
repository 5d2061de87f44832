//! The laws of a row given its state. Each is one file, with its parameters, its update and its
//! draws. It implements [`Emission`], and is listed here. The other files are their shared parts.

mod categorical;
mod covariances;
mod densities;
mod gaussian;
mod interface;
mod multinomial;
mod poisson;
pub(super) mod probabilities;
mod rules;

pub(super) use interface::as_slice;
pub use interface::{Boxed, Domain, Emission, Observations, RowSampler, Sampler, Spike, Values};
pub use probabilities::first_improper_row;
pub use rules::{Prior, Rules, Tie};

use crate::{Result, ensure, invalid};

const KINDS: [&interface::Kind; 5] =
    [&categorical::KIND, &poisson::KIND, &multinomial::KIND, &gaussian::DIAGONAL, &gaussian::FULL];

/// The emission of that name, with these parameters.
pub fn build<'a>(name: &str, arrays: Vec<Values<'a>>) -> Result<Boxed<'a>> {
    let kind = KINDS.iter().find(|kind| kind.name == name);
    let kind = kind.ok_or_else(|| invalid!("unknown emission {name:?}"))?;
    ensure!(arrays.len() == kind.domains.len(), "{name} has {} parameters", kind.domains.len());
    (kind.build)(arrays)
}
