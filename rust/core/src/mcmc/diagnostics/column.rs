//! The statistics of one parameter.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::effective_size::Halves;
use super::ranks::{extremes, normal_scores};
use super::statistic::Statistic;
use crate::data::Moments;
use crate::memory::Buffer;
use crate::{Context, Result};

/// Chains shorter than this have no diagnostics.
const LEAST_DRAWS: usize = 4;

/// One parameter's draws: the two halves of each chain in turn, and then the middle draw of each, if
/// their length is odd.
pub struct Column<'a> {
    context: &'a Context<'a>,
    values: &'a [f64],
    /// How many belong to the halves, and to one half.
    split_len: usize,
    half_len: usize,
    overall: Moments,
}

impl<'a> Column<'a> {
    pub fn new(context: &'a Context<'a>, values: &'a [f64], chains: usize) -> Result<Self> {
        let half_len = values.len() / chains / 2;
        let merge = |all: &mut Moments, part| *all = all.merge(part);
        let (blocks, of_block) = (values.chunks(1 << 13), |block| Ok(Moments::of(block)));
        let overall = context.fold(blocks, values.len(), of_block, Moments::default(), merge)?;
        Ok(Self { context, values, split_len: 2 * chains * half_len, half_len, overall })
    }

    pub fn describe(&self, statistics: &[Statistic], out: &mut [f64]) -> Result<()> {
        // Infinite draws also make the mean NaN, but they have ranks.
        if self.overall.mean.is_nan() && self.values.iter().any(|value| value.is_nan()) {
            out.fill(f64::NAN);
            return Ok(());
        }
        let is_long_enough = 2 * self.half_len >= LEAST_DRAWS;
        let wants_scores =
            statistics.iter().any(|s| matches!(s, Statistic::BulkSize | Statistic::Rhat));
        let mut scores = Buffer::default();
        if is_long_enough && wants_scores {
            scores = Buffer::zeros(self.split_len)?;
            normal_scores(self.context, self.split(), |value| value, &mut scores)?;
        }
        for (statistic, out) in statistics.iter().zip(out) {
            self.context.check()?;
            *out = match *statistic {
                Statistic::Mean => self.overall.mean,
                Statistic::Sd => self.overall.sample_sd(),
                Statistic::Quantile(p) => quantile(&mut Buffer::from_slice(self.values)?, p),
                _ if !is_long_enough => f64::NAN,
                Statistic::Rhat => self.halves(&scores)?.rhat().max(self.folded_rhat()?),
                _ if self.never_moves() => f64::NAN,
                Statistic::Mcse => self.overall.sample_sd() / self.size(self.split())?.sqrt(),
                Statistic::BulkSize => self.size(&scores)?,
                Statistic::TailSize => self.tail_size()?,
            };
        }
        Ok(())
    }

    fn split(&self) -> &'a [f64] {
        &self.values[..self.split_len]
    }

    fn never_moves(&self) -> bool {
        self.split().chunks(self.half_len).all(|half| half.iter().all(|&value| value == half[0]))
    }

    fn halves<'b>(&self, values: &'b [f64]) -> Result<Halves<'b>> {
        Halves::new(self.context, values, self.half_len)
    }

    fn size(&self, values: &[f64]) -> Result<f64> {
        self.halves(values)?.effective_size(self.context)
    }

    /// The R-hat of the distances from the median, which shows chains of unequal spread.
    fn folded_rhat(&self) -> Result<f64> {
        let mut scores = Buffer::from_slice(self.split())?;
        let (below, above) = neighbours(&mut scores, self.split_len / 2);
        let median = (below + above) / 2.0;
        if !median.is_finite() {
            return Ok(f64::NAN);
        }
        normal_scores(self.context, self.split(), |value| (value - median).abs(), &mut scores)?;
        Ok(self.halves(&scores)?.rhat())
    }

    /// The lesser effective size of the indicators of the 5% and 95% quantiles.
    fn tail_size(&self) -> Result<f64> {
        let sizes = self.context.map([0.05, 0.95].into_iter(), 16 * self.split_len, |p| {
            let mut buffer = Buffer::from_slice(self.values)?;
            let limit = quantile(&mut buffer, p);
            let indicators = &mut buffer[..self.split_len];
            for (indicator, &value) in indicators.iter_mut().zip(self.values) {
                *indicator = f64::from(value <= limit);
            }
            // A discrete parameter may never pass its quantile, which is then known exactly.
            if indicators.iter().all(|&indicator| indicator == indicators[0]) {
                return Ok(self.split_len as f64);
            }
            self.size(indicators)
        })?;
        Ok(sizes[0].min(sizes[1]))
    }
}

/// The values that sorting would put at `rank − 1` and `rank`. Reorders `values`.
fn neighbours(values: &mut [f64], rank: usize) -> (f64, f64) {
    let by_value = |a: &f64, b: &f64| {
        if a < b {
            Less
        } else if a > b {
            Greater
        } else {
            Equal
        }
    };
    let (below, above, _) = values.select_nth_unstable_by(rank, by_value);
    (extremes(below).1, *above)
}

/// The linearly interpolated quantile, rounded as ArviZ rounds it, which decides ties.
fn quantile(values: &mut [f64], p: f64) -> f64 {
    if let [only] = values {
        return *only;
    }
    let place = values.len() as f64 * p + (1.0 - p);
    let rank = (place as usize).clamp(1, values.len() - 1);
    let (share, (below, above)) = (place - rank as f64, neighbours(values, rank));
    (1.0 - share) * below + share * above
}
