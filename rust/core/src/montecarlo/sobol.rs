//! Sobol points under Matoušek's linear scramble and a digital shift.

use crate::memory::filled;
use crate::random::{Generator, Seed};
use crate::{Result, ensure};

/// The binary digits of a coordinate.
const DIGITS: u32 = 52;

/// Fills the rows of `out` with the points from number `start` on, each in the middle of its cell.
/// Row `k` of `directions` holds direction number `k` of each dimension, as a binary fraction.
pub fn sobol_points(
    directions: &[f64],
    dimension: usize,
    seed: Seed,
    start: u64,
    out: &mut [f64],
) -> Result<()> {
    ensure!(
        dimension > 0 && directions.len().is_multiple_of(dimension),
        "directions has ragged rows"
    );
    let (depth, count) = (directions.len() / dimension, (out.len() / dimension) as u64);
    ensure!(
        depth <= DIGITS as usize && start.saturating_add(count) <= 1 << depth,
        "{depth} direction numbers do not reach that many points"
    );
    // The last row stays 0, for the step past the last point.
    let (mut steps, mut point) = (filled(0, (depth + 1) * dimension)?, filled(0, dimension)?);
    for axis in 0..dimension {
        let mut generator = Generator::new(seed, axis as u64);
        point[axis] = generator.bits() >> (64 - DIGITS);
        for digit in 0..depth {
            // A digit keeps its place, and flips those below it at random.
            let place = 1 << (DIGITS as usize - 1 - digit);
            let image = place | generator.bits() & (place - 1);
            for at in (axis + digit * dimension..directions.len()).step_by(dimension) {
                let bits = (directions[at] * (1u64 << DIGITS) as f64) as i64 as u64;
                steps[at] ^= if bits & place != 0 { image } else { 0 };
            }
        }
    }
    let advance = |point: &mut [u64], k: u32| {
        point.iter_mut().zip(&steps[k as usize * dimension..]).for_each(|(x, step)| *x ^= step);
    };
    // In Gray's order, each point differs from the last by one direction number.
    let gray = start ^ (start >> 1);
    (0..depth as u32).filter(|k| gray >> k & 1 == 1).for_each(|k| advance(&mut point, k));
    for (index, row) in (start..).zip(out.chunks_exact_mut(dimension)) {
        for (x, &bits) in row.iter_mut().zip(&point) {
            *x = (bits as i64 as f64 + 0.5) / (1u64 << DIGITS) as f64;
        }
        advance(&mut point, index.trailing_ones());
    }
    Ok(())
}
