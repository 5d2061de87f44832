//! The arithmetic between one row of a batch and a group's weights.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::batch::Quad;

/// How many outputs learn together: one per SIMD lane.
pub const GROUP_SIZE: usize = 4;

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

impl<const SPARSE: bool> Row<'_, SPARSE> {
    /// Calls `visit` with the place of each entry's weight for one output, and the entry's value.
    #[inline(always)]
    fn for_each(self, size: usize, output: usize, mut visit: impl FnMut(usize, f64)) {
        for (entry, &value) in self.values.as_flattened().iter().enumerate() {
            let column = if SPARSE { self.columns.as_flattened()[entry] as usize } else { entry };
            visit(place(SPARSE, size, column, output), value);
        }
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
                    let [a, b, c, d] = *columns;
                    let w = [
                        weights[a as usize],
                        weights[b as usize],
                        weights[c as usize],
                        weights[d as usize],
                    ];
                    sums[0] += f64x4::load_array(simd, w) * f64x4::load_array_ref(simd, x);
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
        let (pairs, odd) = self.values.as_chunks::<2>();
        let weights = &quads.as_chunks::<SIZE>().0[..self.values.len()];
        let (mut even_sums, mut odd_sums) = ([zero; SIZE], [zero; SIZE]);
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
        self.for_each(size, output, |place, value| product += weights[place] * value);
        product
    }

    /// `weights += step × row`, for one output.
    #[inline(always)]
    pub fn add_to<S: Simd, const SIZE: usize>(
        self,
        simd: S,
        step: f64,
        output: usize,
        weights: &mut [f64],
    ) {
        if SPARSE {
            return self.for_each(
                SIZE,
                output,
                #[inline(always)]
                |place, x| weights[place] += x * step,
            );
        }
        let weights = weights.as_chunks_mut::<4>().0.as_chunks_mut::<SIZE>().0;
        for (x, w) in self.values.iter().zip(weights) {
            let w = &mut w[output % SIZE];
            (f64x4::load_array_ref(simd, w) + f64x4::load_array_ref(simd, x) * step).store_array(w);
        }
    }

    /// `weights += steps × row`, for a sparse row and a whole group.
    #[inline(always)]
    pub fn add_to_all<S: Simd>(self, steps: f64x4<S>, weights: &mut [f64]) {
        let weights = weights.as_chunks_mut::<GROUP_SIZE>().0;
        for (&x, &column) in self.values.as_flattened().iter().zip(self.columns.as_flattened()) {
            let w = &mut weights[column as usize];
            (f64x4::load_array_ref(steps.token(), w) + steps * x).store_array(w);
        }
    }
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
