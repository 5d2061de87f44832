//! The cumulative L1 penalty.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};
use fearless_simd_macros::simd;

use super::row::Row;

/// One visit's truncation of a group's weights. The slices have the same layout.
pub struct Truncation<'a> {
    /// The penalty per weight so far.
    pub due: f64,
    /// The signed amount that each weight has paid of it.
    pub paid: &'a mut [f64],
    /// The weights are `scale` times these.
    pub weights: &'a mut [f64],
    pub scale: f64,
    /// For averaging, and otherwise empty: each change is added to these, times `time`.
    pub timed_weights: &'a mut [f64],
    pub time: f64,
    /// Whether a weight whose column is 0 in a dense row waits for another, as with sparse rows.
    pub skips_zeros: bool,
}

impl Truncation<'_> {
    /// Moves the weights of the row's columns towards 0 by what they still owe.
    #[simd]
    pub fn apply<S: Simd, const SIZE: usize, const SPARSE: bool>(
        mut self,
        simd: S,
        row: Row<SPARSE>,
    ) {
        let inverse_scale = self.scale.recip();
        if SPARSE {
            for (&x, &column) in row.values.as_flattened().iter().zip(row.columns.as_flattened()) {
                let first = column as usize * SIZE;
                self.pay::<S, _, SIZE>(f64x4::splat(simd, x), first, inverse_scale);
            }
        } else if self.skips_zeros {
            for (quad, x) in row.values.iter().enumerate() {
                for output in 0..SIZE {
                    let first = 4 * (quad * SIZE + output);
                    self.pay::<S, _, 4>(f64x4::load_array_ref(simd, x), first, inverse_scale);
                }
            }
        } else {
            let len = self.weights.len();
            for wide in 0..len / 8 {
                self.pay::<S, _, 8>(f64x8::splat(simd, 1.0), 8 * wide, inverse_scale);
            }
            if len % 8 == 4 {
                self.pay::<S, _, 4>(f64x4::splat(simd, 1.0), len - 4, inverse_scale);
            }
        }
    }

    /// On `LEN` weights, one or a vector, from the place `first` on. A lane whose `x` is 0 is skipped.
    #[inline(always)]
    fn pay<S: Simd, V: SimdFloat<S, Element = f64>, const LEN: usize>(
        &mut self,
        x: V,
        first: usize,
        inverse_scale: f64,
    ) {
        let (simd, at) = (x.token(), first..first + LEN);
        let (weights, paid) = (&mut self.weights[at.clone()], &mut self.paid[at.clone()]);
        let (before, so_far): (V, V) = (load(simd, weights), load(simd, paid));
        let sign = V::splat(simd, 1.0).copysign(before);
        let smaller = before.abs() - (sign * so_far + self.due) * inverse_scale;
        let moved =
            (smaller.simd_gt(0.0) & before.simd_ne(0.0)).select(smaller, V::splat(simd, 0.0));
        let after = x.simd_eq(0.0).select(before, moved * sign);
        weights.copy_from_slice(&after.as_slice()[..LEN]);
        paid.copy_from_slice(&(so_far + (after - before) * self.scale).as_slice()[..LEN]);
        if let Some(timed) = self.timed_weights.get_mut(at) {
            let sums = load::<S, V>(simd, timed) + (after - before) * self.time;
            timed.copy_from_slice(&sums.as_slice()[..LEN]);
        }
    }
}

/// A vector of values, or one in every lane.
#[inline(always)]
fn load<S: Simd, V: SimdFloat<S, Element = f64>>(simd: S, values: &[f64]) -> V {
    match *values {
        [value] => V::splat(simd, value),
        _ => V::from_slice(simd, values),
    }
}
