//! Four Fourier transforms at once, one per SIMD lane, of a length that is a power of two.
//!
//! The transforms are many and short, so this makes an effective sample size up to 1.35 times as fast
//! as the `realfft` crate does. It also gives the same bits on every processor.

use std::f64::consts::TAU;

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::memory::with_capacity;
use crate::{Context, Result, dispatch};

pub const LANES: usize = 4;

/// One complex number per lane: the real parts, then the imaginary.
pub type Entry = [[f64; LANES]; 2];

/// Transforms this long are finished in the first-level cache, one after another.
const CACHED_LEN: usize = 256;

#[derive(Clone, Copy)]
pub struct Complex<S: Simd> {
    pub re: f64x4<S>,
    pub im: f64x4<S>,
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    pub fn load(simd: S, [re, im]: &Entry) -> Self {
        Self { re: f64x4::from_slice(simd, re), im: f64x4::from_slice(simd, im) }
    }

    #[inline(always)]
    pub fn entry(self) -> Entry {
        [self.re.into(), self.im.into()]
    }

    /// `self + other` and `self − other`.
    #[inline(always)]
    fn butterfly(self, other: Self) -> (Self, Self) {
        let sum = Self { re: self.re + other.re, im: self.im + other.im };
        (sum, Self { re: self.re - other.re, im: self.im - other.im })
    }

    #[inline(always)]
    fn times(self, [re, im]: [f64; 2]) -> Self {
        Self { re: self.re * re - self.im * im, im: self.re * im + self.im * re }
    }
}

pub struct Fourier {
    /// `e^(−2πi j / len)` for each `j`.
    roots: Vec<[f64; 2]>,
}

impl Fourier {
    /// `len` is at least 4.
    pub fn new(len: usize) -> Result<Self> {
        let root = |j: usize| libm::sincos(-TAU * j as f64 / len as f64);
        let mut roots = with_capacity(len)?;
        roots.extend((0..len / 4).map(root).map(|(sin, cos)| [cos, sin]));
        for j in 0..len - len / 4 {
            let [re, im] = roots[j];
            roots.push([im, -re]);
        }
        Ok(Self { roots })
    }

    /// Transforms in place, and leaves the frequencies in bit-reversed order.
    pub fn transform(&self, context: &Context, data: &mut [Entry]) -> Result<()> {
        let len = data.len();
        if len <= CACHED_LEN {
            dispatch!(simd => split(simd, &self.roots, data, 1));
            return Ok(());
        }
        if len > 64 * CACHED_LEN {
            context.check()?;
        }
        dispatch!(simd => split(simd, &self.roots, data, len / 4));
        data.chunks_mut(len / 4).try_for_each(|quarter| self.transform(context, quarter))
    }
}

/// Splits the transform of `data` into ones of length `until`, by decimation in frequency.
#[simd]
fn split<S: Simd>(simd: S, roots: &[[f64; 2]], data: &mut [Entry], until: usize) {
    let mut len = data.len();
    while len >= 4 * until {
        let (quarter, stride) = (len / 4, roots.len() / len);
        for block in data.chunks_exact_mut(len) {
            let (front, back) = block.split_at_mut(2 * quarter);
            let ((a, b), (c, d)) = (front.split_at_mut(quarter), back.split_at_mut(quarter));
            for (j, (((a, b), c), d)) in a.iter_mut().zip(b).zip(c).zip(d).enumerate() {
                let (even_sum, even_gap) = Complex::load(simd, a).butterfly(Complex::load(simd, c));
                let (odd_sum, odd_gap) = Complex::load(simd, b).butterfly(Complex::load(simd, d));
                let (zeroth, mut second) = even_sum.butterfly(odd_sum);
                let (mut first, mut third) =
                    even_gap.butterfly(Complex { re: odd_gap.im, im: -odd_gap.re });
                if j > 0 {
                    first = first.times(roots[j * stride]);
                    second = second.times(roots[2 * j * stride]);
                    third = third.times(roots[3 * j * stride]);
                }
                (*a, *b, *c, *d) = (zeroth.entry(), second.entry(), first.entry(), third.entry());
            }
        }
        len = quarter;
    }
    if len > until {
        for [a, b] in data.as_chunks_mut::<2>().0 {
            let (sum, gap) = Complex::load(simd, a).butterfly(Complex::load(simd, b));
            (*a, *b) = (sum.entry(), gap.entry());
        }
    }
}
