//! Regression and the one-class machine, as instances of the one problem.

use super::solver::{Memory, Report, Settings, Status, solve};
use super::variables::{Variables, positions_where};
use crate::kernels::{Source, add_product};
use crate::{Context, Result, ensure};

/// The one-class machine starts from a density estimated on this many points.
const DENSITY_SAMPLE: usize = 256;

/// `f(x) = intercept + Σ coefficients[j] k(support[j], x)`.
#[derive(Debug)]
pub struct Machine {
    pub support: Vec<u32>,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub report: Report,
}

impl Machine {
    pub(super) fn new(
        context: &Context,
        source: &Source,
        solved: &Variables,
        report: Report,
    ) -> Result<Self> {
        let (support, coefficients) = solved.support();
        let offset = source.offset(context, (&support, &coefficients))?;
        let intercept = solved.intercept() - offset;
        Ok(Self { support, coefficients, intercept, report })
    }
}

/// The points with a positive bound on their multiplier.
pub(super) fn bounded_points(source: &Source, bounds: &[f64]) -> Result<Vec<u32>> {
    ensure!(bounds.len() == source.n_points(), "there must be one weight per row of X");
    ensure!(bounds.iter().all(|&bound| bound >= 0.0), "weights must not be negative");
    let points = positions_where(bounds.len(), |point| bounds[point] > 0.0);
    ensure!(!points.is_empty(), "no row has a positive weight");
    Ok(points)
}

/// ε-insensitive regression, with `|βᵢ| ≤ bounds[i]`.
pub fn regress(
    context: &Context,
    source: &Source,
    settings: &Settings,
    (targets, bounds): (&[f64], &[f64]),
    epsilon: f64,
) -> Result<Machine> {
    let points = bounded_points(source, bounds)?;
    ensure!(targets.len() == bounds.len(), "there must be one target per row of X");
    ensure!(targets.iter().all(|target| target.is_finite()), "y contains NaN or infinity");
    // The multipliers sum to 0, so an offset of the targets belongs to the intercept alone.
    let offset = targets[points[0] as usize];
    let describe = |point: usize| [targets[point] - offset, -bounds[point], bounds[point]];
    let mut variables = Variables::new(points, epsilon, describe);
    let report =
        solve((context, source), (settings, &mut Memory::default()), &mut variables, None)?;
    ensure!(
        report.status != Status::Unbounded,
        "C is infinite, but no function of this kernel comes within epsilon of every target"
    );
    let machine = Machine::new(context, source, &variables, report)?;
    Ok(Machine { intercept: machine.intercept + offset, ..machine })
}

/// The one-class machine: `0 ≤ βᵢ ≤ weights[i]` and `Σβ = nu Σ weights`.
pub fn enclose(
    context: &Context,
    source: &Source,
    settings: &Settings,
    weights: &[f64],
    nu: f64,
) -> Result<Machine> {
    let points = bounded_points(source, weights)?;
    let mut variables = Variables::new(points, 0.0, |point| [0.0, 0.0, weights[point]]);
    // The mass will end up on the outliers, so it starts on the points of least density.
    let (points, len) = (&variables.points, variables.len());
    let sample: Vec<_> = points.iter().copied().step_by(len.div_ceil(DENSITY_SAMPLE)).collect();
    let terms = (&sample[..], &vec![1.0; sample.len()][..]);
    let mut density = vec![0.0; len];
    match source.single(context)? {
        Some(gram) => add_product(context, gram, points, terms, &mut density)?,
        None => add_product(context, source.double(context)?, points, terms, &mut density)?,
    }
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by(|&a, &b| density[a].total_cmp(&density[b]));
    let (mut start, mut left) = (vec![0.0; len], nu * variables.upper.iter().sum::<f64>());
    ensure!(left.is_finite(), "the sum of sample_weight overflows");
    for position in order {
        start[position] =
            if nu < 1.0 { variables.upper[position].min(left) } else { variables.upper[position] };
        left -= start[position];
    }
    let report =
        solve((context, source), (settings, &mut Memory::default()), &mut variables, Some(&start))?;
    let machine = Machine::new(context, source, &variables, report)?;
    // The points on the boundary scatter about it within the gap. Drawn just outside them all, it
    // leaves out no more than `nu` of the weight, and their side does not hang on rounding.
    let slopes = variables.slopes();
    let margin = ((settings.tol - report.gap) / 2.0).clamp(0.0, 1e-6 * slopes.level().abs());
    Ok(Machine { intercept: machine.intercept.max(slopes.top + margin), ..machine })
}
