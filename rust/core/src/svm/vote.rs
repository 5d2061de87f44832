//! From the decision values of every pair of classes to a class, scores or probabilities.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::classify::MOST_CLASSES;
use crate::kernels::{Finish, Group, Rule};
use crate::linalg::{cholesky, solve_lower, solve_lower_transposed};
use crate::simd::elementary::exp;
use crate::{Context, Result, dispatch, ensure};

/// No pair's probability is nearer than this to 0 or 1.
const LEAST_PROBABILITY: f64 = 1e-7;

/// The pairs that each class's support vectors feed, given how many each class has.
pub fn pair_groups(counts: &[u32]) -> Result<Vec<Group>> {
    let group = |&count: &u32| Group { len: count as usize, outputs: vec![] };
    let mut groups: Vec<_> = counts.iter().map(group).collect();
    Ballot::new(counts.len(), false)?.for_each_pair(|a, b, pair| {
        groups[a].outputs.push(pair);
        groups[b].outputs.push(pair);
    });
    Ok(groups)
}

/// How the decision values of one row are counted.
///
/// Pair `(a, b)` is positive for `a`, except that with two classes it is positive for the second.
#[derive(Clone, Copy, Debug)]
pub struct Ballot {
    n_classes: usize,
    /// Whether equal votes go to the larger sum of decision values, rather than the first class.
    break_ties: bool,
}

impl Ballot {
    pub fn new(n_classes: usize, break_ties: bool) -> Result<Self> {
        ensure!(
            (2..=MOST_CLASSES).contains(&n_classes),
            "there must be 2 to {MOST_CLASSES} classes"
        );
        Ok(Self { n_classes, break_ties })
    }

    pub fn n_pairs(self) -> usize {
        self.n_classes * (self.n_classes - 1) / 2
    }

    pub fn check_sigmoids(self, (slopes, offsets): (&[f64], &[f64])) -> Result<()> {
        let count = self.n_pairs();
        let is_valid =
            |values: &[f64]| values.len() == count && values.iter().all(|v| v.is_finite());
        ensure!(
            is_valid(slopes) && is_valid(offsets),
            "probA_ and probB_ must be {count} finite number(s)"
        );
        Ok(())
    }

    /// Applies `finish` to each row of decision values and its part of `out`.
    pub fn count_rows<O: Send>(
        self,
        context: &Context,
        values: &[f64],
        finish: Finish<O>,
        out: &mut [O],
    ) -> Result<()> {
        let n_pairs = self.n_pairs();
        let Some(width) = out.len().checked_div(values.len() / n_pairs) else { return Ok(()) };
        let run = 8192_usize.div_ceil(n_pairs);
        let runs = values.chunks(run * n_pairs).zip(out.chunks_mut(run * width));
        context.for_each(runs, 3 * values.len(), |(values, out)| {
            values.chunks(n_pairs).zip(out.chunks_mut(width)).for_each(|(v, out)| finish(v, out));
            Ok(())
        })
    }

    /// Calls `visit(a, b, pair)` on each pair.
    #[inline(always)]
    fn for_each_pair(self, mut visit: impl FnMut(usize, usize, usize)) {
        let mut pair = 0;
        for a in 0..self.n_classes {
            for b in a + 1..self.n_classes {
                visit(a, b, pair);
                pair += 1;
            }
        }
    }

    pub fn winner(self, values: &[f64]) -> usize {
        if self.n_classes == 2 {
            return usize::from(values[0] >= 0.0);
        }
        let mut scores = vec![0.0; self.n_classes];
        if self.break_ties {
            self.scores(values, &mut scores);
        } else {
            self.for_each_pair(|a, b, pair| scores[if values[pair] > 0.0 { a } else { b }] += 1.0);
        }
        (0..self.n_classes)
            .fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
    }

    /// Each class's votes, plus its sum of decision values squeezed to within a third of a vote.
    pub fn scores(self, values: &[f64], out: &mut [f64]) {
        let mut sums = vec![0.0; self.n_classes];
        out.fill(0.0);
        self.for_each_pair(|a, b, pair| {
            out[if values[pair] > 0.0 { a } else { b }] += 1.0;
            sums[a] += values[pair];
            sums[b] -= values[pair];
        });
        for (score, sum) in out.iter_mut().zip(sums) {
            *score += sum / (3.0 * (sum.abs() + 1.0));
        }
    }

