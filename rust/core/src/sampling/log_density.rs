//! From a log-density `ℓ` to a model of its distribution function, by integrating `exp(ℓ − shift)`.
//!
//! The shift brings the largest mass near 1. A logarithm slopes toward a peak from far away, where
//! the density itself has underflowed, so narrow peaks are first climbed, and become anchors.

use std::ops::Range;
use std::sync::Mutex;

use super::chebyshev::{self, NODES};
use super::function::Function;
use super::ladder::{self, CLOSER, FARTHEST, LIMIT, NEAREST};
use super::model::CdfModel;
use super::probe::{Span, spans};
use super::quadrature::integrate_noisy_density;
use crate::density::Density;
use crate::memory::{collect, push};
use crate::{Error, Result, ensure, invalid};

/// The most hills that are climbed at once, and the most peaks that become anchors.
const MOST_HILLS: usize = 256;
const MOST_PEAKS: usize = 32;

/// A peak is narrow if it stands this far above the points on either side of where it was seen.
const NARROW: f64 = 5.0;

/// A peak this far below the shift holds no mass that matters.
const NEGLIGIBLE: f64 = 80.0;

/// The model of `exp(logpdf − shift)`, and the shift.
pub fn integrate_log_density(
    logpdf: Function,
    domain: (f64, f64),
    points: &[f64],
) -> Result<(CdfModel, f64)> {
    let mut points = points.to_vec();
    let most_points = points.len() + MOST_PEAKS;
    loop {
        let anchors = ladder::anchors(domain, &points);
        let mut scan = Scan::new(logpdf, &anchors, NEAREST..FARTHEST, 1)?;
        if scan.is_cut_short {
            scan = Scan::new(logpdf, &anchors, -LIMIT..LIMIT, CLOSER)?;
        }
        let (shift, peaks) = scan.climb(logpdf)?;
        let room = most_points - points.len();
        if room > 0 && !peaks.is_empty() {
            points.extend(peaks.iter().take(room));
            continue;
        }
        let shifted = Shifted { logpdf: logpdf.density, shift, overflow: Mutex::new(None) };
        let pdf = Function { density: &shifted, ..logpdf };
        // The rounding of a logarithm is a relative error of the density.
        let model = integrate_noisy_density(pdf, domain, &points, f64::EPSILON * shift.abs());
        // An overflow is a peak that the scan missed, or else a pole that is not integrable.
        let is_peak =
            |x: f64| anchors.iter().all(|at| (x - at).abs() > libm::exp10(NEAREST.into()));
        let overflow = shifted.overflow.into_inner().ok().flatten();
        if let Some((_, x)) = overflow.filter(|&(_, x)| room > 0 && is_peak(x)) {
            points.push(x);
            continue;
        }
        return match model {
            Ok(model) => {
                let narrow_peak = peaks.first().copied().or(model.narrow_peak);
                Ok((CdfModel { narrow_peak, ..model }, shift))
            }
            Err(Error::Invalid(why)) => {
                Err(invalid!("with pdf = exp(logpdf {:+.6e}): {why}", 0.0 - shift))
            }
            Err(error) => Err(error),
        };
    }
}

/// `exp(logpdf − shift)`
struct Shifted<'a> {
    logpdf: &'a dyn Density,
    shift: f64,
    /// The greatest finite logarithm that the shift was too small for, and its place.
    overflow: Mutex<Option<(f64, f64)>>,
}

impl Density for Shifted<'_> {
    fn dimension(&self) -> usize {
        1
    }

    fn is_parallel(&self) -> bool {
        self.logpdf.is_parallel()
    }

    fn is_batched(&self) -> bool {
        self.logpdf.is_batched()
    }

    fn evaluate(&self, points: &[f64], values: &mut [f64], gradients: &mut [f64]) -> Result<()> {
        self.logpdf.evaluate(points, values, gradients)?;
        for (value, &x) in values.iter_mut().zip(points) {
            let log = std::mem::replace(value, libm::exp(*value - self.shift));
            if log.is_finite() && value.is_infinite() {
                let mut overflow = self.overflow.lock().expect("nothing panics under this lock");
                if *overflow < Some((log, x)) {
                    *overflow = Some((log, x));
                }
            }
        }
        Ok(())
    }
}

/// A local maximum of the log-density, somewhere from `low` to `high`.
struct Hill {
    low: f64,
    high: f64,
    place: f64,
    top: f64,
    /// The greater value at the ends of the first bracket.
    foot: f64,
    /// The logarithm of the distance to the nearest anchor.
    ln_reach: f64,
}

