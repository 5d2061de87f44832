//! The laws with a log-density `g(z, shape) − ln scale` of `z = (x − loc) / scale`, and no sufficient
//! statistics: each step takes one pass over the points.

use fearless_simd::prelude::*;

use super::family::Family;
use super::gamma::peak;
use super::simple::Normal;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;
use crate::distributions::fit::points::{Points, Terms};
use crate::distributions::functions::vector::*;
use crate::simd::elementary::polynomial;
use crate::{Context, Result};

/// The values from which starts are estimated.
const SKETCH_LEN: usize = 64;

/// From `[g, g_z, g_zz]` and `[g_s, g_zs, g_ss]`: `g`, and its gradient and Hessian by the location in
/// units of the scale, the logarithm of the scale, and the shape `s`.
#[inline(always)]
fn derivatives<S: Simd>(
    z: V<S>,
    [g, g_z, g_zz]: [V<S>; 3],
    [g_s, g_zs, g_ss]: [V<S>; 3],
) -> [V<S>; 10] {
    let mixed = z * g_zz + g_z;
    [g, -g_z, -z * g_z, g_s, g_zz, mixed, z * mixed, -g_zs, -z * g_zs, g_ss]
}

/// The mean log-density, from the means of those [`derivatives`] and the three coordinates.
fn assemble(means: [f64; 10], coordinates: [Jet; 3]) -> Jet {
    let [value, a, b, c, aa, ab, bb, ac, bc, cc] = means;
    let hessian = [[aa, ab, ac], [ab, bb, bc], [ac, bc, cc]];
    Jet { value, gradient: [a, b, c], hessian }.compose(coordinates) - coordinates[1]
}

/// The spread, or if ties leave none a share of the range.
fn spread_or_range(spread: f64, points: &Points) -> f64 {
    if spread > 0.0 { spread } else { 0.1 * points.greatest - 0.1 * points.least }
}

pub struct StudentT<'a> {
    pub context: &'a Context<'a>,
    pub points: &'a Points<'a>,
    /// With one degree of freedom, which is not among the parameters.
    pub is_cauchy: bool,
}

/// `g = −(df + 1)/2 × ln(1 + z² / df)`, with the shape `ln df`.
struct StudentTerms(Values);

impl Terms<10> for StudentTerms {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 10] {
        let [df, loc, scale] = self.0;
        let z = (x - loc) * (1.0 / scale);
        let near = z.max(-1e75).min(1e75);
        let (odds, half) = (near * near * (1.0 / df), 0.5 * (df + 1.0));
        let (sum, rest) = (1.0 + odds, 1.0 / (1.0 + odds));
        // The second term restores what the sum lost of small odds.
        let mut log = ln(sum) + (odds - (sum - 1.0)) * rest;
        if z.simd_ne(near).any_true() {
            log = z.simd_ne(near).select(2.0 * ln(z.abs()) - libm::log(df), log);
        }
        let (share, factor) = (odds * rest, -(df + 1.0) / df);
        let g_s = half * share - 0.5 * df * log;
        let g_ss = df * (share - 0.5 * log) - half * share * rest;
        let g_zs = near * rest * (factor * share + 1.0 / df);
        let by_z = [-half * log, factor * near * rest, factor * rest * (rest - share)];
        derivatives(near, by_z, [g_s, g_zs, g_ss])
    }
}

impl Family for StudentT<'_> {
    fn starts(&self, fixed: Fixed) -> Result<Vec<Values>> {
        let [df, loc, scale] = if self.is_cauchy { [Some(1.0), fixed[0], fixed[1]] } else { fixed };
        let sketch = self.points.sketch(SKETCH_LEN);
        let median = loc.unwrap_or(sketch.quantile(0.5));
        let spread = spread_or_range(sketch.spread(), self.points);
        let spread = spread.max((median - sketch.quantile(0.5)).abs());
        let mut starts = vec![[4.0, median, if self.is_cauchy { spread } else { 1.3 * spread }]];
        if loc.is_none() && (scale.is_some() || df.is_some_and(|df| df < 1.0)) {
            // There may be a peak at each cluster of points.
            let mut places = sketch.0.clone();
            places.dedup();
            starts.extend(places.into_iter().map(|place| [2.0, place, 0.5 * spread]));
        } else if df.is_none() {
            // Heavy tails around the densest cluster, and light ones around all, may both be peaks.
            let width = |run: &[f64]| run[run.len() - 1] - run[0];
            let densest =
                sketch.0.windows(SKETCH_LEN / 3).min_by(|a, b| width(a).total_cmp(&width(b)));
            starts.extend(densest.map(|run| [1.0, run[run.len() / 2], width(run)]));
            let Normal { mean, sd } = Normal::new(self.context, self.points)?;
            starts.push([20.0, mean, sd]);
            starts.retain(|start| start[2] > 0.0 || start[0] == 4.0);
        }
        if self.is_cauchy {
            starts.iter_mut().for_each(|start| start.rotate_left(1));
        }
        Ok(starts)
    }

    fn log_density(&self, parameters: [Jet; 3]) -> Result<Jet> {
        let [df, loc, scale] = match parameters {
            [loc, scale, _] if self.is_cauchy => [Jet::constant(1.0), loc, scale],
            all => all,
        };
        let means =
            self.points.means(self.context, &StudentTerms([df.value, loc.value, scale.value]))?;
        // ln Γ(h + ½) − ln Γ(h) − ½ ln h
        let half = df * 0.5;
        let height = peak(half) - peak(half + 0.5) + (half + 0.5) * (0.5 / half).ln_1p();
        Ok(height + assemble(means, [loc / scale.value, scale.ln(), df.ln()]))
    }
}

