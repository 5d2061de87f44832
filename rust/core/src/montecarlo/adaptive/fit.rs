//! A mixture for weighted points, by maximum likelihood.
//!
//! It starts with a component for each group of the points. Two that overlap are merged, and one is
//! split, according to whether two have a higher likelihood than their parameters would bring by
//! chance. Then a step of EM lets all the components settle together.

use std::collections::VecDeque;

use ndarray::{ArrayRef2, ArrayView2, s};

use super::columns::from_rows;
use super::component::{Component, Fitted};
use super::halves::halves;
use super::mixture::Weighing;
use super::sample::{Sample, effective_size, total};
use crate::linalg::vector::{add_to, dot};
use crate::memory::{collect, copied, push, try_collect};
use crate::{Context, Result, ensure};

/// A cluster with a smaller effective size has no shape to fit.
const LEAST_SIZE: f64 = 2.0;

/// Two clusters are tried as one if the other claims this share of the smaller.
const LEAST_OVERLAP: f64 = 0.02;

/// What two components must add to the mean log-density of one, since they also divide Sobol sets.
const LEAST_GAIN: f64 = 0.05;

/// A part of the sample, and its component.
struct Cluster {
    sample: Sample,
    fitted: Fitted,
    mass: f64,
}

impl Cluster {
    fn new(points: &ArrayRef2<f64>, weights: &[f64]) -> Result<Self> {
        let sample = Sample::new(points, weights)?;
        Ok(Self { fitted: Fitted::new(&sample)?, sample, mass: total(weights) })
    }

    /// What `pair` adds to the mean log-density of new points of this cluster.
    fn gain_from(&self, pair: [&Self; 2]) -> Result<f64> {
        let logs = weigh(&self.sample.points, &pair)?.log_densities;
        Ok(dot(&logs, &self.sample.weights) - optimism(pair) - self.fitted.score)
    }
}

/// The components and their shares, for `rows` of free forms with these weights. A point's group
/// is a small number, or negative if it has none. None is split once there are `most`.
pub fn fit(
    context: &Context,
    rows: ArrayView2<f64>,
    weights: &[f64],
    groups: &[i8],
    most: usize,
) -> Result<(Vec<Component>, Vec<f64>)> {
    ensure!(
        [weights.len(), groups.len()] == [rows.nrows(); 2]
            && rows.ncols() > 0
            && rows.iter().all(|value| value.abs() < 1e100)
            && weights.iter().all(|weight| (0.0..=1.0).contains(weight))
            && effective_size(weights) > 1.0,
        "a fit needs several finite points, each with a group and a weight from 0 to 1"
    );
    let points = from_rows(rows)?;
    // The start of a Sobol set is even too, and enough to find the clusters.
    let some = Some(4096.max(256 * rows.ncols()))
        .filter(|&len| len < weights.len() && effective_size(&weights[..len]) > 100.0)
        .unwrap_or(weights.len());
    let (some_points, some_weights) = (points.slice(s![.., ..some]), &weights[..some]);
    let mut parts = try_collect((0..=groups.iter().copied().max().unwrap_or(0)).map(|group| {
        collect(
            some_weights.iter().zip(groups).map(|(&w, &own)| if own == group { w } else { 0.0 }),
        )
    }))?;
    parts.retain(|part| effective_size(part) >= LEAST_SIZE);
    let is_final = parts.len() < 2 && some == weights.len();
    if parts.len() < 2 {
        parts = vec![copied(some_weights)?];
    }
    let clusters = merged(context, &some_points, parts)?;
    let mut clusters = split(context, clusters, most)?;
    if !is_final || clusters.len() > 1 {
        let mut parts = weigh(&points, &collect(clusters.iter())?)?.divide(weights);
        let largest = parts.iter().map(|part| effective_size(part)).fold(0.0, f64::max);
        parts.retain(|part| effective_size(part) >= largest.min(LEAST_SIZE));
        clusters = fit_each(context, &points, &parts)?;
    }
    let mass: f64 = clusters.iter().map(|cluster| cluster.mass).sum();
    Ok(clusters.into_iter().map(|cluster| (cluster.fitted.component, cluster.mass / mass)).unzip())
}

