//! What a model says about data. Each output has a row for each row of the data, unless stated.

use ndarray::{ArrayView1, ArrayView2};

use super::emission::Observations;
use super::model::{Model, chain_of};
use super::recursions::backward_sampling::sample_paths;
use super::recursions::boundary::log_likelihoods;
use super::recursions::chain::Chain;
use super::recursions::forward::{Semiring, impossibility};
use super::recursions::forward_backward::{Goal, Hints, forward_backward};
use super::recursions::group::Stretch;
use super::recursions::known_path::path_log_probability;
use super::recursions::lanes::{NEVER, centre};
use super::recursions::likelihoods::{Given, Likelihoods};
use super::recursions::pass::{Pass, Workspace};
use super::recursions::plan::{Plan, Purpose, Segment};
use super::recursions::viterbi::viterbi;
use crate::memory::{Buffer, collect};
use crate::random::Seed;
use crate::{Context, Result, ensure};

pub struct Inference<'a> {
    context: &'a Context<'a>,
    chain: Chain,
    emission: Box<dyn Likelihoods + 'a>,
    lengths: &'a [usize],
    workspace: Workspace,
}

impl<'a> Inference<'a> {
    pub fn new(context: &'a Context<'a>, model: &'a Model, data: &'a Observations) -> Result<Self> {
        let (chain, emission) = model.bind(context, data)?;
        let (lengths, workspace) = (&data.lengths, Workspace::default());
        Ok(Self { context, chain, emission, lengths, workspace })
    }

    /// For data that are the log-likelihoods themselves, with a column for each state.
    pub fn of_log_likelihoods(
        context: &'a Context<'a>,
        start: ArrayView1<f64>,
        transitions: ArrayView2<f64>,
        data: &'a Observations,
    ) -> Result<Self> {
        data.require_columns(start.len())?;
        let (chain, emission) = (chain_of(start, transitions)?, Box::new(Given(&data.table)));
        let (lengths, workspace) = (&data.lengths, Workspace::default());
        Ok(Self { context, chain, emission, lengths, workspace })
    }

    /// Starts every sequence from a [`log_predictions`](Self::log_predictions) row instead.
    pub fn resume_from(&mut self, log_prediction: &[f64]) -> Result<()> {
        let (states, found) = (self.chain.states, log_prediction.len());
        ensure!(found == states, "state has {found} entries, but the model has {states} states");
        let mut logs = log_prediction.to_vec();
        let is_valid = centre(&mut logs).is_finite() && !logs.iter().any(|log| log.is_nan());
        ensure!(is_valid, "state must hold log-probabilities, got {log_prediction:?}");
        self.chain.resume_from(logs);
        Ok(())
    }

    fn pass(&self) -> Pass<'_> {
        let Self { context, chain, emission, workspace, .. } = self;
        Pass { context, chain, emission: &**emission, workspace }
    }

    fn forward_plan(&self) -> Result<Plan> {
        let purpose = Purpose { semiring: Semiring::Sum, stores: false, misses: 0 };
        Plan::new(&self.pass(), self.lengths, purpose)
    }

    /// Writes the log-likelihood of each sequence, and returns their sum.
    pub fn log_likelihoods(&self, out: &mut [f64]) -> Result<f64> {
        out.copy_from_slice(&log_likelihoods(&self.pass(), &self.forward_plan()?)?);
        Ok(out.iter().sum())
    }

    /// Writes, for each sequence, the log-probabilities of the state after its last row.
    pub fn log_predictions(&self, out: &mut [f64]) -> Result<()> {
        let Plan { segments, warm_up } = self.forward_plan()?;
        let ends = Semiring::Sum.ends(&self.pass(), &segments, warm_up)?;
        let left_open = |(index, segment): (usize, &Segment)| Stretch {
            rows: segment.rows.clone(),
            start: (!segment.opens).then(|| &ends[index - 1].next[..]),
            closes: false,
        };
        let stretches: Vec<Stretch> =
            collect(segments.iter().enumerate().filter(|(_, s)| s.closes).map(left_open))?;
        let exits = Semiring::Sum.forward_all(&self.pass(), &stretches)?;
        for (out, exit) in out.chunks_exact_mut(self.chain.states).zip(exits) {
            if exit.log_mass == NEVER {
                return Err(impossibility(&self.pass(), self.lengths));
            }
            let log_total = libm::log(exit.next.iter().map(|&log| libm::exp(log)).sum());
            out.iter_mut().zip(exit.next).for_each(|(out, log)| *out = log - log_total);
        }
        Ok(())
    }

    fn forward_backward(&self, goal: Goal) -> Result<f64> {
        Ok(forward_backward(&self.pass(), self.lengths, goal, &mut Hints::default())?
            .log_likelihood)
    }

    /// Writes each state's probability given the rows so far, and returns the log-likelihood.
    pub fn filter(&self, out: &mut [f64]) -> Result<f64> {
        self.forward_backward(Goal::Filter(out))
    }

    /// Writes each state's probability given its whole sequence, and returns the log-likelihood.
    pub fn posteriors(&self, out: &mut [f64]) -> Result<f64> {
        self.forward_backward(Goal::Posteriors(out))
    }

    /// Writes the likeliest path, and returns its joint log-probability with the data.
    pub fn best_path(&self, path: &mut [i64]) -> Result<f64> {
        viterbi(&self.pass(), self.lengths, path)
    }

    /// The same for the likeliest state at each step, a path that may be impossible.
    pub fn best_states(&self, path: &mut [i64]) -> Result<f64> {
        self.forward_backward(Goal::Likeliest(path))?;
        path_log_probability(&self.pass(), self.lengths, path)
    }

    /// Fills `paths` with draws of the whole path given the data, one after another.
    pub fn sample_paths(&self, seed: Seed, paths: &mut [i64]) -> Result<()> {
        let mut logs = Buffer::zeros_2d(self.lengths.iter().sum(), self.chain.states)?;
        self.forward_backward(Goal::LogFilter(&mut logs))?;
        sample_paths(&self.pass(), self.lengths, &logs, seed, paths)
    }
}
