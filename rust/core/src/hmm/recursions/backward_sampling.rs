//! Draws of the path of states given the data: forward filtering, backward sampling.

use super::lanes::{LANES, NEVER, centre, take_exponentials};
use super::pass::Pass;
use crate::Result;
use crate::random::{Generator, Seed};

/// Draws each path from its end: given the next state `j`, state `i` has weight `αₜ(i) Aᵢⱼ`.
pub fn sample_paths(
    pass: &Pass,
    lengths: &[usize],
    log_filter: &[f64],
    seed: Seed,
    paths: &mut [i64],
) -> Result<()> {
    let (states, columns) = (pass.chain.states, pass.chain.log_columns()?);
    let rows = log_filter.len() / states;
    let nanos = paths.len().saturating_mul(30 + 2 * states);
    pass.context.for_each(paths.chunks_exact_mut(rows).enumerate(), nanos, |(index, path)| {
        let (mut generator, mut first) = (Generator::new(seed, index as u64), 0);
        let mut weights = vec![[NEVER; LANES]; states.div_ceil(LANES)];
        for &len in lengths {
            for row in (first..first + len).rev() {
                if row % 1024 == 1023 {
                    pass.context.check()?;
                }
                let logs = weights.as_flattened_mut();
                logs[..states].copy_from_slice(&log_filter[row * states..][..states]);
                logs[states..].fill(NEVER);
                if row + 1 < first + len {
                    let column = columns.entering(path[row + 1] as usize);
                    logs.iter_mut().zip(column).for_each(|(log, entry)| *log += entry);
                }
                centre(logs);
                take_exponentials(&mut weights);
                let (cumulative, mut total) = (&mut weights.as_flattened_mut()[..states], 0.0);
                for weight in cumulative.iter_mut() {
                    total += *weight;
                    *weight = total;
                }
                let point = generator.uniform() * total;
                path[row] = cumulative.iter().filter(|&&sum| sum < point).count() as i64;
            }
            first += len;
        }
        Ok(())
    })
}
