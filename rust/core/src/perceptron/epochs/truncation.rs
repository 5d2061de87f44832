//! The cumulative L1 penalty.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::row::{Row, gather};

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
    #[inline(always)]
    pub fn apply<S: Simd, const SIZE: usize, const SPARSE: bool>(self, simd: S, row: Row<SPARSE>) {
        let Self { due, paid, weights, scale, timed_weights, time, skips_zeros } = self;
        let terms = Terms { due, scale, inverse_scale: scale.recip(), time };
        let paid = &mut paid[..weights.len()];
        let mut account = Account { weights, paid, timed_weights };
        if SPARSE {
            for (x, columns) in row.values.iter().zip(row.columns) {
                if SIZE == 1 {
                    account.pay_scattered(terms, f64x4::load_array_ref(simd, x), *columns);
                    continue;
                }
                for (&x, &column) in x.iter().zip(columns) {
                    account.pay(terms, f64x4::splat(simd, x), column as usize * SIZE);
                }
            }
        } else if skips_zeros {
            for (quad, x) in row.values.iter().enumerate() {
                for output in 0..SIZE {
                    account.pay(terms, f64x4::load_array_ref(simd, x), 4 * (quad * SIZE + output));
                }
            }
        } else {
            let len = account.weights.len();
            let wide_len = if SIZE > 1 { len } else { 4 * row.wide_len::<SIZE>() };
            for wide in 0..wide_len / 8 {
                account.pay(terms, f64x8::splat(simd, 1.0), 8 * wide);
            }
            // As wide as the step's stores, or the loads would wait for those to reach the cache.
            for quad in wide_len / 4..len / 4 {
                account.pay(terms, f64x4::splat(simd, 1.0), 4 * quad);
            }
        }
    }
}

/// The numbers of a [`Truncation`].
#[derive(Clone, Copy)]
struct Terms {
    due: f64,
    scale: f64,
    inverse_scale: f64,
    time: f64,
}

impl Terms {
    /// The weights once they have paid. A lane whose `x` is 0 is skipped.
    #[inline(always)]
    fn truncated<S: Simd, V: SimdFloat<S, Element = f64>>(self, x: V, weights: V, paid: V) -> V {
        let (zero, one) = (V::splat(x.token(), 0.0), V::splat(x.token(), 1.0));
        let sign = one.copysign(weights);
        let smaller = weights.abs() - (sign * paid + self.due) * self.inverse_scale;
        let moved = (smaller.simd_gt(0.0) & weights.simd_ne(0.0)).select(smaller, zero);
        x.simd_eq(0.0).select(weights, moved * sign)
    }
}

/// Its slices.
struct Account<'a> {
    weights: &'a mut [f64],
    paid: &'a mut [f64],
    timed_weights: &'a mut [f64],
}

impl Account<'_> {
    /// On a vector of weights, from the place `first` on.
    #[inline(always)]
    fn pay<S: Simd, V: SimdFloat<S, Element = f64>>(&mut self, terms: Terms, x: V, first: usize) {
        let (simd, at) = (x.token(), first..first + x.as_slice().len());
        let (weights, paid) = (&mut self.weights[at.clone()], &mut self.paid[at.clone()]);
        let (before, so_far) = (V::from_slice(simd, weights), V::from_slice(simd, paid));
        let after = terms.truncated(x, before, so_far);
        after.store_slice(weights);
        (so_far + (after - before) * terms.scale).store_slice(paid);
        if let Some(timed) = self.timed_weights.get_mut(at) {
            (V::from_slice(simd, timed) + (after - before) * terms.time).store_slice(timed);
        }
    }

    /// On four columns of a lone output.
    #[inline(always)]
    fn pay_scattered<S: Simd>(&mut self, terms: Terms, x: f64x4<S>, columns: [u32; 4]) {
        let simd = x.token();
        let (before, so_far) =
            (gather(simd, self.weights, columns), gather(simd, self.paid, columns));
        let after = terms.truncated(x, before, so_far);
        scatter(after, self.weights, columns);
        scatter(so_far + (after - before) * terms.scale, self.paid, columns);
        if !self.timed_weights.is_empty() {
            let timed = gather(simd, self.timed_weights, columns) + (after - before) * terms.time;
            scatter(timed, self.timed_weights, columns);
        }
    }
}

/// From the last lane to the first, since a row's padding may repeat one of its columns.
#[inline(always)]
fn scatter<S: Simd>(new: f64x4<S>, values: &mut [f64], columns: [u32; 4]) {
    let new = new.to_array();
    for lane in (0..4).rev() {
        values[columns[lane] as usize] = new[lane];
    }
}
