//! Summaries and convergence diagnostics of draws: rank-normalised split R-hat and effective sample
//! sizes, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

mod autocovariance;
mod column;
mod effective_size;
mod fourier;
mod ranks;
mod statistic;

use ndarray::ArrayView3;

use self::column::Column;
pub use self::statistic::Statistic;
use crate::memory::Buffer;
use crate::runtime::blocks;
use crate::{Context, Result, ensure};

/// Parameters are copied out several at a time, since they share cache lines: as many as fill the
/// first size or eight, whichever is more, but within the second.
const USUAL_GROUP_VALUES: usize = 1 << 17;
const MOST_GROUP_VALUES: usize = 1 << 22;

/// Writes each statistic of each parameter, parameter by parameter. `draws` is C-ordered, chains ×
/// draws × parameters.
pub fn describe(
    context: &Context,
    draws: ArrayView3<f64>,
    statistics: &[Statistic],
    out: &mut [f64],
) -> Result<()> {
    let (chains, length, parameters) = draws.dim();
    let count = chains * length;
    ensure!(count > 0, "draws must have at least one chain and one draw");
    ensure!(count < 1 << 31, "draws may have at most 2³¹ − 1 values per parameter");
    let all = draws.to_slice().expect("the draws are contiguous");
    if out.is_empty() {
        return Ok(());
    }
    let describe_column = |values: &[f64], out: &mut [f64]| {
        Column::new(context, values, chains)?.describe(statistics, out)
    };
    if parameters == 1 && length % 2 == 0 {
        return describe_column(all, out);
    }
    let width = (USUAL_GROUP_VALUES / count).max(8).min(MOST_GROUP_VALUES / count);
    let width = parameters.div_ceil(parameters.div_ceil(width.max(1)));
    let mut columns = Buffer::zeros_2d(width, count)?;
    for (group, out) in blocks(parameters, width).zip(out.chunks_mut(width * statistics.len())) {
        let columns = &mut columns[..group.len() * count];
        gather(context, draws, group.start, columns)?;
        let nanos = 10 * columns.len() * statistics.len();
        let items = columns.chunks(count).zip(out.chunks_mut(statistics.len()));
        context.for_each(items, nanos, |(values, out)| describe_column(values, out))?;
    }
    Ok(())
}

/// Copies the parameters from `first` on into `columns`, in the order that [`Column`] wants.
fn gather(
    context: &Context,
    draws: ArrayView3<f64>,
    first: usize,
    columns: &mut [f64],
) -> Result<()> {
    const BLOCK: usize = 2048;
    let (chains, length, stride) = draws.dim();
    let draws = &draws.to_slice().expect("the draws are contiguous")[first..];
    let (count, half, nanos) = (chains * length, length / 2, columns.len());
    let source_row = |index: usize| match index.checked_sub(2 * chains * half) {
        Some(chain) => (chain * length + half, 1),
        None => {
            let (piece, offset) = (index / half, index % half);
            (piece / 2 * length + piece % 2 * (length - half) + offset, half - offset)
        }
    };
    let mut pieces: Vec<_> = columns.chunks_mut(count).map(|c| c.chunks_mut(BLOCK)).collect();
    let items = blocks(count, BLOCK)
        .map(|block| (block, pieces.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
    context.for_each(items, nanos, |(block, mut pieces)| {
        let mut done = 0;
        while done < block.len() {
            let (row, run) = source_row(block.start + done);
            let run = run.min(block.len() - done).min(256);
            for (parameter, piece) in pieces.iter_mut().enumerate() {
                let source = &draws[row * stride + parameter..];
                for (i, value) in piece[done..done + run].iter_mut().enumerate() {
                    *value = source[i * stride];
                }
            }
            done += run;
        }
        Ok(())
    })
}