    /// Class probabilities whose largest is the [`winner`](Self::winner)'s.
    pub fn probabilities(
        self,
        values: &[f64],
        (slopes, offsets): (&[f64], &[f64]),
        out: &mut [f64],
    ) {
        let sign = if self.n_classes == 2 { -1.0 } else { 1.0 };
        let mut firsts = vec![0.0; values.len().next_multiple_of(8)];
        for pair in 0..values.len() {
            firsts[pair] = sign * values[pair] * slopes[pair] + offsets[pair];
        }
        dispatch!(simd => for chunk in firsts.chunks_exact_mut(8) {
            let first = f64x8::splat(simd, 1.0) / (exp(f64x8::from_slice(simd, chunk)) + 1.0);
            first.max(LEAST_PROBABILITY).min(1.0 - LEAST_PROBABILITY).store_slice(chunk);
        });
        if self.n_classes == 2 {
            out.copy_from_slice(&[firsts[0], 1.0 - firsts[0]]);
        } else {
            self.couple(&firsts, out);
        }
        favour(self.winner(values), out);
    }

    /// The second method of Wu, Lin and Weng: minimises `Σ (r_ba p_a − r_ab p_b)² = pᵀQp` subject to
    /// `Σp = 1`, so that `p ∝ (Q + 11ᵀ)⁻¹ 1`.
    fn couple(self, firsts: &[f64], out: &mut [f64]) {
        let k = self.n_classes;
        let mut matrix = vec![1.0; k * k];
        self.for_each_pair(|a, b, pair| {
            let (first, second) = (firsts[pair], 1.0 - firsts[pair]);
            matrix[a * k + a] += second * second;
            matrix[b * k + b] += first * first;
            matrix[b * k + a] -= first * second;
        });
        out.fill(1.0);
        if cholesky(&mut matrix, k) {
            solve_lower(&matrix, k, out);
            solve_lower_transposed(&matrix, k, out);
        }
        out.iter_mut().for_each(|p| *p = p.max(f64::EPSILON));
        normalise(out);
    }
}

impl Rule for Ballot {
    fn decide(&self, values: &[f64]) -> usize {
        self.winner(values)
    }

    fn decide_by_signs<const N: usize>(&self, signs: &[[i8; N]]) -> [Option<usize>; N] {
        if self.n_classes == 2 {
            return signs[0].map(|sign| (sign != 0).then_some(usize::from(sign > 0)));
        }
        // The fewest and the most votes that each class can have.
        let mut votes = vec![[[0; N], [self.n_classes as i16 - 1; N]]; self.n_classes];
        let mut signs = signs.iter();
        for a in 0..self.n_classes {
            let [mut fewest, mut most] = votes[a];
            for ([other_fewest, other_most], signs) in votes[a + 1..].iter_mut().zip(&mut signs) {
                for row in 0..N {
                    let (won, lost) = (i16::from(signs[row] > 0), i16::from(signs[row] < 0));
                    (fewest[row], other_most[row]) = (fewest[row] + won, other_most[row] - won);
                    (most[row], other_fewest[row]) = (most[row] - lost, other_fewest[row] + lost);
                }
            }
            votes[a] = [fewest, most];
        }
        let (mut best, mut leaders, mut rivals) = ([0; N], [0; N], [0; N]);
        for (class, [fewest, _]) in (0i16..).zip(&votes) {
            for row in 0..N {
                leaders[row] = if fewest[row] > best[row] { class } else { leaders[row] };
                best[row] = fewest[row].max(best[row]);
            }
        }
        for (class, [_, most]) in (0i16..).zip(&votes) {
            for row in 0..N {
                let loses_ties = !self.break_ties & (class > leaders[row]);
                let is_rival = most[row] >= best[row] + i16::from(loses_ties);
                rivals[row] += i16::from(is_rival & (class != leaders[row]));
            }
        }
        std::array::from_fn(|row| (rivals[row] == 0).then_some(leaders[row] as usize))
    }
}

fn normalise(probabilities: &mut [f64]) {
    let total: f64 = probabilities.iter().sum();
    probabilities.iter_mut().for_each(|p| *p /= total);
}

/// The nearest distribution in which `winner` leads: it is pooled with the classes above it. The
/// lead that it gets is tiny, and keeps such rows in their order.
fn favour(winner: usize, probabilities: &mut [f64]) {
    let own = probabilities[winner];
    if probabilities.iter().filter(|&&p| p >= own * (1.0 - 1e-12)).count() == 1 {
        return;
    }
    let mut sorted = probabilities.to_vec();
    sorted.swap_remove(winner);
    sorted.sort_unstable_by(|a, b| b.total_cmp(a));
    let (mut level, mut pooled) = (own, 1.0);
    for p in sorted {
        if p > level {
            pooled += 1.0;
            level += (p - level) / pooled;
        }
    }
    probabilities.iter_mut().for_each(|p| *p = p.min(level));
    probabilities[winner] = level * (1.0 + 1e-11 * (1.0 + own));
    normalise(probabilities);
}
