//! The loss's Hessian on rows in memory: a pass samples its [`Term`]s, which are then summed.

use ndarray::{Array2, s};

use super::examples::{Examples, prefetch_row, stored};
use super::local::append;
use super::loss::Workspace;
use super::outer::sum_of_outer_products;
use super::query::{HessianSum, Query, Sampling, Term};
use crate::data::Rows;
use crate::linear::columns::{Columns, NO_SLOT};
use crate::memory::{collect, filled, push, reserve, zeros_array};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// The rows of sampled terms lie far apart, so memory is asked for them this many terms ahead.
const LOOKAHEAD: usize = 6;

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
            0,
            || Ok(Sampler { sampling, owed: sampling.threshold / 2.0, terms: Vec::new() }),
            |sampler, workspace, run| {
                run.rows.enumerate().try_for_each(|(i, row)| sampler.visit(workspace, i, row))
            },
            |total, part| append(&mut total.terms, &part.terms),
        )?;
        Ok((sampler.terms, workspace.totals()[0]))
    }

    pub fn hessian(
        &self,
        context: &Context,
        query: Query,
        sampling: Sampling,
    ) -> Result<HessianSum> {
        let (terms, weight) = self.terms(context, query, sampling)?;
        let Query { columns, fit_intercept, target, .. } = query;
        let (n_outputs, width) = (target.n_outputs(), columns.len() + 1);
        if n_outputs == 1 || sampling.is_shared {
            return Ok(HessianSum {
                matrix: self.gram(context, columns, fit_intercept, &terms, n_outputs)?,
                weight,
            });
        }
        let mut pairs = filled(Vec::new(), n_outputs * n_outputs)?;
        for term in &terms {
            let [k, l] = term.classes.map(|class| class as usize);
            push(&mut pairs[k * n_outputs + l], *term)?;
        }
        pairs.retain(|terms| !terms.is_empty());
        let matrix = context.fold(
            pairs.iter(),
            terms.len() * width * width / 40,
            |terms| Ok((terms[0].classes, self.gram(context, columns, fit_intercept, terms, 1)?)),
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

    /// `Σ h z zᵀ`, where `z` is a row in standard units and then `n_intercepts` entries, of which
    /// that of the term's first class, or the only one, is 1.
    pub fn gram(
        &self,
        context: &Context,
        columns: &Columns,
        fit_intercept: bool,
        terms: &[Term],
        n_intercepts: usize,
    ) -> Result<Array2<f64>> {
        let mut gram = match self.x.is_sparse() {
            true => self.sparse_gram(context, columns, terms, n_intercepts)?,
            false => self.dense_gram(context, columns, terms, n_intercepts)?,
        };
        if !fit_intercept {
            gram.slice_mut(s![columns.len().., ..]).fill(0.0);
        }
        for j in 0..gram.nrows() {
            (0..j).for_each(|l| gram[[l, j]] = gram[[j, l]]);
        }
        Ok(gram)
    }

    fn dense_gram(
        &self,
        context: &Context,
        columns: &Columns,
        terms: &[Term],
        n_intercepts: usize,
    ) -> Result<Array2<f64>> {
        let (Columns { indices, scales, .. }, n) = (columns, columns.len());
        let centres = collect((0..n).map(|j| columns.unshifted_centre(j)))?;
        sum_of_outer_products(context, n + n_intercepts, terms.len(), |range, side, batch| {
            let targets = range.zip(batch.chunks_mut(side));
            with_rows!(self.x, x => dispatch!(_ => for (position, out) in targets {
                if let Some(ahead) = terms.get(position + LOOKAHEAD) {
                    prefetch_row(x.row(ahead.row));
                }
                let term = terms[position];
                let (values, root) = (stored(x.row(term.row)), term.size.sqrt());
                if n_intercepts > 1 {
                    out[n..n + n_intercepts].fill(0.0);
                }
                out[n + intercept_of(&term, n_intercepts)] = root;
                let targets = out.iter_mut().zip(&centres).zip(scales);
                if n == values.len() {
                    for (((out, centre), scale), value) in targets.zip(values) {
                        *out = (value.as_f64() - centre) * scale * root;
                    }
                } else {
                    for (((out, centre), scale), &column) in targets.zip(indices) {
                        *out = (values[column].as_f64() - centre) * scale * root;
                    }
                }
            }))
        })
    }

    /// Sparse rows are centred only after the sum.
    fn sparse_gram(
        &self,
        context: &Context,
        columns: &Columns,
        terms: &[Term],
        n_intercepts: usize,
    ) -> Result<Array2<f64>> {
        let (n, order) = (columns.len(), columns.len() + n_intercepts);
        let mut slots = filled(NO_SLOT, self.x.n_cols())?;
        columns.indices.iter().zip(0..).for_each(|(&column, slot)| slots[column] = slot);
        let sum_block = |terms: &[Term]| {
            let (mut gram, mut entries) = (zeros_array((order, order))?, Vec::new());
            let sums: &mut [f64] = gram.as_slice_mut().expect("it is in C order");
            for (position, term) in terms.iter().enumerate() {
                if let Some(ahead) = terms.get(position + LOOKAHEAD) {
                    with_rows!(self.x, x => prefetch_row(x.row(ahead.row)));
                }
                entries.clear();
                self.for_each_entry(term.row, &columns.shift, |column, value| {
                    if slots[column] != NO_SLOT {
                        let slot = slots[column] as usize;
                        entries.push((slot, value * columns.scales[slot]));
                    }
                });
                if !entries.is_sorted_by_key(|&(slot, _)| slot) {
                    entries.sort_unstable_by_key(|&(slot, _)| slot);
                }
                entries.push((n + intercept_of(term, n_intercepts), 1.0));
                // The columns increase, so this fills the lower triangle.
                for (position, &(j, value)) in entries.iter().enumerate() {
                    let (sums, factor) = (&mut sums[j * order..][..order], term.size * value);
                    entries[..=position].iter().for_each(|&(l, other)| sums[l] += factor * other);
                }
            }
            Ok(gram)
        };
        let per_term = (self.shape().n_stored / self.labels.len() + 4).pow(2);
        let blocks = terms.chunks(1 + (4 * order * order).max(1 << 18) / per_term);
        let total = zeros_array((order, order))?;
        let mut gram: Array2<f64> =
            context.fold(blocks, 2 * terms.len() * per_term, sum_block, total, |total, part| {
                *total += &part
            })?;

        let centres = collect(columns.centres.iter().zip(&columns.scales).map(|(c, s)| c * s))?;
        let means = collect((0..n).map(|j| gram.slice(s![n.., j]).sum()))?;
        let size = gram.diag().slice(s![n..]).sum();
        for j in 0..order {
            // `Σ h zⱼ` before centring is in `means`; that of an intercept is on the diagonal.
            let (centre, mean) = if j < n { (centres[j], means[j]) } else { (0.0, gram[[j, j]]) };
            for l in 0..n.min(j + 1) {
                gram[[j, l]] -= centre * (means[l] - centres[l] * size) + centres[l] * mean;
            }
        }
        Ok(gram)
    }
}

#[inline(always)]
fn intercept_of(term: &Term, n_intercepts: usize) -> usize {
    if n_intercepts > 1 { term.classes[0] as usize } else { 0 }
}

/// Systematic sampling: a term is kept each time the probabilities add up to another 1.
struct Sampler {
    sampling: Sampling,
    owed: f64,
    terms: Vec<Term>,
}

impl Sampler {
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
