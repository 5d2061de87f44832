//! The counts and the probability of a path that is known.

use std::ops::Range;

use super::Expected;
use crate::Result;
use crate::hmm::pass::Pass;
use crate::hmm::quad::Quads;
use crate::hmm::sink::Statistics;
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

/// Hands `work` each tile of rows in a block, with room for one stream of it.
fn for_each_tile(
    pass: &Pass,
    block: Range<usize>,
    mut work: impl FnMut(Range<usize>, &mut Quads) -> Result<()>,
) -> Result<()> {
    let mut tile = Quads::zeros(pass.tile_steps() * pass.chain.quads)?;
    blocks(block.len(), pass.tile_steps()).enumerate().try_for_each(|(index, steps)| {
        pass.check_at_tile(index)?;
        work(block.start + steps.start..block.start + steps.end, &mut tile)
    })
}

/// How often the path starts in each state, and takes each transition.
fn count_moves(states: usize, lengths: &[usize], mut path: &[i64]) -> (Vec<f64>, Vec<f64>) {
    let (mut start, mut transitions) = (vec![0.0; states], vec![0.0; states * states]);
    for &len in lengths {
        let sequence;
        (sequence, path) = path.split_at(len);
        start[sequence[0] as usize] += 1.0;
        for pair in sequence.windows(2) {
            transitions[pair[0] as usize * states + pair[1] as usize] += 1.0;
        }
    }
    (start, transitions)
}

/// The joint log-probability of the data and a path.
pub fn path_log_probability(pass: &Pass, lengths: &[usize], path: &[i64]) -> Result<f64> {
    let (chain, width) = (pass.chain, 4 * pass.chain.quads);
    let weigh = |counts: &[f64], logs: &[f64]| -> f64 {
        counts
            .iter()
            .zip(logs)
            .filter(|(count, _)| **count > 0.0)
            .map(|(count, log)| count * log)
            .sum()
    };
    let (start, transitions) = count_moves(chain.states, lengths, path);
    let rows =
        transitions.chunks(chain.states).zip(chain.log_matrix()?.as_flattened().chunks(width));
    let of_moves = weigh(&start, chain.log_start.as_flattened())
        + rows.map(|(counts, logs)| weigh(counts, logs)).sum::<f64>();
    let of_block = |block| {
        let mut total = 0.0;
        for_each_tile(pass, block, |rows, tile| {
            pass.emission.log_likelihoods(rows.clone(), tile, chain.quads)?;
            let each_row = tile.as_flattened().chunks_exact(width).zip(&path[rows]);
            total += each_row.map(|(logs, &state)| logs[state as usize]).sum::<f64>();
            Ok(())
        })?;
        Ok(total)
    };
    let (blocks, nanos) = row_blocks(pass, path.len());
    pass.context.fold(blocks, nanos, of_block, of_moves, |total, part| *total += part)
}

pub(super) fn count(pass: &Pass, lengths: &[usize], path: &[i64]) -> Result<Expected> {
    let log_likelihood = path_log_probability(pass, lengths, path)?;
    let quads = pass.chain.quads;
    let of_block = |block| {
        let mut statistics = Statistics::default();
        statistics.emission = Quads::zeros(pass.emission.statistics_per_state() * quads)?;
        for_each_tile(pass, block, |rows, tile| {
            tile.fill([0.0; 4]);
            for (weights, &state) in tile.chunks_exact_mut(quads).zip(&path[rows.clone()]) {
                weights.as_flattened_mut()[state as usize] = 1.0;
            }
            pass.emission.accumulate(rows, tile, quads, &mut statistics.emission)
        })?;
        Ok(statistics)
    };
    let (blocks, nanos) = row_blocks(pass, path.len());
    let totals =
        pass.context.fold(blocks, nanos, of_block, Statistics::default(), Statistics::merge)?;
    let (start, transitions) = count_moves(pass.chain.states, lengths, path);
    Ok(Expected { log_likelihood, start, transitions, emission: totals.emission })
}
