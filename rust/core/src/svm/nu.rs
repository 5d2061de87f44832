//! The ν-classifier of Schölkopf, Smola, Williamson and Bartlett (2000):
//!
//! ```text
//! minimise  ½ βᵀKβ   subject to  0 ≤ yᵢβᵢ ≤ wᵢ,  Σβᵢ = 0,  Σ|βᵢ| = ν Σwᵢ
//! ```
//!
//! The last constraint's Lagrange multiplier is the margin `ρ`. Divided by that, the solution is
//! the ordinary machine's for `C = 1 / ρ`.

use super::budget::Budget;
use super::few_points;
use super::machine::{Machine, optimise};
use super::settings::Status;
use super::solver::{Memory, Solver};
use super::start::{fill_lowest, rough_sum};
use super::tolerance::Scale;
use super::variables::Variables;
use crate::memory::zeros;
use crate::{Result, ensure};

/// A margin counts as none below this share of what one multiplier does to the function.
const LEAST_MARGIN: f64 = 1e-10;

/// Takes the ordinary problem whose bounds are the weights, with its positive class first. Leaves the
/// ordinary problem that has the same solution, solved.
pub(super) fn solve(
    solver: &Solver,
    memory: &mut Memory,
    variables: &mut Variables,
    nu: f64,
) -> Result<Machine> {
    let (len, heaviest) = (variables.len(), variables.widest());
    ensure!(nu > 0.0 && nu <= 1.0, "nu must be in (0, 1], got {nu}");
    ensure!(heaviest.is_normal(), "the weights are too extreme: rescale them");
    let signs = std::mem::replace(&mut variables.targets, zeros(len)?);
    variables.residuals.fill(0.0);
    variables.budget = Budget::Exact;
    divide(variables, heaviest);
    let start = start_on_boundary(solver, variables, &signs, nu)?;

    let largest = start.iter().fold(0.0, |most: f64, beta| most.max(beta.abs()));
    // One wide column makes the linear kernel's spread huge, and need not take part in the margin.
    let spread =
        solver.scale.spread.min(if solver.source.linear().is_some() { 1.0 } else { f64::MAX });
    let least_margin = (LEAST_MARGIN * largest * spread).max(1e-100);
    let with_margin = Solver { scale: Scale { least_margin, ..solver.scale }, ..*solver };
    let mut outcome = optimise(&with_margin, memory, variables, Some(&start))?;

    let gap = variables.slopes()?.gap();
    variables.lift_budget()?;
    let (margin, resolved) = (-std::mem::take(&mut variables.epsilon), gap.max(least_margin));
    if margin <= resolved && matches!(outcome.report.status, Status::Optimal | Status::Rounding) {
        (outcome.report.status, outcome.report.violation) = (Status::NoMargin, 1.0);
    }
    let margin = margin.max(resolved);
    divide(variables, margin);
    variables.residuals.iter_mut().zip(&signs).for_each(|(residual, sign)| *residual += sign);
    variables.targets = signs;
    if let Some(primal) = &mut outcome.primal {
        primal.offset /= margin;
        primal.weights.iter_mut().for_each(|(_, weight)| *weight /= margin);
    }
    Machine::new(solver, variables, outcome)
}

/// For a problem whose targets are 0.
fn divide(variables: &mut Variables, unit: f64) {
    let Variables { lower, upper, beta, residuals, error, .. } = variables;
    lower.iter_mut().chain(upper).chain(beta).chain(residuals).for_each(|value| *value /= unit);
    *error /= unit;
}

/// Each class's half of the mass starts on its points that are nearest to the other's mean.
fn start_on_boundary(
    solver: &Solver,
    variables: &Variables,
    signs: &[f64],
    nu: f64,
) -> Result<Vec<f64>> {
    let (len, positives) = (signs.len(), signs.partition_point(|&sign| sign > 0.0));
    let classes = [(0..positives, 1.0), (positives..len, -1.0)];
    let weights = classes.clone().map(|(class, _)| class.map(|i| variables.bound(i)).sum::<f64>());
    let (half, lighter) = (nu * (weights[0] + weights[1]) / 2.0, weights[0].min(weights[1]));
    ensure!(half <= lighter * (1.0 + 1e-9), "nu is infeasible for these classes");
    // A few points are solved sooner than they are ranked.
    let mut margins = match len <= few_points::MOST_POINTS {
        true => zeros(len)?,
        false => rough_sum(solver.context, solver.source, &variables.points, &classes)?,
    };
    margins.iter_mut().zip(signs).for_each(|(margin, sign)| *margin *= sign);
    let mut start = zeros(len)?;
    for (class, _) in classes {
        fill_lowest(variables, class, &margins, half.min(lighter), &mut start)?;
    }
    Ok(start)
}
