//! Guesses, from a sample of the rows, a radius that holds a few more than a query's `k` neighbours.
//!
//! Without one, a search of `n` rows takes note of about `k ln(n / k)` that later prove too far. If
//! the sample is a share `s` of the rows, it has about `m = s k` of the neighbours, so its row of rank
//! `m + 2.4 √m + 1` is beyond them all for some 99% of queries. The others find fewer than `k` rows
//! and are searched again, so no result depends on a guess.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};
use fearless_simd_macros::simd;

use super::packed::{Coded, CodedPanels, PADDING, PANEL, Packed, Rounded, with_panels};
use super::plan::{CYCLES_PER_CANDIDATE, Plan, cycles_per_row};
use crate::data::Matrix;
use crate::memory::{collect, resize};
use crate::neighbors::filter::Slack;
use crate::neighbors::grouping::sampled_rows;
use crate::neighbors::metric::Kind;
use crate::neighbors::order::kth_bound;
use crate::simd::tile::{Panels, TILE_ROWS};
use crate::{Context, Result, dispatch};

const LARGEST_SHARE: f64 = 0.25;

/// Processor cycles for a guess, beyond those of the tile.
const CYCLES_PER_GUESS: f64 = 400.0;

/// In the bits of an `f32`: a part in 256.
const TOLERANCE: u32 = 1 << 15;

pub struct Sample {
    packed: Packed,
    /// Its share of the rows.
    share: f64,
}

fn rank(k: usize, share: f64) -> usize {
    let mean = k as f64 * share;
    (mean + 2.4 * mean.sqrt() + 1.0).ceil() as usize
}

impl Sample {
    /// Some of `rows`, or `None` if guesses would not repay their cost for the plan's `k`.
    pub fn new(
        context: &Context,
        plan: &Plan,
        data: Matrix,
        rows: &[u32],
        n_cells: usize,
    ) -> Result<Option<Self>> {
        let (n_rows, k) = (rows.len() as f64, plan.k as f64);
        let all_rows = n_rows * cycles_per_row(&plan.quantiser);
        // This minimises the sample's cost plus that of the `2.4 √(k / s)` rows too many.
        let best_share = libm::cbrt(k * (1.2 * CYCLES_PER_CANDIDATE / all_rows).powi(2));
        let share = best_share.min(LARGEST_SHARE);
        // With cells, the first few that a query visits already give it a tight limit.
        let met_first = n_rows.min(4.0 * k.max(n_rows / n_cells as f64));
        let spared = k * libm::log(met_first * share / rank(plan.k, share) as f64);
        if spared * CYCLES_PER_CANDIDATE <= share * all_rows + CYCLES_PER_GUESS {
            return Ok(None);
        }
        let len = ((share * n_rows) as usize).next_multiple_of(PANEL);
        let sampled = collect(sampled_rows(len, rows.len()).map(|position| rows[position]))?;
        let count = |rows: &[u32]| rows.iter().filter(|&&row| row != PADDING).count() as f64;
        let share = count(&sampled) / count(rows);
        Ok(Some(Self { packed: Packed::new(context, &plan.quantiser, data, sampled)?, share }))
    }

    /// Writes, for each query, the estimate of a row that is probably beyond its `k` nearest.
    /// Leaves `estimates` as they are if the sample is too small for that.
    pub fn guess(&self, rounded: &Rounded, k: usize, estimates: &mut [f64]) -> Result<()> {
        let rank = rank(k, self.share);
        if rank > self.packed.rows.len() / 3 {
            return Ok(());
        }
        let mut stripes = Vec::new();
        resize(&mut stripes, TILE_ROWS * (3 * rank).div_ceil(PANEL), [0.0; PANEL])?;
        for (group, estimates) in estimates.chunks_mut(TILE_ROWS).enumerate() {
            let queries = std::array::from_fn(|r| group * TILE_ROWS + r.min(estimates.len() - 1));
            with_panels!(&self.packed.panels, panels => dispatch!(simd => {
                nearest_by_stripe(simd, &self.packed, panels, rounded, queries, &mut stripes)
            }));
            let by_query = stripes.chunks(stripes.len() / TILE_ROWS);
            dispatch!(simd => for (estimate, stripes) in estimates.iter_mut().zip(by_query) {
                let bound = kth_bound(simd, bytemuck::cast_slice(stripes), rank, TOLERANCE);
                *estimate = f32::from_bits(bound).into();
            });
        }
        Ok(())
    }
}

/// Deals the rows into stripes, and writes each query's least estimate in each. With thrice as many
/// stripes as the rank, the least of that rank is about the row of that rank.
#[simd]
fn nearest_by_stripe<S: Simd, E: Coded<Sums<S> = i32x16<S>>>(
    simd: S,
    packed: &Packed,
    panels: &Panels<E>,
    rounded: &Rounded,
    queries: [usize; TILE_ROWS],
    stripes: &mut [[f32; PANEL]],
) {
    let (period, mut turn) = (stripes.len() / TILE_ROWS, 0);
    stripes.fill([f32::MIN; PANEL]);
    packed.for_each_panel(
        simd,
        panels,
        0..panels.n_panels(),
        rounded,
        queries,
        #[inline(always)]
        |_, closeness| {
            for r in 0..TILE_ROWS {
                let stripe = &mut stripes[r * period + turn];
                f32x16::load_array_ref(simd, stripe).max(closeness[r]).store_array(stripe);
            }
            turn = if turn + 1 == period { 0 } else { turn + 1 };
        },
    );
    for (stripes, query) in stripes.chunks_mut(period).zip(queries) {
        for stripe in stripes {
            let base = rounded.summaries[query].base as f32;
            (-f32x16::load_array_ref(simd, stripe) + base).max(0.0).store_array(stripe);
        }
    }
}

/// A little more than the distance of a row with this estimate.
pub fn radius_at(estimate: f64, kind: Kind, slack: &Slack) -> f64 {
    let length = slack.widen(estimate + 1.2 * slack.error_bound);
    let chord = length.sqrt() / slack.scale;
    match kind {
        Kind::Minkowski(1.0) => length / slack.scale,
        Kind::SquaredEuclidean => chord * chord,
        Kind::Cosine => 0.5 * chord * chord,
        Kind::Haversine if chord < 2.0 => 2.0 * libm::asin(chord / 2.0),
        Kind::Haversine => f64::INFINITY,
        _ => chord,
    }
}
