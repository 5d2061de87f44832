//! The quantile function as polynomials in `u`, after Derflinger, Hörmann and Leydold (2010).
//!
//! A stretch of `x` gets the polynomial through six points `(F(x), x)`. It is kept if the u-error
//! `|F(p(u)) − u|` is small between them, and halved otherwise.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4};
use fearless_simd_macros::simd;

use super::chebyshev::divided_differences;
use super::model::{CdfModel, has_interior};
use crate::memory::{collect, push};
use crate::random::{GuideTable, LaneGenerator, Seed};
use crate::{Context, Result, dispatch, ensure};

/// The u-error allowed at the test points. With the model's own error it stays under 1e-10.
const TOLERANCE: f64 = 3e-11;

/// The probability cut from each tail.
const TAIL: f64 = 1e-14;

/// Chebyshev–Lobatto points of [0, 1].
const NODES: [f64; 6] = [0.0, 0.0955, 0.3455, 0.6545, 0.9045, 1.0];

const BLOCK: usize = 1 << 14;

/// `x = Σ coefficients[k] (u − start)ᵏ`, kept within `coefficients[0]..=high`.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Piece {
    start: f64,
    coefficients: [f64; 6],
    high: f64,
}

/// The numbers per piece, as they are stored between calls.
pub const PIECE_LEN: usize = size_of::<Piece>() / size_of::<f64>();

impl Piece {
    #[inline(always)]
    fn at(&self, u: f64) -> f64 {
        let ([low, ..], offset) = (self.coefficients, u - self.start);
        let mut x = self.coefficients[5];
        for k in (0..5).rev() {
            x = x.mul_add(offset, self.coefficients[k]);
        }
        let x = if x > low { x } else { low };
        if x < self.high { x } else { self.high }
    }

    /// [`at`](Self::at), with a piece for each lane.
    #[inline(always)]
    fn at_each<S: Simd>(pieces: &[&Self; 4], u: f64x4<S>) -> f64x4<S> {
        let mut columns = [u; PIECE_LEN];
        for pair in 0..PIECE_LEN / 2 {
            let mut halves = [f64x2::splat(u.token(), 0.0); 4];
            for (half, piece) in halves.iter_mut().zip(pieces) {
                let pairs: &[[f64; 2]; PIECE_LEN / 2] = bytemuck::cast_ref(*piece);
                *half = f64x2::load_array_ref(u.token(), &pairs[pair]);
            }
            let [a, b, c, d] = halves;
            (columns[2 * pair], columns[2 * pair + 1]) = a.combine(b).deinterleave(c.combine(d));
        }
        let [start, low, .., mut x, high] = columns;
        for coefficient in columns[1..6].iter().rev() {
            x = x.mul_add_precise(u - start, *coefficient);
        }
        x.max(low).min(high)
    }
}

/// Part of a model, from `low` in panel `first` to `high` in panel `last`.
#[derive(Clone, Copy)]
struct Stretch {
    first: usize,
    last: usize,
    low: f64,
    high: f64,
    start: f64,
    end: f64,
}

impl Stretch {
    fn of_panels(model: &CdfModel, first: usize, last: usize) -> Self {
        let (low, high) = (model.panels[first].low, model.panels[last].high);
        Self { first, last, low, high, start: model.below[first], end: model.below[last + 1] }
    }

    fn halves(self, model: &CdfModel) -> [Self; 2] {
        if self.first < self.last {
            let middle = self.first.midpoint(self.last);
            return [(self.first, middle), (middle + 1, self.last)]
                .map(|(a, b)| Self::of_panels(model, a, b));
        }
        let x = self.low.midpoint(self.high);
        let u = model.cdf(x, self.first, self.last).clamp(self.start, self.end);
        [Self { high: x, end: u, ..self }, Self { low: x, start: u, ..self }]
    }

    /// A piece that is accurate over the whole stretch, if one is found.
    fn fit(&self, model: &CdfModel) -> Option<Piece> {
        let Self { low, high, start, end, .. } = *self;
        let piece = |coefficients| Piece { start, coefficients, high };
        if !has_interior(low, high) {
            // An atom. The smallest `x` with `F(x) ≥ u` is the upper float.
            return Some(piece([high, 0.0, 0.0, 0.0, 0.0, 0.0]));
        }
        // Far out, the error also stays small beside the tail's own probability.
        let tolerance = (0.01 * start.min(1.0 - end)).clamp(TAIL, TOLERANCE).max(model.error / 4.0);
        if end - start <= tolerance {
            return Some(piece([low, (high - low) / (end - start), 0.0, 0.0, 0.0, 0.0]));
        }
        let cdf = |x: f64| model.cdf(x, self.first, self.last);
        let mut x = NODES.map(|share| low + (high - low) * share);
        x[5] = high;
        let offsets = [start, cdf(x[1]), cdf(x[2]), cdf(x[3]), cdf(x[4]), end].map(|u| u - start);
        if !offsets.is_sorted_by(|a, b| a < b) {
            return None;
        }
        let candidate = piece(monomial_form(&offsets, x));
        let mut from_low = candidate;
        (from_low.coefficients[0], from_low.high) = (0.0, f64::INFINITY);
        let is_accurate = |u: f64| {
            let x = candidate.at(u);
            let reached = cdf(x);
            // Where floats are too far apart for the tolerance, the nearest one will do: then the
            // polynomial must be right to a fraction of their spacing.
            (reached - u).abs() <= tolerance
                || (low < x
                    && x < high
                    && (cdf(x.next_down())..cdf(x.next_up())).contains(&u)
                    && (from_low.at(reached) - (x - low)).abs() * 10.0 < x.next_up() - x)
        };
        let between_nodes = offsets
            .windows(2)
            .flat_map(|pair| [0.3, 0.7].map(|share| start + pair[0] + (pair[1] - pair[0]) * share));
        // Panels are narrow wherever the law has a feature, so their ends make searching tests.
        let panel_ends = model.below[self.first + 1..=self.last].iter().copied();
        between_nodes.chain(panel_ends).all(is_accurate).then_some(candidate)
    }
}

