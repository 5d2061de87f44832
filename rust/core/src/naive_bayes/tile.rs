//! Scores of dense rows, with one row in each lane, so that two classes fill a vector as well as
//! twenty do.
//!
//! ```text
//! tile: [column 0 of rows 0..8] [column 1 of rows 0..8] …
//! ```

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::reading::Reading;
use crate::data::table::Block;
use crate::prediction::answer::{LANES, Lanes};
use crate::simd::lanes::transpose_pairs;
use crate::simd::lookahead::Lookahead;

pub(super) struct Tile<'a> {
    pub block: Block<'a>,
    pub reading: Reading,
    /// Scratch space, with room for an even number of columns.
    pub columns: &'a mut [Lanes],
}

impl Tile<'_> {
    /// For each row and class, runs `score = add(score, cell, parameters[class, column])` over the
    /// columns in order.
    #[inline(always)]
    pub fn add_columns<S: Simd, P: Copy>(
        self,
        simd: S,
        parameters: &[P],
        scores: &mut [Lanes],
        add: impl Fn(f64x8<S>, f64x8<S>, P) -> f64x8<S> + Copy,
    ) {
        let Self { block, reading, columns: tile } = self;
        let n_classes = parameters.len() / block.n_cols;
        let steps_per_group = block.n_cols.div_ceil(2) + block.n_cols * n_classes.div_ceil(4);
        let ahead = &mut block.lookahead(block.n_rows.div_ceil(LANES) * steps_per_group);
        for (group, scores) in scores.chunks_exact_mut(n_classes).enumerate() {
            // Each arm compiles to a loop of its own.
            match reading {
                Reading::Number => load_tile(simd, block, group, Reading::Number, tile, ahead),
                Reading::Above(x) => load_tile(simd, block, group, Reading::Above(x), tile, ahead),
                other => load_tile(simd, block, group, other, tile, ahead),
            }
            let tile = &tile[..block.n_cols];
            for (scores, parameters) in scores.chunks_mut(4).zip(parameters.chunks(4 * tile.len()))
            {
                match scores.len() {
                    1 => add_classes::<S, P, 1>(simd, tile, parameters, scores, add, ahead),
                    2 => add_classes::<S, P, 2>(simd, tile, parameters, scores, add, ahead),
                    3 => add_classes::<S, P, 3>(simd, tile, parameters, scores, add, ahead),
                    _ => add_classes::<S, P, 4>(simd, tile, parameters, scores, add, ahead),
                }
            }
        }
    }
}

/// Lanes past the block's end repeat its last row.
#[inline(always)]
fn load_tile<S: Simd>(
    simd: S,
    block: Block,
    group: usize,
    reading: Reading,
    tile: &mut [Lanes],
    ahead: &mut Lookahead,
) {
    let tile = &mut tile.as_chunks_mut::<2>().0[..block.n_cols.div_ceil(2)];
    let mut rows: [&[[f64; 2]]; LANES] = [&[]; LANES];
    for lane in 0..LANES {
        let row = (group * LANES + lane).min(block.n_rows - 1);
        rows[lane] = &block.row::<2>(row)[..tile.len()];
    }
    let [a, b, c, d, e, f, g, h] = rows;
    for j in 0..tile.len() {
        ahead.step();
        let low = transpose_pairs(simd, [&a[j], &b[j], &c[j], &d[j]]);
        let high = transpose_pairs(simd, [&e[j], &f[j], &g[j], &h[j]]);
        for side in 0..2 {
            reading.apply(low[side].combine(high[side])).store_array(&mut tile[j][side]);
        }
    }
}

#[inline(always)]
fn add_classes<S: Simd, P: Copy, const CLASSES: usize>(
    simd: S,
    tile: &[Lanes],
    parameters: &[P],
    scores: &mut [Lanes],
    add: impl Fn(f64x8<S>, f64x8<S>, P) -> f64x8<S>,
    ahead: &mut Lookahead,
) {
    let mut by_class: [&[P]; CLASSES] = [&[]; CLASSES];
    let mut sums = [f64x8::splat(simd, 0.0); CLASSES];
    for class in 0..CLASSES {
        by_class[class] = &parameters[class * tile.len()..][..tile.len()];
        sums[class] = f64x8::load_array_ref(simd, &scores[class]);
    }
    for column in 0..tile.len() {
        ahead.step();
        let x = f64x8::load_array_ref(simd, &tile[column]);
        for class in 0..CLASSES {
            sums[class] = add(sums[class], x, by_class[class][column]);
        }
    }
    for class in 0..CLASSES {
        sums[class].store_array(&mut scores[class]);
    }
}
