//! A kernel as a function of the reduced distance.

use std::f64::consts::FRAC_PI_2;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::neighbors::metric::root;
use crate::neighbors::tree::ruler::last_inside;
use crate::simd::elementary::{exp, exp_flushed, ln, polynomial};

/// `cos(πu/2) / (1 − u²)` as a series in `u²`, to within rounding for `u ≤ 1`.
const COSINE_SERIES: &[f64] = &[
    1.0,
    -0.23370055013616983,
    0.019968957764878188,
    -0.0008945229984747746,
    2.473727636465199e-05,
    -4.64766008408616e-07,
    6.321469473201112e-09,
    -6.513361059074086e-11,
    5.26020559053867e-13,
    -3.419461019595456e-15,
];

/// `asin(x) / x` as a polynomial in `x²` for `x ≤ 1/2`, by interpolation at Chebyshev nodes.
const ARCSINE_SERIES: &[f64] = &[
    1.0,
    0.16666666666664942,
    0.07500000000385201,
    0.044642856805998936,
    0.03038195969768514,
    0.022371749733164054,
    0.01735977964134998,
    0.013884842826402085,
    0.01217013859239169,
    0.006529302004736735,
    0.019513468251251682,
    -0.01618739227159831,
    0.031879621400812234,
];

/// `K(u)`, where `u` is the distance in bandwidths. The last four are 0 from `u = 1` on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// `exp(−u²/2)`.
    Gaussian,
    /// `exp(−u)`.
    Exponential,
    /// `1`.
    Tophat,
    /// `1 − u²`.
    Epanechnikov,
    /// `1 − u`.
    Linear,
    /// `cos(πu/2)`.
    Cosine,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub kernel: Kernel,
    pub bandwidth: f64,
}

/// What a reduced distance is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduced {
    /// The distance to this power.
    Power(f64),
    /// The distance times this.
    Multiple(f64),
    /// The square of the chord that spans the distance on the unit sphere.
    SquaredChord,
}

/// Takes a reduced distance to its kernel value in two steps, through an *argument* that rises with
/// it. For a kernel without an edge that is `−ln K`.
pub struct Profile {
    kernel: Kernel,
    reduced: Reduced,
    per_bandwidth: f64,
    /// The largest reduced distance at which a kernel with an edge is not 0.
    edge: f64,
}

impl Profile {
    pub fn new(Window { kernel, bandwidth }: Window, reduced: Reduced) -> Self {
        let distance = |value: f64| match reduced {
            Reduced::Power(p) => root(value, p),
            Reduced::Multiple(factor) => value / factor,
            Reduced::SquaredChord => 2.0 * libm::asin((0.5 * value.sqrt()).min(1.0)),
        };
        let per_bandwidth = bandwidth.recip().min(f64::MAX);
        let mut profile = Self { kernel, reduced, per_bandwidth, edge: f64::INFINITY };
        if profile.has_edge() {
            profile.edge = last_inside(|value| distance(value) < bandwidth);
        }
        profile
    }

    #[inline(always)]
    pub fn has_edge(&self) -> bool {
        !matches!(self.kernel, Kernel::Gaussian | Kernel::Exponential)
    }

    /// Replaces reduced distances by their arguments, which are finite.
    #[inline(always)]
    pub fn to_arguments<S: Simd>(&self, simd: S, values: &mut [f64x8<S>]) {
        macro_rules! each {
            (|$value:ident| $argument:expr) => {
                for value in values.iter_mut() {
                    let $value = *value;
                    *value = $argument;
                }
            };
        }
        let (scale, beyond) = (self.per_bandwidth, f64x8::splat(simd, f64::INFINITY));
        if self.kernel == Kernel::Tophat {
            return each!(|x| x
                .simd_le(self.edge)
                .select(f64x8::splat(simd, 0.0), 1.0.simd_into(simd)));
        }
        if self.has_edge() {
            each!(|x| x.simd_le(self.edge).select(x, beyond));
        }
        let is_squared = !matches!(self.kernel, Kernel::Exponential | Kernel::Linear);
        let half = if self.kernel == Kernel::Gaussian { 0.5 } else { 1.0 };
        let most = if self.has_edge() { 1.0 } else { f64::MAX };
        match self.reduced {
            Reduced::Power(2.0) if is_squared => {
                return each!(|x| (x * (half * scale * scale)).min(most));
            }
            Reduced::Power(2.0) => each!(|x| x.sqrt()),
            Reduced::Power(1.0) => {}
            Reduced::Power(p) => each!(|x| exp(ln(x) * p.recip())),
            Reduced::Multiple(factor) => each!(|x| x * factor.recip()),
            Reduced::SquaredChord => each!(|x| x.simd_lt(beyond).select(angle(simd, x), x)),
        }
        match is_squared {
            true => each!(|x| ((x * scale) * (x * scale) * half).min(most)),
            false => each!(|x| (x * scale).min(most)),
        }
    }

    /// The kernel at an argument, times `exp(shift)` if it has no edge.
    #[inline(always)]
    pub fn value<S: Simd>(&self, argument: f64x8<S>, shift: f64x8<S>) -> f64x8<S> {
        match self.kernel {
            Kernel::Gaussian | Kernel::Exponential => exp_flushed(shift - argument),
            Kernel::Cosine => (-argument + 1.0) * polynomial(argument, COSINE_SERIES),
            _ => -argument + 1.0,
        }
    }
}

/// `2 asin(c/2)` from `c²`. Beyond `x = 1/2`, `asin x = π/2 − 2 asin √((1 − x)/2)`.
#[inline(always)]
fn angle<S: Simd>(simd: S, squared_chord: f64x8<S>) -> f64x8<S> {
    let square = (squared_chord * 0.25).min(1.0);
    let (sine, is_small) = (square.sqrt(), square.simd_le(0.25));
    if is_small.all_true() {
        return sine * polynomial(square, ARCSINE_SERIES) * 2.0;
    }
    let square = is_small.select(square, (-sine + 1.0) * 0.5);
    let twice = square.sqrt() * polynomial(square, ARCSINE_SERIES) * 2.0;
    is_small.select(twice, (f64x8::splat(simd, FRAC_PI_2) - twice) * 2.0)
}
