//! Results that hang on the signs of the outputs, such as a class.
//!
//! They are tried in 16-bit integers, then in single precision, and then in double. A row moves on
//! only while its result is uncertain, so every result is the one that double precision gives.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::coarse::BLOCK;
use super::evaluate::{Admitted, Queries};
use super::model::{Basis, Expansion, Rough};
use crate::data::Matrix;
use crate::kernels::points::points_of;
use crate::memory::{collect, filled};
use crate::runtime::blocks;
use crate::{Context, Result};

/// Fewer rows leave too many lanes of the integer product empty.
const LEAST_COARSE_ROWS: usize = 16;

const UNDECIDED: i64 = -1;

/// From a row's outputs to its result.
pub trait Rule: Sync {
    fn decide(&self, values: &[f64]) -> usize;

    /// The results of `N` rows, where they follow from each output's sign; 0 is a sign uncertain.
    fn decide_by_signs<const N: usize>(&self, signs: &[[i8; N]]) -> [Option<usize>; N];
}

impl Expansion {
    /// Fills `out` with each query's result.
    pub fn decide(
        &self,
        context: &Context,
        queries: Queries,
        intercepts: &[f64],
        rule: &impl Rule,
        out: &mut [i64],
    ) -> Result<()> {
        if let Basis::Weights(_) = self.basis {
            let finish = |values: &[f64], out: &mut [i64]| {
                out[0] = rule.decide(values) as i64;
                Ok(())
            };
            return self.evaluate(context, queries, intercepts, &finish, out);
        }
        let queries = self.admit(context, queries, intercepts)?;
        out.fill(UNDECIDED);
        if let Admitted::Rows(x) = queries {
            self.decide_coarsely(context, x, intercepts, rule, out)?;
        }
        let pending = collect((0..out.len() as u32).filter(|&row| out[row as usize] == UNDECIDED))?;
        let (mut results, band) = (filled(None, pending.len())?, self.band(pending.len()));
        let bands = pending.chunks(band).zip(results.chunks_mut(band));
        context.for_each(bands, self.nanos(pending.len()), |(rows, results)| {
            if let Admitted::Rows(x) = queries {
                self.decide_roughly(context, x, rows, intercepts, rule, results)?;
            }
            let left = rows.iter().zip(&*results).filter(|(_, result)| result.is_none());
            let left: Vec<u32> = left.map(|(&row, _)| row).collect();
            let values = self.exact(context, &queries, &left, intercepts)?;
            let left = results.iter_mut().filter(|result| result.is_none());
            for (result, values) in left.zip(values.chunks(self.n_outputs)) {
                *result = Some(rule.decide(values));
            }
            Ok(())
        })?;
        for (&row, result) in pending.iter().zip(results.into_iter().flatten()) {
            out[row as usize] = result as i64;
        }
        Ok(())
    }

    fn decide_coarsely(
        &self,
        context: &Context,
        x: Matrix,
        intercepts: &[f64],
        rule: &impl Rule,
        out: &mut [i64],
    ) -> Result<()> {
        let Basis::Vectors(embedding, _, Some(Rough { coarse: Some(coarse), errors, .. })) =
            &self.basis
        else {
            return Ok(());
        };
        let (n_rows, tried, failed) = (out.len(), AtomicUsize::new(0), AtomicUsize::new(0));
        if n_rows < LEAST_COARSE_ROWS {
            return Ok(());
        }
        let work = blocks(n_rows, BLOCK).zip(out.chunks_mut(BLOCK));
        context.for_each(work, self.nanos(n_rows) / 4, |(rows, out)| {
            // It takes about half the time of single precision, so it must settle half of the rows.
            if 2 * failed.load(Relaxed) > tried.load(Relaxed) + BLOCK / 2 {
                return Ok(());
            }
            let points = embedding.points(context, x, &points_of(rows)?)?;
            let signs = coarse.signs(context, &points, intercepts, errors)?;
            for (out, result) in out.iter_mut().zip(rule.decide_by_signs(&signs)) {
                *out = result.map_or(UNDECIDED, |result| result as i64);
            }
            tried.fetch_add(out.len(), Relaxed);
            failed.fetch_add(out.iter().filter(|&&result| result == UNDECIDED).count(), Relaxed);
            Ok(())
        })
    }

    fn decide_roughly(
        &self,
        context: &Context,
        x: Matrix,
        rows: &[u32],
        intercepts: &[f64],
        rule: &impl Rule,
        results: &mut [Option<usize>],
    ) -> Result<()> {
        let Basis::Vectors(embedding, _, Some(rough)) = &self.basis else { return Ok(()) };
        let points = embedding.points::<f32>(context, x, rows)?;
        let fill = |segment: usize, rows: &[u32], lines: &mut [f32]| {
            rough.packs[segment].fill(&points, rows, lines);
            Ok(())
        };
        let values = self.sum(context, rows.len(), &rough.coefficients, intercepts, &fill)?;
        let mut signs = filled([0], self.n_outputs)?;
        let each = values.chunks(self.n_outputs).zip(&points.squares).zip(results);
        for ((values, &square), result) in each.filter(|((_, square), _)| **square < 1e20) {
            let factor = embedding.kernel.rounding_factor(square);
            for (sign, (value, error)) in signs.iter_mut().zip(values.iter().zip(&rough.errors)) {
                let is_sure = (value.abs() > error * factor) & value.is_finite();
                *sign = [i8::from(is_sure) * if *value > 0.0 { 1 } else { -1 }];
            }
            [*result] = rule.decide_by_signs(&signs);
        }
        Ok(())
    }
}
