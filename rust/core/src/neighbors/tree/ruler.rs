//! Distances before their root, or *reduced* distances, between points and boxes, eight at a time.
//!
//! In a column of period `L`, a gap `g` between two values in `[0, L)` counts as `min(g, L − g)`.
//! Terms are added in the order of the columns, as `Filter::estimate` adds them. Every step is
//! monotone even when rounded, so the bounds for a box hold for the values computed for its points.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::boxes::{Column, LANES};
use super::layout::Extent;
use crate::neighbors::distance::Pair;
use crate::neighbors::filter::Norm;
use crate::neighbors::metric::power;

#[derive(Clone, Copy)]
pub struct Ruler<'a> {
    pub norm: Norm,
    pub n_dims: usize,
    /// By which each column's gaps are stretched. Empty if all are 1.
    pub factors: &'a [f64],
    /// 0 for an open column. Empty if all are open.
    pub periods: &'a [f64],
    /// Whether squares are added by fused products, which is faster, but rounds unlike a search.
    pub is_fused: bool,
}

/// The least and the greatest reduced distance to a box.
pub struct Bounds<S: Simd> {
    pub near: f64x8<S>,
    pub far: f64x8<S>,
}

impl Ruler<'_> {
    /// For `N` vectors of pairs, whose coordinates differ by `differences(column)`.
    #[inline(always)]
    pub fn between<S: Simd, const N: usize>(
        &self,
        simd: S,
        differences: impl Fn(usize) -> [f64x8<S>; N],
    ) -> [f64x8<S>; N] {
        self.total(
            simd,
            #[inline(always)]
            |column| {
                let mut gaps = differences(column);
                if let Some(period) = self.period(column) {
                    for gap in &mut gaps {
                        *gap = gap.abs().min(f64x8::splat(simd, period) - gap.abs());
                    }
                }
                gaps
            },
        )
    }

    /// From the points of `across`, one in each lane, to each point of `panel` in turn.
    #[inline(always)]
    pub fn tile<S: Simd>(&self, simd: S, across: &[Column], panel: &[Column]) -> [f64x8<S>; LANES] {
        let (across, panel) = (&across[..self.n_dims], &panel[..self.n_dims]);
        self.between(
            simd,
            #[inline(always)]
            |column| {
                let mut gaps = [f64x8::load_array_ref(simd, &across[column]); LANES];
                for lane in 0..LANES {
                    gaps[lane] -= panel[column][lane];
                }
                gaps
            },
        )
    }

    /// From each point of a panel to a box.
    #[inline(always)]
    pub fn panel_to_box<S: Simd>(&self, simd: S, panel: &[Column], to: &[Extent]) -> Bounds<S> {
        let panel = &panel[..self.n_dims];
        self.bounds(
            simd,
            #[inline(always)]
            |column| [f64x8::load_array_ref(simd, &panel[column]); 2],
            to,
        )
    }

    /// Between two boxes, in every lane.
    #[inline(always)]
    pub fn box_to_box<S: Simd>(&self, simd: S, from: &[Extent], to: &[Extent]) -> Bounds<S> {
        let from = &from[..self.n_dims];
        self.bounds(
            simd,
            #[inline(always)]
            |column| [f64x8::splat(simd, from[column][0]), f64x8::splat(simd, from[column][1])],
            to,
        )
    }

    /// The distance itself, by its one definition.
    pub fn distance(
        &self,
        pair: &mut Pair,
        one: impl Iterator<Item = f64>,
        other: impl Iterator<Item = f64>,
    ) -> f64 {
        for (column, (x, y)) in one.zip(other).enumerate() {
            let gap = (x - y).abs();
            pair.point[column] = self.period(column).map_or(gap, |period| gap.min(period - gap));
            pair.query[column] = 0.0;
        }
        pair.distance()
    }

    #[inline(always)]
    fn period(&self, column: usize) -> Option<f64> {
        self.periods.get(column).copied().filter(|&period| period > 0.0)
    }

    #[inline(always)]
    fn bounds<S: Simd>(
        &self,
        simd: S,
        from: impl Fn(usize) -> [f64x8<S>; 2],
        to: &[Extent],
    ) -> Bounds<S> {
        let to = &to[..self.n_dims];
        let [near, far] = self.total(
            simd,
            #[inline(always)]
            |column| {
                let ([lows, highs], [low, high]) = (from(column), to[column]);
                let (above, below) = (lows - high, f64x8::splat(simd, low) - highs);
                let (near, far) = (above.max(below).max(0.0), -above.min(below));
                let Some(period) = self.period(column) else { return [near, far] };
                let period = f64x8::splat(simd, period);
                [near.min(period - far), far.min(period - near).min(period * 0.5)]
            },
        );
        Bounds { near, far }
    }

    #[inline(always)]
    fn total<S: Simd, const N: usize>(
        &self,
        simd: S,
        gaps: impl Fn(usize) -> [f64x8<S>; N],
    ) -> [f64x8<S>; N] {
        // Adding to −0 changes no bit, so the compiler can drop the first addition.
        let mut sums = [f64x8::splat(simd, if self.norm == Norm::Squares { -0.0 } else { 0.0 }); N];
        macro_rules! add_columns {
            (|$sum:ident, $gap:ident, $factor:pat_param| $updated:expr) => {
                for column in 0..self.n_dims {
                    let factor = self.factors.get(column).copied().unwrap_or(1.0);
                    if factor > 0.0 {
                        let gaps = gaps(column);
                        for i in 0..N {
                            let ($sum, $gap, $factor) = (sums[i], gaps[i], factor);
                            sums[i] = $updated;
                        }
                    }
                }
            };
        }
        match self.norm {
            Norm::Squares if self.factors.is_empty() && self.is_fused => {
                add_columns!(|sum, gap, _| gap.mul_add_precise(gap, sum))
            }
            Norm::Squares if self.factors.is_empty() => add_columns!(|sum, gap, _| sum + gap * gap),
            Norm::Squares => add_columns!(|sum, gap, by| sum + (gap * by) * (gap * by)),
            Norm::Sum => add_columns!(|sum, gap, by| sum + (gap * by).abs()),
            Norm::Largest => add_columns!(|sum, gap, by| sum.max((gap * by).abs())),
            Norm::Power(p) => {
                for column in 0..self.n_dims {
                    let factor = self.factors.get(column).copied().unwrap_or(1.0);
                    if factor > 0.0 {
                        sums = add_powers(simd, sums, gaps(column), factor, p);
                    }
                }
            }
            _ => add_columns!(|sum, gap, _| gap.simd_eq(0.0).select(sum, sum + 1.0)),
        }
        sums
    }
}

/// Out of line, since it is long and its callers are many.
#[simd]
#[inline(never)]
fn add_powers<S: Simd, const N: usize>(
    _simd: S,
    mut sums: [f64x8<S>; N],
    gaps: [f64x8<S>; N],
    factor: f64,
    p: f64,
) -> [f64x8<S>; N] {
    for (sum, gap) in sums.iter_mut().zip(gaps) {
        *sum += power((gap * factor).abs(), p);
    }
    sums
}

/// The largest reduced distance, infinity included, that is `inside`; negative if not even 0 is.
pub fn last_inside(inside: impl Fn(f64) -> bool) -> f64 {
    if !inside(0.0) {
        return -1.0;
    }
    // Numbers that are not negative have the order of their bits.
    let (mut low, mut high) = (0, f64::INFINITY.to_bits() + 1);
    while high - low > 1 {
        let middle = low.midpoint(high);
        (low, high) = if inside(f64::from_bits(middle)) { (middle, high) } else { (low, middle) };
    }
    f64::from_bits(low)
}
