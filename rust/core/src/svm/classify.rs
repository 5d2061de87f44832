//! Classification: one machine for each pair of classes.

use std::sync::Mutex;

use super::calibration::calibrate;
use super::models::{Machine, bounded_points};
use super::solver::{Memory, Report, Settings, Status, solve};
use super::variables::Variables;
use crate::kernels::Source;
use crate::memory::filled;
use crate::random::Seed;
use crate::{Context, Result, ensure};

/// The number of machines grows with its square.
pub(super) const MOST_CLASSES: usize = 2000;

/// A gap below this means that the classes are separated, if not yet by the widest margin.
const SEPARATED_GAP: f64 = 2.0;

/// Machine `(a, b)`, with `a < b`, is positive for class `a`. They come in the order of [`pairs`].
#[derive(Debug)]
pub struct Classifier {
    /// The points that any machine uses, class by class.
    pub support: Vec<u32>,
    pub counts: Vec<usize>,
    /// A row for each of the other classes, in order, and a column for each of `support`.
    pub coefficients: Vec<f64>,
    pub intercepts: Vec<f64>,
    pub reports: Vec<Report>,
    /// `(A, B)` of each machine's `P(a) = 1 / (1 + exp(A f + B))`, if they were asked for.
    pub sigmoids: Vec<[f64; 2]>,
}

fn pairs(n_classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..n_classes).flat_map(move |a| (a + 1..n_classes).map(move |b| (a, b)))
}

/// Each point's multipliers are at most `bounds[point]`, which may be infinite. `calibration` has
/// the points' weights and the seed of the folds, if probabilities are wanted.
pub fn classify(
    context: &Context,
    source: &Source,
    settings: &Settings,
    (classes, bounds): (&[i32], &[f64]),
    calibration: Option<(&[f64], Seed)>,
) -> Result<Classifier> {
    let members = members(source, classes, bounds)?;
    ensure!(calibration.is_none_or(|c| c.0.len() == bounds.len()), "one weight per row is needed");
    let pairs: Vec<_> = pairs(members.len()).collect();
    let (settings, lanes) = share_memory(settings, &members);
    let nanos = source.n_points().saturating_pow(2) + 5000 * pairs.len();
    let fit = |memory: &mut Memory, index: usize| {
        let (a, b) = pairs[index];
        let describe = |point: usize| match classes[point] as usize == a {
            true => [1.0, 0.0, bounds[point]],
            false => [-1.0, -bounds[point], 0.0],
        };
        let mut variables = Variables::new([&members[a][..], &members[b]].concat(), 0.0, describe);
        let report = solve((context, source), (&settings, memory), &mut variables, None)?;
        let is_hard = bounds[members[a][0] as usize].is_infinite();
        let is_stuck = is_hard && report.status == Status::Rounding && report.gap >= SEPARATED_GAP;
        ensure!(
            report.status != Status::Unbounded && !is_stuck,
            "the classes are not separable with this kernel, so C=inf has no solution (classes {a} \
             and {b} in sorted order overlap, or their margin is too thin for double precision): \
             use a finite C, or standardise X"
        );
        let sigmoid = calibration.map(|(weights, seed)| {
            calibrate(
                (context, source),
                (&settings, memory),
                &variables,
                (weights, seed.child(index as u64)),
            )
        });
        Ok((Machine::new(context, source, &variables, report)?, sigmoid.transpose()?))
    };
    let fitted = map_in_lanes(context, pairs.len(), (lanes, nanos), &fit)?;
    assemble(classes, &members, &pairs, fitted)
}

/// Each class's points of positive weight.
fn members(source: &Source, classes: &[i32], bounds: &[f64]) -> Result<Vec<Vec<u32>>> {
    let points = bounded_points(source, bounds)?;
    ensure!(classes.len() == bounds.len(), "there must be one label per row of X");
    let mut members: Vec<Vec<u32>> = Vec::new();
    for point in points {
        let class = classes[point as usize] as usize;
        ensure!(class < MOST_CLASSES, "y must have at most {MOST_CLASSES} classes");
        members.resize_with(members.len().max(class + 1), Vec::new);
        members[class].push(point);
    }
    let is_valid = members.len() > 1 && members.iter().all(|class| !class.is_empty());
    ensure!(is_valid, "there must be two or more classes, each with a positive weight");
    Ok(members)
}

/// One machine's settings, and how many can be fitted at once within the cache. Results may depend
/// on the first, so neither looks at the number of threads.
fn share_memory(settings: &Settings, members: &[Vec<u32>]) -> (Settings, usize) {
    let mut sizes: Vec<usize> = members.iter().map(Vec::len).collect();
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    let whole = (sizes[0] + sizes[1] + 16).saturating_pow(2).saturating_mul(size_of::<f64>());
    let least_lanes = if sizes.len() == 2 { 1 } else { 2 };
    let lanes = (settings.cache_bytes / whole).max(least_lanes);
    (Settings { cache_bytes: settings.cache_bytes / lanes, ..*settings }, lanes)
}

/// `work` on each of `0..count`, with at most `lanes` under way at once. Idle threads join the loops inside.
fn map_in_lanes<T: Send>(
    context: &Context,
    count: usize,
    (lanes, nanos): (usize, usize),
    work: &(dyn Fn(&mut Memory, usize) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let mut results: Vec<Option<Result<T>>> = (0..count).map(|_| None).collect();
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
    results.into_iter().flatten().collect()
}

fn assemble(
    classes: &[i32],
    members: &[Vec<u32>],
    pairs: &[(usize, usize)],
    fitted: Vec<(Machine, Option<[f64; 2]>)>,
) -> Result<Classifier> {
    let mut is_used = vec![false; classes.len()];
    for (machine, _) in &fitted {
        machine.support.iter().for_each(|&point| is_used[point as usize] = true);
    }
    let (mut support, mut counts, mut columns) = (vec![], vec![], vec![0; classes.len()]);
    for class in members {
        let before = support.len();
        for &point in class.iter().filter(|&&point| is_used[point as usize]) {
            columns[point as usize] = support.len();
            support.push(point);
        }
        counts.push(support.len() - before);
    }
    let mut coefficients = filled(0.0, (members.len() - 1) * support.len())?;
    for ((machine, _), &(a, b)) in fitted.iter().zip(pairs) {
        for (&point, &coefficient) in machine.support.iter().zip(&machine.coefficients) {
            let row = if classes[point as usize] as usize == a { b - 1 } else { a };
            coefficients[row * support.len() + columns[point as usize]] = coefficient;
        }
    }
    Ok(Classifier {
        support,
        counts,
        coefficients,
        intercepts: fitted.iter().map(|(machine, _)| machine.intercept).collect(),
        reports: fitted.iter().map(|(machine, _)| machine.report).collect(),
        sigmoids: fitted.iter().filter_map(|&(_, sigmoid)| sigmoid).collect(),
    })
}
