//! The counts and the probability of a path that is known.

use std::ops::Range;

use super::batch::Batch;
use super::lanes::{LANES, Lanes};
use super::pass::Pass;
use super::sink::Statistics;
use crate::Result;
use crate::memory::zeros;
use crate::runtime::blocks;

/// Large blocks of rows, for threads, and their total time.
fn row_blocks(
    pass: &Pass,
    rows: usize,
) -> (impl ExactSizeIterator<Item = Range<usize>> + Send, usize) {
    let nanos = 2 + pass.emission.row_nanos();
    let size = (1_000_000 / nanos).max(2 * pass.emission.statistics_per_state());
    (blocks(rows, size), rows.saturating_mul(nanos))
}

/// Hands `work` each batch of rows in a block, with a tile for it.
fn for_each_batch(
    pass: &Pass,
    block: Range<usize>,
    mut work: impl FnMut(&mut Batch, &mut [Lanes]) -> Result<()>,
) -> Result<()> {
    pass.workspace.with(|scratch| {
        let (batch, tile) = (&mut scratch.reader.batch, &mut scratch.weights);
        blocks(block.len(), LANES * pass.tile_steps(false)).enumerate().try_for_each(
            |(index, rows)| {
                pass.check_at_tile(index)?;
                batch.cover(block.start + rows.start..block.start + rows.end, |batch| {
                    let tile = tile.first(pass.chain.states * batch.steps)?;
                    work(batch, tile)
                })
            },
        )
    })
}

/// Hands `visit` the cell of a tile that the path takes at each row of the batch.
fn for_each_cell(batch: &Batch, path: &[i64], tile: &mut [Lanes], mut visit: impl FnMut(&mut f64)) {
    for (lane, &first) in batch.firsts.iter().enumerate().take(batch.lanes) {
        for (t, &state) in path[first..][..batch.steps].iter().enumerate() {
            visit(&mut tile[state as usize * batch.steps + t][lane]);
        }
    }
}

/// How often the path starts in each state, and takes each transition.
pub fn count_moves(
    states: usize,
    lengths: &[usize],
    mut path: &[i64],
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (mut start, mut transitions) = (zeros(states)?, zeros(states * states)?);
    for &len in lengths {
        let sequence;
        (sequence, path) = path.split_at(len);
        start[sequence[0] as usize] += 1.0;
        for pair in sequence.windows(2) {
            transitions[pair[0] as usize * states + pair[1] as usize] += 1.0;
        }
    }
    Ok((start, transitions))
}

/// The joint log-probability of the data and a path.
pub fn path_log_probability(pass: &Pass, lengths: &[usize], path: &[i64]) -> Result<f64> {
    let (chain, columns) = (pass.chain, pass.chain.log_columns()?);
    let (start, transitions) = count_moves(chain.states, lengths, path)?;
    let entries =
        (0..chain.states).flat_map(|i| (0..chain.states).map(move |j| columns.entering(j)[i]));
    let moves =
        start.iter().chain(&transitions).zip(chain.log_start.iter().copied().chain(entries));
    let of_moves = moves.filter(|(count, _)| **count > 0.0).map(|(count, log)| count * log).sum();
    let of_block = |block| {
        let mut total = 0.0;
        for_each_batch(pass, block, |batch, tile| {
            pass.emission.log_likelihoods(batch, tile)?;
            for_each_cell(batch, path, tile, |log| total += *log);
            Ok(())
        })?;
        Ok(total)
    };
    let (blocks, nanos) = row_blocks(pass, path.len());
    pass.context.fold(blocks, nanos, of_block, of_moves, |total, part| *total += part)
}

/// The statistics of the emission along a path.
pub fn count_emissions(pass: &Pass, path: &[i64]) -> Result<Vec<f64>> {
    let of_block = |block| {
        let mut statistics = Statistics::of_emission(pass)?;
        for_each_batch(pass, block, |batch, tile| {
            tile.fill([0.0; LANES]);
            for_each_cell(batch, path, tile, |weight| *weight = 1.0);
            pass.emission.accumulate(batch, tile, &mut statistics.emission)
        })?;
        Ok(statistics)
    };
    let (blocks, nanos) = row_blocks(pass, path.len());
    let totals =
        pass.context.fold(blocks, nanos, of_block, Statistics::default(), Statistics::merge)?;
    Ok(totals.emission)
}
