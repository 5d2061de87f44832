//! The primal rule, for up to four outputs at once.
//!
//! Scores are summed in SIMD lanes. One so near 0 that the order of summation could change its sign
//! is summed again, column by column. So the mistakes, and with them the weights, are exactly those
//! of the textbook loop, whether the rows are dense or sparse.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::{Batch, Quad};
use crate::numeric::Buffer;
use crate::{Result, dispatch};

pub const TEAM_SIZE: usize = 4;

/// The common factor is multiplied into the weights before it can lose them their range.
const SMALLEST_SCALE: f64 = 1e-9;

/// One step, on a row `x` with sign `y` and weight `c`:
///
/// ```text
/// w ← max(0, 1 − rate × l2) w
/// w ← w + rate c y x  and  b ← b + rate c y      if y (w · x + b) ≤ 0 before the step
/// ```
///
/// Then each weight whose column is not 0 in `x` moves towards 0 by what it still owes of
/// `rate × l1` per step (the cumulative penalty of Tsuruoka, Tsujii and Ananiadou).
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub rate: f64,
    pub l1: f64,
    pub l2: f64,
    pub fit_intercept: bool,
}

impl Rule {
    pub fn is_penalised(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }
}

/// What one output has met since its tally was last taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub mistakes: usize,
    /// While learning, the sum of `max(0, −y f(x))`; otherwise the weight of the mistaken rows.
    pub loss: f64,
}

#[repr(align(128))]
pub struct Team {
    rule: Rule,
    /// 1 for a lone output, and otherwise [`TEAM_SIZE`].
    size: usize,
    sparse: bool,
    /// The label that each output takes as positive.
    pub labels: Quad,
    /// Each output's factor on its negative and on its positive rows.
    pub class_weights: [[f64; 2]; TEAM_SIZE],
    /// A bit for each output that still learns.
    pub active: u64,
    pub tallies: [Tally; TEAM_SIZE],
    pub intercepts: Quad,
    /// The weights are `scale` times these, in the order of [`place`].
    weights: Buffer<f64>,
    scale: f64,
    /// The L1 penalty due per weight so far, and the signed amount that each has paid.
    due: f64,
    paid: Buffer<f64>,
    /// Bounds on the magnitudes in `weights`, on those in the rows, and on a row's length.
    largest_weight: f64,
    largest_value: f64,
    most_terms: f64,
}

/// Where a weight lies. A vector load brings four columns of one output if the rows are dense, and
/// one column of four outputs if they are sparse.
#[inline(always)]
fn place(sparse: bool, size: usize, column: usize, output: usize) -> usize {
    if sparse { column * size + output } else { (column / 4 * size + output) * 4 + column % 4 }
}

