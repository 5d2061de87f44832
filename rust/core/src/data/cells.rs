//! Numbers in the user's dtype, read as `f64` a run at a time.

use std::ops::Range;

use crate::dispatch;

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
            $crate::data::Cells::F64($values) => $body,
            $crate::data::Cells::F32($values) => $body,
            $crate::data::Cells::I64($values) => $body,
            $crate::data::Cells::I32($values) => $body,
            $crate::data::Cells::I16($values) => $body,
            $crate::data::Cells::I8($values) => $body,
            $crate::data::Cells::U8($values) => $body,
        }
    };
}
pub(crate) use with_slice;

impl<'a> Cells<'a> {
    pub fn from_booleans(values: &'a [bool]) -> Self {
        Self::U8(bytemuck::cast_slice(values))
    }

    pub(crate) fn len(self) -> usize {
        with_slice!(self, values => values.len())
    }

    /// The bytes of the cells in `range`, which may reach past the end.
    pub(crate) fn bytes(self, range: Range<usize>) -> &'a [u8] {
        let range = range.start.min(self.len())..range.end.min(self.len());
        with_slice!(self, values => bytemuck::cast_slice(&values[range]))
    }

    /// Fills `out` with the cells from `start` on.
    pub(crate) fn convert(self, start: usize, out: &mut [f64]) {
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
    pub(crate) fn read<'s>(self, start: usize, scratch: &'s mut [f64]) -> &'s [f64]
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
