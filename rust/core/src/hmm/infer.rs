//! What a model says about data. Each output has a row for each row of the data, unless stated.

use super::boundary::{Semiring, impossibility, log_likelihoods};
use super::chain::Chain;
use super::emission::Emission;
use super::lanes::{NEVER, centre};
use super::learn::path_log_probability;
use super::model::{Model, Observations};
use super::pass::{Leg, Pass, Workspace};
use super::plan::{Plan, Purpose, Segment};
use super::sample::sample_paths;
use super::smooth::{Experience, Goal, smooth};
use super::viterbi::viterbi;
use crate::memory::Buffer;
use crate::random::Seed;
use crate::{Context, Result, ensure};

pub struct Inference<'a> {
    context: &'a Context<'a>,
    chain: Chain,
    emission: Box<dyn Emission + 'a>,
    lengths: &'a [usize],
    workspace: Workspace,
}

impl<'a> Inference<'a> {
    pub fn new(context: &'a Context<'a>, model: &'a Model, data: &'a Observations) -> Result<Self> {
        let (chain, emission) = model.bind(context, data)?;
        Ok(Self {
            context,
            chain,
            emission,
            lengths: &data.lengths,
            workspace: Workspace::default(),
        })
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

    fn plan_sweep(&self) -> Result<Plan> {
        let purpose = Purpose { semiring: Semiring::Sum, stores: false, misses: 0 };
        Plan::new(&self.pass(), self.lengths, purpose)
    }

    /// Writes the log-likelihood of each sequence, and returns their sum.
    pub fn log_likelihoods(&self, out: &mut [f64]) -> Result<f64> {
        out.copy_from_slice(&log_likelihoods(&self.pass(), &self.plan_sweep()?)?);
        Ok(out.iter().sum())
    }

    /// Writes, for each sequence, the log-probabilities of the state after its last row.
    pub fn log_predictions(&self, out: &mut [f64]) -> Result<()> {
        let Plan { segments, warm_up } = self.plan_sweep()?;
        let ends = Semiring::Sum.ends(&self.pass(), &segments, warm_up)?;
        let left_open = |(index, segment): (usize, &Segment)| Leg {
            rows: segment.rows.clone(),
            start: (!segment.opens).then(|| &ends[index - 1].next[..]),
            closes: false,
        };
        let legs: Vec<Leg> =
            segments.iter().enumerate().filter(|(_, s)| s.closes).map(left_open).collect();
        let exits = Semiring::Sum.sweep_all(&self.pass(), &legs)?;
        for (out, exit) in out.chunks_exact_mut(self.chain.states).zip(exits) {
            if exit.log_mass == NEVER {
                return Err(impossibility(&self.pass(), self.lengths));
            }
            let log_total = libm::log(exit.next.iter().map(|&log| libm::exp(log)).sum());
            out.iter_mut().zip(exit.next).for_each(|(out, log)| *out = log - log_total);
        }
        Ok(())
    }

    fn smooth(&self, goal: Goal) -> Result<f64> {
        Ok(smooth(&self.pass(), self.lengths, goal, &mut Experience::default())?.log_likelihood)
    }

    /// Writes each state's probability given the rows so far, and returns the log-likelihood.
    pub fn filter(&self, out: &mut [f64]) -> Result<f64> {
        self.smooth(Goal::Filter(out))
    }

    /// Writes each state's probability given its whole sequence, and returns the log-likelihood.
    pub fn posteriors(&self, out: &mut [f64]) -> Result<f64> {
        self.smooth(Goal::Posteriors(out))
    }

    /// Writes the likeliest path, and returns its joint log-probability with the data.
    pub fn best_path(&self, path: &mut [i64]) -> Result<f64> {
        viterbi(&self.pass(), self.lengths, path)
    }

    /// The same for the likeliest state at each step, a path that may be impossible.
    pub fn best_states(&self, path: &mut [i64]) -> Result<f64> {
        self.smooth(Goal::Likeliest(path))?;
        path_log_probability(&self.pass(), self.lengths, path)
    }

    /// Fills `paths` with draws of the whole path given the data, one after another.
    pub fn sample_paths(&self, seed: Seed, paths: &mut [i64]) -> Result<()> {
        let mut logs = Buffer::zeros_2d(self.lengths.iter().sum(), self.chain.states)?;
        self.smooth(Goal::LogFilter(&mut logs))?;
        sample_paths(&self.pass(), self.lengths, &logs, seed, paths)
    }
}