#[derive(Clone, Copy)]
struct Row<'a, const SPARSE: bool> {
    values: &'a [Quad],
    columns: &'a [[u32; 4]],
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
    fn products<S: Simd, const SIZE: usize>(self, simd: S, weights: &[f64]) -> Quad {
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
        let mut halves = [zero.split().0; 4];
        for output in 0..SIZE {
            let (low, high) = (even_sums[output] + odd_sums[output]).split();
            halves[output] = low + high;
        }
        let [a, b, c, d] = halves;
        match SIZE {
            1 => [a[0] + a[1]; 4],
            _ => (a.zip_low(b) + a.zip_high(b)).combine(c.zip_low(d) + c.zip_high(d)).to_array(),
        }
    }

    /// `weights += step × row`, for one output.
    #[inline(always)]
    fn add_to<S: Simd, const SIZE: usize>(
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

impl Team {
    /// A team of `size` places with no active output, and all weights 0.
    pub fn new(rule: Rule, size: usize, n_cols: usize, sparse: bool) -> Result<Self> {
        let padded = n_cols.next_multiple_of(4);
        Ok(Self {
            rule,
            size,
            sparse,
            labels: [f64::NAN; 4],
            class_weights: [[1.0; 2]; TEAM_SIZE],
            active: 0,
            tallies: Default::default(),
            intercepts: [0.0; 4],
            weights: Buffer::zeros_2d(padded, size)?,
            scale: 1.0,
            due: 0.0,
            paid: Buffer::zeros_2d(if rule.l1 > 0.0 { padded } else { 0 }, size)?,
            largest_weight: 0.0,
            largest_value: 0.0,
            most_terms: 0.0,
        })
    }

    /// Before the first step, gives one output its weights.
    pub fn set_weights(&mut self, output: usize, weights: &[f64]) {
        for (column, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            self.weights[place(self.sparse, self.size, column, output)] = weight;
            self.largest_weight = self.largest_weight.max(weight.abs());
        }
    }

    pub fn weights(&self, output: usize, n_cols: usize) -> impl Iterator<Item = f64> {
        let (weights, size) = (&*self.weights, self.size);
        (0..n_cols)
            .map(move |column| weights[place(self.sparse, size, column, output)] * self.scale)
    }

    /// Tallies the mistakes on a batch, and if `learning` corrects them as they come.
    pub fn visit(&mut self, batch: &Batch, learning: bool) {
        if let Some((largest, quads)) = batch.extent {
            self.largest_value = self.largest_value.max(largest);
            self.most_terms = self.most_terms.max(4.0 * quads as f64);
        }
        dispatch!(simd => match (self.size, self.sparse) {
            (1, false) => self.visit_rows::<_, 1, false>(simd, batch, learning),
            (1, true) => self.visit_rows::<_, 1, true>(simd, batch, learning),
            (_, false) => self.visit_rows::<_, TEAM_SIZE, false>(simd, batch, learning),
            (_, true) => self.visit_rows::<_, TEAM_SIZE, true>(simd, batch, learning),
        });
    }

    #[simd]
    fn visit_rows<S: Simd, const SIZE: usize, const SPARSE: bool>(
        &mut self,
        simd: S,
        batch: &Batch,
        learning: bool,
    ) {
        let Rule { rate, l1, l2, fit_intercept } = self.rule;
        let penalised = learning && self.rule.is_penalised();
        let shrinkage = (1.0 - l2 * rate).max(0.0);
        // Two sums of n terms differ by at most about 2 n ε times the sum of the magnitudes.
        let rounding = 2.0 * f64::EPSILON * self.most_terms.powi(2) * self.largest_value;
        let mut doubt = rounding * self.largest_weight;
        let (values, columns, weights) = (&*batch.values, &*batch.columns, &mut *self.weights);
        let (mut intercepts, mut scale) = (self.intercepts, self.scale);
        let (labels, active) = (self.labels, self.active);
        let mut start = 0;
        for (index, (&end, &label)) in batch.ends.iter().zip(&batch.labels).enumerate() {
            let columns = if SPARSE { &columns[start..end] } else { &[] };
            let row = Row::<SPARSE> { values: &values[start..end], columns };
            start = end;
            let products = f64x4::load_array(simd, row.products::<S, SIZE>(simd, weights));
            let positive = f64x4::load_array(simd, labels).simd_eq(f64::from(label));
            let signs = positive.select(f64x4::splat(simd, 1.0), f64x4::splat(simd, -1.0));
            let margins = products
                .mul_add_precise(signs * scale, signs * f64x4::load_array(simd, intercepts));
            let margin_of_doubt = doubt * scale;
            let mut suspects = !margins.simd_gt(margin_of_doubt).to_bitmask() & active;
            let scale_before = scale;
            if penalised {
                scale *= shrinkage;
            }
            // Settle the doubts before the weights may be rescaled.
            let mut doubtful = margins.abs().simd_le(margin_of_doubt).to_bitmask() & active;
            while doubtful != 0 {
                let output = doubtful.trailing_zeros() as usize % SIZE;
                doubtful &= doubtful - 1;
                let score =
                    ordered_product(row, SIZE, output, weights) * scale_before + intercepts[output];
                suspects &= !(u64::from(score * signs[output] > 0.0) << output);
            }
            if penalised && scale < SMALLEST_SCALE {
                weights.iter_mut().for_each(|weight| *weight *= scale);
                (self.largest_weight, scale) = (self.largest_weight * scale, 1.0);
            }
            while suspects != 0 {
                let output = suspects.trailing_zeros() as usize % SIZE;
                suspects &= suspects - 1;
                let (sign, row_weight) =
                    (signs[output], batch.weights.get(index).map_or(1.0, |&w| w));
                let tally = &mut self.tallies[output];
                let weight = self.class_weights[output][usize::from(sign > 0.0)] * row_weight;
                if !learning {
                    tally.loss += row_weight;
                } else if weight > 0.0 {
                    tally.mistakes += 1;
                    tally.loss += 0.5 * (margins[output].abs() - margins[output]);
                    let step = rate * sign * weight;
                    let scaled_step = if penalised { step / scale } else { step };
                    row.add_to::<S, SIZE>(simd, scaled_step, output, weights);
                    if fit_intercept {
                        let is_output = f64x4::load_array(simd, labels).simd_eq(labels[output]);
                        let before = f64x4::load_array(simd, intercepts);
                        intercepts = is_output.select(before + step, before).to_array();
                    }
                    self.largest_weight += scaled_step.abs() * self.largest_value;
                    doubt = rounding * self.largest_weight;
                }
            }
            if penalised && l1 > 0.0 {
                self.due += l1 * rate;
                truncate::<S, SIZE, SPARSE>(simd, row, (self.due, scale), weights, &mut self.paid);
            }
        }
        (self.intercepts, self.scale) = (intercepts, scale);
    }
}

#[cold]
fn ordered_product<const SPARSE: bool>(
    row: Row<SPARSE>,
    size: usize,
    output: usize,
    weights: &[f64],
) -> f64 {
    let mut product = 0.0;
    row.for_each(size, output, |place, value| product += weights[place] * value);
    product
}

/// Moves the weights of the row's non-zero columns towards 0 by what they have not paid of `due`.
#[simd]
fn truncate<S: Simd, const SIZE: usize, const SPARSE: bool>(
    simd: S,
    row: Row<SPARSE>,
    (due, scale): (f64, f64),
    weights: &mut [f64],
    paid: &mut [f64],
) {
    let factors = (due, scale, scale.recip());
    if SPARSE {
        for (&x, &column) in row.values.as_flattened().iter().zip(row.columns.as_flattened()) {
            let at = column as usize * SIZE..(column as usize + 1) * SIZE;
            pay(f64x4::splat(simd, x), factors, &mut weights[at.clone()], &mut paid[at]);
        }
        return;
    }
    let groups = weights.chunks_exact_mut(4 * SIZE).zip(paid.chunks_exact_mut(4 * SIZE));
    for (x, (weights, paid)) in row.values.iter().zip(groups) {
        for (weights, paid) in weights.chunks_exact_mut(4).zip(paid.chunks_exact_mut(4)) {
            pay(f64x4::load_array_ref(simd, x), factors, weights, paid);
        }
    }
}

/// [`truncate`] on one weight or four.
#[inline(always)]
fn pay<S: Simd>(
    x: f64x4<S>,
    (due, scale, inverse): (f64, f64, f64),
    weights: &mut [f64],
    paid: &mut [f64],
) {
    let (simd, len) = (x.token(), weights.len());
    let (before, so_far) = match len {
        1 => (f64x4::splat(simd, weights[0]), f64x4::splat(simd, paid[0])),
        _ => (f64x4::from_slice(simd, weights), f64x4::from_slice(simd, paid)),
    };
    let owed = (f64x4::splat(simd, 1.0).copysign(before) * so_far + due) * inverse;
    let smaller = before.abs() - owed;
    let moved =
        (smaller.simd_gt(0.0) & before.simd_ne(0.0)).select(smaller, f64x4::splat(simd, 0.0));
    let after = x.simd_eq(0.0).select(before, moved * f64x4::splat(simd, 1.0).copysign(before));
    weights.copy_from_slice(&after.as_slice()[..len]);
    paid.copy_from_slice(&(so_far + (after - before) * scale).as_slice()[..len]);
}
