//! The few largest values among many, in one pass.

use crate::Result;
use crate::memory::with_capacity;

pub(super) struct Entry {
    pub index: usize,
    pub value: f64,
}

/// The `count` largest values, or all if there are fewer, in no order. They must be finite.
pub(super) fn largest(values: impl Iterator<Item = f64>, count: usize) -> Result<Vec<Entry>> {
    let (mut kept, mut floor) = (with_capacity(count.saturating_mul(3))?, f64::NEG_INFINITY);
    if count == 0 {
        return Ok(kept);
    }
    let trim = |kept: &mut Vec<Entry>| {
        let least = kept.select_nth_unstable_by(count - 1, |a, b| b.value.total_cmp(&a.value));
        let least = least.1.value;
        kept.truncate(count);
        least
    };
    for (index, value) in values.enumerate() {
        if value > floor {
            kept.push(Entry { index, value });
            if kept.len() == 3 * count {
                floor = trim(&mut kept);
            }
        }
    }
    if kept.len() > count {
        trim(&mut kept);
    }
    Ok(kept)
}

/// The indices of the `count` least and the `count` greatest values, each once, in rising order.
pub fn extreme_indices(values: &[f64], count: usize) -> Result<Vec<usize>> {
    let count = count.min(values.len());
    let mut indices = with_capacity(2 * count)?;
    for sign in [-1.0, 1.0] {
        let end = largest(values.iter().map(|x| sign * x), count)?;
        indices.extend(end.iter().map(|entry| entry.index));
    }
    indices.sort_unstable();
    indices.dedup();
    Ok(indices)
}
