//! The multipliers of a problem, or of the part of it that is being worked on.

use super::budget::Budget;
use super::extremes::Extremes;
use crate::memory::{collect, copied, filled, resize, zeros};
use crate::{Result, dispatch};

#[derive(Debug, Default)]
pub(super) struct Variables {
    /// Each variable's index in the kernel's source.
    pub points: Vec<u32>,
    pub targets: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// 0 under a budget.
    pub epsilon: f64,
    pub budget: Budget,
    pub beta: Vec<f64>,
    /// `targets − K beta`.
    pub residuals: Vec<f64>,
    /// How wrong an earlier solve may have left any residual.
    pub error: f64,
}

/// What the objective gains per unit that a multiplier rises, and loses per unit that it falls.
/// A bound in the way makes them `−∞` and `+∞`.
#[derive(Debug, Default)]
pub(super) struct Slopes {
    pub rising: Vec<f64>,
    pub falling: Vec<f64>,
    /// The largest of `rising`.
    pub top: f64,
    /// The least of `falling`.
    pub bottom: f64,
    /// The one that they include.
    pub epsilon: f64,
}

impl Slopes {
    pub fn gap(&self) -> f64 {
        (self.top - self.bottom).max(0.0)
    }

    /// The middle of the intercepts that the slopes allow.
    pub fn level(&self) -> f64 {
        Extremes { top: self.top, bottom: self.bottom }.level().unwrap_or(0.0)
    }

    /// How far this variable is from being one of a violating pair; negative if it is in one.
    #[inline(always)]
    pub fn slack(&self, index: usize) -> f64 {
        let (below, above) = (self.bottom - self.rising[index], self.falling[index] - self.top);
        if below < above { below } else { above }
    }

    /// How far this variable is from having a say in the gap or the intercept.
    pub fn distance(&self, index: usize) -> f64 {
        self.slack(index).min(self.top - self.rising[index]).min(self.falling[index] - self.bottom)
    }
}

impl Variables {
    /// Every multiplier starts at 0. `describe(point)` gives its target, lower and upper bound.
    pub fn new(
        points: Vec<u32>,
        epsilon: f64,
        describe: impl Fn(usize) -> [f64; 3],
    ) -> Result<Self> {
        let part = |k: usize| collect(points.iter().map(|&point| describe(point as usize)[k]));
        let (targets, lower, upper) = (part(0)?, part(1)?, part(2)?);
        let (beta, residuals) = (zeros(points.len())?, copied(&targets)?);
        let budget = Budget::Unlimited;
        Ok(Self { points, targets, lower, upper, epsilon, budget, beta, residuals, error: 0.0 })
    }

    pub fn copy(&self) -> Result<Self> {
        self.subset(&collect(0..self.len() as u32)?)
    }

    /// The same problem, with every multiplier at 0.
    pub fn restarted(&self) -> Result<Self> {
        Ok(Self {
            beta: zeros(self.len())?,
            residuals: copied(&self.targets)?,
            error: 0.0,
            budget: self.budget.unspent(),
            ..self.copy()?
        })
    }

    pub fn len(&self) -> usize {
        self.points.len()
    }

    pub fn subset(&self, positions: &[u32]) -> Result<Self> {
        Ok(Self {
            points: pick(&self.points, positions)?,
            targets: pick(&self.targets, positions)?,
            lower: pick(&self.lower, positions)?,
            upper: pick(&self.upper, positions)?,
            epsilon: self.epsilon,
            budget: self.budget,
            beta: pick(&self.beta, positions)?,
            residuals: pick(&self.residuals, positions)?,
            error: self.error,
        })
    }

    /// `K beta` at one point.
    pub fn fitted(&self, index: usize) -> f64 {
        self.targets[index] - self.residuals[index]
    }

    /// The largest size that a multiplier may have.
    pub fn bound(&self, index: usize) -> f64 {
        self.upper[index].max(-self.lower[index])
    }

    /// The longest range of any multiplier.
    pub fn widest(&self) -> f64 {
        self.upper.iter().zip(&self.lower).map(|(upper, lower)| upper - lower).fold(0.0, f64::max)
    }

