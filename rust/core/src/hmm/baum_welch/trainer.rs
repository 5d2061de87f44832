//! Takes runs onward, on data that are here or spread over several machines.

use super::expectation::Expected;
use super::run::{Run, Stop};
use crate::hmm::emission::{Observations, Rules};
use crate::hmm::model::Model;
use crate::hmm::recursions::forward::impossibility;
use crate::hmm::recursions::lanes::NEVER;
use crate::hmm::recursions::likelihoods::{Labelled, Likelihoods};
use crate::hmm::recursions::pass::{Pass, Workspace};
use crate::{Context, Result, ensure};

/// For each model, the sum of the partitions' [`statistics`](super::expectation::statistics).
pub type SumStatistics<'a> = dyn Fn(&[&Model<'static>]) -> Result<Vec<Vec<f64>>> + Sync + 'a;

pub enum Source<'a> {
    Local {
        data: &'a Observations<'a>,
        /// For each row, its state, or −1 if that is unknown.
        labels: Option<&'a [i64]>,
    },
    Partitioned(&'a SumStatistics<'a>),
}

pub struct Trainer<'a> {
    pub context: &'a Context<'a>,
    pub source: Source<'a>,
    pub rules: &'a Rules<'a>,
}

impl Trainer<'_> {
    /// Takes each run on until it is done.
    pub fn advance<'r>(
        &self,
        runs: impl IntoIterator<Item = &'r mut Run>,
        stop: Stop,
    ) -> Result<()> {
        let mut runs: Vec<&mut Run> = runs.into_iter().filter(|run| !run.is_done(stop)).collect();
        match self.source {
            Source::Local { data, labels } => {
                let nanos = (data.rows() * 10 + 2000)
                    .saturating_mul(stop.iterations)
                    .saturating_mul(runs.len());
                self.context
                    .for_each(runs.into_iter(), nanos, |run| self.climb(run, data, labels, stop))
            }
            // All the runs share each round of tasks.
            Source::Partitioned(sum_statistics) => {
                while !runs.is_empty() {
                    let totals = sum_statistics(
                        &runs.iter().map(|run| run.candidate()).collect::<Vec<_>>(),
                    )?;
                    ensure!(totals.len() == runs.len(), "each model must have its statistics");
                    for (run, own) in runs.iter_mut().zip(totals) {
                        let expected = Expected::from_statistics(&own, run.model.states())?;
                        run.update(self.context, self.rules, &expected)?;
                    }
                    runs.retain(|run| !run.is_done(stop));
                }
                Ok(())
            }
        }
    }

    fn climb(
        &self,
        run: &mut Run,
        data: &Observations,
        labels: Option<&[i64]>,
        stop: Stop,
    ) -> Result<()> {
        labels.map_or(Ok(()), |labels| check_labels(labels, data.rows(), run.model.states()))?;
        let path = labels.filter(|labels| labels.iter().all(|&label| label >= 0));
        let (context, workspace) = (self.context, &Workspace::default());
        while !run.is_done(stop) {
            context.check()?;
            let mut hints = run.hints;
            let (chain, plain) = run.candidate().bind(context, data)?;
            let labelled = labels.map(|labels| Labelled { inner: &*plain, labels });
            let emission =
                labelled.as_ref().map_or(&*plain, |labelled| labelled as &dyn Likelihoods);
            let pass = Pass { context, chain: &chain, emission, workspace };
            let expected = match path {
                Some(path) => {
                    Expected::count(&Pass { emission: &*plain, ..pass }, &data.lengths, path)?
                }
                None => Expected::infer(&pass, &data.lengths, &mut hints)?,
            };
            if expected.log_likelihood == NEVER && run.history.is_empty() {
                return Err(impossibility(&pass, &data.lengths));
            }
            drop(plain);
            run.hints = hints;
            run.update(context, self.rules, &expected)?;
        }
        Ok(())
    }
}

fn check_labels(labels: &[i64], rows: usize, states: usize) -> Result<()> {
    ensure!(labels.len() == rows, "states has {} entries, but X has {rows} rows", labels.len());
    let is_valid = labels.iter().all(|label| (-1..states as i64).contains(label));
    ensure!(is_valid, "states must run from 0 to {}, or be -1 where unknown", states - 1);
    Ok(())
}
