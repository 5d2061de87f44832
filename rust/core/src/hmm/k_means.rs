//! The clusters that starts are made from: greedy k-means++, then Lloyd's rounds.

use crate::memory::{collect, copied, filled, zeros};
use crate::random::{Generator, Seed};
use crate::{Context, Result, dispatch, ensure};

/// The points, column by column.
#[derive(Clone, Copy)]
struct Points<'a> {
    values: &'a [f64],
    count: usize,
}

impl Points<'_> {
    fn at(self, index: usize) -> Result<Vec<f64>> {
        collect(self.values[index..].iter().step_by(self.count).copied())
    }

    fn squared_distances(self, centre: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        dispatch!(_ => for (column, own) in self.values.chunks_exact(self.count).zip(centre) {
            for (out, x) in out.iter_mut().zip(column) {
                *out += (x - own) * (x - own);
            }
        });
    }

    /// Moves each centre that has members to their mean. Returns how many each has.
    fn recentre(self, clusters: &[i64], centres: &mut [Vec<f64>]) -> Vec<usize> {
        let mut sizes = vec![0; centres.len()];
        let members =
            || (0..).zip(clusters).filter_map(|(i, &own)| Some((i, usize::try_from(own).ok()?)));
        members().for_each(|(_, own)| sizes[own] += 1);
        for (d, column) in self.values.chunks_exact(self.count).enumerate() {
            let mut sums = vec![0.0; centres.len()];
            members().for_each(|(i, own): (usize, usize)| sums[own] += column[i]);
            for own in (0..sums.len()).filter(|&own| sizes[own] > 0) {
                centres[own][d] = sums[own] / sizes[own] as f64;
            }
        }
        sizes
    }
}

/// Assigns each point whose entry in `clusters` is −1 to one of `k`; the others stay put.
/// `values` holds the points column by column.
pub fn k_means(
    context: &Context,
    values: &[f64],
    k: usize,
    rounds: usize,
    seed: Seed,
    clusters: &mut [i64],
) -> Result<()> {
    let (count, known) = (clusters.len(), copied(clusters)?);
    ensure!(
        count > 0 && !values.is_empty() && values.len().is_multiple_of(count),
        "the points do not fit their clusters"
    );
    ensure!(
        (1..=1 << 16).contains(&k) && rounds <= 100,
        "cannot make {k} clusters in {rounds} rounds"
    );
    ensure!(
        known.iter().all(|own| (-1..k as i64).contains(own)),
        "a known cluster is out of range"
    );
    if !known.contains(&-1) {
        return Ok(());
    }
    let (points, mut generator) = (Points { values, count }, Generator::new(seed, 0));
    let mut centres = (0..k).map(|_| points.at(0)).collect::<Result<Vec<_>>>()?;
    let (sizes, mut distances) = (points.recentre(&known, &mut centres), zeros(count)?);
    let mut nearest = filled(f64::INFINITY, count)?;
    let mut nearer = |centre: &[f64], nearest: &[f64]| -> Result<Vec<f64>> {
        context.check()?;
        points.squared_distances(centre, &mut distances);
        collect(nearest.iter().zip(&distances).map(|(&a, &b)| if b < a { b } else { a }))
    };
    for own in (0..k).filter(|&own| sizes[own] > 0) {
        nearest = nearer(&centres[own], &nearest)?;
    }
    for own in (0..k).filter(|&own| sizes[own] == 0) {
        let (is_first, mut total) = (nearest[0] == f64::INFINITY, 0.0);
        let running_total = |distance: &f64| {
            total += if is_first { 1.0 } else { distance + 1e-12 };
            total
        };
        let cumulative = collect(nearest.iter().map(running_total))?;
        let mut best: Option<(f64, Vec<f64>)> = None;
        for _ in 0..if is_first || rounds == 0 { 1 } else { 2 + libm::log(k as f64) as usize } {
            let draw = generator.uniform() * total;
            let candidate =
                points.at(cumulative.partition_point(|&sum| sum < draw).min(count - 1))?;
            let outcome = nearer(&candidate, &nearest)?;
            let cost = outcome.iter().sum();
            if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                (best, centres[own]) = (Some((cost, outcome)), candidate);
            }
        }
        nearest = best.map_or(nearest, |(_, outcome)| outcome);
    }
    for round in 0..=rounds {
        nearest.fill(f64::INFINITY);
        for (own, centre) in (0..).zip(&centres) {
            context.check()?;
            points.squared_distances(centre, &mut distances);
            dispatch!(_ => for i in 0..count.min(nearest.len()).min(distances.len()).min(known.len()) {
                let is_nearer = (distances[i] < nearest[i]) | (own == 0);
                clusters[i] = if is_nearer & (known[i] < 0) { own } else { clusters[i] };
                nearest[i] = if is_nearer { distances[i] } else { nearest[i] };
            });
        }
        if round < rounds {
            points.recentre(clusters, &mut centres);
        }
    }
    Ok(())
}
