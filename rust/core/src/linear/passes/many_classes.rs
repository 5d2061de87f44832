//! The multinomial loss and its gradient for dense rows of many classes.
//!
//! Here a pass is two matrix products, bound by arithmetic and not by memory. So each run of rows is
//! copied in standard units, in float32 if that is good enough, and the SIMD lanes go across the
//! classes. A matrix with a column per class is stored in panels, each one vector wide.
//!
//! A class's curvature in a row is `p (1 − p)`. In the rows of other classes that is nearly `p`, the
//! loss's derivative. So the moments `Σ p (1 − p) x` need no third product: they are about the
//! gradient, plus `(1 + p) (1 − p) x` for each of the class's own rows.

use fearless_simd::prelude::*;

use super::examples::{Examples, Pass, Run, Shape, stored};
use super::query::{Loss, Query, Totals};
use crate::data::Rows;
use crate::linalg::vector::add_to;
use crate::linear::columns::Columns;
use crate::memory::{Buffer, collect, copied, zeros};
use crate::simd::elementary::exp_flushed;
use crate::simd::lookahead::Lookahead;
use crate::simd::{Real, has_wide_registers};
use crate::{Context, Result, dispatch, with_rows};

const LEAST_CLASSES: usize = 12;
const LEAST_COLUMNS: usize = 32;

/// Rows of a product that are summed in registers at once.
const TILE: usize = 6;
const RUN: usize = 16 * TILE;

/// The score of the classes that only fill the last panel.
const NEVER: f64 = -1e30;

pub fn suits(shape: Shape, query: Query) -> bool {
    matches!(query.loss, Loss::Logistic)
        && query.target.n_outputs() >= LEAST_CLASSES
        && shape.n_cols >= LEAST_COLUMNS
        && !shape.is_sparse
        && query.stride == 1
}

pub fn totals(context: &Context, examples: &Examples, query: Query) -> Result<Totals> {
    match query.in_float32 {
        true => totals_in::<f32>(context, examples, query),
        false => totals_in::<f64>(context, examples, query),
    }
}

/// One block's scratch space and sums. Weights are relative to the heaviest row's.
struct Block<T> {
    /// `RUN × width`.
    rows: Buffer<T>,
    /// `RUN × classes`: the scores, and then the loss's derivatives.
    scores: Buffer<T>,
    /// `width × classes`.
    gradient: Buffer<T>,
    /// A row of `width` for each class: what its own rows add to the gradient to make the moments.
    own_rows: Buffer<T>,
    curvatures: Buffer<T>,
    /// The weight and the loss.
    totals: [f64; 2],
}

fn totals_in<T: Real>(context: &Context, examples: &Examples, query: Query) -> Result<Totals> {
    let (n_classes, n) = (query.target.n_outputs(), query.columns.len());
    let (width, padded) = ((n + 1).next_multiple_of(TILE), n_classes.next_multiple_of(T::LANES));
    let at = |k: usize, j: usize| (k / T::LANES * width + j) * T::LANES + k % T::LANES;
    let mut theta = Buffer::<T>::zeros_2d(width, padded)?;
    for (k, row) in query.theta.chunks(n + 1).enumerate() {
        row.iter().enumerate().for_each(|(j, &entry)| theta[at(k, j)] = T::from_f64(entry));
    }
    (n_classes..padded).for_each(|k| theta[at(k, n)] = T::from_f64(NEVER));
    let heaviest = examples.weights.unwrap_or(&[1.0]).iter().fold(0.0, |most, w| w.max(most));
    let add = |total: &mut [T], part: &[T]| total.iter_mut().zip(part).for_each(|(a, &b)| *a += b);

    let pass = examples.pass(&query.columns.shift, n_classes);
    let sums = examples.fold(
        context,
        Pass { run_length: RUN, result_len: 3 * theta.len(), ..pass },
        || {
            Ok(Block::<T> {
                rows: Buffer::zeros_2d(RUN, width)?,
                scores: Buffer::zeros_2d(RUN, padded)?,
                gradient: Buffer::zeros(theta.len())?,
                own_rows: Buffer::zeros_2d(n_classes, width)?,
                curvatures: Buffer::zeros(padded)?,
                totals: [0.0; 2],
            })
        },
        |block, run| {
            block.read(examples, query.columns, &run);
            block.scores.fill(T::zero());
            let upcoming = next_run(&run);
            dispatch!(simd => {
                add_product::<_, T, false>(simd, &mut block.scores, &block.rows, width, &theta, &[]);
                for (i, row) in run.rows.clone().enumerate() {
                    let (label, weight) = (examples.labels[row] as usize, examples.weight(row));
                    block.softmax(simd, i, label, weight / heaviest);
                }
                add_product::<_, T, true>(simd, &mut block.gradient, &block.rows, width, &block.scores, upcoming);
            });
            Ok(())
        },
        |total, part| {
            add(&mut total.gradient, &part.gradient);
            add(&mut total.own_rows, &part.own_rows);
            add(&mut total.curvatures, &part.curvatures);
            add_to(&mut total.totals, &part.totals);
            Ok(())
        },
    )?;
    let mut gradient = zeros(query.theta.len())?;
    for (k, row) in gradient.chunks_mut(n + 1).enumerate() {
        (0..=n).for_each(|j| row[j] = heaviest * sums.gradient[at(k, j)].as_f64());
    }
    let mut moments = copied(&gradient)?;
    for (row, own) in moments.chunks_mut(n + 1).zip(sums.own_rows.chunks(width)) {
        row.iter_mut().zip(own).for_each(|(entry, own)| *entry += heaviest * own.as_f64());
    }
    let curvatures = collect(sums.curvatures[..n_classes].iter().map(|c| heaviest * c.as_f64()))?;
    let [weight, loss] = sums.totals.map(|total| heaviest * total);
    Ok(Totals { weight, loss, gradient, curvatures, moments })
}

