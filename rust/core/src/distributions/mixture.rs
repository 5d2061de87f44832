//! The draws of a mixture, from those of its components.

use crate::memory::zeros;
use crate::{Result, invalid};

/// How many of the `labels` name each of the components.
pub fn count_labels(labels: &[i64], components: usize) -> Result<Vec<usize>> {
    let mut counts = zeros::<usize>(components)?;
    for &label in labels {
        *counts
            .get_mut(label as usize)
            .ok_or_else(|| invalid!("there is no component {label}"))? += 1;
    }
    Ok(counts)
}

/// Replaces each label by the next of that component's draws. A real draw is passed as its bits.
pub fn interleave(labels: &[i64], draws: &[&[i64]], out: &mut [i64]) -> Result<()> {
    let mut rest: Vec<_> = draws.iter().map(|draws| draws.iter()).collect();
    for (x, &label) in out.iter_mut().zip(labels) {
        let next = rest.get_mut(label as usize).and_then(Iterator::next);
        *x = *next.ok_or_else(|| invalid!("component {label} has too few draws"))?;
    }
    Ok(())
}
