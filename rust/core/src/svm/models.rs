//! Regression and the one-class machine, as instances of the one problem.

use super::budget::Budget;
use super::machine::{Machine, Outcome, optimise};
use super::settings::{Progress, Settings, Status};
use super::solver::{Memory, Solver};
use super::start::{fill_lowest, rough_sum};
use super::tolerance::Scale;
use super::variables::{Variables, pick, positions_where};
use crate::data::median;
use crate::kernels::Source;
use crate::memory::{copied, zeros};
use crate::{Context, Result, ensure};

/// On targets that spread more widely than this, `tol` in their units would ask for digits that are
/// of no use, and soon for more than there are.
const WIDEST_TARGETS: f64 = 1e6;

/// The points with a positive bound on their multiplier.
pub(super) fn bounded_points(source: &Source, bounds: &[f64]) -> Result<Vec<u32>> {
    ensure!(bounds.len() == source.n_points(), "there must be one weight per row of X");
    ensure!(bounds.iter().all(|&bound| bound >= 0.0), "weights must not be negative");
    let points = positions_where(bounds.len(), |point| bounds[point] > 0.0)?;
    ensure!(!points.is_empty(), "no row has a positive weight");
    Ok(points)
}

/// How wide the band is within which errors are free.
#[derive(Clone, Copy, Debug)]
pub enum Tube {
    /// `ε` to each side.
    Epsilon(f64),
    /// So wide that `Σ|β|` is at most this share of the sum of the bounds.
    Nu(f64),
}

/// ε-insensitive regression, with `|βᵢ| ≤ bounds[i]`.
pub fn regress(
    context: &Context,
    source: &Source,
    settings: Settings,
    targets: &[f64],
    bounds: &[f64],
    tube: Tube,
) -> Result<Machine> {
    let points = bounded_points(source, bounds)?;
    ensure!(targets.len() == bounds.len(), "there must be one target per row of X");
    ensure!(targets.iter().all(|target| target.is_finite()), "y contains NaN or infinity");
    // The multipliers sum to 0, so an offset of the targets belongs to the intercept alone. They are
    // solved in a unit near their spread: a power of two, which adds no rounding.
    let (offset, spread) = median_and_spread(&pick(targets, &points)?)?;
    let unit = libm::exp2(libm::log2(spread).round());
    let describe = |point: usize| {
        let bound = bounds[point];
        let bound = if bound.is_finite() { (bound / unit).min(f64::MAX / 4.0) } else { bound };
        [(targets[point] - offset) / unit, -bound, bound]
    };
    let largest_unit = spread.min(1.0).max(spread / WIDEST_TARGETS) / unit;
    let scale = Scale::new(largest_unit, source.spread(context, &points)?);
    let solver = Solver { context, source, settings, scale };
    let mut variables = Variables::new(points, 0.0, describe)?;
    match tube {
        Tube::Epsilon(epsilon) => variables.epsilon = (epsilon / unit).min(1e200),
        Tube::Nu(nu) => {
            ensure!(nu > 0.0 && nu <= 1.0, "nu must be in (0, 1], got {nu}");
            let total = nu * variables.upper.iter().sum::<f64>();
            if total.is_finite() {
                variables.budget = Budget::AtMost { total, spare: total };
            }
        }
    }
    ensure!(unit < 1e200 && variables.largest_target() < 1e100, "y is too large: rescale it");
    let outcome = optimise(&solver, &mut Memory::default(), &mut variables, None)?;
    ensure!(
        outcome.report.status != Status::Unbounded,
        "C is infinite, but no function of this kernel comes within epsilon of every target"
    );
    variables.lift_budget()?;
    let mut machine = Machine::new(&solver, &variables, outcome)?;
    machine.coefficients.iter_mut().for_each(|coefficient| *coefficient *= unit);
    machine.solved_weights.iter_mut().for_each(|(_, weight)| *weight *= unit);
    Ok(Machine { intercept: machine.intercept * unit + offset, ..machine })
}

/// The spread is about the interquartile range, and 1 if all the values are equal.
fn median_and_spread(values: &[f64]) -> Result<(f64, f64)> {
    let mut distances = copied(values)?;
    let centre = median(&mut distances);
    distances.iter_mut().for_each(|value| *value = (*value - centre).abs());
    distances.retain(|&distance| distance > 0.0);
    Ok((centre, if distances.is_empty() { 1.0 } else { 2.0 * median(&mut distances) }))
}

/// The one-class machine: `0 ≤ βᵢ ≤ weights[i]` and `Σβ = nu Σ weights`.
pub fn enclose(
    context: &Context,
    source: &Source,
    settings: Settings,
    weights: &[f64],
    nu: f64,
) -> Result<Machine> {
    let points = bounded_points(source, weights)?;
    let scale = Scale::new(1.0, source.spread(context, &points)?);
    let solver = Solver { context, source, settings, scale };
    let mut variables = Variables::new(points, 0.0, |point| [0.0, 0.0, weights[point]])?;
    let start = start_on_outliers(context, source, &variables, nu)?;
    let (mut memory, mut progress) = (Memory::default(), Progress::new(variables.len()));
    let report = solver.solve(&mut memory, &mut progress, &mut variables, Some(&start))?;
    let machine = Machine::new(&solver, &variables, Outcome { report, primal: None })?;
    // The points on the boundary scatter about it within the gap. Drawn just outside them all, it
    // leaves out no more than `nu` of the weight, and their side does not hang on rounding.
    let slopes = variables.slopes()?;
    let spare = (settings.tol - report.violation) * scale.unit(&variables, settings.tol)?;
    let margin = (spare / 2.0).clamp(0.0, 1e-6 * slopes.level().abs());
    Ok(Machine { intercept: machine.intercept.max(slopes.top + margin), ..machine })
}

/// The mass will end up on the outliers, so it starts on the points of least density.
fn start_on_outliers(
    context: &Context,
    source: &Source,
    variables: &Variables,
    nu: f64,
) -> Result<Vec<f64>> {
    let (all, mut start) = (0..variables.len(), zeros(variables.len())?);
    let density = rough_sum(context, source, &variables.points, &[(all.clone(), 1.0)])?;
    let total = nu * variables.upper.iter().sum::<f64>();
    ensure!(total.is_finite(), "the sum of sample_weight overflows");
    fill_lowest(
        variables,
        all,
        &density,
        if nu < 1.0 { total } else { f64::INFINITY },
        &mut start,
    )?;
    Ok(start)
}
