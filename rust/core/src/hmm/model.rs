//! A model's parameters and the data as they come from the caller, and the checks of their shapes.

use std::borrow::Cow;

use super::chain::Chain;
use super::emission::{
    Categorical, Counts, Diagonal, Emission, Full, Given, Mixture, Table, triangle,
};
use crate::{Context, Result, ensure};

pub const MOST_STATES: usize = 4096;

/// The family of the emission, and what [`Model::emission`] holds for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Probabilities, states × symbols.
    Categorical,
    /// Rates, states × columns.
    Poisson,
    /// Probabilities, states × columns.
    Multinomial,
    /// Weights, states × components; then means and variances, each of those × columns.
    Diagonal,
    /// The same, with a covariance matrix for each component.
    Full,
    /// Nothing: the data are the log-likelihoods.
    Given,
}

#[derive(Clone)]
pub struct Model<'a> {
    pub kind: Kind,
    pub start: Cow<'a, [f64]>,
    pub transitions: Cow<'a, [f64]>,
    pub emission: Vec<Cow<'a, [f64]>>,
}

pub struct Observations<'a> {
    pub(super) table: Table<'a>,
    pub(super) lengths: Vec<usize>,
    trials: &'a [f64],
}

impl<'a> Observations<'a> {
    /// `trials` is for multinomial rows: one number for all, one for each, or none if unknown.
    pub fn new(table: Table<'a>, lengths: Option<&[i64]>, trials: &'a [f64]) -> Result<Self> {
        let Table { rows, columns, .. } = table;
        ensure!(rows > 0 && columns > 0, "the data are empty, with shape ({rows}, {columns})");
        let whole = [rows as i64];
        let lengths = lengths.unwrap_or(&whole);
        if let Some(index) = lengths.iter().position(|&len| len < 1) {
            ensure!(false, "lengths must be positive, got {} at index {index}", lengths[index]);
        }
        let total: u128 = lengths.iter().map(|&len| len as u128).sum();
        ensure!(total == rows as u128, "lengths add up to {total}, but there are {rows} rows");
        let count = trials.len();
        ensure!(count <= 1 || count == rows, "n_trials has {count} entries, but X has {rows} rows");
        Ok(Self { table, lengths: lengths.iter().map(|&len| len as usize).collect(), trials })
    }

    pub fn rows(&self) -> usize {
        self.table.rows
    }

    pub fn sequences(&self) -> usize {
        self.lengths.len()
    }
}

impl Model<'_> {
    pub fn states(&self) -> usize {
        self.start.len()
    }

    /// The number of components of a Gaussian mixture.
    pub(super) fn components(&self) -> usize {
        self.emission[0].len() / self.states()
    }

    /// Checks that the arrays fit together, and returns the number of columns that the data have.
    pub fn columns(&self) -> Result<usize> {
        let states = self.states();
        ensure!(
            (1..=MOST_STATES).contains(&states),
            "a model has 1 to {MOST_STATES} states, got {states}"
        );
        let sizes: Vec<usize> = self.emission.iter().map(|array| array.len()).collect();
        let per = |size: usize, count: usize| {
            size.checked_div(count).filter(|n| *n > 0 && n * count == size)
        };
        let columns = match (self.kind, &sizes[..]) {
            (Kind::Given, []) => Some(states),
            (Kind::Categorical, &[size]) => per(size, states).map(|_| 1),
            (Kind::Poisson | Kind::Multinomial, &[size]) => per(size, states),
            (Kind::Diagonal | Kind::Full, &[weights, means, covariances]) => {
                let columns = per(weights, states).and(per(means, weights));
                let each = if self.kind == Kind::Full { columns } else { Some(1) };
                columns.filter(|_| per(covariances, means) == each)
            }
            _ => None,
        };
        let columns = columns.filter(|_| self.transitions.len() == states * states);
        columns.ok_or_else(|| {
            crate::invalid!("the shapes of the model's parameters do not fit together")
        })
    }

    /// How many statistics the emission keeps for each state.
    pub(super) fn statistics_per_state(&self) -> Result<usize> {
        let columns = self.columns()?;
        let mixed = |each: usize| self.components() * (each + usize::from(self.components() > 1));
        Ok(match self.kind {
            Kind::Given => 0,
            Kind::Categorical => self.emission[0].len() / self.states() + 1,
            Kind::Poisson | Kind::Multinomial => 2 * columns,
            Kind::Diagonal => mixed(3 * columns),
            Kind::Full => mixed(1 + columns + triangle(columns)),
        })
    }

    /// The mean and the covariance of one component of a Gaussian mixture.
    pub(super) fn gaussian(&self, state: usize, component: usize) -> (&[f64], &[f64]) {
        let (count, index) = (self.emission[0].len(), state * self.components() + component);
        let part = |array: usize| {
            let size = self.emission[array].len() / count;
            &self.emission[array][index * size..][..size]
        };
        (part(1), part(2))
    }

    /// The chain, and the emission on these data.
    pub(super) fn bind<'d>(
        &'d self,
        context: &Context,
        data: &Observations<'d>,
    ) -> Result<(Chain, Box<dyn Emission + 'd>)> {
        let (columns, states, table) = (self.columns()?, self.states(), data.table);
        let found = table.columns;
        ensure!(found == columns, "the data have {found} columns, but the model expects {columns}");
        let gaussians = |m: usize| -> Result<Box<dyn Emission + 'd>> {
            let component = |state| self.gaussian(state, m);
            Ok(match self.kind {
                Kind::Full => Box::new(Full::new(context, table, states, component)?),
                _ => Box::new(Diagonal::new(table, states, component)?),
            })
        };
        let emission: Box<dyn Emission> = match self.kind {
            Kind::Given => Box::new(Given(table)),
            Kind::Categorical => Box::new(Categorical::new(table, states, &self.emission[0])),
            Kind::Poisson => Box::new(Counts::new(table, &self.emission[0], None)),
            Kind::Multinomial => Box::new(Counts::new(table, &self.emission[0], Some(data.trials))),
            _ if self.components() == 1 => gaussians(0)?,
            _ => {
                let components = (0..self.components()).map(gaussians).collect::<Result<_>>()?;
                Box::new(Mixture::new(components, &self.emission[0]))
            }
        };
        Ok((Chain::new(&self.start, |i, j| self.transitions[i * states + j])?, emission))
    }
}

/// The first row of `width` entries that is not a probability distribution.
pub fn first_improper_row(values: &[f64], width: usize) -> Option<usize> {
    const TOLERANCE: f64 = 1.001e-5;
    values.chunks(width.max(1)).position(|row| {
        let (mut sums, mut negative) = ([0.0; 8], false);
        let (octets, rest) = row.as_chunks::<8>();
        for octet in octets {
            (0..8).for_each(|lane| sums[lane] += octet[lane]);
        }
        row.iter().for_each(|&p| negative |= p < 0.0);
        let is_normalised = (sums.iter().chain(rest).sum::<f64>() - 1.0).abs() <= TOLERANCE;
        negative || !is_normalised
    })
}
