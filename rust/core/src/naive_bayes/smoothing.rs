//! From counts to log probabilities. With a large vocabulary this is as much work as counting, so
//! it is done in one parallel pass, without temporaries.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::memory::collect;
use crate::simd::elementary::{ln, ln_normal};
use crate::{Context, Result, dispatch, ensure};

/// Values per step: the few arrays of a step stay in the L1 cache.
const STEP: usize = 512;

/// Values per task.
const CHUNK: usize = 32 * STEP;

/// Counts as classes × columns, and the pseudo-count `α` of each column or of all.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    values: &'a [f64],
    alpha: &'a [f64],
    n_cols: usize,
}

impl<'a> Counts<'a> {
    pub fn new(values: &'a [f64], n_cols: usize, alpha: &'a [f64]) -> Result<Self> {
        ensure!(
            n_cols > 0 && [1, n_cols].contains(&alpha.len()),
            "alpha does not match the counts"
        );
        Ok(Self { values, alpha, n_cols })
    }

    /// Each class's counts in chunks: the class, the first column, and the counts.
    fn chunks(self) -> impl Iterator<Item = (usize, usize, &'a [f64])> {
        self.values.chunks(self.n_cols).enumerate().flat_map(|(class, counts)| {
            counts.chunks(CHUNK).enumerate().map(move |(i, counts)| (class, i * CHUNK, counts))
        })
    }

    /// An array of the same shape, cut as [`chunks`](Self::chunks) cuts the counts.
    fn chunks_of(self, out: &mut [f64]) -> impl Iterator<Item = &mut [f64]> {
        out.chunks_mut(self.n_cols).flat_map(|row| row.chunks_mut(CHUNK))
    }

    /// `out = values + times × α`, for the columns from `first` on.
    fn add_alpha(
        self,
        first: usize,
        times: f64,
        values: impl Iterator<Item = f64>,
        out: &mut [f64],
    ) {
        if let [alpha] = self.alpha {
            let added = times * alpha;
            dispatch!(_ => for (out, value) in out.iter_mut().zip(values) {
                *out = value + added;
            });
        } else {
            for ((out, value), alpha) in out.iter_mut().zip(values).zip(&self.alpha[first..]) {
                *out = value + times * alpha;
            }
        }
    }
}

/// `out[c, j] = ln((n[c, j] + α[j]) / totals[c])`, or 1 in place of each `n + α` where they are all
/// 0: any `α` makes such a class uniform, and so does the limit.
pub fn log_shares(
    context: &Context,
    counts: Counts,
    out: &mut [f64],
    totals: &mut [f64],
) -> Result<()> {
    let alpha_total = sum(counts.alpha) * (counts.n_cols / counts.alpha.len()) as f64;
    let nanos = counts.values.len();
    let rows = counts.values.chunks(counts.n_cols).zip(&mut *totals);
    context.for_each(rows, nanos / 4, |(counts, total)| {
        *total = sum(counts) + alpha_total;
        Ok(())
    })?;
    let tasks = collect(counts.chunks().zip(counts.chunks_of(out)))?;
    context.for_each(tasks.into_iter(), 2 * nanos, |((class, first, values), out)| {
        if totals[class] == 0.0 {
            out.fill(-libm::log(counts.n_cols as f64));
            return Ok(());
        }
        let mut ln_total = [totals[class]];
        ln_in_place(&mut ln_total);
        for (i, (values, out)) in values.chunks(STEP).zip(out.chunks_mut(STEP)).enumerate() {
            counts.add_alpha(first + i * STEP, 1.0, values.iter().copied(), out);
            ln_in_place(out);
            out.iter_mut().for_each(|out| *out -= ln_total[0]);
        }
        Ok(())
    })
}

/// Where [`bernoulli_logs`] writes.
pub struct BernoulliLogs<'a> {
    /// `ln p`, as classes × columns.
    pub log_present: &'a mut [f64],
    /// `ln(p / (1 − p))`, likewise.
    pub log_odds: &'a mut [f64],
    /// `Σⱼ ln(1 − p)` for each class.
    pub log_all_absent: &'a mut [f64],
}

