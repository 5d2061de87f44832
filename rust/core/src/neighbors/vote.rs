//! From lists of neighbours to weights, classes and probabilities.

use std::ops::Range;

use super::metric::power_of_two;
use crate::memory::filled;
use crate::runtime::blocks;
use crate::{Context, Result, ensure, invalid};

/// Where each query's list lies in a flat array.
#[derive(Clone, Copy)]
pub enum Lists<'a> {
    /// This many entries each.
    Even(usize),
    /// SciPy's `indptr`.
    Ragged(&'a [i64]),
}

impl Lists<'_> {
    /// The number of lists, which must cover exactly `len` entries.
    pub fn count(self, len: usize) -> Result<usize> {
        match self {
            Self::Even(k) if k > 0 && len.is_multiple_of(k) => Ok(len / k),
            Self::Ragged(offsets @ [0, .., last])
                if *last as usize == len && offsets.is_sorted() =>
            {
                Ok(offsets.len() - 1)
            }
            _ => Err(invalid!("the lists of neighbours do not match their {len} entries")),
        }
    }

    pub(super) fn get(self, query: usize) -> Range<usize> {
        match self {
            Self::Even(k) => query * k..(query + 1) * k,
            Self::Ragged(offsets) => offsets[query] as usize..offsets[query + 1] as usize,
        }
    }
}

/// Weights proportional to `1 / distance` within each list, scaled so that none overflows. If some
/// neighbours are at distance 0, only they have weight.
pub fn inverse_distances(lists: Lists, distances: &[f64], weights: &mut [f64]) -> Result<()> {
    for query in 0..lists.count(distances.len())? {
        let (distances, weights) = (&distances[lists.get(query)], &mut weights[lists.get(query)]);
        let nearest = distances.iter().copied().fold(f64::INFINITY, f64::min);
        let (unit, has_inverse) = (power_of_two(nearest), nearest > 0.0 && nearest.is_finite());
        for (weight, &distance) in weights.iter_mut().zip(distances) {
            *weight = if has_inverse { unit / distance } else { f64::from(distance == nearest) };
        }
    }
    Ok(())
}

/// Neighbours about to vote for their classes.
pub struct Ballots<'a> {
    pub lists: Lists<'a>,
    pub neighbors: &'a [i64],
    /// Finite and non-negative, one per neighbour; `None` for equal weights.
    pub weights: Option<&'a [f64]>,
    /// The class of each fitted row.
    pub classes: &'a [i32],
    pub n_classes: usize,
}

/// The class with the most votes so far, the lowest of equals; −1 before any vote.
struct Leader {
    class: i32,
    votes: f64,
}

const NO_LEADER: Leader = Leader { class: -1, votes: 0.0 };

impl Ballots<'_> {
    pub fn n_queries(&self) -> Result<usize> {
        let len = self.neighbors.len();
        ensure!(self.weights.is_none_or(|w| w.len() == len), "each neighbour needs one weight");
        self.lists.count(len)
    }

    #[inline(always)]
    fn class(&self, entry: usize) -> Result<usize> {
        let class = self.classes.get(self.neighbors[entry] as usize).map(|&class| class as usize);
        class.filter(|&class| class < self.n_classes).ok_or_else(|| {
            invalid!("the fitted labels do not match the fitted rows and classes_: fit again")
        })
    }

    #[inline(always)]
    fn cast(&self, entries: Range<usize>, votes: &mut [f64], leader: &mut Leader) -> Result<()> {
        for entry in entries {
            let class = self.class(entry)?;
            votes[class] += self.weights.map_or(1.0, |weights| weights[entry]);
            let (votes, class) = (votes[class], class as i32);
            if votes > leader.votes || (votes == leader.votes && class < leader.class) {
                *leader = Leader { class, votes };
            }
        }
        Ok(())
    }

    /// Runs `work` on each query and its `width` outputs, with a tally of zeros to leave as found.
    fn for_each_query<T: Send>(
        &self,
        context: &Context,
        out: &mut [T],
        width: usize,
        work: impl Fn(usize, &mut [T], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        ensure!(width > 0, "there is nothing to vote on");
        let chunks = blocks(self.n_queries()?, 1024).zip(out.chunks_mut(1024 * width));
        let tally = || filled(0.0, self.n_classes);
        context.for_each_with(chunks, 6 * self.neighbors.len(), tally, |votes, (queries, out)| {
            queries.zip(out.chunks_mut(width)).try_for_each(|(query, out)| work(query, out, votes))
        })
    }

    /// Writes, for each query and each of the rising `prefixes`, the winner among that many of its
    /// first neighbours; −1 if no vote has weight.
    pub fn winners(&self, context: &Context, prefixes: &[usize], out: &mut [i32]) -> Result<()> {
        self.for_each_query(context, out, prefixes.len(), |query, winners, votes| {
            let (list, mut leader) = (self.lists.get(query), NO_LEADER);
            let mut next = list.start;
            for (winner, &prefix) in winners.iter_mut().zip(prefixes) {
                let end = next.max(list.start + prefix.min(list.len()));
                self.cast(next..end, votes, &mut leader)?;
                (*winner, next) = (leader.class, end);
            }
            for entry in list.start..next {
                votes[self.class(entry)?] = 0.0;
            }
            Ok(())
        })
    }

    /// Writes each class's share of each query's votes; zeros if no vote has weight.
    pub fn shares(&self, context: &Context, out: &mut [f64]) -> Result<()> {
        self.for_each_query(context, out, self.n_classes, |query, shares, _| {
            let mut leader = NO_LEADER;
            shares.fill(0.0);
            self.cast(self.lists.get(query), shares, &mut leader)?;
            if let Ok(winner) = usize::try_from(leader.class) {
                let total: f64 = shares.iter().sum();
                shares.iter_mut().for_each(|share| *share /= total);
                // The division must not round a loser up into a tie that it would win.
                let below_winner = shares[winner].next_down();
                shares[..winner].iter_mut().for_each(|share| *share = share.min(below_winner));
            }
            Ok(())
        })
    }
}