/// The bytes of the rows that follow a run.
fn next_run<'a>(run: &'a Run) -> &'a [u8] {
    with_rows!(&run.x, x => {
        let rest = &x.values()[run.within.end * x.n_cols()..];
        bytemuck::cast_slice(&rest[..rest.len().min(RUN * x.n_cols())])
    })
}

impl<T: Real> Block<T> {
    /// Rows without weight, and those past the run's end, become 0.
    fn read(&mut self, examples: &Examples, columns: &Columns, run: &Run) {
        let (Columns { indices, centres, scales, .. }, width) = (columns, self.rows.len() / RUN);
        let (filled, rest) = self.rows.split_at_mut(run.rows.len() * width);
        rest.fill(T::zero());
        with_rows!(run.x, x => dispatch!(_ => for (i, out) in filled.chunks_mut(width).enumerate() {
            let values = stored(x.row(run.within.start + i));
            let counts = f64::from(examples.weight(run.rows.start + i) > 0.0);
            out[indices.len()] = T::one();
            let targets = out.iter_mut().zip(centres).zip(scales);
            if indices.len() == values.len() {
                for (((out, centre), scale), value) in targets.zip(values) {
                    *out = T::from_f64((value.as_f64() - centre) * counts * scale);
                }
            } else {
                for (((out, centre), scale), &column) in targets.zip(indices) {
                    *out = T::from_f64((values[column].as_f64() - centre) * counts * scale);
                }
            }
        }));
    }

    /// Adds the loss of row `i`, and replaces its scores by the weighted derivatives.
    #[inline(always)]
    fn softmax<S: Simd>(&mut self, simd: S, i: usize, label: usize, weight: f64) {
        let splat = |value: f64| T::Vector::<S>::splat(simd, T::from_f64(value));
        let (panel, lanes) = (RUN * T::LANES, i * T::LANES..(i + 1) * T::LANES);
        let own_place = label / T::LANES * panel + lanes.start + label % T::LANES;
        // The other classes are summed apart, since they may be lost beside the label's 1.
        let own = std::mem::replace(&mut self.scores[own_place], T::from_f64(NEVER)).as_f64();
        let mut top = splat(own);
        for scores in self.scores.chunks_exact(panel) {
            top = top.max(T::load(simd, &scores[lanes.clone()]));
        }
        let top = top.reduce_max().as_f64();
        // Smaller odds would lead to subnormal products, which are slow.
        let (least, mut others) =
            (splat(if size_of::<T>() == 4 { -50.0 } else { -600.0 }), splat(0.0));
        for scores in self.scores.chunks_exact_mut(panel) {
            let scores = &mut scores[lanes.clone()];
            let odds = exp_flushed((T::load(simd, scores) - splat(top)).max(least));
            odds.store_slice(scores);
            others += odds;
        }
        let others = others.reduce_sum().as_f64();
        let own_odds = if own == top { 1.0 } else { libm::exp(own - top) };
        let share = 1.0 / (own_odds + others);
        self.totals[0] += weight;
        self.totals[1] += weight * (libm::log1p(own_odds - 1.0 + others) + (top - own));
        let by_panel = self.curvatures.chunks_exact_mut(T::LANES);
        for (scores, curvatures) in self.scores.chunks_exact_mut(panel).zip(by_panel) {
            let shares = T::load(simd, &scores[lanes.clone()]) * splat(share);
            let derivatives = shares * splat(weight);
            derivatives.store_slice(&mut scores[lanes.clone()]);
            (T::load(simd, curvatures) + derivatives * (splat(1.0) - shares))
                .store_slice(curvatures);
        }
        self.scores[own_place] = T::from_f64(-weight * others * share);
        self.curvatures[label] += T::from_f64(weight * others * own_odds * share * share);
        let (width, factor) = (
            self.rows.len() / RUN,
            T::from_f64(weight * others * share * (1.0 + own_odds * share)),
        );
        let sums = self.own_rows[label * width..][..width].iter_mut();
        sums.zip(&self.rows[i * width..][..width]).for_each(|(sum, &x)| *sum += factor * x);
    }
}

