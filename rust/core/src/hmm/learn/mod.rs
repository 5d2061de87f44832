//! Baum-Welch: expected counts, then the parameters that best explain them and the priors.

mod clusters;
mod counting;
mod gaussian;
mod partitioned;
mod run;

pub use clusters::k_means;
pub(super) use counting::path_log_probability;
pub use partitioned::{statistics, update};
pub use run::Run;

use super::boundary::impossibility;
use super::emission::{Emission, Labelled};
use super::lanes::NEVER;
use super::model::{Kind, Model, Observations};
use super::pass::{Pass, Workspace};
use super::smooth::{Experience, Goal, smooth};
use crate::{Context, Result, ensure};

/// Baum-Welch drives an unused transition towards 0. Stopping it here changes no likelihood that a
/// double can show, and spares later passes the wide recursion.
const LEAST_TRANSITION: f64 = 1e-60;

/// A parameter with less weight behind it than this keeps its value.
const LEAST_WEIGHT: f64 = 1e-150;

/// One number for all of a parameter's entries, or one for each.
#[derive(Clone, Copy)]
pub struct Prior<'a>(pub &'a [f64]);

impl Prior<'_> {
    fn at(self, index: usize) -> f64 {
        self.0[if self.0.len() == 1 { 0 } else { index }]
    }
}

/// Which entries of the covariances are one and the same parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    Nothing,
    Columns,
    Components,
    States,
}

pub struct Rules<'a> {
    /// What is learnt: start, transitions, emission probabilities, mixture weights, means,
    /// covariances and Poisson rates, as the letters s, t, e, w, m, c and l.
    pub letters: &'a str,
    /// Dirichlet parameters; the last is for emission probabilities or mixture weights.
    pub start: Prior<'a>,
    pub transitions: Prior<'a>,
    pub probabilities: Prior<'a>,
    /// A Gaussian mean is pulled to `mean` as if by `mean_weight` rows. A Poisson rate has `mean`
    /// added to its counts, and `mean_weight` to its rows.
    pub mean: Prior<'a>,
    pub mean_weight: Prior<'a>,
    /// Added to the sums of squares, and to the rows behind them.
    pub scatter: Prior<'a>,
    pub scatter_weight: Prior<'a>,
    /// For each column, the least variance.
    pub floor: Prior<'a>,
    pub tie: Tie,
}

impl Rules<'_> {
    fn check(&self, model: &Model) -> Result<()> {
        let (columns, size) =
            (model.columns()?, |array: usize| model.emission.get(array).map(|a| a.len()));
        let expected = [
            (self.start, Some(model.states())),
            (self.transitions, Some(model.transitions.len())),
            (self.probabilities, size(0)),
            (self.mean, size(1).or(size(0))),
            (self.mean_weight, size(1).or(size(0))),
            (self.scatter, size(2)),
            (self.scatter_weight, size(2)),
            (self.floor, Some(columns)),
        ];
        let fits = |(prior, size): &(Prior, Option<usize>)| {
            prior.0.len() == 1 || Some(prior.0.len()) == *size
        };
        ensure!(expected.iter().all(fits), "the shapes of the priors do not fit the model");
        Ok(())
    }
}

pub struct Training<'a> {
    pub data: &'a Observations<'a>,
    /// For each row, its state, or −1 if that is unknown.
    pub labels: Option<&'a [i64]>,
    pub rules: Rules<'a>,
    /// A run stops once its history is this long,
    pub iterations: usize,
    /// or once its log-likelihood moves by less.
    pub tolerance: f64,
}

/// The outcome of an expectation step.
struct Expected {
    log_likelihood: f64,
    start: Vec<f64>,
    transitions: Vec<f64>,
    emission: Vec<f64>,
    /// Whether the states were known, so that these are plain counts.
    is_counted: bool,
}

/// An emission's statistics, by statistic and state.
#[derive(Clone, Copy)]
struct Totals<'a> {
    values: &'a [f64],
    width: usize,
}

impl Totals<'_> {
    fn at(self, statistic: usize, state: usize) -> f64 {
        self.values[statistic * self.width + state]
    }
}

