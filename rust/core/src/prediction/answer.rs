//! From a classifier's scores to what the caller asked for. A block of scores has a row in each lane:
//!
//! ```text
//! [class 0 of rows 0..8] [class 1 of rows 0..8] … [class 0 of rows 8..16] …
//! ```

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::memory::collect;
use crate::simd::elementary::{exp_flushed, ln_normal};
use crate::simd::lanes::transpose_pairs;
use crate::{Result, dispatch};

pub const LANES: usize = 8;

/// One number for each of eight rows.
pub type Lanes = [f64; LANES];

/// What to compute, and where to put it. All but the classes are rows × classes.
pub enum Answer<'a> {
    Scores(&'a mut [f64]),
    LogProbabilities(&'a mut [f64]),
    Probabilities(&'a mut [f64]),
    /// The first class with the highest score.
    Classes(&'a mut [i64]),
}

impl Answer<'_> {
    /// Runs of `n_rows` rows.
    pub fn split(self, n_rows: usize, n_classes: usize) -> Result<Vec<Self>> {
        let len = n_rows * n_classes;
        match self {
            Self::Scores(out) => collect(out.chunks_mut(len).map(Self::Scores)),
            Self::LogProbabilities(out) => collect(out.chunks_mut(len).map(Self::LogProbabilities)),
            Self::Probabilities(out) => collect(out.chunks_mut(len).map(Self::Probabilities)),
            Self::Classes(out) => collect(out.chunks_mut(n_rows).map(Self::Classes)),
        }
    }

    /// The probabilities are the softmax, `exp(s − best) / Σ exp(s − best)`. Uses up the scores, and
    /// returns whether each row had a finite best one and no NaN.
    pub fn write(self, scores: &mut [Lanes], n_classes: usize) -> bool {
        dispatch!(simd => self.write_with(simd, scores, n_classes))
    }

    #[inline(always)]
    fn write_with<S: Simd>(mut self, simd: S, scores: &mut [Lanes], n_classes: usize) -> bool {
        if let (Self::Probabilities(out), 2) = (&mut self, n_classes) {
            return write_two_probabilities(simd, scores.as_chunks().0, out);
        }
        let zero = f64x8::splat(simd, 0.0);
        let mut regular = zero.simd_eq(zero);
        for (group, scores) in scores.chunks_exact_mut(n_classes).enumerate() {
            let (mut best, mut winner) = (f64x8::splat(simd, f64::NEG_INFINITY), zero);
            let mut class = zero;
            for score in &*scores {
                let score = f64x8::load_array_ref(simd, score);
                regular &= score.simd_eq(score);
                let wins = score.simd_gt(best);
                (best, winner) = (best.max(score), wins.select(class, winner));
                class += 1.0;
            }
            regular &= best.is_finite();
            match &mut self {
                Self::Scores(_) => {}
                Self::LogProbabilities(_) => {
                    let mut total = zero;
                    for score in &*scores {
                        total += exp_flushed(f64x8::load_array_ref(simd, score) - best);
                    }
                    let ln_total = ln_normal(total);
                    for score in scores {
                        (gap(f64x8::load_array_ref(simd, score), best) - ln_total)
                            .store_array(score);
                    }
                }
                Self::Probabilities(_) => {
                    for score in scores {
                        gap(f64x8::load_array_ref(simd, score), best).store_array(score);
                    }
                }
                Self::Classes(out) => {
                    for (out, class) in out[group * LANES..].iter_mut().zip(winner.to_array()) {
                        *out = class as i64;
                    }
                }
            }
        }
        if let Self::Probabilities(_) = self {
            exponentiate_and_normalise(simd, scores, n_classes);
        }
        if let Self::Scores(out) | Self::LogProbabilities(out) | Self::Probabilities(out) = self {
            write_rows(simd, scores, n_classes, out);
        }
        regular.all_true()
    }
}

/// `score − best`, but never so near 0 that a lower score would get the best one's probability.
#[inline(always)]
fn gap<S: Simd>(score: f64x8<S>, best: f64x8<S>) -> f64x8<S> {
    let least = f64x8::splat(best.token(), -2.0 * f64::EPSILON);
    score.simd_lt(best).select((score - best).min(least), f64x8::splat(best.token(), 0.0))
}

/// The commonest case needs only one exponential per row.
#[inline(always)]
fn write_two_probabilities<S: Simd>(simd: S, scores: &[[Lanes; 2]], out: &mut [f64]) -> bool {
    let one = f64x8::splat(simd, 1.0);
    let mut regular = one.simd_eq(one);
    for ([a, b], out) in scores.iter().zip(out.chunks_mut(2 * LANES)) {
        let (a, b) = (f64x8::load_array_ref(simd, a), f64x8::load_array_ref(simd, b));
        let (second_wins, best) = (b.simd_gt(a), a.max(b));
        regular &= best.is_finite() & a.simd_eq(a) & b.simd_eq(b);
        let odds = exp_flushed(gap(a.min(b), best));
        let winner = one / (one + odds);
        let loser = odds * winner;
        let (low, high) =
            second_wins.select(loser, winner).interleave(second_wins.select(winner, loser));
        let rows = [low.to_array(), high.to_array()];
        match out.first_chunk_mut::<{ 2 * LANES }>() {
            Some(whole) => whole.copy_from_slice(rows.as_flattened()),
            None => out.copy_from_slice(&rows.as_flattened()[..out.len()]),
        }
    }
    regular.all_true()
}

/// One flat loop of exponentials, which overlap in the processor however few the classes are.
#[inline(always)]
fn exponentiate_and_normalise<S: Simd>(simd: S, scores: &mut [Lanes], n_classes: usize) {
    for score in &mut *scores {
        exp_flushed(f64x8::load_array_ref(simd, score)).store_array(score);
    }
    for group in scores.chunks_exact_mut(n_classes) {
        let mut total = f64x8::splat(simd, 0.0);
        for share in &*group {
            total += f64x8::load_array_ref(simd, share);
        }
        let scale = f64x8::splat(simd, 1.0) / total;
        for share in group {
            (f64x8::load_array_ref(simd, share) * scale).store_array(share);
        }
    }
}

#[inline(always)]
fn write_rows<S: Simd>(simd: S, scores: &[Lanes], n_classes: usize, out: &mut [f64]) {
    for (group, out) in scores.chunks_exact(n_classes).zip(out.chunks_mut(LANES * n_classes)) {
        if out.len() < LANES * n_classes || n_classes == 1 {
            for (lane, row) in out.chunks_exact_mut(n_classes).enumerate() {
                row.iter_mut().zip(group).for_each(|(out, score)| *out = score[lane]);
            }
        } else if n_classes < 4 {
            for (class, score) in group.iter().enumerate() {
                for lane in 0..LANES {
                    out[lane * n_classes + class] = score[lane];
                }
            }
        } else {
            // The last four classes may overlap those before.
            for first in (0..n_classes).step_by(4).map(|first| first.min(n_classes - 4)) {
                let four = &group[first..][..4];
                for pair in 0..LANES / 2 {
                    let pairs = std::array::from_fn(|class| &four[class].as_chunks().0[pair]);
                    for (side, row) in transpose_pairs(simd, pairs).into_iter().enumerate() {
                        row.store_slice(&mut out[(2 * pair + side) * n_classes + first..][..4]);
                    }
                }
            }
        }
    }
}
