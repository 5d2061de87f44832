//! R-hat and the effective sample size of a set of half chains.
//!
//! With `n` draws in each, `W` the mean of their variances and `B` the variance of their means, the
//! autocorrelation at lag `t` is `ρₜ = 1 − (W − autocovarianceₜ) / (W (n − 1) / n + B)`.

use super::autocovariance::autocovariances;
use crate::data::Moments;
use crate::memory::collect;
use crate::{Context, Result};

/// The lags computed at first, which are enough for most chains, and their growth when they are not.
const FIRST_LAGS: usize = 128;
const LAG_GROWTH: usize = 16;

pub struct Halves<'a> {
    values: &'a [f64],
    length: usize,
    means: Vec<f64>,
    /// `√(W (n − 1) / n)` and `√B`.
    within: f64,
    between: f64,
}

impl<'a> Halves<'a> {
    pub fn new(context: &Context, values: &'a [f64], length: usize) -> Result<Self> {
        let groups = values.chunks(length * 8192usize.div_ceil(length));
        let of_group = |group: &[f64]| collect(group.chunks(length).map(Moments::of));
        let groups = context.map(groups, values.len(), of_group)?;
        let means = collect(groups.iter().flatten().map(|half| half.mean))?;
        let sds = Moments::of(&collect(groups.iter().flatten().map(|half| half.sd))?);
        let (within, between) = (sds.mean.hypot(sds.sd), Moments::of(&means).sample_sd());
        Ok(Self { values, length, means, within, between })
    }

    /// NaN if all the draws are equal, and infinite if the halves are constant but differ.
    pub fn rhat(&self) -> f64 {
        let shrinkage = 1.0 - 1.0 / self.length as f64;
        (shrinkage * (1.0 + (self.between / self.within).powi(2))).sqrt()
    }

    /// NaN if all the draws are equal.
    pub fn effective_size(&self, context: &Context) -> Result<f64> {
        let (length, count) = (self.length as f64, self.values.len() as f64);
        let unit = self.within.hypot(self.between).recip();
        if !unit.is_normal() {
            return Ok(f64::NAN);
        }
        let variance = (self.within * unit).powi(2) * length / (length - 1.0);
        let all_lags = self.length.next_power_of_two();
        let mut lags = FIRST_LAGS.min(all_lags);
        loop {
            let mut rho = autocovariances(context, self.values, &self.means, unit, lags)?;
            rho.iter_mut().for_each(|rho| *rho += 1.0 - variance);
            rho[0] = 1.0;
            if let Some(time) = autocorrelation_time(&rho, self.length) {
                return Ok(count / time.max(1.0 / count.log10()));
            }
            // Chains that disagree stay correlated at every lag.
            let is_lasting = rho[lags - 1] < 2.0 * (1.0 - variance);
            lags = if is_lasting && lags > FIRST_LAGS {
                all_lags
            } else {
                all_lags.min(lags * LAG_GROWTH)
            };
        }
    }
}

/// Geyer's initial monotone sequence: `−1 + 2 Σ (ρ₂ₖ + ρ₂ₖ₊₁)`, for as long as those pairs are
/// positive, each cut down to the one before. `None` if that takes more lags than `rho` has.
fn autocorrelation_time(rho: &[f64], length: usize) -> Option<f64> {
    let (mut sum, mut ceiling) = (0.0, f64::INFINITY);
    for (k, &[even, odd]) in rho.as_chunks::<2>().0.iter().enumerate() {
        let pair = even + odd;
        if !(pair > 0.0 && 2 * k + 4 < length) {
            // The first lag left out still counts once, which steadies antithetic chains.
            return Some(2.0 * sum - 1.0 + if even > 0.0 || pair >= 0.0 { even } else { 0.0 });
        }
        ceiling = ceiling.min(pair);
        sum += ceiling;
    }
    None
}