/// `out += rows × right`, or `rowsᵀ × right`, for `out` and `right` in panels. Meanwhile memory
/// is asked for the `upcoming` bytes.
#[inline(always)]
fn add_product<S: Simd, T: Real, const TRANSPOSED: bool>(
    simd: S,
    out: &mut [T],
    rows: &[T],
    width: usize,
    right: &[T],
    upcoming: &[u8],
) {
    let (height, depth) = if TRANSPOSED { (width, RUN) } else { (RUN, width) };
    let (out_len, right_len) = (height * T::LANES, depth * T::LANES);
    let n_panels = right.len() / right_len;
    // One panel alone has too few sums to hide the multiply-add's latency, so an odd one joins a pair.
    let is_wide = has_wide_registers(simd) && n_panels > 1;
    let n_groups = if is_wide { n_panels / 2 } else { n_panels };
    let ahead = &mut Lookahead::new(upcoming, n_groups * height / TILE * depth);
    for panel in (0..n_groups).map(|group| if is_wide { 2 * group } else { group }) {
        let (out, right) = (&mut out[panel * out_len..], &right[panel * right_len..]);
        match (is_wide, n_panels - panel) {
            (false, _) => add_panels::<S, T, TRANSPOSED, 1>(simd, out, rows, width, right, ahead),
            (true, 3) => add_panels::<S, T, TRANSPOSED, 3>(simd, out, rows, width, right, ahead),
            (true, _) => add_panels::<S, T, TRANSPOSED, 2>(simd, out, rows, width, right, ahead),
        }
    }
}

/// [`add_product`] for the first `PANELS` panels, at most 3.
#[inline(always)]
fn add_panels<S: Simd, T: Real, const TRANSPOSED: bool, const PANELS: usize>(
    simd: S,
    out: &mut [T],
    rows: &[T],
    width: usize,
    right: &[T],
    ahead: &mut Lookahead,
) {
    let (height, depth) = if TRANSPOSED { (width, RUN) } else { (RUN, width) };
    let panel = |p: usize| right[p * depth * T::LANES..][..depth * T::LANES].chunks_exact(T::LANES);
    for first in (0..height).step_by(TILE) {
        let mut tile = [[T::Vector::<S>::splat(simd, T::zero()); TILE]; PANELS];
        let mut own_rows = [&rows[..0]; TILE];
        for r in 0..TILE {
            own_rows[r] = &rows[if TRANSPOSED { 0 } else { (first + r) * width }..][..width];
        }
        let steps = (0..depth).zip(panel(0)).zip(panel(PANELS / 2)).zip(panel(PANELS - 1));
        for (((j, one), middle), last) in steps {
            if TRANSPOSED {
                ahead.step();
            }
            let vectors = [T::load(simd, one), T::load(simd, middle), T::load(simd, last)];
            let across = if TRANSPOSED { &rows[j * width + first..][..TILE] } else { &rows[..0] };
            for r in 0..TILE {
                let left = if TRANSPOSED { across[r] } else { own_rows[r][j] };
                for p in 0..PANELS {
                    tile[p][r] = vectors[p].mul_add_precise(left, tile[p][r]);
                }
            }
        }
        for p in 0..PANELS {
            for r in 0..TILE {
                let out = &mut out[(p * height + first + r) * T::LANES..][..T::LANES];
                (T::load(simd, out) + tile[p][r]).store_slice(out);
            }
        }
    }
}