/// Its logarithm has the location `ln scale` and the scale `1 / a`.
pub struct Weibull<'a> {
    pub context: &'a Context<'a>,
    pub points: &'a Points<'a>,
}

/// `g = z − eᶻ`, for the shape and the scale.
struct WeibullTerms(f64, f64);

impl Terms<10> for WeibullTerms {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 10] {
        let z = self.0 * ln_quotient(x, like(x, self.1));
        let power = exp(z);
        derivatives(z, [z - power, 1.0 - power, -power], [like(x, 0.0); 3])
    }
}

impl Family for Weibull<'_> {
    fn starts(&self, [a, scale, _]: Fixed) -> Result<Vec<Values>> {
        let Normal { mean, sd } = Normal::of_logarithms(self.context, self.points)?;
        // Each step lowers a large `z` by only 1, so the greatest point must not start far out.
        let (top, most) =
            (libm::log(self.points.greatest), libm::log(self.points.len() as f64) + 1.0);
        let centre = scale.map_or(mean, libm::log);
        let a = a
            .unwrap_or((1.28 / libm::hypot(sd, mean - centre)).min(most / (top - centre).max(0.0)));
        Ok(vec![[a, libm::exp((mean + 0.577 / a).max(top - most / a)), 0.0]])
    }

    fn log_density(&self, [a, scale, unused]: [Jet; 3]) -> Result<Jet> {
        let means = self.points.means(self.context, &WeibullTerms(a.value, scale.value))?;
        Ok(assemble(means, [scale.ln() * a.value, -a.ln(), unused]))
    }
}

pub struct ExtremeValue<'a> {
    pub context: &'a Context<'a>,
    pub points: &'a Points<'a>,
}

/// `g = (c − 1) y − e^−y`, where `y = −ln(1 − cz) / c` is a Gumbel variate.
struct ExtremeTerms(Values);

impl Terms<10> for ExtremeTerms {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 10] {
        /// The second derivative of `−ln(1 − u) / u`, in powers of `u`.
        const SERIES: [f64; 12] = {
            let (mut series, mut k) = ([0.0; 12], 0);
            while k < series.len() {
                series[k] = ((k + 1) * (k + 2)) as f64 / (k + 3) as f64;
                k += 1;
            }
            series
        };
        let [c, loc, scale] = self.0;
        let z = (x - loc) * (1.0 / scale);
        let (u, y_z) = (c * z, 1.0 / (1.0 - c * z));
        // `y` and its derivatives by `c` each follow from the one before. For a small `u` that
        // cancels, so there they follow from the last.
        let (ratio, small) = (z * y_z, u.abs().simd_lt(0.04));
        let y = -ln(1.0 - u) * (1.0 / c);
        let y_c = (ratio - y) * (1.0 / c);
        let y_cc = (ratio * ratio - 2.0 * y_c) * (1.0 / c);
        let y_cc = small.select(z * z * z * polynomial(u, &SERIES), y_cc);
        let y_c = small.select(0.5 * (ratio * ratio - c * y_cc), y_c);
        let y = small.select(ratio - c * y_c, y);

        let power = exp(-y);
        let g_y = power + (c - 1.0);
        let by_z = [(c - 1.0) * y - power, g_y * y_z, (c * g_y - power) * y_z * y_z];
        let g_yc = 1.0 - power * y_c;
        let by_c = [y + g_y * y_c, (g_yc + g_y * ratio) * y_z, (1.0 + g_yc) * y_c + g_y * y_cc];
        derivatives(z, by_z, by_c)
    }
}

impl Family for ExtremeValue<'_> {
    fn starts(&self, [c, loc, scale]: Fixed) -> Result<Vec<Values>> {
        let (sketch, &Points { least, greatest, .. }) =
            (self.points.sketch(SKETCH_LEN), self.points);
        // Where `y` is −ln 4, 0 and ln 4. The two gaps are in the ratio `4^−c`.
        let [below, middle, above] = [0.018, 0.368, 0.779].map(|level| sketch.quantile(level));
        let estimate = libm::log((middle - below) / (above - middle)) / libm::log(4.0);
        let width = spread_or_range(0.36 * above - 0.36 * below, self.points);
        let start = |guess: f64| {
            let (mut own_c, mut own_loc) = (c.unwrap_or(guess), loc.unwrap_or(middle));
            let mut own_scale = scale.unwrap_or(width.max((own_loc - middle).abs()));
            // No point may lie beyond an end of the support, nor far into the steep lower tail.
            let reach = |c: f64, loc: f64| {
                let lowest = if c.abs() < 1e-3 { 4.0 } else { libm::expm1(4.0 * c) / c };
                (1.1 * c * (greatest - loc)).max((loc - least) / lowest)
            };
            if scale.is_none() {
                own_scale = own_scale.max(reach(own_c, own_loc));
            } else if reach(own_c, own_loc) > own_scale {
                own_c = c.unwrap_or(0.0);
                own_loc = loc.unwrap_or(if own_c > 0.0 { greatest } else { least });
            }
            [own_c, own_loc, own_scale]
        };
        let mut starts = vec![start(0.0)];
        if c.is_none() && estimate.is_finite() {
            starts.insert(0, start(estimate.clamp(-3.0, 0.5)));
        }
        Ok(starts)
    }

    fn log_density(&self, [c, loc, scale]: [Jet; 3]) -> Result<Jet> {
        let means =
            self.points.means(self.context, &ExtremeTerms([c.value, loc.value, scale.value]))?;
        Ok(assemble(means, [loc / scale.value, scale.ln(), c]))
    }
}