/// The coefficients, lowest power first, of the polynomial through `(x, y)`.
fn monomial_form(x: &[f64; 6], mut y: [f64; 6]) -> [f64; 6] {
    divided_differences(x, &mut y);
    for j in (0..5).rev() {
        for k in j..5 {
            y[k] -= x[j] * y[k + 1];
        }
    }
    y
}

/// The pieces of the model's quantile function, and an estimate of their largest u-error.
pub fn invert(context: &Context, model: &CdfModel) -> Result<(Vec<f64>, f64)> {
    let first = model.below[1..].partition_point(|&u| u <= TAIL);
    let last = model.below.partition_point(|&u| u < 1.0 - TAIL) - 1;
    let mut pending = vec![Stretch::of_panels(model, first, last)];
    let mut pieces = Vec::new();
    while let Some(stretch) = pending.pop() {
        context.check()?;
        if stretch.end > stretch.start {
            match stretch.fit(model) {
                Some(piece) => push(&mut pieces, piece)?,
                None => pending.extend(stretch.halves(model).into_iter().rev()),
            }
        }
    }
    Ok((bytemuck::cast_vec(pieces), 2.0 * TOLERANCE + model.error))
}

/// The quantile function that [`invert`] returned.
pub struct Quantiles<'a> {
    pieces: &'a [Piece],
    /// The largest `u` of each piece.
    ends: Vec<f64>,
}

impl<'a> Quantiles<'a> {
    pub fn new(pieces: &'a [f64]) -> Result<Self> {
        let pieces: &[Piece] = bytemuck::try_cast_slice(pieces).unwrap_or_default();
        ensure!(!pieces.is_empty(), "a quantile table needs whole pieces");
        let ends = collect(pieces[1..].iter().map(|piece| piece.start).chain([1.0]))?;
        Ok(Self { pieces, ends })
    }

    /// `out[i]` is the quantile of `uniforms[i]`, which is in [0, 1]. 0 and 1 give the ends
    /// of `domain`.
    pub fn ppf(
        &self,
        context: &Context,
        uniforms: &[f64],
        domain: (f64, f64),
        out: &mut [f64],
    ) -> Result<()> {
        let guide = GuideTable::new(&self.ends, out.len())?;
        let blocks = uniforms.chunks(BLOCK).zip(out.chunks_mut(BLOCK));
        context.for_each(blocks, 3 * uniforms.len(), |(uniforms, out)| {
            out.copy_from_slice(uniforms);
            dispatch!(simd => self.transform(simd, &guide, out));
            for (&u, x) in uniforms.iter().zip(out).filter(|(u, _)| **u == 0.0 || **u == 1.0) {
                *x = if u == 0.0 { domain.0 } else { domain.1 };
            }
            Ok(())
        })
    }

    pub fn sample(&self, context: &Context, seed: Seed, out: &mut [f64]) -> Result<()> {
        let (guide, nanos) = (GuideTable::new(&self.ends, out.len())?, 3 * out.len());
        context.for_each(out.chunks_mut(BLOCK).enumerate(), nanos, |(stream, out)| {
            dispatch!(simd => {
                let mut generator = LaneGenerator::new(simd, seed, stream as u64);
                let (vectors, tail) = out.as_chunks_mut();
                for vector in vectors {
                    generator.uniform().store_array(vector);
                }
                tail.copy_from_slice(&generator.uniform().as_slice()[..tail.len()]);
                self.transform(simd, &guide, out);
            });
            Ok(())
        })
    }

    /// Replaces each `u` with its quantile. Searching and evaluating in separate passes keeps both
    /// chains of dependent instructions short.
    #[simd]
    fn transform<S: Simd>(&self, simd: S, guide: &GuideTable, values: &mut [f64]) {
        let mut found = [0; 256];
        for values in values.chunks_mut(found.len()) {
            guide.search_each(values, &mut found);
            let (vectors, tail) = values.as_chunks_mut::<4>();
            for (value, &index) in tail.iter_mut().zip(&found[4 * vectors.len()..]) {
                *value = self.pieces[index as usize].at(*value);
            }
            for (vector, &[a, b, c, d]) in vectors.iter_mut().zip(found.as_chunks::<4>().0) {
                let pieces = [a, b, c, d].map(|index| &self.pieces[index as usize]);
                Piece::at_each(&pieces, f64x4::load_array_ref(simd, vector)).store_array(vector);
            }
        }
    }
}