/// The logarithms of `p = (n[c, j] + α[j]) / (rows[c] + 2 α[j])`. A class without rows has
/// `p = 1/2` for any `α`, and so in the limit.
pub fn bernoulli_logs(
    context: &Context,
    counts: Counts,
    rows: &[f64],
    BernoulliLogs { log_present, log_odds, log_all_absent }: BernoulliLogs,
) -> Result<()> {
    ensure!(rows.len() * counts.n_cols == counts.values.len(), "class_count_ does not match");
    let outputs = counts.chunks_of(log_present).zip(counts.chunks_of(log_odds));
    let tasks = collect(counts.chunks().zip(outputs))?;
    let nanos = 4 * counts.values.len();
    let sums =
        context.map(tasks.into_iter(), nanos, |((class, first, values), (present, odds))| {
            let n = rows[class];
            let counts = if n > 0.0 { counts } else { Counts { alpha: &[1.0], ..counts } };
            // A feature's count adds the class's weights in another order than its total does. That
            // must not leave one that is always present a small chance, of either sign, of absence.
            let snapped = |&count: &f64| if count > (1.0 - 1e-13) * n { n } else { count };
            let (mut all_absent, mut ln_totals) = (0.0, [0.0; STEP]);
            let steps =
                values.chunks(STEP).zip(present.chunks_mut(STEP).zip(odds.chunks_mut(STEP)));
            for (i, (values, (present, odds))) in steps.enumerate() {
                let (first, ln_totals) = (first + i * STEP, &mut ln_totals[..values.len()]);
                if i == 0 || counts.alpha.len() > 1 {
                    counts.add_alpha(first, 2.0, values.iter().map(|_| n), ln_totals);
                    ln_in_place(ln_totals);
                }
                counts.add_alpha(first, 1.0, values.iter().map(snapped), present);
                counts.add_alpha(first, 1.0, values.iter().map(|count| n - snapped(count)), odds);
                for logs in [&mut *present, &mut *odds] {
                    ln_in_place(logs);
                    dispatch!(_ => for (log, total) in logs.iter_mut().zip(&*ln_totals) {
                        *log -= total;
                    });
                }
                all_absent += sum(odds);
                dispatch!(_ => for (odds, present) in odds.iter_mut().zip(&*present) {
                    *odds = present - *odds;
                });
            }
            Ok((class, all_absent))
        })?;
    log_all_absent.fill(0.0);
    sums.into_iter().for_each(|(class, sum)| log_all_absent[class] += sum);
    Ok(())
}

/// `out = ln(values)`, with the same bits on every processor and no warning for 0.
pub fn logarithms(context: &Context, values: &[f64], out: &mut [f64]) -> Result<()> {
    context.for_each(values.chunks(CHUNK).zip(out.chunks_mut(CHUNK)), values.len(), |(x, out)| {
        out.copy_from_slice(x);
        ln_in_place(out);
        Ok(())
    })
}

pub(super) fn ln_in_place(values: &mut [f64]) {
    let (vectors, tail) = values.as_chunks_mut::<8>();
    let mut last = [1.0; 8];
    last[..tail.len()].copy_from_slice(tail);
    dispatch!(simd => for vector in vectors.iter_mut().chain([&mut last]) {
        let x = f64x8::load_array_ref(simd, vector);
        let is_normal = (x.simd_ge(f64::MIN_POSITIVE) & x.simd_le(f64::MAX)).all_true();
        if is_normal { ln_normal(x) } else { ln(x) }.store_array(vector);
    });
    tail.copy_from_slice(&last[..tail.len()]);
}

/// In eight parts, so that no addition waits for the one before.
pub(super) fn sum(values: &[f64]) -> f64 {
    let (vectors, tail) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for vector in vectors {
        sums.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value);
    }
    sums.iter().chain(tail).sum()
}
