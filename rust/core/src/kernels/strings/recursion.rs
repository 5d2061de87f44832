//! The subsequence kernel by dynamic programming (Lodhi and co-authors, 2002).
//!
//! With λ the decay, let `Eₗ(i, j)` sum `λ^gaps` over the common subsequences of `l` letters that
//! end at `s[i]` and `t[j]`, and `Pₗ(i, j)` over those that end before both, with the gaps since:
//!
//! ```text
//! Eₗ(i, j)     = Pₗ₋₁(i, j) if s[i] = t[j], else 0        P₀ = 1
//! Rₗ(i, j + 1) = λ Rₗ(i, j) + Eₗ(i, j)
//! Pₗ(i + 1, j) = λ Pₗ(i, j) + Rₗ(i, j)
//! ```
//!
//! The product of `s` and `t` is the sum of `E` at the full length. Each SIMD lane has its own `t`.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::numeric::Buffer;
use crate::{Context, Result, dispatch};

pub const LANES: usize = 4;

/// One sweep along `t` advances this many symbols of `s` and at most this many levels. Their `R`
/// then fills half of AVX2's registers, and hides the multiply-add's latency.
const ROWS: usize = 2;
const MOST_LEVELS: usize = 4;

type Lanes = [f64; LANES];

#[derive(Clone, Copy, Debug)]
pub struct Recursion {
    pub length: usize,
    pub decay: f64,
}

/// Space that grows to fit the longest `t`.
#[derive(Default)]
pub struct Scratch(Buffer<Lanes>);

/// The inputs of one sweep, each with an entry per position `j`.
struct Sweep<'a> {
    decay: f64,
    s: [f64; ROWS],
    t: &'a [Lanes],
    /// `E` on its way from one sweep's levels to the next's.
    carried: &'a mut [[Lanes; ROWS]],
}

impl Recursion {
    /// The time per pair of positions, with every lane in use.
    pub fn nanos_per_cell(self) -> f64 {
        0.08 * self.length as f64
    }

    /// The products of `s` with up to [`LANES`] strings, which are best of similar length.
    pub fn products(
        self,
        context: &Context,
        scratch: &mut Scratch,
        s: &[u32],
        others: [&[u32]; LANES],
    ) -> Result<Lanes> {
        let width = others.iter().fold(0, |width, t| t.len().max(width));
        if s.len().min(width) < self.length {
            return Ok([0.0; LANES]);
        }
        let (levels, per_position) = (self.length - 1, self.length + ROWS);
        if scratch.0.len() / per_position < width {
            scratch.0 = Buffer::zeros_2d(width, per_position)?;
        }
        let (t, rest) = scratch.0.split_at_mut(width);
        let (carried, rest) = rest.split_at_mut(width * ROWS);
        let prefixes = &mut rest[..width * levels];
        // Strings are padded with NaN, which matches nothing.
        let symbol = |string: &[u32], at| string.get(at).map_or(f64::NAN, |&c: &u32| c.into());
        for (j, lanes) in t.iter_mut().enumerate() {
            *lanes = others.map(|other| symbol(other, j));
        }
        prefixes.fill([0.0; LANES]);
        let carried = carried.as_chunks_mut().0;
        let mut sweep = Sweep { decay: self.decay, s: [0.0; ROWS], t, carried };
        let mut total = [0.0; LANES];
        let rows_per_check = ROWS * (1 + (1 << 20) / (width * self.length));
        for (index, piece) in s.chunks(rows_per_check).enumerate() {
            if index > 0 {
                context.check()?;
            }
            dispatch!(simd => for rows in piece.chunks(ROWS) {
                sweep.s = [symbol(rows, 0), symbol(rows, 1)];
                (sweep.all_levels(simd, prefixes) + f64x4::load_array(simd, total))
                    .store_array(&mut total);
            });
        }
        Ok(total)
    }
}

impl Sweep<'_> {
    /// Advances every level's `P`, and returns the sum of the last level's `E`.
    #[simd]
    fn all_levels<S: Simd>(&mut self, simd: S, prefixes: &mut [Lanes]) -> f64x4<S> {
        let width = self.t.len();
        let levels = prefixes.len() / width;
        // The first sweep takes the odd levels, so that later ones are all of one size.
        let first = if levels == 0 { 0 } else { (levels - 1) % MOST_LEVELS + 1 };
        let (head, tail) = prefixes.split_at_mut(first * width);
        let last = tail.is_empty();
        let mut total = match first {
            0 => self.advance::<S, 0, true>(simd, head, last),
            1 => self.advance::<S, 1, true>(simd, head, last),
            2 => self.advance::<S, 2, true>(simd, head, last),
            3 => self.advance::<S, 3, true>(simd, head, last),
            _ => self.advance::<S, MOST_LEVELS, true>(simd, head, last),
        };
        let mut groups = tail.chunks_exact_mut(MOST_LEVELS * width);
        while let Some(group) = groups.next() {
            total = self.advance::<S, MOST_LEVELS, false>(simd, group, groups.len() == 0);
        }
        total
    }

    /// `prefixes` holds `P` by position, then level. The `E` above these levels is summed if they
    /// are the `last`, and carried otherwise.
    #[inline(always)]
    fn advance<S: Simd, const LEVELS: usize, const FIRST: bool>(
        &mut self,
        simd: S,
        prefixes: &mut [Lanes],
        last: bool,
    ) -> f64x4<S> {
        let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
        let (decay, s) = (f64x4::splat(simd, self.decay), self.s);
        let mut running = [[zero; LEVELS]; ROWS];
        let mut total = zero;
        for (j, (t, carried)) in self.t.iter().zip(&mut *self.carried).enumerate() {
            let t = f64x4::load_array_ref(simd, t);
            let prefixes = &mut prefixes[j * LEVELS..][..LEVELS];
            let matches = [t.simd_eq(s[0]), t.simd_eq(s[1])];
            let mut ending = [zero; ROWS];
            for r in 0..ROWS {
                ending[r] = match FIRST {
                    true => matches[r].select(one, zero),
                    false => f64x4::load_array_ref(simd, &carried[r]),
                };
            }
            for l in 0..LEVELS {
                let mut prefix = f64x4::load_array_ref(simd, &prefixes[l]);
                for r in 0..ROWS {
                    let longer = matches[r].select(prefix, zero);
                    prefix = prefix.mul_add_precise(decay, running[r][l]);
                    running[r][l] = running[r][l].mul_add_precise(decay, ending[r]);
                    ending[r] = longer;
                }
                prefix.store_array(&mut prefixes[l]);
            }
            if last {
                total += ending[0] + ending[1];
            } else {
                *carried = [ending[0].to_array(), ending[1].to_array()];
            }
        }
        total
    }
}
