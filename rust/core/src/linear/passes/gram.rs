//! `Σ h z zᵀ` over [`Term`]s, where `z` is a row in standard units and then one entry per intercept,
//! of which that of the term's first class, or the only one, is 1.

use ndarray::{Array2, s};

use super::examples::{Examples, prefetch_row, stored};
use super::outer::{BATCH, OuterProducts, term_blocks};
use super::query::Term;
use crate::data::Rows;
use crate::linear::columns::{Columns, NO_SLOT};
use crate::memory::{collect, filled};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// The rows of sampled terms lie far apart, so memory is asked for them this many terms ahead.
const LOOKAHEAD: usize = 6;

pub struct Gram<'a> {
    examples: Examples<'a>,
    columns: &'a Columns,
    fit_intercept: bool,
    n_intercepts: usize,
    /// For dense rows: in the data's own values.
    centres: Vec<f64>,
    /// For sparse rows: each column's position among the `columns`.
    slots: Vec<u32>,
}

impl<'a> Gram<'a> {
    pub fn new(
        examples: Examples<'a>,
        columns: &'a Columns,
        fit_intercept: bool,
        n_intercepts: usize,
    ) -> Result<Self> {
        let (mut centres, mut slots) = (Vec::new(), Vec::new());
        if examples.x.is_sparse() {
            slots = filled(NO_SLOT, examples.x.n_cols())?;
            columns.indices.iter().zip(0..).for_each(|(&column, slot)| slots[column] = slot);
        } else {
            centres = collect((0..columns.len()).map(|j| columns.unshifted_centre(j)))?;
        }
        Ok(Self { examples, columns, fit_intercept, n_intercepts, centres, slots })
    }

    pub fn order(&self) -> usize {
        self.columns.len() + self.n_intercepts
    }

    pub fn nanos_per_term(&self) -> usize {
        let shape = self.examples.shape();
        match shape.is_sparse {
            true => (shape.n_stored / shape.n_rows + 4).pow(2),
            false => 10 + self.order() * (self.order() + 40) / 40,
        }
    }

    /// The whole matrix of some terms.
    pub fn of(&self, context: &Context, terms: &[Term]) -> Result<Array2<f64>> {
        let nanos = terms.len() * self.nanos_per_term();
        self.finish(term_blocks(context, self.order(), terms.len(), nanos, |block, sums| {
            self.add(context, &terms[block], sums)
        })?)
    }

    pub fn add(&self, context: &Context, terms: &[Term], sums: &mut OuterProducts) -> Result<()> {
        if self.examples.x.is_sparse() {
            return self.add_sparse(context, terms, sums);
        }
        let (Columns { indices, scales, .. }, n) = (self.columns, self.columns.len());
        sums.add(context, 0..terms.len(), |range, side, batch| {
            let targets = range.zip(batch.chunks_mut(side));
            with_rows!(self.examples.x, x => dispatch!(_ => for (position, out) in targets {
                if let Some(ahead) = terms.get(position + LOOKAHEAD) {
                    prefetch_row(x.row(ahead.row));
                }
                let term = terms[position];
                let (values, root) = (stored(x.row(term.row)), term.size.sqrt());
                if self.n_intercepts > 1 {
                    out[n..self.order()].fill(0.0);
                }
                out[self.intercept_of(&term)] = root;
                let targets = out.iter_mut().zip(&self.centres).zip(scales);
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
    fn add_sparse(
        &self,
        context: &Context,
        terms: &[Term],
        sums: &mut OuterProducts,
    ) -> Result<()> {
        let (Columns { shift, scales, .. }, mut entries) = (self.columns, Vec::new());
        for (position, term) in terms.iter().enumerate() {
            if position % BATCH == 0 {
                context.check()?;
            }
            if let Some(ahead) = terms.get(position + LOOKAHEAD) {
                with_rows!(self.examples.x, x => prefetch_row(x.row(ahead.row)));
            }
            entries.clear();
            self.examples.for_each_entry(term.row, shift, |column, value| {
                if self.slots[column] != NO_SLOT {
                    let slot = self.slots[column] as usize;
                    entries.push((slot, value * scales[slot]));
                }
            });
            if !entries.is_sorted_by_key(|&(slot, _)| slot) {
                entries.sort_unstable_by_key(|&(slot, _)| slot);
            }
            entries.push((self.intercept_of(term), 1.0));
            sums.add_sparse(term.size, &entries);
        }
        Ok(())
    }

    /// The whole matrix, from the lower triangle of all that was added.
    pub fn finish(&self, mut gram: Array2<f64>) -> Result<Array2<f64>> {
        if self.examples.x.is_sparse() {
            self.centre(&mut gram)?;
        }
        if !self.fit_intercept {
            gram.slice_mut(s![self.columns.len().., ..]).fill(0.0);
        }
        for j in 0..gram.nrows() {
            (0..j).for_each(|l| gram[[l, j]] = gram[[j, l]]);
        }
        Ok(gram)
    }

    fn centre(&self, gram: &mut Array2<f64>) -> Result<()> {
        let (columns, n) = (self.columns, self.columns.len());
        let centres = collect(columns.centres.iter().zip(&columns.scales).map(|(c, s)| c * s))?;
        let means = collect((0..n).map(|j| gram.slice(s![n.., j]).sum()))?;
        let size = gram.diag().slice(s![n..]).sum();
        for j in 0..self.order() {
            // `Σ h zⱼ` before centring is in `means`; that of an intercept is on the diagonal.
            let (centre, mean) = if j < n { (centres[j], means[j]) } else { (0.0, gram[[j, j]]) };
            for l in 0..n.min(j + 1) {
                gram[[j, l]] -= centre * (means[l] - centres[l] * size) + centres[l] * mean;
            }
        }
        Ok(())
    }

    /// The position of its 1 in `z`.
    #[inline(always)]
    fn intercept_of(&self, term: &Term) -> usize {
        self.columns.len() + if self.n_intercepts > 1 { term.classes[0] as usize } else { 0 }
    }
}
