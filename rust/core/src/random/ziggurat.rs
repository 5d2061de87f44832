//! Normal, exponential and Laplace variates, by McFarland's form of the ziggurat.
//!
//! Rectangles, each holding exactly `1 / LAYERS` of the mass, are stacked *under* a falling density
//! `f` until no more fit, which is three or four short of `LAYERS`. A random word chooses a layer
//! and a point along it, with no test at all. If it chooses a missing layer, the draw comes from
//! what the stack leaves uncovered, by rejection from a box beside each layer and an exponential
//! tail. Each variate is thus a function of one word, the same in a lane as alone.

use std::f64::consts::FRAC_PI_2;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u64x8};

use super::generator::{JUST_UNDER_ONE, ONE};
use super::{AliasTable, Generator, LaneGenerator};

const LAYERS: usize = 2048;

/// Where along its layer a draw lies: `(bits, offset)` such that a word's high bits, with `bits`
/// set and less `offset`, are uniform on the span and never 0.
type Span = (u64, f64);

/// (0, 1)
const ONE_SIDED: Span = (ONE, JUST_UNDER_ONE);

/// (−1, 1)
const TWO_SIDED: Span = (2f64.to_bits() | 1, 3.0);

/// A log-concave density on `x ≥ 0` that falls from `f(0) = 1`, with `|f″| ≤ f max(1, decay²)`.
struct Curve {
    density: fn(f64) -> f64,
    inverse: fn(f64) -> f64,
    /// `−(ln f)′`
    decay: fn(f64) -> f64,
    area: f64,
}

static NORMAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    Ziggurat::new(Curve {
        density: |x| libm::exp(-0.5 * x * x),
        inverse: |y| (-2.0 * libm::log(y)).sqrt(),
        decay: |x| x,
        area: FRAC_PI_2.sqrt(),
    })
});

static EXPONENTIAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    Ziggurat::new(Curve {
        density: |x| libm::exp(-x),
        inverse: |y| -libm::log(y),
        decay: |_| 1.0,
        area: 1.0,
    })
});

struct Ziggurat {
    /// NaN for the missing layers.
    widths: [f64; LAYERS],
    curve: Curve,
    /// Each layer's upper right corner, which lies on the curve, and lastly the peak `(0, 1)`.
    corners: Vec<(f64, f64)>,
    /// Chooses the tail (0) or the box between corners `i − 1` and `i`, by area.
    envelope: AliasTable,
}

impl Curve {
    /// The widest layer that stands on height `floor`, given a `width` that is too great: the
    /// fixed point of `x ← f⁻¹(floor + layer area / x)`.
    fn next_corner(&self, (mut width, floor): (f64, f64)) -> Option<(f64, f64)> {
        loop {
            let top = floor + self.area / LAYERS as f64 / width;
            if top >= 1.0 {
                return None;
            }
            let narrower = (self.inverse)(top);
            if narrower >= width {
                return Some((width, top));
            }
            width = narrower;
        }
    }
}

impl Ziggurat {
    fn new(curve: Curve) -> Self {
        let base = curve.next_corner((100.0, 0.0));
        let mut corners: Vec<_> =
            std::iter::successors(base, |&corner| curve.next_corner(corner)).collect();
        let widths = std::array::from_fn(|layer| corners.get(layer).map_or(f64::NAN, |c| c.0));
        corners.push((0.0, 1.0));
        let mut areas = vec![corners[0].1 / (curve.decay)(corners[0].0)];
        areas.extend(corners.windows(2).map(|c| (c[0].0 - c[1].0) * (c[1].1 - c[0].1)));
        let envelope = AliasTable::new(&areas).expect("the areas are positive");
        Self { widths, curve, corners, envelope }
    }

    #[inline(always)]
    fn draw(&self, span: Span, word: u64) -> f64 {
        let along = f64::from_bits(word >> 12 | span.0) - span.1;
        let x = along * self.widths[word as usize % LAYERS];
        if x.is_nan() { self.draw_uncovered(word).copysign(along) } else { x }
    }

