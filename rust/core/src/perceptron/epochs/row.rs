//! The arithmetic between one row of a batch and a group's weights.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::batch::Quad;

/// How many outputs learn together: one per SIMD lane.
pub const GROUP_SIZE: usize = 4;

/// A lone output takes a dense row of at least this many quads four at a time. On a shorter one, summing
/// the lanes of the wide vectors would cost more than they save.
const LONG_ROW_QUADS: usize = 16;

/// Where a weight lies. A vector load brings four columns of one output if the rows are dense, and
/// one column of four outputs if they are sparse.
#[inline(always)]
pub fn place(sparse: bool, size: usize, column: usize, output: usize) -> usize {
    if sparse { column * size + output } else { (column / 4 * size + output) * 4 + column % 4 }
}

#[derive(Clone, Copy)]
pub struct Row<'a, const SPARSE: bool> {
    pub values: &'a [Quad],
    /// Empty unless `SPARSE`.
    pub columns: &'a [[u32; 4]],
}

/// The sums of the squares and of the magnitudes of some weights, lane by lane.
#[derive(Clone, Copy)]
pub struct Norms<V> {
    pub squares: V,
    pub magnitudes: V,
}

impl<V> Norms<V> {
    #[inline(always)]
    pub fn zero<S: Simd>(simd: S) -> Self
    where
        V: SimdFloat<S, Element = f64>,
    {
        Self { squares: V::splat(simd, 0.0), magnitudes: V::splat(simd, 0.0) }
    }

    #[inline(always)]
    fn include<S: Simd>(&mut self, weights: V)
    where
        V: SimdFloat<S, Element = f64>,
    {
        self.squares = weights.mul_add_precise(weights, self.squares);
        self.magnitudes += weights.abs();
    }
}

impl<const SPARSE: bool> Row<'_, SPARSE> {
    /// How many quads of a dense row are taken four at a time.
    #[inline(always)]
    pub fn wide_len<const SIZE: usize>(self) -> usize {
        let len = self.values.len();
        if SIZE == 1 && len >= LONG_ROW_QUADS { len / 4 * 4 } else { 0 }
    }

    /// The products with the weights of `SIZE` outputs.
    #[inline(always)]
    pub fn products<S: Simd, const SIZE: usize>(self, simd: S, weights: &[f64]) -> Quad {
        let zero = f64x4::splat(simd, 0.0);
        let quads = weights.as_chunks::<4>().0;
        if SPARSE {
            let mut sums = [zero; 4];
            for (x, columns) in self.values.iter().zip(self.columns) {
                if SIZE == 1 {
                    sums[0] += gather(simd, weights, *columns) * f64x4::load_array_ref(simd, x);
                    continue;
                }
                for entry in 0..4 {
                    let w = f64x4::load_array_ref(simd, &quads[columns[entry] as usize]);
                    sums[entry] = w.mul_add_precise(x[entry], sums[entry]);
                }
            }
            return match SIZE {
                1 => [sums[0].reduce_sum(); 4],
                _ => ((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array(),
            };
        }
        let (mut values, mut weights) =
            (self.values, &quads.as_chunks::<SIZE>().0[..self.values.len()]);
        let (mut even_sums, mut odd_sums) = ([zero; SIZE], [zero; SIZE]);
        if let wide_len @ 1.. = self.wide_len::<SIZE>() {
            let mut sums = [f64x8::splat(simd, 0.0); 2];
            let wide_weights = as_wide(weights.as_flattened().as_flattened());
            for (x, w) in as_wide(values.as_flattened()).iter().zip(wide_weights) {
                for half in 0..2 {
                    let x = f64x8::load_array_ref(simd, &x[half]);
                    sums[half] =
                        x.mul_add_precise(f64x8::load_array_ref(simd, &w[half]), sums[half]);
                }
            }
            odd_sums[0] = sum_halves(sums);
            (values, weights) = (&values[wide_len..], &weights[wide_len..]);
        }
        let (pairs, odd) = values.as_chunks::<2>();
        for (x, w) in pairs.iter().zip(weights.as_chunks::<2>().0) {
            multiply_add(&x[0], &w[0], &mut even_sums);
            multiply_add(&x[1], &w[1], &mut odd_sums);
        }
        if let ([x], [.., w]) = (odd, weights) {
            multiply_add(x, w, &mut even_sums);
        }
        let mut sums = [zero; 4];
        for output in 0..SIZE {
            sums[output] = even_sums[output] + odd_sums[output];
        }
        if SIZE == 1 { [sums[0].reduce_sum(); 4] } else { sum_each(sums) }
    }

    /// The product with one output's weights, summed column by column.
    #[cold]
    #[inline(never)]
    pub fn ordered_product(self, size: usize, output: usize, weights: &[f64]) -> f64 {
        let mut product = 0.0;
        for (entry, &value) in self.values.as_flattened().iter().enumerate() {
            let column = if SPARSE { self.columns.as_flattened()[entry] as usize } else { entry };
            product += weights[place(SPARSE, size, column, output)] * value;
        }
        product
    }

    /// `weights += step × row`, for one output. Returns parts of the norms of its new weights in the
    /// row's columns, which cost nothing unless they are used.
    #[inline(always)]
    pub fn add_to<S: Simd, const SIZE: usize>(
        self,
        simd: S,
        step: f64,
        output: usize,
        weights: &mut [f64],
    ) -> Norms<f64x4<S>> {
        let mut norms = Norms::zero(simd);
        if SPARSE {
            for (x, columns) in self.values.iter().zip(self.columns) {
                let mut new = [0.0; 4];
                for entry in 0..4 {
                    let w = &mut weights[place(true, SIZE, columns[entry] as usize, output)];
                    *w += x[entry] * step;
                    new[entry] = *w;
                }
                let is_padding = f64x4::load_array_ref(simd, x).simd_eq(0.0);
                norms.include(
                    is_padding.select(f64x4::splat(simd, 0.0), f64x4::load_array(simd, new)),
                );
            }
            return norms;
        }
        let (mut values, mut weights) = (self.values, weights);
        if let wide_len @ 1.. = self.wide_len::<SIZE>() {
            let mut wide = [Norms::zero(simd); 2];
            for (x, w) in as_wide(values.as_flattened()).iter().zip(as_wide_mut(weights)) {
                for half in 0..2 {
                    let x = f64x8::load_array_ref(simd, &x[half]);
                    let new = f64x8::load_array_ref(simd, &w[half]) + x * step;
                    new.store_array(&mut w[half]);
                    wide[half].include(new);
                }
            }
            norms.squares = sum_halves([wide[0].squares, wide[1].squares]);
            norms.magnitudes = sum_halves([wide[0].magnitudes, wide[1].magnitudes]);
            (values, weights) = (&values[wide_len..], &mut weights[4 * wide_len..]);
        }
        for (x, w) in values.iter().zip(weights.as_chunks_mut::<4>().0.as_chunks_mut::<SIZE>().0) {
            let w = &mut w[output % SIZE];
            let new = f64x4::load_array_ref(simd, w) + f64x4::load_array_ref(simd, x) * step;
            new.store_array(w);
            norms.include(new);
        }
        norms
    }

    /// `weights += steps × row`, for a whole group. Returns each output's norms, as above.
    #[inline(always)]
    pub fn add_to_all<S: Simd>(self, steps: f64x4<S>, weights: &mut [f64]) -> Norms<f64x4<S>> {
        let simd = steps.token();
        if SPARSE {
            let weights = weights.as_chunks_mut::<GROUP_SIZE>().0;
            let mut sums = [Norms::zero(simd); 2];
            for (x, columns) in self.values.iter().zip(self.columns) {
                for entry in 0..4 {
                    let (w, x) =
                        (&mut weights[columns[entry] as usize], f64x4::splat(simd, x[entry]));
                    let new = f64x4::load_array_ref(simd, w) + steps * x;
                    new.store_array(w);
                    sums[entry % 2].include(x.simd_eq(0.0).select(x, new));
                }
            }
            let [even, odd] = sums;
            let (squares, magnitudes) =
                (even.squares + odd.squares, even.magnitudes + odd.magnitudes);
            return Norms { squares, magnitudes };
        }
        let [a, b, c, d] = steps.to_array();
        let steps = [
            f64x8::load_array(simd, [a, a, a, a, b, b, b, b]),
            f64x8::load_array(simd, [c, c, c, c, d, d, d, d]),
        ];
        let mut sums = [Norms::zero(simd); 2];
        for (x, w) in self.values.iter().zip(as_wide_mut(weights)) {
            let x = f64x4::load_array_ref(simd, x);
            for half in 0..2 {
                let old = f64x8::load_array_ref(simd, &w[half]);
                let new = x.combine(x).mul_add_precise(steps[half], old);
                new.store_array(&mut w[half]);
                sums[half].include(new);
            }
        }
        Norms {
            squares: sum_quads([sums[0].squares, sums[1].squares]),
            magnitudes: sum_quads([sums[0].magnitudes, sums[1].magnitudes]),
        }
    }
}

/// A lone output's values in four columns.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, values: &[f64], [a, b, c, d]: [u32; 4]) -> f64x4<S> {
    let found = [values[a as usize], values[b as usize], values[c as usize], values[d as usize]];
    f64x4::load_array(simd, found)
}

