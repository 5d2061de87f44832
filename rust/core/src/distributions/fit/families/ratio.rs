//! The F law. With `a` and `b` half the degrees of freedom and `p = a / (a + b)`, its log-density is
//! `peak(a) + peak(b) − peak(a + b) + a ln x − (a + b) ln(1 + p (x − 1))`, less a constant.

use fearless_simd::prelude::*;

use super::family::Family;
use super::gamma::peak;
use super::simple::Normal;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;
use crate::distributions::fit::points::{Points, Terms};
use crate::distributions::functions::vector::*;
use crate::{Context, Result};

pub struct Ratio<'a> {
    context: &'a Context<'a>,
    points: &'a Points<'a>,
    logs: Normal,
}

impl<'a> Ratio<'a> {
    pub fn new(context: &'a Context, points: &'a Points) -> Result<Self> {
        Ok(Self { context, points, logs: Normal::of_logarithms(context, points)? })
    }
}

/// `ln(1 + p (x − 1))`, with its derivatives by `p` times `p` and `−p²`.
struct Logarithm {
    p: f64,
    of_reciprocals: bool,
}

impl Terms<3> for Logarithm {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 3] {
        let x = if self.of_reciprocals { (1.0 / x).min(f64::MAX) } else { x };
        let rise = (x - 1.0) * self.p;
        let slope = rise / (1.0 + rise);
        [ln_1p(rise), slope, slope * slope]
    }
}

impl Family for Ratio<'_> {
    fn starts(&self, _: Fixed) -> Result<Vec<Values>> {
        // The logarithm has about the mean `1/dfden − 1/dfnum`, and the variance `2/dfden + 2/dfnum`.
        let Normal { mean, sd } = self.logs;
        let sum = (0.5 * sd * sd).min(sd).max(mean.abs());
        let half_difference = (0.5 * mean).clamp(-0.45 * sum, 0.45 * sum);
        Ok(vec![[1.0 / (0.5 * sum - half_difference), 1.0 / (0.5 * sum + half_difference), 0.0]])
    }

    fn log_density(&self, [dfnum, dfden, _]: [Jet; 3]) -> Result<Jet> {
        // The reciprocals have the law with the two swapped. With `a` the lesser, nothing cancels.
        let of_reciprocals = dfnum.value > dfden.value;
        let (a, b) = either(of_reciprocals, (dfden * 0.5, dfnum * 0.5), (dfnum * 0.5, dfden * 0.5));
        let (total, mean_log) = (a + b, either(of_reciprocals, -self.logs.mean, self.logs.mean));
        let p = a / total;
        let [log, slope, bend] =
            self.points.means(self.context, &Logarithm { p: p.value, of_reciprocals })?;
        let logarithm = (p / p.value).map([log, slope, -bend]);
        Ok(peak(a) + peak(b) - peak(total) + a * mean_log - total * logarithm)
    }
}