    /// `stored` is the same words, in memory.
    #[inline(always)]
    fn draw_lanes<S: Simd>(&self, span: Span, words: u64x8<S>, stored: &[u64; 8]) -> f64x8<S> {
        let along = f64x8::from_bits(words >> 12 | span.0) - span.1;
        let mut widths = along;
        for lane in 0..8 {
            widths[lane] = self.widths[stored[lane] as usize % LAYERS];
        }
        let x = along * widths;
        let missing = x.is_nan();
        if missing.all_false() {
            return x;
        }
        let (mut x, mut lanes) = (x, missing.to_bitmask());
        while lanes != 0 {
            let lane = lanes.trailing_zeros();
            let drawn = f64x8::splat(x.token(), self.draw_uncovered(stored[lane as usize % 8]));
            x = mask64x8::from_bitmask(x.token(), 1 << lane).select(drawn.copysign(along), x);
            lanes &= lanes - 1;
        }
        x
    }

    #[inline(always)]
    fn fill<S: Simd>(
        &self,
        span: Span,
        lanes: &mut LaneGenerator<S>,
        out: &mut [[f64; 8]],
        finish: impl Fn(usize, f64x8<S>) -> f64x8<S>,
    ) {
        lanes.fill_from_words(
            out,
            #[inline(always)]
            |i, words, stored| finish(i, self.draw_lanes(span, words, stored)),
        );
    }

    #[cold]
    #[inline(never)]
    fn draw_uncovered(&self, word: u64) -> f64 {
        let mut generator = Generator::from_word(word >> 12);
        loop {
            let piece = self.envelope.draw(generator.bits());
            let (u, v) = (generator.uniform(), generator.uniform());
            let (left, top) = self.corners[piece];
            if piece == 0 {
                let x = left - libm::log(u) / (self.curve.decay)(left);
                if top * u * v < (self.curve.density)(x) {
                    return x;
                }
                continue;
            }
            // The curve keeps within `width² max|f″| / 8` of the box's diagonal.
            let (right, bottom) = self.corners[piece - 1];
            let (width, height) = (right - left, top - bottom);
            let decay = (self.curve.decay)(right).max(1.0);
            let gap = 0.125 * top * (width * decay) * (width * decay);
            let (x, above_diagonal) = (left + u * width, (u + v - 1.0) * height);
            let near = above_diagonal.abs() < gap;
            let under =
                if near { bottom + v * height < (self.curve.density)(x) } else { u + v < 1.0 };
            if under {
                return x;
            }
        }
    }
}

impl Generator {
    /// Standard normal. Never exactly 0.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        NORMAL.draw(TWO_SIDED, self.bits())
    }

    /// Exponential with mean 1. Never exactly 0.
    #[inline]
    pub fn exponential(&mut self) -> f64 {
        EXPONENTIAL.draw(ONE_SIDED, self.bits())
    }
}

/// Each `fill` sets vector `i` of `out` to `finish(i, variates)`, as in
/// [`fill_from_words`](Self::fill_from_words), which is quicker than drawing vector by vector.
impl<S: Simd> LaneGenerator<S> {
    /// Standard normal. Never exactly 0.
    #[inline(always)]
    pub fn normal(&mut self) -> f64x8<S> {
        let words = self.bits();
        NORMAL.draw_lanes(TWO_SIDED, words, &words)
    }

    #[inline(always)]
    pub fn fill_normal(
        &mut self,
        out: &mut [[f64; 8]],
        finish: impl Fn(usize, f64x8<S>) -> f64x8<S>,
    ) {
        NORMAL.fill(TWO_SIDED, self, out, finish);
    }

    #[inline(always)]
    pub fn fill_exponential(
        &mut self,
        out: &mut [[f64; 8]],
        finish: impl Fn(usize, f64x8<S>) -> f64x8<S>,
    ) {
        EXPONENTIAL.fill(ONE_SIDED, self, out, finish);
    }

    #[inline(always)]
    pub fn fill_laplace(
        &mut self,
        out: &mut [[f64; 8]],
        finish: impl Fn(usize, f64x8<S>) -> f64x8<S>,
    ) {
        EXPONENTIAL.fill(TWO_SIDED, self, out, finish);
    }
}
