//! One climb of Baum-Welch, a pass over the data at a time, wherever those passes are made.
//!
//! After every second iteration a run may try an extrapolated model. That is kept, as one
//! iteration, if it has gained after one update.

use ndarray::Array1;

use super::expectation::Expected;
use super::maximisation::{Collapse, maximise};
use super::squarem::extrapolate;
use crate::hmm::emission::Rules;
use crate::hmm::model::Model;
use crate::hmm::recursions::forward_backward::Hints;
use crate::memory::push;
use crate::{Context, Result};

/// The first iterations choose the optimum, and are left alone.
const PLAIN_ITERATIONS: usize = 4;

/// The limit on the step length at first. It grows by this factor whenever a step that reaches it
/// is kept.
const STEP_FACTOR: f64 = 4.0;

#[derive(Clone, Copy)]
pub struct Stop {
    /// A run stops once its history is this long,
    pub iterations: usize,
    /// or once its log-likelihood moves by less.
    pub tolerance: f64,
}

pub struct Run {
    /// The outcome of the latest iteration.
    pub model: Model<'static>,
    /// The log-likelihood before each iteration.
    pub history: Vec<f64>,
    /// The expected number of observed rows in each state, behind the latest iteration.
    pub occupancy: Array1<f64>,
    /// The states whose likelihood only the floor on a variance bounds, constant regimes apart.
    pub collapsed: Vec<Collapse>,
    pub(super) hints: Hints,
    /// How far the latest iteration moved the log-likelihood, if it was a plain one.
    change: f64,
    /// `None` if the run does not extrapolate.
    longest_step: Option<f64>,
    /// The model before the latest iteration, if no extrapolation has used it.
    previous: Option<Model<'static>>,
    trial: Option<Trial>,
}

/// An extrapolated model.
struct Trial {
    model: Model<'static>,
    step: f64,
    is_updated: bool,
}

impl Run {
    /// Extrapolations are judged by the likelihood, so they do not suit a fit with priors.
    pub fn new(start: &Model, extrapolates: bool) -> Result<Self> {
        Ok(Self {
            model: start.copy()?,
            history: Vec::new(),
            occupancy: Array1::zeros(start.states()),
            collapsed: Vec::new(),
            hints: Hints::default(),
            change: f64::INFINITY,
            longest_step: extrapolates.then_some(STEP_FACTOR),
            previous: None,
            trial: None,
        })
    }

    pub fn log_likelihood(&self) -> f64 {
        self.history.last().copied().unwrap_or(f64::NEG_INFINITY)
    }

    pub fn has_converged(&self, tolerance: f64) -> bool {
        self.change < tolerance
    }

    pub(super) fn is_done(&self, stop: Stop) -> bool {
        self.history.len() >= stop.iterations || self.has_converged(stop.tolerance)
    }

    /// The model whose expected counts are wanted next.
    pub(super) fn candidate(&self) -> &Model<'static> {
        self.trial.as_ref().map_or(&self.model, |trial| &trial.model)
    }

    /// Takes the counts of the [`candidate`](Self::candidate).
    pub(super) fn update(
        &mut self,
        context: &Context,
        rules: &Rules,
        expected: &Expected,
    ) -> Result<()> {
        let (now, last) = (expected.log_likelihood, self.log_likelihood());
        let mut updated = self.candidate().copy()?;
        let collapsed = maximise(context, &mut updated, expected, rules)?;
        let is_plain = self.trial.is_none();
        match self.trial.take() {
            None => self.change = if now == last { 0.0 } else { (now - last).abs() },
            Some(trial) if !trial.is_updated => {
                self.trial = Some(Trial { model: updated, is_updated: true, ..trial });
                return Ok(());
            }
            Some(trial) if now >= last && collapsed.len() <= self.collapsed.len() => {
                let grown =
                    |longest| if trial.step < longest { longest } else { longest * STEP_FACTOR };
                self.longest_step = self.longest_step.map(grown);
                (self.change, self.previous) = (f64::INFINITY, Some(trial.model));
            }
            Some(trial) => {
                self.longest_step = Some((trial.step / STEP_FACTOR).max(2.0));
                return Ok(());
            }
        }
        push(&mut self.history, now)?;
        let before = std::mem::replace(&mut self.model, updated);
        (self.collapsed, self.occupancy) = (collapsed, expected.visits());
        for (state, rows) in self.occupancy.iter_mut().enumerate() {
            *rows -= self.model.emission.missing_rows(expected.emission(), state);
        }
        if let (true, Some(longest)) = (is_plain, self.longest_step) {
            match self.previous.take() {
                Some(first) if self.history.len() >= PLAIN_ITERATIONS => {
                    let found = extrapolate([&first, &before, &self.model], longest)?;
                    self.trial =
                        found.map(|(model, step)| Trial { model, step, is_updated: false });
                }
                _ => self.previous = Some(before),
            }
        }
        Ok(())
    }
}
