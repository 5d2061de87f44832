//! The loss's Hessian on rows in memory: a pass samples its [`Term`]s, and a [`Gram`] sums them.

use ndarray::{Array2, s};

use super::examples::{Examples, Pass, Run};
use super::gram::Gram;
use super::local::append;
use super::loss::Workspace;
use super::outer::{BATCH, OuterProducts};
use super::query::{HessianSum, Query, Sampling, Term};
use crate::memory::{filled, push, reserve, zeros_array};
use crate::{Context, Result};

impl Examples<'_> {
    /// In the order of the rows; and the weight of the rows that were read.
    pub fn terms(
        &self,
        context: &Context,
        query: Query,
        sampling: Sampling,
    ) -> Result<(Vec<Term>, f64)> {
        let (workspace, sampler) = self.fold_losses(
            context,
            query,
            self.pass_of(query),
            || Ok(Sampler::new(sampling)),
            |sampler, workspace, run| sampler.visit_run(workspace, run),
            |total, part| append(&mut total.terms, &part.terms),
        )?;
        Ok((sampler.terms, workspace.totals()[0]))
    }

    /// `terms_per_row` is how many to expect, which decides how the threads share the work.
    pub fn hessian(
        &self,
        context: &Context,
        query: Query,
        sampling: Sampling,
        terms_per_row: f64,
    ) -> Result<HessianSum> {
        let Query { columns, fit_intercept, target, .. } = query;
        let (n_outputs, width) = (target.n_outputs(), columns.len() + 1);
        if n_outputs == 1 || sampling.is_shared {
            return self.one_block(context, query, sampling, terms_per_row);
        }
        let (terms, weight) = self.terms(context, query, sampling)?;
        let gram = Gram::new(*self, columns, fit_intercept, 1)?;
        let mut pairs = filled(Vec::new(), n_outputs * n_outputs)?;
        for term in &terms {
            let [k, l] = term.classes.map(|class| class as usize);
            push(&mut pairs[k * n_outputs + l], *term)?;
        }
        pairs.retain(|terms| !terms.is_empty());
        let matrix = context.fold(
            pairs.iter(),
            terms.len() * width * width / 40,
            |terms| Ok((terms[0].classes, gram.of(context, terms)?)),
            zeros_array((n_outputs * width, n_outputs * width))?,
            |matrix: &mut Array2<f64>, (classes, gram)| {
                let [k, l] = classes.map(|class| class as usize * width);
                for (k, l, sign) in [(k, k, 1.0), (l, l, 1.0), (k, l, -1.0), (l, k, -1.0)] {
                    matrix.slice_mut(s![k..k + width, l..l + width]).scaled_add(sign, &gram);
                }
            },
        )?;
        Ok(HessianSum { matrix, weight })
    }

    /// Where all terms go into one matrix, they are summed while their rows are still in the cache.
    fn one_block(
        &self,
        context: &Context,
        query: Query,
        sampling: Sampling,
        terms_per_row: f64,
    ) -> Result<HessianSum> {
        let gram = Gram::new(*self, query.columns, query.fit_intercept, query.target.n_outputs())?;
        let (order, pass) = (gram.order(), self.pass_of(query));
        let nanos = terms_per_row * (self.labels.len() * gram.nanos_per_term()) as f64;
        let add_whole_batches = |terms: &mut Vec<Term>, sums: &mut OuterProducts| -> Result<()> {
            let count = terms.len() / BATCH * BATCH;
            gram.add(context, &terms[..count], sums)?;
            terms.drain(..count);
            Ok(())
        };
        let (workspace, (sampler, mut sums)) = self.fold_losses(
            context,
            query,
            Pass { operations: pass.operations + 10.0 * nanos, result_len: order * order, ..pass },
            || Ok((Sampler::new(sampling), OuterProducts::new(order)?)),
            |(sampler, sums), workspace, run| {
                sampler.visit_run(workspace, run)?;
                add_whole_batches(&mut sampler.terms, sums)
            },
            |(sampler, sums), part| {
                sums.merge(&part.1);
                append(&mut sampler.terms, &part.0.terms)?;
                add_whole_batches(&mut sampler.terms, sums)
            },
        )?;
        gram.add(context, &sampler.terms, &mut sums)?;
        let mut lower = zeros_array((order, order))?;
        sums.add_to_matrix(&mut lower);
        Ok(HessianSum { matrix: gram.finish(lower)?, weight: workspace.totals()[0] })
    }
}

/// Systematic sampling: a term is kept each time the probabilities add up to another 1.
struct Sampler {
    sampling: Sampling,
    owed: f64,
    terms: Vec<Term>,
}

impl Sampler {
    fn new(sampling: Sampling) -> Self {
        Self { sampling, owed: sampling.threshold / 2.0, terms: Vec::new() }
    }

    fn visit_run(&mut self, workspace: &Workspace, run: Run) -> Result<()> {
        run.rows.enumerate().try_for_each(|(i, row)| self.visit(workspace, i, row))
    }

    /// Offers the terms of `row`, which is row `i` of the workspace.
    #[inline(always)]
    fn visit(&mut self, workspace: &Workspace, i: usize, row: usize) -> Result<()> {
        let factor = workspace.factors[i];
        if workspace.shares.len() == workspace.stride {
            return self.offer(Term { row, classes: [0; 2], size: factor });
        }
        let shares = || (0..).zip(workspace.shares[i..].iter().step_by(workspace.stride));
        if self.sampling.is_shared {
            let total: f64 = shares().map(|(_, share)| share).sum();
            return shares().try_for_each(|(k, share)| {
                self.offer(Term { row, classes: [k; 2], size: factor * share * (total - share) })
            });
        }
        let mut earlier = 0.0;
        for (k, share) in shares() {
            if !self.skips(factor * share * earlier) {
                for (l, other) in shares().take(k as usize) {
                    self.offer(Term { row, classes: [k, l], size: factor * share * other })?;
                }
            }
            earlier += share;
        }
        Ok(())
    }

    /// Whether terms of this total size hold none to keep; if so, they are passed.
    #[inline(always)]
    fn skips(&mut self, total: f64) -> bool {
        let skips = total <= 0.0 || self.owed + total < self.sampling.threshold;
        self.owed += if skips { total } else { 0.0 };
        skips
    }

    #[inline(always)]
    fn offer(&mut self, mut term: Term) -> Result<()> {
        let Sampling { threshold, drops_small, .. } = self.sampling;
        if term.size <= 0.0 || term.size < threshold {
            if drops_small || self.skips(term.size) {
                return Ok(());
            }
            self.owed += term.size - threshold;
            term.size = threshold;
        }
        reserve(&mut self.terms, 1)?;
        self.terms.push(term);
        Ok(())
    }
}