    /// At least 1.
    pub fn largest_target(&self) -> f64 {
        self.targets.iter().fold(1.0, |largest, target| largest.max(target.abs()))
    }

    /// Lowers those of `beta` that have the sign of their sum until it is 0: in this order, but the
    /// ones that are free here first.
    pub fn rebalance(&self, order: impl Iterator<Item = usize> + Clone, beta: &mut [f64]) {
        let mut excess: f64 = beta.iter().sum();
        for take_free in [true, false] {
            for i in order.clone().filter(|&i| self.is_free(i) == take_free) {
                if beta[i] * excess.signum() > 0.0 {
                    let cut = if beta[i].abs() < excess.abs() { beta[i] } else { excess };
                    beta[i] -= cut;
                    excess -= cut;
                }
            }
        }
    }

    /// Lowers the bounds that exceed `most`.
    pub fn cap_bounds(&mut self, most: f64) {
        self.upper.iter_mut().for_each(|upper| *upper = upper.min(most));
        self.lower.iter_mut().for_each(|lower| *lower = lower.max(-most));
    }

    #[inline(always)]
    pub fn is_free(&self, index: usize) -> bool {
        let beta = self.beta[index];
        (beta != 0.0) & (self.lower[index] < beta) & (beta < self.upper[index])
    }

    /// The points whose multiplier is not 0, and those multipliers.
    pub fn support(&self) -> Result<(Vec<u32>, Vec<f64>)> {
        let positions = positions_where(self.len(), |i| self.beta[i] != 0.0)?;
        Ok((pick(&self.points, &positions)?, pick(&self.beta, &positions)?))
    }

    /// `Σ|β|`.
    pub fn mass(&self) -> f64 {
        self.beta.iter().map(|beta| beta.abs()).sum()
    }

    /// How far the objective can drift by chance, given the largest error of a residual.
    pub fn objective_noise(&self, noise: f64) -> f64 {
        noise * self.mass() / 10.0
    }

    pub fn objective(&self) -> f64 {
        let term = |i: usize| {
            let beta = self.beta[i];
            beta * (self.targets[i] + self.residuals[i]) / 2.0 - self.epsilon * beta.abs()
        };
        (0..self.len()).map(term).sum()
    }

    pub fn update_slopes(&self, slopes: &mut Slopes) -> Result<()> {
        let (len, mut epsilon) = (self.len(), self.epsilon);
        if self.budget.is_spent() {
            let mut extremes = |sign| {
                self.update_slopes_of_side(sign, 0.0, slopes)?;
                Ok::<_, crate::Error>(Extremes { top: slopes.top, bottom: slopes.bottom })
            };
            epsilon = self.budget.best_epsilon(0.0, [extremes(1.0)?, extremes(-1.0)?]);
        }
        slopes.epsilon = epsilon;
        resize(&mut slopes.rising, len, 0.0)?;
        resize(&mut slopes.falling, len, 0.0)?;
        let (rising, falling) = (&mut slopes.rising[..len], &mut slopes.falling[..len]);
        let (beta, residuals) = (&self.beta[..len], &self.residuals[..len]);
        let (lower, upper) = (&self.lower[..len], &self.upper[..len]);
        (slopes.top, slopes.bottom) = dispatch!(_ => {
            for i in 0..len {
                let (above, below) = (residuals[i] - epsilon, residuals[i] + epsilon);
                let up = if beta[i] >= 0.0 { above } else { below };
                let down = if beta[i] > 0.0 { above } else { below };
                rising[i] = if beta[i] < upper[i] { up } else { f64::NEG_INFINITY };
                falling[i] = if beta[i] > lower[i] { down } else { f64::INFINITY };
            }
            (largest(rising, 1.0), -largest(falling, -1.0))
        });
        Ok(())
    }