impl Training<'_> {
    /// Takes the runs onward, side by side.
    pub fn fit(&self, context: &Context, runs: Vec<&mut Run>) -> Result<()> {
        for run in &runs {
            self.rules.check(&run.model)?;
            self.check_labels(run.model.states())?;
        }
        let nanos = (self.data.rows() * 10 + 2000).saturating_mul(self.iterations);
        context.for_each(runs.into_iter(), nanos, |run| self.run(context, run))
    }

    fn check_labels(&self, states: usize) -> Result<()> {
        let (Some(labels), rows) = (self.labels, self.data.rows()) else { return Ok(()) };
        ensure!(labels.len() == rows, "states has {} entries, but X has {rows} rows", labels.len());
        for (row, label) in labels.iter().enumerate() {
            ensure!(
                (-1..states as i64).contains(label),
                "states has {label} at row {row}, but n_components is {states}: states run from 0 to \
                 {}, or are -1 where unknown",
                states - 1
            );
        }
        Ok(())
    }

    fn run(&self, context: &Context, run: &mut Run) -> Result<()> {
        let path = self.labels.filter(|labels| labels.iter().all(|&label| label >= 0));
        let (workspace, lengths) = (Workspace::default(), &self.data.lengths[..]);
        while run.history.len() < self.iterations && !run.converged {
            context.check()?;
            let mut experience = run.experience;
            let (chain, plain) = run.candidate().bind(context, self.data)?;
            let labelled = self.labels.map(|labels| Labelled { inner: &*plain, labels });
            let emission = labelled.as_ref().map_or(&*plain, |labelled| labelled as &dyn Emission);
            let pass = Pass { context, chain: &chain, emission, workspace: &workspace };
            let expected = match path {
                Some(path) => counting::count(&Pass { emission: &*plain, ..pass }, lengths, path)?,
                None => expect(&pass, lengths, &mut experience)?,
            };
            if expected.log_likelihood == NEVER && run.history.is_empty() {
                return Err(impossibility(&pass, lengths));
            }
            drop(plain);
            run.experience = experience;
            run.advance(context, &self.rules, &expected, self.tolerance)?;
        }
        Ok(())
    }
}

impl Rules<'_> {
    /// Updates the model, and returns whether it is degenerate.
    fn maximise(&self, context: &Context, model: &mut Model, expected: &Expected) -> Result<bool> {
        let (rules, states, columns) = (self, model.states(), model.columns()?);
        let learns = |letter| rules.letters.contains(letter);
        if learns('s') {
            normalise_counts(model.start.to_mut(), 1, |_, j| expected.start[j], rules.start, 0.0);
        }
        if learns('t') {
            let count = |i, j| expected.transitions[i * states + j];
            let least_transition = if expected.is_counted { 0.0 } else { LEAST_TRANSITION };
            let matrix = model.transitions.to_mut();
            normalise_counts(matrix, states, count, rules.transitions, least_transition);
        }
        let totals = Totals { values: &expected.emission, width: states.next_multiple_of(2) };
        match model.kind {
            Kind::Categorical | Kind::Multinomial if learns('e') => {
                let count = |state, symbol| totals.at(symbol, state);
                normalise_counts(
                    model.emission[0].to_mut(),
                    states,
                    count,
                    rules.probabilities,
                    0.0,
                );
            }
            Kind::Poisson if learns('l') => {
                for (index, rate) in model.emission[0].to_mut().iter_mut().enumerate() {
                    let (state, d) = (index / columns, index % columns);
                    let weight = totals.at(columns + d, state) + rules.mean_weight.at(index);
                    if weight > LEAST_WEIGHT {
                        *rate = (totals.at(d, state) + rules.mean.at(index)) / weight;
                    }
                }
            }
            Kind::Diagonal | Kind::Full => {
                return gaussian::maximise(context, model, totals, rules);
            }
            _ => {}
        }
        Ok(false)
    }
}

fn expect(pass: &Pass, lengths: &[usize], experience: &mut Experience) -> Result<Expected> {
    let smoothed = smooth(pass, lengths, Goal::Statistics, experience)?;
    Ok(Expected {
        log_likelihood: smoothed.log_likelihood,
        start: smoothed.statistics.start,
        transitions: smoothed.transitions,
        emission: smoothed.statistics.emission,
        is_counted: false,
    })
}

/// Sets each of `rows` distributions to the mode of its Dirichlet posterior. Zeros stay zero, and a
/// row with no counts stays as it is. Other entries that the prior allows are at least `least`.
fn normalise_counts(
    probabilities: &mut [f64],
    rows: usize,
    count: impl Fn(usize, usize) -> f64,
    prior: Prior,
    least: f64,
) {
    let width = probabilities.len() / rows;
    let mut weights = vec![0.0; width];
    for (i, row) in probabilities.chunks_exact_mut(width).enumerate() {
        let extra = |j: usize| prior.at(i * width + j) - 1.0;
        for (j, weight) in weights.iter_mut().enumerate() {
            *weight = if row[j] > 0.0 { (count(i, j) + extra(j)).max(0.0) } else { 0.0 };
        }
        let total: f64 = weights.iter().sum();
        if total > LEAST_WEIGHT {
            for (j, (p, weight)) in row.iter_mut().zip(&weights).enumerate() {
                *p = (weight / total).max(if extra(j) >= 0.0 { least.min(*p) } else { 0.0 });
            }
        }
    }
}
