//! From the decision values of every pair of classes to a class or to scores.

use crate::kernels::{Group, Rule};
use crate::memory::with_capacity;
use crate::{Result, ensure};

/// The number of machines grows with its square.
const MOST_CLASSES: usize = 2000;

pub(super) fn check_classes(n_classes: usize) -> Result<()> {
    ensure!((2..=MOST_CLASSES).contains(&n_classes), "there must be 2 to {MOST_CLASSES} classes");
    Ok(())
}

/// `(0, 1), (0, 2), …`: the order of the machines.
pub(super) fn pairs(n_classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..n_classes).flat_map(move |a| (a + 1..n_classes).map(move |b| (a, b)))
}

/// The pairs that each class's support vectors feed, given how many each class has.
pub fn pair_groups(counts: &[u32]) -> Result<Vec<Group>> {
    check_classes(counts.len())?;
    let group = |&len: &u32| Ok(Group { len: len as usize, outputs: with_capacity(counts.len())? });
    let mut groups = counts.iter().map(group).collect::<Result<Vec<_>>>()?;
    for (pair, (a, b)) in pairs(counts.len()).enumerate() {
        groups[a].outputs.push(pair);
        groups[b].outputs.push(pair);
    }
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
        check_classes(n_classes)?;
        Ok(Self { n_classes, break_ties })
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
            let mut values = values;
            for a in 0..self.n_classes {
                let (own, mut wins) =
                    (values.split_off(..self.n_classes - 1 - a).unwrap_or(&[]), 0u32);
                for (score, &value) in scores[a + 1..].iter_mut().zip(own) {
                    wins += u32::from(value > 0.0);
                    *score += if value > 0.0 { 0.0 } else { 1.0 };
                }
                scores[a] += f64::from(wins);
            }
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
