//! Draws from a model: a path of states, then a row for each step.

use super::emission::{RowSampler, as_slice};
use super::model::Model;
use crate::random::{AliasTable, Generator, Seed};
use crate::{Context, Result, ensure};

/// The cells that draw from one random stream.
const BLOCK_CELLS: usize = 1 << 13;

/// Fills `path` from the chain, beginning in state `first` if that is given.
pub fn sample_states(
    context: &Context,
    model: &Model,
    first: Option<usize>,
    seed: Seed,
    path: &mut [i64],
) -> Result<()> {
    let (states, mut generator) = (model.states(), Generator::new(seed.child(0), 0));
    let mut state = match first {
        Some(state) => state,
        None => AliasTable::new(as_slice(&model.start))?.draw(generator.bits()),
    };
    ensure!(state < states, "currstate must be below {states}, got {state}");
    let mut tables: Vec<Option<AliasTable>> = (0..states).map(|_| None).collect();
    for block in path.chunks_mut(BLOCK_CELLS) {
        context.check()?;
        for out in block {
            *out = state as i64;
            let table = match &mut tables[state] {
                Some(table) => table,
                empty => empty.insert(AliasTable::new(as_slice(&model.transitions.row(state)))?),
            };
            state = table.draw(generator.bits());
        }
    }
    Ok(())
}

/// Fills a row of `out` for each state of the path.
pub fn sample_rows<T: Send>(
    context: &Context,
    fill: &RowSampler<T>,
    path: &[i64],
    seed: Seed,
    out: &mut [T],
) -> Result<()> {
    let (columns, nanos) = (out.len() / path.len(), 5 * out.len());
    let rows = BLOCK_CELLS.div_ceil(columns);
    let blocks = path.chunks(rows).zip(out.chunks_mut(rows * columns)).enumerate();
    context.for_each(blocks, nanos, |(block, (path, out))| {
        fill(&mut Generator::new(seed.child(1), block as u64), path, out);
        Ok(())
    })
}
