//! A function that the user supplies, such as a log-density, as the samplers see it.

use std::time::Instant;

use crate::{Context, Result};

/// A real function of points of one fixed, positive dimension. Whether its values make sense is
/// for the caller to judge.
pub trait Density: Sync {
    fn dimension(&self) -> usize;

    /// Whether calls from several threads run at once. If not, call it from one thread, with as
    /// many points at a time as possible.
    fn is_parallel(&self) -> bool;

    /// Whether one call of the user's function gets all of `points`, and so sees how many they are.
    fn is_batched(&self) -> bool;

    /// Writes the value at each row of `points`. A density with a gradient also fills `gradients`,
    /// which is then as long as `points`; for any other it is empty.
    fn evaluate(&self, points: &[f64], values: &mut [f64], gradients: &mut [f64]) -> Result<()>;
}

/// The most points, and about the most nanoseconds, between two checks for Ctrl-C.
const BLOCK_POINTS: usize = 512;
const BLOCK_NANOS: usize = 20_000;

/// The value at each row of `points`, on all threads if the density allows.
pub fn evaluate_all(
    context: &Context,
    density: &dyn Density,
    points: &[f64],
    values: &mut [f64],
) -> Result<()> {
    if !density.is_parallel() {
        return density.evaluate(points, values, &mut []);
    }
    // A point may cost a nanosecond or a second, so the first few are timed, in growing blocks.
    let dimension = density.dimension();
    let (mut done, mut block) = (0, 1);
    let nanos_per_block = loop {
        context.check()?;
        let end = values.len().min(done + block);
        let started = Instant::now();
        let some = &points[done * dimension..end * dimension];
        density.evaluate(some, &mut values[done..end], &mut [])?;
        let nanos = started.elapsed().as_nanos() as usize;
        done = end;
        if done == values.len() || block == BLOCK_POINTS || nanos >= BLOCK_NANOS {
            break nanos;
        }
        block *= 2;
    };
    let point_blocks = points[done * dimension..].chunks(block * dimension);
    let blocks = point_blocks.zip(values[done..].chunks_mut(block));
    let nanos = nanos_per_block.saturating_mul(blocks.len());
    context.for_each(blocks, nanos, |(points, values)| density.evaluate(points, values, &mut []))
}