/// Four quads, as two wide vectors.
type Wide = [[f64; 8]; 2];

#[inline(always)]
fn as_wide(values: &[f64]) -> &[Wide] {
    values.as_chunks().0.as_chunks().0
}

#[inline(always)]
fn as_wide_mut(values: &mut [f64]) -> &mut [Wide] {
    values.as_chunks_mut().0.as_chunks_mut().0
}

/// The sum of the four halves, lane by lane.
#[inline(always)]
fn sum_halves<S: Simd>([first, second]: [f64x8<S>; 2]) -> f64x4<S> {
    let (low, high) = (first + second).split();
    low + high
}

/// The sum of the lanes of each of the four halves.
#[inline(always)]
fn sum_quads<S: Simd>([first, second]: [f64x8<S>; 2]) -> f64x4<S> {
    let ((a, b), (c, d)) = (first.split(), second.split());
    f64x4::load_array(a.token(), sum_each([a, b, c, d]))
}

#[inline(always)]
fn multiply_add<S: Simd, const SIZE: usize>(
    x: &Quad,
    w: &[Quad; SIZE],
    sums: &mut [f64x4<S>; SIZE],
) {
    let simd = sums[0].token();
    let x = f64x4::load_array_ref(simd, x);
    for output in 0..SIZE {
        sums[output] = x.mul_add_precise(f64x4::load_array_ref(simd, &w[output]), sums[output]);
    }
}

/// The sum of each vector's lanes.
#[inline(always)]
pub fn sum_each<S: Simd>(vectors: [f64x4<S>; 4]) -> Quad {
    let mut halves = [vectors[0].split().0; 4];
    for (half, vector) in halves.iter_mut().zip(vectors) {
        let (low, high) = vector.split();
        *half = low + high;
    }
    let [a, b, c, d] = halves;
    (a.zip_low(b) + a.zip_high(b)).combine(c.zip_low(d) + c.zip_high(d)).to_array()
}