/// Whether a value between those two may be well short of the maximum there. Beside the edge of
/// the support only the inner one counts.
fn is_steep(before: f64, top: f64, after: f64) -> bool {
    let falls = |side: f64| side.is_finite() && top - side > 1.0;
    falls(before) || falls(after) || !(before.is_finite() || after.is_finite())
}

/// What the log-density shows on the ladders.
struct Scan {
    /// The logarithm of the greatest density times distance to an anchor: the mass at that scale.
    log_mass: f64,
    /// Whether that is at an end of a ladder, or nowhere.
    is_cut_short: bool,
    hills: Vec<Hill>,
}

impl Scan {
    fn new(
        logpdf: Function,
        anchors: &[f64],
        decades: Range<i32>,
        fineness: usize,
    ) -> Result<Self> {
        let mut scan = Self { log_mass: f64::NEG_INFINITY, is_cut_short: true, hills: Vec::new() };
        for pair in anchors.windows(2) {
            let (low, high) = (pair[0], pair[1]);
            let cuts = ladder::cuts(low, high, decades.clone(), fineness)?;
            let panels = spans(&cuts, low.is_finite(), high.is_finite());
            let mut x = collect(panels.flat_map(|span| Span::nodes(&span)))?;
            x.retain(|&x| low < x && x < high);
            x.sort_by(f64::total_cmp);
            x.dedup();
            if x.is_empty() {
                continue;
            }
            let mut y = logpdf.at(&x)?;
            // The integration judges NaN and infinity.
            y.iter_mut().filter(|y| !y.is_finite()).for_each(|y| *y = f64::NEG_INFINITY);
            for i in (0..x.len()).filter(|&i| y[i].is_finite()) {
                let ln_reach = libm::log((x[i] - low).min(high - x[i]));
                let is_end = i == 0 || i + 1 == x.len();
                if y[i] + ln_reach > scan.log_mass {
                    (scan.log_mass, scan.is_cut_short) = (y[i] + ln_reach, is_end);
                }
                if is_end || y[i] <= y[i - 1] || y[i] < y[i + 1] {
                    continue;
                }
                if is_steep(y[i - 1], y[i], y[i + 1]) {
                    let (low, high, foot) = (x[i - 1], x[i + 1], y[i - 1].max(y[i + 1]));
                    let hill = Hill { low, high, place: x[i], top: y[i], foot, ln_reach };
                    push(&mut scan.hills, hill)?;
                }
            }
        }
        scan.hills.sort_by(|a, b| b.top.total_cmp(&a.top));
        scan.hills.truncate(MOST_HILLS);
        Ok(scan)
    }

    /// Narrows each hill's bracket until its top is level. Gives the shift and the narrow peaks.
    fn climb(mut self, logpdf: Function) -> Result<(f64, Vec<f64>)> {
        let mut going: Vec<&mut Hill> = self.hills.iter_mut().collect();
        while !going.is_empty() {
            let nodes = collect(going.iter().map(|hill| chebyshev::nodes(hill.low, hill.high)))?;
            let values = logpdf.at(nodes.as_flattened())?;
            let mut rows = nodes.iter().zip(values.as_chunks::<NODES>().0);
            going.retain_mut(|hill| rows.next().is_some_and(|(x, y)| hill.narrow(x, y)));
        }
        let log_mass = |hill: &Hill| hill.top + hill.ln_reach;
        let finite = self.hills.iter().map(log_mass).filter(|mass| mass.is_finite());
        let shift = finite.fold(self.log_mass, f64::max);
        ensure!(
            shift < 1e15 && (shift > -1e15 || shift.is_infinite()),
            "logpdf is as far from 0 as {shift:e} at its greatest, where rounding hides its shape: \
             it is not integrable, or needs a constant taken out"
        );
        let matters =
            |hill: &&Hill| hill.top > hill.foot + NARROW && log_mass(hill) > shift - NEGLIGIBLE;
        let peaks = self.hills.iter().filter(matters).map(|hill| hill.place).collect();
        Ok((if shift.is_finite() { shift } else { 0.0 }, peaks))
    }
}

impl Hill {
    /// Takes in the values `y` at points `x` of the bracket, and says whether to go on.
    fn narrow(&mut self, x: &[f64; NODES], y: &[f64; NODES]) -> bool {
        for (&x, &y) in x.iter().zip(y) {
            if y > self.top {
                (self.place, self.top) = (x, y);
            }
        }
        let before = x.iter().rposition(|&x| x < self.place).unwrap_or(0);
        let after = x.iter().position(|&x| x > self.place).unwrap_or(NODES - 1);
        let has_shrunk = x[after] - x[before] < self.high - self.low;
        (self.low, self.high) = (x[before], x[after]);
        has_shrunk && self.top.is_finite() && is_steep(y[before], self.top, y[after])
    }
}