/// A cluster for each of these parts of the weights.
fn fit_each(
    context: &Context,
    points: &ArrayRef2<f64>,
    parts: &[Vec<f64>],
) -> Result<Vec<Cluster>> {
    let nanos = 30_000 * parts.len() + 10 * points.len();
    context.map(parts.iter(), nanos, |weights| Cluster::new(points, weights))
}

fn weigh(points: &ArrayRef2<f64>, clusters: &[&Cluster]) -> Result<Weighing> {
    let mass: f64 = clusters.iter().map(|cluster| cluster.mass).sum();
    let logs = clusters.iter().map(|cluster| cluster.fitted.component.log_densities(points));
    Weighing::new(try_collect(logs)?, &collect(clusters.iter().map(|own| own.mass / mass))?)
}

fn optimism([a, b]: [&Cluster; 2]) -> f64 {
    (a.mass * a.fitted.optimism + b.mass * b.fitted.optimism) / (a.mass + b.mass)
}

/// The clusters of `parts`, with pairs merged in order of their overlap.
fn merged(
    context: &Context,
    points: &ArrayRef2<f64>,
    mut parts: Vec<Vec<f64>>,
) -> Result<Vec<Cluster>> {
    let mut clusters = fit_each(context, points, &parts)?;
    let count = clusters.len();
    if count == 1 {
        return Ok(clusters);
    }
    let ones = collect(parts[0].iter().map(|_| 1.0))?;
    let claims = weigh(points, &collect(clusters.iter())?)?.divide(&ones);
    let overlap = |a: usize, b: usize| dot(&parts[a], &claims[b]) / clusters[a].mass;
    let pairs = (0..count).flat_map(|a| (0..a).map(move |b| (a, b)));
    let mut pairs = collect(pairs.map(|(a, b)| (overlap(a, b).max(overlap(b, a)), a, b)))?;
    pairs.retain(|pair| pair.0 > LEAST_OVERLAP);
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    // The cluster that now holds each part.
    let (mut owners, mut refusals) = (collect(0..count)?, 0);
    for (_, a, b) in pairs {
        let (a, b) = (owners[a], owners[b]);
        if a == b || refusals == count {
            continue;
        }
        context.check()?;
        let mut both = copied(&parts[a])?;
        add_to(&mut both, &parts[b]);
        let union = Cluster::new(points, &both)?;
        if union.gain_from([&clusters[a], &clusters[b]])? > LEAST_GAIN {
            refusals += 1;
        } else {
            (parts[a], clusters[a]) = (both, union);
            owners.iter_mut().filter(|owner| **owner == b).for_each(|owner| *owner = a);
        }
    }
    collect((0..).zip(clusters).filter(|(k, _)| owners[*k] == *k).map(|(_, cluster)| cluster))
}

fn split(context: &Context, clusters: Vec<Cluster>, most: usize) -> Result<Vec<Cluster>> {
    let (mut open, mut closed) = (VecDeque::from(clusters), Vec::new());
    while let Some(cluster) = open.pop_front() {
        context.check()?;
        let has_room = closed.len() + open.len() + 2 <= most;
        match if has_room { split_one(context, &cluster)? } else { None } {
            Some(pair) => open.extend(pair),
            None => push(&mut closed, cluster)?,
        }
    }
    Ok(closed)
}

fn split_one(context: &Context, whole: &Cluster) -> Result<Option<Vec<Cluster>>> {
    let frame = whole.fitted.component.frame();
    let Some(parts) = halves(context, &whole.sample, frame, LEAST_GAIN)? else { return Ok(None) };
    let mut pair = fit_each(context, &whole.sample.points, &parts)?;
    pair.iter_mut().for_each(|half| half.mass *= whole.mass);
    // The halves were chosen for these points too, which Akaike's criterion does not count.
    let choice = (optimism([&pair[0], &pair[1]]) - whole.fitted.optimism).max(0.0) / 2.0;
    Ok((whole.gain_from([&pair[0], &pair[1]])? > LEAST_GAIN + choice).then_some(pair))
}
