//! The peak of a function of one number, without derivatives: for a whole number, an end of the
//! support, or a median. The function is the likelihood with the other parameters at their best.

use crate::Result;

/// A search that has doubled its step this often has found no peak.
const MOST_DOUBLINGS: usize = 24;

pub type Profile<'a> = &'a dyn Fn(f64) -> Result<f64>;

/// Brackets the peak by steps that double from `step`, and closes in by golden sections.
pub fn peak(profile: Profile, start: f64, step: f64, is_whole: bool) -> Result<Option<f64>> {
    const GOLDEN_SECTION: f64 = 0.381_966_011_250_105;
    let (mut middle, mut best) = (start, profile(start)?);
    let mut ends = [start - step, start + step];
    for side in [1, 0] {
        for doubling in 0.. {
            let value = profile(ends[side])?;
            if value <= best {
                break;
            }
            if doubling == MOST_DOUBLINGS {
                return Ok(None);
            }
            let next = ends[side] + 2.0 * (ends[side] - middle);
            (ends[1 - side], middle, ends[side], best) = (middle, ends[side], next, value);
        }
    }
    let tolerance = if is_whole { 2.0 } else { 1e-10 * step };
    while ends[1] - ends[0] > tolerance {
        let side = usize::from(ends[1] - middle > middle - ends[0]);
        let offset = GOLDEN_SECTION * (ends[side] - middle);
        let probe = middle + if is_whole { offset.round() } else { offset };
        if probe == middle || probe == ends[side] {
            break;
        }
        let value = profile(probe)?;
        if value > best {
            (ends[1 - side], middle, best) = (middle, probe, value);
        } else {
            ends[side] = probe;
        }
    }
    Ok(Some(middle))
}

/// The standard error at the peak of a log-likelihood: that of the parabola that has fallen as far,
/// at the first doubling of `step` that falls by 2 on average. Also gives that step, with the sign of
/// a side that is possible. None if there is no such step.
pub fn width(profile: Profile, peak: f64, mut step: f64) -> Result<Option<(f64, f64)>> {
    let top = profile(peak)?;
    for _ in 0..4 * MOST_DOUBLINGS {
        let falls = [top - profile(peak - step)?, top - profile(peak + step)?];
        let (fall, side) = match falls.map(f64::is_finite) {
            [true, true] => (0.5 * (falls[0] + falls[1]), 1.0),
            [true, false] => (falls[0], -1.0),
            [false, true] => (falls[1], 1.0),
            [false, false] => break,
        };
        if fall >= 2.0 {
            return Ok(Some((step / (2.0 * fall).sqrt(), side * step)));
        }
        step *= 2.0;
    }
    Ok(None)
}
