//! Work on lists of neighbours that have already been found.

use super::vote::Lists;
use crate::runtime::blocks;
use crate::{Context, Result, ensure, invalid};

/// Lists that a thread takes at once.
const CHUNK: usize = 1024;

/// Writes, for each list of `k` neighbours, the mean of their `values`. With `floors`, one for each
/// neighbour, a value counts as at least its floor: the local outlier factor's reachability.
pub fn neighbor_means(
    context: &Context,
    neighbors: &[i64],
    values: &[f64],
    floors: Option<&[f64]>,
    means: &mut [f64],
) -> Result<()> {
    let k = neighbors.len() / means.len().max(1);
    ensure!(k > 0 && k * means.len() == neighbors.len(), "each row needs some neighbours");
    ensure!(floors.is_none_or(|f| f.len() == neighbors.len()), "each neighbour needs one distance");
    let chunks = blocks(means.len(), CHUNK).zip(means.chunks_mut(CHUNK));
    context.for_each(chunks, 2 * neighbors.len(), |(rows, means)| {
        for (row, mean) in rows.zip(means) {
            let mut sum = 0.0;
            for entry in row * k..(row + 1) * k {
                let value = *values.get(neighbors[entry] as usize).ok_or_else(|| {
                    invalid!("the fitted attributes do not match the fitted rows: fit again")
                })?;
                sum += floors.map_or(value, |floors| value.max(floors[entry]));
            }
            *mean = sum / k as f64;
        }
        Ok(())
    })
}

/// Writes the order of the entries that sorts each list by its values. Equals keep their order, and
/// NaN comes last.
pub fn order_by_value(
    context: &Context,
    lists: Lists,
    values: &[f64],
    mut order: &mut [i64],
) -> Result<()> {
    let chunks = blocks(lists.count(values.len())?, CHUNK).map(|rows| {
        let entries = lists.get(rows.start).start..lists.get(rows.end - 1).end;
        (rows, order.split_off_mut(..entries.len()).expect("each entry has its place"))
    });
    // Adding zero turns −0 into 0, and the absolute value gives every NaN the sign that sorts last.
    let value = |entry: i64| match values[entry as usize] {
        value if value.is_nan() => value.abs(),
        value => value + 0.0,
    };
    context.for_each(chunks, 20 * values.len(), |(rows, mut order)| {
        for entries in rows.map(|row| lists.get(row)) {
            let list = order.split_off_mut(..entries.len()).expect("each entry has its place");
            list.iter_mut().zip(entries).for_each(|(place, entry)| *place = entry as i64);
            list.sort_unstable_by(|&a, &b| value(a).total_cmp(&value(b)).then(a.cmp(&b)));
        }
        Ok(())
    })
}
