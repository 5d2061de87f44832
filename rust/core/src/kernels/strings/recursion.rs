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

use crate::memory::Buffer;
use crate::{Context, Result, dispatch};

pub const LANES: usize = 4;

/// One pass along `t` advances this many symbols of `s` and at most this many levels. Their `R`
/// then stays in AVX2's registers, and hides the multiply-add's latency.
const ROWS: usize = 2;
const MOST_LEVELS: usize = 3;

type Lanes = [f64; LANES];

#[derive(Clone, Copy, Debug)]
pub struct Recursion {
    pub length: usize,
    pub decay: f64,
}

/// Space that grows to fit the longest `t`.
#[derive(Default)]
pub struct Scratch(Buffer<Lanes>);

/// The inputs of one pass, each with an entry per position `j`.
struct Pass<'a> {
    decay: f64,
    s: [f64; ROWS],
    t: &'a [Lanes],
    /// `E` on its way from one pass's levels to the next's.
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
        let levels = self.length - 1;
        let per_position = 1 + ROWS + levels.max(1);
        if scratch.0.len() / per_position < width {
            scratch.0 = Buffer::zeros_2d(width, per_position)?;
        }
        let (t, rest) = scratch.0.split_at_mut(width);
        let (carried, rest) = rest.split_at_mut(width * ROWS);
        let prefixes = &mut rest[..width * levels.max(1)];
        // Strings are padded with NaN, which matches nothing.
        let symbol = |string: &[u32], at| string.get(at).map_or(f64::NAN, |&c: &u32| c.into());
        for (j, lanes) in t.iter_mut().enumerate() {
            *lanes = others.map(|other| symbol(other, j));
        }
        prefixes.fill([0.0; LANES]);
        let carried = carried.as_chunks_mut().0;
        let mut pass = Pass { decay: self.decay, s: [0.0; ROWS], t, carried };
        let mut total = [0.0; LANES];
        let rows_per_check = ROWS * (1 + (1 << 20) / (width * self.length));
        for (index, piece) in s.chunks(rows_per_check).enumerate() {
            if index > 0 {
                context.check()?;
            }
            dispatch!(simd => for rows in piece.chunks(ROWS) {
                pass.s = [symbol(rows, 0), symbol(rows, 1)];
                let sums = pass.all_levels(simd, levels, prefixes);
                total = std::array::from_fn(|lane| total[lane] + sums[lane]);
            });
        }
        Ok(total)
    }
}

impl Pass<'_> {
    /// Advances `P` at all `levels`, and returns the sum of the `E` above them.
    #[inline(always)]
    fn all_levels<S: Simd>(&mut self, simd: S, levels: usize, prefixes: &mut [Lanes]) -> Lanes {
        match levels {
            0 => self.advance::<S, 0, true, true>(simd, prefixes),
            1 => self.advance::<S, 1, true, true>(simd, prefixes),
            2 => self.advance::<S, 2, true, true>(simd, prefixes),
            3 => self.advance::<S, 3, true, true>(simd, prefixes),
            _ => {
                let width = self.t.len();
                let (head, mut rest) = prefixes.split_at_mut(2 * width);
                self.advance::<S, 2, true, false>(simd, head);
                while rest.len() > MOST_LEVELS * width {
                    let middle = rest.split_off_mut(..2 * width).expect("there are more levels");
                    self.advance::<S, 2, false, false>(simd, middle);
                }
                match rest.len() == 2 * width {
                    true => self.advance::<S, 2, false, true>(simd, rest),
                    false => self.advance::<S, 3, false, true>(simd, rest),
                }
            }
        }
    }

    /// `prefixes` holds `P` by position, then level. The `E` above these levels is summed if they
    /// are the `LAST`, and carried otherwise.
    #[simd]
    fn advance<S: Simd, const LEVELS: usize, const FIRST: bool, const LAST: bool>(
        &mut self,
        simd: S,
        prefixes: &mut [Lanes],
    ) -> Lanes {
        let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
        let (decay, s) = (f64x4::splat(simd, self.decay), self.s);
        let mut running = [[zero; LEVELS]; ROWS];
        let mut total = zero;
        let states = prefixes.chunks_exact_mut(LEVELS.max(1)).zip(&mut *self.carried);
        for (t, (prefixes, carried)) in self.t.iter().zip(states) {
            let t = f64x4::load_array_ref(simd, t);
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
            if LAST {
                total += ending[0] + ending[1];
            } else {
                *carried = [ending[0].to_array(), ending[1].to_array()];
            }
        }
        total.to_array()
    }
}