    /// The slopes of only those moves that are on the side of 0 which has this `sign`.
    pub fn update_slopes_of_side(
        &self,
        sign: f64,
        epsilon: f64,
        slopes: &mut Slopes,
    ) -> Result<()> {
        let len = self.len();
        resize(&mut slopes.rising, len, 0.0)?;
        resize(&mut slopes.falling, len, 0.0)?;
        let (rising, falling) = (&mut slopes.rising[..len], &mut slopes.falling[..len]);
        let (beta, residuals) = (&self.beta[..len], &self.residuals[..len]);
        let (lower, upper) = (&self.lower[..len], &self.upper[..len]);
        let is_positive = sign > 0.0;
        (slopes.top, slopes.bottom) = dispatch!(_ => {
            for i in 0..len {
                let slope = residuals[i] - sign * epsilon;
                let rises = (beta[i] < upper[i]) & ((beta[i] >= 0.0) == is_positive);
                let falls = (beta[i] > lower[i]) & ((beta[i] > 0.0) == is_positive);
                rising[i] = if rises { slope } else { f64::NEG_INFINITY };
                falling[i] = if falls { slope } else { f64::INFINITY };
            }
            (largest(rising, 1.0), -largest(falling, -1.0))
        });
        slopes.epsilon = epsilon;
        Ok(())
    }

    pub fn slopes(&self) -> Result<Slopes> {
        let mut slopes = Slopes::default();
        self.update_slopes(&mut slopes)?;
        Ok(slopes)
    }

    /// For a multiplier that only rounding keeps from 0 or a bound, that value.
    fn snapper(&self) -> impl Fn(usize) -> Option<f64> + Copy {
        let rounding = 1e-12 * self.beta.iter().fold(0.0, |most: f64, beta| most.max(beta.abs()));
        move |i: usize| {
            let is_near = |end: &f64| (self.beta[i] - end).abs() <= rounding;
            [0.0, self.lower[i], self.upper[i]].into_iter().find(is_near)
        }
    }

    /// Replaces a budget by the `ε` under which the multipliers are as near to optimal without it.
    pub fn lift_budget(&mut self) -> Result<()> {
        if self.budget.is_limited() {
            let snapped = self.snapper();
            let beta = collect(
                (0..self.len())
                    .map(snapped)
                    .zip(&self.beta)
                    .map(|(end, &beta)| end.unwrap_or(beta)),
            )?;
            let exact = std::mem::replace(&mut self.beta, beta);
            (self.epsilon, self.budget) = (self.slopes()?.epsilon, Budget::Unlimited);
            self.beta = exact;
        }
        Ok(())
    }

    /// The mean slope of the free multipliers, or else the middle of what the others allow. One
    /// that only rounding keeps from a bound is not free, or it would pick an end of that interval.
    pub fn intercept(&self) -> Result<f64> {
        let snapped = self.snapper();
        if (0..self.len()).all(|i| snapped(i).is_some()) {
            let beta = collect((0..self.len()).filter_map(snapped))?;
            return Ok(Self { beta, ..self.copy()? }.slopes()?.level());
        }
        let (mut sum, mut count) = (0.0, 0.0);
        for i in (0..self.len()).filter(|&i| self.is_free(i)) {
            sum += self.residuals[i] - self.epsilon.copysign(self.beta[i]);
            count += 1.0;
        }
        Ok(sum / count)
    }
}

pub(super) fn pick<T: Copy>(values: &[T], positions: &[u32]) -> Result<Vec<T>> {
    collect(positions.iter().map(|&position| values[position as usize]))
}

/// The positions below `len` that pass a test, without a branch on its outcome.
#[inline(always)]
pub(super) fn positions_where(len: usize, test: impl Fn(usize) -> bool) -> Result<Vec<u32>> {
    let (mut positions, mut count) = (filled(0, len)?, 0);
    for position in 0..len {
        positions[count] = position as u32;
        count += usize::from(test(position));
    }
    positions.truncate(count);
    Ok(positions)
}

/// The largest of `sign × values`.
#[inline(always)]
fn largest(values: &[f64], sign: f64) -> f64 {
    let mut lanes = [f64::NEG_INFINITY; 16];
    let (vectors, rest) = values.as_chunks::<16>();
    for vector in vectors {
        for lane in 0..16 {
            let value = sign * vector[lane];
            lanes[lane] = if value > lanes[lane] { value } else { lanes[lane] };
        }
    }
    let mut best = f64::NEG_INFINITY;
    for value in lanes.into_iter().chain(rest.iter().map(|value| sign * value)) {
        best = if value > best { value } else { best };
    }
    best
}
