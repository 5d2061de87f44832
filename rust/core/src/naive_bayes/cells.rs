//! Numbers in the user's dtype, and how a model reads them.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::{Result, dispatch, ensure};

#[derive(Clone, Copy, Debug)]
pub enum Cells<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    I64(&'a [i64]),
    I32(&'a [i32]),
    I16(&'a [i16]),
    I8(&'a [i8]),
    U8(&'a [u8]),
}

macro_rules! with_slice {
    ($cells:expr, $values:ident => $body:expr) => {
        match $cells {
            Cells::F64($values) => $body,
            Cells::F32($values) => $body,
            Cells::I64($values) => $body,
            Cells::I32($values) => $body,
            Cells::I16($values) => $body,
            Cells::I8($values) => $body,
            Cells::U8($values) => $body,
        }
    };
}

impl<'a> Cells<'a> {
    pub fn from_booleans(values: &'a [bool]) -> Self {
        Self::U8(bytemuck::cast_slice(values))
    }

    pub(super) fn len(self) -> usize {
        with_slice!(self, values => values.len())
    }

    /// The bytes of the cells in `range`, which may reach past the end.
    pub(super) fn bytes(self, range: Range<usize>) -> &'a [u8] {
        let range = range.start.min(self.len())..range.end.min(self.len());
        with_slice!(self, values => bytemuck::cast_slice(&values[range]))
    }

    /// Fills `out` with the cells from `start` on.
    pub(super) fn convert(self, start: usize, out: &mut [f64]) {
        #[inline(always)]
        fn each<T: Copy>(values: &[T], out: &mut [f64], to_float: impl Fn(T) -> f64) {
            for (out, &value) in out.iter_mut().zip(values) {
                *out = to_float(value);
            }
        }
        match self {
            Self::F64(values) => out.copy_from_slice(&values[start..][..out.len()]),
            Self::F32(values) => dispatch!(_ => each(&values[start..], out, f64::from)),
            Self::I64(values) => dispatch!(_ => each(&values[start..], out, nearest_float)),
            Self::I32(values) => dispatch!(_ => each(&values[start..], out, f64::from)),
            Self::I16(values) => dispatch!(_ => each(&values[start..], out, f64::from)),
            Self::I8(values) => dispatch!(_ => each(&values[start..], out, f64::from)),
            Self::U8(values) => dispatch!(_ => each(&values[start..], out, f64::from)),
        }
    }

    /// As many cells from `start` on as `scratch` holds, borrowed if they are `f64` already.
    pub(super) fn read<'s>(self, start: usize, scratch: &'s mut [f64]) -> &'s [f64]
    where
        'a: 's,
    {
        if let Self::F64(values) = self {
            return &values[start..][..scratch.len()];
        }
        self.convert(start, scratch);
        scratch
    }
}

/// `value as f64`, in a form that vectorises without AVX-512: each half becomes the low bits of a
/// float, and the sum of the two rounds once.
#[inline(always)]
fn nearest_float(value: i64) -> f64 {
    const LOW_UNIT: f64 = (1u128 << 52) as f64;
    const HIGH_UNIT: f64 = (1u128 << 84) as f64;
    const SIGN: u64 = 1 << 63;
    let unsigned = value as u64 ^ SIGN;
    let low = f64::from_bits(LOW_UNIT.to_bits() | (unsigned & 0xFFFF_FFFF));
    let high = f64::from_bits(HIGH_UNIT.to_bits() | (unsigned >> 32));
    (high - (HIGH_UNIT + SIGN as f64 + LOW_UNIT)) + low
}

/// What a cell means to a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Number,
    /// A number, or NaN for a missing one.
    NumberOrMissing,
    Count,
    /// 1 if the cell is above the threshold, otherwise 0.
    Above(f64),
    /// 0, 1 or a share in between.
    Share,
}

impl Reading {
    /// The values that the model sees. One that [`check`](Self::check) refuses is not finite.
    #[inline(always)]
    pub(super) fn apply<S: Simd, V: SimdFloat<S, Element = f64>>(self, x: V) -> V {
        let (zero, one) = (V::splat(x.token(), 0.0), V::splat(x.token(), 1.0));
        // All bits set are a NaN.
        let nan = V::from_bits(!zero.to_bits());
        match self {
            Self::Number | Self::NumberOrMissing => x,
            Self::Count => x.simd_lt(zero).select(nan, x),
            Self::Above(level) => x.mul_add_precise(zero, x.simd_gt(level).select(one, zero)),
            Self::Share => (x.simd_lt(zero) | x.simd_gt(one)).select(nan, x),
        }
    }

    /// Whether reading a sum is the same as summing the readings.
    pub(super) fn is_additive(self) -> bool {
        !matches!(self, Self::Above(_) | Self::Share)
    }

    pub(super) fn check(self, value: f64, row: usize, column: usize) -> Result<()> {
        let may_be_nan = self == Self::NumberOrMissing;
        ensure!(may_be_nan || !value.is_nan(), "X contains NaN at row {row}, column {column}");
        ensure!(!value.is_infinite(), "X contains infinity at row {row}, column {column}");
        ensure!(
            self != Self::Count || value >= 0.0,
            "Negative values in data: X must hold counts, but has {value} at row {row}, \
             column {column}"
        );
        ensure!(
            self != Self::Share || (0.0..=1.0).contains(&value),
            "with binarize=None, X must lie between 0 and 1, but has {value} at row {row}, \
             column {column}"
        );
        Ok(())
    }
}
