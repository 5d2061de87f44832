//! The laws on the counts. A whole-number parameter starts from the least that the points allow.

use super::family::Family;
use super::gamma::peak;
use super::simple::Normal;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;
use crate::distributions::fit::points::Points;
use crate::runtime::blocks;
use crate::{Context, Result};

/// The points' mean.
pub struct Poisson(pub f64);

impl Family for Poisson {
    fn starts(&self, _: Fixed) -> Result<Vec<Values>> {
        Ok(vec![[self.0, 0.0, 0.0]])
    }

    fn log_density(&self, [lam, ..]: [Jet; 3]) -> Result<Jet> {
        Ok(-count_deviance(self.0, lam))
    }
}

/// `−ln(expectedᵏ e^−expected)`, less its least value.
fn count_deviance(k: f64, expected: Jet) -> Jet {
    if k > 0.0 { (expected / k).deviance() * k } else { expected }
}

/// `ln(pˢ (1 − p)ᶠ)` for `s` successes and `f` failures, less its greatest value.
fn trials(successes: f64, failures: f64, p: Jet) -> Jet {
    let total = successes + failures;
    -count_deviance(successes, p * total) - count_deviance(failures, (1.0 - p) * total)
}

pub struct Binomial<'a> {
    pub points: &'a Points<'a>,
    /// With one trial, which is not among the parameters.
    pub is_bernoulli: bool,
}

impl Family for Binomial<'_> {
    fn starts(&self, [n, ..]: Fixed) -> Result<Vec<Values>> {
        let (mean, n) = (self.points.mean, n.unwrap_or(self.points.greatest));
        Ok(vec![if self.is_bernoulli { [mean, 0.0, 0.0] } else { [n, mean / n.max(1.0), 0.0] }])
    }

    fn log_density(&self, [first, second, _]: [Jet; 3]) -> Result<Jet> {
        let (n, p) = if self.is_bernoulli { (1.0, first) } else { (first.value, second) };
        Ok(trials(self.points.mean, n - self.points.mean, p))
    }
}

/// The points' mean.
pub struct Geometric(pub f64);

impl Family for Geometric {
    fn starts(&self, _: Fixed) -> Result<Vec<Values>> {
        Ok(vec![[1.0 / self.0, 0.0, 0.0]])
    }

    fn log_density(&self, [p, ..]: [Jet; 3]) -> Result<Jet> {
        Ok(p.ln() + (-p).ln_1p() * (self.0 - 1.0))
    }
}

pub struct NegativeBinomial<'a> {
    pub context: &'a Context<'a>,
    pub points: &'a Points<'a>,
}

impl Family for NegativeBinomial<'_> {
    fn starts(&self, [n, p, _]: Fixed) -> Result<Vec<Values>> {
        let Normal { mean, sd } = Normal::new(self.context, self.points)?;
        let by_moments = mean * mean / (sd * sd - mean).max(0.01 * mean);
        let n = n.unwrap_or(p.map_or(by_moments, |p| mean * p / (1.0 - p)));
        Ok(vec![[n, n / (n + mean), 0.0]])
    }

    /// In Loader's form, which keeps its digits near the Poisson limit.
    fn log_density(&self, [n, p, _]: [Jet; 3]) -> Result<Jet> {
        let (points, own) = (self.points, peak(n));
        let term = |k: f64| {
            if k == 0.0 {
                return n * p.ln();
            }
            let total = n + k;
            own - peak(total)
                - n * (p * total / n).deviance()
                - count_deviance(k, (1.0 - p) * total)
        };
        let weighted = |i: usize| term(points.values[i]) * (points.weight(i) / points.total);
        let work = |range: std::ops::Range<usize>| {
            Ok(range.map(weighted).fold(Jet::default(), |a, b| a + b))
        };
        let add = |all: &mut Jet, part| *all = *all + part;
        self.context.fold(blocks(points.len(), 256), 300 * points.len(), work, Jet::default(), add)
    }
}

pub struct Hypergeometric<'a>(pub &'a Points<'a>);

impl Family for Hypergeometric<'_> {
    fn starts(&self, [.., nsample]: Fixed) -> Result<Vec<Values>> {
        let &Points { least, greatest, .. } = self.0;
        Ok(vec![[greatest, nsample.unwrap_or(greatest) - least, greatest]])
    }

    fn log_density(&self, _: [Jet; 3]) -> Result<Jet> {
        Ok(Jet::default())
    }
}
