//! Classification: one machine for each pair of classes.

use std::sync::Mutex;

use super::models::bounded_points;
use super::pair::{Calibration, Examples, PairMachine, Pairs};
use super::settings::{Report, Settings};
use super::solver::{Memory, Solver};
use super::tolerance::Scale;
use super::vote::pairs;
use crate::kernels::{Source, Weight};
use crate::memory::{collect, filled, push, with_capacity, zeros};
use crate::{Context, Result, ensure};

/// Machine `(a, b)`, with `a < b`, is positive for class `a`. They come in the order of [`pairs`].
#[derive(Debug)]
pub struct Classifier {
    /// The points that any machine uses, class by class.
    pub support: Vec<u32>,
    pub counts: Vec<usize>,
    /// A row for each of the other classes, in order, and a column for each of `support`.
    pub coefficients: Vec<f64>,
    pub intercepts: Vec<f64>,
    /// See [`Machine::solved_weights`](super::Machine::solved_weights).
    pub solved_weights: Vec<Weight>,
    pub reports: Vec<Report>,
    /// `(A, B)` of each machine's `P(a) = 1 / (1 + exp(A f + B))`, if they were asked for.
    pub sigmoids: Vec<[f64; 2]>,
}

/// A class without a point loses to every class that has one, by a constant.
pub fn classify(
    context: &Context,
    source: &Source,
    settings: Settings,
    examples: Examples,
    calibration: Option<Calibration>,
) -> Result<Classifier> {
    let Examples { classes, bounds, .. } = examples;
    let points = bounded_points(source, bounds)?;
    let members = examples.members(&points)?;
    ensure!(
        calibration.is_none_or(|c| c.weights.len() == bounds.len()),
        "one weight per row is needed"
    );
    let pairs = collect(pairs(members.len()))?;
    let (settings, lanes) = share_memory(settings, &members);
    let scale = Scale::new(1.0, source.spread(context, &points)?);
    let solver = Solver { context, source, settings, scale };
    let problem = Pairs { solver, examples, members: &members, calibration };
    let fit = |memory: &mut Memory, index| Ok(problem.fit(memory, pairs[index], &[1.0])?.remove(0));
    let nanos = source.n_points().saturating_pow(2) + 5000 * pairs.len();
    let fitted = map_in_lanes(context, pairs.len(), lanes, nanos, &fit)?;
    assemble(classes, &members, &pairs, &fitted)
}

/// One machine's settings, and how many can be fitted at once within the cache. Results may depend
/// on the first, so neither looks at the number of threads.
fn share_memory(settings: Settings, members: &[Vec<u32>]) -> (Settings, usize) {
    let mut sizes: Vec<usize> = members.iter().map(Vec::len).collect();
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    let whole = (sizes[0] + sizes[1] + 16).saturating_pow(2).saturating_mul(size_of::<f64>());
    let least_lanes = if sizes.len() == 2 { 1 } else { 2 };
    let lanes = (settings.cache_bytes / whole).max(least_lanes);
    (Settings { cache_bytes: settings.cache_bytes / lanes, ..settings }, lanes)
}

/// `work` on each of `0..count`, with at most `lanes` under way at once. Idle threads join the loops inside.
fn map_in_lanes<T: Send>(
    context: &Context,
    count: usize,
    lanes: usize,
    nanos: usize,
    work: &(dyn Fn(&mut Memory, usize) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let mut results: Vec<Option<Result<T>>> = collect((0..count).map(|_| None))?;
    let queue = Mutex::new(results.iter_mut().enumerate());
    let next = |skip: usize| queue.lock().ok()?.nth(skip);
    context.for_each(0..lanes.min(count).min(context.threads()), nanos, |_| {
        let mut memory = Memory::default();
        while let Some((index, result)) = next(0) {
            if result.insert(work(&mut memory, index)).is_err() {
                next(count);
            }
        }
        Ok(())
    })?;
    // Items start in order, so the first error is the same on any number of threads.
    let mut values = with_capacity(count)?;
    for result in results.into_iter().flatten() {
        values.push(result?);
    }
    Ok(values)
}

fn assemble(
    classes: &[i32],
    members: &[Vec<u32>],
    pairs: &[(usize, usize)],
    fitted: &[PairMachine],
) -> Result<Classifier> {
    let mut is_used = filled(false, classes.len())?;
    for PairMachine { machine, .. } in fitted {
        machine.support.iter().for_each(|&point| is_used[point as usize] = true);
    }
    let (mut support, mut counts, mut columns) = (vec![], vec![], zeros(classes.len())?);
    for class in members {
        let before = support.len();
        for &point in class.iter().filter(|&&point| is_used[point as usize]) {
            columns[point as usize] = support.len();
            push(&mut support, point)?;
        }
        counts.push(support.len() - before);
    }
    let mut coefficients = zeros((members.len() - 1) * support.len())?;
    for (PairMachine { machine, .. }, &(a, b)) in fitted.iter().zip(pairs) {
        for (&point, &coefficient) in machine.support.iter().zip(&machine.coefficients) {
            let row = if classes[point as usize] as usize == a { b - 1 } else { a };
            coefficients[row * support.len() + columns[point as usize]] = coefficient;
        }
    }
    let solved_weights =
        fitted.iter().enumerate().flat_map(|(output, PairMachine { machine, .. })| {
            machine.solved_weights.iter().map(move |&(column, value)| Weight {
                output,
                column,
                value,
            })
        });
    Ok(Classifier {
        support,
        counts,
        coefficients,
        intercepts: collect(fitted.iter().map(|pair| pair.machine.intercept))?,
        solved_weights: collect(solved_weights)?,
        reports: collect(fitted.iter().map(|pair| pair.machine.report))?,
        sigmoids: collect(fitted.iter().filter_map(|pair| pair.sigmoid))?,
    })
}
