//! What an emission is given, and what it must do.

use ndarray::{ArrayBase, ArrayView2, ArrayViewD, CowArray, Data, Dimension, IxDyn};

use super::rules::Rules;
use crate::data::Table;
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::collect;
use crate::random::Generator;
use crate::{Context, Result, ensure, invalid};

pub type Values<'a> = CowArray<'a, f64, IxDyn>;
pub type Boxed<'a> = Box<dyn Emission + 'a>;

pub trait Emission: Send + Sync {
    fn kind(&self) -> &'static Kind;

    /// The parameters, as the kind's `build` takes them. The first axis of each is the state.
    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>>;

    /// The number of columns of the data.
    fn columns(&self) -> usize;

    fn likelihoods<'d>(
        &'d self,
        context: &Context,
        data: &'d Observations,
    ) -> Result<Box<dyn Likelihoods + 'd>>;

    /// The maximisation step. `totals` has a row for each state, of the statistics that the
    /// [`likelihoods`](Self::likelihoods) gathered.
    fn update(
        &mut self,
        context: &Context,
        totals: ArrayView2<f64>,
        rules: &Rules,
    ) -> Result<Vec<Spike>>;

    /// Draws rows for the states on `path`. `trials` is for multinomial rows.
    fn sampler(&self, context: &Context, path: &[i64], trials: u64) -> Result<Sampler<'_>>;

    /// Moves two equal states a little apart, in a random direction.
    fn separate(&mut self, twins: [usize; 2], generator: &mut Generator) -> Result<()>;

    /// Moves a state, at random, towards rows that it now finds unlikely.
    fn displace(&mut self, state: usize, generator: &mut Generator) -> Result<()>;

    /// The expected number of a state's rows that are missing, if the statistics count them.
    fn missing_rows(&self, _totals: ArrayView2<f64>, _state: usize) -> f64 {
        0.0
    }

    /// The standard deviation that goes with an entry of the [`Domain::Locations`], in C order.
    fn spread(&self, _entry: usize) -> f64 {
        1.0
    }

    /// The number of components in a state. If there are several, the second axis of each array is
    /// the component, and the first array holds their weights.
    fn components(&self) -> usize {
        1
    }
}

pub struct Kind {
    pub name: &'static str,
    /// One for each array of parameters.
    pub domains: &'static [Domain],
    pub build: for<'a> fn(Vec<Values<'a>>) -> Result<Boxed<'a>>,
}

/// The values that an array of parameters may take, for code that moves them without the data.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    /// They sum to 1 along the last axis.
    Probabilities,
    Rates,
    Locations,
    Variances,
    /// Positive definite matrices on the last two axes.
    Covariances,
}

/// A part of a state's density that has shrunk onto equal values, where it has no upper bound.
pub struct Spike {
    pub state: usize,
    /// Its weight within the state.
    pub share: f64,
    /// Whether it holds more rows than it takes to span the columns.
    pub has_spare_rows: bool,
}

/// Fills a row for each state of a path.
pub type RowSampler<'a, T> = Box<dyn Fn(&mut Generator, &[i64], &mut [T]) + Send + Sync + 'a>;

/// A sampler from a function that fills one row, given its state.
pub fn row_by_row<'a, T>(
    fill: impl Fn(&mut Generator, usize, &mut [T]) + Send + Sync + 'a,
) -> RowSampler<'a, T> {
    Box::new(move |generator, path, out| {
        for (&state, row) in path.iter().zip(out.chunks_exact_mut(out.len() / path.len())) {
            fill(generator, state as usize, row);
        }
    })
}

pub enum Sampler<'a> {
    Counts(RowSampler<'a, i64>),
    Reals(RowSampler<'a, f64>),
}

/// Sequences stacked in one table, in which NaN is a missing cell.
pub struct Observations<'a> {
    pub(in crate::hmm) table: Table<'a>,
    pub(in crate::hmm) lengths: Vec<usize>,
    pub(super) trials: &'a [f64],
}

impl<'a> Observations<'a> {
    /// `trials` is for multinomial rows: one number for all, one for each, or none if unknown.
    pub fn new(table: Table<'a>, lengths: Option<&[i64]>, trials: &'a [f64]) -> Result<Self> {
        let (rows, columns) = table.shape();
        ensure!(rows > 0, "the data are empty, with shape ({rows}, {columns})");
        let whole = [rows as i64];
        let lengths = lengths.unwrap_or(&whole);
        if let Some(index) = lengths.iter().position(|&len| len < 1) {
            return Err(invalid!(
                "lengths must be positive, got {} at index {index}",
                lengths[index]
            ));
        }
        let total: u128 = lengths.iter().map(|&len| len as u128).sum();
        ensure!(total == rows as u128, "lengths add up to {total}, but there are {rows} rows");
        let count = trials.len();
        ensure!(count <= 1 || count == rows, "n_trials has {count} entries, but X has {rows} rows");
        Ok(Self { table, lengths: collect(lengths.iter().map(|&len| len as usize))?, trials })
    }

    pub fn rows(&self) -> usize {
        self.table.n_rows
    }

    pub fn sequences(&self) -> usize {
        self.lengths.len()
    }

    pub(in crate::hmm) fn require_columns(&self, columns: usize) -> Result<()> {
        let found = self.table.n_cols;
        ensure!(found == columns, "the data have {found} columns, but the model expects {columns}");
        Ok(())
    }
}

/// A parameter with the number of axes that its emission needs.
pub fn typed<D: Dimension>(array: Option<Values>) -> Result<CowArray<f64, D>> {
    let usable = array.filter(|array| !array.is_empty() && array.is_standard_layout());
    let typed = usable.and_then(|array| array.into_dimensionality().ok());
    typed.ok_or_else(|| invalid!("the shapes of the model's parameters do not fit together"))
}

pub fn as_slice<S: Data<Elem = f64>, D: Dimension>(array: &ArrayBase<S, D>) -> &[f64] {
    array.as_slice().expect("parameters are in C order")
}

/// Fills `out` with a random vector of that length.
pub fn random_direction(generator: &mut Generator, length: f64, out: &mut [f64]) {
    out.fill_with(|| generator.normal());
    let norm = out.iter().map(|z| z * z).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    out.iter_mut().for_each(|z| *z = *z / norm * length);
}

/// How far [`Emission::separate`] moves each twin, in standard deviations.
pub const SEPARATION: f64 = 0.6;
